"""pip is asked for `pytorch`, which is the name that conda uses.

On PyPI that name is a placeholder whose install always fails. `torch-vision` and `torch-audio` are not PyTorch's
packages either.

```
pytorch>=1.9.0
```

The fix renames the requirement, and keeps its version.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall

NAME = "wrong-package-name"


def check(context: PredictedInstall) -> Iterator[Finding]:
    for line in context.prediction.lines:
        meant = context.matrix.packages.misnamed.get(line.name)
        if meant and not line.url and not line.constraint:
            fact = f"On PyPI, {line.name} is not PyTorch's package, so this line cannot install {meant}."
            yield Finding(NAME, "error", fact, f"Write {meant}.", line.name_span)
