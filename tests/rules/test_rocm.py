"""ROCm builds on AMD's GPUs, from the files and the machine to the findings."""

import pytest

from tests.support.sandbox import INDEX, machine

XTX, NAVI22, GRAPHICS = "RX 7900 XTX", "RX 6700 XT", "Radeon 610M"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
AMD_INDEX = "--index-url https://stable.repo.amd.com/rocm/whl-next/\n"
AMD_TORCH = "2.13.0+rocm10.0.0"


def radeon(gpu=XTX, os="linux", **more):
    return machine(os, gpu, driver=None, **more)


def from_pytorch(variant, release="2.9.1"):
    return f"--index-url {INDEX}/{variant}\ntorch=={release}\n"


def from_amd(extras):
    return f"{AMD_INDEX}torch[{extras}]=={AMD_TORCH}\n"


@pytest.mark.parametrize(
    ("gpu", "variant", "release", "severity"),
    [
        (XTX, "rocm6.4", "2.9.1", None),
        pytest.param("RX 7800 XT", "rocm6.2", "2.5.1", "warning", id="an override, set elsewhere, would cure it"),
        pytest.param("RX 9070 XT", "rocm6.2", "2.5.1", "error", id="a list that was read"),
        pytest.param("RX 9070 XT", "rocm6.2.4", "2.6.0", "warning", id="a reported list"),
        pytest.param("Radeon VII", "rocm6.4", "2.9.1", "warning", id="listed but doubtful"),
        ("Radeon VII", "rocm6.3", "2.9.1", None),
        pytest.param("RX Vega 64", "rocm6.4", "2.9.1", "info", id="unconfirmed"),
        pytest.param("Radeon 780M", "rocm6.4", "2.9.1", "warning", id="graphics for which the project chose ROCm"),
    ],
)
def test_a_build_runs_only_on_its_own_targets(sandbox, gpu, variant, release, severity):
    findings = sandbox.given(f"{from_pytorch(variant, release)}numpy<2\n", radeon(gpu)).findings()
    assert findings.get("gpu-unsupported") == severity


@pytest.mark.parametrize(
    ("gpu", "os", "advised"),
    [
        (XTX, "linux", "from PyTorch's rocm"),
        (NAVI22, "linux", "torch[device-gfx1031]"),
        (XTX, "windows", "torch[device-gfx1100]"),
    ],
)
def test_the_advice_for_a_plain_torch(sandbox, gpu, os, advised):
    [finding] = sandbox.given("torch\n", radeon(gpu, os)).check()["findings"]
    assert finding["rule"] == ("wrong-accelerator" if os == "linux" else "cpu-only-build")
    assert advised in finding["message"]
    assert OVERRIDE not in finding["message"] and "label" not in finding["message"]


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        (from_amd("device-gfx1100"), None),
        (from_amd("device-all"), None),
        (from_amd("device-gfx1201,device-gfx1100"), None),
        pytest.param(f"{AMD_INDEX}torch=={AMD_TORCH}\namd-torch-device-gfx1100=={AMD_TORCH}\n", None, id="frozen"),
        (f"{AMD_INDEX}torch=={AMD_TORCH}\n", "error"),
        (from_amd("device-gfx1101"), "error"),
        pytest.param(from_amd("device-gfx110X"), "error", id="a family has no extra"),
        pytest.param(from_amd("device-gfx1100") + "torchvision==0.28.0+rocm10.0.0\n", "warning", id="torchvision"),
        ("--index-url https://repo.amd.com/rocm/whl/gfx110X-all/\ntorch\n", None),
        ("--index-url https://repo.amd.com/rocm/whl/gfx120X-all/\ntorch\n", "warning"),
    ],
)
def test_amds_builds_have_the_kernels_that_are_asked_for(sandbox, files, severity):
    findings = sandbox.given(files, radeon(os="windows")).findings()
    assert findings == ({"gpu-unsupported": severity} if severity else {})


@pytest.mark.parametrize(
    ("package", "faults"), [("gfx1100", set()), ("gfx11", {"gpu-unsupported"}), ("gfx1201", {"gpu-unsupported"})]
)
def test_an_installed_build_has_the_kernels_of_its_device_packages(sandbox, package, faults):
    installed = {"torch": AMD_TORCH, f"amd-torch-device-{package}": AMD_TORCH}
    assert sandbox.given(from_amd("device-gfx1100"), radeon(os="windows"), installed).faults() == faults


