"""The project's Python, running the agent's tasks one at a time, each followed to its end however that comes."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, Literal, NamedTuple

from torchready.actions._interpreter import agent_script, cannot_start

Event = Mapping[str, Any]

_POLL_SECONDS = 0.005
_KILL_SECONDS = 5
_FIRST_WINDOWS_CRASH = 0xC0000000
_MOST_OUTPUT_BYTES = 64_000
_LARGEST_OUTPUT_FILE = 20_000_000
_WINDOWS_CRASHES = {0xC0000005: "access violation", 0xC000001D: "Illegal instruction", 0xC0000135: "DLL load failed"}
_SIGNALS = {"SIGSEGV": "Segmentation fault", "SIGILL": "Illegal instruction"}


class Ending(NamedTuple):
    """How a task ended."""

    kind: Literal["done", "error", "crash", "hang"]
    summary: str = ""
    """What the task returned, or the exception's message, or a description of the crash or the hang."""
    traceback: str = ""
    output: str = ""
    """What the process wrote from the start of the task's last step."""


class AgentProcess:
    """A process of `agent/verify.py`. The first task starts it, and so does the first after a crash or a hang."""

    def __init__(self, python: str, environ: Mapping[str, str]) -> None:
        self._python = python
        self._environ = environ
        self._resources = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._step_began = 0
        """The size of the output when the last step began."""

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def run(
        self, task: str, *arguments: str, timeout: float, listener: Callable[[Event], None] | None = None
    ) -> Ending:
        """Run a task and pass its events to `listener`. Stop it once it has been silent for `timeout` seconds."""
        process = self._process or self._start()
        assert process.stdin is not None
        self._step_began = self._output_size()
        # A process that has died since its last task is reported as a crash below.
        with suppress(OSError):
            process.stdin.write(json.dumps([task, *arguments]).encode() + b"\n")
        ending = self._follow(process, timeout, listener)._replace(output=self._read_output())
        if ending.kind in ("crash", "hang"):
            self.close()
        return ending

    def close(self) -> None:
        self._process = None
        self._resources.close()

    def _start(self) -> "subprocess.Popen[bytes]":
        enter = self._resources.enter_context
        # An empty working folder, so that no file of the project is imported in place of a package.
        folder = enter(tempfile.TemporaryDirectory(prefix="torchready-", ignore_cleanup_errors=True))
        events_path, self._output_path = os.path.join(folder, "events"), os.path.join(folder, "output")
        self._events = enter(open(events_path, "w+b", buffering=0))  # noqa: SIM115
        self._output = enter(open(self._output_path, "ab", buffering=0))  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [self._python, agent_script("verify"), events_path],
                bufsize=0,
                cwd=folder,
                env=self._environ,
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
            )
        except OSError as error:
            raise cannot_start(self._python, error) from error
        self._resources.callback(_kill, self._process)
        return self._process

    def _follow(
        self, process: "subprocess.Popen[bytes]", timeout: float, listener: Callable[[Event], None] | None
    ) -> Ending:
        pending = b""
        deadline = time.monotonic() + timeout
        while True:
            # Asked before reading, so that the last events of a process that has just ended are not missed.
            status = process.poll()
            *lines, pending = (pending + self._events.read()).split(b"\n")
            for event in map(json.loads, lines):
                deadline = time.monotonic() + timeout
                self._step_began = event.get("output_size", self._step_began)
                if "done" in event:
                    return Ending("done", event["done"])
                if "error" in event:
                    return Ending("error", event["error"], event["traceback"])
                if listener:
                    listener(event)
            if status is not None:
                return Ending("crash", describe_exit(status))
            if time.monotonic() > deadline:
                return Ending("hang", f"no answer for {timeout:g} seconds")
            self._limit_output()
            time.sleep(_POLL_SECONDS)

    def _output_size(self) -> int:
        return os.fstat(self._output.fileno()).st_size

    def _limit_output(self) -> None:
        """Keep a package that prints without end from filling the disk."""
        if self._output_size() > _LARGEST_OUTPUT_FILE:
            self._output.seek(0)
            self._output.truncate()
            self._step_began = 0

    def _read_output(self) -> str:
        with open(self._output_path, "rb") as written:
            written.seek(max(self._step_began, self._output_size() - _MOST_OUTPUT_BYTES))
            return written.read(_MOST_OUTPUT_BYTES).decode("utf-8", "replace")


def _kill(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin is not None
    process.kill()
    process.stdin.close()
    # A process that is stuck inside the driver outlives even this.
    with suppress(subprocess.TimeoutExpired):
        process.wait(_KILL_SECONDS)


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
