"""Projects with a route for each vendor, and teams that mix vendors."""

import pytest

from tests.projects.test_targets import with_targets
from tests.support.sandbox import LINUX, MAC, WINDOWS, machine

PYTORCH = "https://download.pytorch.org/whl"
AMD = "https://stable.repo.amd.com/rocm/whl-next/"
LAB = "https://pypi.jetson-ai-lab.io/jp6/cu126"

RADEON = machine("linux", "RX 7900 XTX", None)
WINDOWS_RADEON = machine("windows", "RX 7900 XTX", None)
ARC = machine("windows", "Arc B580", None)
IRIS = machine("windows", "Intel Iris Xe Graphics", None)
RYZEN = machine("linux", "AMD Radeon 780M", None)
ORIN = machine("linux", "Jetson Orin Nano", None, "3.10.12", arch="aarch64", jetpack="6.2")

FILES = {
    "requirements.txt": "torch==2.9.1\n",
    "requirements-cuda.txt": f"-i {PYTORCH}/cu128\ntorch==2.9.1\n",
    "requirements-amd.txt": f"-i {PYTORCH}/rocm6.4\ntorch==2.9.1\n",
    "requirements-amd-windows.txt": f"-i {AMD}\ntorch[device-gfx1100]==2.13.0+rocm10.0.0\n",
    "requirements-intel.txt": f"-i {PYTORCH}/xpu\ntorch==2.9.1\n",
    "requirements-jetson.txt": f"-i {LAB}\ntorch==2.9.1\n",
}
COMMANDS = {
    "cuda": f"pip install torch==2.9.1 --index-url {PYTORCH}/cu128",
    "rocm": f"pip install torch==2.9.1 --index-url {PYTORCH}/rocm6.4",
    "amd": f'pip install "torch[device-gfx1100]==2.13.0+rocm10.0.0" --index-url {AMD}',
    "xpu": f"pip install torch==2.9.1 --index-url {PYTORCH}/xpu",
    "lab": f"pip install torch==2.9.1 --index-url {LAB}",
}
MACHINES = [LINUX, WINDOWS, MAC, RADEON, WINDOWS_RADEON, ARC, IRIS, RYZEN, ORIN]


def readme(*names):
    return "".join(f"## Way {number}\n\n```\n{COMMANDS[name]}\n```\n\n" for number, name in enumerate(names))


def failing_files(sandbox):
    findings = sandbox.check()["findings"]
    return {finding["path"].rpartition("/")[2] for finding in findings if finding["severity"] != "info"}


@pytest.mark.parametrize("on", MACHINES)
def test_a_file_for_each_vendor_is_healthy_everywhere(sandbox, on):
    assert sandbox.given(FILES, on=on).faults() == set()


@pytest.mark.parametrize("on", MACHINES)
def test_a_command_for_each_vendor_is_healthy_everywhere(sandbox, on):
    assert sandbox.given({"requirements.txt": "torch\n", "README.md": readme(*COMMANDS)}, on=on).faults() == set()


@pytest.mark.parametrize(
    ("on", "name"),
    [(RADEON, "amd"), (WINDOWS_RADEON, "amd-windows"), (ARC, "intel"), (ORIN, "jetson"), (WINDOWS, "cuda")],
)
def test_the_plain_file_points_to_the_vendors(sandbox, on, name):
    messages = [one["message"] for one in sandbox.given(FILES, on=on).check()["findings"]]
    assert any(f"On this machine, use requirements-{name}.txt" in message for message in messages), messages


@pytest.mark.parametrize(("on", "name"), [(RADEON, "amd"), (ARC, "intel"), (ORIN, "jetson")])
def test_only_the_vendors_own_route_is_reported_when_it_fails(sandbox, on, name):
    broken = {f"requirements-{name}.txt": "torch==2.9.1+cu99\n", "requirements-gpu.txt": "torch==2.9.1\n"}
    assert failing_files(sandbox.given(FILES | broken, on=on)) == {f"requirements-{name}.txt"}


