"""From chosen builds to a request for the installer: exact names, where each comes from, and the project's rules."""

from collections.abc import Mapping, Sequence

from packaging.requirements import Requirement

from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.install.device_packages import extras_of
from torchready.actions.install.installed_builds import is_installed
from torchready.actions.install.project_options import project_options
from torchready.actions.install.project_rules import ProjectRules
from torchready.actions.install.repair_request import RepairBuilder
from torchready.actions.install.superseded import superseded_by
from torchready.actions.transaction.install_request import InstallRequest
from torchready.checker.route import RouteResult
from torchready.matrix.builds import ANY_VARIANT, PYPI, Build
from torchready.model.finding import Repair
from torchready.model.numbers import parse_numbers
from torchready.resolve.candidates import Candidate
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.sources import Source
from torchready.resolve.specifiers import joined_specifiers
from torchready.rules.context import RuleContext
from torchready.rules.numpy_abi import admits_major, needs_numpy1

_LAST_NUMPY_1 = "1.26.4"


class RequestBuilder:
    """Writes the request that brings chosen builds into one environment."""

    def __init__(self, rules: ProjectRules) -> None:
        self._rules = rules
        self._route = rules.route
        self._context = rules.context
        self._matrix = rules.context.matrix
        self._repairs = RepairBuilder(rules)

    def for_choice(
        self, choice: ChosenBuilds, rule_context: RuleContext, repair: Repair, others: Sequence[str] = ()
    ) -> InstallRequest:
        """Return the request for the repair, the chosen builds that are not installed yet, and other requirements."""
        if not choice.builds:
            return self._for_written(choice.as_written, repair)

        context, torch = self._context, choice.builds["torch"]
        installed = rule_context.installed_packages
        is_damaged = _is_damaged(context)
        new_builds = [build for build in choice.builds.values() if is_damaged or not is_installed(build, context)]

        request = self._rules.empty_request(
            same_torch=self._rules.route_fits and self._candidate_for(torch) is not None
        )
        for build in new_builds:
            request = self._with_build(request, build, choice)
        for requirement in choice.as_written:
            if requirement.name not in installed:
                request = _with_requirement(request, self._rules.as_written(requirement))
        replaced = [build.package for build in new_builds if is_damaged or build.package in installed]
        if torch in new_builds:
            replaced += superseded_by(torch, context)
        request = request._replace(remove=tuple(replaced))
        request = request._replace(requirements=(*request.requirements, *others))
        request = self._with_numpy(request, needs_numpy1(rule_context, torch.release, torch.variant))
        request = self._repairs.with_repair(request, repair)

        planned: dict[str, str | None] = dict.fromkeys(request.remove)
        planned |= {build.package: build.full_version for build in new_builds}
        if caps_numpy(request):
            planned["numpy"] = _LAST_NUMPY_1
        return self._rules.finished(request, planned)

    def for_companion(self, build: Build, choice: ChosenBuilds) -> InstallRequest:
        """Return the request that replaces one companion, once the chosen torch is there."""
        request = self._rules.empty_request(same_torch=self._rules.route_fits)
        request = self._with_build(request._replace(remove=(build.package,)), build, choice)
        return self._rules.finished(request, dict.fromkeys(request.changed_names))

    def _for_written(self, requirements: Sequence[MergedRequirement], repair: Repair) -> InstallRequest:
        """Return the request for requirements that the matrix cannot judge, which are installed afresh."""
        names = tuple(requirement.name for requirement in requirements)
        request = self._rules.empty_request(same_torch=self._rules.route_fits)
        request = request._replace(requirements=tuple(map(self._rules.as_written, requirements)), remove=names)
        if "torch" not in names:
            for name in names:
                request = self._repairs.with_page_beside_torch(request, name)
        request = self._repairs.with_repair(request, repair)
        return self._rules.finished(request, dict.fromkeys(request.changed_names))

    def _with_build(self, request: InstallRequest, build: Build, choice: ChosenBuilds) -> InstallRequest:
        """Add the requirement that names exactly one build, and a source for it if the request has none."""
        torch = choice.builds["torch"]
        candidate = self._candidate_for(build)
        if candidate and candidate.requirement.url:
            request = _with_requirement(request, self._rules.as_written(candidate.requirement))
            return self._rules.vendors.with_folder_of(request, build, candidate.requirement.url)
        if build.is_vendors:
            return self._with_vendors_build(request, candidate.build if candidate else build)
        if candidate and candidate.source and self._rules.route_fits and self._is_project_source(candidate.source):
            request = _with_requirement(request, _exactly(candidate.build))
            if _has_source(request, candidate.source):
                return request
            return self._rules.index.with_build(request, candidate.build, torch)
        if self._comes_from_pypi(build, choice) or torch.is_vendors:
            # == would also take a CPU build that another source offers.
            operator = "===" if self._may_come_from_other_source(build) else "=="
            return _with_requirement(request, f"{build.package}{operator}{build.release}")
        return self._rules.index.with_build(_with_requirement(request, _exactly(build)), build, torch)

    def _with_vendors_build(self, request: InstallRequest, build: Build) -> InstallRequest:
        name, vendors = build.package, self._rules.vendors
        if url := vendors.file_address_of(build, request):
            return _with_requirement(request, f"{name} @ {url}")
        listed = self._route.install.requirements.get(name) if self._route else None
        requirement = _exactly(build, extras_of(build, listed, self._context))
        return vendors.with_package(_with_requirement(request, requirement), name, build)

    def _candidate_for(self, build: Build) -> Candidate | None:
        """Return the candidate that the route's installer would select, if that is this build."""
        candidate = self._route.selected.get(build.package) if self._route else None
        if candidate and candidate.build.identity_without_label == build.identity_without_label:
            return candidate
        return None

    def _is_project_source(self, source: Source) -> bool:
        options = project_options(self._route.install) if self._route else []
        return source.kind in ("pytorch", "files") and source.option in options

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
        listed = merged_requirement("numpy", self._rules.lines)
        if not needs_version_1:
            if installed or listed.url:
                return request
            requirement = str(listed)
        elif installed and (parse_numbers(installed.version) or ()) < (2,):
            return request
        elif admits_major(listed, 1):
            requirement = f"numpy{joined_specifiers(listed.specifier, '<2')}"
        else:
            requirement = "numpy<2"
            constraints = [text for text in request.constraints if Requirement(text).name != "numpy"]
            request = request._replace(constraints=tuple(constraints))
        if installed or any(not line.constraint for line in listed.lines):
            return _with_requirement(request, requirement)
        return _with_unlisted_numpy(request, requirement)


