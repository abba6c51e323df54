"""The build has no kernels for a visible GPU, because the GPU is too new for it or too old.

`torch.cuda.is_available()` is still true, and the first real operation fails with "no kernel image is available".
Kernels for a capability also run on later ones of the same major version, so an RTX 4090 (sm_89) on sm_86 kernels is
healthy. RTX 50 cards need cu128 or later. No CUDA 13 build runs on a GTX 10 card or a V100, even though their last
driver shows "CUDA Version: 13.0".

```
torch==2.5.1+cu121    # with an RTX 5090
```

The fix moves to the nearest build that has the kernels. It is a warning where the kernel list is inferred, where
another GPU still works, or where the driver can compile the kernels itself.

Where a package such as chatterbox-tts holds torch to such a build, the finding is on that package's line, and names
the ways to install it against its requirement.
"""

from collections.abc import Iterator

from torchready.backends.base import Device
from torchready.backends.cuda import gpu_newer_than
from torchready.backends.registry import runtime_version
from torchready.model.finding import Finding
from torchready.model.numbers import Numbers, dotted
from torchready.rules.context import RuleContext
from torchready.rules.messages import device_names
from torchready.rules.recommendation import recommendation

NAME = "gpu-unsupported"


def check(context: RuleContext) -> Iterator[Finding]:
    stack = context.stack
    if stack is None or stack.kernels is None or not stack.torch.backend.judges_builds:
        return
    if unsupported := context.compatibility.devices("none"):
        yield _no_kernels(context, unsupported)
    elif compiled := context.compatibility.devices("compiled-by-driver"):
        fact = (
            f"{context.subject()} has no kernels for your {device_names(compiled)}, so the driver must compile"
            " them at the first start, and cuDNN or cuBLAS may still fail."
        )
        yield context.finding(NAME, "warning", fact, recommendation(context))
    else:
        yield from _check_age_of_cuda(context, runtime_version(stack.torch.variant))


def _no_kernels(context: RuleContext, devices: list[Device]) -> Finding:
    is_certain = context.compatibility.certain
    start = f"{context.subject()} has no kernels for your {device_names(devices)}, so every CUDA call"
    fails = "will fail" if is_certain else "is likely to fail"
    if context.compatibility.devices("native"):
        advice = recommendation(context, instead="hide it with CUDA_VISIBLE_DEVICES")
        return context.finding(NAME, "warning", f"{start} on it {fails}.", advice)
    return context.finding(NAME, "error" if is_certain else "warning", f"{start} {fails}.", recommendation(context))


def _check_age_of_cuda(context: RuleContext, cuda: Numbers) -> Iterator[Finding]:
    newer_gpu = gpu_newer_than(cuda, context.target, context.matrix)
    if newer_gpu is None:
        return
    device, first_cuda = newer_gpu
    fact = (
        f"{context.subject()} runs on your {device}, but its CUDA {dotted(cuda)} is older"
        " than that GPU, so code that is compiled at run time may fail."
    )
    yield context.finding(NAME, "info", fact, f"If it does, use a build for CUDA {dotted(first_cuda)} or later.")