@pytest.mark.parametrize("on", [RADEON, ARC])
def test_a_file_named_for_any_gpu_counts_for_every_vendor(sandbox, on):
    files = {"requirements-cpu.txt": "torch==2.9.1\n", "requirements-gpu.txt": FILES["requirements-cuda.txt"]}
    assert failing_files(sandbox.given(files, on=on)) == {"requirements-gpu.txt"}


@pytest.mark.parametrize("other", ["lab", "amd"])
def test_another_vendors_command_is_not_reported_in_a_files_place(sandbox, other):
    sandbox.given({"requirements.txt": "torch==2.9.1\n", "README.md": readme(other)}, on=WINDOWS)
    assert failing_files(sandbox) == {"requirements.txt"}


def test_a_route_for_another_jetpack_does_not_count(sandbox):
    files = {"requirements-jetpack5.txt": "torch==1.13.1\n", "requirements-jp6.txt": "torch==2.5.1\n"}
    assert failing_files(sandbox.given(files, on=ORIN)) == {"requirements-jp6.txt"}


@pytest.mark.parametrize("name", ["zluda", "amd-directml"])
def test_zluda_and_directml_are_not_offered(sandbox, name):
    text = f"-i {PYTORCH}/cu118\ntorch==2.7.1\n" if name == "zluda" else "torch-directml\n"
    sandbox.given({"requirements.txt": "torch\n", f"requirements-{name}.txt": text}, on=WINDOWS_RADEON)
    assert failing_files(sandbox) == {"requirements.txt"}


def test_a_teammates_vendor_has_no_say_in_this_environment(sandbox):
    sandbox.given({name: text for name, text in FILES.items() if name != "requirements.txt"})
    sandbox.given({}, on=RADEON, installed={"torch": "2.9.1+rocm6.4"})
    with_targets(sandbox, "torch==2.9.1\n", server=LINUX, laptop=ARC, robot=ORIN)
    assert sandbox.faults() == set()


def test_a_teammate_without_a_route_is_named(sandbox):
    sandbox.machine = LINUX
    (finding,) = with_targets(sandbox, "torch==2.9.1\n", radeon=RADEON).check()["findings"]
    assert (finding["target"], finding["rule"]) == ("radeon", "wrong-accelerator")


def test_a_login_node_installs_for_the_gpus_of_its_cluster(sandbox):
    sandbox.given({}, on=machine("linux", None), installed={})
    with_targets(sandbox, "torch==2.9.1\n", nodes=machine("linux", "Instinct MI250X", None))
    assert "2.9.1+rocm6" in sandbox.run("install", "--dry-run").out


def test_a_login_node_cannot_install_for_two_vendors(sandbox):
    sandbox.given({}, on=machine("linux", None), installed={})
    outcome = with_targets(sandbox, "torch==2.9.1\n", old=LINUX, new=RADEON).run("install", "--dry-run")
    assert (outcome.code, "cannot share an environment" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("between", "faults"), [("\n### Dependencies\n\n", set()), ("# then\n", {"wrong-accelerator"})]
)
def test_an_uninstall_in_another_section_is_no_step_of_the_install(sandbox, between, faults):
    text = f"{readme('rocm')}pip uninstall torch\n{between}pip install -r requirements.txt\n"
    assert sandbox.given({"requirements.txt": "torch\n", "README.md": text}, on=RADEON).faults() == faults


def test_a_command_that_is_said_to_be_for_linux_only_is_not_blamed_on_windows(sandbox):
    text = f"```\n# Install torch for ROCm (Linux only)\n{COMMANDS['rocm']}\n```\n"
    sandbox.given({"requirements.txt": "torch\n", "README.md": text}, on=WINDOWS_RADEON)
    assert failing_files(sandbox) == {"requirements.txt"}


def launcher(*commands):
    return "".join(f"def way_{number}():\n    return {command!r}\n" for number, command in enumerate(commands))


@pytest.mark.parametrize("on", [WINDOWS, RADEON, ARC])
def test_a_launcher_for_each_vendor_brings_torch_first(sandbox, on):
    pins = {"cu126": "2.13.0", "rocm6.4": "2.9.1", "xpu": "2.10.0"}
    text = launcher(*(f"torch=={release} --index-url {PYTORCH}/{name}" for name, release in pins.items()))
    assert sandbox.given({"requirements.txt": "timm\n", "installer.py": text}, on=on).faults() == set()


