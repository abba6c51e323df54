"""What the matrix, and no binary, says is wrong with a package's CUDA, each fault with its cure."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from torchready.matrix.libraries import LibraryTable
from torchready.matrix.values import is_doubtful
from torchready.model.finding import Severity
from torchready.model.numbers import dotted
from torchready.model.requirement import RequirementLine
from torchready.resolve.demands import may_overlap
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import exact_version
from torchready.resolve.runtimes import Misfit, RuntimeCure, releases_with_library, rivals_of
from torchready.rules.context import RuleContext
from torchready.rules.driver_too_old import describe_gap, driver_update
from torchready.rules.messages import listed
from torchready.rules.runtime_cures import RuntimePlan, limits_on, plan_for
from torchready.rules.runtime_uses import RuntimeSetting, RuntimeUse, cuda_in_name

_MOST_NAMED = 3


class RuntimeFault(NamedTuple):
    """A fault of one package, before it is worded for the files or for an environment."""

    package: OtherPackage
    severity: Severity
    fact: str
    plan: RuntimePlan | None
    by_hand: str
    """A cure that is no edit, as a clause."""
    torch_may_cure: bool = False
    is_driver: bool = False


def runtime_faults(context: RuleContext) -> list[RuntimeFault]:
    """Return at most one fault for each package."""
    setting = RuntimeSetting(context)
    if not setting.can_be_judged:
        return []
    faults = list(_same_files(setting)) if context.prediction else []
    losers = {fault.package.name for fault in faults}
    uses = [use for use in setting.uses if use.package.name not in losers and not _is_told_elsewhere(setting, use)]
    faults += filter(None, (_misfit(setting, use) for use in uses))
    faults += _without_library_for_torch(setting)
    if context.prediction:
        faults += _listed_against_torch(setting)
        faulty = {fault.package.name for fault in faults}
        faults += _against_each_other([use for use in uses if use.package.name not in faulty], setting)
    return faults


def _is_told_elsewhere(setting: RuntimeSetting, use: RuntimeUse) -> bool:
    """Tell whether a package is about to change for another fault, or is only the compiled part of another."""
    context, package = setting.context, use.package
    parents = [other.runtime for other in setting.uses if other.package.name in package.required_by]
    alike = [parent for parent in parents if parent.cuda == use.runtime.cuda]
    if use.runtime.finds == "torch" and (alike or setting.moves_with_torch(use)):
        return True
    if any(cuda_in_name(package.name) and package.name.startswith(f"{parent.name}-") for parent in alike):
        # As tensorrt-cu13 is of tensorrt.
        return True
    fallbacks = context.prediction.fallbacks if context.prediction else ()
    return any(fallback.name in (package.name, *package.required_by) for fallback in fallbacks)


def _subject(setting: RuntimeSetting, package: OtherPackage, name: str) -> str:
    if setting.context.environment:
        return f"The installed {name}"
    if package.inherited:
        return f"The {name} that was installed earlier"
    return f"{name}, which {package.required_by[0]} pulls in," if package.required_by else name


def _torch_name(setting: RuntimeSetting) -> str:
    is_replacement = setting.torch != setting.context.torch
    return f"the {setting.torch} that fits here" if is_replacement else str(setting.torch)


def _consequence(setting: RuntimeSetting, name: str) -> tuple[Severity, str]:
    fallback = LibraryTable(setting.context.matrix).fallback_of(name)
    return (fallback.severity, fallback.effect) if fallback else ("warning", "it will fail on a GPU")


# A runtime against torch and the machine


def _misfit(setting: RuntimeSetting, use: RuntimeUse) -> RuntimeFault | None:
    context, (package, runtime) = setting.context, use
    misfit = setting.judge.misfit(runtime, package.extras)
    if misfit is None:
        return None
    # Such a package has no separate build for the CPU, so beside a torch for the CPU nothing asks for the GPU.
    is_meant_for_cpu = context.asks_for_cpu and runtime.finds in ("loaded", "torch")
    if is_meant_for_cpu or (misfit.kind == "missing" and setting.may_have_any_library):
        return None
    subject = _subject(setting, package, str(use))
    if misfit.kind == "system":
        return _wrong_system(setting, use, subject)
    cures = list(setting.judge.cures(runtime, misfit, package.extras))
    if misfit.kind == "pins" and _installer_finds_one(context, package, cures):
        return None
    plan = plan_for(context, package, cures)
    if misfit.kind == "driver":
        return _too_new_for_driver(setting, use, subject, plan)
    if misfit.kind == "missing":
        return _missing(setting, use, subject, misfit, plan)
    describe = _describe_overwrite if misfit.kind == "overwrites" else _describe_pins
    fact = f"{subject} {describe(setting, use, misfit)}."
    return RuntimeFault(package, "warning", fact, plan, f"install {package.name} in a separate environment", True)


def _wrong_system(setting: RuntimeSetting, use: RuntimeUse, subject: str) -> RuntimeFault:
    platform = setting.context.target.platform_name
    fact = f"{subject} has no GPU support on {platform}, so the install will fail or pick a CPU-only version."
    return RuntimeFault(use.package, "warning", fact, None, "run it under WSL 2 (Linux on Windows) to use the GPU")


def _too_new_for_driver(
    setting: RuntimeSetting, use: RuntimeUse, subject: str, plan: RuntimePlan | None
) -> RuntimeFault:
    context, gap = setting.context, setting.judge.driver_gap(use.runtime)
    assert gap is not None
    severity, effect = _consequence(setting, use.package.name)
    has_fallback = LibraryTable(context.matrix).fallback_of(use.package.name) is not None
    if gap.certain and not has_fallback and not is_doubtful(use.runtime.evidence):
        severity = "error"
    fact = f"{subject} is built for CUDA {use.runtime.cuda}, which {describe_gap(context, gap)}, so {effect}."
    by_hand = driver_update(context, gap) or f"use a build of {use.package.name} for an older CUDA"
    return RuntimeFault(use.package, severity, fact, plan, by_hand, use.runtime.finds == "torch", is_driver=True)


def _missing(
    setting: RuntimeSetting, use: RuntimeUse, subject: str, misfit: Misfit, plan: RuntimePlan | None
) -> RuntimeFault:
    torch, (package, runtime) = setting.judge.torch, use
    assert torch is not None
    lacks = {"CUDA": (runtime.cuda, torch.cuda[0])} if misfit.lacks_cuda else {}
    if misfit.lacks_cudnn and runtime.cudnn and torch.cudnn:
        lacks["cuDNN"] = runtime.cudnn, torch.cudnn
    needed, brought = (listed(f"{product} {pair[side]}" for product, pair in lacks.items()) for side in (0, 1))
    severity, effect = _consequence(setting, package.name)
    fact = f"{subject} needs {needed}, and {_torch_name(setting)} includes {brought}, so {effect}."
    if plan and plan.wheels and runtime.finds != "torch":
        plan = plan._replace(remark=f"{plan.remark}, and import torch before {package.name}")
    return RuntimeFault(package, severity, fact, plan, f"install {needed} outside the environment", True)


def _describe_overwrite(setting: RuntimeSetting, use: RuntimeUse, misfit: Misfit) -> str:
    return f"requires {listed(misfit.wheels)}, {_overwriting(setting, list(misfit.wheels))}"


def _overwriting(setting: RuntimeSetting, wheels: list[str]) -> str:
    """Say that torch has wheels with the same files, and what comes of that."""
    assert setting.judge.torch is not None
    theirs = "packages" if len(wheels) > 1 else "a package"
    return (
        f"and {_torch_name(setting)} requires {theirs} for CUDA {setting.judge.torch.cuda[0]} with the same files."
        " Whichever is installed last overwrites the other, so torch may fail to load or to run"
    )


def _describe_pins(setting: RuntimeSetting, use: RuntimeUse, misfit: Misfit) -> str:
    install, torch, wheel = setting.context.install, setting.judge.torch, misfit.wheels[0]
    assert install and torch
    return (
        f"requires {wheel}{use.runtime.required_wheels(use.package.extras)[wheel]}, and {_torch_name(setting)} pins"
        f" {torch.wheels[wheel]}, so {install.tool} will refuse the install or pick an old version"
    )


def _installer_finds_one(context: RuleContext, package: OtherPackage, cures: list[RuntimeCure]) -> bool:
    """Tell whether the installer, going back through the releases that the files admit, comes to one that fits."""
    limits = [package.specifier, *(limit.specifier for limit in limits_on(context, package))]
    rows = [cure.runtime for cure in cures if cure.runtime and cure.runtime.name == package.name]
    return any(row.applies_with(package.extras) and may_overlap((row.build.specifier, *limits)) for row in rows)


def _without_library_for_torch(setting: RuntimeSetting) -> Iterator[RuntimeFault]:
    """Judge the packages that open only a library for torch's very CUDA, as bitsandbytes did before 0.50."""
    context, torch = setting.context, setting.judge.torch
    for name, package in setting.packages.items():
        if torch is None or package.release is None:
            continue
        build = releases_with_library(name, package.release, torch.cuda, context.target, context.matrix)
        if build and setting.is_new(package) and setting.is_pypi_wheel(package):
            severity, effect = _consequence(setting, name)
            subject = _subject(setting, package, f"{name} {package.release}")
            fact = f"{subject} has no library for the CUDA {dotted(torch.cuda)} of {_torch_name(setting)}, so {effect}."
            plan = plan_for(context, package, [RuntimeCure(build)])
            yield RuntimeFault(package, severity, fact, plan, f"use {build}", torch_may_cure=True)


