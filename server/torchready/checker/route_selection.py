"""Decides which of a sub-project's routes count on this machine.

A project often offers several ways to install it: `requirements.txt`, `requirements-rocm.txt`, a few commands in the
README. A user takes only one, so a fault in the others must not fail the check. Each route is put to three questions,
and the first that applies gives it a `Downgrade`:

1. Does a later command of the same file replace its torch? (`route_chains.py`)
2. Is it for other machines, or is another route the better one for this machine? (`route_alternatives.py`)
3. Is it installed on top of something else that brings torch first? (`route_earlier_installs.py`)

A route without a downgrade *counts*: its faults fail the check. Several routes may count, and one that has no fault
loses nothing by a downgrade. One route clears another only if it is known to fit, or if it fails and is reported in the
other's place.
"""

from collections import defaultdict
from collections.abc import Sequence

from torchready.checker.route import RouteResult
from torchready.checker.route_alternatives import CommandAlternatives, FileAlternatives
from torchready.checker.route_chains import (
    Chains,
    follows_unread_install,
    superseded_steps,
)
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.route_earlier_installs import EarlierInstalls, is_torch_manifest
from torchready.checker.route_intent import is_for_other_machines, names_gpu_build
from torchready.checker.sub_projects import SubProjectSummaries, SubProjectSummary
from torchready.model.finding import Advice
from torchready.project.mentions import Mention
from torchready.project.route import Route
from torchready.resolve.context import CheckContext

_PROJECT_ENVIRONMENT = "project"
_AFTER_UNREAD_INSTALL = Downgrade(
    "an earlier command may bring its torch",
    Advice("That holds only if the earlier command, which could not be checked, installs no torch."),
)


def select_routes(
    results: Sequence[RouteResult],
    mentions: Sequence[Mention],
    summaries: SubProjectSummaries,
    context: CheckContext,
) -> list[Downgrade | None]:
    """Return the downgrade of each route of one sub-project, or None for a route that counts."""
    chains = Chains(results)
    superseded = superseded_steps(results, chains)
    earlier_installs = EarlierInstalls(results, mentions, summaries, context)
    candidates = defaultdict(list)
    for result in results:
        if result.route.key in superseded or earlier_installs.is_failing_supplement(result):
            continue
        if _is_candidate(result, chains):
            candidates[_environment_of(result.route)].append(result)
    # Commands install into the project's environment. An image or a script has its own.
    commands = CommandAlternatives(candidates[_PROJECT_ENVIRONMENT])
    files = {_PROJECT_ENVIRONMENT: FileAlternatives(candidates[_PROJECT_ENVIRONMENT], commands)}
    for environment in {_environment_of(result.route) for result in results} - {_PROJECT_ENVIRONMENT}:
        files[environment] = FileAlternatives(candidates[environment], CommandAlternatives([]))

    def downgrade_of(result: RouteResult) -> Downgrade | None:
        route = result.route
        if route.key in superseded:
            return superseded[route.key]
        if route.kind == "pasted":
            # Every one of these commands runs, so none is an alternative to another.
            return _AFTER_UNREAD_INSTALL if follows_unread_install(result, results) else None
        if route.role == "command":
            return commands.downgrade_of(result)
        if downgrade := files[_environment_of(route)].downgrade_of(result):
            return downgrade
        if route.role == "manifest" and not route.requested_by_user:
            return earlier_installs.downgrade_of(result)
        return None

    return [downgrade_of(result) for result in results]


def summarise(results: Sequence[RouteResult]) -> SubProjectSummary:
    """Return what the selection of other sub-projects' routes needs to know of these."""
    chains = Chains(results)
    torch_manifests = []
    dockerfiles: dict[str, str] = {}
    scripts: dict[str, str] = {}
    for result in results:
        route = result.route
        if is_torch_manifest(result):
            torch_manifests.append(route.path)
        elif route.role == "image" and _is_working_image(result, chains):
            for path in route.paths:
                dockerfiles.setdefault(path, route.path)
        elif route.role == "command" and _brings_working_gpu_build(result, chains):
            for path in route.paths[1:]:
                scripts.setdefault(path, route.path)
    return SubProjectSummary(next(iter(torch_manifests), None), dockerfiles, scripts)


def _environment_of(route: Route) -> str:
    """Name the environment that a route installs into. Only routes into the same one are alternatives."""
    if route.role == "script":
        return route.key
    return "image" if route.role == "image" else _PROJECT_ENVIRONMENT


def _is_candidate(result: RouteResult, chains: Chains) -> bool:
    """Tell whether a route may stand in for another: it is a way to get torch on this machine."""
    if not result.install.requirements or result.inherits_fault or is_for_other_machines(result):
        return False
    return result.fails or not chains.is_in_failing_image(result)


def _brings_working_gpu_build(command: RouteResult, chains: Chains) -> bool:
    if not command.is_known_to_fit or is_for_other_machines(command) or chains.is_replaced_later(command):
        return False
    return names_gpu_build(command)


def _is_working_image(result: RouteResult, chains: Chains) -> bool:
    if not result.is_known_to_fit or is_for_other_machines(result) or chains.is_in_failing_image(result):
        return False
    # An image is not blamed for a variable that the container may be given, but nothing says that it is.
    return not result.install.compatibility.devices("none")
