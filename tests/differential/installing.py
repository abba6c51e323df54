"""What real pip, uv and Poetry would install on a described machine, from the vendors' indexes on loopback."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.markers import Marker

from tests.differential.vendors import TAGS, rewritten
from tests.support.index import PYPI, installer_environ
from tests.support.tools import program
from torchready.formats.toml import parse_toml

_SYSTEMS = {"linux": ("linux", "Linux"), "windows": ("win32", "Windows"), "macos": ("darwin", "Darwin")}
UV_PLATFORMS = {"linux": "manylinux_2_35", "windows": "pc-windows-msvc", "macos": "apple-darwin"}


class Installer:
    """Each answer maps a package to its version, with `@pypi` if it comes from there. A failure is an exception."""

    def __init__(self, name, index, sandbox):
        self._name, self._index, self._sandbox = name, index, sandbox
        self._folder = sandbox.root / "real"
        self._locked = None

    def installs(self, on) -> dict[str, str]:
        self._folder.mkdir(exist_ok=True)
        ask = {"pip": self._pip, "uv pip": self._uv_pip, "uv": self._uv, "poetry": self._poetry}[self._name]
        return {name.replace("_", "-"): version + "@pypi" * (PYPI in url) for name, version, url in ask(on)}

    def _pip(self, on):
        (self._folder / "in.txt").write_text(self._text("requirements.txt"))
        python = on["python"]
        command = [sys.executable, Path(__file__).with_name("pip_as.py"), on["os"], python.rpartition(".")[0]]
        command += ["install", "-r", "in.txt", "--dry-run", "--quiet", "--report", "-", "--ignore-installed"]
        command += ["--only-binary", ":all:", "--python-version", python, *(f"--platform={tag}" for tag in tags_of(on))]
        report = json.loads(self._run(command, MARKER_VALUES=json.dumps(marker_values(on))))
        return [
            (item["metadata"]["name"], item["metadata"]["version"], item["download_info"]["url"])
            for item in report["install"]
        ]

    def _uv_pip(self, on):
        text = self._text("requirements.txt")
        if "jetpack" in on:
            # uv cannot be told another kernel's release.
            text = text.replace('"tegra" in platform_release', 'os_name == "posix"')
            text = text.replace('"tegra" not in platform_release', 'os_name != "posix"')
        (self._folder / "in.txt").write_text(text)
        platform = f"{on['arch'].replace('arm64', 'aarch64')}-{UV_PLATFORMS[on['os']]}"
        command = ["uv", "pip", "compile", "in.txt", "--format", "pylock.toml", "--python", sys.executable]
        command += ["--python-version", on["python"], "--python-platform", platform]
        lock = self._run(command, has_own_index=re.search("(?m)^(-i|--index-url) ", text) is not None)
        return [
            (item["name"], item["version"], (item.get("archive") or item["wheels"][0])["url"])
            for item in parse_toml(lock, "pylock.toml")["packages"]
        ]

    def _uv(self, on):
        self._lock(["uv", "lock", "--python", sys.executable], "uv.lock", self._text("pyproject.toml"))
        command = [
            "uv",
            "export",
            "--frozen",
            "--format",
            "pylock.toml",
            "--no-emit-project",
            "--python",
            sys.executable,
        ]
        packages = parse_toml(self._run(command), "pylock.toml")["packages"]
        return [
            (item["name"], item["version"], wheel_for(on, [wheel["url"] for wheel in item["wheels"]]))
            for item in packages
            if holds(item.get("marker"), on)
        ]

    def _poetry(self, on):
        # Poetry has no setting for its default index, and a primary source is what takes its place.
        default = f'\n[[tool.poetry.source]]\nname = "default"\nurl = "{self._index.url}{PYPI}"\npriority = "primary"\n'
        packages = self._lock([program("poetry"), "lock"], "poetry.lock", self._text("pyproject.toml") + default)
        found = [item for item in packages if holds(item.get("markers"), on)]
        names = {item["name"] for item in found}
        assert len(names) == len(found)
        for item in found:
            wheel_for(on, [file["file"] for file in item["files"]])
        return [(item["name"], item["version"], item["source"]["url"]) for item in found]

    def _lock(self, command, name, project):
        """Lock once for each text, as one lock serves every machine."""
        if project != self._locked:
            shutil.rmtree(self._folder)
            self._folder.mkdir()
            (self._folder / "pyproject.toml").write_text(project)
            self._run(command)
            self._locked = project
        return parse_toml((self._folder / name).read_text(), name)["package"]

    def _text(self, name):
        return rewritten(self._sandbox.text(name), self._index)

    def _run(self, command, *, has_own_index=False, **variables):
        root = self._sandbox.root
        environ = installer_environ(self._index, root) | variables
        if has_own_index:
            # uv's variable would overrule the file.
            del environ["UV_INDEX_URL"]
        del environ["UV_NO_CONFIG"]
        environ |= {"XDG_CONFIG_HOME": str(root / "user"), "XDG_CONFIG_DIRS": str(root / "user")}
        environ |= {"POETRY_CACHE_DIR": str(root / "poetry"), "POETRY_CONFIG_DIR": str(root / "poetry")}
        environ |= {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}
        done = subprocess.run(command, cwd=self._folder, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def tags_of(on) -> list[str]:
    """In the order of the pip that Ubuntu has, which prefers PyPI's tag to a vendor's."""
    return [TAGS[f"{on['os']}-{on['arch']}"], *[f"linux_{on['arch']}"] * (on["os"] == "linux")]


def wheel_for(on, files: list[str]) -> str:
    python = "cp" + "".join(on["python"].split(".")[:2])
    endings = ("py3-none-any.whl", *(f"{abi}-{tag}.whl" for tag in tags_of(on) for abi in (python, "none")))
    fitting = [file for file in files if file.endswith(endings)]
    assert fitting, f"none of these is for {on}: {files}"
    return fitting[0]


def holds(marker, on) -> bool:
    return not marker or Marker(marker).evaluate(marker_values(on))


def marker_values(on) -> dict[str, str]:
    sys_platform, system = _SYSTEMS[on["os"]]
    on_windows = {"x86_64": "AMD64", "arm64": "ARM64"}
    return {
        "os_name": "nt" if on["os"] == "windows" else "posix",
        "sys_platform": sys_platform,
        "platform_system": system,
        "platform_machine": on_windows[on["arch"]] if on["os"] == "windows" else on["arch"],
        "platform_release": "5.15.148-tegra" if "jetpack" in on else "6.8.0",
        "python_version": on["python"].rpartition(".")[0],
        "python_full_version": on["python"],
    }
