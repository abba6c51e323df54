"""From chosen builds to a request for the installer: exact names, where each comes from, and the project's rules."""

from collections.abc import Mapping

from packaging.requirements import Requirement

from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.install.constraints import plain_requirement, with_project_constraints
from torchready.actions.install.project_options import (
    TextReader,
    is_official,
    project_options,
    user_mirror,
    with_project_options,
)
from torchready.actions.transaction.inspection import still_working
from torchready.actions.transaction.install_request import InstallRequest
from torchready.backends.registry import backend_of
from torchready.check.route import RouteResult
from torchready.fixes.regression import build_fault
from torchready.matrix.builds import ANY_VARIANT, PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies
from torchready.model.environment import Environment
from torchready.model.numbers import parse_numbers
from torchready.model.urls import host_and_path
from torchready.resolve.candidates import Candidate
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.sources import Source
from torchready.rules.context import RuleContext
from torchready.rules.numpy_abi import admits_major, needs_numpy1

_LAST_NUMPY_1 = "1.26.4"


class RequestBuilder:
    """Writes requests for one environment, under the rules of the project's route if it has one."""

    def __init__(
        self,
        route: RouteResult | None,
        context: CheckContext,
        *,
        folder: str,
        read_text: TextReader,
        environ: Mapping[str, str],
    ) -> None:
        self._route = route
        self._context = context
        self._matrix = context.matrix
        self._folder = folder
        self._read_text = read_text
        self._environ = environ
        self._route_fits = route is not None and build_fault(route) is None
        """Whether the route's own installer would arrive at builds that fit."""
        self._lines = route.install.prediction.lines if route else ()
        self._options = project_options(route.install) if route else []

    def for_requirements(self, requirements: tuple[str, ...]) -> InstallRequest:
        """Return the request for these very requirements."""
        request = self._project_rules(same_torch=self._route_fits)._replace(requirements=requirements)
        # Which versions will come is not known, so no package that needs one of them is relied on.
        return self._finished(request, dict.fromkeys(Requirement(text).name for text in requirements))

    def for_choice(self, choice: ChosenBuilds, rule_context: RuleContext) -> InstallRequest:
        """Return the request for those of the chosen builds that are not installed yet."""
        if not choice.builds:
            request = self.for_requirements(tuple(map(self._as_written, choice.as_written)))
            return request._replace(remove=tuple(requirement.name for requirement in choice.as_written))

        context, torch = self._context, choice.builds["torch"]
        installed = context.installed.packages if context.installed else {}
        is_damaged = _is_damaged(context)
        new_builds = [build for build in choice.builds.values() if is_damaged or not _is_installed(build, context)]
        # After a failed `verify`, asking for what is installed has its missing files and libraries put back.
        requested_builds = list(choice.builds.values()) if _failed_verification(context) else new_builds

        request = self._project_rules(same_torch=self._route_fits and self._candidate_for(torch) is not None)
        for build in requested_builds:
            request = self._with_build(request, build, choice)
        for requirement in choice.as_written:
            if requirement.name not in installed:
                request = _with_requirement(request, self._as_written(requirement))
        replaced = [build.package for build in new_builds if is_damaged or build.package in installed]
        # What was built for the old torch would crash the new one on import.
        stranded = choice.stranded if torch in new_builds else ()
        request = request._replace(remove=(*replaced, *stranded))
        request = self._with_numpy(request, needs_numpy1(rule_context, torch.release))

        planned: dict[str, str | None] = dict.fromkeys(stranded)
        planned |= {build.package: build.full_version for build in new_builds}
        if caps_numpy(request):
            planned["numpy"] = _LAST_NUMPY_1
        return self._finished(request, planned)

    def _project_rules(self, *, same_torch: bool) -> InstallRequest:
        """Return a request for nothing yet, with the project's sources and constraints.

        Its PyTorch indexes, and its pins of torch's libraries, hold only for the `same_torch` that they bring.
        """
        if self._route is None:
            return InstallRequest(folder=self._folder)
        install, read_text, environ = self._route.install, self._read_text, self._environ
        request = with_project_options(
            InstallRequest(), install, read_text, user_mirror(environ), same_torch=same_torch
        )
        return with_project_constraints(
            request, install, read_text, self._context.environment, environ, same_torch=same_torch
        )

    def _finished(self, request: InstallRequest, planned: Mapping[str, str | None]) -> InstallRequest:
        environment = self._context.environment
        return request._replace(
            find_links=tuple(dict.fromkeys(request.find_links)),
            mirror_links=tuple(dict.fromkeys(request.mirror_links)),
            extra_index_urls=tuple(dict.fromkeys(request.extra_index_urls)),
            keep_working=self._names_to_keep_working(request, planned, environment) if environment else (),
        )

    def _names_to_keep_working(
        self, request: InstallRequest, planned: Mapping[str, str | None], environment: Environment
    ) -> tuple[str, ...]:
        """Return the project's other requirements that are installed and work, as `pip install -r` would keep them."""
        excluded = {*self._matrix.family, *(Requirement(text).name for text in request.requirements)}
        for constraint in map(Requirement, request.constraints):
            package = environment.packages.get(constraint.name)
            if package and not satisfies(package.version, str(constraint.specifier)):
                excluded.add(constraint.name)
        lines = [line for line in self._lines if not line.constraint and not line.url and line.name not in excluded]
        names = still_working(environment, [f"{line.name}{line.specifier}" for line in lines], planned)
        return tuple(dict.fromkeys(names))

    def _with_build(self, request: InstallRequest, build: Build, choice: ChosenBuilds) -> InstallRequest:
        """Add the requirement that names exactly one build, and a source for it if the request has none."""
        torch = choice.builds["torch"]
        candidate = self._candidate_for(build)
        if candidate and candidate.requirement.url:
            return _with_requirement(request, self._as_written(candidate.requirement))
        if candidate and candidate.source and self._route_fits and self._is_project_source(candidate.source):
            request = _with_requirement(request, _exactly(candidate.build))
            if _has_source(request, candidate.source):
                return request
            return self._with_pytorch_index(request, candidate.build, torch)
        if self._comes_from_pypi(build, choice):
            # == would also take a CPU build that another source offers.
            operator = "===" if self._may_come_from_other_source(build) else "=="
            return _with_requirement(request, f"{build.package}{operator}{build.release}")
        return self._with_pytorch_index(_with_requirement(request, _exactly(build)), build, torch)

    def _candidate_for(self, build: Build) -> Candidate | None:
        """Return the candidate that the route's installer would select, if that is this build."""
        candidate = self._route.selected.get(build.package) if self._route else None
        if candidate and candidate.build.identity_without_label == build.identity_without_label:
            return candidate
        return None

    def _is_project_source(self, source: Source) -> bool:
        return source.kind in ("pytorch", "files") and source.option in self._options

    def _comes_from_pypi(self, build: Build, choice: ChosenBuilds) -> bool:
        requirements = self._route.install.requirements if self._route else {}
        if choice.on_pypi and not any(requirement.label for requirement in requirements.values()):
            return True
        same_release = self._matrix.builds(build.package, self._context.target.platform).of(build.release)
        return build.variant == ANY_VARIANT and any(PYPI in other.where for other in same_release)

    def _may_come_from_other_source(self, build: Build) -> bool:
        if self._route is None or not self._matrix.packages[build.package].has_index_builds:
            return False
        return any(source.kind != "pypi" for source in self._route.install.prediction.sources.all)

    def _with_pytorch_index(self, request: InstallRequest, build: Build, torch: Build) -> InstallRequest:
        """Add the pages of PyTorch's index, or of a mirror, that a build and its dependencies are on."""
        if request.has_option("no-index"):
            return request
        mirror = self._mirror()
        if mirror is None and _has_private_index(request, self._matrix):
            return request
        base = mirror or self._matrix.indexes.url
        index = f"{base.rstrip('/')}/{torch.directory}"
        if backend_of(torch.variant).needs_own_index:
            request = request._replace(extra_index_urls=(*request.extra_index_urls, index))
            pages = []
        else:
            dependencies = self._index_only_dependencies(torch) if build.package == "torch" else []
            pages = [f"{index}/{name}/" for name in (build.package, *dependencies)]
        if mirror is None:
            return request._replace(find_links=(*request.find_links, *pages))
        return request._replace(mirror_links=(*request.mirror_links, *pages, f"{index}/"))

    def _mirror(self) -> str | None:
        """Return the project's own mirror, or else TORCHREADY_MIRROR, or else one in the installer's configuration."""
        sources = self._route.install.prediction.sources.pytorch if self._route else []
        mirrors = [source for source in sources if source.kind == "pytorch" and not is_official(source, self._matrix)]
        in_project = [source.base for source in mirrors if source.option in self._options]
        configured = [source.base for source in mirrors if source.option not in self._options]
        for mirror in (*in_project, user_mirror(self._environ), *configured):
            if mirror:
                return mirror
        return None

    def _index_only_dependencies(self, torch: Build) -> list[str]:
        target = self._context.target
        python = target.python.version if target.python else None
        dependencies = self._matrix.packages.dependencies_of(torch, target.platform, python)
        return [dependency.name for dependency in dependencies if dependency.index_only]

    def _with_numpy(self, request: InstallRequest, needs_version_1: bool) -> InstallRequest:
        """Add NumPy where it is missing or too new. torch warns on import without it."""
        environment = self._context.environment
        installed = environment.packages.get("numpy") if environment else None
        listed = merged_requirement("numpy", self._lines)
        if not needs_version_1:
            if installed or listed.url:
                return request
            requirement = str(listed)
        elif installed and (parse_numbers(installed.version) or ()) < (2,):
            return request
        elif not listed.specifier:
            requirement = "numpy<2"
        elif admits_major(listed, 1):
            requirement = str(listed) if listed.exact else f"numpy{listed.specifier},<2"
        else:
            requirement = "numpy<2"
            constraints = [text for text in request.constraints if Requirement(text).name != "numpy"]
            request = request._replace(constraints=tuple(constraints))
        if installed or any(not line.constraint for line in listed.lines):
            return _with_requirement(request, requirement)
        return _with_unlisted_numpy(request, requirement)

    def _as_written(self, requirement: MergedRequirement) -> str:
        for line in requirement.lines:
            if line.url:
                return plain_requirement(line, self._environ)
        if extras := sorted({extra for line in requirement.lines for extra in line.extras}):
            return f"{requirement.name}[{','.join(extras)}]{requirement.specifier}"
        return f"{requirement.name}{requirement.specifier}"


