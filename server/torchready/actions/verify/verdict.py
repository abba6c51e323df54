"""The words for a test that torch has passed."""

from torchready.actions.verify.devices import card_behind, setting_for
from torchready.actions.verify.progress import Progress
from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_named, backend_of, required_backend, vendor_name
from torchready.backends.target import Target
from torchready.model.environment import InstalledPackage
from torchready.model.verification import Verification
from torchready.rules.messages import listed


def describe_pass(
    result: Verification, progress: Progress, torch: InstalledPackage, target: Target, layer: str | None
) -> str:
    backend, version = backend_named(result.device), progress.facts["version"]
    if backend.vendor is None:
        why = (
            f"This test does not use {layer}, so it says nothing about the GPU."
            if layer
            else _why_on_the_cpu(torch, target)
        )
        return f"torch {version} works, on the CPU only. {why}"
    sentences = [f"torch {version} computes on {' and '.join(result.device_names)} with {backend.title}."]
    unseen = len(target.machine.gpus or ()) - len(result.device_names)
    if backend is CUDA and unseen > 0:
        sentences.append(f"{unseen} more of this machine's GPUs are not visible to it.")
    first, *others = progress.devices
    if card := card_behind(first, progress.devices):
        setting = setting_for(card, backend, target)
        sentences.append(f"Programs get the processor's own {first} by default; with {setting} they get your {card}.")
    elif first.gpu and first.gpu.vendor == "intel" and first.gpu.wants_gpu_build is False:
        sentences.append(f"PyTorch does not support your {first}, so other operations may fail on it.")
    if untested := [device.name for device in others if device.is_spare]:
        sentences.append(f"{listed(untested)}, which seems to be the processor's built-in graphics, was not tested.")
    return " ".join(sentences)


def _why_on_the_cpu(torch: InstalledPackage, target: Target) -> str:
    machine, own = target.machine, backend_of(torch.variant)
    if machine.os == "macos":
        return "It cannot use this Mac's GPU (MPS)."
    if CUDA.must_be_used(None, machine) or required_backend(target):
        return "The project asks for this build, which leaves the GPU unused."
    if own.vendor and own is not CUDA and machine.wsl:
        return f"It finds no {own.vendor} GPU, and under WSL it is not known whether this machine has one."
    if machine.gpus is None:
        return f"Whether this machine has {'a' if machine.wsl else 'an NVIDIA'} GPU is not known."
    if target.other_gpus and all(gpu.wants_gpu_build is False for gpu in target.other_gpus):
        return f"That is right for this machine's {listed(dict.fromkeys(gpu.title for gpu in target.other_gpus))}."
    if machine.other_vendors:
        return f"It does not use this machine's {' or '.join(map(vendor_name, machine.other_vendors))} GPU."
    return "This machine has no NVIDIA GPU."
