"""Phrases that several rules share."""

from collections.abc import Iterable, Sequence

from torchready.backends.target import short_name
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.finding import Advice, Finding, Severity
from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers
from torchready.resolve.solve import Solution
from torchready.resolve.stack import package_of
from torchready.rules.context import PredictedInstall, RuleContext


def finding_on(
    context: RuleContext, rule: str, severity: Severity, fact: str, advice: str | Advice, package: str = "torch"
) -> Finding:
    """A finding on the line that asks for `package`."""
    requirement = context.requirements.get(package) or context.requirements.get("torch")
    span = requirement.span if requirement else None
    text, remedy = Advice(advice) if isinstance(advice, str) else advice
    return Finding(
        rule,
        severity,
        fact,
        text,
        span,
        "pins" if isinstance(context, PredictedInstall) else "environment",
        remedy=remedy,
    )


def subject(context: RuleContext, package: str = "torch") -> str:
    """A member of the scene's stack, as the subject of a sentence."""
    assert context.stack is not None
    stack_package = context.stack.packages[package]
    if not isinstance(context, PredictedInstall):
        return f"The installed {stack_package}"
    candidate = context.prediction.selected.get(package)
    if package in context.prediction.inherited:
        return f"The {stack_package} that is there already"
    if candidate and candidate.requirement.locked:
        return f"The locked {stack_package}"
    if (
        candidate is None
        or candidate.source is None
        or (candidate.requirement.label and not candidate.requirement.settled)
    ):
        return str(stack_package)
    if context.requirements.get(package, candidate.requirement).exact and not candidate.requirement.via:
        return f"{stack_package} from {candidate.source.name}"
    chooser = (
        f"{candidate.requirement.via.name} brings" if candidate.requirement.via else f"{context.route.tool} picks here"
    )
    return f"The {package} that {chooser}, {str(stack_package).partition(' ')[2]} from {candidate.source.name},"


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
    return str(package_of(build._replace(label="") if on_pypi else build))


def solution_name(solution: Solution, context: RuleContext) -> str:
    """Torch, and the pinned companions that must move with it."""
    moved = [
        f"{name} {build.release}"
        for name, build in solution.builds.items()
        if name != "torch"
        and name in context.requirements
        and not satisfies(build.release, context.requirements[name].public_specifier)
    ]
    name = build_name(solution.torch, on_pypi=solution.on_pypi and not _names_pytorch(context))
    return f"{name} with {listed(moved)}" if moved else name


def first_to_change(context: PredictedInstall, solution: Solution) -> str:
    """Torch, unless it is right as it is and a companion is not."""
    selected = context.prediction.selected
    tracked = {name: build for name, build in solution.builds.items() if name in context.matrix.tracked}
    failed = context.prediction.failure.requirement.name if context.prediction.failure else None
    if failed in tracked and solution.torch.variant in context.file_variants[:1]:
        return str(failed)
    return next(
        (name for name, build in tracked.items() if name not in selected or selected[name].build[:3] != build[:3]),
        "torch",
    )


def _names_pytorch(context: RuleContext) -> bool:
    return not isinstance(context, PredictedInstall) or bool(
        context.file_variants or context.prediction.sources.pytorch
    )