@pytest.mark.parametrize(
    ("gpu", "files", "value", "severity", "advice"),
    [
        (NAVI22, from_pytorch("rocm6.3"), "11.0.0", "warning", "Set that variable to 10.3.0."),
        (NAVI22, from_pytorch("rocm6.3"), "10.3.1", "warning", "Set that variable to 10.3.0."),
        (NAVI22, from_pytorch("rocm6.3"), "10.3.2", "warning", "Set that variable to 10.3.0."),
        (NAVI22, from_pytorch("rocm6.3"), "gfx1030", "error", "Set that variable to 10.3.0."),
        (NAVI22, from_amd("device-gfx1031"), "10.3.0", "warning", "Unset that variable."),
        (XTX, from_pytorch("rocm6.3"), "10.3.0", "warning", "Unset that variable."),
        (XTX, from_pytorch("rocm6.3"), "11.0", "error", "Unset that variable."),
        ("RX 7600", from_pytorch("rocm6.3"), "11.0.0", "info", "Unset that variable."),
    ],
)
def test_a_wrong_override_is_mended_in_the_variable(sandbox, gpu, files, value, severity, advice):
    [finding] = sandbox.given(files, radeon(gpu, env={OVERRIDE: value})).check()["findings"]
    assert (finding["rule"], finding["severity"]) == ("gpu-unsupported", severity)
    assert finding["message"].endswith(advice)
    assert sandbox.fix("--change-versions").text() == files


@pytest.mark.parametrize(
    ("on", "files"),
    [
        (radeon(NAVI22, env={OVERRIDE: "10.3.0"}), from_pytorch("rocm6.3")),
        (radeon(env={OVERRIDE: "11.0.0"}), from_pytorch("rocm6.3")),
        pytest.param(radeon(os="windows", env={OVERRIDE: "10.3.0"}), from_amd("device-gfx1100"), id="windows has none"),
        pytest.param(radeon([XTX, NAVI22], env={f"{OVERRIDE}_2": "10.3.0"}), from_pytorch("rocm6.3"), id="by node"),
    ],
)
def test_an_override_that_does_no_harm(sandbox, on, files):
    assert sandbox.given(files, on).faults() == set()


def test_an_override_does_not_carry_rdna1_past_rocm_5_2(sandbox):
    on = radeon("RX 5700 XT", python="3.10.14", env={OVERRIDE: "10.3.0"})
    assert sandbox.given(from_pytorch("rocm5.2", "1.13.1") + "numpy<2\n", on).faults() == set()
    assert sandbox.given(from_pytorch("rocm6.3"), on).faults() == {"gpu-unsupported"}


@pytest.mark.parametrize(
    ("name", "script", "is_set"),
    [
        ("run.sh", f"export {OVERRIDE}=10.3.0\npython main.py\n", True),
        ("main.py", f'import os\nos.environ["{OVERRIDE}"] = "10.3.0"\n', True),
        ("run.sh", f"# export {OVERRIDE}=10.3.0\n", False),
        ("run.sh", f"echo Try {OVERRIDE}=10.3.0\n", False),
        ("run.sh", f"export {OVERRIDE}=11.0.0\n", False),
    ],
)
def test_a_project_may_set_the_override_itself(sandbox, name, script, is_set):
    files = {"requirements.txt": from_pytorch("rocm6.3"), name: script}
    installed = {"torch": "2.9.1+rocm6.3"}
    assert sandbox.given(files, radeon(NAVI22), installed).faults() == (set() if is_set else {"gpu-unsupported"})


