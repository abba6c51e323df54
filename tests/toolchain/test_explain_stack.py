"""`explain --error` on the errors of add-ons and runtimes: what it blames, and that its advice suits the machine."""

import re
import textwrap

import pytest

from tests.support.error_samples import SAMPLES
from tests.toolchain.test_explain import explain
from torchready.model.error_text import readings

SITE = "/v/lib/python3.11/site-packages"
UNDEFINED = "undefined symbol: _ZN3c104cuda9SetDeviceEi"
NO_TORCH = "ModuleNotFoundError: No module named 'torch'"
NO_GPU_SUPPORT = "RuntimeError: Not compiled with CUDA support"
MAC = {"os": "macos", "arch": "arm64", "gpus": [], "driver": "none"}
WINDOWS = {"os": "windows", "driver": "581.57"}


def frames(*paths: str, function: str = "run") -> str:
    lines = [f'  File "{path}", line 3, in {function}\n    call()\n' for path in paths]
    return "Traceback (most recent call last):\n" + "".join(lines)


def answer(project, text: str) -> str:
    code, output = explain(project, text)
    assert code == 0, output
    return " ".join(output.split())


def next_step(project, text: str) -> str:
    return answer(project, text).rpartition("Next: ")[2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            frames("/app/serve.py") + "AttributeError: module 'torchaudio' has no attribute 'list_audio_backends'",
            r"removed in torchaudio 2\.9.*project's own code uses it, in serve\.py",
        ),
        ("MMCV==2.2.0 is used but incompatible. Please install mmcv>=2.0.0rc4, <2.2.0.", r"^mmdet.*below 2\.2\.0"),
        ("Could not load library libcudnn_ops_infer.so.8. Error: libcudnn_ops_infer.so.8: cannot", "cuDNN 8.*ctrans"),
        (f"{NO_TORCH}\nERROR: Failed to build 'torch-scatter' when getting", "no wheel of torch-scatter.*isolated"),
        ("Cannot find DGL C++ graphbolt library at /v/libgraphbolt_pytorch_2.5.1.dylib", r"not built for .*2\.5\.1"),
        ("ImportError: libamdhip64.so: cannot enable executable stack as shared object requires", r"ROCm.*2\.41"),
        ("ImportError: libcudss.so.0: cannot open shared object file", "Jetson.*cuDSS"),
        ("RuntimeError: The MPS backend is supported on MacOS 12.3+.", r"macOS 13 from torch 2\.5"),
        ("AttributeError: Can't get local object 'main.<locals>.reseed'", "reseed.*pickled.*worker"),
    ],
)
@pytest.mark.parametrize("machine", [{}, WINDOWS], ids=["linux", "windows"])
def test_the_cause_is_named_on_any_machine(project, machine, text, words):
    assert re.search(words, answer(project.on(**machine), text))


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        (f"{SITE}/vllm/_C.abi3.so: {UNDEFINED}", "vllm"),
        (f"/srv/checkout/detectron2/_C.cpython-311-x86_64-linux-gnu.so: {UNDEFINED}", "detectron2"),
        (f"{SITE}/selective_scan_cuda.cpython-311-x86_64-linux-gnu.so: {UNDEFINED}", "mamba-ssm"),
        (f"with ImportError('{SITE}/some_kernels/_ops.so: {UNDEFINED}')", "some-kernels"),
        (f"{SITE}/simple_knn-0.0.0-py3.11-linux-x86_64.egg/simple_knn/_C.so: {UNDEFINED}", "simple-knn"),
        (frames(f"{SITE}/torch_sparse/matmul.py", f"{SITE}/torch/_ops.py") + NO_GPU_SUPPORT, "torch-sparse"),
        (frames("/src/pytorch3d/pytorch3d/ops/knn.py") + NO_GPU_SUPPORT, "pytorch3d"),
        (
            frames(f"{SITE}/torch/_ops.py")
            + "OSError: libtorch_cuda.so: cannot open shared object file\n"
            + "The above exception was the direct cause of the following exception:\n"
            + frames(f"{SITE}/torchaudio/utils.py", f"{SITE}/torch/_ops.py"),
            "torchaudio",
        ),
        (frames("/srv/vllm/serve.py") + NO_GPU_SUPPORT, "A compiled package"),
        (
            frames(f"{SITE}/vllm/cuda.py", "/usr/lib/python3.11/ctypes/__init__.py")
            + "OSError: libcudart.so.13: cannot open shared object file",
            "vllm",
        ),
        (
            frames(f"{SITE}/torchao/a.py", f"{SITE}/torch/__init__.py") + "module 'torch' has no attribute 'int1'",
            "torchao",
        ),
    ],
)
def test_the_package_at_fault_is_read_from_the_text(project, text, culprit):
    assert answer(project, text).startswith(f"{culprit} ")


