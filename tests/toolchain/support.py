"""A project on disk with a machine file, and torchready's commands run on it."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from tests.support.environments import write, write_environment
from tests.support.schema import validated
from torchready.cli.main import main

ROOT = Path(__file__).parents[2]

SETUP = """\
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension

setup(ext_modules=[CUDAExtension("ops", ["ops.cu"])])
"""


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


class Project:
    """By default on Linux with an RTX 4090, a new driver and no toolkit."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / "project"
        self.folder.mkdir()
        self.machine = {"os": "linux", "arch": "x86_64", "python": "3.11.9", "driver": "580.95", "gpus": ["RTX 4090"]}
        self.environment: list[str] = []

    def on(self, **machine: object) -> "Project":
        self.machine |= machine
        return self

    def with_file(self, name: str, text: str) -> "Project":
        write(self.folder / name, text)
        return self

    def requiring(self, *lines: str) -> "Project":
        return self.with_file("requirements.txt", "".join(f"{line}\n" for line in lines))

    def having(self, packages: dict[str, str], kind: str = "venv") -> Path:
        system, python = str(self.machine["os"]), str(self.machine["python"])
        root = write_environment(self.root / "venv", packages, python=python, os=system, kind=kind)
        self.environment = ["--env", str(root)]
        return root

    def run(self, *arguments: str) -> tuple[int, str]:
        keys = "".join(f"{key} = {toml(value)}\n" for key, value in self.machine.items())
        return run(*arguments, "--machine", str(write(self.root / "machine.toml", keys)), *self.environment)

    def findings(self) -> list[dict]:
        code, output = self.run("check", "--format", "json")
        assert code in (0, 1), output
        return validated(output)["findings"]

    def faults(self) -> list[tuple[str, str]]:
        return [(one["rule"], one["severity"]) for one in self.findings() if one["severity"] != "info"]

    def finding(self, rule: str) -> dict:
        [found] = [one for one in self.findings() if one["rule"] == rule]
        return found


def run(*arguments: str) -> tuple[int, str]:
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        return main(arguments), output.getvalue()
