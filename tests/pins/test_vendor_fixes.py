"""What the fixes write for AMD's, Intel's and Apple's GPUs and for a Jetson, and whom they leave alone."""

import pytest

from tests.support.sandbox import INDEX, LINUX, MAC, WINDOWS, machine, write_machine

pytestmark = pytest.mark.usefixtures("warm_matrix")

AMD = "https://stable.repo.amd.com/rocm/whl-next/"
LAB = "https://pypi.jetson-ai-lab.io/jp6/cu126/"
RADEON, RADEON_ON_WINDOWS = machine("linux", "RX 7900 XTX", None), machine("windows", "RX 9070 XT", None)
RX_6700 = machine("linux", "RX 6700 XT", None)
ARC = machine("windows", "Arc B580", None)
ORIN = machine("linux", "Jetson AGX Orin", None, "3.10.12", arch="aarch64", jetpack="6.2")
ARM_SERVER = machine("linux", None, python="3.10.12", arch="aarch64")
PROJECT = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.12"\ndependencies = [\n{}]\n'


def project(*requirements):
    return PROJECT.format("".join(f'    "{line}",\n' for line in requirements))


def with_team(sandbox, **machines):
    for name, keys in machines.items():
        write_machine(sandbox.folder / f"{name}.toml", keys)
    return sandbox.given({"torchready.toml": f"machines = {[f'{name}.toml' for name in machines]}\n"})


def first_fix(sandbox):
    return next(finding for finding in sandbox.check()["findings"] if finding["severity"] != "info")["fixes"][0]


@pytest.mark.parametrize(
    ("written", "gpus", "fixed"),
    [
        ("torch", ["RX 9070 XT"], "torch[device-gfx1201]"),
        ("torch[device-gfx1100]", ["RX 9070 XT"], "torch[device-gfx1100,device-gfx1201]"),
        ("Torch[optree] ", ["RX 9070 XT"], "Torch[device-gfx1201,optree] "),
        ("torch", ["RX 9070 XT", "RX 7900 XT"], "torch[device-gfx1100,device-gfx1201]"),
    ],
)
def test_an_extra_is_added_and_nothing_else_changes(sandbox, written, gpus, fixed):
    text = f"-i {AMD}\n{{}}==2.13.0  # tested\r\n"
    sandbox.given(text.format(written), on=machine("windows", gpus, None)).fix()
    assert sandbox.text() == text.format(fixed)


def test_the_extra_goes_on_the_requirement_and_not_on_its_constraint(sandbox):
    files = {"requirements.txt": f"-i {AMD}\n-c constraints.txt\ntorch\n", "constraints.txt": "torch==2.13.0\n"}
    sandbox.given(files, on=RADEON_ON_WINDOWS).fix()
    assert sandbox.text().endswith("\ntorch[device-gfx1201]\n")
    assert sandbox.text("constraints.txt") == files["constraints.txt"]


def test_a_torchvision_that_is_only_pulled_in_gets_a_line(sandbox):
    sandbox.given("timm\n", on=RADEON_ON_WINDOWS).fix("--change-versions")
    assert 'torchvision[device-gfx1201]==0.29.0a0+rocm10.1.0; sys_platform == "win32"' in sandbox.text()
    assert (sandbox.faults(), sandbox.faults(on=LINUX), sandbox.faults(on=MAC)) == (set(), set(), set())


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("README.md", f"```\npip install torch==2.13.0 -i {AMD}\n```\n", 'install "torch[device-gfx1201]==2.13.0" -i'),
        (
            "environment.yml",
            f"dependencies:\n  - python=3.12\n  - pip:\n    - -i {AMD}\n    - torch==2.13.0\n",
            "- torch[device-gfx1201]==2.13.0\n",
        ),
        (
            "Pipfile",
            f'[[source]]\nname = "amd"\nurl = "{AMD}"\n\n[packages]\ntorch = "==2.13.0"\n',
            'torch = { version = "==2.13.0", extras = ["device-gfx1201"] }',
        ),
        (
            "pyproject.toml",
            project("torch==2.13.0") + f'\n[[tool.pdm.source]]\nname = "amd"\nurl = "{AMD}"\n',
            '"torch[device-gfx1201]==2.13.0",',
        ),
    ],
)
def test_each_format_gets_the_extra_in_its_own_form(sandbox, name, text, fixed):
    sandbox.given({name: text}, on=RADEON_ON_WINDOWS).fix()
    assert fixed in sandbox.text(name)
    assert not sandbox.faults()


