"""Events from the operating system for a few folders, through watchdog."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Collection

from watchdog import events
from watchdog.observers.api import BaseObserver, ObservedWatch

from torchready.model.paths import is_within, parent
from torchready.system.fs import stamp

# Opening and closing are left out, or our own reading would wake us.
_KINDS = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]


if sys.platform == "win32":
    from watchdog.observers.read_directory_changes import WindowsApiEmitter

    class _Emitter(WindowsApiEmitter):
        """watchdog 6 can close a folder's handle twice, and by then that number may be someone else's."""

        def on_thread_start(self) -> None:
            self._closed = threading.Lock()
            super().on_thread_start()

        def on_thread_stop(self) -> None:
            if self._whandle and self._closed.acquire(blocking=False):
                super().on_thread_stop()

    def _new_observer() -> BaseObserver:
        return BaseObserver(_Emitter)

else:
    from watchdog.observers import Observer

    def _new_observer() -> BaseObserver:
        return Observer()


class FolderEvents(events.FileSystemEventHandler):
    """Calls `notify` when a folder, or a file that `matters`, changes in one of the watched folders."""

    def __init__(self, matters: Callable[[str], bool], notify: Callable[[], None]) -> None:
        self._matters = matters
        self._notify = notify
        self._observer = _new_observer()
        self._watches: dict[str, tuple[int, ObservedWatch]] = {}
        self._deleted: set[str] = set()
        self._observer.start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path).replace(os.sep, "/") for path in (event.src_path, event.dest_path) if path]
        if isinstance(event, events.DirDeletedEvent):
            # A folder that is made again may well get the same number.
            self._deleted.add(paths[0].rstrip("/"))
        if event.is_directory or any(map(self._matters, paths)):
            self._notify()

    def watch(self, folders: Collection[str]) -> set[str]:
        """Watch these folders and no others. Return those that are watched, as the system may run out of watches."""
        if sys.platform == "win32":
            folders = [folder for folder in folders if not _would_be_in_the_way(folder, folders)]
        identities = {folder: status[0] for folder in folders if (status := stamp(folder))}
        deleted, self._deleted = self._deleted, set()
        for folder, (identity, watch) in list(self._watches.items()):
            # A watch goes silent for good when its folder is deleted and made again.
            if identities.get(folder) != identity or folder in deleted:
                del self._watches[folder]
                with contextlib.suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        for folder in identities.keys() - self._watches.keys():
            with contextlib.suppress(OSError):
                self._watches[folder] = identities[folder], self._observer.schedule(self, folder, event_filter=_KINDS)
        return set(self._watches)

    def close(self) -> None:
        self._observer.stop()


def _would_be_in_the_way(folder: str, folders: Collection[str]) -> bool:
    # A watch on Windows is an open handle, and what lies above one can be neither renamed nor deleted.
    return any(other != folder and is_within(folder, other) for other in folders) or _is_in_environment(folder)


def _is_in_environment(folder: str) -> bool:
    if any(os.path.lexists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta")):
        return True
    return parent(folder) not in (folder, "") and _is_in_environment(parent(folder))
