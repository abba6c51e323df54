"""A project on the Windows machine, in a folder with spaces and Japanese in its name."""

import shutil
from pathlib import Path
from typing import NamedTuple

from tests.support.environments import install, write
from tests.support.nvml import driver_variables
from tests.support.schema import validated
from tests.windows.wine import TORCHREADY, Wine

# In cp932 the second byte of 表 is a backslash.
FOLDER_NAME = "My 表示 Project"
CPU_ONLY = "cpu-only-build"
PINNED = "torch==2.5.1\r\n"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def driver(version: str = "581.57", *gpus, **options) -> dict[str, str]:
    """The variables that the stand-in nvml.dll obeys."""
    return driver_variables(version, *gpus, **options)


class Project:
    def __init__(self, wine: Wine, folder: Path) -> None:
        self.wine = wine
        self.folder = folder
        self.venv = folder / ".venv"
        self.site_packages = self.venv / "Lib/site-packages"
        self.variables = driver()
        folder.mkdir(parents=True, exist_ok=True)

    def given(self, files) -> "Project":
        """`files` maps names to their content, or is the content of requirements.txt."""
        for name, content in (files if isinstance(files, dict) else {"requirements.txt": files}).items():
            write(self.folder / name, content)
        return self

    def make_venv(self, torch: str | None = None) -> "Project":
        shutil.copytree(self.wine.empty_venv, self.venv)
        if torch:
            install(self.site_packages, "torch", torch)
        return self

    def content(self, name: str = "requirements.txt") -> bytes:
        return (self.folder / name).read_bytes()

    def running(self, *arguments: str, **options):
        return self.wine.running(TORCHREADY, *arguments, **self._options(options))

    def run(self, *arguments: str, read_as: str | None = None, **options) -> Outcome:
        """Through pipes. Output that is not valid in the code page, or in `read_as`, fails the test."""
        done = self.wine.run(TORCHREADY, *arguments, **self._options(options))
        encoding = read_as or options.get("code_page", "cp1252")
        outcome = Outcome(done.returncode, done.stdout.decode(encoding), done.stderr.decode(encoding))
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    def _options(self, given):
        return {"cwd": self.folder, "variables": self.variables} | given

    def check(self, *arguments: str, **options):
        outcome = self.run("check", "--format", "json", *arguments, read_as="ascii", **options)
        assert outcome.code in (0, 1), outcome.err
        return validated(outcome.out)

    def faults(self, *arguments: str, **options) -> list[tuple[str, str | None]]:
        """The rule and the path of each warning and error."""
        findings = self.check(*arguments, **options)["findings"]
        return [(finding["rule"], finding["path"]) for finding in findings if finding["severity"] != "info"]