@pytest.mark.parametrize(
    ("on", "severity"),
    [
        (radeon([XTX, GRAPHICS], "windows"), "warning"),
        (radeon([XTX, GRAPHICS], "windows", env={"HIP_VISIBLE_DEVICES": "1"}), None),
        (radeon([XTX, GRAPHICS], "windows", env={"CUDA_VISIBLE_DEVICES": "0"}), None),
        (radeon([XTX, GRAPHICS]), None),
        (radeon([GRAPHICS, XTX]), "warning"),
        (radeon([GRAPHICS, XTX], env={"HIP_VISIBLE_DEVICES": "1"}), None),
        (radeon([GRAPHICS, XTX], env={"HIP_VISIBLE_DEVICES": "0"}), "error"),
        pytest.param(
            radeon([GRAPHICS, XTX], env={"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "0"}),
            None,
            id="ROCR's variable comes first",
        ),
    ],
)
def test_graphics_beside_a_card(sandbox, on, severity):
    assert sandbox.given(from_amd("device-gfx1100"), on).findings().get("gpu-unsupported") == severity


def test_a_launcher_may_choose_the_card(sandbox):
    files = {"requirements.txt": from_amd("device-gfx1100"), "run.bat": "set HIP_VISIBLE_DEVICES=1\n"}
    assert sandbox.given(files, radeon([GRAPHICS, XTX], "windows")).findings() == {}


def test_graphics_beside_a_card_say_nothing_against_the_installed_build(sandbox):
    installed = {"torch": AMD_TORCH, "amd-torch-device-gfx1100": AMD_TORCH}
    findings = sandbox.given("torch\n", radeon([GRAPHICS, XTX], "windows"), installed).findings()
    assert findings == {"gpu-unsupported": "warning", "cpu-only-build": "info"}


def test_graphics_beside_a_card_do_not_hold_up_a_fix(sandbox):
    sandbox.given("torch==2.9.1\n", radeon([GRAPHICS, XTX])).fix()
    assert sandbox.predicted()["torch"].startswith("2.9.1+rocm")


@pytest.mark.parametrize(
    ("on", "findings"),
    [
        (radeon("Radeon 780M"), {}),
        (radeon("Radeon 780M", "windows"), {}),
        (radeon(env={"HIP_VISIBLE_DEVICES": "-1"}), {}),
        (radeon(container=True, missing_devices=["/dev/kfd"]), {}),
        (radeon("RX 580"), {"cpu-only-build": "info"}),
        (radeon("Radeon VII", "windows"), {"cpu-only-build": "info"}),
        (machine("linux", ["RTX 4090", GRAPHICS], "580.95.05"), {}),
        (machine("linux", ["RTX 4090", XTX], "580.95.05"), {}),
    ],
)
def test_the_default_build_is_right(sandbox, on, findings):
    assert sandbox.given("torch==2.9.1\n", on).findings() == findings


@pytest.mark.parametrize(
    "on",
    [radeon(wsl=True), radeon(None, other_gpus=["amd"]), radeon("AMD Radeon RX 9999 XT")],
    ids=["wsl", "no model", "unknown card"],
)
@pytest.mark.parametrize("files", ["torch==2.9.1\n", from_pytorch("rocm6.2", "2.5.1")])
def test_what_is_unknown_is_not_judged(sandbox, on, files):
    report = sandbox.given(files, on).check()
    assert report["findings"] == []
    assert [entry["reason"] for entry in report["not_judged"]] == ["gpu"]


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        (from_pytorch("cu118", "2.7.1"), None),
        ({"requirements-zluda.txt": from_pytorch("cu128", "2.7.1")}, None),
        ({"requirements.txt": from_pytorch("cu128", "2.7.1"), "run.bat": "zluda\\zluda.exe -- python main.py\n"}, None),
        ("torch\n", {"torch": "2.7.1+cu118"}),
        ("torch==2.4.1\ntorch-directml\n", None),
        ("torch\n", {"torch": "2.4.1+cpu", "torch-directml": "0.2.5.dev240914"}),
    ],
)
def test_zluda_and_directml_are_left_alone(sandbox, files, installed):
    assert sandbox.given(files, radeon(os="windows"), installed).faults() == set()
    before = {path: path.read_bytes() for path in sandbox.folder.iterdir()}
    sandbox.fix("--change-versions")
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(("os", "variant"), [("windows", "cu128"), ("linux", "cu118"), ("linux", "xpu")])
def test_another_vendors_build_without_a_sign_of_zluda(sandbox, os, variant):
    assert sandbox.given(from_pytorch(variant, "2.7.1"), radeon(os=os)).findings() == {"wrong-accelerator": "warning"}


@pytest.mark.parametrize(("os", "severity"), [("linux", "error"), ("windows", "warning")])
def test_a_card_without_its_driver(sandbox, os, severity):
    on = radeon(os=os) | {"gpus": [{"name": XTX, "driver": "none"}], "missing_devices": ["/dev/kfd"]}
    [finding] = sandbox.given(from_amd("device-gfx1100"), on).check()["findings"]
    assert (finding["rule"], finding["severity"]) == ("driver-missing", severity)
    assert "NVIDIA" not in finding["message"]


