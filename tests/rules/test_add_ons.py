"""The verdicts on add-ons that need no binaries: labels, pages, builds from source and systems."""

import subprocess
import sys

import pytest

from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, WINDOWS, machine, write_machine

MISMATCH, NEEDS_WHEEL, PLATFORM = "extension-mismatch", "extension-needs-wheel", "platform-unsupported-package"
TOOLKIT = machine("linux", driver="580.95.05", toolkit="12.8")
FLASH = "https://github.com/Dao-AILab/flash-attention/releases/download/v2.8.3/flash_attn-2.8.3"
FLASH_28 = f"{FLASH}+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl"
IMPORTS_TORCH = "import torch\nfrom setuptools import setup\n\nsetup(name='ops')\n"


def pyg(torch):
    return f"https://data.pyg.org/whl/torch-{torch}.html"


def wheel(name, label, tags="cp312-cp312-linux_x86_64"):
    return f"https://example.org/{name}-1.0%2B{label}-{tags}.whl"


def readme(*commands):
    return "```\n" + "".join(f"{command}\n" for command in commands) + "```\n"


def uv_project(dependency, settings=""):
    head = f'[project]\nname = "demo"\nversion = "1"\ndependencies = ["torch==2.8.0", "{dependency}"]\n'
    return {"pyproject.toml": f"{head}\n[tool.uv]\n{settings}\n"}


def found(sandbox, rule):
    return [finding for finding in sandbox.check()["findings"] if finding["rule"] == rule]


def only(sandbox, rule):
    [finding] = found(sandbox, rule)
    return finding


# Labels, URLs and pages


@pytest.mark.parametrize(
    ("lines", "built_for", "advice"),
    [
        (f"-f {pyg('2.4.0+cu121')}\ntorch==2.8.0\ntorch-scatter", "torch 2.4", pyg("2.8.0+cu128")),
        (f"-f {pyg('2.4.0%2Bcu118')}\ntorch==2.4.1\npyg-lib", "CUDA 11.8", pyg("2.4.0+cu121")),
        (f"-f {pyg('2.4.0+cpu')}\ntorch==2.4.1\ntorch-sparse", "the CPU", pyg("2.4.0+cu121")),
        (f"-f {pyg('2.4.0+cu121')}\ntorch\ntorch-scatter", "torch 2.4", "Move to torch 2.12"),
        (
            "-f https://download.openmmlab.com/mmcv/dist/cu121/torch2.2/index.html\ntorch==2.3.1\nmmcv==2.2.0",
            "torch 2.2",
            "cu121/torch2.3/index.html",
        ),
        ("-f https://whl.natten.org\ntorch==2.10.0\nnatten==0.21.5+torch290cu128", "torch 2.9", "+torch2100cu128"),
        (f"torch==2.9.1\n{FLASH_28}", "torch 2.8", FLASH_28.replace("torch2.8", "torch2.9")),
        (f"torch==2.8.0\n{wheel('unheard_of', 'pt24cu121')}", "torch 2.4", "built for torch 2.8.0"),
        (
            f"torch==2.5.1\n{wheel('unheard_of', 'cu12torch2.5cxx11abiTRUE')}",
            "the C++11 binary interface",
            "built for torch 2.5.1",
        ),
        (f"torch==2.12.0\n{wheel('unheard_of', 'cu.11.8.torch.2.12')}", "CUDA 11.8", "built for torch 2.12.0"),
        (f"--extra-index-url {INDEX}/cu126\ntorch==2.6.0+cu126\nvllm==0.8.2", "the old C++ binary interface", "cu124"),
        ("-f https://data.dgl.ai/wheels/cu121/repo.html\ntorch==2.5.1\ndgl", "torch 2.0 to 2.2.1", "has a wheel"),
        ("torch==2.5.1\ndgl==2.1.0", "torch 2.0 to 2.2.1", "for which dgl has a wheel"),
    ],
)
def test_a_wheel_for_another_torch_is_reported(sandbox, lines, built_for, advice):
    message = only(sandbox.given(lines, LINUX), MISMATCH)["message"]
    assert f"is built for {built_for}" in message
    assert advice in message


