"""The GPU code of an installed torch and of add-ons, and the verdict that it gives."""

import json

import pytest

from tests.contents.unpacked import MATRIX
from tests.support import sandbox as machines
from tests.support.environments import install, site_packages, write, write_environment
from tests.support.gpu_code import CUDA_CONFIG, cuda_config, fatbin
from tests.support.libraries import dll, install_package, shared_object
from torchready.backends.target import platform_target
from torchready.model.contents import CompiledPackage
from torchready.system.contents.gpu_code import torch_gpu_code, with_gpu_code
from torchready.system.contents.read import reading_of
from torchready.system.python.environment import read_environment

USUAL, OTHER = "sm_80 sm_86 sm_100 compute_100", "sm_70 sm_75"
HEADER, LIBRARY = f"torch/{CUDA_CONFIG}", "torch/lib/libtorch_cuda.so"
TURING = machines.machine("linux", "RTX 2080", "580.95.05")


def with_code(*arch_lists, **options):
    return shared_object(sections={".nv_fatbin": b"".join(map(fatbin, arch_lists))}, **options)


def torch_library():
    """As in real builds, a few source files have more architectures than the rest, or fewer."""
    return with_code(f"{USUAL} sm_121a", USUAL, "sm_90a", USUAL)


def reading(root):
    environment = read_environment(str(root))
    return reading_of(environment, platform_target("linux-x86_64", environment.python), MATRIX, {})


def arch_list(code):
    return " ".join(code.arch_list) if code else None


@pytest.mark.parametrize(
    ("header", "library", "expected"),
    [
        pytest.param(USUAL, torch_library, USUAL, id="both agree"),
        pytest.param(None, torch_library, USUAL, id="no header"),
        pytest.param(OTHER, torch_library, USUAL, id="a header of another build"),
        pytest.param(USUAL, lambda: with_code(USUAL, OTHER, OTHER), USUAL, id="a larger library linked in"),
        pytest.param(None, lambda: with_code(USUAL, f"{USUAL} sm_120"), USUAL, id="no usual file"),
        pytest.param(USUAL, lambda: torch_library()[:200], USUAL, id="a damaged library"),
        pytest.param(None, lambda: torch_library()[:200], None, id="nothing to read"),
        pytest.param("", shared_object, None, id="no gpu code"),
    ],
)
def test_the_library_confirms_or_overrules_the_header(tmp_path, header, library, expected):
    root = write_environment(tmp_path / "venv", {"torch": "2.17.0+cu134"})
    write(site_packages(root) / LIBRARY, library())
    if header is not None:
        write(site_packages(root) / HEADER, cuda_config(header))
    assert arch_list(torch_gpu_code(reading(root))) == expected


def test_a_header_left_beside_a_cpu_build_says_nothing(tmp_path):
    root = write_environment(tmp_path / "venv", {"torch": "2.17.0+cpu"})
    write(site_packages(root) / HEADER, cuda_config(USUAL))
    assert torch_gpu_code(reading(root)) is None


@pytest.mark.parametrize(
    ("kind", "system", "path"),
    [
        ("venv", "windows", "Lib/site-packages/torch/lib/torch_cuda.dll"),
        ("conda", "windows", "Library/bin/torch_cuda.dll"),
        ("conda", "linux", "lib/libtorch_cuda.so"),
    ],
)
def test_the_library_is_found_where_each_installer_puts_it(tmp_path, kind, system, path):
    root = write_environment(tmp_path / "env", {"torch": "2.17.0+cu134"}, kind=kind, os=system)
    write(root / path, dll(sections={".nv_fatb": fatbin(USUAL)}) if system == "windows" else torch_library())
    assert arch_list(torch_gpu_code(reading(root))) == USUAL


def test_an_editable_build_is_read_in_its_checkout(tmp_path):
    root, checkout = write_environment(tmp_path / "venv"), tmp_path / "pytorch"
    info = install(checkout, "torch", "2.17.0a0+git1a2b3c", cuda="13.4")
    write(info / "direct_url.json", json.dumps({"url": checkout.as_uri(), "dir_info": {"editable": True}}))
    info.rename(site_packages(root) / info.name)
    write(checkout / HEADER, cuda_config(USUAL))
    assert arch_list(torch_gpu_code(reading(root))) == USUAL