@pytest.mark.parametrize("on", [RADEON, WINDOWS_RADEON, ARC])
def test_a_launcher_for_cuda_does_not_help_other_vendors(sandbox, on):
    text = launcher(f"torch==2.7.1 --index-url {PYTORCH}/cu118")
    assert failing_files(sandbox.given({"requirements.txt": "timm\n", "installer.py": text}, on=on))


def test_a_launcher_with_amds_own_index_is_not_judged_and_helps_no_other_vendor(sandbox):
    text = launcher("torch --index-url https://rocm.nightlies.amd.com/v2/gfx110X-all")
    sandbox.given({"requirements.txt": "timm\n", "installer.py": text}, on=WINDOWS_RADEON)
    assert "Not checked: the torch that installer.py tells you to install first" in sandbox.run("check").out
    assert sandbox.faults() == set()
    assert sandbox.faults(on=WINDOWS) == {"cpu-only-build"}


@pytest.mark.parametrize(
    ("comment", "failing"),
    [("", {"requirements.txt"}), ("# First get torch from https://repo.radeon.com/rocm/windows/\n", set())],
)
def test_a_vendors_file_without_torch_clears_the_plain_one_only_if_it_says_where_torch_is(sandbox, comment, failing):
    files = {"requirements.txt": FILES["requirements-cuda.txt"], "requirements-rocm.txt": f"{comment}timm\n"}
    assert failing_files(sandbox.given(files, on=WINDOWS_RADEON)) == failing


@pytest.mark.parametrize(
    "steps",
    [
        f"FROM python:3.12\nRUN {COMMANDS['cuda']}\nRUN pip install onnxruntime-gpu torchvision==0.24.1\n",
        "FROM nvidia/cuda:12.8.1-cudnn-runtime-ubuntu24.04\nRUN pip install torch==2.9.1\n",
        "FROM pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime\nRUN pip install torch==2.9.1 torchvision==0.24.1\n",
    ],
)
@pytest.mark.parametrize("name", ["Dockerfile", "Dockerfile.gpu"])
def test_an_image_for_nvidia_is_neither_blamed_nor_edited_on_a_radeon(sandbox, name, steps):
    sandbox.given({name: steps, "requirements.txt": FILES["requirements-amd.txt"]}, on=RADEON)
    assert sandbox.faults() == set()
    sandbox.run("fix", "--change-versions")
    assert sandbox.text(name) == steps


def test_an_image_that_is_named_for_amd_is_blamed_for_a_cuda_build(sandbox):
    sandbox.given({"Dockerfile.rocm": f"FROM python:3.12\nRUN {COMMANDS['cuda']}\n"}, on=RADEON)
    assert sandbox.faults() == {"wrong-accelerator"}


@pytest.mark.parametrize(("on", "build"), [(RADEON, "2.9.1+rocm6.4"), (WINDOWS, "2.9.1+cu128"), (IRIS, "2.9.1+cpu")])
def test_the_file_for_the_gpu_comes_before_a_plain_one_that_asks_for_the_cpu(sandbox, on, build):
    sandbox.given({**FILES, "requirements.txt": f"-i {PYTORCH}/cpu\ntorch==2.9.1\n"}, on=on, installed={})
    assert build in sandbox.run("check").out.splitlines()[-1]
    assert build in sandbox.run("install", "--dry-run").out


CORE = f"""
[project]
name = "core"
dependencies = ["accelerate"]
optional-dependencies.xpu = ["torch==2.9.1", "pytorch-triton-xpu"]
[tool.uv]
index = [{{ name = "xpu", url = "{PYTORCH}/xpu", explicit = true }}]
sources.torch = {{ index = "xpu", extra = "xpu" }}
sources.pytorch-triton-xpu = {{ index = "xpu", extra = "xpu" }}
"""