@pytest.mark.parametrize(
    ("lines", "on"),
    [
        (f"-f {pyg('2.4.0+cu121')}\ntorch==2.4.1\ntorch-scatter", LINUX),
        (f"-f {pyg('2.8.0+cu126')}\ntorch==2.8.0\ntorch-scatter", BLACKWELL),
        (f"-f {pyg('2.8.0+cpu')}\ntorch==2.8.0\ntorch-scatter", MAC),
        (f"-f {pyg('2.4.0+cu121')}\ntorch==2.8.0\ntorch-geometric", LINUX),
        (f"-f {pyg('2.14.0+cu130')}\ntorch==2.14.0\npyg-lib", LINUX),
        (f"torch==2.8.0\n{FLASH_28}", LINUX),
        (f"torch==2.8.0\n{FLASH_28.replace('TRUE', 'FALSE')}", LINUX),
        (f"torch==2.11.0\n{FLASH}+cu13torch2.10cxx11abiTRUE-cp312-cp312-linux_x86_64.whl", LINUX),
        (f"torch==2.12.0\n{wheel('unheard_of', 'cu12torch2.12')}", TOOLKIT),
        (f"torch==2.10.0\n{wheel('sageattention', 'cu128torch2.9.0andhigher')}", LINUX),
        (f"torch==2.8.0\n{wheel('unheard_of', 'cu118')}", LINUX),
        (f"torch==2.8.0\n{FLASH_28} ; sys_platform == 'linux'", MAC),
        ("torch==2.8.0\nsageattention\ngsplat\nmmcv==1.7.2\nnunchaku==0.16.1", LINUX),
        ("--extra-index-url https://example.org/simple\ntorch==2.8.0\ndetectron2", LINUX),
        ("-f https://example.org/wheels.html\ntorch==2.8.0\nflash-attn", LINUX),
        ("torch==2.6.0\nvllm==0.8.2", LINUX),
        ("torch==2.2.1\nnumpy<2\ndgl==2.1.0", LINUX),
    ],
)
def test_a_set_up_that_works_is_quiet(sandbox, lines, on):
    assert not sandbox.given(lines, on).faults() & {MISMATCH, NEEDS_WHEEL, PLATFORM, "toolkit-missing"}


def test_a_wrong_page_is_one_finding_for_all_its_packages(sandbox):
    sandbox.given(f"-f {pyg('2.4.0+cu121')}\ntorch==2.8.0\ntorch-scatter\ntorch-sparse", LINUX)
    assert "torch-scatter and torch-sparse" in only(sandbox, MISMATCH)["message"]


def test_a_wheel_whose_cuda_is_older_than_the_gpu(sandbox):
    sandbox.given(f"torch==2.8.0\n{wheel('sageattention', 'cu126torch2.8.0')}", BLACKWELL)
    assert "no code for the architecture of your RTX 5090" in only(sandbox, MISMATCH)["message"]


@pytest.mark.parametrize(
    ("url", "words"),
    [(FLASH_28.replace("312", "310"), "Python 3.10"), (FLASH_28.replace("linux_x86_64", "win_amd64"), "win_amd64")],
)
def test_a_wheel_that_the_installer_refuses(sandbox, url, words):
    finding = only(sandbox.given(f"torch==2.8.0\n{url}", LINUX), MISMATCH)
    assert finding["severity"] == "error"
    assert f"built for {words}" in finding["message"]
    assert finding["message"].endswith(FLASH_28)


def test_a_torch_that_must_change_is_not_compared_with_its_page(sandbox):
    sandbox.given(f"-f {pyg('2.8.0+cu128')}\ntorch==2.8.0\ntorch-scatter", WINDOWS)
    assert sandbox.faults() == {"cpu-only-build"}


@pytest.mark.parametrize(("triton", "faults"), [("3.2.0.post21", set()), ("3.4.0.post20", {MISMATCH})])
def test_triton_for_windows_goes_with_one_torch(sandbox, triton, faults):
    lines = f"--extra-index-url {INDEX}/cu126\ntorch==2.6.0+cu126\ntriton-windows=={triton}"
    assert sandbox.given(lines, WINDOWS).faults() == faults


