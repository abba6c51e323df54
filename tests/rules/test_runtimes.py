"""Packages with a CUDA of their own, judged by the matrix against torch, the driver and each other."""

import pytest

from tests.support.environments import write
from tests.support.sandbox import INDEX, LINUX, WINDOWS, machine
from tests.support.targets import ADA, MATRIX, target
from torchready.formats.machine_file import format_machine, parse_machine
from torchready.matrix.runtimes import runtimes_named
from torchready.model.errors import UserError
from torchready.model.machine import Machine
from torchready.resolve.demands import may_overlap
from torchready.resolve.runtimes import runtime_fit
from torchready.system.machine.libraries import system_runtimes

CONFLICT, DRIVER = "runtime-library-conflict", "driver-too-old"
DRIVER_535 = machine("linux", "A100", "535.161.08")
WHISPER = "torch==2.14.1\nfaster-whisper\n"
CUBLAS = 'nvidia-cublas-cu12; sys_platform == "linux"'
LLAMA_INDEX = "--extra-index-url https://abetlen.github.io/llama-cpp-python/whl"


def from_index(variant, release):
    return f"-f {INDEX}/{variant}/torch/\ntorch=={release}+{variant}\n"


def own_findings(sandbox):
    return [finding for finding in sandbox.check()["findings"] if finding["rule"] in (CONFLICT, DRIVER)]


# What is reported, and what the fix makes of it


@pytest.mark.parametrize(
    ("torch", "before", "advice", "after"),
    [
        ("2.14.1", "faster-whisper", "Add nvidia-cublas-cu12, and import torch", f"faster-whisper\n{CUBLAS}"),
        ("2.11.0", "ctranslate2", "Add nvidia-cublas-cu12", f"ctranslate2\n{CUBLAS}"),
        ("2.14.1", "ctranslate2==4.4.0", "and add nvidia-cublas-cu12", f"ctranslate2==4.9.5\n{CUBLAS}"),
        ("2.8.0", "ctranslate2>=4,<4.5", "Use ctranslate2>=4.6.3.", "ctranslate2>=4.6.3"),
        (
            "2.14.1",
            "xformers==0.0.35",
            "Add nvidia-cuda-runtime-cu12.",
            'xformers==0.0.35\nnvidia-cuda-runtime-cu12; sys_platform == "linux"',
        ),
        ("2.8.0", "onnxruntime-gpu", "Use onnxruntime-gpu<1.27.", "onnxruntime-gpu<1.27"),
        ("2.8.0", "onnxruntime-gpu>=1.20,<2", "Use onnxruntime-gpu>=1.20,<1.27.", "onnxruntime-gpu>=1.20,<1.27"),
        ("2.14.1", "cupy_cuda12x  # arrays", "Use cupy-cuda13x instead of cupy-cuda12x.", "cupy-cuda13x  # arrays"),
        ("2.14.1", "cupy-cuda12x[ctk]", "requires cuda-toolkit==12.*", "cupy-cuda13x[ctk]"),
        ("2.8.0", "bitsandbytes<0.44", "Use bitsandbytes>=0.45.3.", "bitsandbytes>=0.45.3"),
        ("2.14.1", "jax[cuda]", "Use jax[cuda13].", "jax[cuda13]"),
        ("2.8.0", "jax[cuda13]==0.8.0", "Use jax[cuda12]==0.8.0.", "jax[cuda12]==0.8.0"),
        ("2.8.0", "cupy-cuda13x\ncupy-cuda12x", "Leave cupy-cuda13x out.", "cupy-cuda12x"),
        (
            "2.14.1",
            "onnxruntime\nonnxruntime-gpu; sys_platform != 'darwin'",
            "Leave onnxruntime out.",
            "onnxruntime; sys_platform == \"darwin\"\nonnxruntime-gpu; sys_platform != 'darwin'",
        ),
        (
            "2.14.1",
            "faster-whisper\nnvidia-cublas-cu12\nnvidia-cudnn-cu12==9.*",
            "Remove nvidia-cudnn-cu12, as torch installs the versions that it needs.",
            "faster-whisper\nnvidia-cublas-cu12",
        ),
        (
            "2.8.0",
            "nvidia-cublas-cu12==12.4.5.8\nnvidia-cudnn-cu12==9.1.0.70\ntqdm",
            "Remove nvidia-cudnn-cu12",
            "tqdm",
        ),
    ],
)
def test_the_fix_is_what_the_message_advises(sandbox, torch, before, advice, after):
    installed = {"torch": {"2.8.0": "2.8.0+cu128", "2.11.0": "2.11.0+cu130", "2.14.1": "2.14.1+cu130"}[torch]}
    sandbox.given(f"torch=={torch}\n{before}\n", on=LINUX, installed=installed)
    [finding] = own_findings(sandbox)
    assert advice in finding["message"]
    assert sandbox.fix("--change-versions").text() == f"torch=={torch}\n{after}\n"
    assert sandbox.faults(fresh=True) == set()


