"""A file cannot be read, or is past a limit. The rest of the project is still checked.

The limits are 10 MB, 10,000 requirements and 500 installs for a file, and 50 levels of `-r` and `-c`. A file that
includes itself, a folder, a pipe and a device are refused too. pip stops at such an include, so it is a warning. An
include that is a URL is never fetched, and is `info`.

A file whose bytes its own installer would refuse is named too, with the line, and is still checked. pip takes UTF-8,
UTF-16 or UTF-32 with a byte-order mark, and what a `coding` comment names. On Windows it falls back on the code page,
so other bytes are only `info` there. uv takes UTF-8 and, for requirement files, UTF-16. TOML must be UTF-8.

```
-r base.txt    # which does not exist
```

Correct the path, or leave the file out with the `exclude` setting.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.text import Span
from torchready.rules.context import PredictedInstall

NAME = "unreadable-file"


def check(context: PredictedInstall) -> Iterator[Finding]:
    for refusal in context.route.unreadable_files:
        # A broken include in a project that has no torch is not this tool's business.
        matters = not refusal.harmless and (bool(context.requirements) or not context.route.manifests)
        yield refused(refusal.span, refusal.name, refusal.reason, matters=matters)
    for objection in context.route.encoding_problems if context.requirements else ():
        if objection.by_locale and context.target.os == "windows":
            yield Finding(NAME, "info", f"On Linux and macOS, {objection.fact}", objection.advice, objection.span)
        else:
            yield Finding(NAME, "warning", objection.fact, objection.advice, objection.span)


def refused(span: Span, name: str, reason: str, *, matters: bool) -> Finding:
    fact = f"{name} was not checked: {reason}."
    advice = "Correct that, or leave it out with the `exclude` setting." if matters else ""
    return Finding(NAME, "warning" if matters else "info", fact, advice, span, "file")