# Packages against each other


def _same_files(setting: RuntimeSetting) -> Iterator[RuntimeFault]:
    """Of onnxruntime and onnxruntime-gpu, or of two CuPys, keep the one for the GPU and for torch's CUDA."""
    cuda = setting.judge.torch.cuda[0] if setting.judge.torch else None
    for group in setting.context.matrix.packages.alternatives:
        packages = [setting.packages[name] for name in group if name in setting.packages]
        if len(packages) < 2 or setting.context.asks_for_cpu:
            continue
        winner = max(packages, key=lambda other: (cuda_in_name(other.name) == cuda, other.name.endswith("-gpu")))
        # The files of an earlier install are the ones to be overwritten.
        yield from (_loser(setting, other, winner) for other in packages if other != winner and not other.inherited)


def _loser(setting: RuntimeSetting, loser: OtherPackage, winner: OtherPackage) -> RuntimeFault:
    install = setting.context.install
    assert install is not None
    outcome = "models may run on the CPU" if winner.name == f"{loser.name}-gpu" else "either may fail"
    fact = (
        f"{_subject(setting, loser, loser.name)} installs the same files as {winner.name}. Whichever is installed"
        f" last overwrites the other, so {outcome}."
    )
    plan = None
    if not loser.required_by or (install.route.root.locks and install.route.root.uv_interface == "project"):
        plan = RuntimePlan(elsewhere_only=loser, remark=" with an override" if loser.required_by else "")
    by_hand = f"after each install, run `torchready install` to remove {loser.name} and install {winner.name} again"
    return RuntimeFault(loser, "warning", fact, plan, by_hand)


