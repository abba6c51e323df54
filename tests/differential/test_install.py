"""`install` against real `pip install -r` on generated projects: the same set of packages, or the same refusal."""

import random
import subprocess
from collections import Counter

from packaging.requirements import Requirement

from tests.differential.generate import seeds
from tests.support.index import PYPI, LoopbackIndex
from tests.support.sandbox import Sandbox
from tests.support.workshop import TORCH, Workshop, torch_wheel
from tests.transaction.project import wheel
from torchready.system.python.environment import read_environment

SEEDS = seeds(10)
NAMES = ("alpha", "beta", "gamma", "delta", "omega")
VERSIONS = ("1.0", "2.0", "3.0")
NUMPY = wheel("numpy", "2.1.0")


def specifier(rng):
    return rng.choice(["", "", "", ">=2", "<3", "<2", "!=2.0", f"=={rng.choice(VERSIONS)}"])


def generated(rng, is_hashed):
    """The index's wheels, what is installed, and the project's files.

    `install` takes the other requirements in a step of their own, so those that are listed are torch's or installed.
    """
    wheels = {}
    for place, name in enumerate(NAMES):
        for version in VERSIONS:
            needs = [other + specifier(rng) for other in NAMES[place + 1 :] if rng.random() < 0.35]
            wheels[name, version] = wheel(name, version, *needs)
    direct = rng.sample(NAMES, rng.randint(1, 3))
    wheels["torch", TORCH] = torch_wheel(TORCH, "13.0", [name + specifier(rng) for name in direct])
    installed = [f"{name}=={rng.choice(VERSIONS)}" for name in NAMES if rng.random() < 0.3]

    def marker():
        return rng.choice(["", "", "", "; python_version >= '3'", "; python_version < '3'"])

    lines = [f"torch=={TORCH}", *(name + specifier(rng) + marker() for name in direct if rng.random() < 0.4)]
    limits = [name + specifier(rng) + marker() for name in NAMES if rng.random() < 0.3]
    if is_hashed:
        lines = hashed(rng, wheels)
    if shared := [text for text in installed if rng.random() < 0.5 and not is_hashed]:
        wheels["mylib", "1.0"] = wheel("mylib", "1.0", *(text for text in shared if not needs_more(text, wheels)))
        installed.append("mylib==1.0")
        lines.append("mylib")
    files = {"requirements.txt": "\n".join(["-c limits.txt", *lines, ""]), "limits.txt": "\n".join([*limits, ""])}
    return [*wheels.values(), NUMPY], installed, files


def needs_more(pin, wheels):
    return bool(wheels[tuple(pin.split("=="))].requires)


def hashed(rng, wheels):
    """A lock of torch and all that it needs, in which a version may not fit, a hash be wrong or a line be missing."""
    chosen, pending = {}, [Requirement(f"torch=={TORCH}")]
    for need in pending:
        if need.name not in chosen:
            versions = [version for name, version in wheels if name == need.name and version in need.specifier]
            chosen[need.name] = wheels[need.name, rng.choice(versions)]
            pending += map(Requirement, chosen[need.name].requires)
    lines = [f"{name}=={one.filename.split('-')[1]} --hash={one.digest}" for name, one in chosen.items()]
    place, slip = rng.randrange(len(lines)), rng.random()
    if slip < 0.2:
        lines[place] = lines[place][:-8] + "0" * 8
    elif slip < 0.3:
        lines[place] = lines[place].partition(" ")[0]
    elif slip < 0.4 and not chosen[lines[-1].partition("=")[0]].requires:
        lines.pop()
    return lines


def outcomes(seed, is_hashed, root):
    """For pip and for torchready: whether it installed, and what the environment holds afterwards."""
    wheels, installed, files = generated(random.Random(seed), is_hashed)
    with LoopbackIndex() as index:
        index.add(PYPI, *wheels)
        by_pip, by_us = (
            Workshop(Sandbox(root / name).given(files), index).with_new_driver().with_venv("venv", "numpy", *installed)
            for name in ("pip", "torchready")
        )
        python = read_environment(str(by_pip.venv)).interpreter
        command = [python, "-m", "pip", "install", "-r", "requirements.txt"]
        theirs = subprocess.run(command, cwd=by_pip.sandbox.folder, env=by_pip.environ, capture_output=True, text=True)
        ours = by_us.install("--yes")
    story = f"seed {seed}: {files} over {installed}\n{theirs.stdout}{theirs.stderr}\n{ours.stdout}{ours.stderr}"
    assert ours.returncode in (0, 2), story
    return (theirs.returncode == 0, by_pip.versions()), (ours.returncode == 0, by_us.versions()), story


def test_the_same_set_or_the_same_refusal(tmp_path):
    ends, differences = Counter(), []
    for seed in SEEDS:
        is_hashed = seed % 5 in (1, 3)
        theirs, ours, story = outcomes(seed, is_hashed, tmp_path / str(seed))
        ends["installed" if theirs[0] else "refused", "hashed" if is_hashed else "plain"] += 1
        if ours != theirs:
            differences.append(f"pip: {theirs}\ntorchready: {ours}\n{story}")
    print(dict(ends))
    assert not differences, "\n".join(differences)
    floor = (len(SEEDS) + 10) // 20
    assert all(ends[end, kind] >= floor for end in ("installed", "refused") for kind in ("hashed", "plain")), ends
