"""Run the test script in the project's Python, and follow it to its end, however that comes."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, Literal, NamedTuple

from torchready.actions._interpreter import agent_script, cannot_start

Event = Mapping[str, Any]

_POLL_SECONDS = 0.02
_KILL_SECONDS = 5
_FIRST_WINDOWS_CRASH = 0xC0000000
_MOST_OUTPUT_BYTES = 64_000
_WINDOWS_CRASHES = {0xC0000005: "access violation", 0xC000001D: "Illegal instruction", 0xC0000135: "DLL load failed"}
_SIGNALS = {"SIGSEGV": "Segmentation fault", "SIGILL": "Illegal instruction"}


class Ending(NamedTuple):
    """How the test script ended."""

    kind: Literal["done", "error", "crash", "hang"]
    summary: str = ""
    """The exception's message, or a description of the crash or the hang."""
    traceback: str = ""
    output: str = ""
    """What the process wrote from the start of its last step."""


def watch(
    python: str, arguments: Sequence[str], environ: Mapping[str, str], timeout: float, listener: Callable[[Event], None]
) -> Ending:
    """Run the script and pass its events to `listener`. Stop it once it has been silent for `timeout` seconds."""
    # An empty working folder, so that no file of the project is imported in place of torch.
    with tempfile.TemporaryDirectory(prefix="torchready-", ignore_cleanup_errors=True) as folder:
        events_path, output_path = os.path.join(folder, "events"), os.path.join(folder, "output")
        with open(events_path, "w+b", buffering=0) as events, open(output_path, "ab") as output:
            try:
                process = subprocess.Popen(
                    [python, agent_script("verify"), events_path, *arguments],
                    cwd=folder,
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            except OSError as error:
                raise cannot_start(python, error) from error
            try:
                ending, step_began = _follow(process, events, timeout, listener)
            finally:
                process.kill()
                # A process that is stuck inside the driver outlives even this.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_KILL_SECONDS)
        with open(output_path, "rb") as written:
            written.seek(max(step_began, os.path.getsize(output_path) - _MOST_OUTPUT_BYTES))
            return ending._replace(output=written.read(_MOST_OUTPUT_BYTES).decode("utf-8", "replace"))


def _follow(
    process: "subprocess.Popen[bytes]", events: BinaryIO, timeout: float, listener: Callable[[Event], None]
) -> tuple[Ending, int]:
    """Read events until the script ends. Return how it ended, and where its last step began in the output."""
    pending = b""
    step_began = 0
    deadline = time.monotonic() + timeout
    while True:
        # Asked before reading, so that the last events of a process that has just ended are not missed.
        status = process.poll()
        *lines, pending = (pending + events.read()).split(b"\n")
        for event in map(json.loads, lines):
            deadline = time.monotonic() + timeout
            step_began = event.get("output_size", step_began)
            if "done" in event:
                return Ending("done"), step_began
            if "error" in event:
                return Ending("error", event["error"], event["traceback"]), step_began
            listener(event)
        if status is not None:
            return Ending("crash", describe_exit(status)), step_began
        if time.monotonic() > deadline:
            return Ending("hang", f"no answer for {timeout:g} seconds"), step_began
        time.sleep(_POLL_SECONDS)


def describe_exit(status: int) -> str:
    """Describe an exit status in the words that a shell would use, which the table of errors knows."""
    if status >= _FIRST_WINDOWS_CRASH:
        return f"Python crashed: {_WINDOWS_CRASHES.get(status, 'exception')} (0x{status:08X})"
    if status >= 0:
        return f"Python ended early, with exit status {status}"
    try:
        name = signal.Signals(-status).name
    except ValueError:
        name = f"signal {-status}"
    if name in _SIGNALS:
        return f"Python crashed: {_SIGNALS[name]} ({name})"
    return f"Python was ended by {name}"
