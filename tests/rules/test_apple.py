"""A Mac's macOS, and a Python under Rosetta."""

import pytest

from tests.support.environments import site_packages, write, write_environment
from tests.support.sandbox import INDEX, machine
from tests.support.targets import MATRIX
from torchready.backends.mps import MPS
from torchready.backends.target import target_of
from torchready.formats.machine_file import format_machine, parse_machine
from torchready.model.environment import InstalledPackage
from torchready.model.machine import Machine
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.machines import MachineSource

UNIVERSAL = b"\xca\xfe\xba\xbe".ljust(128, b"\0")


def mac(version, **more):
    return machine("macos", gpu=None, os_version=version, **more)


@pytest.mark.parametrize(
    ("macos", "text", "severity", "fixed"),
    [
        ("13.7.4", "torch==2.9.1\ntorchvision==0.24.1\n", "warning", "2.8.0"),
        ("13.7.4", "torch\ntorchvision\ntorchaudio\n", "warning", "2.8.0"),
        ("13", "torch==2.12.0\n", "error", "2.8.0"),
        ("12.7.6", "torch==2.5.1\n", "warning", "2.4.1"),
        ("13.7.4", f"torch @ {INDEX}/cpu/torch-2.12.0-cp312-cp312-macosx_14_0_arm64.whl\n", "error", None),
    ],
)
def test_the_fix_moves_to_the_last_torch_with_a_gpu(sandbox, macos, text, severity, fixed):
    sandbox.given(text, on=mac(macos))
    assert sandbox.findings() == {"os-too-old": severity}
    assert f"torch {fixed or ''}" in sandbox.finding("os-too-old")["message"].partition(". ")[2]
    if fixed:
        assert sandbox.fix("--change-versions").predicted()["torch"] == f"{fixed}+cpu"
        assert not sandbox.faults()


@pytest.mark.parametrize(
    ("macos", "text"),
    [
        ("14.0", "torch"),
        ("26.1", "torch"),
        (None, "torch"),
        ("13.0", "torch==2.8.0"),
        ("12.3", "torch==2.4.1"),
        ("13.7.4", "torch==2.8.0; platform_release < '23'\ntorch==2.12.0; platform_release >= '23'"),
    ],
)
def test_a_macos_that_is_new_enough_or_unknown_is_healthy(sandbox, macos, text):
    assert sandbox.given(text, on=mac(macos)).findings() == {}


@pytest.mark.parametrize(("macos", "release"), [("13.7.4", "2.8.0"), ("14.0", "2.12.0"), (None, "2.12.0")])
def test_markers_see_the_kernel(sandbox, macos, release):
    text = "torch==2.8.0; platform_release < '23'\ntorch==2.12.0; platform_release >= '23'\n"
    assert sandbox.given(text, on=mac(macos)).predicted() == {"torch": f"{release}+cpu"}


def test_where_no_torch_has_the_gpu_only_macos_can_change(sandbox):
    sandbox.given("torch==2.6.0\n", on=mac("11.7"))
    assert sandbox.finding("os-too-old")["message"].endswith(
        "no version of torch can use the GPU on this macOS version."
    )
    assert sandbox.fix("--change-versions").text() == "torch==2.6.0\n"


def test_an_installed_torch_is_judged_and_a_working_one_believed(sandbox):
    assert sandbox.given("", on=mac("13.7"), installed={"torch": "2.10.0"}).findings() == {"os-too-old": "warning"}
    sandbox.environment = write_environment(sandbox.root / "other", {"torch": "2.8.0"}, os="macos", arch="arm64")
    assert sandbox.given("torch\n").findings() == {"os-too-old": "info"}


def with_intel_wheel(root):
    write(site_packages(root) / "torch-2.2.2.dist-info/WHEEL", "Tag: cp312-none-macosx_10_9_x86_64\n")


@pytest.mark.parametrize(
    ("text", "severity"), [("torch==2.8.0\n", "error"), ("torch\n", "warning"), ("torch==2.2.2\n", "info")]
)
def test_the_cure_for_rosetta_is_an_arm_python(sandbox, text, severity):
    sandbox.given(text, on=mac("15.1"), installed={"torch": "2.2.2"})
    with_intel_wheel(sandbox.environment)
    assert sandbox.findings()["emulated-python"] == severity
    assert sandbox.faults() <= {"emulated-python"}
    assert "Intel Mac" not in sandbox.run("check").out
    assert "(arm64)" in sandbox.finding("emulated-python")["message"]
    assert sandbox.fix("--change-versions").text() == text


def test_a_real_intel_mac_moves_to_its_last_torch(sandbox):
    sandbox.given("torch==2.8.0\n", on=mac("13.7", arch="x86_64"))
    assert sandbox.faults() == {"no-such-build"}
    assert sandbox.fix("--change-versions").predicted()["torch"] == "2.2.2+cpu"


def target_on_a_mac(folder, processor="arm64", **environ):
    base = CheckContext(MATRIX, target_of(Machine("macos", processor, gpus=()), MATRIX, None))
    source = MachineSource({"XDG_CACHE_HOME": str(folder / "cache"), **environ})
    return load_context(source, base, str(folder), None).target


@pytest.mark.parametrize("kind", ["venv", "conda"])
@pytest.mark.parametrize(
    ("processor", "python", "expected"),
    [("arm64", "x86_64", True), ("arm64", "arm64", False), ("x86_64", "x86_64", False)],
)
def test_rosetta_shows_in_the_interpreter(tmp_path, kind, processor, python, expected):
    write_environment(tmp_path / ".venv", os="macos", kind=kind, arch=python)
    assert target_on_a_mac(tmp_path, processor).under_rosetta is expected


def test_a_universal_python_shows_rosetta_only_by_its_wheels(tmp_path):
    root = write_environment(tmp_path / ".venv", {"torch": "2.2.2"}, os="macos")
    write(root / "bin/python", UNIVERSAL)
    assert not target_on_a_mac(tmp_path).under_rosetta
    with_intel_wheel(root)
    assert target_on_a_mac(tmp_path).under_rosetta


def test_the_python_on_path_counts_where_there_is_no_environment(tmp_path):
    python = write_environment(tmp_path / "brew", os="macos", kind="system", arch="x86_64")
    target = target_on_a_mac(tmp_path / "project", PATH=str(python / "bin"))
    assert target.under_rosetta
    assert not target.native().under_rosetta
    assert not target.native().on_platform("macos", "x86_64").under_rosetta


@pytest.mark.parametrize(
    ("system", "arch", "expected"), [("macos", "arm64", True), ("macos", "x86_64", False), ("windows", "arm64", False)]
)
def test_verify_demands_the_gpu_of_apple_silicon(system, arch, expected):
    assert MPS.must_be_used(InstalledPackage("torch", "2.8.0"), Machine(system, arch)) is expected


def test_a_file_with_apples_gpu_and_intels_processor_means_rosetta(sandbox):
    sandbox.given("torch==2.9.1\n", machine("macos", "Apple M2", None, arch="x86_64"))
    assert sandbox.findings() == {"emulated-python": "error"}
    assert sandbox.fix("--change-versions").text() == "torch==2.9.1\n"
    assert sandbox.findings(on=mac("13.7", arch="x86_64")) == {"no-such-build": "error"}

    described = parse_machine('os = "macos"\narch = "x86_64"\ngpus = ["M2"]', "mac.toml")
    assert parse_machine(format_machine(described), "mac.toml") == described


def test_the_version_that_an_old_python_reports_is_unknown(sandbox):
    assert not sandbox.given("torch==2.9.1\n", mac("10.16")).faults()
