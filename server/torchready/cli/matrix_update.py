"""`torchready matrix update`."""

import os
import sys
from argparse import Namespace
from datetime import date

from torchready.actions.update import update_folder, update_store
from torchready.actions.update.changes import describe_update
from torchready.report.documents import render_document
from torchready.report.terminal import harmless, terminal_of


def run(options: Namespace) -> int:
    today = date.today().isoformat()
    if options.into is None:
        update = update_store(os.environ, today, _show_progress)
        written = f"Stored in {update.paths[0]}"
    else:
        update = update_folder(options.into, os.environ, today, _show_progress)
        written = f"Rewrote {', '.join(update.paths) or 'nothing'}"
    if options.format == "json":
        print(render_document("matrix-update", update._asdict()))
    else:
        print("\n".join(map(_shown, [*describe_update(update), written])))
    return 0


def _show_progress(line: str) -> None:
    print(_shown(line), file=sys.stderr, flush=True)


def _shown(line: str) -> str:
    return terminal_of(sys.stdout, os.environ).worded(harmless(line))