def test_a_runtime_that_is_pulled_in_is_reported_on_the_line_that_brings_it(sandbox):
    [finding] = own_findings(sandbox.given(WHISPER, on=LINUX))
    assert (finding["rule"], finding["severity"], finding["line"]) == (CONFLICT, "warning", 2)
    assert (
        "which faster-whisper pulls in, needs CUDA 12, and torch 2.14.1 (cu130) includes CUDA 13" in finding["message"]
    )


def test_one_line_can_bring_two_faults(sandbox):
    findings = own_findings(sandbox.given(f"{WHISPER}onnxruntime-gpu\n", on=LINUX))
    assert sorted(finding["message"].split()[0] for finding in findings) == ["ctranslate2", "onnxruntime,"]


def test_a_dependent_that_caps_the_runtime_is_the_one_to_move(sandbox):
    sandbox.given("torch==2.8.0\ntorchaudio==2.8.0\nwhisperx==3.3.4\n", on=LINUX)
    assert "Use whisperx==3.5.0, so that ctranslate2>=4.6.3 can be installed." in sandbox.finding(CONFLICT)["message"]
    assert sandbox.fix("--change-versions").text().endswith("whisperx==3.5.0\n")
    assert (sandbox.predicted()["torch"], sandbox.faults()) == ("2.8.0+cu128", set())


@pytest.mark.parametrize(
    ("files", "on"),
    [
        ("torch==2.14.1\nonnxruntime-gpu==1.22.0\n", LINUX),
        ("torch==2.14.1\nbitsandbytes==0.45.2\n", LINUX),
        ("torch==2.14.1\ntensorflow[and-cuda]==2.20.0\n", LINUX),
        (from_index("cu130", "2.14.1") + "faster-whisper\n", WINDOWS),
    ],
)
def test_torch_moves_where_that_keeps_a_pin_or_nothing_else_helps(sandbox, files, on):
    assert "Move to torch 2.14.1+cu126" in sandbox.given(files, on=on).finding(CONFLICT)["message"]
    assert sandbox.fix().predicted()["torch"] == "2.14.1+cu126"
    assert sandbox.faults() == set()


def test_pins_on_nvidias_wheels_that_contradict_torchs(sandbox):
    sandbox.given("torch==2.8.0\ntensorflow[and-cuda]==2.18.0\n", on=LINUX)
    assert "requires nvidia-cudnn-cu12==9.3.0, and torch 2.8.0 (cu128) pins" in sandbox.finding(CONFLICT)["message"]
    assert "2.20" in sandbox.fix("--change-versions").text()
    assert sandbox.faults() == set()


def test_two_runtimes_overwrite_each_other_beside_a_torch_for_the_cpu(sandbox):
    sandbox.given(from_index("cpu", "2.14.1") + "jax[cuda13]\ntensorflow[and-cuda]\n", on=LINUX)
    assert "Use jax[cuda12]." in sandbox.finding(CONFLICT)["message"]


def test_an_extra_for_cuda_on_native_windows(sandbox):
    sandbox.given(from_index("cu126", "2.14.1") + "tensorflow[and-cuda]\n", on=WINDOWS)
    assert "WSL 2" in sandbox.finding(CONFLICT)["message"]


def test_an_index_says_which_cuda_llama_cpp_is_for(sandbox):
    files = f"{LLAMA_INDEX}/cu124\n" + from_index("cu130", "2.14.1") + "llama-cpp-python\n"
    assert "needs CUDA 12" in sandbox.given(files, on=LINUX).finding(CONFLICT)["message"]
    assert own_findings(sandbox.given(files.replace("cu124", "cu130"))) == []


# The driver


@pytest.mark.parametrize(
    ("line", "severity", "fixed"),
    [("cupy-cuda13x", "error", "cupy-cuda12x"), ("onnxruntime-gpu", "warning", "onnxruntime-gpu<1.27")],
)
def test_a_runtime_can_be_too_new_for_a_driver_that_runs_torch(sandbox, line, severity, fixed):
    [finding] = own_findings(sandbox.given(f"torch==2.8.0\n{line}\n", on=DRIVER_535))
    assert (finding["rule"], finding["severity"], finding["line"]) == (DRIVER, severity, 2)
    assert sandbox.fix("--change-versions").text() == f"torch==2.8.0\n{fixed}\n"


