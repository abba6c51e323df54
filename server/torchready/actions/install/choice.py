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
from torchready.resolve.context import Context
from torchready.resolve.fitting import plain_wish
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.requirements import Want
from torchready.resolve.solve import Solution, Wish
from torchready.rules import known_issue
from torchready.rules.compile_need import brings_toolkit, compile_needs
from torchready.rules.context import EnvironmentScene, Scene
from torchready.rules.recommendation import in_the_way

_TORCH_FAULTS = {rule.NAME for rule in BUILD_RULES}


class Choice(NamedTuple):
    builds: Mapping[str, Build]
    on_pypi: bool
    as_written: tuple[Want, ...] = ()
    """What the matrix cannot judge, which is installed as the file has it."""
    stranded: tuple[str, ...] = ()
    """Installed companions that the project does not list, and that have no release for the new torch."""


def choose(
    route: RouteResult | None,
    scene: EnvironmentScene,
    faults: list[Finding],
    context: Context,
    dependents: list[Dependent],
    asked_of_conda: Mapping[str, Want],
) -> Choice:
    """The project's pins where they work, else the nearest set that does, or the newest where nothing is pinned.

    Where the pins leave a choice, it goes to a set that the other installed packages and the toolkit can live with.
    """
    prediction = route.scene.prediction if route else None
    if route and prediction and prediction.unknown and "torch" not in route.picks:
        return Choice({}, False, tuple(want for want in route.scene.wants.values() if not want.via or want.pins))
    wish = route.scene.wish if route else plain_wish(context.target, *asked_of_conda.values())
    unlisted = [name for name in (scene.stack.members if scene.stack else ()) if name not in wish.wants]
    tiers = [_keeping_torch(wish, scene, faults), [*_for_toolkit(wish, route), *_as_predicted(wish, route), wish]]
    wishes = [one for tier in tiers for one in (*(sparing(each, dependents) for each in tier if dependents), *tier)]
    for extras in (unlisted, [name for name in unlisted if name in context.matrix.tracked], []):
        full = [_with(one, extras) for one in wishes]
        solution = next(filter(None, (_first(one, scene, may_move=False) for one in full)), None)
        if solution is None and not (extras and _first(wish, scene, may_move=False)):
            solution = _first(full[-1], scene, may_move=True)
        if solution:
            builds = _with_followers(solution, [name for name in unlisted if name not in extras], wish, scene)
            own = route.scene.wants.values() if route else ()
            as_written = tuple(want for want in own if want.name not in builds and not want.via)
            stranded = tuple(name for name in unlisted if name not in extras and name not in builds)
            return Choice(builds, solution.on_pypi, as_written, stranded)
    obstacle = find_obstacle(wish, context.target, context.matrix)
    raise UserError(f"Nothing was installed. {in_the_way(obstacle, wish, context.target, context.matrix)}")


def is_fault_of_torch(finding: Finding, scene: Scene) -> bool:
    """Whether another build of torch is the cure, which holds for a known issue that names no other package."""
    if finding.rule != known_issue.NAME:
        return finding.fails and finding.rule in _TORCH_FAULTS
    own = (
        one for issue, one in known_issue.matches(scene) if list(issue.packages) == ["torch"] and "torch" in issue.fix
    )
    return finding.fails and any(finding.fact.startswith(one.fact) for one in own)


def _with(wish: Wish, names: list[str]) -> Wish:
    return wish._replace(wants={**wish.wants, **{name: Want(name) for name in names}})


def _with_followers(solution: Solution, left_out: list[str], wish: Wish, scene: Scene) -> dict[str, Build]:
    """One companion that has no release for the new torch is no reason to remove the others."""
    builds, torch = dict(solution.builds), solution.torch
    alone = wish._replace(wants={"torch": Want("torch", f"=={torch.release}")}, variants=(torch.variant,))
    for name in left_out:
        found = _first(_with(alone, [name]), scene, may_move=False)
        if found and name in found.builds and (found.torch.variant, found.on_pypi) == (torch.variant, solution.on_pypi):
            builds[name] = found.builds[name]
    return builds


def _for_toolkit(wish: Wish, route: RouteResult | None) -> list[Wish]:
    """A project that compiles CUDA code needs a torch of the toolkit's major version, unless its files name another."""
    scene = route.scene if route else None
    toolkit = parse_numbers(scene.machine.toolkit or "") if scene else None
    if scene is None or toolkit is None or scene.file_variants or brings_toolkit(scene) or not compile_needs(scene):
        return []
    within_pins = takewhile(lambda one: not one.moves, sound_solutions(wish, scene))
    suited = (one.torch for one in within_pins if (cuda_version(one.torch.variant) or ())[:1] == toolkit[:1])
    return [_exactly(wish, torch.release, torch.variant) for torch in islice(suited, 1)]


def _first(wish: Wish, scene: Scene, may_move: bool) -> Solution | None:
    solution = next(sound_solutions(wish, scene), None)
    return solution if solution and (may_move or not solution.moves) else None


def _keeping_torch(wish: Wish, scene: EnvironmentScene, faults: list[Finding]) -> list[Wish]:
    """A torch that works and that the pins admit is not downloaded again for the sake of a companion."""
    torch = scene.stack.torch if scene.stack else None
    if torch is None or torch.variant is None or any(is_fault_of_torch(one, scene) for one in faults):
        return []
    unmet = [want.name for want in scene.unmet(scene.route, scene.stack)] if scene.route else []
    return [] if "torch" in unmet else [_exactly(wish, torch.release, torch.variant)]


def _as_predicted(wish: Wish, route: RouteResult | None) -> list[Wish]:
    pick = route.picks.get("torch") if route else None
    if route is None or pick is None or any(is_fault_of_torch(one, route.scene) for one in route.findings):
        return []
    return [_exactly(wish, pick.build.release, pick.build.variant)]


def _exactly(wish: Wish, release: str, variant: str) -> Wish:
    torch = wish.wants["torch"]
    pinned = Want("torch", f"=={release}") if satisfies(release, torch.public_specifier) else torch
    return wish._replace(wants={**wish.wants, "torch": pinned}, variants=(variant, *wish.variants))