@pytest.mark.parametrize(("index", "count"), [("", 1), (f"--extra-index-url {INDEX}/cu130\n", 0)])
def test_xformers_needs_the_real_mslk(sandbox, index, count):
    sandbox.given(f"{index}torch==2.14.1\nxformers==0.0.36", LINUX)
    assert ["mslk" in finding["message"] for finding in found(sandbox, MISMATCH)] == [True] * count


@pytest.mark.parametrize("name", ["README.md", "install.sh"])
def test_a_command_for_an_add_on_meets_the_torch_of_the_one_before(sandbox, name):
    commands = readme("pip install torch==2.8.0", f"pip install torch-scatter -f {pyg('2.4.0+cu121')}")
    assert sandbox.given({name: commands.replace("```\n", "")}, LINUX).faults() == {MISMATCH}


def test_a_readme_with_a_page_for_each_torch_is_quiet(sandbox):
    commands = [
        command
        for torch, page in (("2.4.1", "2.4.0+cu121"), ("2.8.0", "2.8.0+cu128"))
        for command in (f"pip install torch=={torch}", f"pip install torch-scatter -f {pyg(page)}")
    ]
    assert sandbox.given({"README.md": readme(*commands)}, LINUX).faults() == set()


# Environments whose binaries show nothing


@pytest.mark.parametrize(
    ("installed", "severity"),
    [
        ({"torch": "2.5.1+cu124", "dgl": "2.1.0"}, "error"),
        ({"torch": "2.2.1+cu121", "dgl": "2.1.0"}, None),
        ({"torch": "2.5.1+cu124", "dgl": "1.1.3"}, None),
        ({"torch": "2.6.0+cu126", "vllm": "0.8.2"}, "warning"),
        ({"torch": "2.6.0+cu126", "vllm": "0.8.2+cu126"}, None),
        ({"torch": "2.8.0+cu128", "pyg-lib": "0.4.0+pt24cu121"}, "warning"),
        ({"torch": "2.8.0+cu128", "pyg-lib": "0.5.0+pt28cu128"}, None),
        ({"torch": "2.14.1+cu130", "xformers": "0.0.36", "mslk": "0.0.0"}, "warning"),
        ({"torch": "2.14.1+cu130", "xformers": "0.0.36", "mslk": "1.3.0+cu130"}, None),
    ],
)
def test_an_installed_add_on_is_judged_by_its_version(sandbox, installed, severity):
    assert sandbox.given({}, LINUX, installed).findings().get(MISMATCH) == severity


@pytest.mark.parametrize(("add_on", "severity"), [({}, None), ({"pyg-lib": "0.4.0+pt24cu121"}, "info")])
def test_a_page_is_compared_with_the_torch_that_stays_installed(sandbox, add_on, severity):
    sandbox.given(f"-f {pyg('2.4.0+cu121')}\ntorch\npyg-lib", LINUX, {"torch": "2.4.1+cu121", **add_on})
    assert sandbox.findings().get(MISMATCH) == severity


def test_a_working_torch_does_not_excuse_an_add_on_that_is_still_to_come(sandbox):
    sandbox.given(f"-f {pyg('2.4.0+cu121')}\ntorch==2.8.0\npyg-lib", LINUX, {"torch": "2.8.0+cu128"})
    assert sandbox.faults() == {MISMATCH}


# Builds from source