def test_no_index_is_advised_for_a_vllm_that_is_itself_too_new(sandbox):
    [finding] = own_findings(sandbox.given("vllm\n", on=DRIVER_535))
    assert "is itself built for CUDA 13" in finding["message"]
    assert "vllm 0.19.1" in finding["message"]


def test_a_package_that_the_advice_for_torch_leaves_alone_gets_its_own_finding(sandbox):
    of_torch, of_kernels = own_findings(sandbox.given("torch==2.11.0\nsglang-kernel==0.4.2\n", on=DRIVER_535))
    assert "sglang" not in of_torch["message"]
    assert (of_kernels["rule"], of_kernels["line"]) == (DRIVER, 2)


def test_a_runtime_is_compared_with_the_torch_that_must_come(sandbox):
    assert sandbox.given("torch\nfaster-whisper\n", on=DRIVER_535).faults() == {DRIVER}
    findings = own_findings(sandbox.given("torch\nonnxruntime-gpu\n"))
    assert [(finding["rule"], finding["line"]) for finding in findings] == [(DRIVER, 1), (DRIVER, 2)]


# What stays quiet


@pytest.mark.parametrize(
    ("files", "on"),
    [
        (WHISPER, machine("linux", gpu=None)),
        (WHISPER, LINUX | {"toolkit": "12.4"}),
        (WHISPER, LINUX | {"runtimes": ["CUDA 12"]}),
        (WHISPER, LINUX | {"arch": "aarch64"}),
        (f"{WHISPER}nvidia-cublas-cu12\n", LINUX),
        ("torch==2.8.0\nfaster-whisper\n", LINUX),
        ("torch==2.8.0\nctranslate2==4.4.0\n", LINUX | {"runtimes": ["cuDNN 8"]}),
        ("torch==2.14.1\njax\ntensorflow\nonnxruntime\n", LINUX),
        ("torch==2.14.1\njax[cuda13]\nonnxruntime-gpu\ncupy-cuda13x\nbitsandbytes\n", LINUX),
        ("torch==2.14.1\nspconv-cu126\ntensorrt-cu12\nllama-cpp-python\n", LINUX),
        ("torch==2.8.0\ntensorflow[and-cuda]\n", LINUX),
        ("torch==2.8.0\nnvidia-cudnn-cu12==9.10.2.21\nnvidia-nccl-cu12==2.27.3\n", LINUX),
        ("torch==2.8.0\nbitsandbytes==0.45.2\n", LINUX | {"env": {"BNB_CUDA_VERSION": "126"}}),
        ("--extra-index-url https://feed.example/simple\ntorch==2.8.0\nonnxruntime-gpu==1.18.0\n", LINUX),
        (f"--extra-index-url {INDEX}/cu130\ntorch==2.14.1\nxformers==0.0.35\n", LINUX),
        (from_index("cpu", "2.14.1") + "faster-whisper\nonnxruntime-gpu\n", LINUX),
        (from_index("cu126", "2.14.1") + "faster-whisper\nnvidia-cudnn-cu11\n", WINDOWS),
    ],
)
def test_a_runtime_that_has_its_libraries_or_needs_none(sandbox, files, on):
    assert own_findings(sandbox.given(files, on=on)) == []


@pytest.mark.parametrize(
    "commands",
    [
        "pip install nvidia-cublas-cu12\npip install torch==2.14.1 faster-whisper",
        "pip install -r requirements.txt\npip install nvidia-cublas-cu12",
    ],
)
def test_another_command_may_supply_the_library(sandbox, commands):
    files = {"README.md": f"```\n{commands}\n```\n", "requirements.txt": WHISPER}
    assert own_findings(sandbox.given(files, on=LINUX)) == []


@pytest.mark.parametrize(
    ("image", "is_reported"),
    [
        ("python:3.12", True),
        ("nvidia/cuda:12.8.1-base-ubuntu24.04", True),
        ("nvidia/cuda:13.0.1-runtime-ubuntu24.04", True),
        ("nvidia/cuda:12.8.1-runtime-ubuntu24.04", False),
        ("python:3.12\nRUN apt-get install -y libcublas-12-8", False),
        ("registry.example/team/base:1", False),
    ],
)
def test_an_image_is_judged_by_its_own_libraries(sandbox, image, is_reported):
    dockerfile = f"FROM {image}\nRUN pip install torch==2.14.1 faster-whisper\n"
    sandbox.given({"Dockerfile": dockerfile}, on=LINUX | {"toolkit": "12.4"})
    assert (CONFLICT in sandbox.faults()) == is_reported


