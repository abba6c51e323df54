"""Tells apart no GPU, a GPU with no driver, a broken driver and a probe that failed."""

from torchready.model.machine import Driver, Gpu
from torchready.system.machine.driver_answer import Answer
from torchready.system.machine.operating_system import OperatingSystem

Diagnosis = tuple[Driver, tuple[Gpu, ...] | None]

_RESTART = "Restart the machine, and reinstall the NVIDIA driver if that does not help."
_REMEDIES = {
    "denied": "Give this user access to the GPU's device files.",
    "blocked": "Run torchready outside the sandbox that hides the GPU.",
}


def diagnose(answer: Answer, host: OperatingSystem) -> Diagnosis:
    if answer.fault is None:
        return _answered(answer, host)
    if answer.fault in ("absent", "not-loaded"):
        return _unanswered(answer, host)
    # The bus of a container's host also has the GPUs of other containers.
    gpus = answer.gpus or (None if host.container else host.gpus or None)
    if answer.fault == "mismatch":
        loaded = f" while driver {host.kernel_driver} is loaded" if host.kernel_driver else ""
        remedy = "Restart the machine, so that the updated driver is loaded."
        if host.container:
            remedy = "Remove the driver's libraries from the image, or restart the host if its driver was updated."
        return Driver("broken", detail=answer.detail + loaded, remedy=remedy), gpus
    if answer.fault == "lost":
        return Driver("broken", detail=answer.detail, remedy="Restart the machine to bring the GPU back."), gpus
    if answer.fault == "unknown-error" and host.container:
        remedy = "Restart the container, which has probably lost its access to the GPU."
        return Driver("broken", detail=answer.detail, remedy=remedy), gpus
    return Driver("unknown", detail=answer.detail, remedy=_REMEDIES.get(answer.fault, "")), gpus


def _answered(answer: Answer, host: OperatingSystem) -> Diagnosis:
    if answer.gpus == () and host.gpus and not (host.container or host.jetson or host.batch_job):
        detail = f"the driver finds no GPU, though the machine has {host.gpus[0].name}"
        return Driver("broken", detail=detail, remedy="Install a driver that supports this GPU."), host.gpus
    gpus = answer.gpus or (host.gpus if host.jetson else answer.gpus)
    if version := answer.version or host.kernel_driver:
        return Driver("ok", version, answer.cuda), gpus
    return Driver("unknown", cuda=answer.cuda, detail="the driver reports no version"), gpus


def _unanswered(answer: Answer, host: OperatingSystem) -> Diagnosis:
    """Nothing of the driver's is there to ask, or it found no driver running."""
    if host.jetson:
        return Driver("unknown", detail="this Jetson has neither NVML nor nvidia-smi to ask"), host.gpus
    if host.gpus == () and not host.kernel_driver:
        # Cloud images carry the driver's libraries onto machines that have no GPU.
        return Driver("none"), ()
    if host.container:
        return _in_container(answer, host)
    if host.kernel_driver or (host.libcuda and answer.fault == "absent"):
        installed = f"driver {host.kernel_driver} is loaded" if host.kernel_driver else "the driver is installed"
        return Driver("unknown", detail=f"{installed}, but {answer.detail}"), host.gpus or None
    if answer.fault == "not-loaded" and not host.gpus:
        return Driver("unknown", detail=answer.detail), None
    if host.wsl:
        remedy = "Install NVIDIA's driver in Windows, not in Linux."
        return Driver("none", detail="Windows shares no NVIDIA driver with WSL", remedy=remedy), None

    nouveau = any(card.driver == "nouveau" for card in host.cards or ())
    if answer.fault == "absent":
        return Driver("none", detail="the nouveau driver holds the GPU, and has no CUDA" if nouveau else ""), host.gpus
    remedy = _RESTART
    if nouveau:
        remedy = "Disable the nouveau driver, which holds the GPU, and restart the machine."
    elif host.os == "linux":
        remedy = "Restart the machine; if that does not help, see whether Secure Boot refuses the driver's module."
    return Driver("broken", detail=answer.detail, remedy=remedy), host.gpus


def _in_container(answer: Answer, host: OperatingSystem) -> Diagnosis:
    if host.device_node and host.libcuda and host.kernel_driver:
        # Started without the `utility` capability: CUDA works and NVML is left out.
        return Driver("ok", host.kernel_driver), host.gpus or None
    if host.device_node:
        return Driver("unknown", detail=answer.detail), None
    if host.gpus or host.kernel_driver:
        detail = "the host has an NVIDIA GPU, but this container was not given it"
        return Driver("unknown", detail=detail, remedy="Start the container with `--gpus all`."), None
    return Driver("none"), ()
