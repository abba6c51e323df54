"""The script asks for the NCCL backend, which Windows builds of torch do not have.

## What happens

`init_process_group` stops with "Distributed package doesn't have NCCL built in".

## Why

NVIDIA makes NCCL only for Linux. On Windows, `torch.distributed` has the gloo backend, which also handles CUDA
tensors. The finding is `info` where the call is not reached by default: under an option, under a condition that
cannot be worked out, or in a function that the file itself never calls.

## Example

```python
import torch.distributed as dist

dist.init_process_group("nccl", rank=0, world_size=1)
```

## What to do

Use gloo on Windows: `"gloo" if sys.platform == "win32" else "nccl"`. The fix writes that, and sets `USE_LIBUV=0` on
Windows too where the torch release needs it (see `libuv-on-windows`).
"""

from collections.abc import Iterator

from torchready.model.finding import Finding, Severity
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    ScriptAnalysis,
)
from torchready.scripts.rules.messages import (
    script_finding,
    torch_name,
)

NAME = "nccl-on-windows"


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    if context.os != "windows":
        return
    for group in analysis.groups:
        if not group.uses_nccl or group.site.is_caught:
            continue
        severity: Severity = "error" if group.site.runs_by_default else "info"
        fact = f'{torch_name(context)} has no NCCL on Windows, so the backend "{group.backend}" will fail to start.'
        yield script_finding(NAME, severity, fact, 'Use "gloo" on Windows.', analysis.source.headline(group.site.node))
