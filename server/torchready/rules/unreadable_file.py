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
    route = context.route
    # A broken include in a project that has no torch is not this tool's business.
    may_have_torch = bool(context.requirements) or not route.manifests
    for file in route.unreadable_files:
        yield refused(file.span, file.name, file.reason, matters=may_have_torch and not file.harmless)
    if not context.requirements:
        return
    for problem in route.encoding_problems:
        if problem.by_locale and context.target.os == "windows":
            yield Finding(NAME, "info", f"On Linux and macOS, {problem.fact}", problem.advice, span=problem.span)
        else:
            yield Finding(NAME, "warning", problem.fact, problem.advice, span=problem.span)


def refused(span: Span, name: str, reason: str, *, matters: bool) -> Finding:
    """Make the finding for a file that was not read. It is only `info` unless the file `matters` to the install."""
    fact = f"{name} was not checked: {reason}."
    if not matters:
        return Finding(NAME, "info", fact, "", span=span, topic="file")
    advice = "Correct the file. If it does not matter, add it to the `exclude` setting."
    return Finding(NAME, "warning", fact, advice, span=span, topic="file")
