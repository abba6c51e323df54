import os
import random
import sys
from pathlib import Path
from unittest import mock

import pytest
from pip._internal.commands import create_command

from tests.support.environments import write
from tests.support.systems import linux_only, posix_only
from torchready.model.requirement import InstallerOption
from torchready.system.python import pip_config
from torchready.system.python.pip_config import pip_config_files, pip_options

FILES = ["xdg/pip/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf", "venv/pip.conf", "named.conf"]
FILE_NAME = "pip.ini" if os.name == "nt" else "pip.conf"
KEYS = ["index-url", "pypi-url", "extra_index_url", "Find-Links", "no-index", "pre", "constraint"]


@pytest.fixture
def environ(tmp_path: Path, monkeypatch) -> dict[str, str]:
    # No variable moves /etc/pip.conf, so the test machine's is hidden from both readers.
    exists, read_text = os.path.exists, pip_config.read_text
    monkeypatch.setattr(os.path, "exists", lambda path: path != "/etc/pip.conf" and exists(path))
    monkeypatch.setattr(pip_config, "read_text", lambda path: "" if path == "/etc/pip.conf" else read_text(path))
    return {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path / "xdg")}


def some_settings(rng: random.Random, most: int) -> dict[str, str]:
    def value(key: str) -> str:
        if key in ("no-index", "pre"):
            return rng.choice(["", "yes", "True", "0", "off"])
        count = rng.randint(0, 1 if key.endswith("-url") else 2)
        return "\n  ".join(f"https://{rng.randrange(1000)}.example/a%20b" for _ in range(count))

    return {key: value(key) for key in rng.sample(KEYS, rng.randint(0, most))}


@linux_only("the places of configuration files")
@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_real_pip(tmp_path, environ, monkeypatch, seed):
    rng = random.Random(seed)
    for name in rng.sample(FILES, rng.randint(1, 5)):
        text = ""
        for section in rng.sample(["global", "install", "download"], 2):
            text += f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in some_settings(rng, 4).items())
        write(tmp_path / name, text)
    environ |= {f"PIP_{key.upper().replace('-', '_')}": value for key, value in some_settings(rng, 2).items()}
    environ |= rng.choice([{}, {}, {"PIP_CONFIG_FILE": f"{tmp_path}/named.conf"}, {"PIP_CONFIG_FILE": os.devnull}])

    monkeypatch.setattr(sys, "prefix", f"{tmp_path}/venv")
    with mock.patch.dict(os.environ, environ, clear=True):
        command = create_command("install")
        pips = command.parse_args([])[0]
    default_index = command.parser.defaults["index_url"]

    options = pip_options(environ, f"{tmp_path}/venv")
    ours = {kind: [each.value for each in options if each.kind == kind] for kind in {each.kind for each in options}}
    assert ours.get("index-url", [default_index]) == [pips.index_url]
    assert ours.get("extra-index-url", []) == pips.extra_index_urls
    assert ours.get("find-links", []) == pips.find_links
    assert ours.get("constraint", []) == pips.constraints
    assert ("no-index" in ours, "pre" in ours) == (bool(pips.no_index), bool(pips.pre))


def test_each_option_names_its_origin(tmp_path, environ):
    path = write(tmp_path / "venv" / FILE_NAME, "[global]\r\nindex-url =\r\n  https://mirror.example\r\n")
    assert pip_options({**environ, "PIP_PRE": "1"}, f"{tmp_path}/venv") == (
        InstallerOption("index-url", "https://mirror.example", origin=path.as_posix()),
        InstallerOption("pre", origin="PIP_PRE"),
    )


@pytest.mark.parametrize(
    "content", ["index-url = x", "[global]\n[global]\n", "[global]\n=\n x\n", b"\xff\0[", "[global]\npre=?"]
)
def test_a_bad_file_hides_no_other(tmp_path, environ, content):
    environ["PIP_CONFIG_FILE"] = str(write(tmp_path / "named.conf", "[global]\nno-index = on\n"))
    write(tmp_path / "venv" / FILE_NAME, content)
    assert [option.kind for option in pip_options(environ, f"{tmp_path}/venv")] == ["no-index"]


def test_the_files_on_windows(tmp_path):
    top = tmp_path.as_posix()
    environ = {"PROGRAMDATA": f"{top}/data", "USERPROFILE": f"{top}/me", "APPDATA": f"{top}/roaming"}
    expected = tuple(f"{top}/{folder}/pip.ini" for folder in ("data/pip", "me/pip", "roaming/pip", "venv"))
    assert pip_config_files(environ, f"{top}/venv", system="windows") == expected
    assert pip_config_files({**environ, "PIP_CONFIG_FILE": "nul"}, f"{top}/venv", system="windows") == ()


@posix_only("POSIX paths")
def test_the_files_on_macos(tmp_path):
    def files() -> tuple[str, ...]:
        return pip_config_files({"HOME": str(tmp_path)}, None, system="macos")

    shared, legacy = "/Library/Application Support/pip/pip.conf", f"{tmp_path}/.pip/pip.conf"
    assert files() == (shared, legacy, f"{tmp_path}/.config/pip/pip.conf")
    native = write(tmp_path / "Library/Application Support/pip/pip.conf")
    assert files() == (shared, legacy, str(native))
