"""Ends the server with the editor, even when something else still holds our input open."""

import os
import sys
import time
from collections.abc import Callable
from threading import Thread

from torchready.system.process import end_all

_POLL_SECONDS = 2
_LARGEST_PROCESS_ID = 2**31 - 1


def end_with(process_id: int | None) -> None:
    """Exit when a process does. An id that names none here is that of an editor in another container or machine."""
    if process_id is None or not 0 < process_id <= _LARGEST_PROCESS_ID:
        return
    if wait := _waiter(process_id):
        Thread(target=_exit_after, args=(wait,), name="torchready-editor", daemon=True).start()


def _exit_after(wait: Callable[[], None]) -> None:
    wait()
    end_all()
    os._exit(1)


if sys.platform == "win32":

    def _waiter(process_id: int) -> Callable[[], None] | None:
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process_id)
        except OSError:
            return None

        def wait() -> None:
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)

        return wait

else:

    def _waiter(process_id: int) -> Callable[[], None] | None:
        def wait() -> None:
            while _exists(process_id):
                time.sleep(_POLL_SECONDS)

        return wait if _exists(process_id) else None

    def _exists(process_id: int) -> bool:
        try:
            os.kill(process_id, 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
        return True
