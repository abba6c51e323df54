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
"""

from collections.abc import Iterator

from torchready.matrix.hardware import Kernels
from torchready.matrix.values import is_doubtful
from torchready.model.finding import Finding
from torchready.model.machine import Gpu
from torchready.model.numbers import dotted
from torchready.model.variant import cuda_version
from torchready.resolve.fit import gpu_support
from torchready.rules.context import RuleContext
from torchready.rules.messages import finding_on, gpus_with_capability, subject
from torchready.rules.recommendation import recommendation

NAME = "gpu-unsupported"


def check(context: RuleContext) -> Iterator[Finding]:
    stack, gpus = context.stack, context.target.gpus or ()
    if stack is None or stack.kernels is None or stack.torch.accelerator != "cuda":
        return
    support = {gpu: gpu_support(stack.kernels, stack.torch.variant, gpu, context.matrix) for gpu in gpus}
    if failing := [gpu for gpu in gpus if support[gpu] == "none"]:
        others_work = "native" in support.values()
        certain = _is_certain(stack.kernels, failing)
        effect = f"every CUDA call{' on it' if others_work else ''} {'will' if certain else 'is likely to'} fail"
        fact = f"{subject(context)} has no kernels for your {gpus_with_capability(failing)}, so {effect}."
        advice = recommendation(context, "hide it with CUDA_VISIBLE_DEVICES" if others_work else "")
        yield finding_on(context, NAME, "error" if certain and not others_work else "warning", fact, advice)
    elif compiled := [gpu for gpu in gpus if support[gpu] == "compiled-by-driver"]:
        fact = (
            f"{subject(context)} has no kernels for your {gpus_with_capability(compiled)}, so the driver must compile"
            " them at the first start, and cuDNN or cuBLAS may still fail."
        )
        yield finding_on(context, NAME, "warning", fact, recommendation(context))
    else:
        yield from _newer_than_cuda(context, [gpu for gpu in gpus if support[gpu]])


def _is_certain(kernels: Kernels, failing: list[Gpu]) -> bool:
    too_old = any(gpu.capability and gpu.capability < min(kernels.sass) for gpu in failing)
    return not is_doubtful(kernels.evidence) and (kernels.ptx_known or too_old)


def _newer_than_cuda(context: RuleContext, gpus: list[Gpu]) -> Iterator[Finding]:
    cuda = cuda_version(context.stack.torch.variant if context.stack else None) or ()
    for gpu in gpus:
        known = context.matrix.gpus.capability(gpu.capability or ())
        if known and known.first_cuda > cuda:
            fact = (
                f"{subject(context)} runs on your {gpus_with_capability([gpu])}, but its CUDA {dotted(cuda)} is older"
                " than that GPU, so code that is compiled at run time may fail."
            )
            yield finding_on(
                context, NAME, "info", fact, f"If it does, use a build for CUDA {dotted(known.first_cuda)} or later."
            )
            return
