"""Real pip and uv resolve packages that cap torch, and fall back on their old releases, as torchready predicts."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.differential.generate import seeds
from tests.differential.world import PACKAGES, Card, World, runs_on
from tests.resolve.made_up import matrix_publishing, predicted
from tests.support.index import PYPI, LoopbackIndex, Wheel, installer_environ
from tests.support.sandbox import INDEX, machine
from tests.support.tools import program
from torchready.backends.target import platform_target
from torchready.formats.toml import parse_toml
from torchready.model.machine import Python
from torchready.system.matrix_files import bundled_matrix

TARGET = platform_target("linux-x86_64", Python((3, 12, 4)))
PYTHONS = f">=3.10,<3.{max(sys.version_info.minor, 12) + 1}"
"""A range with the target's Python in it, and those that run the tests and Poetry."""
MADE_UP = {
    "speech": {
        "1.0 1.1": ["torch", "decoder<2"],
        "2.0 2.1 2.2 2.3 2.4 2.5": ["torch~=2.5.0", "torchaudio~=2.5.0", "decoder>=2", "voices; extra == 'all'"],
    },
    "decoder": {"1.0": [], "2.0": []},
    "voices": {"0.9": ["torch>=2.2"], "1.0": ["torch==2.5.0"]},
    "trainer": {"1.0": ["torch>=1.13"], "2.0 2.1": ["torch>=2.6"]},
    "tuner": {"1.0": ["torch", "trainer"], "1.1 1.2": ["torch<2.8", "trainer"]},
    "server": {
        "0.1": ["torch>=2"],
        "0.2 0.3": ["torch==2.4.0", "torchvision==0.19.0", "trainer<2"],
        "0.4 0.5 0.6": ["torch==2.7.1", "torchvision==0.22.1", "trainer"],
    },
    "wrapper": {"1.0": ["speech<2"], "2.0": ["speech>=2"]},
    "seeing": {"1.0": ["torch", "torchvision"]},
}
MATRIX = matrix_publishing(MADE_UP)
BUNDLED = bundled_matrix()
NAMED = ("whisperx", "pyannote-audio", "chatterbox-tts")
CARD = Card("RTX 4090", (8, 9))
DRIVERS = {"linux": "580.95.05", "windows": "581.57"}
LINES = {
    "torch": ["", "", "==2.4.0", "==2.5.1", "==2.7.1", "==2.9.1", ">=2.6", "<2.8"],
    "torchvision": [""],
    "torchaudio": [""],
    "speech": ["", "", "[all]", "==2.1", ">=2"],
    "voices": ["", "==1.0"],
    "trainer": ["", "", "==2.0"],
    "tuner": ["", "", "==1.2"],
    "server": ["", "", ">=0.2", "==0.3"],
    "wrapper": [""],
    "seeing": [""],
    "decoder": ["", "<2"],
}


@pytest.fixture(scope="module")
def index(world):
    for name, releases in MADE_UP.items():
        for versions, requires in releases.items():
            wheels = (Wheel(f"{name}-{version}-py3-none-any.whl", sorted(requires)) for version in versions.split())
            world.index.add(PYPI, *wheels)
    return world.index


def installed_by(installer, text, index, folder, system="linux"):
    """The version of each package that comes, or None when the install fails."""
    file = folder / "for-installer.txt"
    file.write_text(text)
    if installer == "pip":
        platforms = [f"manylinux_2_{minor}_x86_64" for minor in (5, 17, 28)] + ["manylinux1_x86_64", "linux_x86_64"]
        command = [sys.executable, Path(__file__).with_name("pip_as.py"), system, "3.12", "install", "-r", file]
        command += ["--dry-run", "--quiet", "--report", "-", "--ignore-installed", "--only-binary", ":all:"]
        command += ["--python-version", "3.12.4"]
        command += [f"--platform={platform}" for platform in (platforms if system == "linux" else ["win_amd64"])]
    else:
        command = ["uv", "pip", "compile", file, "--format", "pylock.toml", "--python", sys.executable]
        command += ["--python-version", "3.12.4", "--only-binary", ":all:"]
        command += ["--python-platform", "x86_64-manylinux_2_28" if system == "linux" else "windows"]
    done = subprocess.run(command, env=installer_environ(index, folder), capture_output=True, text=True)
    if done.returncode:
        assert "conflict" in done.stderr or "No solution" in done.stderr, done.stderr
        return None
    if installer == "pip":
        packages = [item["metadata"] for item in json.loads(done.stdout)["install"]]
    else:
        packages = parse_toml(done.stdout, "pylock.toml")["packages"]
    return {package["name"]: package["version"] for package in packages}


def locked_by(tool, lines, index, folder):
    """The version of each package in a new lock file, or None when there is no solution."""
    project = f'[project]\nname = "demo"\nversion = "1"\nrequires-python = "{PYTHONS}"\ndependencies = {lines}\n'
    environ = installer_environ(index, folder)
    if tool == "poetry":
        project += f'[[tool.poetry.source]]\nname = "default"\nurl = "{index.url}{PYPI}"\npriority = "primary"\n'
        environ |= {"POETRY_CACHE_DIR": str(folder / "cache"), "POETRY_CONFIG_DIR": str(folder / "config")}
        environ |= {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}
    command = [program("poetry"), "lock"] if tool == "poetry" else ["uv", "lock", "--python", sys.executable]
    (folder / "pyproject.toml").write_text(project)
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    if done.returncode:
        assert "solving failed" in " ".join(done.stderr.split()) or "No solution" in done.stderr, done.stderr
        return None
    packages = parse_toml((folder / f"{tool}.lock").read_text(), "lock")["package"]
    return {package["name"]: package["version"] for package in packages if package["name"] != "demo"}


