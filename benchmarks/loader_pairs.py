"""Compares torchready with the real loader, on pairs of a real torch and a real add-on from PyPI.

    python benchmarks/loader_pairs.py WORK_FOLDER VENV...

Each venv has torch and NumPy, and is left as it is: the add-ons go, one at a time and without their dependencies, into
a hard-linked copy. The venvs must have this Python's version, and be on the work folder's disk. The copies, the
wheels and the loader's answers are kept in the work folder, so a second run asks only torchready. It runs on Linux and
Windows, and exits with 1 after a false alarm.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Literal, NamedTuple

from torchready.session.context import load_context
from torchready.session.machines import MachineSource, load_machine


class AddOn(NamedTuple):
    """Releases of a package, and what must load for it to work. The lists are model-labelled, from its own code."""

    name: str
    versions: tuple[str, ...]
    module: str
    libraries: tuple[str, ...]
    """A pattern below site-packages, of which one match must load, or a bare name for the loader to search for.
    `{accelerator}` is "cpu" or the like of "cuda13". With no libraries, the import decides."""


LINUX_ADD_ONS = (
    AddOn(
        "torchvision",
        ("0.21.0", "0.23.0", "0.24.1", "0.26.0", "0.27.0", "0.28.0", "0.29.1"),
        "torchvision",
        ("torchvision/_C*.so",),
    ),
    AddOn(
        "torchaudio",
        ("2.6.0", "2.8.0", "2.9.1", "2.11.0", "2.11.1"),
        "torchaudio",
        ("torchaudio/**/libtorchaudio.*so",),
    ),
    AddOn("torchao", ("0.12.0", "0.15.0"), "torchao", ("torchao/_C.*so",)),
    AddOn("torchao", ("0.18.0",), "torchao", ("torchao/_C_cutlass_90a.*so",)),
    AddOn("xformers", ("0.0.32.post2", "0.0.35"), "xformers", ("xformers/_C.so",)),
    AddOn("torchcodec", ("0.7.0", "1.0.0"), "torchcodec", ("torchcodec/libtorchcodec_core?.so",)),
    AddOn("torchtext", ("0.18.0",), "torchtext", ("torchtext/lib/libtorchtext.so",)),
    AddOn("torchrl", ("0.15.0",), "torchrl", ("torchrl/_torchrl.*so",)),
    AddOn("fbgemm-gpu-cpu", ("1.3.0", "1.9.0"), "fbgemm_gpu", ("fbgemm_gpu/fbgemm_gpu_py.so",)),
    AddOn("torch-c-dlpack-ext", ("0.1.5",), "torch_c_dlpack_ext", ()),
    AddOn("vllm", ("0.36.0",), "vllm.version", ("vllm/_C_stable_libtorch.*so",)),
    AddOn("bitsandbytes", ("0.45.5", "0.51.0"), "bitsandbytes", ("bitsandbytes/libbitsandbytes_{accelerator}*.so",)),
    AddOn("onnxruntime-gpu", ("1.22.0", "1.32.0"), "onnxruntime", ("onnxruntime/capi/*_providers_cuda.so",)),
    AddOn(
        "ctranslate2",
        ("4.4.0",),
        "ctranslate2",
        ("ctranslate2/_ext.*so", "libcublas.so.12", "libcudnn_ops_infer.so.8"),
    ),
    AddOn("ctranslate2", ("4.9.5",), "ctranslate2", ("ctranslate2/_ext.*so", "libcublas.so.12")),
    AddOn("cupy-cuda12x", ("14.3.0",), "cupy.cuda.cufft", ("cupy/cuda/cufft.*so",)),
    AddOn("cupy-cuda13x", ("14.2.0",), "cupy.cuda.cufft", ("cupy/cuda/cufft.*so",)),
    AddOn("spconv-cu126", ("2.3.8",), "spconv", ("spconv/core_cc.*so",)),
)
WINDOWS_ADD_ONS = (
    AddOn("torchvision", ("0.23.0", "0.24.1", "0.27.0", "0.28.0", "0.29.1"), "torchvision", ("torchvision/_C*.pyd",)),
    AddOn("torchaudio", ("2.6.0", "2.8.0", "2.9.1", "2.11.0"), "torchaudio", ("torchaudio/**/libtorchaudio.*pyd",)),
    AddOn("xformers", ("0.0.32.post2", "0.0.35"), "xformers", ("xformers/_C.pyd",)),
    AddOn("bitsandbytes", ("0.51.0",), "bitsandbytes", ("bitsandbytes/libbitsandbytes_{accelerator}*.dll",)),
)
COMMON_DEPENDENCIES = ("pillow", "packaging", "pyyaml", "cuda-pathfinder")
"""What most of the add-ons' imports need."""

