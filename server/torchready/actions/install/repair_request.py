"""From a repair to a request for the installer, which leaves all other packages in the builds that they have."""

from collections.abc import Iterable

from packaging.requirements import Requirement

from torchready.actions.install.installed_builds import installed_build
from torchready.actions.install.project_options import keeps_to_own_sources
from torchready.actions.install.project_rules import ProjectRules
from torchready.actions.install.repairs import remaining_repair
from torchready.actions.transaction.inspection import installed_requirements
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.package_files import record_of
from torchready.matrix.add_on_labels import read_page
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.environment import Environment
from torchready.model.finding import Repair
from torchready.resolve.add_on_wheels import AddOnWheel
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.system.dist_info import Distribution, direct_url


class RepairBuilder:
    """Writes the requests that mend one environment."""

    def __init__(self, rules: ProjectRules) -> None:
        self._rules = rules
        self._route = rules.route
        self._context = rules.context
        self._matrix = rules.context.matrix

    def for_repair(self, repair: Repair) -> InstallRequest:
        """Return the request that removes, reinstalls and adds what a repair names, and leaves the rest as it is."""
        request = self.with_repair(self._rules.empty_request(same_torch=self._rules.brings_installed_torch()), repair)
        return self._rules.finished(request, dict.fromkeys(request.changed_names))

    def obstacles_to_adding(self, requirements: Iterable[str]) -> dict[str, str]:
        """Return, by name, why the project's own rules keep out a requirement, and what to do."""
        rules = self._rules.empty_request(same_torch=self._rules.brings_installed_torch())
        pins = {pin.name: pin for pin in map(Requirement, rules.constraints) if _exact_version(pin)}
        obstacles = {}
        for requirement in map(Requirement, requirements):
            pin = pins.get(requirement.name)
            if pin and not requirement.specifier.contains(_exact_version(pin), prereleases=True):
                reason = f"The project pins {pin}"
            elif rules.checks_hashes and requirement.name not in rules.hashes:
                reason = f"The project has hashes for its downloads, and none for {requirement.name}"
            else:
                continue
            obstacles[requirement.name] = f"{reason}. Ask for {requirement} in its files, and install those."
        return obstacles

    def for_add_on(self, name: str) -> InstallRequest:
        """Return the request for the newest wheel of an installed add-on that the project and torch admit."""
        request = self._rules.empty_request(same_torch=self._rules.brings_installed_torch())
        requirement = self._rules.as_written(merged_requirement(name, self._rules.lines))
        request = _wheels_only(request._replace(requirements=(requirement,), remove=(name,)), name)
        if name in self._matrix.family:
            request = self.with_page_beside_torch(request, name)
        return self._rules.finished(request, dict.fromkeys(request.changed_names))

    def for_makers_wheel(self, wheel: AddOnWheel) -> InstallRequest | None:
        """Return the request for the wheel that an add-on's makers publish, or None if the project shuts them out."""
        name, address = wheel.name, wheel.url or wheel.page
        request = self._rules.empty_request(same_torch=self._rules.route_fits)
        is_named = address in (*request.find_links, merged_requirement(name, self._rules.lines).url)
        if not wheel.on_pypi and not is_named and (not address or keeps_to_own_sources(request, self._matrix)):
            return None
        label = f"+{wheel.label}" if wheel.label else ""
        # A page for another torch may have a wheel of the very same name.
        pages = [page for page in request.find_links if not read_page(page, self._matrix)]
        request = request._replace(
            requirements=(f"{name} @ {wheel.url}" if wheel.url else f"{name}=={wheel.release}{label}",),
            remove=(name,),
            find_links=(*pages, wheel.page) if wheel.page else tuple(pages),
            constraints=tuple(text for text in request.constraints if Requirement(text).name != name),
            only_from={other: index for other, index in request.only_from.items() if other != name},
        )
        return self._rules.finished(_wheels_only(request, name), {name: None})

    def with_repair(self, request: InstallRequest, repair: Repair) -> InstallRequest:
        """Add what is left of a repair beside the packages that the request replaces anyway."""
        environment = self._context.environment
        if environment is None:
            return request
        repair = remaining_repair(repair, request.changed_names, environment)
        added = (*repair.add, *self.still_wanted(repair.remove))
        request = request._replace(
            requirements=(*request.requirements, *added), remove=(*request.remove, *repair.remove)
        )
        for requirement in map(Requirement, repair.add):
            if self._is_only_beside_torch(requirement.name, str(requirement.specifier), environment):
                request = self.with_page_beside_torch(request, requirement.name)
        for name in repair.reinstall:
            request = self._with_reinstall(request, self._rules.installed[name], environment)
        return request

    def still_wanted(self, removed: Iterable[str]) -> list[str]:
        """Return those of the old torch's damaged dependencies that the project or another package needs too."""
        environment = self._context.environment
        if environment is None:
            return []
        contents, packages = environment.contents, self._matrix.packages
        colliding = {name for conflict in contents.conflicts for name in conflict.packages}
        # The CUDA libraries of the old torch would overwrite those of the new one.
        names = [
            name
            for name in removed
            if name in contents.needed_by_torch
            and name not in colliding
            and not packages[name].is_pinned_by_torch(release_changes=True)
        ]
        if not names:
            return []
        others = {
            name: package for name, package in self._rules.installed.items() if name not in contents.torch_and_needs
        }
        wanted = {requirement.name for _, requirement in installed_requirements(environment, others)}
        wanted |= {line.name for line in self._rules.lines if not line.constraint}
        return [name for name in names if name in wanted]

    def with_page_beside_torch(self, request: InstallRequest, name: str) -> InstallRequest:
        """Add a package's page in the index that the installed torch came from, unless the project leads there."""
        if (torch := self._vendors_torch) is not None:
            return self._rules.vendors.with_package(request, name, torch)
        if self._route and name in self._route.selected and request.addresses and self._rules.brings_installed_torch():
            return request
        return self._rules.index.with_page_beside_installed_torch(request, name)

    @property
    def _vendors_torch(self) -> Build | None:
        """The installed torch, if it is a build from a vendor's index."""
        torch = installed_build("torch", self._context)
        return torch if torch and torch.is_vendors else None

    def _with_reinstall(
        self, request: InstallRequest, package: Distribution, environment: Environment
    ) -> InstallRequest:
        """Add the requirement that names the very build of an installed package, and the place that it came from."""
        name = package.name
        if not self._is_pinned_as_installed(package, request):
            # Such hashes are another build's. The review compares the download with the installed RECORD.
            request = request._replace(hashes={key: value for key, value in request.hashes.items() if key != name})
        if url := direct_url(package.path, with_secrets=True):
            return request._replace(reinstall=(*request.reinstall, f"{name} @ {url}"))
        request = request._replace(reinstall=(*request.reinstall, f"{name}==={package.version}"))
        if any(file.is_library for file in record_of(package)):
            request = _wheels_only(request, name)
        if self._is_only_beside_torch(name, package.version, environment):
            return self.with_page_beside_torch(request, name)
        return request

    def _is_pinned_as_installed(self, package: Distribution, request: InstallRequest) -> bool:
        if self._route and package.name in self._route.selected:
            return self._route.selected[package.name].build.full_version == package.version
        pins = [pin for pin in map(Requirement, request.constraints) if pin.name == package.name]
        return all(satisfies(package.version, str(pin.specifier)) for pin in pins)

    def _is_only_beside_torch(self, name: str, version: str, environment: Environment) -> bool:
        """Tell whether PyPI lacks this version of torch or of a package that goes with it, as it does all labels."""
        if torch := self._vendors_torch:
            # Many packages are only on AMD's index. A Jetson's wheels need nothing of theirs but one another.
            return bool(torch.label) or self._matrix.packages[name].has_index_builds
        contents = environment.contents
        dependencies = {*contents.needed_by_torch, *(requirement.name for requirement in contents.unmet)}
        if name not in dependencies and name not in self._matrix.family:
            return False
        return "+" in version or ".dev" in version or name in self._rules.index.installed_torchs_own_dependencies()


def _exact_version(requirement: Requirement) -> str:
    """Return the one version that a requirement admits, or "" if there may be several."""
    return MergedRequirement(requirement.name, str(requirement.specifier)).exact or ""


def _wheels_only(request: InstallRequest, name: str) -> InstallRequest:
    return request._replace(options=(*request.options, ("only-binary", name)))