@pytest.mark.parametrize(
    ("lines", "severity", "fact", "advice"),
    [
        ("torch==2.8.0\nflash-attn==2.8.3", "error", "No module named 'torch'", FLASH_28),
        ("torch==2.8.0\ntorch-scatter", "error", "No module named 'torch'", f"-f {pyg('2.8.0+cu128')}"),
        (
            "torch==2.6.0\ngrouped-gemm==0.1.6",
            "warning",
            "with torch 2.16.0",
            "--no-build-isolation grouped-gemm==0.1.6",
        ),
        ("torch==2.8.0\ncausal-conv1d==1.6.1", "warning", "with torch 2.16.0", "causal_conv1d-1.6.1+cu12torch2.8"),
        ("torch==2.3.1\nmmcv==2.2.0", "warning", "leave out its compiled parts", "cu121/torch2.3/index.html"),
        (
            "torch==2.8.0\ngit+https://github.com/facebookresearch/detectron2.git",
            "warning",
            "repository",
            "isolation git+",
        ),
        (
            "torch==2.8.0\ngit+https://github.com/rusty1s/pytorch_scatter.git",
            "warning",
            "with torch 2.16.0",
            "isolation",
        ),
        (f"-f {pyg('2.13.0+cu130')}\ntorch==2.13.0\ntorch-scatter", "error", "has no wheel of", "isolation"),
        (f"-f {pyg('2.4.0+cu122')}\ntorch==2.4.1\ntorch-scatter", "warning", "has no wheel of", pyg("2.4.0+cu121")),
        (f"-f {pyg('2.8.0+cu128')}\ntorch==2.8.0\nflash-attn==2.8.3", "error", "no wheel on PyPI", FLASH_28),
        ("torch==2.4.1\ntorch-scatter==2.1.2+pt24cu121", "error", "no other place to find one", pyg("2.4.0+cu121")),
        (f"torch==2.5.1\ntorch-cluster -f {pyg('2.5.0+cu124')}", "error", "no wheel on PyPI", "a line of its own"),
        ("torch==2.8.0\nnunchaku", "warning", "unrelated project", "nunchaku-1.2.1+cu12.8torch2.8"),
        ("torch==2.8.0\nkaolin", "error", "placeholder", "torch-2.8.0_cu128.html"),
        ("torch==2.8.0\nsageattention==2.2.0", "error", "PyPI has no sageattention==2.2.0", "thu-ml/SageAttention"),
        ("torch==2.8.0\ndetectron2", "error", "PyPI has no detectron2", "wheels.astral.sh/simple/cu128/"),
        ("--only-binary :all:\ntorch==2.8.0\ntorch-scatter", "error", "only wheels are allowed", pyg("2.8.0+cu128")),
    ],
)
def test_an_add_on_without_a_wheel_is_reported(sandbox, lines, severity, fact, advice):
    finding = only(sandbox.given(lines, TOOLKIT), NEEDS_WHEEL)
    assert finding["severity"] == severity
    assert fact in finding["message"]
    assert advice in finding["message"]


@pytest.mark.parametrize(("option", "faults"), [("", {NEEDS_WHEEL}), ("--prefer-binary\n", set())])
def test_a_newer_sdist_wins_over_the_wheel_on_a_page(sandbox, option, faults):
    lines = f"{option}-f {pyg('1.13.0+cu117')}\ntorch==1.13.1\ntorch-scatter"
    assert sandbox.given(lines, machine("linux", "RTX 3090", "580.95.05", "3.10.4")).faults() == faults


@pytest.mark.parametrize(
    "files",
    [
        {
            "requirements.txt": "torch==2.8.0\nflash-attn\n",
            "README.md": readme("pip install flash-attn --no-build-isolation"),
        },
        {
            "requirements.txt": "torch==2.8.0\nflash-attn\n",
            "README.md": readme(
                f"pip install torch==2.8.0 --index-url {INDEX}/cu128",
                "pip install flash-attn --no-build-isolation",
                "pip install -r requirements.txt",
            ),
        },
        {"install.sh": "pip install torch==2.8.0\npip install flash-attn --no-build-isolation\n"},
        {"Dockerfile": "FROM nvcr.io/nvidia/pytorch:24.01-py3\nRUN pip install apex flash-attn\n"},
        {"requirements.txt": "torch==2.7.1\ngrouped-gemm==0.3.0\n"},
        uv_project("flash-attn", 'no-build-isolation-package = ["flash-attn"]'),
        uv_project("grouped-gemm==0.1.6", 'extra-build-dependencies = { grouped-gemm = ["torch==2.8.0"] }'),
        uv_project(
            "flash-attn",
            'extra-build-dependencies = { flash-attn = [{ requirement = "torch", match-runtime = true }] }',
        ),
        {"setup.py": IMPORTS_TORCH},
        {"setup.py": IMPORTS_TORCH, "README.md": readme("pip install --no-build-isolation -e .")},
    ],
)
def test_a_build_that_sees_the_projects_torch_is_quiet(sandbox, files):
    assert NEEDS_WHEEL not in sandbox.given(files, TOOLKIT).findings()


