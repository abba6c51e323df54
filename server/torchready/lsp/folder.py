"""One workspace folder in the server: its session, kept current and published without blocking the editor."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable
from functools import partial
from typing import Any, Protocol

from torchready.formats.file_names import is_script
from torchready.lsp.background import in_background
from torchready.resolve.context import CheckContext
from torchready.session.following import (
    SessionUpdate,
    WorkspaceScope,
    apply_update,
    covers_edits,
    read_update,
    start_watcher,
    watched_after_failure,
    watched_for,
)
from torchready.session.machines import MachineSource
from torchready.session.session import Session
from torchready.system.workspace.watch import ChangeKind, Watched

PendingMachine = asyncio.Future[tuple[MachineSource, CheckContext]]
"""The machine that all folders share, which may still be being detected."""

_SCRIPT_PAUSE_SECONDS = 0.15
"""A long script takes longer to parse than a key takes to repeat."""


class FolderListener(Protocol):
    """What a folder needs from the server."""

    def publish(self, folder: "Folder", edited: Collection[str] | None = None) -> None: ...

    def publish_files(self, folder: "Folder", paths: Collection[str]) -> None: ...

    def fail(self, folder: "Folder", error: BaseException) -> None: ...

    def complain_of_settings(self, text: str) -> None: ...


class Folder:
    """A session, with the watcher and the tasks that keep it up to date."""

    def __init__(self, uri: str | None, scope: WorkspaceScope, listener: FolderListener) -> None:
        self.uri = uri
        """None for the folder of a file that was opened outside the workspace."""
        self.scope = scope
        self.session: Session | None = None
        self.loaded = asyncio.Event()
        self.complaints: dict[ChangeKind, str] = {}
        self._listener = listener
        self._watched: Watched | None = None
        self._pending: set[ChangeKind] = set()
        self._edited_since_pause: set[str] = set()
        self._has_unpublished = False
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._watcher = start_watcher(partial(self._reload_from_thread, asyncio.get_running_loop()))

    def start(self, machine: PendingMachine, fill: Callable[[Session], None]) -> None:
        """Load the session. `fill` gives it the documents that were opened meanwhile."""
        self._run("read", self._load(machine, fill))

    def close(self) -> None:
        self._watcher.close()
        self.session = None
        self.loaded.set()
        for task in self._tasks.values():
            task.cancel()

    # Reading the disk

    async def _load(self, machine: PendingMachine, fill: Callable[[Session], None]) -> None:
        try:
            source, base = await asyncio.shield(machine)
            files = await in_background(read_update, self.scope, source, base, {"files"})
            assert files.workspace
            folders = files.workspace.discovered.environment_folders
            environment = await in_background(read_update, self.scope, source, base, {"environment"}, folders)
            assert environment.context
            self._note_complaints(files)
            self._note_complaints(environment)
            self.session = Session(
                self.scope.folder,
                source,
                environment.context,
                files.workspace,
                sub_contexts=environment.sub_contexts,
                current_folder=self.scope.current_folder,
            )
            fill(self.session)
        finally:
            self.loaded.set()
        self.check_all()
        await self._read_pending()

    def reload(self, changes: Collection[ChangeKind]) -> None:
        self._pending.update(changes)
        if "read" not in self._tasks or self._tasks["read"].done():
            self._run("read", self._read_pending())

    async def reload_and_wait(self, changes: Collection[ChangeKind]) -> None:
        self.reload(changes)
        await asyncio.wait([self._tasks["read"]])

    def _reload_from_thread(self, loop: asyncio.AbstractEventLoop, changes: Collection[ChangeKind]) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(self.reload, changes)

    async def _read_pending(self) -> None:
        while self._pending and (session := self.session):
            change = self._pending.pop()
            source, base, folders = session.source, session.base_context, session.discovered.environment_folders
            update = await in_background(read_update, self.scope, source, base, {change}, folders)
            self._note_complaints(update)
            apply_update(session, update)
            if not self._pending:
                self.check_all()

    def _note_complaints(self, update: SessionUpdate) -> None:
        for part, text in update.complaints.items():
            before = self.complaints.pop(part, None)
            if text:
                self.complaints[part] = text
                if text != before:
                    self._listener.complain_of_settings(text)

    # Checking

    def check_all(self) -> None:
        """Check again after a change that may bear on any file."""
        self._listener.publish(self)
        self._run("all scripts", self._check_all_scripts())

    def check_edits(self, paths: Collection[str]) -> None:
        """Publish edited project files at once. What takes a walk through the folder waits for a pause."""
        self._listener.publish_files(self, paths)
        self._has_unpublished = True
        self._edited_since_pause.update(paths)
        self._run("edits", self._finish_edits())

    def publish_rest(self) -> None:
        """Publish what the last edits mean for the status and the other files, without waiting for the pause."""
        if self._has_unpublished:
            self._has_unpublished = False
            self._listener.publish(self, ())

    def check_script(self, path: str) -> None:
        self._run(f"script {path}", self._check_script(path))

    async def _check_all_scripts(self) -> None:
        await asyncio.sleep(_SCRIPT_PAUSE_SECONDS)
        if session := self.session:
            self._watch(session)
            await _step_through(session.check_scripts())
            self._listener.publish(self)
            self._watch(session)

    async def _finish_edits(self) -> None:
        await asyncio.sleep(_SCRIPT_PAUSE_SECONDS)
        if (session := self.session) is None:
            return
        self.publish_rest()
        # setup.py is a script as well as a project file.
        scripts = [path for path in self._edited_since_pause if is_script(path)]
        await _step_through(session.check_scripts(scripts))
        await _step_through(session.recheck_scripts())
        self._listener.publish(self, scripts)
        edited, self._edited_since_pause = self._edited_since_pause, set()
        if self._watched is None or not covers_edits(self._watched, session, self.scope, edited):
            self._watch(session)

    async def _check_script(self, path: str) -> None:
        await asyncio.sleep(_SCRIPT_PAUSE_SECONDS)
        if session := self.session:
            await _step_through(session.check_scripts([path]))
            self._listener.publish(self, [path])

    def _watch(self, session: Session) -> None:
        self._watched = watched_for(session, self.scope)
        self._watcher.watch(self._watched)

    def _run(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """Start a task in place of the one that has the same name."""
        if name in self._tasks:
            self._tasks[name].cancel()
        self._tasks = {other: task for other, task in self._tasks.items() if not task.done()}
        self._tasks[name] = asyncio.ensure_future(work)
        self._tasks[name].add_done_callback(self._report_failure)

    def _report_failure(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._listener.fail(self, error)
            if self._watched is None:
                self._watcher.watch(watched_after_failure(self.session, self.scope))


async def _step_through(steps: Iterable[str]) -> None:
    """Do a session's work on scripts, and let the editor's messages in between the steps."""
    for _ in steps:
        await asyncio.sleep(0)