@pytest.mark.parametrize(
    ("on", "files", "remedy"),
    [
        (radeon(denied_devices=["/dev/kfd"]), from_pytorch("rocm6.4"), "usermod -aG render,video"),
        (radeon(denied_devices=["/dev/kfd"], container=True), from_pytorch("rocm6.4"), "--group-add"),
        (radeon(missing_devices=["/dev/kfd"], container=True), from_pytorch("rocm6.4"), "--device /dev/kfd"),
        pytest.param(radeon(denied_devices=["/dev/kfd"]), "torch==2.9.1\n", "usermod", id="beside the wrong build"),
        (radeon("Arc B580", denied_devices=["/dev/dri/renderD128"]), from_pytorch("xpu"), "usermod"),
        (radeon("Arc B580", denied_devices=["/dev/kfd"]), from_pytorch("xpu"), None),
        (radeon(denied_devices=["/dev/kfd"]), from_pytorch("cpu"), None),
        (radeon("Radeon 780M", denied_devices=["/dev/kfd"]), "torch==2.9.1\n", None),
        (machine("linux", ["RTX 4090", GRAPHICS], "580.95.05", denied_devices=["/dev/kfd"]), "torch==2.9.1\n", None),
    ],
)
def test_access_to_the_device_files(sandbox, on, files, remedy):
    findings = sandbox.given(files, on).check()["findings"]
    messages = [finding["message"] for finding in findings if finding["rule"] == "gpu-not-accessible"]
    assert [remedy in message for message in messages] == ([True] if remedy else [])


@pytest.mark.parametrize(("glibc", "faults"), [("2.40", set()), ("2.41", {"known-issue"})])
def test_an_old_wheel_asks_for_an_executable_stack(sandbox, glibc, faults):
    files = from_pytorch("rocm5.7", "2.3.1")
    assert sandbox.given(files, radeon(glibc=glibc)).faults() == faults


@pytest.mark.parametrize(
    ("other", "findings"),
    [(XTX, {}), (NAVI22, {"gpu-unsupported": "warning"}), (GRAPHICS, {"wrong-accelerator": "warning"})],
)
def test_a_rocm_build_beside_an_nvidia_card(sandbox, other, findings):
    assert (
        sandbox.given(from_pytorch("rocm6.4"), machine("linux", ["RTX 4090", other], "580.95.05")).findings()
        == findings
    )


def test_a_series_is_not_the_last_because_the_next_has_no_rocm_build_yet(sandbox):
    files = f"{AMD_INDEX}torch[device-gfx1100]\n"
    assert sandbox.given(files, radeon(os="windows")).findings() == {}


def test_a_placeholder_for_the_extra_is_not_judged(sandbox):
    assert sandbox.given(from_amd("device-gfxXXXX"), radeon(os="windows")).findings() == {"unknown-build": "info"}


def test_an_image_may_get_its_override_when_it_is_run(sandbox):
    dockerfile = f"FROM python:3.12\nRUN pip install torch==2.9.1 --index-url {INDEX}/rocm6.3\n"
    assert sandbox.given({"Dockerfile": dockerfile}, radeon(NAVI22)).findings() == {"gpu-unsupported": "info"}


@pytest.mark.parametrize(("extra", "severity"), [("device-gfx1100", "warning"), ("device-all", "info")])
def test_graphics_of_unknown_model_have_no_kernels_in_a_cards_extra(sandbox, extra, severity):
    sandbox.given(from_amd(extra), radeon(["AMD Radeon(TM) Graphics", XTX], "windows"))
    assert sandbox.findings() == {"gpu-unsupported": severity}


def test_of_two_builds_known_at_second_hand_pytorchs_own_is_offered(sandbox):
    assert sandbox.given("torch==2.12.0\n", radeon(XTX)).fix().predicted()["torch"] == "2.12.0+rocm7.2"


def test_the_dependencies_that_a_message_leaves_unnamed_are_all_counted(sandbox):
    project = f"""
        [project]
        name = "demo"
        dependencies = ["torch==2.14.1"]
        [tool.uv]
        sources.torch = {{ index = "rocm" }}
        index = [{{ name = "rocm", url = "{INDEX}/rocm7.14", explicit = true }}]
    """
    message = sandbox.given({"pyproject.toml": project}, radeon(XTX)).finding("missing-index")["message"]
    unnamed = int(message.partition(" more as dependencies")[0].split()[-1])
    assert unnamed > 20


