"""One workspace folder in the server: its session, kept current and published without blocking the editor."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Sequence
from typing import Any, Protocol

from torchready.lsp.background import in_background
from torchready.session.following import (
    Update,
    WorkspaceScope,
    apply_update,
    read_update,
    start_watcher,
    watched_after_failure,
    watched_for,
)
from torchready.session.host import Host
from torchready.session.session import Session
from torchready.system.workspace.watch import Change

_SCRIPT_PAUSE_SECONDS = 0.15
"""A long script takes longer to parse than a key takes to repeat."""


class Listener(Protocol):
    def publish(self, folder: "Folder") -> None: ...

    def fail(self, folder: "Folder", error: BaseException) -> None: ...

    def complain_of_settings(self, text: str) -> None: ...


class Folder:
    def __init__(self, uri: str | None, scope: WorkspaceScope, listener: Listener) -> None:
        """`uri` is None for the folder of a file that was opened outside the workspace."""
        self.uri = uri
        self.scope = scope
        self.session: Session | None = None
        self.loaded = asyncio.Event()
        self.complaints: dict[Change, str] = {}
        self._listener = listener
        self._is_watching = False
        self._pending: set[Change] = set()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        loop = asyncio.get_running_loop()
        self._watcher = start_watcher(lambda changes: None if loop.is_closed() else self._later(loop, changes))

    def _later(self, loop: asyncio.AbstractEventLoop, changes: Collection[Change]) -> None:
        loop.call_soon_threadsafe(self.reload, changes)

    def start(self, host: "asyncio.Future[Host]", fill: Callable[[Session], None]) -> None:
        """`fill` gives the new session the documents that were opened while it loaded."""
        self._run("read", self._load(host, fill))

    async def _load(self, pending_host: "asyncio.Future[Host]", fill: Callable[[Session], None]) -> None:
        try:
            host = await asyncio.shield(pending_host)
            files = await in_background(read_update, self.scope, host, {"files"})
            rest = await in_background(read_update, self.scope, host, {"environment"})
            assert files.files and rest.context
            self._note_complaints(files)
            self._note_complaints(rest)
            self.session = Session(self.scope.folder, host, rest.context, *files.files)
            fill(self.session)
        finally:
            self.loaded.set()
        self.changed()
        await self._read_pending()

    def reload(self, changes: Collection[Change]) -> None:
        self._pending.update(changes)
        if "read" not in self._tasks or self._tasks["read"].done():
            self._run("read", self._read_pending())

    async def reloaded(self, changes: Collection[Change]) -> None:
        self.reload(changes)
        await asyncio.wait([self._tasks["read"]])

    async def _read_pending(self) -> None:
        while self._pending and (session := self.session):
            change = self._pending.pop()
            update = await in_background(read_update, self.scope, session.host, {change})
            self._note_complaints(update)
            apply_update(session, update)
            if not self._pending:
                self.changed()

    def _note_complaints(self, update: Update) -> None:
        for part, text in update.complaints.items():
            before = self.complaints.pop(part, None)
            if text:
                self.complaints[part] = text
                if text != before:
                    self._listener.complain_of_settings(text)

    def changed(self, scripts: Sequence[str] | None = None) -> None:
        """Publish what a change to the pins or the environment means at once, and what it means for scripts soon."""
        if scripts is None:
            self._listener.publish(self)
        self._run(f"scripts {scripts or ''}", self._check_scripts(scripts))

    async def _check_scripts(self, paths: Sequence[str] | None) -> None:
        await asyncio.sleep(_SCRIPT_PAUSE_SECONDS)
        if self.session:
            self._watch(self.session, paths)
            for _ in self.session.check_scripts(paths):
                await asyncio.sleep(0)
            self._listener.publish(self)
            self._watch(self.session, paths)

    def _watch(self, session: Session, paths: Sequence[str] | None) -> None:
        if paths is None:
            self._watcher.watch(watched_for(session, self.scope))
            self._is_watching = True

    def _run(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        if name in self._tasks:
            self._tasks[name].cancel()
        self._tasks = {other: task for other, task in self._tasks.items() if not task.done()}
        self._tasks[name] = asyncio.ensure_future(work)
        self._tasks[name].add_done_callback(self._ended)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._listener.fail(self, error)
            if not self._is_watching:
                self._watcher.watch(watched_after_failure(self.session, self.scope))

    def close(self) -> None:
        self._watcher.close()
        self.session = None
        self.loaded.set()
        for task in self._tasks.values():
            task.cancel()
