"""Looking for a wheel of an add-on that loads beside the installed torch."""

from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from packaging.requirements import Requirement

from torchready.actions.transaction.inspection import installed_requirements
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.programs import InstallerFailure
from torchready.matrix.values import satisfies
from torchready.model.urls import file_name
from torchready.resolve.add_on_wheels import AddOnWheel
from torchready.resolve.requirements import MergedRequirement
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.repairs import rebuild_advice
from torchready.system.dist_info import Distribution, direct_url

_MOST_WHEELS = 6
"""How many releases are downloaded and judged. Few add-ons declare their torch, and their wheels are large."""


class WheelSearch(NamedTuple):
    """The search for one add-on's wheel."""

    name: str
    request: InstallRequest
    otherwise: str
    """Sentences for the case that no wheel loads, which end with what would work."""
    is_paired: bool = False
    """The request is for the one wheel that is made for this torch, so it is taken unless it is seen to fail."""


class WillNotLoad(Exception):
    """The staged wheel of an add-on is no cure."""

    def __init__(self, version: str) -> None:
        super().__init__(version)
        self.version = version


def is_searchable(package: Distribution) -> bool:
    """Tell whether an add-on came from an index. If not, an index may have a stranger's package of that name."""
    return direct_url(package.path) is None


def is_from_wheel(package: Distribution) -> bool:
    """Tell whether an add-on came from an index or a wheel's address, and not from a repository or a folder."""
    url = direct_url(package.path)
    return url is None or file_name(url).endswith(".whl")


def makers_wheel_beside_installed_torch(package: Distribution, installed: InstalledEnvironment) -> AddOnWheel | None:
    """Return the wheel that the solver takes for an add-on, if it keeps the installed torch."""
    torch, name = installed.torch, package.name
    if torch is None or not torch.official or name not in installed.others or not is_from_wheel(package):
        return None
    listed = installed.install.others.get(name) if installed.install else None
    pinned = {"torch": MergedRequirement("torch", f"=={torch.release}")}
    others = {name: listed if listed and not listed.required_by else installed.others[name]}
    request = installed.solve_request._replace(requirements=pinned, variants=(torch.variant or "",), others=others)
    for solution in takewhile(lambda solution: not solution.moves, installed.solutions(request)):
        if solution.torch.variant == torch.variant and name in solution.others:
            return solution.others[name].wheel
    return None


def without_wheel(package: Distribution, installed: InstalledEnvironment) -> str:
    """Say that no wheel loads, and name the torch that the add-on requires or else how to compile it."""
    assert installed.torch is not None
    outcome = f"No wheel of {package.name} that works with {installed.torch} was found, so it is left as it is."
    for _, requirement in installed_requirements(installed.environment, {package.name: package}):
        if requirement.name == "torch" and not satisfies(installed.torch.release, str(requirement.specifier)):
            return f"{outcome} It requires {requirement}: pin that in the project to get a torch that it works with."
    return f"{outcome} {rebuild_advice(installed, package.name).text}"


def find_wheel(search: WheelSearch, install: Callable[[InstallRequest], None]) -> bool:
    """Try the wheels from the newest down, and return whether one was installed. `install` raises `WillNotLoad`."""
    requirement = Requirement(search.request.requirements[0])
    rejected: set[str] = set()
    while len(rejected) < _MOST_WHEELS:
        try:
            install(search.request._replace(requirements=(str(requirement),)))
        except InstallerFailure:
            return False
        except WillNotLoad as wheel:
            # An address, or a pin with a hash, names one wheel whatever is excluded.
            if search.is_paired or requirement.url or wheel.version in rejected:
                return False
            rejected.add(wheel.version)
            requirement.specifier &= f"!={wheel.version}"
        else:
            return True
    return False
