"""Noticing changes: by events in the few folders that hold project files, and by `stat` for everything else.

Nothing inside an environment is watched, because a watch there stops Windows from deleting it.
"""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from torchready.system.fs import Stamp, stamp
from torchready.system.workspace.activity import footprint

if TYPE_CHECKING:
    from torchready.system.workspace.folder_events import FolderEvents

ChangeKind = Literal["files", "environment", "machine"]

_IDLE_SECONDS = 0.5
_BUSY_SECONDS = 0.2
_GATHER_SECONDS = 0.05
_QUIET_SECONDS = 0.8
"""How long an environment must stay as it is before it is read. An install passes through broken states."""
_CLOCK_SLACK_SECONDS = 2
"""Some file systems keep times no finer than this."""
_MAX_WATCHES = 16
"""Each costs two threads and one of the user's 128 inotify instances. The other folders are polled."""


class Watched(NamedTuple):
    """The paths to watch, by the kind of change that each stands for."""

    folders: Sequence[str] = ()
    files: Mapping[str, Stamp] = {}
    """The files that were read, each with its stamp from that time."""
    environment: Sequence[str] = ()
    site_packages: Sequence[str] = ()
    machine: Sequence[str] = ()
    listed_at: float = 0
    """When the folders' contents were read."""
    signs_of_files: Sequence[str] = ()
    """A change to one of these suggests that files have changed elsewhere."""


class Watcher:
    """A thread that reports which kinds of thing have changed on disk."""

    def __init__(self, matters: Callable[[str], bool], notify: Callable[[frozenset[ChangeKind]], None]) -> None:
        """Start the thread, from which `notify` is called. `matters` says which files in the folders count."""
        self._matters = matters
        self._notify = notify
        self._wanted = self._watched = Watched()
        self._known: dict[tuple[ChangeKind, str], Stamp] = {}
        self._coverage: set[tuple[str, int, bool]] = set()
        self._events: FolderEvents | None = None
        self._wake = threading.Event()
        self._saw_event = self._closed = False
        self._unsettled_since: float | None = None
        self._last_activity: tuple[object, float] = (None, 0)
        threading.Thread(target=self._run, name="torchready-watcher", daemon=True).start()

    def watch(self, watched: Watched) -> None:
        self._wanted = watched
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _on_event(self) -> None:
        self._saw_event = True
        self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(_IDLE_SECONDS if self._unsettled_since is None else _BUSY_SECONDS)
            if self._wake.is_set() and not self._closed:
                # One save is often several events.
                time.sleep(_GATHER_SECONDS)
            self._wake.clear()
            if not self._closed and (changes := self._changes()):
                self._notify(changes)
        if self._events:
            self._events.close()

    def _changes(self) -> frozenset[ChangeKind]:
        if self._wanted is not self._watched:
            self._adopt(self._wanted)
        changes: set[ChangeKind] = {"files"} if self._saw_event else set()
        self._saw_event = False
        for (change, path), known in self._known.items():
            if (now := stamp(path)) != known:
                self._known[change, path] = now
                changes.add(change)
        if "environment" in changes:
            changes.remove("environment")
            self._unsettle()
        if self._has_settled():
            changes.add("environment")
        return frozenset(changes)

    def _adopt(self, watched: Watched) -> None:
        from torchready.system.workspace.folder_events import FolderEvents

        if self._events is None:
            self._events = FolderEvents(self._matters, self._on_event)
        with_events = self._events.watch(watched.folders[:_MAX_WATCHES])
        self._note_new_folders(watched, with_events)
        polled: dict[ChangeKind, Sequence[str]] = {
            "files": [*(folder for folder in watched.folders if folder not in with_events), *watched.signs_of_files],
            "environment": [*watched.environment, *watched.site_packages],
            "machine": watched.machine,
        }
        keys = [(change, path) for change, paths in polled.items() for path in paths]
        if any(key[0] == "environment" and key not in self._known for key in keys):
            # It may have changed between being read and being polled.
            self._unsettle()
        self._known = {key: self._known[key] if key in self._known else stamp(key[1]) for key in keys}
        self._known.update({("files", path): known for path, known in watched.files.items()})
        self._watched = watched

    def _note_new_folders(self, watched: Watched, with_events: Collection[str]) -> None:
        """Count it as an event if a file may have come between the listing of a folder and the start of its watch."""
        coverage = set()
        for folder in watched.folders:
            if (status := stamp(folder)) is None:
                continue
            inode, modified_ns, _ = status
            entry = folder, inode, folder in with_events
            coverage.add(entry)
            if entry not in self._coverage and modified_ns / 1e9 > watched.listed_at - _CLOCK_SLACK_SECONDS:
                self._saw_event = True
        self._coverage = coverage

    def _unsettle(self) -> None:
        """Note that the environment is changing. That may have begun as early as the poll before the last."""
        if self._unsettled_since is None:
            self._unsettled_since = time.time() - 2 * _IDLE_SECONDS - _CLOCK_SLACK_SECONDS
        self._last_activity = (None, time.monotonic())

    def _has_settled(self) -> bool:
        if self._unsettled_since is None:
            return False
        now = footprint(self._watched.site_packages, self._unsettled_since)
        if now != self._last_activity[0]:
            self._last_activity = (now, time.monotonic())
        if time.monotonic() - self._last_activity[1] < _QUIET_SECONDS:
            return False
        self._unsettled_since = None
        return True
