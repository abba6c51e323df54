"""An index option shares a line with a requirement, where pip drops one of the two without a word.

On the command line the two go together, so the line is often pasted as it is. In a requirements file an option
after a package is ignored, and so is a package after an option. uv refuses the file.

```
torch==2.6.0 --index-url https://download.pytorch.org/whl/cu124
```

The fix gives the option a line of its own. It then holds for the whole file, so the fix also keeps PyPI within reach
where other packages need it.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.urls import redacted
from torchready.rules.context import PredictedInstall
from torchready.rules.torch_lines import concerns_torch

NAME = "ignored-option"


def check(context: PredictedInstall) -> Iterator[Finding]:
    sources = {option.value.rstrip("/") for option in context.route.options}
    inactive = {
        requirement_line.span[:2]
        for requirement_line in context.route.lines
        if not context.target.applies(requirement_line.marker)
    }
    for line in context.route.bad_lines:
        if line.kind == "invalid" or not concerns_torch(line, context.matrix):
            continue
        if line.kind == "ignored-requirement":
            fact = f"pip takes only the option from this line, so {redacted(line.text)} is not installed."
            yield Finding(NAME, "warning", fact, "Give each package a line of its own.", line.span)
            continue
        options = [text.split() for text in line.rewritten if text.startswith("-") and "://" in text]
        flag = options[0][0] if options else "the option"
        harmless = bool(options) and all(option[-1].rstrip("/") in sources for option in options)
        elsewhere = line.statement is not None and line.statement[:2] in inactive
        effect = "though another line names the same source" if harmless else "so that source is never searched"
        fact = f"pip ignores {flag} on a requirement's line, {effect}."
        advice = "Move it to a line of its own."
        yield Finding(NAME, "info" if harmless or elsewhere else "warning", fact, advice, line.span)