def given_torch(sandbox, version, cuda="13.4"):
    sandbox.given("torch\n", machines.LINUX, installed={})
    site = site_packages(sandbox.environment)
    install(site, "torch", version, cuda=cuda)
    write(site / HEADER, cuda_config(USUAL))
    return sandbox


@pytest.mark.parametrize("version", ["2.17.0+cu139", "2.17.0.dev20270105+cu134", "2.17.0a0+git1a2b3c"])
def test_a_build_that_the_matrix_lacks_gets_a_verdict_and_is_kept(sandbox, version):
    report = given_torch(sandbox, version).check()
    assert (report["status"], report["findings"]) == ("ready", [])
    assert "torch==" not in sandbox.run("install", "--dry-run").out

    sandbox.given({}, TURING)
    assert sandbox.findings() == {"gpu-unsupported": "error"}
    assert "torchready install" in sandbox.finding("gpu-unsupported")["message"]
    assert "torch==" in sandbox.run("install", "--dry-run").out
    assert "driver-too-old" in sandbox.given({}, machines.machine("linux", driver="575.57.08")).faults()


@pytest.mark.parametrize(
    ("requirements", "is_unknown"),
    [
        (f"--pre\n--index-url {machines.INDEX}/nightly/cu134\ntorch\n", False),
        ("torch==2.17.0\n", False),
        ("torch==2.18.0\n", True),
    ],
)
def test_its_verdict_stands_for_a_file_that_it_satisfies(sandbox, requirements, is_unknown):
    findings = given_torch(sandbox, "2.17.0+cu134").given(requirements).findings()
    assert ("unknown-build" in findings) is is_unknown


@pytest.mark.parametrize(
    ("version", "advice"), [("2.17.0+cu134", "matrix update"), ("2.17.0a0+git1a2b3c", "Get torchvision from")]
)
def test_it_is_not_replaced_for_the_sake_of_a_missing_companion(sandbox, version, advice):
    outcome = given_torch(sandbox, version).given("torch\ntorchvision\n").run("install", "--dry-run")
    assert outcome.code == 2 and advice in " ".join(outcome.err.split())


def test_a_pinned_release_that_proved_wrong_is_not_installed_again(sandbox):
    plan = given_torch(sandbox, "2.17.0+cu134").given("torch==2.17.0\n", TURING).run("install", "--dry-run").out
    assert "torch==" in plan and "torch==2.17" not in plan


def test_the_files_outrank_the_matrix(sandbox):
    assert given_torch(sandbox, "2.14.1+cu130").given({}, TURING).faults() == {"gpu-unsupported"}
    assert "such as the published torch 2.14.1+cu130" in sandbox.finding("gpu-unsupported")["message"]


def test_a_cuda_whose_driver_is_not_known_is_not_ready(sandbox):
    report = given_torch(sandbox, "9.0.0+cu190").check()
    assert (report["status"], [finding["rule"] for finding in report["findings"]]) == ("unknown", ["unknown-build"])


@pytest.mark.parametrize(
    ("name", "other_library", "expected"),
    [
        pytest.param("ops", lambda: with_code("sm_75"), "sm_75 sm_86 sm_90a", id="the union"),
        pytest.param("ops", shared_object, "sm_86 sm_90a", id="a library without gpu code"),
        pytest.param("ops", lambda: with_code("sm_75")[:200], None, id="a library that cannot be read"),
        pytest.param("ops", lambda: shared_object(needs=["libnvrtc.so.13"]), None, id="it compiles at run time"),
        pytest.param("torchao", shared_object, None, id="it is known to do without"),
    ],
)
def test_an_add_on_has_the_code_of_all_that_it_loads(tmp_path, name, other_library, expected):
    root = write_environment(tmp_path / "venv")
    files = {
        "ops/_C.so": with_code("sm_86", "sm_90a", needs=["libmore.so"]),
        "ops.libs/libmore.so": other_library(),
        "ops/libops_cuda118.so": with_code("sm_70"),
    }
    install_package(site_packages(root), name, "1.0", files)
    add_on = CompiledPackage(name, "loads", libraries=("ops/_C.so",))
    assert arch_list(with_gpu_code(add_on, reading(root)).gpu_code) == expected
