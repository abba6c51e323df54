"""The process group's store asks for libuv, which Windows builds of torch do not have.

## What happens

`init_process_group` stops with "use_libuv was requested but PyTorch was build without libuv support", with any
backend.

## Why

torch 2.4 made libuv the default server of its `TCPStore`, but its Windows builds leave libuv out. From torch 2.7,
`init_process_group` turns it off on Windows by itself, and only `USE_LIBUV=1` or a `TCPStore` made directly still
asks for it. A `file://` address does not use that store.

It is a warning, because `USE_LIBUV` may be set where the check cannot see it. It is `info` where the call is not
reached by default.

## Example

```python
import torch.distributed as dist

dist.init_process_group("gloo", rank=0, world_size=1)
```

## What to do

Set the environment variable `USE_LIBUV` to `0` before the call, or pass `use_libuv=False` to a `TCPStore`. The fix
does so on Windows only. `torchrun` makes a store of its own before the script starts, which no edit of the script
can change: start the script with `python` instead.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding, Severity
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    ProcessGroupStart,
    ScriptAnalysis,
)
from torchready.scripts.rules.messages import (
    script_finding,
    torch_name,
)

NAME = "libuv-on-windows"


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    for group in analysis.groups:
        # The fix for NCCL turns libuv off as well, so that call gets one finding.
        if not lacks_libuv(group, context) or group.uses_nccl or group.site.is_caught:
            continue
        severity: Severity = "warning" if group.site.runs_by_default else "info"
        by_default = "" if group.asks_for_libuv else " by default"
        fact = (
            f"{torch_name(context)} is built without libuv on Windows, but this call asks for it{by_default}, "
            'so it will fail with "use_libuv was requested".'
        )
        advice = "Pass `use_libuv=False` on Windows." if group.is_store else "Set `USE_LIBUV=0` before the call."
        yield script_finding(NAME, severity, fact, advice, analysis.source.headline(group.site.node))


def lacks_libuv(group: ProcessGroupStart, context: ScriptContext) -> bool:
    """Tell whether a call will ask for a libuv that this torch does not have."""
    facts = context.facts
    if context.os != "windows" or context.torch is None or context.torch < facts.libuv_default_from:
        return False
    if group.asks_for_libuv is not None:
        return group.asks_for_libuv
    return group.is_store or context.torch < facts.libuv_off_on_windows_from
