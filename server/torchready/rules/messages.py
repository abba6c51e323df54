"""Phrases that several rules share."""

from collections.abc import Iterable, Sequence

from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding, Severity
from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers
from torchready.resolve.solve import Solution
from torchready.resolve.stack import member_of
from torchready.resolve.target import short_name
from torchready.rules.context import RouteScene, Scene


def about(scene: Scene, rule: str, severity: Severity, fact: str, advice: str, package: str = "torch") -> Finding:
    """A finding on the line that asks for `package`."""
    want = scene.wants.get(package) or scene.wants.get("torch")
    span = want.span if want else None
    return Finding(rule, severity, fact, advice, span, "pins" if isinstance(scene, RouteScene) else "environment")


def subject(scene: Scene, package: str = "torch") -> str:
    """A member of the scene's stack, as the subject of a sentence."""
    assert scene.stack is not None
    member = scene.stack.members[package]
    if not isinstance(scene, RouteScene):
        return f"The installed {member}"
    pick = scene.prediction.picks.get(package)
    if package in scene.prediction.inherited:
        return f"The {member} that is there already"
    if pick and pick.want.locked:
        return f"The locked {member}"
    if pick is None or pick.source is None or (pick.want.label and not pick.want.settled):
        return str(member)
    if scene.wants.get(package, pick.want).exact and not pick.want.via:
        return f"{member} from {pick.source.name}"
    chooser = f"{pick.want.via.name} brings" if pick.want.via else f"{scene.route.tool} picks here"
    return f"The {package} that {chooser}, {str(member).partition(' ')[2]} from {pick.source.name},"


def listed(items: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else "".join(names)


def sm(capability: Numbers) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def gpus_with_capability(gpus: Sequence[Gpu]) -> str:
    return listed(f"{short_name(gpu)} ({sm(gpu.capability)})" if gpu.capability else short_name(gpu) for gpu in gpus)


def python_range(builds: Iterable[Build], conjunction: str = "and") -> str:
    versions = sorted({python.version for build in builds for python in build.supported_pythons()})
    names = [".".join(map(str, version)) for version in versions if version[0] >= 3]
    return f"{names[0]} to {names[-1]}" if len(names) > 2 else listed(names, conjunction)


def build_name(build: Build, *, on_pypi: bool = False) -> str:
    return str(member_of(build._replace(label="") if on_pypi else build))


def solution_name(solution: Solution, scene: Scene) -> str:
    """Torch, and the pinned companions that must move with it."""
    moved = [
        f"{name} {build.release}"
        for name, build in solution.builds.items()
        if name != "torch" and name in scene.wants and not satisfies(build.release, scene.wants[name].public_specifier)
    ]
    name = build_name(solution.torch, on_pypi=solution.on_pypi and not _names_pytorch(scene))
    return f"{name} with {listed(moved)}" if moved else name


def first_to_change(scene: RouteScene, solution: Solution) -> str:
    """Torch, unless it is right as it is and a companion is not."""
    picks = scene.prediction.picks
    tracked = {name: build for name, build in solution.builds.items() if name in scene.matrix.tracked}
    failed = scene.prediction.failure.want.name if scene.prediction.failure else None
    if failed in tracked and solution.torch.variant in scene.file_variants[:1]:
        return str(failed)
    return next(
        (name for name, build in tracked.items() if name not in picks or picks[name].build[:3] != build[:3]), "torch"
    )


def _names_pytorch(scene: Scene) -> bool:
    return not isinstance(scene, RouteScene) or bool(scene.file_variants or scene.prediction.sources.pytorch)