@pytest.mark.parametrize("source", ['{ path = "libs/core" }', '{ workspace = true }\nworkspace.members = ["libs/*"]'])
def test_an_extra_of_a_local_dependency_chooses_the_build(sandbox, source):
    app = '[project]\nname = "app"\ndependencies = ["accelerate"]\noptional-dependencies.xpu = ["core[xpu]"]\n'
    sandbox.given(
        {"pyproject.toml": f"{app}[tool.uv]\nsources.core = {source}\n", "libs/core/pyproject.toml": CORE}, on=ARC
    )
    assert sandbox.faults() == set()
    assert "With `uv sync --extra xpu` you get torch 2.9.1+xpu" in sandbox.run("check").out


def test_a_lock_with_two_torches_pairs_each_with_its_companion(sandbox):
    locked = [("torch", "2.8.0"), ("torch", "2.9.1"), ("torchvision", "0.23.0"), ("torchvision", "0.24.1")]
    extras = 'old = ["torch==2.8.0", "torchvision"]\nnew = ["torch==2.9.1", "torchvision"]\n'
    files = {
        "pyproject.toml": f'[project]\nname = "app"\n[project.optional-dependencies]\n{extras}',
        "uv.lock": "".join(f'[[package]]\nname = "{name}"\nversion = "{release}"\n' for name, release in locked),
    }
    assert sandbox.given(files, on=LINUX).findings() == {}


@pytest.mark.parametrize(("overrides", "faults"), [("", {"missing-index"}), ('"triton>=3.5.1"', set())])
def test_an_override_may_take_a_triton_that_pypi_has(sandbox, overrides, faults):
    text = f"""
[project]
name = "app"
dependencies = ["torch==2.8.0+cu129"]
[tool.uv]
override-dependencies = [{overrides}]
index = [{{ name = "cuda", url = "{PYTORCH}/cu129", explicit = true }}]
sources.torch = {{ index = "cuda" }}
"""
    assert sandbox.given({"pyproject.toml": text}, on=machine("linux", "GH200", arch="aarch64")).faults() == faults


@pytest.mark.parametrize(
    ("on", "address"), [(WINDOWS, "https://pypi.nvidia.com/whl/"), (WINDOWS_RADEON, "https://rocm.docs.amd.com/")]
)
def test_a_vendors_other_pages_in_a_launcher_bring_no_torch(sandbox, on, address):
    sandbox.given({"requirements.txt": "timm\n", "installer.py": launcher(f"For torch, see {address}")}, on=on)
    assert sandbox.faults() == {"cpu-only-build"}


def test_an_image_that_needs_an_override_clears_no_file(sandbox):
    files = {
        "requirements.txt": FILES["requirements-amd.txt"],
        "Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install -r requirements.txt\n",
    }
    assert sandbox.given(files, on=machine("linux", "RX 6700 XT", None)).faults() == {"gpu-unsupported"}


def test_install_mends_the_file_for_the_gpu_rather_than_take_the_cpu_build(sandbox):
    files = {
        "requirements.txt": f"-i {PYTORCH}/cpu\ntorch==2.9.1\n",
        "requirements-amd.txt": f"-i {PYTORCH}/rocm6.4\ntorch\n",
    }
    plan = sandbox.given(files, on=machine("linux", "RX 6700 XT", None), installed={}).run("install", "--dry-run").out
    assert ("torch[device-gfx1031]" in plan, "+cpu" in plan) == (True, False)


@pytest.mark.parametrize(("on", "says_so"), [(ARC, True), (IRIS, False)])
def test_a_plan_for_the_cpu_build_says_that_the_card_goes_unused(sandbox, on, says_so):
    sandbox.given({"requirements.txt": f"-i {PYTORCH}/cpu\ntorch==2.9.1\n"}, on=on, installed={})
    assert ("will go unused" in sandbox.run("install", "--dry-run").out) is says_so


@pytest.mark.parametrize(("required", "says_so"), [(">=3.12", True), (">=3.10", False)])
def test_advice_of_another_python_admits_that_the_project_rejects_it(sandbox, required, says_so):
    text = f'[project]\nname = "app"\nrequires-python = "{required}"\ndependencies = ["torch==2.9.1"]\n'
    sandbox.given({"pyproject.toml": text}, on={**ORIN, "python": "3.12.4"})
    (finding,) = sandbox.check()["findings"]
    assert "Python 3.10" in finding["message"]
    assert (f"requires Python {required}" in finding["message"]) is says_so


