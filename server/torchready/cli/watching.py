"""`torchready check --watch`."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import NoReturn

from torchready.cli.opening import chosen_paths, terminal
from torchready.report.terminal import harmless
from torchready.session.following import WorkspaceScope, apply_update, read_update, start_watcher, watched_for
from torchready.session.session import Session
from torchready.system.workspace.watch import ChangeKind


def keep_reporting(session: Session, options: Namespace, render: Callable[[], str]) -> NoReturn:
    scope = WorkspaceScope(session.folder, chosen_paths(options), options.env, current_folder=session.current_folder)
    changes: SimpleQueue[frozenset[ChangeKind]] = SimpleQueue()
    watcher, shown = start_watcher(changes.put), None
    while True:
        text = render()
        watcher.watch(watched_for(session, scope))
        if text != shown:
            if options.format == "text":
                print(f"\n--- {time.strftime('%X')}, watching for changes (Ctrl-C stops) ---")
            print(text, flush=True)
            shown = text
        folders = session.discovered.environment_folders
        update = read_update(scope, session.source, session.base_context, _wait_for(changes), folders)
        apply_update(session, update)
        for complaint in filter(None, update.complaints.values()):
            print(f"torchready: {terminal().worded(harmless(complaint))}", file=sys.stderr)


def _wait_for(changes: "SimpleQueue[frozenset[ChangeKind]]") -> frozenset[ChangeKind]:
    while True:
        try:
            # Windows cannot interrupt a wait that has no timeout.
            return changes.get(timeout=1)
        except Empty:
            continue
