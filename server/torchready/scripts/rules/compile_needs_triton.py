"""`torch.compile` is used on a GPU for which there is no usable triton.

## What happens

The first call of the compiled model stops with "Cannot find a working triton installation", with an import error
from inside triton, or with "Found GPU which is too old to be supported by the triton GPU compiler".

## Why

The default backend writes its GPU kernels in triton. torch brings triton only on Linux. On Windows it comes from the
separate package `triton-windows`, and each torch release works with one series of it. triton also needs a GPU of
compute capability 7.0 or more, on any platform.

Nothing is reported for a model on the CPU, for another backend, or where compilation is turned off. The finding is
`info` where the call is not reached by default.

## Example

```python
import torch

model = torch.compile(torch.nn.Linear(8, 8).cuda())
model(torch.rand(2, 8, device="cuda"))
```

## What to do

Install the `triton-windows` that the message names, and add it to the requirements. Where there is none, skip
`torch.compile` on this machine: the model computes the same without it.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding, Severity
from torchready.model.numbers import dotted, parse_numbers
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Analysis
from torchready.scripts.rules.messages import script_finding, torch_name

NAME = "compile-needs-triton"

PACKAGE = "triton-windows"
_SKIP = "Skip `torch.compile` on this machine."


def check(analysis: Analysis, target: ScriptContext) -> Iterator[Finding]:
    if not analysis.gpu_compilations or target.cuda_available is False or (fault := _fault(target)) is None:
        return
    sites = [site for site in analysis.gpu_compilations if not site.caught]
    if sites:
        site = min(sites, key=lambda site: not site.runs_by_default)
        severity, fact, advice = fault
        span = analysis.source.headline(site.node)
        yield script_finding(NAME, severity if site.runs_by_default else "info", fact, advice, span)


def matching_triton(target: ScriptContext) -> str | None:
    """The requirement, without a marker, for the triton-windows that fits. None where none would help."""
    series = target.triton
    if target.os != "windows" or series is None or not series.on_windows or _too_old_gpu(target):
        return None
    major, minor = series.version
    return f"{PACKAGE}>={major}.{minor},<{major}.{minor + 1}"


def _fault(target: ScriptContext) -> tuple[Severity, str, str] | None:
    if capability := _too_old_gpu(target):
        floor = dotted(target.facts.triton_min_capability)
        fact = f"`torch.compile` needs compute capability {floor} for triton, and your GPU has {capability}."
        return "warning", f"{fact} The compiled model's first call will fail.", _SKIP
    if target.os != "windows" or target.packages is None or "triton" in target.packages:
        return None
    requirement = matching_triton(target)
    install = f"Install `{requirement}`." if requirement else _SKIP if target.torch else f"Install `{PACKAGE}`."
    if PACKAGE not in target.packages:
        fact = f"`torch.compile` needs triton on a GPU, and {torch_name(target)} does not bring it on Windows."
        if target.torch and not requirement:
            fact += f" No release of {PACKAGE} is known to fit it."
        return "warning", f"{fact} The compiled model's first call will fail.", install
    present = parse_numbers(target.packages[PACKAGE] or "")
    if present is None or requirement is None or target.triton is None or present[:2] == target.triton.version:
        return None
    fact = f"{torch_name(target)} works with triton {dotted(target.triton.version)}, but {PACKAGE} is {dotted(present)}"
    if present[:2] < target.triton.version:
        # Owners of older GPUs keep an older series on purpose.
        return "info", f"{fact}, so `torch.compile` may fail.", install
    return "warning", f"{fact}, so expect `torch.compile` to fail with an import error.", install


def _too_old_gpu(target: ScriptContext) -> str | None:
    known = [capability for capability in target.capabilities or () if capability is not None]
    if known and len(known) == len(target.capabilities or ()) and max(known) < target.facts.triton_min_capability:
        return dotted(max(known))
    return None