def test_a_vendors_wheel_is_not_advised_as_an_image(sandbox):
    sandbox.given({"Dockerfile": "FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-devel\n"}, on=ORIN)
    assert "Use an image without torch, and install torch" in sandbox.finding("gpu-unsupported")["message"]


def test_a_local_dependencys_extra_is_not_turned_to_another_vendor(sandbox):
    app = '[project]\nname = "app"\ndependencies = ["core[xpu]"]\n[tool.uv]\nsources.core = { path = "core" }\n'
    sandbox.given({"pyproject.toml": app, "core/pyproject.toml": CORE}, on=RADEON)
    findings = [finding for finding in sandbox.check()["findings"] if "Intel GPUs" in finding["message"]]
    (finding,) = [finding for finding in findings if finding["severity"] == "warning"]
    assert all(fix["command"] for fix in finding["fixes"])


ROCM_SERIES = {
    "requirements_rocm_63.txt": f"--extra-index-url {PYTORCH}/rocm6.3\ntorch==2.7.1\n",
    "requirements_rocm_64.txt": f"--extra-index-url {PYTORCH}/rocm6.4\ntorch==2.9.1\n",
    "requirements_rocm_72.txt": f"--extra-index-url {PYTORCH}/rocm7.2\ntorch==2.12.1\n",
}


def test_of_a_series_of_files_that_all_fail_only_the_newest_counts(sandbox):
    assert failing_files(sandbox.given(ROCM_SERIES, on=WINDOWS_RADEON)) == {"requirements_rocm_72.txt"}


def test_of_a_series_of_files_that_fit_the_newest_is_advised_and_installed(sandbox):
    sandbox.given({**ROCM_SERIES, "requirements.txt": "torch\n"}, on=RADEON)
    assert "use requirements_rocm_72.txt" in sandbox.finding("wrong-accelerator")["message"]
    assert "2.12.1+rocm7.2" in sandbox.given({}, installed={}).run("install", "--dry-run").out


def test_of_a_series_the_file_whose_torch_runs_counts_before_a_newer_one(sandbox):
    files = {
        "requirements-cu118.txt": f"--extra-index-url {PYTORCH}/cu118\ntorch==2.1.2\nnumpy==2.0.0\n",
        "requirements-cu130.txt": f"--extra-index-url {PYTORCH}/cu130\ntorch==2.9.1\n",
    }
    sandbox.given(files, on=machine("linux", "GTX 1080", "570.124", "3.11.9"))
    assert failing_files(sandbox) == {"requirements-cu118.txt"}


def test_numbered_files_with_one_index_are_no_series(sandbox):
    files = dict.fromkeys(("requirements-rocm-1.txt", "requirements-rocm-2.txt"), FILES["requirements-amd.txt"])
    assert failing_files(sandbox.given(files, on=WINDOWS_RADEON)) == set(files)


@pytest.mark.parametrize("pip", ["{{ pip }}", '& "{{ pip }}"', "{{pip}}", "run_pip"])
def test_the_word_install_after_a_name_for_pip_is_no_package(sandbox, pip):
    script = f"{pip} install torch==2.9.1 --index-url {PYTORCH}/rocm6.4\n"
    assert sandbox.given({"install.sh": script}, on=RADEON).predicted() == {"torch": "2.9.1+rocm6.4"}
    assert sandbox.findings() == {}


@pytest.mark.parametrize("flag", ["--extra-index-url", "--index-url"])
def test_amds_folder_of_wheels_gives_nothing_as_an_index(sandbox, flag):
    text = f"{flag} https://repo.radeon.com/rocm/windows/rocm-rel-7.2.1/\ntorch==2.9.1+rocm7.2.1\n"
    sandbox.given(text, on=machine("windows", "RX 9070 XT", None))
    assert "only with -f" in sandbox.finding("wrong-index")["message"]
    assert sandbox.fix("--change-versions").faults() == set()


