"""Commands that run one after another, and whose torch is left at the end.

A *chain* is a series of commands in one file, each of which runs in the environment that the previous one left.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from torchready.checker.route import RouteResult
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.route_intent import (
    is_for_other_machines,
)
from torchready.matrix.values import satisfies
from torchready.project.route import Route
from torchready.rules.registry import rule_of


def steps_that_undo(result: RouteResult, others: Iterable[RouteResult]) -> list[RouteResult]:
    """Return the later steps of a route's chain that do not keep its torch."""
    later = (other for other in others if any(step.key == result.route.key for step in earlier_steps(other.route)))
    return [step for step in later if _brings_own_torch(step)]


def _brings_own_torch(step: RouteResult) -> bool:
    return bool(step.install.requirements) and "torch" not in step.install.prediction.inherited


class Chains:
    """The routes of a sub-project, for questions about the other steps of a route's chain."""

    def __init__(self, results: Sequence[RouteResult]) -> None:
        self._by_file: dict[str, list[RouteResult]] = defaultdict(list)
        self._replaced: set[str] = set()
        for result in results:
            self._by_file[result.route.path].append(result)
            if _brings_own_torch(result):
                self._replaced.update(step.key for step in earlier_steps(result.route))

    def is_replaced_later(self, result: RouteResult) -> bool:
        """Tell whether a later step installs another torch. A step that fails to install never gets that far."""
        if result.route.key not in self._replaced:
            return False
        return not any(finding.fails and rule_of(finding).stops_install for finding in result.findings)

    def is_in_failing_image(self, result: RouteResult) -> bool:
        """Tell whether a step of the route's Dockerfile fails, or the container that they make would not start."""
        if result.route.role != "image":
            return False
        failing = (step for step in self._by_file[result.route.path] if step.fails)
        return any(in_one_chain(result, step) and not self.is_replaced_later(step) for step in failing)


def superseded_steps(results: Sequence[RouteResult], chains: Chains) -> dict[str, Downgrade]:
    """Return, by route key, the downgrades of the steps whose torch is not what a user of this machine ends up with."""
    commands = [result for result in results if result.route.role == "command"]
    for_other_machines = {result.route.key for result in commands if is_for_other_machines(result)}
    superseded = {}
    for result in results:
        route = result.route
        only_installs_files = route.role == "command" and not route.root.lines
        if chains.is_replaced_later(result):
            superseded[route.key] = Downgrade("a later command replaces its torch")
        elif only_installs_files and route.before and route.before.key in for_other_machines:
            superseded[route.key] = Downgrade("it follows a command for other machines")
    return superseded


def follows_unread_install(result: RouteResult, results: Iterable[RouteResult]) -> bool:
    """Tell whether a command leaves torch to an earlier one, whose `-r` file or project could not be read."""
    route = result.route
    if any(line.name == "torch" for step in (route, *earlier_steps(route)) for line in step.lines):
        return False
    return any(other.route.unreadable_files and other.route.root.offset < route.root.offset for other in results)


def earlier_steps(route: Route) -> Iterator[Route]:
    while route.before is not None:
        route = route.before
        yield route


def in_one_chain(result: RouteResult, other: RouteResult) -> bool:
    route, other_route = result.route, other.route
    if route.path != other_route.path:
        return False
    if route.key == other_route.key or any(step.key == other_route.key for step in earlier_steps(route)):
        return True
    return any(step.key == route.key for step in earlier_steps(other_route))


def outside_chain(result: RouteResult, others: Iterable[RouteResult]) -> Iterator[RouteResult]:
    return (other for other in others if not in_one_chain(result, other))


def any_outside_chain(result: RouteResult, others: Iterable[RouteResult]) -> bool:
    return any(not in_one_chain(result, other) for other in others)


def any_in_chain(result: RouteResult, others: Iterable[RouteResult]) -> bool:
    return any(in_one_chain(result, other) for other in others)


def keeps_torch(later: RouteResult, first: RouteResult) -> bool:
    """Tell whether installing `later` leaves the torch and companions that `first` has installed."""
    stack, install = first.install.stack, later.install
    if stack is None:
        return False
    for name, requirement in install.requirements.items():
        if package := stack.packages.get(name):
            if not requirement.admits(f"{package.release}+{package.label or requirement.label or 'any'}"):
                return False
            continue
        if first.install.prediction.channel and name in first.install.requirements and not requirement.specifier:
            # Conda has brought it too, though its build is not predicted.
            continue
        # An unpinned companion comes in its newest release, and brings the torch that this needs.
        version = later.selected[name].build.release if name in later.selected else requirement.exact
        release = install.matrix.release(name, version, install.target.platform)
        if release.is_paired and not satisfies(stack.torch.release, release.specifier_for("torch")):
            return False
    return True
