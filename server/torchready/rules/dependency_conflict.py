"""Another package's requirement on torch or a companion cannot be met, or silently forces an old release of it.

The installer then refuses the install, or goes back through that package's releases until one admits the torch.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import RuleContext

NAME = "dependency-conflict"


def check(context: RuleContext) -> Iterator[Finding]:
    yield from ()
