"""The system's C library is too old for the wheel, or it is musl.

From torch 2.7 on the Linux wheels need glibc 2.28, which Ubuntu 18.04 and CentOS 7 do not have. pip then hides those
releases as if they did not exist. No wheel runs on musl, which Alpine uses.

```
torch==2.7.0    # with glibc 2.27
```

Use a newer system or image, or let the fix move to the nearest release that installs.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.numbers import dotted
from torchready.rules.context import PredictedInstall
from torchready.rules.recommendation import recommendation

NAME = "libc-unsupported"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure, target = context.prediction.failure, context.target
    has_musl = target.os == "linux" and target.glibc == "musl"
    if failure is None or failure.kind != NAME:
        if has_musl and context.prediction.selected:
            yield _built_for_glibc(context, context.subject(), "it will install and then fail to load")
    elif has_musl:
        yield _built_for_glibc(context, str(failure.requirement), "pip will find no wheel")
    else:
        needed = dotted(min(build.glibc or () for build in failure.builds))
        fact = (
            f"{failure.requirement} needs glibc {needed} (Linux's C library), and this system has {target.glibc},"
            " so pip will find no wheel."
        )
        advice = recommendation(context)
        yield context.finding(NAME, "error", fact, advice, package=failure.requirement.name)


def _built_for_glibc(install: PredictedInstall, subject: str, effect: str) -> Finding:
    fact = f"{subject} is built for the C library glibc, and this system uses musl, so {effect}."
    return install.finding(NAME, "error", fact, "Use a system or an image with glibc, such as Debian or Ubuntu.")
