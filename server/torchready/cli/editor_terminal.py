"""The entry point for a command that an editor runs in one of its terminals."""

import os
from collections.abc import MutableMapping, Sequence

from torchready.actions import progress
from torchready.cli.main import main
from torchready.system.python.activation import deactivate

_OUTCOMES: dict[int, progress.Outcome] = {0: "done", 1: "unsolved", 130: "interrupted"}


def run_in_terminal(arguments: Sequence[str] | None = None, environ: MutableMapping[str, str] = os.environ) -> None:
    """Run a command, and give its outcome as progress.

    The process then exits with 0. For any other status VS Code would print the whole command line under our last words.
    """
    # The terminal is set up for the file in view, whose environment need not be that of the project named here.
    deactivate(environ)
    progress.ended(_OUTCOMES.get(main(arguments), "failed"))