GPU, DRIVER = "H100", "580"
"""The machine for which a CUDA torch is checked. Every add-on has kernels for it."""
VERSION_RULE = "companion-mismatch"
"""It goes by the torch that a release requires, since a library can load and still be wrong about torch's layouts."""
SYSTEM_LIBRARY = re.compile(r"^(libcuda|libav[a-z]+|libsw[a-z]+)\.so[.\d]*: cannot open")
"""The loader's complaint about NVIDIA's driver or FFmpeg. No wheel has those, and it hides any other complaint."""
DETAIL_WIDTH = 110
IS_WINDOWS = os.name == "nt"

LoaderVerdict = Literal["loads", "fails", "needs the system"]


class LoaderAnswer(NamedTuple):
    verdict: LoaderVerdict
    detail: str


class Pair(NamedTuple):
    torch: str
    add_on: str
    loader: LoaderAnswer
    verdict: str
    """What torchready reads from the add-on's files."""
    rules: tuple[str, ...]
    """The rules, whichever they are, that `check` reports as a warning or an error, and not for torch alone."""

    @property
    def outcome(self) -> str:
        is_alarm = self.verdict == "fails" or bool(self.rules)
        if self.loader.verdict == "loads" and self.verdict == "loads" and self.rules == (VERSION_RULE,):
            return "loads, but is released for another torch"
        if self.loader.verdict == "loads":
            return "FALSE ALARM" if is_alarm else "loads, no alarm"
        if self.loader.verdict == "needs the system":
            return "needs the driver or FFmpeg"
        if self.rules:
            return "failure found"
        return "failure read, no warning" if is_alarm else "failure missed"

    def __str__(self) -> str:
        detail = " ".join(self.loader.detail.split())[-DETAIL_WIDTH:]
        cells = [
            self.torch,
            self.add_on,
            self.loader.verdict,
            self.verdict,
            ", ".join(self.rules),
            self.outcome,
            detail,
        ]
        return f"| {' | '.join(cells)} |"


class Trial:
    """A copy of one venv, into which add-ons are put."""

    def __init__(self, work: Path, venv: Path) -> None:
        self.torch = next(site_packages(venv).glob("torch-*.dist-info")).stem.removeprefix("torch-")
        self._work = work
        self._venv = work / f"torch-{self.torch}"
        if not self._venv.exists():
            with made_whole(self._venv) as unfinished:
                shutil.copytree(venv, unfinished, symlinks=True, copy_function=os.link)
        self._site = site_packages(self._venv)
        self._project = work / "empty-project"
        self._project.mkdir(exist_ok=True)
        for name in COMMON_DEPENDENCIES:
            if not any(self._site.glob(f"{name.replace('-', '_')}-*.dist-info")):
                self._link(unpacked(work, name))
        self._machine = MachineSource(os.environ)
        if any((self._site / "torch/lib").glob("*torch_cuda.*")):
            self._machine = MachineSource(os.environ, gpu=GPU, driver=DRIVER)
        self.rules_for_torch_alone = self._reported_rules()
        (work / "answers").mkdir(exist_ok=True)
        self._loader = start_loader(self._venv, log=work / f"{self.torch}.log")

    def close(self) -> None:
        self._loader.communicate()

    def pair_with(self, add_on: AddOn, version: str) -> Pair:
        with self._installed(add_on.name, version):
            return Pair(
                torch=self.torch,
                add_on=f"{add_on.name} {version}",
                loader=self._ask_loader(add_on, version),
                verdict=self._read_verdict(add_on.name),
                rules=tuple(sorted(self._reported_rules() - self.rules_for_torch_alone)),
            )

    def _link(self, source: Path) -> None:
        shutil.copytree(source, self._site, copy_function=os.link, dirs_exist_ok=True)

    @contextmanager
    def _installed(self, name: str, version: str) -> Iterator[None]:
        # The venv may have come with a release of this add-on.
        for folder in self._site.glob(f"{name}[-.]*"):
            shutil.rmtree(folder)
        shutil.rmtree(self._site / name, ignore_errors=True)
        before = set(self._site.iterdir())
        self._link(unpacked(self._work, f"{name}=={version}"))
        try:
            yield
        finally:
            for path in set(self._site.iterdir()) - before:
                remove(path)

    def _ask_loader(self, add_on: AddOn, version: str) -> LoaderAnswer:
        answer_file = self._work / f"answers/{self.torch}-{add_on.name}-{version}.json"
        if not answer_file.exists():
            assert self._loader.stdin and self._loader.stdout
            request = [str(answer_file), str(self._site), add_on.module, *add_on.libraries]
            print(json.dumps(request), file=self._loader.stdin, flush=True)
            exit_status = int(self._loader.stdout.readline())
            if not answer_file.exists():
                return LoaderAnswer("fails", f"the process ended with status {exit_status}")
        answer = json.loads(answer_file.read_text("utf-8"))
        import_error, errors = answer["import_error"], answer["load_errors"]
        if import_error and not add_on.libraries:
            return LoaderAnswer("fails", import_error)
        if not errors:
            return LoaderAnswer("loads", import_error)
        return LoaderAnswer("needs the system" if SYSTEM_LIBRARY.search(errors[0]) else "fails", errors[0])

    def _read_verdict(self, name: str) -> str:
        machine = load_machine(self._machine)
        environment = load_context(self._machine, machine, self._project.as_posix(), str(self._venv)).environment
        assert environment and environment.contents
        package = environment.contents.add_on(name)
        return package.verdict if package else "not an add-on"

    def _reported_rules(self) -> set[str]:
        command = [sys.executable, "-c", "from torchready.cli.main import run; run()", "check", "--format", "json"]
        options = ["--env", str(self._venv)]
        if self._machine.gpu:
            options += ["--gpu", GPU, "--driver", DRIVER]
        done = subprocess.run([*command, *options], cwd=self._project, capture_output=True)
        assert done.stdout, done.stderr
        findings = json.loads(done.stdout)["findings"]
        return {finding["rule"] for finding in findings if finding["severity"] in ("warning", "error")}


