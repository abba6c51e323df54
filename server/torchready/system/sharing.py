"""Files that another program has open, which Windows may refuse to read and never lets anyone replace."""

import os
import sys
import time
from functools import cache
from io import FileIO
from typing import Any, Literal

_PAUSE_SECONDS = 0.05

Purpose = Literal["reading", "replacing"]


def stays_held(path: str, purpose: Purpose, seconds: float) -> bool:
    """Wait for a file to be let go, as virus scanners and editors do within moments. Tell whether it was not."""
    deadline = time.monotonic() + seconds
    while is_held(path, purpose):
        if time.monotonic() >= deadline:
            return True
        time.sleep(_PAUSE_SECONDS)
    return False


def open_shared(path: str) -> FileIO:
    """Open a file for reading so that an installer may still rename or delete it, which `open` forbids on Windows."""
    return FileIO(path, opener=lambda name, _flags: _shared_descriptor(name))


if sys.platform == "win32":
    _GENERIC_READ = 0x80000000
    _SHARE_READ_WRITE_DELETE = 0b111
    _SHARED = {"reading": _SHARE_READ_WRITE_DELETE, "replacing": 0}
    _OPEN_EXISTING = 3
    _SHARING_VIOLATION = 32

    def is_held(path: str, purpose: Purpose) -> bool:
        """Ask Windows itself, since `open` gives the same error for a held file as for a missing permission."""
        try:
            os.close(_open(path, _SHARED[purpose]))
        except OSError as error:
            return error.winerror == _SHARING_VIOLATION
        return False

    def _shared_descriptor(path: str) -> int:
        return _open(path, _SHARE_READ_WRITE_DELETE)

    def _open(path: str, share_mode: int) -> int:
        import ctypes
        import msvcrt
        from ctypes.wintypes import DWORD, HANDLE

        handle = _create_file()(path, DWORD(_GENERIC_READ), share_mode, None, _OPEN_EXISTING, 0, None)
        if handle == HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)

    @cache
    def _create_file() -> Any:
        import ctypes
        from ctypes.wintypes import HANDLE

        function = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        function.restype = HANDLE
        return function

else:

    def is_held(path: str, purpose: Purpose) -> bool:
        return False

    def _shared_descriptor(path: str) -> int:
        # The file may just have become a named pipe.
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
