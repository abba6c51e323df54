"""Keeping a second install, and a second Ctrl-C, from cutting in."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from types import FrameType

from torchready.actions.transaction.location import InstallLocation
from torchready.model.errors import UserError

# Closing a terminal sends SIGHUP, or on Windows SIGBREAK.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def install_lock(location: InstallLocation) -> Iterator[int]:
    """Lock the environment, and yield the lock's descriptor. The system frees it however its holders end."""
    path = f"{location.work}.lock"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        _lock(descriptor)
        # Its last holder deletes the file, and a lock on a deleted file keeps nobody out.
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise BlockingIOError
    except (BlockingIOError, FileNotFoundError):
        os.close(descriptor)
        raise UserError(f"Another install is changing {location.prefix}. Wait until it has ended.") from None
    try:
        yield descriptor
    finally:
        # POSIX must delete it while it is held, and Windows cannot.
        if sys.platform == "win32":
            os.close(descriptor)
        with suppress(OSError):
            os.remove(path)
        if sys.platform != "win32":
            os.close(descriptor)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError as error:
            raise BlockingIOError from error
    else:
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some network file systems have no locks, and an install must still be possible there.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise


def interruptible() -> AbstractContextManager[None]:
    """Make every request to stop raise KeyboardInterrupt, so that the install can clean up."""
    return _handling(signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """Ignore every request to stop."""
    return _handling(lambda _number, _frame: None)


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        # Only the main thread may set handlers.
        yield
        return
    # What `nohup` ignores stays ignored.
    numbers = [number for number in _STOP_SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    previous_handlers = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in previous_handlers.items():
            signal.signal(number, previous)