@pytest.mark.parametrize("flag", ["--extra-index-url", "-f"])
def test_a_rocm_file_with_amds_wheels_for_windows_is_left_alone_on_linux(sandbox, flag):
    text = f"{flag} https://repo.radeon.com/rocm/windows/rocm-rel-7.2.1/\ntorch==2.9.1+rocm7.2.1\n"
    sandbox.given({"requirements-rocm.txt": text, "requirements.txt": "torch==2.9.1\n"}, on=RADEON)
    assert failing_files(sandbox) == {"requirements.txt"}
    assert sandbox.fix("--change-versions").text("requirements-rocm.txt") == text


JUSTFILE = f"""
rocm := "rocm6.4"

[unix]
setup:
    {{{{ pip }}}} install torch==2.9.1 --index-url {PYTORCH}/{{{{ rocm }}}}

[private]
[windows]
setup:
    & "{{{{ pip }}}}" install torch==2.9.1 --index-url {PYTORCH}/xpu
"""


@pytest.mark.parametrize(("on", "build"), [(RADEON, "2.9.1+rocm6.4"), (ARC, "2.9.1+xpu")])
def test_a_recipe_of_a_justfile_is_for_the_system_that_its_attribute_names(sandbox, on, build):
    sandbox.given({"justfile": JUSTFILE, "requirements.txt": "torch\n"}, on=on)
    assert sandbox.faults() == set()
    assert build in sandbox.run("doctor").out


INSTALL_PAGE = "First install [PyTorch](https://pytorch.org/get-started).\n"


@pytest.mark.parametrize(("name", "faults"), [("linux", {"cpu-only-build"}), ("windows", set())])
def test_only_instructions_for_this_system_have_torch_installed_first(sandbox, name, faults):
    sandbox.given({"requirements.txt": "timm\n", f"INSTALL-{name}.md": INSTALL_PAGE}, on=WINDOWS_RADEON)
    assert sandbox.faults() == faults


def test_a_link_to_pytorch_does_not_clear_the_torch_that_uv_has_locked(sandbox):
    locked = (("timm", "1.0.20"), ("torch", "2.9.1"), ("torchvision", "0.24.1"))
    files = {
        "pyproject.toml": '[project]\nname = "app"\ndependencies = ["timm"]\n',
        "uv.lock": "".join(f'[[package]]\nname = "{name}"\nversion = "{release}"\n' for name, release in locked),
        "README.md": INSTALL_PAGE,
    }
    assert sandbox.given(files, on=RADEON).faults() == {"wrong-accelerator"}


@pytest.mark.parametrize(
    ("packages", "faults"),
    [(("app", "app/models", "app/models/dover"), set()), (("app/models/dover",), {"wrong-accelerator"})],
)
def test_a_file_deep_in_the_projects_own_package_came_with_copied_code(sandbox, packages, faults):
    files = {"pyproject.toml": '[project]\nname = "app"\n', "app/models/dover/requirements.txt": "torch\n"}
    files |= {f"{package}/__init__.py": "" for package in packages}
    assert sandbox.given(files, on=RADEON).faults() == faults
    assert sandbox.run("check", "app/models/dover/requirements.txt").code == 1


@pytest.mark.parametrize(
    ("option", "findings"),
    [
        ("--extra-index-url https://example.github.io/ocr/simple/", {"wrong-accelerator": "warning"}),
        ("--extra-index-url https://example.github.io/torch-builds/", {"unknown-build": "info"}),
        ("--extra-index-url https://example.github.io/whl/gfx803/", {"unknown-build": "info"}),
        ("--index-url https://example.github.io/ocr/simple/", {"unknown-build": "info"}),
        ("--extra-index-url https://wheels.example.org/simple/", {"unknown-build": "info"}),
    ],
)
def test_a_projects_own_site_hides_no_fault_of_torch(sandbox, option, findings):
    assert sandbox.given(f"{option}\ntorch==2.9.1\n", on=RADEON).findings() == findings


def test_a_projects_own_site_is_no_private_source_that_stops_a_fix(sandbox):
    sandbox.given("--extra-index-url https://example.github.io/ocr/simple/\ntorch==2.9.1\n", on=ORIN)
    assert sandbox.fix("--change-versions").faults() == set()


def test_the_toolkit_that_is_advised_matches_the_torch_that_is_advised(sandbox):
    setup = "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('ops', ['ops.cu'])\n"
    sandbox.given({"requirements.txt": "torch\n", "ops/setup.py": setup}, on={**ORIN, "toolkit": "none"})
    assert "CUDA 12.6 toolkit" in sandbox.finding("toolkit-missing")["message"]


