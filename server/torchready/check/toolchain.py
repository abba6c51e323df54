"""The rules on the toolchain. `rules.stages` replaces this."""

from torchready.model.finding import Finding
from torchready.rules import library_path_shadowing
from torchready.rules.context import RuleContext
from torchready.rules.stages import _check_toolkit


def check_toolchain(context: RuleContext, *, torch_is_wrong: bool) -> list[Finding]:
    return [*library_path_shadowing.check(context), *_check_toolkit(context)]