def test_torch_is_blamed_while_it_is_being_imported(project):
    text = frames(f"{SITE}/vllm/__init__.py", f"{SITE}/torch/__init__.py", function="<module>")
    output = answer(project, text + "ImportError: libcudnn.so.9: cannot open shared object file")
    assert "vllm" not in output and "`torchready install`" in output


def test_the_installed_package_is_named_of_those_with_one_module(project):
    project.having({"torch": "2.1.2+cu121", "mmcv-full": "1.7.2"})
    assert answer(project, "nms_impl: implementation for device cuda:0 not found").startswith("mmcv-full 1.7.2 ")


@pytest.mark.parametrize(
    "text",
    [
        f"Collecting numpy\nCollecting flash_attn==2.8.3\n  Getting requirements to build wheel ... error\n{NO_TORCH}",
        f"× Failed to build `flash-attn==2.8.3`\n  ├─▶ The build backend returned an error\n{NO_TORCH}",  # noqa: RUF001
        f"{NO_TORCH}\nhint: This error likely indicates that `flash-attn@2.8.3` lacks it as a build dependency",
        f"Backend subprocess exited\n{NO_TORCH}\nis likely not a problem with poetry but with flash-attn (2.8.3)",
    ],
)
def test_an_isolated_build_is_not_told_to_install_torch(project, text):
    project.having({"torch": "2.8.0+cu128"})
    assert "no wheel of flash-attn" in answer(project, text)
    assert re.search(r"pip install https://\S+cu12torch2\.8cxx11abiTRUE-cp311", next_step(project, text))


def test_the_advice_is_that_of_the_finding_for_the_same_package(project):
    project.requiring("torch==2.8.0", "flash-attn", "torch-scatter")
    step = next_step(project, f"{NO_TORCH}\nERROR: Failed to build 'torch-scatter' when getting requirements")
    messages = [finding["message"] for finding in project.findings() if finding["rule"] == "extension-needs-wheel"]
    assert [message.split()[0] for message in messages if message.endswith(step)] == ["torch-scatter"]


def test_a_missing_torch_is_laid_on_a_failing_build_unless_a_script_asked_for_it(project):
    project.requiring("torch==2.8.0", "flash-attn")
    assert "the build of flash-attn" in answer(project, NO_TORCH)
    assert "flash-attn" not in answer(project, frames("/app/flash_attn_demo.py") + NO_TORCH)


def test_a_dll_of_any_other_package_is_not_laid_on_torch(project):
    text = frames("C:/torch/Lib/site-packages/groundingdino/a.py") + "ImportError: DLL load failed while importing _C"
    assert answer(project.on(**WINDOWS), text).startswith("groundingdino ")


def test_a_wheel_is_advised_only_where_there_is_one(project):
    text = frames(f"{SITE}/torch_scatter/scatter.py") + NO_GPU_SUPPORT
    project.having({"torch": "2.8.0+cu128", "torch-scatter": "2.1.2"})
    assert "torch-scatter==2.1.2 -f https://data.pyg.org/whl/torch-2.8.0+cu128.html" in next_step(project, text)


def test_windows_is_not_sent_to_a_linux_wheel(project):
    project.on(**WINDOWS).having({"torch": "2.8.0+cu128"})
    assert "linux_x86_64" not in next_step(project, "No module named 'flash_attn'")
    assert "triton-windows==3.4.*" in next_step(project, "No module named 'triton'")
    assert "WSL" in next_step(project, "No matching distribution found for vllm")


@pytest.mark.parametrize(
    ("packages", "text", "advice"),
    [
        ({"torch": "2.14.1+cu130"}, "Library libcublas.so.12 is not found or cannot be loaded", "nvidia-cublas-cu12"),
        ({"torch": "2.8.0+cu128"}, "Library libcublas.so.12 is not found or cannot be loaded", "Import torch before"),
        ({"torch": "2.8.0+cu128", "ctranslate2": "4.4.0"}, "Could not load library libcudnn_ops_infer.so.8", ">=4."),
        ({"torch": "2.8.0+cu128"}, "CuPy failed to load libnvrtc.so.13: cannot open shared object", "cupy-cuda12x"),
    ],
)
def test_a_runtime_gets_the_cure_for_this_torch(project, packages, text, advice):
    project.having(packages)
    assert advice in next_step(project, text)