@pytest.mark.parametrize("text", ["torch==2.13.0\ntorchvision\n", "torch==2.5.1\n", "torch>=2.4,<2.7\n", "torch\n"])
def test_amds_index_takes_no_build_from_linux(sandbox, text):
    before = sandbox.given(text, on=RADEON_ON_WINDOWS).predicted(on=LINUX)
    sandbox.fix("--change-versions")
    assert (sandbox.faults(), sandbox.predicted(on=LINUX)) == (set(), before)


def test_a_torchvision_that_its_torch_holds_is_pinned_without_permission(sandbox):
    sandbox.given("torch==2.13.0\ntorchvision\n", on=RADEON_ON_WINDOWS).fix()
    assert sandbox.predicted() == {"torch": "2.13.0+rocm10.0.0", "torchvision": "0.28.0+rocm10.0.0"}


def test_the_description_names_the_extra_and_who_loses(sandbox):
    description = first_fix(sandbox.given("torch==2.13.0\n", on=RX_6700))["description"]
    assert "ask for torch[device-gfx1031]" in description
    assert "everyone on Linux then gets this build, which cannot use NVIDIA's GPUs" in description
    assert "the lines for Windows keep out the builds" in description


@pytest.mark.parametrize(
    ("on", "text", "title"),
    [
        (RX_6700, "torch==2.13.0", "Use torch 2.13.0+rocm10.0.0 from AMD's index (drops NVIDIA on Linux)"),
        (RADEON_ON_WINDOWS, "torch\ntorchvision", "Move to torch 2.14.0+rocm10.1.0 from AMD's index"),
        (RADEON_ON_WINDOWS, f"-i {AMD}\ntorch==2.13.0", "Ask for torch[device-gfx1201]"),
        (ARC, "torch==2.9.1\ntorchao", "Use torch 2.9.1+xpu from PyTorch's index"),
        (ORIN, "torch==2.9.1", "Use torch 2.9.1 from the Jetson AI Lab's jp6/cu126 index"),
    ],
    ids=range(5),
)
def test_the_title_is_short_and_says_whether_torch_moves(sandbox, on, text, title):
    assert first_fix(sandbox.given(f"{text}\n", on=on))["title"] == title


def test_linux_can_be_fixed_in_its_turn_beside_amds_index(sandbox):
    old_driver = machine("linux", "RTX 3090", "535.183.01")
    sandbox.given("torch\ntorchvision\n", on=RADEON_ON_WINDOWS).fix("--change-versions")
    on_windows = sandbox.predicted()
    sandbox.given(sandbox.text(), on=old_driver).fix("--change-versions")
    assert (sandbox.faults(), sandbox.predicted(on=RADEON_ON_WINDOWS)) == (set(), on_windows)
    assert sandbox.predicted() == {"torch": "2.14.1+cu126", "torchvision": "0.29.1+cu126"}


def test_pypis_triton_does_not_stay_beside_rocms(sandbox):
    sandbox.given('torch>=2.9,<2.10\ntriton==3.5.1; sys_platform == "linux"\n', on=RADEON).fix()
    assert sandbox.text() == f"--extra-index-url {INDEX}/rocm6.4\ntorch>=2.9,<2.10\n"


def test_a_fix_says_that_it_drops_a_listed_triton(sandbox):
    assert "triton is left out" in first_fix(sandbox.given("torch==2.8.0\ntriton\n", on=RADEON))["description"]
    assert "triton" not in first_fix(sandbox.given("torch==2.8.0\n"))["description"]


@pytest.mark.parametrize("more", ["", "some-unknown-package\n"])
def test_a_vendors_file_is_capped_and_not_the_shared_file_that_it_includes(sandbox, more):
    shared, head = f"torch\ntorchvision\n{more}", f"--extra-index-url {INDEX}/rocm6.4\n-r requirements.txt\n"
    sandbox.given({"requirements.txt": shared, "requirements-rocm.txt": head + shared}, on=RADEON)
    sandbox.fix("--change-versions")
    assert sandbox.text() == shared
    assert "\ntorch<=2.9.1;" in sandbox.text("requirements-rocm.txt")
    assert sandbox.faults() == set()


