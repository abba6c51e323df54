"""The first words of a plan: what changes, whether the new torch uses the GPU, and why it is needed."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.wording import installed_name, new_packages, reinstalled
from torchready.backends.base import OsGap
from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of, gpus_are_unknown, required_backend, running_backend
from torchready.matrix.builds import Build
from torchready.model.numbers import dotted
from torchready.model.variant import parse_variant
from torchready.resolve.stack import package_of
from torchready.rules.messages import listed

_MOST_REASONS = 3


class GpuSupport(NamedTuple):
    """Whether the planned torch will compute on this machine's GPU."""

    uses_gpu: bool | None
    """None where only the closing test can tell."""
    sentence: str


def what_changes(plan: InstallPlan) -> str:
    """Say briefly what the plan does to the environment."""
    if not plan.brings_torch:
        return _what_changes_beside_torch(plan)
    others = f" Then install {listed(plan.others.names, most=4)}." if plan.others.wanted else ""
    return _what_changes_of_torch(plan) + others


def _what_changes_of_torch(plan: InstallPlan) -> str:
    new = str(package_of(plan.builds["torch"])) if "torch" in plan.builds else "the torch that the project asks for"
    environment = plan.context.environment
    if environment is None:
        return f"Make a new environment for this project, and install {new} in it."
    if "torch" not in environment.packages:
        return f"Install {new}."
    old = installed_name("torch", plan)
    return f"Install {new} again." if old == new else f"Replace {old} with {new}."


def _what_changes_beside_torch(plan: InstallPlan) -> str:
    environment = plan.context.environment
    installed = environment.packages if environment else {}
    names = [*new_packages(plan), *(search.name for search in plan.searches), *plan.others.names]
    names = [name for name in names if name != "torch"]
    steps = {
        "install {}": [name for name in names if name not in installed],
        "replace {}": [name for name in names if name in installed],
        "install {} again": reinstalled(plan),
        "remove {}": [name for name in plan.lost if name not in names],
    }
    clauses = [verb.format(listed(packages, most=4)) for verb, packages in steps.items() if packages]
    sentence = ", and ".join(clauses) or "install what the project lacks"
    is_kept = "torch" in installed and "torch" not in reinstalled(plan)
    kept = f" Your {installed_name('torch', plan)} stays." if is_kept else ""
    return f"{sentence[0].upper()}{sentence[1:]}.{kept}"


def gpu_support(plan: InstallPlan) -> GpuSupport | None:
    """Judge the new torch on the machine. None if the plan brings no torch."""
    if not plan.brings_torch:
        return None
    unknown = GpuSupport(None, "Whether this build can use your GPU is not known yet. It is tested after the install.")
    torch, target, matrix = plan.builds.get("torch"), plan.context.target, plan.context.matrix
    if torch is None:
        return unknown
    backend = running_backend(torch.variant, target)
    fit = backend.judge(backend.published(torch.version, torch.variant, target, matrix), target, matrix)
    devices = [*fit.devices("native"), *fit.devices("compiled-by-driver")]
    if devices and not fit.cpu_only:
        names = listed(device.name for device in devices)
        variant = parse_variant(torch.variant)
        runtime = f"{backend.title} {dotted(variant.version if variant else ())}".strip()
        sentence = f"This build has GPU support for your {names} ({runtime})."
        if backend.driver(target).state in ("none", "broken"):
            sentence += f" To use it you also need {backend.vendor}'s driver, which is not working here."
        return GpuSupport(True, sentence)
    return GpuSupport(False, _why_on_cpu(torch, plan, fit.os_gap)) if fit.cpu_only else unknown


def _why_on_cpu(torch: Build, plan: InstallPlan, os_gap: OsGap | None) -> str:
    target = plan.context.target
    fact = "This is a CPU build" if backend_of(torch.variant) is CPU else "This build will compute on the CPU"
    has_gpu = required_backend(target) is not None
    if plan.route and plan.route.install.asks_for_cpu:
        unused = f", so your {target.gpu_names} will go unused" if has_gpu else ""
        return f"{fact}, as the project's files ask for one{unused}."
    if os_gap:
        return f"{fact}, as its GPU support needs {os_gap.needed} and this is {os_gap.present}."
    if has_gpu:
        return f"{fact}, so your {target.gpu_names} will go unused."
    if gpus_are_unknown(target):
        return f"{fact}, as this machine's GPUs could not be listed."
    return f"{fact}, as no graphics card that torch supports was found here."


def reasons(plan: InstallPlan) -> list[str]:
    """Say why the plan is needed, in a few sentences."""
    return list(dict.fromkeys(_all_reasons(plan)))[:_MOST_REASONS]


def _all_reasons(plan: InstallPlan) -> Iterator[str]:
    environment = plan.context.environment
    if environment is None:
        reason = plan.new_venv.reason if plan.new_venv else "the project has none of its own yet"
        yield f"A new environment is needed, as {reason}."
        return
    faults = [finding for finding in plan.diagnosis.findings if finding.fails and finding.topic != "machine"]
    cured = [finding for finding in faults if finding.remedy or plan.brings_torch]
    cured += [finding for finding in plan.diagnosis.findings if finding.data.repair in plan.diagnosis.repairs]
    yield from (finding.fact for finding in cured)
    yield from (f"{name} is damaged: {path} has changed." for name, path in plan.diagnosis.altered.items())
    if cured or plan.diagnosis.altered:
        return
    if "torch" not in environment.packages:
        yield "The environment has no torch yet."
    elif missing := [name for name in (*new_packages(plan), *plan.others.names) if name not in environment.packages]:
        yield f"The environment lacks {listed(missing, most=4)}."
    elif plan.edits.applied:
        yield "What is installed is not what the project's files ask for after the edit below."
    elif plan.others.wanted:
        yield "The installed versions are not the ones that the project asks for."
