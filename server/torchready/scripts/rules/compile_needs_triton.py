"""`torch.compile` is used on a GPU for which there is no usable triton.

## What happens

The first call of the compiled model stops with "Cannot find a working triton installation", with an import error
from inside triton, or with "Found GPU which is too old to be supported by the triton GPU compiler".

## Why

The default backend writes its GPU kernels in triton. torch installs triton only on Linux. On Windows it comes from the
separate package `triton-windows`, and each torch release works with one series of it. triton also needs a GPU of
compute capability 7.0 or more, on any platform. The newer series of `triton-windows` serve AMD's GPUs too. Intel's
builds install a triton of their own, which `triton-windows` would overwrite.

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

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchready.model.finding import Finding, Severity
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    ScriptAnalysis,
)
from torchready.scripts.rules.messages import (
    script_finding,
    torch_name,
)

NAME = "compile-needs-triton"
PACKAGE = "triton-windows"

_SKIP = "Skip `torch.compile` on this machine."
_WILL_FAIL = "The compiled model's first call will fail."


class _Problem(NamedTuple):
    severity: Severity
    fact: str
    advice: str


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    sites = [site for site in analysis.gpu_compilations if not site.is_caught]
    if not sites or context.cuda_available is False:
        return
    if problem := _problem(context):
        site = min(sites, key=lambda site: not site.runs_by_default)
        severity = problem.severity if site.runs_by_default else "info"
        yield script_finding(NAME, severity, problem.fact, problem.advice, analysis.source.headline(site.node))


def matching_triton(context: ScriptContext) -> str | None:
    """Return the requirement, without a marker, for the triton-windows that fits. Return None if none would help."""
    series = context.triton
    if context.os != "windows" or series is None or not series.on_windows or _too_old_capability(context):
        return None
    if context.is_rocm_build and series.version < context.facts.triton_windows_rocm_from:
        return None
    major, minor = series.version
    return f"{PACKAGE}>={major}.{minor},<{major}.{minor + 1}"


def _problem(context: ScriptContext) -> _Problem | None:
    if capability := _too_old_capability(context):
        minimum = dotted(context.facts.triton_min_capability)
        fact = (
            f"`torch.compile` needs a GPU of compute capability {minimum} or newer for triton, and yours has"
            f" {dotted(capability)}."
        )
        return _Problem("warning", f"{fact} {_WILL_FAIL}", _SKIP)
    if context.os != "windows" or context.packages is None:
        return None
    if any(re.match("(pytorch-)?triton($|-(rocm|xpu))", name) for name in context.packages):
        return None
    # Whether one of AMD's builds brings triton shows only once it is installed.
    if context.is_rocm_build and not context.is_installed and PACKAGE not in context.packages:
        return None
    if PACKAGE not in context.packages:
        return _missing_triton(context)
    version = parse_numbers(context.packages[PACKAGE] or "")
    return None if version is None else _wrong_series(context, version)


def _missing_triton(context: ScriptContext) -> _Problem:
    fact = f"`torch.compile` needs triton on a GPU, and {torch_name(context)} does not include triton on Windows."
    if requirement := matching_triton(context):
        advice = f"Install `{requirement}`."
    elif context.torch:
        fact += f" No version of {PACKAGE} is known to fit it."
        advice = _SKIP
    else:
        advice = f"Install `{PACKAGE}`."
    return _Problem("warning", f"{fact} {_WILL_FAIL}", advice)


def _wrong_series(context: ScriptContext, version: Numbers) -> _Problem | None:
    requirement, series = matching_triton(context), context.triton
    if requirement is None or series is None or version[:2] == series.version:
        return None
    fact = f"{torch_name(context)} works with triton {dotted(series.version)}, but {PACKAGE} is {dotted(version)}"
    advice = f"Install `{requirement}`."
    if version[:2] < series.version:
        # Owners of older GPUs keep an older series on purpose.
        return _Problem("info", f"{fact}, so `torch.compile` may fail.", advice)
    return _Problem("warning", f"{fact}, so expect `torch.compile` to fail with an import error.", advice)


def _too_old_capability(context: ScriptContext) -> Numbers | None:
    """Return the newest GPU's compute capability, if every GPU is known to be too old for triton."""
    if context.is_rocm_build or not context.capabilities or None in context.capabilities:
        return None
    newest = max(capability for capability in context.capabilities if capability is not None)
    return newest if newest < context.facts.triton_min_capability else None