def caps_numpy(request: InstallRequest) -> bool:
    wanted = [str(one.specifier) for one in map(Requirement, request.requirements) if one.name == "numpy"]
    return not admits_major(MergedRequirement("numpy", ",".join(filter(None, wanted))), 2)


def packages_to_reinstall(route: RouteResult, builds: Mapping[str, Build], context: CheckContext) -> list[str]:
    """Return what uv or Poetry must not take for installed. To them, a CPU build may well meet the locked version."""
    names = list(route.install.requirements)
    if _is_damaged(context):
        return names
    return [name for name in names if name not in builds or not is_installed(builds[name], context)]


def _is_damaged(context: CheckContext) -> bool:
    return context.environment is not None and any(damage.fatal for damage in context.environment.damage)


def _with_requirement(request: InstallRequest, text: str) -> InstallRequest:
    return request._replace(requirements=(*request.requirements, text))


def _with_unlisted_numpy(request: InstallRequest, requirement: str) -> InstallRequest:
    """Add a NumPy that the project has not asked for, so that its hashes and its own sources need not provide it."""
    if request.checks_hashes:
        return _with_requirement(request, requirement) if "numpy" in request.hashes else request
    if request.index_url or request.has_option("no-index"):
        return request._replace(optional=(requirement,))
    return _with_requirement(request, requirement)


def _exactly(build: Build, extras: Sequence[str] = ()) -> str:
    # Without a label, == would also take any labelled build.
    operator = "==" if build.label else "==="
    brackets = f"[{','.join(extras)}]" if extras else ""
    return f"{build.package}{brackets}{operator}{build.full_version}"


def _has_source(request: InstallRequest, source: Source) -> bool:
    """Tell whether the request has a source of the project's just as the project wrote it."""
    return source.kind == "files" or (source.option is not None and source.option.value in request.addresses)
