"""An index option shares a line with a requirement, where pip silently drops one of the two.

On the command line the two go together, so the line is often pasted as it is. In a requirements file an option
after a package is ignored, and so is a package after an option. uv refuses the file.

```
torch==2.6.0 --index-url https://download.pytorch.org/whl/cu124
```

The fix gives the option a line of its own. It then applies to the whole file, so the fix also keeps PyPI within reach
where other packages need it.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.requirement import BadLine
from torchready.model.urls import redacted
from torchready.rules.context import PredictedInstall
from torchready.rules.torch_lines import concerns_torch

NAME = "ignored-option"


def check(context: PredictedInstall) -> Iterator[Finding]:
    route = context.route
    lines = [line for line in route.bad_lines if line.kind != "invalid" and concerns_torch(line, context.matrix)]
    if not lines:
        return
    addresses = {option.value.rstrip("/") for option in route.options}
    inactive = {(line.span.path, line.span.start) for line in route.lines if not context.target.applies(line.marker)}
    for line in lines:
        if line.kind == "ignored-requirement":
            fact = f"pip reads only the option from this line, so {redacted(line.text)} is not installed."
            yield Finding(NAME, "warning", fact, "Give each package a line of its own.", span=line.span)
        else:
            is_inactive = line.statement is not None and (line.statement.path, line.statement.start) in inactive
            yield _ignored_option(line, addresses, is_inactive=is_inactive)


def _ignored_option(line: BadLine, addresses: set[str], *, is_inactive: bool) -> Finding:
    """`addresses` are the route's sources. A line is inactive if its marker leaves out this machine."""
    options = [text.split() for text in line.rewritten if text.startswith("-") and "://" in text]
    flag = options[0][0] if options else "the option"
    is_repeated = bool(options) and all(words[-1].rstrip("/") in addresses for words in options)
    effect = "though another line names the same source" if is_repeated else "so that source is never searched"
    fact = f"pip ignores {flag} on a requirement's line, {effect}."
    advice = "Move the option to a line of its own."
    return Finding(NAME, "info" if is_repeated or is_inactive else "warning", fact, advice, span=line.span)