def _against_each_other(uses: list[RuntimeUse], setting: RuntimeSetting) -> Iterator[RuntimeFault]:
    """Compare the runtimes that require NVIDIA's wheels. Beside a torch that does too, they were compared with that."""
    context = setting.context
    for first, second in combinations([use for use in uses if use.runtime.finds == "wheels"], 2):
        older, newer = sorted((first, second), key=lambda use: use.runtime.cuda)
        theirs = older.runtime.required_wheels(older.package.extras)
        own = newer.runtime.required_wheels(newer.package.extras)
        if shared := [wheel for wheel in own if theirs.keys() & rivals_of(wheel, context.matrix)]:
            fact = (
                f"{newer} requires {listed(shared)}, and {older} requires packages for CUDA {older.runtime.cuda}"
                " with the same files. Whichever is installed last overwrites the other, so either may fail on a"
                " GPU."
            )
            cures = setting.judge.cures(newer.runtime, Misfit("overwrites"), newer.package.extras)
            fitting = (cure for cure in cures if cure.runtime and cure.runtime.cuda == older.runtime.cuda)
            plan = plan_for(context, newer.package, fitting)
            yield RuntimeFault(newer.package, "warning", fact, plan, "install them in separate environments")


def _listed_against_torch(setting: RuntimeSetting) -> Iterator[RuntimeFault]:
    """Judge the project's own lines for NVIDIA's wheels, as `pip freeze` leaves them."""
    context, torch = setting.context, setting.judge.torch
    assert context.prediction is not None
    if torch is None or context.torch_is_wrong:
        return
    lines = [line for line in context.prediction.lines if line in setting.listed_wheels and not line.override]
    overwriting = [
        line for line in lines if not line.constraint and torch.wheels.keys() & rivals_of(line.name, context.matrix)
    ]
    if overwriting:
        names = [line.name for line in overwriting]
        fact = f"The file asks for {listed(names, most=_MOST_NAMED)}, {_overwriting(setting, names)}."
        yield _fault_of_lines(overwriting[0], "warning", fact, overwriting)
    elif fault := _contradicted_pin(setting, lines):
        yield fault


def _contradicted_pin(setting: RuntimeSetting, lines: list[RequirementLine]) -> RuntimeFault | None:
    context, torch = setting.context, setting.judge.torch
    assert context.prediction and context.install and torch
    requirement = context.requirements.get("torch")
    # An installer looks for a torch that meets the pins, if it may. Only the pins of PyPI's build were read.
    if (
        not (requirement and requirement.exact and setting.torch_is_from_pypi)
        or "torch" in context.prediction.inherited
    ):
        return None
    overridden = {line.name for line in setting.listed_wheels if line.override}
    for line in lines:
        pin = torch.wheels.get(line.name)
        if not pin or line.name in overridden or may_overlap((str(line.specifier), f"=={pin}.*")):
            continue
        fact = (
            f"The file asks for {line.name}{line.specifier}, and {setting.torch} pins {pin}, so"
            f" {context.install.tool} will refuse the install."
        )
        # The other pins of a freeze are as old as this one.
        frozen = [other for other in lines if other != line and _is_frozen_for(other, torch.cuda[0], context)]
        return _fault_of_lines(line, "error", fact, [line, *frozen])
    return None


def _is_frozen_for(line: RequirementLine, cuda: int, context: RuleContext) -> bool:
    is_torchs = context.matrix.packages[line.name].is_pinned_by_torch(release_changes=False)
    return is_torchs and cuda_in_name(line.name) in (cuda, None) and exact_version(str(line.specifier)) is not None


def _fault_of_lines(
    line: RequirementLine, severity: Severity, fact: str, removals: list[RequirementLine]
) -> RuntimeFault:
    plan = RuntimePlan(removals=tuple(removals), remark=", as torch installs the versions that it needs")
    return RuntimeFault(OtherPackage(line.name, None, line=line), severity, fact, plan, "")
