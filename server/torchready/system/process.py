"""Running a program that may hang or crash, and leaving nothing of it behind."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

_GRACE_SECONDS = 1.0
_NTSTATUS_ERRORS = range(0xC0000000, 0xD0000000)
_running: set["subprocess.Popen[bytes]"] = set()


class ProcessResult(NamedTuple):
    """What a program printed, and how it ended."""

    output: str
    status: int | None = None
    failure: str = ""
    """Why there is no ordinary exit status, as a predicate: "crashed"."""


def run_bounded(command: Sequence[str], environ: Mapping[str, str], timeout: float) -> ProcessResult:
    """Run a program by its absolute path. What was printed before a hang or a crash is kept."""
    no_window = 0
    if sys.platform == "win32":
        no_window = subprocess.CREATE_NO_WINDOW
    try:
        child = subprocess.Popen(
            command,
            # An inherited stdin would eat the language server's requests.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Loaders search the current folder, on Windows and for an empty entry in LD_LIBRARY_PATH.
            cwd=os.path.dirname(command[0]),
            env=environ,
            start_new_session=True,
            creationflags=no_window,
        )
    except (OSError, ValueError) as error:
        return ProcessResult("", failure=f"could not be started ({getattr(error, 'strerror', None) or error})")
    _running.add(child)
    try:
        output = child.communicate(timeout=timeout)[0]
    except subprocess.TimeoutExpired:
        return ProcessResult(_decoded(_end(child)), failure="did not answer in time")
    except BaseException:
        _end(child)
        raise
    finally:
        _running.discard(child)
    # A signal on POSIX; an NTSTATUS error on Windows.
    crashed = child.returncode < 0 or child.returncode in _NTSTATUS_ERRORS
    return ProcessResult(_decoded(output), child.returncode, "crashed" if crashed else "")


def end_all() -> None:
    """Kill the programs that other threads still wait for, before this process exits."""
    for child in list(_running):
        _kill(child)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)


def _end(child: "subprocess.Popen[bytes]") -> bytes:
    _kill(child)
    try:
        return child.communicate(timeout=_GRACE_SECONDS)[0]
    except subprocess.TimeoutExpired as stuck:
        # A process blocked inside the kernel's driver dies only when the call returns.
        return stuck.stdout or b""


def _decoded(output: bytes) -> str:
    return output.decode("utf-8", "replace")
