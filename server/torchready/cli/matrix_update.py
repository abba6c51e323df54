"""`torchready matrix update`."""

import os
import sys
from argparse import Namespace
from datetime import date

from torchready.actions.update import update_folder, update_store
from torchready.report.terminal import harmless, terminal_of


def run(options: Namespace) -> int:
    today = date.today().isoformat()
    if options.into is None:
        report = update_store(os.environ, today, _show_progress)
    else:
        report = update_folder(options.into, os.environ, today, _show_progress)
    print("\n".join(map(_shown, report)))
    return 0


def _show_progress(line: str) -> None:
    print(_shown(line), file=sys.stderr, flush=True)


def _shown(line: str) -> str:
    return terminal_of(sys.stdout, os.environ).worded(harmless(line))
