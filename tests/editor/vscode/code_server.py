"""VS Code as code-server serves it, with a profile of its own."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

PATIENCE_SECONDS = 120

# Only looks, pop-ups and network use. Whatever bears on typing stays at its default.
_QUIET = {
    # With this the terminal's text is in the page, where it can be read.
    "terminal.integrated.gpuAcceleration": "off",
    "terminal.integrated.initialHint": False,
    "terminal.integrated.fontSize": 15,
    "terminal.integrated.stickyScroll.enabled": False,
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.activityBar.location": "hidden",
    "window.commandCenter": False,
    "window.title": "${rootName}",
    "breadcrumbs.enabled": False,
    "workbench.reduceMotion": "on",
    "security.workspace.trust.startupPrompt": "never",
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "files.autoSave": "off",
    "editor.hover.above": False,
    "editor.minimap.enabled": False,
    "editor.cursorBlinking": "solid",
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
}

T = TypeVar("T")


def until(condition: Callable[[], T | None], what: str) -> T:
    """For what happens outside the page, where Playwright cannot wait."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


class CodeServer:
    def __init__(self, prefix: Path, profile: Path, environ: Mapping[str, str]) -> None:
        """`prefix` is a conda prefix with code-server in it."""
        self.profile = profile
        self.extensions = profile / "extensions"
        # Without VSCODE_CLI, VS Code would take its variables from a login shell.
        self._environ = {**environ, "VSCODE_CLI": "1", "EXTENSIONS_GALLERY": "{}", "HOME": str(profile / "home")}
        # The wrapper script would run whichever node is on PATH.
        program = [str(prefix / "bin/node"), str(prefix / "share/code-server/out/node/entry.js")]
        self._command = [*program, f"--user-data-dir={profile / 'data'}", f"--extensions-dir={self.extensions}"]
        self._process: subprocess.Popen[bytes] | None = None
        (profile / "home").mkdir(parents=True, exist_ok=True)

    def install(self, vsix: Path) -> None:
        subprocess.run([*self._command, f"--install-extension={vsix}"], env=self._environ, check=True)

    def start(self, settings: Mapping[str, object], *, trusted: bool) -> str:
        """Returns its address. `settings` are this machine's, as opposed to a workspace's."""
        for scope, values in (("User", _QUIET), ("Machine", settings)):
            (self.profile / "data" / scope).mkdir(parents=True)
            (self.profile / "data" / scope / "settings.json").write_text(json.dumps(values))
        disabled = ["telemetry", "update-check", "getting-started-override", "proxy"]
        if trusted:
            disabled.append("workspace-trust")
        options = ["--bind-addr=127.0.0.1:0", "--auth=none", *(f"--disable-{name}" for name in disabled)]
        log = self.profile / "code-server.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*self._command, *options],
                env=self._environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return until(lambda: re.search(r"listening on (http://[\d.:]+)", log.read_text()), "code-server")[1]

    def stop(self) -> None:
        if self._process:
            for pid in [*self._descendants(), self._process.pid]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._process.wait()

    def language_servers(self) -> dict[int, str]:
        """The interpreter of each running torchready server, by process id."""
        interpreters = {}
        for pid in self._descendants():
            with suppress(OSError):
                words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
                if words[-1:] == ["server"] and words[-2].endswith("launch.py"):
                    interpreters[pid] = words[0]
        return interpreters

    def extension_logs(self) -> list[Path]:
        return list(self.profile.glob("data/logs/*/exthost*/torchready.*/*.log"))

    def _descendants(self) -> list[int]:
        parents = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        family = [self._process.pid] if self._process else []
        for member in family:
            family += [pid for pid, parent in parents.items() if parent == member]
        return family[1:]
