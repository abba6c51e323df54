"""Compares torchready's prediction with real `uv pip compile`, on the package index's real metadata.

    python benchmarks/agreement_with_uv.py WORK_FOLDER

It needs the index, takes wheels only, and installs nothing. Each set is predicted from the bundled matrix, and again
after `check --online`. Two things are counted: whether both say that the install fails or both take the same torch,
and whether they also take the same release of every package that the set names. Where torchready reports a fall-back,
it states only a bound, and uv's release must lie below that. uv's answers are kept in the work folder, so a second run
asks only torchready.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchready.backends.target import platform_target, split_platform
from torchready.formats.requirements_txt import parse_requirements
from torchready.matrix.matrix import Matrix
from torchready.model.building import ALL, BuildSettings
from torchready.model.machine import Python
from torchready.model.numbers import numbers
from torchready.model.text import Document
from torchready.project.route import Route
from torchready.resolve.predict import predict
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import exact_version
from torchready.system.matrix_files import bundled_matrix, current_matrix

UV_PLATFORMS = {
    "linux-x86_64": "x86_64-manylinux_2_39",
    "linux-aarch64": "aarch64-manylinux_2_39",
    "windows-x86_64": "x86_64-pc-windows-msvc",
    "macos-arm64": "aarch64-apple-darwin",
}
Releases = dict[str, str]


class RequirementSet(NamedTuple):
    """Some lines of a requirements file, separated by spaces, and the machine that they are resolved for."""

    lines: str
    platform: str = "linux-x86_64"
    python: str = "3.12.10"

    @property
    def names(self) -> list[str]:
        return [canonicalize_name(Requirement(line).name) for line in self.lines.split()]

    def __str__(self) -> str:
        return f"{self.lines} ({self.platform}, {self.python})"


ON_LINUX = (
    "whisperx",
    "torch whisperx",
    "torch torchvision torchaudio whisperx",
    "torch==2.16.0 whisperx",
    "torch==2.8.0 whisperx",
    "torch==2.5.1 torchaudio==2.5.1 whisperx==3.3.4",
    "torch==2.9.1 whisperx==3.8.6",
    "whisperx==3.4.3",
    "pyannote.audio",
    "pyannote.audio==4.0.2",
    "torch==2.9.1 pyannote.audio==4.0.2",
    "torch==2.4.1 pyannote.audio",
    "torch faster-whisper onnxruntime-gpu",
    "vllm",
    "torch vllm",
    "torch==2.8.0 vllm",
    "torch==2.16.0 vllm",
    "vllm==0.8.5",
    "vllm==0.10.1 torch==2.6.0",
    "vllm==0.6.3 transformers",
    "sglang",
    "torch==2.16.0 sglang==1.0.1",
    "unsloth",
    "torch unsloth",
    "torch==2.16.0 unsloth",
    "torch==2.6.0 unsloth",
    "unsloth vllm",
    "torch xformers",
    "torch==2.5.1 xformers",
    "chatterbox-tts",
    "torch==2.9.1 chatterbox-tts==0.1.7",
    "fastai",
    "torch==2.16.0 fastai",
    "torch fastai==2.7.15",
    "lerobot",
    "torch torchvision lerobot",
    "llamafactory",
    "torch transformers accelerate peft",
    "torch==2.2.2 transformers accelerate lightning",
    "torch==2.4.1 torchvision ultralytics timm",
    "sentence-transformers bitsandbytes",
    "torch==2.9.1 triton==3.1.0",
    "torch triton==3.1.0",
    "torch tensorflow[and-cuda]",
)
NOT_BUNDLED = (
    "torch torchtyping",
    "torch gpytorch botorch",
    "autogluon.timeseries",
    "torch transformer-lens",
    "torch==2.16.0 autogluon.multimodal",
    "coqui-tts",
    "pytorch-forecasting",
    "torch nnunetv2",
    "lmdeploy",
    "marker-pdf",
    "audiocraft==1.3.0",
    "tabpfn",
    "torch==2.9.1 lmdeploy==0.7.3",
    "colpali-engine",
)
SETS = (
    *map(RequirementSet, ON_LINUX),
    RequirementSet("whisperx", "windows-x86_64"),
    RequirementSet("torch unsloth", "windows-x86_64"),
    RequirementSet("torch==2.16.0 whisperx", "windows-x86_64"),
    RequirementSet("torch xformers", "windows-x86_64"),
    RequirementSet("fastai timm", "windows-x86_64"),
    RequirementSet("whisperx", "macos-arm64"),
    RequirementSet("lerobot", "macos-arm64"),
    RequirementSet("torch pyannote.audio", "macos-arm64"),
    RequirementSet("vllm", "linux-aarch64"),
    RequirementSet("whisperx", "linux-aarch64"),
    RequirementSet("torch transformers[torch]", "linux-aarch64"),
    RequirementSet("whisperx", python="3.9.20"),
    RequirementSet("whisperx", python="3.14.1"),
    RequirementSet("vllm", python="3.9.20"),
    RequirementSet("unsloth", python="3.10.14"),
    RequirementSet("torch==1.13.1 pytorch-lightning torchmetrics", python="3.10.14"),
    *map(RequirementSet, NOT_BUNDLED),
)


def resolved_by_uv(one: RequirementSet, work: Path) -> Releases | None:
    """Return the releases that uv takes, or None if it finds no solution."""
    kept = work / "uv" / f"{re.sub(r'[^A-Za-z0-9.=<>]+', '_', str(one))}.json".replace("<", "lt").replace(">", "gt")
    if not kept.exists():
        command = ["uv", "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", "--no-config"]
        command += ["--only-binary", ALL, "--python", sys.executable, "--python-version", one.python]
        command += ["--python-platform", UV_PLATFORMS[one.platform]]
        environ = os.environ | {"UV_PYTHON_DOWNLOADS": "never", "MACOSX_DEPLOYMENT_TARGET": "15.0"}
        done = subprocess.run(command, input=one.lines.replace(" ", "\n"), env=environ, capture_output=True, text=True)
        if done.returncode and "No solution found" not in done.stderr:
            raise SystemExit(done.stderr)
        pins = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", done.stdout))
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps({"releases": None if done.returncode else pins, "said": done.stderr}))
    releases: Releases | None = json.loads(kept.read_text())["releases"]
    return releases


def predicted(one: RequirementSet, matrix: Matrix) -> Prediction:
    document = Document("/project/requirements.txt", one.lines.replace(" ", "\n"))
    manifest = parse_requirements(document)._replace(installer="uv", strategy="first-index")
    route = Route(manifest, "requirements", lines=manifest.lines, building=BuildSettings(only_binary=frozenset([ALL])))
    return predict(route, platform_target(one.platform, Python(numbers(one.python))), matrix)


def matrix_after_online_check(one: RequirementSet, work: Path) -> Matrix:
    system, arch = split_platform(one.platform)
    project = work / "project"
    project.mkdir(parents=True, exist_ok=True)
    (project / "requirements.txt").write_text(one.lines.replace(" ", "\n"))
    (work / "machine.toml").write_text(f'os = "{system}"\narch = "{arch}"\npython = "{one.python}"\ngpus = []\n')
    environ = os.environ | {"XDG_DATA_HOME": str(work / "data"), "XDG_CACHE_HOME": str(work / "cache")}
    command = [sys.executable, "-m", "torchready", "check", "--online", "--machine", str(work / "machine.toml")]
    done = subprocess.run(command, cwd=project, env=environ, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return current_matrix(environ)


def differences(one: RequirementSet, prediction: Prediction, real: Releases | None) -> dict[str, str]:
    """Describe each named package, and torch, that is predicted otherwise than uv resolves it."""
    if real is None or prediction.failure:
        if real is None and prediction.failure:
            return {}
        return {"torch": "uv fails" if real is None else f"uv takes {real.get('torch')}, and a failure is predicted"}
    foreseen = {line.name: exact_version(str(line.specifier)) for line in prediction.lines}
    foreseen |= {name: other.release for name, other in prediction.others.items()}
    foreseen |= {name: candidate.build.release for name, candidate in prediction.selected.items()}
    bounds = {fallback.name: Version(fallback.older_than) for fallback in prediction.fallbacks}
    found = {}
    for name in dict.fromkeys(("torch", *one.names)):
        release, taken = foreseen.get(name), real.get(name)
        if release != taken and not (taken and name in bounds and Version(taken) < bounds[name]):
            found[name] = f"uv takes {taken}, and {release} is predicted"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the prediction with uv's resolution.")
    parser.add_argument("work", type=Path, help="a folder for uv's answers and for what --online remembers")
    parser.add_argument("--offline-only", action="store_true", help="do not run `check --online`")
    arguments = parser.parse_args()
    work, bundled = arguments.work.resolve(), bundled_matrix()
    counts: Counter[tuple[str, str, str]] = Counter()
    for one in SETS:
        real = resolved_by_uv(one, work)
        kind = "not bundled" if one.lines in NOT_BUNDLED else "bundled"
        matrices = {"offline": bundled}
        if not arguments.offline_only:
            matrices["online"] = matrix_after_online_check(one, work)
        for mode, matrix in matrices.items():
            found = differences(one, predicted(one, matrix), real)
            counts.update([(kind, mode, "sets")])
            counts[kind, mode, "torch"] += "torch" not in found
            counts[kind, mode, "all"] += not found
            for name, difference in found.items():
                print(f"{mode}: {one}: {name}: {difference}", flush=True)

    print(f"\n{'Packages':12} {'Check':8} {'Sets':>5} {'Same torch':>11} {'Same releases':>14}")
    for kind, mode in dict.fromkeys(key[:2] for key in counts):
        sets, torch, everything = (counts[kind, mode, column] for column in ("sets", "torch", "all"))
        print(f"{kind:12} {mode:8} {sets:5} {torch:11} {everything:14}")


if __name__ == "__main__":
    main()