@pytest.mark.parametrize("installed", [None, {"torch": "2.13.0+cpu"}])
def test_graphics_beside_a_card_are_reported_before_the_build_is_fixed(sandbox, installed):
    sandbox.given("torch==2.13.0\n", radeon([GRAPHICS, XTX], "windows"), installed)
    assert sandbox.findings() == {"cpu-only-build": "warning", "gpu-unsupported": "warning"}
    assert "as device 0" in sandbox.finding("gpu-unsupported")["message"]
    assert "Next: Run `torchready install`." in sandbox.run("doctor").out
    sandbox.fix()
    assert "device-gfx1100" in sandbox.text()


@pytest.mark.parametrize(
    ("text", "env"),
    [("torch==2.13.0\n", {"HIP_VISIBLE_DEVICES": "1"}), (from_pytorch("cpu"), {}), ("torch-directml\n", {})],
)
def test_no_fault_is_foreseen_that_would_not_come(sandbox, text, env):
    assert "gpu-unsupported" not in sandbox.given(text, radeon([GRAPHICS, XTX], "windows", env=env)).findings()


@pytest.mark.parametrize("torch", ["", "torch\n", "torch==2.4.1\n"])
@pytest.mark.parametrize(
    "on",
    [radeon(os="windows"), radeon(), machine("windows", "RTX 4090"), machine("linux", "RTX 5090", "580.88", wsl=True)],
)
def test_directml_is_silent_with_its_own_torch(sandbox, torch, on):
    assert sandbox.given(f"{torch}torch-directml\n", on).findings() == {}
    assert sandbox.predicted()["torch"].startswith("2.4.1")


def test_directml_refuses_another_torch(sandbox):
    sandbox.given("torch==2.9.1\ntorch-directml\n", radeon(os="windows"))
    assert sandbox.findings() == {"dependency-conflict": "error"}
    sandbox.fix("--change-versions")
    assert sandbox.findings() == {}
    assert sandbox.predicted()["torch"].startswith("2.4.1")


@pytest.mark.parametrize("gpu", [XTX, "Arc B580"])
@pytest.mark.parametrize(
    ("files", "installed", "is_named"),
    [
        ("torch==2.8.0\nvllm\n", None, True),
        ({"train.py": "import torch\n"}, {"torch": "2.8.0+cu128", "vllm": "0.11.0"}, True),
        ("torch==2.8.0\n", None, False),
    ],
)
def test_the_advice_for_a_build_says_that_vllm_is_in_the_way(sandbox, gpu, files, installed, is_named):
    message = sandbox.given(files, radeon(gpu), installed).finding("wrong-accelerator")["message"]
    assert ("vllm will still not run: it is built" in message) == is_named


def test_an_override_that_the_advised_build_cannot_run_with_is_reported_at_once(sandbox):
    on = radeon("RX 5700 XT", env={OVERRIDE: "10.3.0"})
    messages = [one["message"] for one in sandbox.given(from_pytorch("rocm6.2", "2.5.1"), on).check()["findings"]]
    assert len(messages) == 2
    assert any(
        "device-gfx1010" in message and OVERRIDE in message and "Unset that variable" in message for message in messages
    )


@pytest.mark.parametrize("on", [radeon(wsl=True), radeon("AMD Radeon RX 9999 XT")], ids=["wsl", "unknown card"])
def test_the_table_of_builds_says_that_it_leaves_out_an_unknown_gpu(sandbox, on):
    assert "these builds would not use it" in sandbox.given("torch\n", on).run("matrix", "show").out


@pytest.mark.parametrize(
    "files",
    [
        "--index-url https://repo.amd.com/rocm/whl/gfx120X-all/\ntorch\n",
        "torch==2.10.0+rocm7.13.0\n",
        "torch==2.9.1+rocm7.2.1\n",
    ],
    ids=["another family", "no family", "no folder"],
)
def test_a_build_that_is_never_offered_is_not_advised_where_it_fails(sandbox, files):
    [finding] = sandbox.given(files, radeon(os="windows")).check()["findings"]
    assert "torch[device-gfx1100]" in finding["message"]


def test_a_wheel_that_a_new_glibc_refuses_is_moved_to_a_newer_rocm(sandbox):
    sandbox.given(from_pytorch("rocm5.7", "2.3.1"), radeon(glibc="2.41")).fix("--change-versions")
    assert (sandbox.faults(), sandbox.text()) == (set(), from_pytorch("rocm6.0", "2.4.1"))