def caps_numpy(request: InstallRequest) -> bool:
    return any(text.startswith("numpy") and text.endswith("<2") for text in request.requirements)


def packages_to_reinstall(route: RouteResult, context: CheckContext) -> list[str]:
    """Return what uv or Poetry must not take for installed. To them, a CPU build may well meet the locked version."""
    names = list(route.install.requirements)
    if _is_damaged(context) or _failed_verification(context):
        return names
    in_place = [name for name, candidate in route.selected.items() if _is_installed(candidate.build, context)]
    return [name for name in names if name not in in_place]


def _is_damaged(context: CheckContext) -> bool:
    return context.environment is not None and any(damage.fatal for damage in context.environment.damage)


def _failed_verification(context: CheckContext) -> bool:
    return context.verification is not None and not context.verification.passed


def _is_installed(build: Build, context: CheckContext) -> bool:
    package = context.installed.packages.get(build.package) if context.installed else None
    if package is None or not package.official or package.version != build.version:
        return False
    return build.variant in (ANY_VARIANT, package.variant)


def _with_requirement(request: InstallRequest, text: str) -> InstallRequest:
    return request._replace(requirements=(*request.requirements, text))


def _with_unlisted_numpy(request: InstallRequest, requirement: str) -> InstallRequest:
    """Add a NumPy that the project has not asked for, so that its hashes and its own sources need not provide it."""
    if request.checks_hashes:
        return _with_requirement(request, requirement) if "numpy" in request.hashes else request
    if request.index_url or request.has_option("no-index"):
        return request._replace(optional=(requirement,))
    return _with_requirement(request, requirement)


def _exactly(build: Build) -> str:
    # Without a label, == would also take any labelled build.
    operator = "==" if build.label else "==="
    return f"{build.package}{operator}{build.full_version}"


def _has_source(request: InstallRequest, source: Source) -> bool:
    """Tell whether the request has a source of the project's just as the project wrote it."""
    return source.kind == "files" or (source.option is not None and source.option.value in request.addresses)


def _has_private_index(request: InstallRequest, matrix: Matrix) -> bool:
    """Tell whether an index of the project's replaces PyPI. Then it gets no outside host that it does not name."""
    if request.index_url is None or matrix.indexes.is_pypi(request.index_url):
        return False
    return not any(host_and_path(address)[0] in matrix.indexes.hosts for address in request.addresses)
