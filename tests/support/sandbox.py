"""A project in a temporary folder, checked for a described machine through the command line's own entry point."""

import contextlib
import io
import json
import os
from pathlib import Path
from typing import NamedTuple

from tests.support.environments import write, write_environment
from tests.support.schema import validated
from torchready.cli.arguments import asks_for_json
from torchready.cli.main import main
from torchready.system.matrix_files import bundled_matrix

INDEX = "https://download.pytorch.org/whl"
SEVERITIES = ("info", "warning", "error")
PYPI_ADDRESS = f"https://{bundled_matrix().data('indexes')['pypi']['operators'][0]}.org/simple"


def machine(os="windows", gpu="RTX 4090", driver="581.57", python="3.12.4", **more):
    """A machine file's keys. `gpu` is a name, a list of them or None; None for any other key leaves it out."""
    names = [gpu] if isinstance(gpu, str) else gpu or []
    keys = {"os": os, "arch": "arm64" if os == "macos" else "x86_64", "python": python}
    keys |= {"gpus": [{"name": name} for name in names], "driver": driver if names else None}
    return {key: value for key, value in (keys | more).items() if value is not None}


WINDOWS = machine()
LINUX = machine("linux", driver="580.95.05")
MAC = machine("macos", gpu=None)
BLACKWELL = machine("linux", "RTX 5090", "575.57.08")
PASCAL = machine("linux", "GTX 1080", "580.95.05")


def toml_value(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(inner)}" for key, inner in value.items()) + " }"
    return f"[{', '.join(map(toml_value, value))}]" if isinstance(value, list) else json.dumps(value)


def write_machine(path: Path, keys) -> Path:
    return write(path, "schema = 1\n" + "".join(f"{key} = {toml_value(value)}\n" for key, value in keys.items()))


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Sandbox:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / "project"
        self.folder.mkdir(parents=True)
        self.machine = WINDOWS
        self.environment: Path | None = None

    def given(self, files, on=None, installed=None) -> "Sandbox":
        """`files` maps names to their content, or is the content of requirements.txt."""
        self.machine = on or self.machine
        for name, content in (files if isinstance(files, dict) else {"requirements.txt": files}).items():
            write(self.folder / name, content)
        if installed is not None:
            place = {"python": self.machine["python"], "os": self.machine["os"]}
            self.environment = write_environment(self.root / "venv", installed, **place)
        return self

    def text(self, name="requirements.txt") -> str:
        return (self.folder / name).read_bytes().decode()

    def bare(self, *arguments) -> Outcome:
        """Run a command with no --machine and no --env. JSON is held to the schema."""
        arguments = list(map(str, arguments))
        out, err, before = io.StringIO(), io.StringIO(), os.getcwd()
        os.chdir(self.folder)
        try:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
                code = main(arguments)
        finally:
            os.chdir(before)
        if asks_for_json(arguments):
            validated(out.getvalue())
        return Outcome(code, out.getvalue(), err.getvalue())

    def run(self, *arguments, on=None, fresh=False) -> Outcome:
        environment = ["--env", self.environment] if self.environment and not fresh and not on else []
        return self.bare(
            *arguments, "--machine", write_machine(self.root / "machine.toml", on or self.machine), *environment
        )

    def check(self, *paths, **options):
        outcome = self.run("check", "--format", "json", *paths, **options)
        assert outcome.code != 2, outcome.err
        report = json.loads(outcome.out)
        assert outcome.code == any(finding["severity"] != "info" for finding in report["findings"])
        return report

    def findings(self, **options) -> dict[str, str]:
        """The worst severity of each rule."""
        findings = sorted(self.check(**options)["findings"], key=lambda finding: SEVERITIES.index(finding["severity"]))
        return {finding["rule"]: finding["severity"] for finding in findings}

    def faults(self, **options) -> set[str]:
        return {rule for rule, severity in self.findings(**options).items() if severity != "info"}

    def finding(self, rule, **options):
        return next(finding for finding in self.check(**options)["findings"] if finding["rule"] == rule)

    def predicted(self, **options) -> dict[str, str | None]:
        """Return each package's predicted build, as "2.5.1+cu124", or None where there is no prediction."""
        builds = {}
        for prediction in self.check(**options)["predictions"]:
            version = prediction["version"]
            builds[prediction["package"]] = f"{version}+{prediction['variant']}" if version else None
        return builds

    def fix(self, *flags) -> "Sandbox":
        outcome = self.run("fix", *flags)
        assert outcome.code != 2, outcome.err
        return self