def foreseen_for(installer, lines, **settings):
    prediction = predicted(*lines, target=TARGET, matrix=MATRIX, installer=installer, **settings)
    if prediction.failure:
        return None
    family = {name: candidate.build.release for name, candidate in prediction.selected.items()}
    return family | {name: other.release for name, other in prediction.others.items()}


def generated(seed):
    chance = random.Random(seed)
    names = chance.sample(list(LINES), chance.randint(2, 4))
    if set(names) <= {*PACKAGES, "decoder"}:
        names.append("speech")
    return [name + chance.choice(LINES[name]) for name in names]


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    "lines",
    [
        "torch speech",
        "torch tuner",
        "tuner torch",
        "torch==2.7.1 speech",
        "torch==2.7.1 speech>=2",
        "torch torchvision speech",
        "speech torch torchvision",
        "decoder wrapper speech[all]",
        "trainer server",
        "torch==2.5.1 server",
        "server==0.3 speech==2.1",
    ],
)
def test_the_installer_agrees(index, tmp_path, installer, lines):
    assert foreseen_for(installer, lines.split()) == installed_by(installer, lines.replace(" ", "\n"), index, tmp_path)


@pytest.mark.parametrize("seed", seeds(8))
def test_pip_agrees_on_a_generated_file(index, tmp_path, seed):
    lines = generated(seed)
    assert foreseen_for("pip", lines) == installed_by("pip", "\n".join(lines), index, tmp_path), lines


@pytest.mark.parametrize("seed", seeds(8))
def test_uv_accepts_what_is_foreseen_for_a_generated_file(index, tmp_path, seed):
    """After many conflicts uv's choice among the valid sets rests on what it has learnt, which is not imitated."""
    lines = generated(seed)
    foreseen = foreseen_for("uv", lines)
    pins = [f"{name}=={release}" for name, release in (foreseen or {}).items()]
    assert foreseen == installed_by("uv", "\n".join([*lines, *pins]), index, tmp_path), lines


@pytest.mark.parametrize("tool", ["uv", "poetry"])
@pytest.mark.parametrize(
    "lines",
    [
        "torch speech",
        "torch tuner",
        "tuner torch",
        "torch torchvision speech",
        "torchvision torch speech",
        "torchvision server",
        "torch==2.7.1 speech",
        "torch==2.7.1 speech>=2",
        "trainer speech",
    ],
)
def test_a_tool_that_locks_agrees(index, tmp_path, tool, lines):
    foreseen = foreseen_for(tool, lines.split(), locks=True, requires_python=PYTHONS)
    assert foreseen == locked_by(tool, lines.split(), index, tmp_path)


@pytest.fixture(scope="module")
def bundled_index():
    """Some bundled packages, with what they require of torch and of each other, beside the matrix's torch."""
    with LoopbackIndex() as index:
        world = World(index)
        for name in NAMED:
            for group in BUNDLED.packages[name].published:
                requires = [text for text in group.requires or () if Requirement(text).name in (*PACKAGES, *NAMED)]
                files = [f"{name.replace('-', '_')}-{version}-py3-none-any.whl" for version in group.versions]
                if group.wheels and not group.yanked:
                    index.add(PYPI, *(Wheel(file, requires) for file in files))
        index.add(
            PYPI, *(f"torchcodec-{one}-py3-none-any.whl" for one in BUNDLED.packages["torchcodec"].paired_versions)
        )
        yield world


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    ("system", "lines", "rule"),
    [
        ("linux", "torch==2.9.1 pyannote.audio==4.0.2", "dependency-conflict"),
        ("linux", "torch==2.16.0 whisperx", "dependency-conflict"),
        ("linux", "torch==2.9.1 chatterbox-tts", "dependency-conflict"),
        ("windows", "torch whisperx==3.8.6", "cpu-only-build"),
        ("windows", f"--extra-index-url={INDEX}/cu130 torch whisperx==3.8.6", None),
        ("windows", "chatterbox-tts", "cpu-only-build"),
    ],
)
def test_after_the_fix_the_installer_takes_a_set_that_fits(bundled_index, sandbox, installer, system, lines, rule):
    files = {"requirements.txt": lines.replace(" ", "\n") + "\n"}
    files |= {"uv.toml": "[pip]\nstrict = true\n"} if installer == "uv" else {}
    sandbox.given(files, on=machine(system, CARD.name, DRIVERS[system]))
    assert rule in sandbox.faults() if rule else sandbox.faults()

    text = sandbox.fix("--change-versions").text()
    real = installed_by(installer, text.replace(INDEX, bundled_index.mirror), bundled_index.index, sandbox.root, system)
    foreseen = sandbox.predicted()["torch"]
    assert real, text
    assert sandbox.faults() == set(), text
    assert real["torch"] in (foreseen, foreseen.partition("+")[0] if system == "linux" else None), text
    assert runs_on(system, foreseen, CARD, DRIVERS[system])
    assert real.get("whisperx", "3.8.6") == "3.8.6"
