"""What becomes of a torch when another install runs after it."""

from collections.abc import Sequence

from torchready.check.route import LINE_RULES, RouteResult
from torchready.matrix.values import satisfies
from torchready.project.route import Route
from torchready.resolve.failures import INSTALL_FAILURES

_STOP_AN_INSTALL = {*INSTALL_FAILURES, *(rule.NAME for rule in LINE_RULES)}


def in_one_chain(one: Route, other: Route) -> bool:
    return one.path == other.path and (one.key == other.key or _follows(one, other) or _follows(other, one))


def is_replaced_later(result: RouteResult, results: Sequence[RouteResult]) -> bool:
    """Whether a later command of the same chain installs another torch. An install that fails never gets there."""
    route = result.install.route
    if any(finding.fails and finding.rule in _STOP_AN_INSTALL for finding in result.findings):
        return False
    later = (
        other for other in results if other.install.route.path == route.path and _follows(other.install.route, route)
    )
    return any(other.install.requirements and "torch" not in other.install.prediction.inherited for other in later)


def is_in_a_failing_image(result: RouteResult, results: Sequence[RouteResult]) -> bool:
    """Whether another step of its Dockerfile fails, or the container that they make would not start."""
    route = result.install.route
    if route.role != "image":
        return False
    steps = (other for other in results if other.fails and in_one_chain(route, other.install.route))
    return any(not is_replaced_later(step, results) for step in steps)


def _follows(route: Route, earlier: Route) -> bool:
    return route.before is not None and (route.before.key == earlier.key or _follows(route.before, earlier))


def keeps_torch(later: RouteResult, first: RouteResult) -> bool:
    """Whether the pins of `later` are content with what `first` installs."""
    stack, install = first.install.stack, later.install
    if stack is None:
        return False
    for name, requirement in install.requirements.items():
        package = stack.packages.get(name)
        if package and not requirement.admits(f"{package.release}+{package.label or requirement.label or 'any'}"):
            return False
        # An unpinned companion comes in its newest release, and brings the torch that this needs.
        release = later.selected[name].build.release if name in later.selected else requirement.exact
        pairing = install.matrix.companions.pairing(name, release or "", install.target.platform)
        if package is None and pairing and not satisfies(stack.torch.release, pairing.requires or ""):
            return False
    return True
