"""The project compiles CUDA code, and the toolkit is older than the GPU.

nvcc stops with "Unsupported gpu architecture". An RTX 40 card needs CUDA 11.8 or later, and an RTX 50 card 12.8.

```
flags = [f"-gencode=arch=compute_{sm},code=sm_{sm}"]    # with nvcc 11.3 and an RTX 4090
```

Install a newer toolkit, or set `TORCH_CUDA_ARCH_LIST` to an older GPU whose code runs on yours. Nothing is reported
where that variable is set so already. Unless the script names the GPU itself, torch compiles for nothing newer than
its own kernels; where the toolkit knows those, this is `info`.
"""

import re
from collections.abc import Iterator

from torchready.matrix.toolchain import caps_targets
from torchready.model.finding import Finding, Severity
from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers, dotted, numbers
from torchready.model.variant import cuda_version
from torchready.rules.compile_need import Need, comparable_toolkit, on_machine, toolkit_need
from torchready.rules.context import RuleContext
from torchready.rules.messages import gpus_with_capability

NAME = "toolkit-too-old-for-gpu"


def check(context: RuleContext) -> Iterator[Finding]:
    need, toolkit = toolkit_need(context), comparable_toolkit(context)
    if need is None or toolkit is None:
        return
    too_new = [gpu for gpu in context.target.gpus or () if _first_cuda(context, gpu.capability) > toolkit]
    if not too_new or context.stack is None or (need.sets_targets and not need.own_targets):
        return
    gpu = max(too_new, key=lambda one: _first_cuda(context, one.capability))
    asked = _asked_for(context, need, gpu)
    fails = asked is None or any(_first_cuda(context, one) > toolkit for one in asked)
    if not fails and context.machine.env.get("TORCH_CUDA_ARCH_LIST"):
        return
    severity: Severity
    if not fails:
        severity, effect = "info", f"torch will compile {need.what} for an older GPU, which still runs on yours"
    elif need.prebuilt:
        severity, effect = "info", f"{need.what} cannot be compiled for it if there is no binary to download"
    elif need.is_sure and asked is not None:
        severity, effect = "error", f'building {need.what} will fail with "Unsupported gpu architecture"'
    else:
        severity, effect = "warning", f'building {need.what} is likely to fail with "Unsupported gpu architecture"'
    fact = f"The CUDA toolkit {dotted(toolkit)} is older than your {gpus_with_capability([gpu])}, so {effect}."
    yield on_machine(context, NAME, severity, fact, _advice(context, need, gpu, toolkit), need.span)


def _first_cuda(context: RuleContext, capability: Numbers | None) -> Numbers:
    known = context.matrix.gpus.capability(capability) if capability else None
    return known.first_cuda if known else ()


def _asked_for(context: RuleContext, need: Need, gpu: Gpu) -> list[Numbers] | None:
    """The capabilities that nvcc will be asked for. None when that is unknown."""
    assert context.stack is not None and gpu.capability is not None
    if need.own_targets:
        return [gpu.capability]
    if setting := context.machine.env.get("TORCH_CUDA_ARCH_LIST"):
        return [numbers(found) for found in re.findall(r"[0-9]{1,2}\.[0-9]", setting)]
    if not caps_targets(context.matrix, context.stack.torch.version):
        return [gpu.capability]
    kernels = context.stack.kernels
    return [min(gpu.capability, max(kernels.sass))] if kernels and kernels.sass else None


def _advice(context: RuleContext, need: Need, gpu: Gpu, toolkit: Numbers) -> str:
    assert context.stack is not None and gpu.capability is not None
    first, cuda = _first_cuda(context, gpu.capability), cuda_version(context.stack.torch.variant) or ()
    for other in context.machine.toolchain.toolkits or ():
        if other.version and other.version >= first and other.version[:1] == cuda[:1]:
            return f"Set CUDA_HOME to {other.root}."
    install = f"Install the CUDA {dotted(max(first, cuda))} toolkit"
    if cuda and first[0] > cuda[0]:
        install += " and a torch that is built for it"
    major, minor = gpu.capability
    for older in () if need.own_targets else reversed(range(minor)):
        known = context.matrix.gpus.capability((major, older))
        if known and not known.jetson and known.first_cuda <= toolkit:
            return f"{install}, or set TORCH_CUDA_ARCH_LIST to {major}.{older}."
    return f"{install}."
