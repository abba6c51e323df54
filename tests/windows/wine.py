"""A Windows machine of its own: a fresh Wine prefix with Python, a stand-in driver and torchready's wheel."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from threading import Timer

from tests.support import nvml

PATIENCE = 240
PYTHON = r"C:\Python\python.exe"
_TOOL_VENV = r"C:\users\山田 太郎\my tools"
TORCHREADY = rf"{_TOOL_VENV}\Scripts\torchready.exe"
TOOL_PYTHON = rf"{_TOOL_VENV}\Scripts\python.exe"

_LOCALES = {"cp1252": "en_US.UTF-8", "cp932": "ja_JP.UTF-8"}
CODE_PAGES = tuple(_LOCALES)


class Wine:
    def __init__(self, tools: Path, root: Path) -> None:
        """`tools` is the folder that .ci/windows fills."""
        self._tools = tools
        self._root = root
        self._prefix = root / "prefix"
        self.drive_c = self._prefix / "drive_c"
        self.share = self._prefix / "dosdevices/unc/nas/projects"
        self.empty_venv = self.drive_c / "empty"
        """For tests to copy."""

    def environ(self, code_page: str = "cp1252") -> dict[str, str]:
        """Nothing is inherited, so that pip knows no index and Python no encoding but those that a test names."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self._root),
            "LOCPATH": str(self._tools / "locales"),
            "LC_ALL": _LOCALES[code_page],
            "WINEPREFIX": str(self._prefix),
            "WINEDEBUG": "-all",
            # No offer to download Mono or Gecko, no menu entries, no debugger waiting on a crash, no game pads.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe,winebus.sys,wineusb.sys=",
            "WINEPATH": r"C:\Python",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "TORCHREADY_DEBUG": "1",
        }

    def boot(self, wheel: Path) -> None:
        """The wheels of torchready's dependencies lie beside its own."""
        self._prefix.mkdir()
        # Wine's services outlive the program that starts them, and would keep its pipes open.
        self._without_pipes("wineserver", f"--persistent={PATIENCE}").check_returncode()
        self._without_pipes("wine", "wineboot", "--init").check_returncode()
        self._without_pipes("wine", "cmd", "/c", "exit").check_returncode()
        (self.drive_c / "Python").symlink_to(self._tools / "python")
        nvml.build(self.drive_c / "windows/system32", windows=True)
        self.succeed(PYTHON, "-m", "venv", "--without-pip", _TOOL_VENV, self.path(self.empty_venv))
        install = ["install", "--no-index", "--no-compile", "-f", self.path(wheel.parent), self.path(wheel)]
        self.succeed(PYTHON, "-m", "pip", "--python", TOOL_PYTHON, *install)

    def shut_down(self) -> None:
        """WINEPREFIX confines both commands to this prefix's server."""
        self._without_pipes("wineserver", "--kill")
        self._without_pipes("wineserver", "--wait")
        shutil.rmtree(self._prefix, ignore_errors=True)

    def _without_pipes(self, *command: str) -> subprocess.CompletedProcess:
        nothing = dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL)
        return subprocess.run(command, env=self.environ(), cwd=self._root, timeout=PATIENCE, **nothing)

    def path(self, path: Path) -> str:
        """As Windows programs know it."""
        roots = {self.drive_c: "C:", self.share: "//nas/projects", Path("/"): "Z:"}
        top = next(top for top in roots if path.is_relative_to(top))
        return f"{roots[top]}/{path.relative_to(top)}".replace("/", "\\")

    def add_drive(self, letter: str) -> Path:
        folder = self._root / f"drive_{letter}"
        folder.mkdir()
        (self._prefix / f"dosdevices/{letter}:").symlink_to(folder)
        return folder

    @contextmanager
    def running(
        self,
        *command: str,
        cwd: Path | None = None,
        code_page: str = "cp1252",
        variables: Mapping[str, str] = {},
        **streams: int,
    ) -> Iterator[subprocess.Popen]:
        with subprocess.Popen(
            ["wine", *command],
            cwd=cwd or self.drive_c,
            env={**self.environ(code_page), **variables},
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), PIPE) | streams,
        ) as process:
            # No test waits for ever on a program's output.
            deadline = Timer(3 * PATIENCE, _end, [process])
            deadline.start()
            try:
                yield process
            finally:
                deadline.cancel()
                _end(process)

    def run(self, *command: str, typed: bytes = b"", **options) -> subprocess.CompletedProcess:
        with self.running(*command, **options) as process:
            out, err = process.communicate(typed, PATIENCE)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def succeed(self, *command: str, **options) -> str:
        done = self.run(*command, **options)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
        return done.stdout.decode(errors="replace").strip()

    def python(self, code: str, *paths: Path) -> str:
        """What Windows Python prints. The code finds the paths in `paths`."""
        prelude = "import os, shutil, sys; paths = sys.argv[1:]"
        return self.succeed(PYTHON, "-X", "utf8", "-c", f"{prelude}; {code}", *map(self.path, paths))


def _end(process: subprocess.Popen) -> None:
    """With its children: torchready.exe starts the venv's python.exe, and that starts Python."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