def site_packages(venv: Path) -> Path:
    return next(venv.glob("Lib/site-packages" if IS_WINDOWS else "lib/*/site-packages"))


def unpacked(work: Path, requirement: str) -> Path:
    """Return a folder into which pip has installed one wheel."""
    folder = work / "wheels" / requirement.replace("==", "-")
    if not folder.exists():
        with made_whole(folder) as unfinished:
            options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", unfinished]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, requirement], check=True)
    return folder


@contextmanager
def made_whole(folder: Path) -> Iterator[str]:
    """Give a path at which to make a folder, so that a later run never takes half of one for the whole."""
    unfinished = f"{folder}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    yield unfinished
    os.rename(unfinished, folder)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def start_loader(venv: Path, log: Path) -> subprocess.Popen[str]:
    python = venv / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
    command = [python, Path(__file__).with_name("load_add_on.py")]
    # onnxruntime would otherwise send telemetry when it is imported.
    environ = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    with log.open("w") as errors:
        loader = subprocess.Popen(command, env=environ, stdin=PIPE, stdout=PIPE, stderr=errors, text=True)
    assert loader.stdout and loader.stdout.readline(), f"see {log}"
    return loader


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("venvs", type=Path, nargs="+")
    parser.add_argument("--only", metavar="PACKAGE", action="append", help="try only this add-on; may be repeated")
    options = parser.parse_args()
    add_ons: tuple[AddOn, ...] = WINDOWS_ADD_ONS if IS_WINDOWS else LINUX_ADD_ONS
    if options.only:
        add_ons = tuple(add_on for add_on in add_ons if add_on.name in options.only)
    chosen = [(add_on, version) for add_on in add_ons for version in add_on.versions]

    print("| torch | Add-on | Loader | Verdict | Rules | Outcome | The loader's or the import's error |")
    print("|---|---|---|---|---|---|---|")
    outcomes: Counter[str] = Counter()
    for venv in options.venvs:
        with closing(Trial(options.work.resolve(), venv)) as trial:
            if trial.rules_for_torch_alone:
                print(f"torch {trial.torch} alone gets {sorted(trial.rules_for_torch_alone)}", file=sys.stderr)
            for add_on, version in chosen:
                pair = trial.pair_with(add_on, version)
                outcomes[pair.outcome] += 1
                print(pair, flush=True)
    print(f"\n{outcomes.total()} pairs")
    for outcome, count in outcomes.most_common():
        print(f"{count:4}  {outcome}")
    return 1 if "FALSE ALARM" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