@pytest.mark.parametrize(("library", "is_reported"), [("ffmpeg", True), ("libcublas=12", False)])
def test_conda_may_supply_the_library(sandbox, library, is_reported):
    conda = f"channels: [conda-forge]\ndependencies:\n  - python=3.12\n  - {library}\n  - pip:\n"
    sandbox.given({"environment.yml": f"{conda}    - torch==2.14.1\n    - faster-whisper\n"}, on=LINUX)
    assert (CONFLICT in sandbox.faults()) == is_reported


# Each format


PROJECT = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.11"\n'
POETRY = '[tool.poetry]\nname = "demo"\n\n[tool.poetry.dependencies]\npython = "^3.11"\ntorch = "2.14.1"\n'
PIPFILE = '[packages]\ntorch = "==2.14.1"\n'
AS_TABLE = 'nvidia-cublas-cu12 = { version = "*", markers = "sys_platform == \'linux\'" }\n'


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "pyproject.toml",
            PROJECT + 'dependencies = ["torch==2.14.1", "faster-whisper"]\n',
            PROJECT
            + 'dependencies = ["torch==2.14.1", "nvidia-cublas-cu12; sys_platform == \'linux\'", "faster-whisper"]\n',
        ),
        ("pyproject.toml", POETRY + 'faster-whisper = "^1.2"\n', POETRY + AS_TABLE + 'faster-whisper = "^1.2"\n'),
        ("pyproject.toml", POETRY + 'cupy-cuda12x = "*"\n', POETRY + 'cupy-cuda13x = "*"\n'),
        (
            "pyproject.toml",
            POETRY + 'jax = { version = "^0.8", extras = ["cuda12"] }\n',
            POETRY + 'jax = { version = "^0.8", extras = ["cuda13"] }\n',
        ),
        ("Pipfile", PIPFILE + 'faster-whisper = "*"\n', PIPFILE + AS_TABLE + 'faster-whisper = "*"\n'),
        ("Pipfile", PIPFILE + 'onnxruntime = "*"\nonnxruntime-gpu = "*"\n', PIPFILE + 'onnxruntime-gpu = "*"\n'),
        (
            "setup.cfg",
            "[options]\ninstall_requires =\n    torch==2.14.1\n    faster-whisper\n",
            f"[options]\ninstall_requires =\n    torch==2.14.1\n    faster-whisper\n    {CUBLAS}\n",
        ),
        (
            "Dockerfile",
            'FROM python:3.12\nRUN pip install torch==2.14.1 faster-whisper "jax[cuda12]"\n',
            'FROM python:3.12\nRUN pip install torch==2.14.1 faster-whisper nvidia-cublas-cu12 "jax[cuda13]"\n',
        ),
        (
            "requirements.txt",
            "torch==2.14.1\r\nfaster-whisper; python_version >= '3.10'  # speech\r\n",
            "torch==2.14.1\r\nfaster-whisper; python_version >= '3.10'  # speech\r\n"
            'nvidia-cublas-cu12; python_version >= "3.10" and sys_platform == "linux"\r\n',
        ),
    ],
)
def test_the_cure_is_written_in_the_files_own_form(sandbox, name, before, after):
    assert sandbox.given({name: before}, on=LINUX).fix().text(name) == after
    assert sandbox.faults() == set()


def test_uv_can_leave_out_a_package_that_another_requires(sandbox):
    dependencies = 'dependencies = ["torch==2.8.0", "faster-whisper", "onnxruntime-gpu<1.27"]\n'
    sandbox.given({"pyproject.toml": f"{PROJECT}{dependencies}\n[tool.uv]\npackage = false\n"}, on=LINUX).fix()
    assert sandbox.text("pyproject.toml").endswith(
        "override-dependencies = [\"onnxruntime; sys_platform == 'never'\"]\n"
    )
    assert sandbox.faults() == set()


# An environment with no binaries to read