def test_a_mac_is_never_advised_cuda(project):
    project.on(**MAC).having({"torch": "2.8.0"})
    for name, text in SAMPLES:
        output = answer(project, text)
        if "This error comes from" not in output:
            step = output.rpartition("Next: ")[2]
            assert not re.search(r"toolkit|driver|nvidia-smi|CUDA_HOME|CUDA build|/whl/cu|--gpus all", step), name


@pytest.mark.parametrize("name", ["ptx-too-new", "driver-too-old", "driver-too-old-for-package"])
def test_no_driver_is_advised_past_a_cards_last_branch(project, name):
    step = next_step(project.on(gpus=["Tesla K80"], driver="470.256.02"), dict(SAMPLES)[name])
    assert "version 470" in step and "pdate" not in step


def test_another_systems_error_is_not_mixed_with_this_machine(project):
    project.having({"torch": "2.8.0+cu128"})
    output = answer(project, dict(SAMPLES)["dll-initialisation"])
    assert "comes from Windows" in output and "2.8.0" not in output


def test_a_removed_name_in_another_package_is_not_laid_on_the_usual_one(project):
    project.having({"torch": "2.9.0+cu128", "torchaudio": "2.9.0+cu128", "pyannote-audio": "3.4.0", "df": "1.0"})
    error = "AttributeError: module 'torchaudio' has no attribute 'AudioMetaData'"
    assert answer(project, frames(f"{SITE}/pyannote/audio/io.py") + error).startswith("pyannote-audio 3.4.0")
    output = answer(project, frames(f"{SITE}/df/io.py") + error)
    assert "It is used by df 1.0" in output and "pyannote" not in output


def test_a_warning_does_not_hide_the_error(project):
    warning = "UserWarning: Failed to load image Python extension: image.so: undefined symbol: _ZN3c1017Register\n"
    assert "too little free memory" in answer(project, warning + "torch.OutOfMemoryError: CUDA out of memory")
    assert "may have another cause: KeyError: 'a'" in answer(project, warning + "KeyError: 'a'")


def test_a_warning_explains_its_symptom(project):
    text = f"WARNING Failed with ImportError('{SITE}/vllm/_C.so: {UNDEFINED}')\n" + dict(SAMPLES)["operator-missing"]
    output = answer(project, text)
    assert output.startswith("vllm was built for another") and "another cause" not in output


def test_the_steps_of_a_long_log_are_not_all_searched():
    log = "".join(f"step {step} loss 0.{step}\n" for step in range(100_000))
    assert len(readings(log)[0].flat) < 5_000


CHAIN = ("/app/train.py", f"{SITE}/torch_scatter/scatter.py", f"{SITE}/torch/_ops.py")
PLAIN = frames(*CHAIN) + NO_GPU_SUPPORT


def prefixed(prefix: str) -> str:
    return textwrap.indent(PLAIN.replace("with CUDA", "with\nCUDA").replace(", line", ",\nline"), prefix)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(SITE, "C:/Users/A B/v/Lib/site-packages").replace("/", "\\"),
        PLAIN.replace("torch_scatter", "\x1b[1;32mtorch_scatter\x1b[0m"),
        "".join(f"File {path}:3, in run(x)\n----> 3 call()\n" for path in CHAIN) + NO_GPU_SUPPORT,
        "".join(f"{path} in run(x)\n----> 3 call()\n" for path in CHAIN) + NO_GPU_SUPPORT,
        "".join(f"│ {path}:3 in │\n│ run │\n" for path in CHAIN) + NO_GPU_SUPPORT,
        prefixed("[rank0]: "),
        prefixed("(EngineCore_DP0 pid=3977) ERROR 10-15 09:11:17 [core.py:866] "),
        prefixed("api-1  | 2026-04-28T09:45:21.513Z "),
        prefixed("#12 3.456 "),
        prefixed("E   "),
        "\n".join(line[at : at + 47] for line in PLAIN.splitlines() for at in range(0, len(line), 47)),
        PLAIN + "\nDuring handling of the above exception:\n" + frames(f"{SITE}/lightning/a.py") + "RuntimeError: no",
        "step 1 loss 0.5\n" * 20_000 + PLAIN + "\nstep 2" * 20_000,
    ],
    ids=lambda text: str(len(text)),
)
def test_every_way_of_pasting_gives_the_same_answer(project, text):
    assert answer(project, text) == answer(project, PLAIN)
