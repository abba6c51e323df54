"""Which builds an environment should hold."""

from collections.abc import Mapping
from itertools import islice, takewhile
from typing import NamedTuple

from torchready.actions.install.dependents import Dependent, sparing
from torchready.check.route import RouteResult
from torchready.check.stack import BUILD_RULES
from torchready.fixes.search import sound_solutions
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.model.numbers import parse_numbers
from torchready.model.variant import cuda_version
from torchready.resolve.context import CheckContext
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, SolveRequest, plain_request
from torchready.rules import known_issue
from torchready.rules.compile_need import brings_toolkit, compile_needs
from torchready.rules.context import InstalledEnvironment, RuleContext
from torchready.rules.recommendation import describe_obstacle

_TORCH_FAULTS = {rule.NAME for rule in BUILD_RULES}


class ChosenBuilds(NamedTuple):
    builds: Mapping[str, Build]
    on_pypi: bool
    as_written: tuple[MergedRequirement, ...] = ()
    """What the matrix cannot judge, which is installed as the file has it."""
    stranded: tuple[str, ...] = ()
    """Installed companions that the project does not list, and that have no release for the new torch."""


def choose(
    route: RouteResult | None,
    environment: InstalledEnvironment,
    faults: list[Finding],
    context: CheckContext,
    dependents: list[Dependent],
    asked_of_conda: Mapping[str, MergedRequirement],
) -> ChosenBuilds:
    """The project's pins where they work, else the nearest set that does, or the newest where nothing is pinned.

    Where the pins leave a choice, it goes to a set that the other installed packages and the toolkit can live with.
    """
    prediction = route.install.prediction if route else None
    if route and prediction and prediction.unknown and "torch" not in route.selected:
        return ChosenBuilds(
            {},
            False,
            tuple(
                requirement
                for requirement in route.install.requirements.values()
                if not requirement.via or requirement.lines
            ),
        )
    request = route.install.solve_request if route else plain_request(context.target, *asked_of_conda.values())
    unlisted = [
        name for name in (environment.stack.packages if environment.stack else ()) if name not in request.requirements
    ]
    tiers = [
        _keeping_torch(request, environment, faults),
        [*_for_toolkit(request, route), *_as_predicted(request, route), request],
    ]
    wishes = [one for tier in tiers for one in (*(sparing(each, dependents) for each in tier if dependents), *tier)]
    for extras in (unlisted, [name for name in unlisted if name in context.matrix.tracked], []):
        full = [_with(one, extras) for one in wishes]
        solution = next(filter(None, (_first(one, environment, may_move=False) for one in full)), None)
        if solution is None and not (extras and _first(request, environment, may_move=False)):
            solution = _first(full[-1], environment, may_move=True)
        if solution:
            builds = _with_followers(solution, [name for name in unlisted if name not in extras], request, environment)
            own = route.install.requirements.values() if route else ()
            as_written = tuple(
                requirement for requirement in own if requirement.name not in builds and not requirement.via
            )
            stranded = tuple(name for name in unlisted if name not in extras and name not in builds)
            return ChosenBuilds(builds, solution.on_pypi, as_written, stranded)
    obstacle = find_obstacle(request, context.target, context.matrix)
    raise UserError(f"Nothing was installed. {describe_obstacle(obstacle, request, context.target, context.matrix)}")


def is_fault_of_torch(finding: Finding, context: RuleContext) -> bool:
    """Whether another build of torch is the cure, which holds for a known issue that names no other package."""
    if finding.rule != known_issue.NAME:
        return finding.fails and finding.rule in _TORCH_FAULTS
    own = (
        one for issue, one in known_issue.matches(context) if list(issue.packages) == ["torch"] and "torch" in issue.fix
    )
    return finding.fails and any(finding.fact.startswith(one.fact) for one in own)


def _with(request: SolveRequest, names: list[str]) -> SolveRequest:
    return request._replace(requirements={**request.requirements, **{name: MergedRequirement(name) for name in names}})


def _with_followers(
    solution: Solution, left_out: list[str], request: SolveRequest, context: RuleContext
) -> dict[str, Build]:
    """One companion that has no release for the new torch is no reason to remove the others."""
    builds, torch = dict(solution.builds), solution.torch
    alone = request._replace(
        requirements={"torch": MergedRequirement("torch", f"=={torch.release}")}, variants=(torch.variant,)
    )
    for name in left_out:
        found = _first(_with(alone, [name]), context, may_move=False)
        if found and name in found.builds and (found.torch.variant, found.on_pypi) == (torch.variant, solution.on_pypi):
            builds[name] = found.builds[name]
    return builds


def _for_toolkit(request: SolveRequest, route: RouteResult | None) -> list[SolveRequest]:
    """A project that compiles CUDA code needs a torch of the toolkit's major version, unless its files name another."""
    install = route.install if route else None
    toolkit = parse_numbers(install.machine.toolkit or "") if install else None
    if (
        install is None
        or toolkit is None
        or install.file_variants
        or brings_toolkit(install)
        or not compile_needs(install)
    ):
        return []
    within_pins = takewhile(lambda one: not one.moves, sound_solutions(request, install))
    suited = (one.torch for one in within_pins if (cuda_version(one.torch.variant) or ())[:1] == toolkit[:1])
    return [_exactly(request, torch.release, torch.variant) for torch in islice(suited, 1)]


def _first(request: SolveRequest, context: RuleContext, may_move: bool) -> Solution | None:
    solution = next(sound_solutions(request, context), None)
    return solution if solution and (may_move or not solution.moves) else None


def _keeping_torch(
    request: SolveRequest, environment: InstalledEnvironment, faults: list[Finding]
) -> list[SolveRequest]:
    """A torch that works and that the pins admit is not downloaded again for the sake of a companion."""
    torch = environment.stack.torch if environment.stack else None
    if torch is None or torch.variant is None or any(is_fault_of_torch(one, environment) for one in faults):
        return []
    unmet = (
        [requirement.name for requirement in environment.route.unmet_by(environment.stack)] if environment.route else []
    )
    return [] if "torch" in unmet else [_exactly(request, torch.release, torch.variant)]


def _as_predicted(request: SolveRequest, route: RouteResult | None) -> list[SolveRequest]:
    candidate = route.selected.get("torch") if route else None
    if route is None or candidate is None or any(is_fault_of_torch(one, route.install) for one in route.findings):
        return []
    return [_exactly(request, candidate.build.release, candidate.build.variant)]


def _exactly(request: SolveRequest, release: str, variant: str) -> SolveRequest:
    torch = request.requirements["torch"]
    pinned = MergedRequirement("torch", f"=={release}") if satisfies(release, torch.public_specifier) else torch
    return request._replace(
        requirements={**request.requirements, "torch": pinned}, variants=(variant, *request.variants)
    )
