"""What a fix leaves as it is: the release and the other platforms. Its preview and its last line are true."""

import random
import subprocess
import sys

import pytest

from tests.differential.generate import CARDS, DRIVERS, poetry_project, requirements, sample, seeds, uv_project
from tests.differential.world import runs_on
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, WINDOWS, machine, write_machine
from tests.support.tools import program

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]


def as_command(chance, one):
    words = (
        f'"{line}"' if "<" in line or ">" in line or "*" in line else line
        for line in requirements(chance, one).splitlines()
    )
    return f"```\npip install {' '.join(words)}\n```\n"


def as_conda(chance, one):
    lines = "".join(f"    - {line}\n" for line in requirements(chance, one).splitlines())
    return f"dependencies:\n  - python={one.python}\n  - pip:\n{lines}"


FORMS = [
    ("requirements.txt", requirements),
    ("requirements.txt", requirements),
    ("README.md", as_command),
    ("environment.yml", as_conda),
    ("pyproject.toml", uv_project),
    ("pyproject.toml", poetry_project),
]


def installed(sandbox, on):
    """Nothing where the install fails."""
    report = sandbox.check(on=on)
    if any(one["rule"] == "index-shadows-pypi" for one in report["findings"]):
        return {}
    return {one["package"]: (one["version"], one["variant"]) for one in report["predictions"] if one["version"]}


def machines_for(system, torch):
    return {
        (card, driver) for card in CARDS for driver in DRIVERS[system] if runs_on(system, "+".join(torch), card, driver)
    }


@pytest.mark.parametrize("seed", seeds(48))
def test_releases_and_other_platforms_are_kept(sandbox, seed):
    chance = random.Random(seed)
    one = sample(chance, ("3.10", "3.12", "3.13"))
    name, make = FORMS[seed % len(FORMS)]
    sandbox.given({name: make(chance, one)}, on=one.machine)
    other, python = "linux" if one.system == "windows" else "windows", f"{one.python}.4"
    places = [one.machine, machine(other, python=python), machine("macos", None, python=python)]
    places += [machine("linux", None, python=python, arch="aarch64")]
    before = [installed(sandbox, place) for place in places]

    sandbox.fix()
    for place, old in zip(places, before, strict=True):
        new = installed(sandbox, place)
        assert {name: new[name][0] for name in old if name in new} == {name: old[name][0] for name in old}, place

    sandbox.fix("--change-versions")
    after = [installed(sandbox, place) for place in places]
    assert all("torch" in new for old, new in zip(before, after, strict=True) if "torch" in old)
    if "torch" in before[1]:
        assert machines_for(other, before[1]["torch"]) <= machines_for(other, after[1]["torch"])


def test_another_index_that_ends_at_an_older_release_changes_the_version(sandbox):
    sandbox.given(f"--index-url {INDEX}/cu130\ntorch>=2.4\n", on=machine(driver="576.28"))
    before = sandbox.predicted()
    assert all(fix["changes_version"] for fix in sandbox.finding("driver-too-old")["fixes"])
    assert sandbox.fix().predicted() == before


def test_the_description_names_the_gpus_that_this_platform_loses(sandbox):
    fix = sandbox.given("torch==2.7.1\n", on=BLACKWELL).finding("gpu-unsupported")["fixes"][0]
    assert fix["title"].endswith("(drops some other GPUs)")
    assert "On Linux the new build does not run on Maxwell (sm_50, sm_52), Pascal (sm_60, sm_61)" in fix["description"]


def test_a_rocm_build_stays_on_linux(sandbox):
    sandbox.given(f"--extra-index-url {INDEX}/rocm6.2\ntorch==2.5.1\n").fix()
    assert (sandbox.predicted(), sandbox.predicted(on=LINUX)) == ({"torch": "2.5.1+cu124"}, {"torch": "2.5.1+rocm6.2"})


def test_an_option_that_moves_to_its_own_line_spares_linux(sandbox):
    sandbox.given(f"torch==2.7.1 --index-url {INDEX}/cu128\n").fix()
    assert (sandbox.predicted(), sandbox.predicted(on=LINUX)) == ({"torch": "2.7.1+cu128"}, {"torch": "2.7.1+cu126"})


def test_a_fix_for_windows_leaves_a_freeze_its_linux_libraries(sandbox):
    library = 'nvidia-nccl-cu12==2.21.5; sys_platform == "linux"\n'
    sandbox.given(f"{library}torch==2.5.1\n", on=machine(gpu="RTX 5090")).fix("--change-versions")
    assert library in sandbox.text()
    assert (sandbox.faults(), sandbox.predicted(on=LINUX)) == (set(), {"torch": "2.5.1+cu124"})


@pytest.mark.parametrize(("tool", "code"), [("poetry", 1), ("uv", 0)])
def test_a_lock_that_is_left_out_of_date_is_named(sandbox, tool, code):
    project = f'[project]\nname = "a"\nversion = "1"\ndependencies = ["torch==2.5.1"]\n[tool.{tool}]\n'
    files = {"pyproject.toml": project, f"{tool}.lock": '[[package]]\nname = "torch"\nversion = "2.5.1"\n'}
    outcome = sandbox.given(files).run("fix")
    assert f"Then run `{tool} lock`" in outcome.out
    assert (outcome.code, "No problems" in outcome.out) == (code, not code)


@pytest.mark.parametrize(
    "content",
    [b"# caf\xe9\r\ntorch==2.5.1\r\n", b"\xef\xbb\xbftorch==2.5.1\n", b"six\ntorch==2.5.1"],
    ids=["kept byte", "byte-order mark", "no last line end"],
)
def test_git_makes_the_same_edit_from_the_diff(sandbox, content):
    path = sandbox.given(content).folder / "requirements.txt"
    described = write_machine(sandbox.root / "windows.toml", WINDOWS)
    command = [sys.executable, "-m", "torchready", "fix", "--diff", "--machine", described]
    patch = subprocess.run(command, cwd=sandbox.folder, capture_output=True).stdout
    subprocess.run(
        [program("git"), "-c", "core.autocrlf=false", "apply"],
        input=patch,
        cwd=sandbox.folder,
        check=True,
        capture_output=True,
    )
    patched = path.read_bytes()
    path.write_bytes(content)
    sandbox.fix()
    assert patched == path.read_bytes() != content