@pytest.mark.parametrize(("torch", "faults"), [("2.1.2", set()), ("2.5.1", {NEEDS_WHEEL})])
def test_mim_finds_a_wheel_only_for_an_old_torch(sandbox, torch, faults):
    script = f"pip install torch=={torch} 'numpy<2'\nmim install mmcv==2.1.0\n"
    assert sandbox.given({"install.sh": script}, TOOLKIT | {"python": "3.10.4"}).faults() == faults


def test_a_build_that_is_told_not_to_compile_needs_no_toolkit(sandbox):
    command = "FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE pip install flash-attn --no-build-isolation"
    assert sandbox.given({"install.sh": f"pip install torch==2.8.0\n{command}\n"}, LINUX).findings() == {}


def test_a_specifier_in_a_command_is_quoted(sandbox):
    message = only(sandbox.given("torch==2.6.0\ngrouped-gemm<0.2", TOOLKIT), NEEDS_WHEEL)["message"]
    assert "--no-build-isolation 'grouped-gemm<0.2'`" in message


def test_uv_is_told_its_own_setting(sandbox):
    sandbox.given(uv_project("grouped-gemm==0.1.6", 'extra-build-dependencies = { grouped-gemm = ["torch"] }'), TOOLKIT)
    assert 'grouped-gemm = ["torch==2.8.0"]' in only(sandbox, NEEDS_WHEEL)["message"]


@pytest.mark.parametrize(
    ("installed", "severity"),
    [
        ({"pip": "25.2", "setuptools": "80.9.0", "wheel": "0.45.1"}, None),
        ({"pip": "25.3", "setuptools": "80.9.0", "wheel": "0.45.1"}, "error"),
        ({"pip": "25.2"}, "error"),
        ({"pip": "22.0.2", "setuptools": "59.6.0"}, None),
        ({}, "warning"),
        ({"pip": "25.3", "flash-attn": "2.8.3"}, None),
    ],
)
def test_an_old_pip_does_not_isolate_a_bare_setup_py(sandbox, installed, severity):
    sandbox.given("torch==2.8.0\nflash-attn", TOOLKIT, {"torch": "2.8.0+cu128", **installed})
    assert sandbox.findings().get(NEEDS_WHEEL) == severity


def test_a_build_without_isolation_sees_the_torch_that_is_about_to_go(sandbox):
    script = "pip install torch==2.6.0\npip install --no-build-isolation torch==2.8.0 grouped-gemm\n"
    assert (
        "compiled against torch 2.6.0" in only(sandbox.given({"install.sh": script}, TOOLKIT), NEEDS_WHEEL)["message"]
    )


def test_a_build_that_works_is_told_of_the_wheel(sandbox):
    script = "pip install torch==2.8.0\npip install --no-build-isolation torch-scatter\n"
    finding = only(sandbox.given({"install.sh": script}, TOOLKIT), NEEDS_WHEEL)
    assert finding["severity"] == "info"
    assert pyg("2.8.0+cu128") in finding["message"]


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": IMPORTS_TORCH, "README.md": readme("pip install -v -e .")},
        {"ops/setup.py": IMPORTS_TORCH, "requirements.txt": "torch==2.8.0\n./ops\n"},
    ],
)
def test_the_projects_own_setup_py_is_built_in_isolation_too(sandbox, files):
    finding = only(sandbox.given(files, TOOLKIT, {"torch": "2.8.0+cu128", "pip": "25.3"}), NEEDS_WHEEL)
    assert finding["severity"] == "error"
    assert "pip install --no-build-isolation" in finding["message"]