def test_a_new_index_is_added_though_a_later_step_asks_for_no_torch(sandbox):
    steps = "COPY requirements.txt .\nRUN pip install -r requirements.txt\nRUN pip install --no-deps chatterbox-tts\n"
    files = {"requirements.txt": "torch==2.8.0\n", "Dockerfile": f"FROM python:3.12-slim\n{steps}"}
    assert sandbox.given(files, on=ARC).fix().faults() == set()
    assert sandbox.text().startswith(f"--extra-index-url {INDEX}/xpu\n")


def test_a_radeon_on_windows_with_an_old_python_is_not_sent_to_build_torch(sandbox):
    [finding] = sandbox.given("torch\n", on=machine("windows", "RX 7900 XTX", None, "3.10.11")).check()["findings"]
    assert "use 64-bit Python 3.11" in finding["message"] and "--build" not in finding["message"]


def test_numpy_is_capped_only_for_the_jetson_that_needs_it(sandbox):
    sandbox.given("torch==2.8.0\nnumpy>=2.2.4\n", on=ORIN).fix("--change-versions").fix("--change-versions")
    assert sandbox.text().endswith(
        'numpy<2; "tegra" in platform_release\nnumpy>=2.2.4; "tegra" not in platform_release\n'
    )


def test_a_file_for_nvidia_is_offered_no_rocm_build(sandbox):
    files = {"requirements-cuda.txt": f"-i {INDEX}/cu128\ntorch==2.9.1\n", "requirements-rocm.txt": "torch==2.9.1\n"}
    findings = sandbox.given(files, on=RADEON).check()["findings"]
    assert {finding["path"] for finding in findings if finding["fixes"]} == {"requirements-rocm.txt"}


def test_a_project_that_pip_installs_is_told_that_it_no_longer_can(sandbox):
    sandbox.given({"pyproject.toml": project("torch==2.9.1")}, on=RADEON)
    assert "pip cannot install the dependencies" in first_fix(sandbox)["description"]


def test_extras_and_commands_that_share_the_torch_follow_it(sandbox):
    text = project("torch==2.9.1") + '\n[project.optional-dependencies]\nweb = ["flask"]\n\n[tool.uv]\n'
    sandbox.given({"pyproject.toml": text, "README.md": "```\nuv sync --extra web\n```\n"}, on=RADEON).fix()
    assert (sandbox.faults(), sandbox.predicted()) == (set(), {"torch": "2.9.1+rocm6.4"})


def test_a_file_for_cuda_that_includes_the_pins_keeps_its_build(sandbox):
    sandbox.given({"requirements.txt": "torch==2.9.1\n", "requirements-cuda.txt": "-r requirements.txt\n"}, on=RADEON)
    assert sandbox.fix().text() == "torch==2.9.1\n"


def test_a_freeze_loses_nvidias_libraries_and_triton(sandbox):
    sandbox.given("nvidia-nccl-cu12==2.27.5\ntorch==2.9.1\ntriton==3.5.1\n", on=RADEON).fix()
    assert sandbox.text() == f"--extra-index-url {INDEX}/rocm6.4\ntorch==2.9.1\n"


def test_back_on_cuda_nothing_is_left_of_rocm(sandbox):
    sources = "".join(f'{name} = {{ index = "pytorch-rocm7.2" }}\n' for name in ("torch", "triton-rocm"))
    index = f'[[tool.uv.index]]\nname = "pytorch-rocm7.2"\nurl = "{INDEX}/rocm7.2"\nexplicit = true\n'
    text = project("torch==2.11.0", "triton-rocm") + f"\n[tool.uv.sources]\n{sources}\n{index}"
    sandbox.given({"pyproject.toml": text}, on=LINUX).fix()
    assert "rocm" not in sandbox.text("pyproject.toml")
    assert not sandbox.faults()


