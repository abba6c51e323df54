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
from torchready.rules.context import RouteScene

NAME = "wrong-package-name"


def check(scene: RouteScene) -> Iterator[Finding]:
    for pin in scene.prediction.pins:
        meant = scene.matrix.packages.misnamed.get(pin.name)
        if meant and not pin.url and not pin.constraint:
            fact = f"On PyPI, {pin.name} is not PyTorch's package, so this line cannot install {meant}."
            yield Finding(NAME, "error", fact, f"Write {meant}.", pin.name_span)