@pytest.mark.parametrize(
    ("installed", "advice"),
    [
        ({"torch": "2.14.1+cu130", "ctranslate2": "4.9.5"}, "`torchready install` to add nvidia-cublas-cu12"),
        (
            {"torch": "2.8.0+cu128", "onnxruntime-gpu": "1.32.0"},
            "`torchready install` to get onnxruntime-gpu>=1.19,<1.27",
        ),
        ({"torch": "2.8.0+cu128", "ctranslate2": "4.4.0"}, "`torchready install` to get ctranslate2>=4.6.3"),
        ({"torch": "2.8.0+cu128", "ctranslate2": "4.4.0", "whisperx": "3.3.4"}, "Use whisperx>=3.5.0"),
        ({"torch": "2.8.0+cu128", "bitsandbytes": "0.45.2"}, "`torchready install` to get bitsandbytes>=0.45.3"),
        ({"torch": "2.14.1+cu130", "ctranslate2": "4.9.5", "nvidia-cublas-cu12": "12.9.1.4"}, None),
        ({"torch": "2.14.0+cu126", "vllm": "0.35.0+cu129"}, None),
    ],
)
def test_metadata_alone_gets_the_same_advice(sandbox, installed, advice):
    messages = [finding["message"] for finding in own_findings(sandbox.given({}, on=LINUX, installed=installed))]
    assert [advice in message for message in messages] == ([True] if advice else [])


def test_a_fault_of_both_the_files_and_the_environment_is_reported_once(sandbox):
    sandbox.given(
        WHISPER, on=LINUX, installed={"torch": "2.14.1+cu130", "faster-whisper": "1.2.1", "ctranslate2": "4.9.5"}
    )
    [finding] = own_findings(sandbox)
    assert (finding["line"], finding["severity"]) == (2, "warning")


def test_two_packages_with_the_same_files_in_both_are_reported_once(sandbox):
    installed = {"torch": "2.14.1+cu130", "onnxruntime": "1.32.0", "onnxruntime-gpu": "1.32.0"}
    sandbox.given("torch==2.14.1\nonnxruntime\nonnxruntime-gpu\n", on=LINUX, installed=installed)
    assert [finding["line"] for finding in own_findings(sandbox)] == [2]


# The table, and the machine's own libraries


@pytest.mark.parametrize(
    ("name", "release", "extras", "torch", "variant", "fit"),
    [
        ("ctranslate2", "4.9.5", (), "2.8.0", "cu128", "fits"),
        ("ctranslate2", "4.9.5", (), "2.14.1", "cu130", "needs-library"),
        ("ctranslate2", "4.9.5", (), "2.9.1", "cu130", "clashes"),
        ("ctranslate2", "4.4.0", (), "2.3.1", "cu121", "fits"),
        ("vllm", "0.20.0", (), "2.11.0", "cu128", "clashes"),
        ("jax", "0.8.0", ("cuda",), "2.14.1", "cu130", "clashes"),
        ("jax", "0.8.0", (), "2.14.1", "cu130", "fits"),
        ("torchao", "0.18.0", (), "2.8.0", "cu128", "fits"),
        ("xformers", "0.0.35", (), "2.10.0", "cu130", "fits"),
    ],
)
def test_what_the_solver_is_told(name, release, extras, torch, variant, fit):
    assert runtime_fit(name, release, extras, variant, torch, target(ADA), MATRIX) == fit


def test_no_release_has_two_rows():
    for name in {row["name"] for row in MATRIX.data("libraries")["runtimes"]}:
        rows = runtimes_named(name, MATRIX)
        assert MATRIX.packages.has_gpu_code(name)
        for first, second in ((first, second) for index, first in enumerate(rows) for second in rows[index + 1 :]):
            is_same_kind = first.index_address == second.index_address and first.applies_with(second.extras.split())
            assert not (is_same_kind and may_overlap((first.build.specifier, second.build.specifier)))


def test_the_machines_own_libraries_are_found_and_kept_in_its_file(tmp_path):
    write(tmp_path / "etc/ld.so.cache", "\0libcudnn.so.9\0/usr/lib/libcudnn_ops_infer.so.8\0")
    write(tmp_path / "usr/local/cuda-12.4/lib64/libcublas.so.12", "")
    write(tmp_path / "own/libcublas.so.11", "")
    write(tmp_path / "toolkit/bin/x64/cublas64_13.dll", "")
    found = system_runtimes("linux", {"LD_LIBRARY_PATH": f"{tmp_path}/own"}, str(tmp_path))
    assert found == ("CUDA 11", "CUDA 12", "cuDNN 8")
    assert system_runtimes("windows", {"CUDA_PATH": f"{tmp_path}/toolkit"}) == ("CUDA 13",)
    assert parse_machine(format_machine(Machine("linux", runtimes=found)), "machine.toml").runtimes == found
    with pytest.raises(UserError, match="runtimes"):
        parse_machine('os = "linux"\nruntimes = [12]\n', "machine.toml")


def test_a_package_and_its_part_for_one_cuda_give_one_finding(sandbox):
    [finding] = own_findings(sandbox.given("torch==2.8.0\ntensorrt\n", on=DRIVER_535))
    assert finding["message"].endswith("Use tensorrt-cu12 instead of tensorrt.")
