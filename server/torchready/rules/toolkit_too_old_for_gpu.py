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

from torchready.backends.cuda import CUDA, device_of
from torchready.matrix.toolchain import caps_targets
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import Numbers, dotted, numbers
from torchready.resolve.stack import Stack
from torchready.rules.compile_need import CompileNeed, comparable_toolkit, toolchain_finding, toolkit_need
from torchready.rules.context import RuleContext

NAME = "toolkit-too-old-for-gpu"

_ARCH_LIST = "TORCH_CUDA_ARCH_LIST"


def check(context: RuleContext) -> Iterator[Finding]:
    need, toolkit, stack = toolkit_need(context), comparable_toolkit(context), context.stack
    if need is None or toolkit is None or stack is None or not context.target.gpus:
        return
    if need.sets_targets and not need.own_targets:
        return
    gpu = max(context.target.gpus, key=lambda gpu: _first_cuda(context, gpu.capability))
    if gpu.capability is None or _first_cuda(context, gpu.capability) <= toolkit:
        return
    targets = _compile_targets(context, stack, need, gpu.capability)
    compiles = targets is not None and all(_first_cuda(context, capability) <= toolkit for capability in targets)
    if compiles and context.machine.env.get(_ARCH_LIST):
        return
    severity: Severity
    if compiles:
        severity, effect = "info", f"torch will compile {need.what} for an older GPU, which still runs on yours"
    elif need.prebuilt:
        severity, effect = "info", f"{need.what} cannot be compiled for it if there is no binary to download"
    elif need.is_sure and targets is not None:
        severity, effect = "error", f'building {need.what} will fail with "Unsupported gpu architecture"'
    else:
        severity, effect = "warning", f'building {need.what} is likely to fail with "Unsupported gpu architecture"'
    fact = f"The CUDA toolkit {dotted(toolkit)} is older than your {device_of(gpu)}, so {effect}."
    advice = _advice(context, stack, need, gpu.capability, toolkit)
    yield toolchain_finding(context, NAME, severity, fact, advice, span=need.span)


def _first_cuda(context: RuleContext, capability: Numbers | None) -> Numbers:
    """Return the first CUDA version that can compile for a capability, or () if that is not known."""
    generation = context.matrix.gpus.capability(capability)
    return generation.first_cuda if generation else ()


def _compile_targets(
    context: RuleContext, stack: Stack, need: CompileNeed, capability: Numbers
) -> list[Numbers] | None:
    """Return the capabilities that nvcc will be asked for on such a GPU. None when that is unknown."""
    if need.own_targets:
        return [capability]
    if arch_list := context.machine.env.get(_ARCH_LIST):
        return [numbers(entry) for entry in re.findall(r"[0-9]{1,2}\.[0-9]", arch_list)]
    if not caps_targets(context.matrix, stack.torch.version):
        return [capability]
    if stack.kernels and stack.kernels.sass:
        return [min(capability, max(stack.kernels.sass))]
    return None


def _advice(context: RuleContext, stack: Stack, need: CompileNeed, capability: Numbers, toolkit: Numbers) -> str:
    first_cuda, torch_cuda = _first_cuda(context, capability), CUDA.runtime_version(stack.torch.variant)
    for other in context.machine.toolchain.toolkits or ():
        if other.version and other.version >= first_cuda and other.version[:1] == torch_cuda[:1]:
            return f"Set CUDA_HOME to {other.root}."
    install = f"Install the CUDA {dotted(max(first_cuda, torch_cuda))} toolkit"
    if torch_cuda and first_cuda[0] > torch_cuda[0]:
        install += " and a torch that is built for it"
    if not need.own_targets and (older := _older_target(context, capability, toolkit)):
        return f"{install}. To keep your toolkit, set {_ARCH_LIST} to {dotted(older)}."
    return f"{install}."


def _older_target(context: RuleContext, capability: Numbers, toolkit: Numbers) -> Numbers | None:
    """Return the newest capability that the toolkit knows and whose code runs on this one, as 8.6 does on 8.9."""
    major, minor = capability
    for older_minor in reversed(range(minor)):
        generation = context.matrix.gpus.capability((major, older_minor))
        if generation and not generation.jetson and generation.first_cuda <= toolkit:
            return major, older_minor
    return None