def test_the_wheel_that_is_named_is_for_the_torch_that_is_advised(sandbox):
    sandbox.given("torch==2.4.0\ntorch-scatter", BLACKWELL)
    assert "2.7.0+cu128" in only(sandbox, "gpu-unsupported")["message"]
    assert pyg("2.7.0+cu128") in only(sandbox, NEEDS_WHEEL)["message"]


@pytest.mark.parametrize("on", [LINUX, MAC])
def test_an_extra_that_people_choose_fails_no_check(sandbox, on):
    files = uv_project("tqdm", '[project.optional-dependencies]\nflash = ["flash-attn"]')
    findings = sandbox.given(files, on).findings()
    assert set(findings.values()) == {"info"}
    assert findings.keys() & {NEEDS_WHEEL, PLATFORM}


def test_a_side_file_without_torch_fails_no_check(sandbox):
    assert sandbox.given({"requirements.inference.txt": "kaolin==0.17.0\n"}, TOOLKIT).findings() == {
        NEEDS_WHEEL: "info"
    }


def test_no_finding_hides_another_packages(sandbox):
    sandbox.given("torch==2.8.0+cu125\nflash-attn\ntorch-scatter\nkaolin", TOOLKIT)
    assert len(sandbox.faults()) == 2
    assert len(found(sandbox, NEEDS_WHEEL)) == 3


# Systems


@pytest.mark.parametrize(
    ("line", "on", "words"),
    [
        ("flash-attn", MAC, "written for CUDA, which no Mac has"),
        ("cupy-cuda12x", MAC, "written for CUDA, which no Mac has"),
        (f"flash-attn @ {FLASH_28}", MAC, "written for CUDA, which no Mac has"),
        ("sglang", WINDOWS, "unlikely to install or run here"),
        ("mamba-ssm", WINDOWS, "under WSL"),
        ("vllm==0.11.0", WINDOWS, "never installs: https://github.com/SystemPanic/vllm-windows"),
    ],
)
def test_a_package_for_another_system_is_named_as_such(sandbox, line, on, words):
    sandbox.given(f"torch==2.8.0\n{line}", on)
    assert sandbox.faults() - {"cpu-only-build", "dependency-conflict"} == {PLATFORM}
    assert words in only(sandbox, PLATFORM)["message"]


def test_a_marker_cures_a_package_for_another_system(sandbox):
    sandbox.given(f"torch==2.8.0\nflash-attn @ {FLASH_28}\n", MAC).fix()
    assert sandbox.faults() == set()
    assert FLASH_28 in sandbox.text()


def test_a_project_without_add_ons_loads_nothing_for_them(sandbox):
    sandbox.given("torch\ntorchvision\nnumpy\n", LINUX, {"torch": "2.8.0+cu128", "numpy": "2.2.0"})
    arguments = ["check", "--machine", write_machine(sandbox.root / "m.toml", LINUX), "--env", sandbox.environment]
    code = "import sys; from torchready.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=sandbox.folder,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "torchready.rules.stages" in run.stdout
    assert not {"torchready.matrix.add_ons", "torchready.resolve.add_on_supply"} & set(run.stdout.split())


def test_a_page_that_is_inferred_to_be_empty_gives_a_warning(sandbox):
    sandbox.given("-f https://data.dgl.ai/wheels/torch-2.8/cu128/repo.html\ntorch==2.8.0\ndgl\n", on=LINUX)
    assert only(sandbox, MISMATCH)["severity"] == "warning"


@pytest.mark.parametrize(
    ("later", "faults"),
    [("whisperx", {"cpu-only-build"}), ("--no-deps whisperx", set()), ("timm", set()), ("lightning", set())],
)
def test_a_readmes_later_command_for_a_package_that_caps_torch(sandbox, later, faults):
    text = readme(f"pip install torch torchaudio --index-url {INDEX}/cu130", f"pip install {later}")
    assert sandbox.given({"README.md": text}, on=WINDOWS).faults() == faults
