"""The GPUs of STAND_IN_GPUS, as the build in version.py sees them."""

import os

from . import version

_CUDA = tuple(map(int, version.cuda.split(".")[:2])) if version.cuda else ()
# The oldest CUDA of each generation of builds, and the kernels that such builds typically have.
_KERNELS = [
    ((13, 0), [75, 80, 86, 90, 100, 120]),
    ((12, 8), [70, 75, 80, 86, 90, 100, 120]),
    ((11, 8), [50, 60, 70, 75, 80, 86, 90]),
    ((11, 0), [37, 50, 60, 70, 75, 80, 86]),
    ((0,), [37, 50, 60, 70, 75]),
]


def _gpus():
    listed = os.environ.get("STAND_IN_GPUS", "NVIDIA GeForce RTX 4090=8.9")
    gpus = [entry.rsplit("=", 1) for entry in listed.split(";") if entry]
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return gpus
    visible = []
    for entry in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
        if not entry.isdigit() or int(entry) >= len(gpus):
            break
        visible.append(gpus[int(entry)])
    return visible


def _kernels():
    return next((kernels for oldest, kernels in _KERNELS if oldest <= _CUDA), [])


def device_count():
    if version.hip:
        return sum("AMD" in name for name, _ in _gpus())
    return len(_gpus()) if version.cuda else 0


def is_available():
    return device_count() > 0


def init():
    if not (version.cuda or version.hip):
        raise AssertionError("Torch not compiled with CUDA enabled")
    if not is_available():
        raise RuntimeError("No HIP GPUs are available" if version.hip else "No CUDA GPUs are available")


def get_device_name(number):
    return _gpus()[number][0]


def get_device_capability(number):
    return tuple(map(int, _gpus()[number][1].split(".")))


def get_arch_list():
    return ["gfx1100"] if version.hip else [f"sm_{kernel}" for kernel in _kernels()]


def cudnn_version():
    return (90100 if _CUDA >= (12, 4) else 8902) if _CUDA else None


_errors = []


def launch(device):
    """Queues one of torch's own kernels."""
    if version.cuda and device.startswith("cuda"):
        major, minor = get_device_capability(int(device.partition(":")[2] or 0))
        if not any(kernel // 10 == major and kernel % 10 <= minor for kernel in _kernels()):
            _errors.append("CUDA error: no kernel image is available for execution on the device")


def synchronize(device=None):
    if _errors:
        raise RuntimeError(_errors[0])
