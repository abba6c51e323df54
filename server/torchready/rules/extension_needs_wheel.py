"""An add-on will be built from source, and the build will fail, use the wrong torch, or is needless.

An installer builds in an isolated environment, which does not hold the project's torch.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import RuleContext

NAME = "extension-needs-wheel"


def check(context: RuleContext) -> Iterator[Finding]:
    yield from ()
