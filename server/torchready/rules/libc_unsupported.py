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
from torchready.rules.messages import finding_on, subject
from torchready.rules.recommendation import recommendation

NAME = "libc-unsupported"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure, target = context.prediction.failure, context.target
    refused = failure if failure and failure.kind == NAME else None
    if target.os == "linux" and target.glibc == "musl" and (refused or context.prediction.selected):
        name = str(refused.requirement) if refused else subject(context)
        effect = "pip will find no wheel" if refused else "it will install and then fail to load"
        fact = f"{name} is built for glibc, and this system has musl, so {effect}."
        yield finding_on(context, NAME, "error", fact, "Use a system or an image with glibc, such as Debian or Ubuntu.")
    elif refused:
        needed = dotted(min(build.glibc or () for build in refused.builds))
        fact = (
            f"{refused.requirement} needs glibc {needed}, and this system has {target.glibc}, "
            "so pip will find no wheel."
        )
        yield finding_on(
            context, NAME, "error", fact, recommendation(context, "use a newer system"), refused.requirement.name
        )
