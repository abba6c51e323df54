"""A line that names torch cannot be parsed, so pip refuses the whole file.

A suffix such as `+cu118`, which names the build, is allowed only after `==` or `!=` and a whole version, a line holds
one package, and an exact version takes `==`. Text pasted from a web page may also contain a `pip install`, curly quotes
or a long dash.

```
torch>=2.3+cu118
torch==2.0.0 torchvision==0.15.1
```

The fix writes the lines that were meant, where that can be told. Bad lines that have nothing to do with torch are
left to pip.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.requirement import BadLine
from torchready.model.urls import redacted
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed
from torchready.rules.torch_lines import concerns_torch

NAME = "invalid-requirement"


def check(context: PredictedInstall) -> Iterator[Finding]:
    for line in context.route.bad_lines:
        if line.kind == "invalid" and (context.route.kind == "pasted" or concerns_torch(line, context.matrix)):
            because = f", because {line.reason}" if line.reason else ""
            fact = f"{context.tool} cannot parse this{because}, so the install will stop here."
            yield Finding(NAME, "error", redacted(fact), redacted(_advice(line)), span=line.span)


def _advice(line: BadLine) -> str:
    if not line.rewritten:
        return "Write one package on the line, as in `torch==2.5.1`."
    meant = listed(f"`{text}`" for text in line.rewritten)
    return f"Write {meant}, each by itself." if len(line.rewritten) > 1 else f"Write {meant}."