def test_a_file_for_directml_among_others_does_not_stop_an_install(sandbox):
    files = {"requirements-dml.txt": "torch-directml\n", "requirements-cuda.txt": FILES["requirements-cuda.txt"]}
    assert "+xpu" in sandbox.given(files, on=ARC, installed={}).run("install", "--dry-run").out


def test_an_empty_diff_says_that_another_version_may_help(sandbox):
    outcome = sandbox.given("torch==2.7.1\n", on=WINDOWS_RADEON).run("fix", "--diff")
    assert (outcome.code, outcome.out, "--change-versions" in outcome.err) == (1, "", True)
    assert sandbox.run("fix", "--diff", on=MAC)[:2] == (0, "")


@pytest.mark.parametrize(("gpu", "faults"), [("RX 7900 XTX", set()), ("Arc B580", {"wrong-accelerator"})])
def test_a_script_clears_the_file_that_it_installs_from_another_folder(sandbox, gpu, faults):
    script = f"{COMMANDS['rocm']}\npip install -r backend/requirements.txt\n"
    sandbox.given({"install.sh": script, "backend/requirements.txt": "torch\n"}, on=machine("linux", gpu, None))
    assert sandbox.faults() == faults


def test_a_script_does_not_clear_a_file_that_replaces_its_torch(sandbox):
    script = f"{COMMANDS['rocm']}\npip install -r backend/requirements.txt\n"
    sandbox.given({"install.sh": script, "backend/requirements.txt": "torch==2.8.0\n"}, on=RADEON)
    assert sandbox.faults() == {"wrong-accelerator"}


def test_a_package_that_runs_on_the_cpu_and_has_no_stand_in_is_kept(sandbox):
    sandbox.given(f"--extra-index-url {PYTORCH}/xpu\ntorch==2.9.1+xpu\nctranslate2\n", on=ARC)
    assert sandbox.findings() == {"extension-mismatch": "info"}
    assert "Leave it out" not in sandbox.finding("extension-mismatch")["message"]


@pytest.mark.parametrize(
    ("tag", "faults"),
    [
        ("cp312-cp312-linux_x86_64", {"platform-unsupported-package"}),
        ("cp312-cp312-macosx_11_0_arm64", {"platform-unsupported-package"}),
        ("cp312-cp312-win_amd64", set()),
        ("py3-none-any", set()),
    ],
)
def test_a_wheel_for_another_system_stops_the_install_whatever_its_package(sandbox, tag, faults):
    sandbox.given(f"torch==2.9.1\nocr @ https://example.org/ocr-1.0-{tag}.whl\n", on=IRIS)
    assert sandbox.faults() == faults
    assert sandbox.fix().faults() == set()


FOR_CPU = f"--extra-index-url {PYTORCH}/cpu\ntorch>=2.3,<2.10\ntorchvision\n"


def test_with_no_file_for_the_gpu_install_keeps_to_the_versions_of_the_one_for_the_cpu(sandbox):
    sandbox.given({"requirements_cpu.txt": FOR_CPU, "requirements_cuda.txt": FILES["requirements-cuda.txt"]}, on=ARC)
    plan = sandbox.given({}, installed={}).run("install", "--dry-run").out
    assert ("torch==2.9.1+xpu" in plan, "torchvision==0.24.1+xpu" in plan) == (True, True)


def test_a_mac_takes_its_own_file_before_the_one_for_the_cpu(sandbox):
    sandbox.given({"requirements_cpu.txt": FOR_CPU, "requirements_apple-silicon.txt": "torch<2.10\n"}, on=MAC)
    assert "requirements_apple-silicon.txt installs" in sandbox.run("doctor").out


@pytest.mark.parametrize(("name", "warns"), [("requirements.txt", True), ("requirements-rocm.txt", False)])
def test_a_fix_in_a_vendors_own_file_costs_no_teammate_anything(sandbox, name, warns):
    assert ("NVIDIA" in sandbox.given({name: "torch==2.9.1\n"}, on=RADEON).run("fix").out) is warns
