"""Files that another program has open, which Windows may refuse to read and never lets anyone replace."""

import sys
import time
from typing import Literal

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


if sys.platform == "win32":
    _GENERIC_READ = 0x80000000
    _SHARED = {"reading": 0b111, "replacing": 0}
    _OPEN_EXISTING = 3
    _SHARING_VIOLATION = 32

    def is_held(path: str, purpose: Purpose) -> bool:
        """Ask Windows itself, since `open` gives the same error for a held file as for a missing permission."""
        import ctypes
        from ctypes.wintypes import DWORD, HANDLE

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = HANDLE
        handle = kernel.CreateFileW(path, DWORD(_GENERIC_READ), _SHARED[purpose], None, _OPEN_EXISTING, 0, None)
        if handle == HANDLE(-1).value:
            return ctypes.get_last_error() == _SHARING_VIOLATION
        kernel.CloseHandle(HANDLE(handle))
        return False

else:

    def is_held(path: str, purpose: Purpose) -> bool:
        return False
