"""The causes of a failure that follow from the devices that torch lists, whatever its error says."""

from torchready.actions.verify.causes import Explainer
from torchready.actions.verify.devices import TorchDevice, card_behind, setting_for
from torchready.actions.verify.progress import Progress
from torchready.backends.base import Backend, TorchBuild, other_device
from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.mps import MPS
from torchready.backends.registry import backend_named, backend_of
from torchready.backends.rocm import ROCM
from torchready.backends.rocm_gpus import OVERRIDE, generation, gpus_in_use, override_on, visible_amd_gpus
from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.numbers import dotted, parse_numbers

Fault = tuple[str, str]
"""A cause, and what to do next."""


def harmful_override(progress: Progress, target: Target) -> Fault | None:
    """Refuse to give a GPU the kernels of another generation, which can crash the desktop."""
    setting = override_on(target)
    if not progress.devices or progress.facts["device"] != ROCM.name or setting is None or setting.target is None:
        return None
    card = card_behind(progress.devices[0], progress.devices)
    in_use = gpus_in_use(target)
    for gpu in (*in_use, *(visible_amd_gpus(target) if card else ())):
        if gpu.architecture and generation(gpu.architecture) != generation(setting.target):
            cause = (
                f"{setting} gives your {other_device(gpu)} the code for another GPU generation, {setting.target}."
                " That can crash the desktop, so the test was not run."
            )
            return cause, _choose(card, ROCM, target) if card and gpu not in in_use else f"Unset {OVERRIDE}."
    return None


def graphics_before_card(progress: Progress, target: Target) -> Fault | None:
    """Explain a failure on the processor's own graphics, where they come before a card."""
    device = progress.last_tested
    card = card_behind(device, progress.devices) if device else None
    if device is None or card is None or not (progress.step or "").startswith(device.name):
        return None
    cause = (
        f"torch does not work on {device.name}, the device that programs get by default."
        f" That is the processor's own {device}, and your {card} is {card.name}."
    )
    return cause, _choose(card, backend_named(progress.facts["device"]), target)


def _choose(card: TorchDevice, backend: Backend, target: Target) -> str:
    return f"Set {setting_for(card, backend, target)}."


def unused_gpu(
    progress: Progress, explainer: Explainer, expected: Backend | None, target: Target, matrix: Matrix
) -> Fault | None:
    """Explain that torch has passed over a GPU of AMD, Intel or Apple, where its own error would mislead."""
    if expected is None or expected is CUDA or progress.facts.get("device") in (None, expected.name):
        return None
    own, release = backend_of(explainer.environment.packages["torch"].variant), progress.facts["version"]
    if own is expected:
        return None
    if finding := explainer.misfit():
        return finding.fact, finding.advice
    if expected is MPS:
        return _unused_apple_gpu(release, target, matrix)
    build = {CPU: "a CPU-only build", CUDA: "a CUDA build"}.get(own, f"built for {own.title}")
    return (
        f"torch {release} is {build}, so it cannot use your {target.gpu_names or f'{expected.vendor} GPU'}.",
        f"Run `torchready install` to get the {expected.title} build.",
    )


def _unused_apple_gpu(release: str, target: Target, matrix: Matrix) -> Fault | None:
    """torch's error names an outdated macOS, and is the same where macOS is new enough."""
    build = TorchBuild(version(dotted(parse_numbers(release) or (0,))), None, None)
    compatibility = MPS.judge(build, target, matrix)
    if gap := compatibility.os_gap:
        return (
            f"torch {release} needs {gap.needed} for the Apple GPU, and this is {gap.present}.",
            "Update macOS, or run `torchready install` to get a torch that can use the GPU here.",
        )
    if compatibility.is_judged and target.macos:
        return (
            f"torch {release} finds no Apple GPU, although macOS {target.machine.os_version} is new enough for it.",
            "Run it outside any sandbox or virtual machine, which can hide the GPU.",
        )
    return None
