"""The installs that follow a new torch, each by itself, and the warnings about what cannot follow it."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from torchready.actions.install.add_ons import WheelSearch, is_from_wheel
from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.install.dependents import Dependent
from torchready.actions.install.installed_builds import is_installed
from torchready.actions.install.project_rules import ProjectRules
from torchready.actions.install.repair_request import RepairBuilder
from torchready.actions.install.request import RequestBuilder
from torchready.actions.transaction.install_request import InstallRequest
from torchready.model.finding import Finding
from torchready.model.urls import file_name
from torchready.resolve.add_on_wheels import is_tied_to_torch
from torchready.resolve.requirements import merged_requirement
from torchready.resolve.stack import Stack, package_of
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import build_name
from torchready.rules.repairs import rebuild_advice, with_version


class Following:
    """What one choice of builds means for the packages that its own request or sync does not bring."""

    def __init__(
        self,
        rules: ProjectRules,
        installed: InstalledEnvironment,
        choice: ChosenBuilds,
        broken: Sequence[Dependent],
        *,
        is_sync: bool,
    ) -> None:
        """`broken` are the installed packages that the new builds would break."""
        self._rules = rules
        self._installed = installed
        self._choice = choice
        self._broken = broken
        self._is_sync = is_sync
        self._listed = {line.name for line in rules.lines if not line.constraint}

    @cached_property
    def searches(self) -> tuple[WheelSearch, ...]:
        add_ons = filter(None, map(self._search_for_add_on, self._add_ons))
        return (*self._searches_for_companions(), *add_ons)

    def notes(self, changed: Collection[str]) -> Iterator[str]:
        """Yield a warning for each package that will not work afterwards. `changed` are those that are replaced."""
        moving = {*changed, *(search.name for search in self.searches)}
        for dependent in self._broken:
            if dependent.name not in moving:
                yield self._warning(dependent)
        for name, choice in self._choice.others.items():
            is_there = name in self._rules.installed
            if name in self._add_ons and name not in moving and not is_there:
                advice = fault.advice if (fault := self._fault_in_files(name)) else ""
                yield f"No wheel of {name} is known for this torch, so it is not installed. {advice}".rstrip()
            elif is_there and name not in moving and choice.runtime != "fits" and "torch" in changed:
                package = with_version(self._installed, name)
                yield f"{package} is built for another CUDA. If it then lacks a library, that is installed next."

    def _searches_for_companions(self) -> Iterator[WheelSearch]:
        """Move the installed companions that the project does not list, which uv and Poetry leave alone."""
        route, context = self._rules.route, self._rules.context
        if not self._is_sync or route is None:
            return
        for name, build in self._choice.builds.items():
            if name in route.install.requirements or name not in self._rules.installed or is_installed(build, context):
                continue
            request = RequestBuilder(self._rules).for_companion(build, self._choice)
            otherwise = f"{build_name(build)} could not be installed. Add {name} to the project, or uninstall it."
            yield WheelSearch(name, self._outside_lock(request), otherwise, is_paired=True)

    @cached_property
    def _add_ons(self) -> list[str]:
        """The add-ons that need a wheel for the chosen torch: those that it breaks, and the listed ones not there."""
        names = [dependent.name for dependent in self._broken if dependent.compiled]
        if self._is_sync:
            return [name for name in names if name not in self._listed]
        missing = self._listed - self._rules.installed.keys()
        others = [choice for choice in self._choice.others.values() if choice.name in missing]
        return [*names, *(choice.name for choice in others if choice.is_tied or self._names_wheel(choice.name))]

    def _names_wheel(self, name: str) -> bool:
        """Tell whether the project takes an add-on by the URL of a wheel, against which a check has nothing."""
        url = merged_requirement(name, self._rules.lines).url
        if url is None or not file_name(url).endswith(".whl") or self._fault_in_files(name):
            return False
        return name in self._rules.installed or is_tied_to_torch(name, self._rules.context.matrix)

    def _search_for_add_on(self, name: str) -> WheelSearch | None:
        request = self._request_for_add_on(name)
        if request is None:
            return None
        otherwise = f"The wheel of {name} for this torch could not be installed."
        if name in self._rules.installed:
            otherwise += f" {rebuild_advice(self._afterwards, name).text}"
        return WheelSearch(name, self._outside_lock(request), otherwise, is_paired=True)

    def _request_for_add_on(self, name: str) -> InstallRequest | None:
        builder = RepairBuilder(self._rules)
        if self._names_wheel(name):
            return builder.for_add_on(name)
        package, choice = self._rules.installed.get(name), self._choice.others.get(name)
        # What was built from a repository or a folder may hold its user's own changes.
        if choice is None or choice.wheel is None or (package and not is_from_wheel(package)):
            return None
        return builder.for_makers_wheel(choice.wheel)

    def _outside_lock(self, request: InstallRequest) -> InstallRequest:
        """Drop the lock's hashes from the request for a package that is no part of the project."""
        return request._replace(hashes={}) if self._is_sync else request

    def _fault_in_files(self, name: str) -> Finding | None:
        findings = self._rules.route.findings if self._rules.route else ()
        return next((finding for finding in findings if finding.data.package == name), None)

    def _warning(self, dependent: Dependent) -> str:
        if not dependent.compiled:
            return f"{dependent.package} needs {dependent.needs}{dependent.specifier}, so it may stop working."
        advice = rebuild_advice(self._afterwards, dependent.name).text
        return f"{dependent.package} was compiled for the old torch. Afterwards, {advice[0].lower()}{advice[1:]}"

    @cached_property
    def _afterwards(self) -> InstalledEnvironment:
        """The environment with the chosen builds in it, for advice that is followed once they are."""
        stack = Stack({name: package_of(build) for name, build in self._choice.builds.items()}, kernels=None)
        return InstalledEnvironment(self._rules.context, self._installed.environment, stack, self._installed.installs)
