"""From chosen builds to a request for the installer: exact names, where each comes from, and the project's rules."""

from collections.abc import Iterable, Mapping

from packaging.requirements import Requirement

from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.install.constraints import plain_requirement, with_project_constraints
from torchready.actions.install.project_options import (
    TextReader,
    project_options,
    user_mirror,
    with_project_options,
)
from torchready.actions.install.pytorch_index import PytorchIndex
from torchready.actions.install.repairs import remaining_repair
from torchready.actions.transaction.inspection import importable_packages, still_working
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.package_files import record_of
from torchready.check.route import RouteResult
from torchready.fixes.regression import build_fault
from torchready.matrix.builds import ANY_VARIANT, PYPI, Build
from torchready.matrix.values import satisfies
from torchready.model.environment import Environment
from torchready.model.finding import Repair
from torchready.model.numbers import parse_numbers
from torchready.resolve.candidates import Candidate
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.sources import Source
from torchready.rules.context import RuleContext
from torchready.rules.numpy_abi import admits_major, needs_numpy1
from torchready.system.dist_info import Distribution, direct_url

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
        self._index = PytorchIndex(route, context, environ)

    def for_repair(self, repair: Repair) -> InstallRequest:
        """Return the request that removes, reinstalls and adds what a repair names, and leaves the rest as it is."""
        request = self._with_repair(self._project_rules(same_torch=self._brings_installed_torch()), repair)
        return self._finished(request, _unsettled(request))

    def obstacles_to_adding(self, requirements: Iterable[str]) -> dict[str, str]:
        """Return, by name, why the project's own rules keep out a requirement, and what to do."""
        rules = self._project_rules(same_torch=self._brings_installed_torch())
        pins = {pin.name: pin for pin in map(Requirement, rules.constraints) if _exact_version(pin)}
        obstacles = {}
        for requirement in map(Requirement, requirements):
            pin = pins.get(requirement.name)
            if pin and not requirement.specifier.contains(_exact_version(pin), prereleases=True):
                reason = f"The project holds {pin}"
            elif rules.checks_hashes and requirement.name not in rules.hashes:
                reason = f"The project has hashes for its downloads, and none for {requirement.name}"
            else:
                continue
            obstacles[requirement.name] = f"{reason}. Ask for {requirement} in its files, and install those."
        return obstacles

    def for_add_on(self, name: str) -> InstallRequest:
        """Return the request for the newest wheel of an installed add-on that the project and torch admit."""
        request = self._project_rules(same_torch=self._brings_installed_torch())
        requirement = self._as_written(merged_requirement(name, self._lines))
        request = _wheels_only(request._replace(requirements=(requirement,), remove=(name,)), name)
        if name in self._matrix.family:
            request = self._with_page_beside_torch(request, name)
        return self._finished(request, _unsettled(request))

    def for_choice(self, choice: ChosenBuilds, rule_context: RuleContext, repair: Repair) -> InstallRequest:
        """Return the request for the repair, and for those of the chosen builds that are not installed yet."""
        if not choice.builds:
            names = tuple(requirement.name for requirement in choice.as_written)
            request = self._project_rules(same_torch=self._route_fits)
            request = request._replace(requirements=tuple(map(self._as_written, choice.as_written)), remove=names)
            request = self._with_repair(request, repair)
            return self._finished(request, _unsettled(request))

        context, torch = self._context, choice.builds["torch"]
        installed = context.installed.packages if context.installed else {}
        is_damaged = _is_damaged(context)
        new_builds = [build for build in choice.builds.values() if is_damaged or not _is_installed(build, context)]

        request = self._project_rules(same_torch=self._route_fits and self._candidate_for(torch) is not None)
        for build in new_builds:
            request = self._with_build(request, build, choice)
        for requirement in choice.as_written:
            if requirement.name not in installed:
                request = _with_requirement(request, self._as_written(requirement))
        replaced = [build.package for build in new_builds if is_damaged or build.package in installed]
        # What was built for the old torch would crash the new one on import.
        stranded = choice.stranded if torch in new_builds else ()
        request = request._replace(remove=(*replaced, *stranded))
        request = self._with_numpy(request, needs_numpy1(rule_context, torch.release))
        request = self._with_repair(request, repair)

        planned: dict[str, str | None] = dict.fromkeys(request.remove)
        planned |= {build.package: build.full_version for build in new_builds}
        if caps_numpy(request):
            planned["numpy"] = _LAST_NUMPY_1
        return self._finished(request, planned)

    def _with_repair(self, request: InstallRequest, repair: Repair) -> InstallRequest:
        """Add what is left of a repair beside the packages that the request replaces anyway."""
        environment = self._context.environment
        if environment is None:
            return request
        repair = remaining_repair(repair, _unsettled(request), environment)
        request = request._replace(
            requirements=(*request.requirements, *repair.add), remove=(*request.remove, *repair.remove)
        )
        for requirement in map(Requirement, repair.add):
            if self._is_only_beside_torch(requirement.name, str(requirement.specifier), environment):
                request = self._with_page_beside_torch(request, requirement.name)
        installed = importable_packages(environment.site_packages) if repair.reinstall else {}
        for name in repair.reinstall:
            request = self._with_reinstall(request, installed[name], environment)
        return request

    def _with_reinstall(
        self, request: InstallRequest, package: Distribution, environment: Environment
    ) -> InstallRequest:
        """Add the requirement that names the very build of an installed package, and the place that it came from."""
        name = package.name
        if not self._is_pinned_as_installed(package, request):
            # Such hashes are another build's. The review compares the download with the installed RECORD.
            request = request._replace(hashes={key: value for key, value in request.hashes.items() if key != name})
        if url := direct_url(package.path):
            return request._replace(reinstall=(*request.reinstall, f"{name} @ {url}"))
        request = request._replace(reinstall=(*request.reinstall, f"{name}==={package.version}"))
        if any(file.is_library for file in record_of(package)):
            request = _wheels_only(request, name)
        if self._is_only_beside_torch(name, package.version, environment):
            return self._with_page_beside_torch(request, name)
        return request

    def _is_pinned_as_installed(self, package: Distribution, request: InstallRequest) -> bool:
        if self._route and package.name in self._route.selected:
            return self._route.selected[package.name].build.full_version == package.version
        pins = [pin for pin in map(Requirement, request.constraints) if pin.name == package.name]
        return all(satisfies(package.version, str(pin.specifier)) for pin in pins)

    def _is_only_beside_torch(self, name: str, version: str, environment: Environment) -> bool:
        """Tell whether PyPI lacks this version of torch or of a package that goes with it, as it does all labels."""
        contents = environment.contents
        dependencies = {*contents.needed_by_torch, *(requirement.name for requirement in contents.unmet)}
        if name not in dependencies and name not in self._matrix.family:
            return False
        return "+" in version or ".dev" in version or name in self._index.installed_torchs_own_dependencies()

    def _with_page_beside_torch(self, request: InstallRequest, name: str) -> InstallRequest:
        """Add a package's page in the index that the installed torch came from, unless the project leads there."""
        if self._route and name in self._route.selected and request.addresses and self._brings_installed_torch():
            return request
        return self._index.with_page_beside_installed_torch(request, name)

    def _brings_installed_torch(self) -> bool:
        """Tell whether the route's sources and pins are those of the installed torch, as far as can be known."""
        environment = self._context.environment
        if self._route is None or not self._route_fits or environment is None:
            return False
        selected, installed = self._route.selected.get("torch"), environment.packages.get("torch")
        return selected is None or (installed is not None and selected.build.full_version == installed.version)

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
        if not request.requirements:
            return ()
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
            return self._index.with_build(request, candidate.build, torch)
        if self._comes_from_pypi(build, choice):
            # == would also take a CPU build that another source offers.
            operator = "===" if self._may_come_from_other_source(build) else "=="
            return _with_requirement(request, f"{build.package}{operator}{build.release}")
        return self._index.with_build(_with_requirement(request, _exactly(build)), build, torch)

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
    if _is_damaged(context):
        return names
    in_place = [name for name, candidate in route.selected.items() if _is_installed(candidate.build, context)]
    return [name for name in names if name not in in_place]


def _is_damaged(context: CheckContext) -> bool:
    return context.environment is not None and any(damage.fatal for damage in context.environment.damage)


def _is_installed(build: Build, context: CheckContext) -> bool:
    package = context.installed.packages.get(build.package) if context.installed else None
    if package is None or not package.official or package.version != build.version:
        return False
    return build.variant in (ANY_VARIANT, package.variant)


def _with_requirement(request: InstallRequest, text: str) -> InstallRequest:
    return request._replace(requirements=(*request.requirements, text))


def _exact_version(requirement: Requirement) -> str:
    """Return the one version that a requirement admits, or "" if there may be several."""
    return MergedRequirement(requirement.name, str(requirement.specifier)).exact or ""


def _wheels_only(request: InstallRequest, name: str) -> InstallRequest:
    return request._replace(options=(*request.options, ("only-binary", name)))


def _unsettled(request: InstallRequest) -> dict[str, str | None]:
    """Return the names that a request removes or installs. No version of them can be relied on."""
    return dict.fromkeys([*request.remove, *(Requirement(text).name for text in request.requirements)])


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