def test_a_windows_file_for_amd_loses_its_extras_on_an_nvidia_card(sandbox):
    files = {"requirements-windows.txt": f"-i {AMD}\ntorch[device-gfx1201,optree]==2.13.0+rocm10.0.0\n"}
    sandbox.given(files, on=WINDOWS).fix()
    assert sandbox.text("requirements-windows.txt") == f"-i {INDEX}/cu132\ntorch[optree]==2.13.0+cu132\n"


def test_a_jetson_names_its_wheel_and_an_arm_server_keeps_pypis(sandbox):
    sandbox.given("torch==2.8.0\n", on=ORIN).fix()
    for_jetsons, for_others = sandbox.text().splitlines()
    assert for_jetsons.startswith(f"torch @ {LAB}+f/") and for_jetsons.endswith('.whl ; "tegra" in platform_release')
    assert for_others == 'torch==2.8.0; "tegra" not in platform_release'
    assert (sandbox.predicted(), sandbox.predicted(on=ARM_SERVER)) == (
        {"torch": "2.8.0+cu126.jp6"},
        {"torch": "2.8.0+cpu"},
    )


def test_a_file_for_jetsons_alone_gets_the_index(sandbox):
    sandbox.given({"requirements-jetson.txt": "torch==2.8.0\nflask\n"}, on=ORIN).fix()
    assert sandbox.text("requirements-jetson.txt") == f"--index-url {LAB}\ntorch==2.8.0\nflask\n"


def test_an_old_macos_holds_back_only_macs(sandbox):
    sandbox.given("torch\n", on=machine("macos", None, os_version="13.7.4")).fix("--change-versions")
    assert sandbox.text() == 'torch<=2.8.0; sys_platform == "darwin"\ntorch; sys_platform != "darwin"\n'


@pytest.mark.parametrize("text", [f"--extra-index-url {INDEX}/cu118\ntorch==2.7.0\n", "torch-directml\ntorch==2.4.1\n"])
def test_zluda_and_directml_are_offered_nothing(sandbox, text):
    findings = sandbox.given(text, on=RADEON_ON_WINDOWS).check()["findings"]
    assert [fix for finding in findings for fix in finding["fixes"]] == []


def test_a_private_project_gets_no_vendors_host(sandbox):
    sandbox.given("-i https://packages.example.com/pytorch/whl/cu130\ntorch==2.13.0\n", on=RADEON_ON_WINDOWS)
    assert first_fix(sandbox)["command"].endswith("--extra-index-url YOUR_MIRROR/rocm/whl-next/")


@pytest.mark.parametrize("name", ["requirements.txt", "pyproject.toml"])
def test_a_colleagues_nvidia_card_is_not_given_up(sandbox, name):
    text = "torch==2.9.1\n" if name.endswith(".txt") else project("torch==2.9.1") + "\n[tool.uv]\n"
    with_team(sandbox.given({name: text}, on=RADEON), server=LINUX).fix("--change-versions")
    assert sandbox.text(name) == text
    assert first_fix(sandbox)["command"] == f"pip install torch==2.9.1+rocm6.4 --extra-index-url {INDEX}/rocm6.4"


@pytest.mark.parametrize("name", ["requirements.txt", "pyproject.toml"])
@pytest.mark.parametrize(
    "team",
    [
        (RADEON_ON_WINDOWS, LINUX, MAC),
        (WINDOWS, RADEON),
        (ARC, RADEON),
        (RADEON_ON_WINDOWS, machine("windows", "RX 7900 XT", None)),
    ],
    ids=range(4),
)
def test_one_fix_serves_a_team_that_markers_or_extras_tell_apart(sandbox, name, team):
    text = "torch==2.13.0\n" if name.endswith(".txt") else project("torch==2.13.0") + "\n[tool.uv]\n"
    with_team(sandbox.given({name: text}, on=team[0]), **{f"other{n}": one for n, one in enumerate(team[1:])})
    assert not sandbox.fix().faults(), sandbox.text(name)


def test_a_fix_names_the_gfx_targets_that_the_new_build_drops(sandbox):
    fix = first_fix(sandbox.given(f"--extra-index-url {INDEX}/rocm6.2\ntorch==2.5.1\n", on=RX_6700))
    assert "does not run on some AMD (gfx900, gfx906" in fix["description"]
    assert "GPUs (" not in fix["description"]
