"""`check` on environments with compiled libraries, from their files to the report."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.environments import site_packages, write, write_environment
from tests.support.gpu_code import fatbin
from tests.support.libraries import install_package, shared_object
from tests.support.sandbox import LINUX
from torchready.system.contents import linking

pytestmark = pytest.mark.usefixtures("warm_matrix")

CHECK = "_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_jb"
OLD_CHECK = "_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib"
NCCL = "nvidia/nccl/lib/libnccl.so.2"
TORCH_CUDA = "torch/lib/libtorch_cuda.so"


@pytest.fixture
def site(sandbox):
    """The site-packages of a whole torch for CUDA 13, with its cuDNN and NCCL."""
    site = site_packages(sandbox.given("torch\nfast\n", on=LINUX, installed={}).environment)
    torch_cuda = shared_object(
        "libtorch_cuda.so",
        exports=[CHECK],
        imports=["ncclCommResume"],
        needs=["libcudnn.so.9", "libnccl.so.2"],
        rpath="$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN/../../nvidia/nccl/lib",
    )
    files = {
        "torch/__init__.py": "",
        "torch/version.py": "__version__ = '2.14.1+cu130'\ncuda = '13.0'\n",
        "torch/_C.so": shared_object(needs=["libtorch_cuda.so"], rpath="$ORIGIN/lib"),
        TORCH_CUDA: torch_cuda,
    }
    install_package(site, "torch", "2.14.1", files, requires=["nvidia-cudnn-cu13==9.24", "nvidia-nccl-cu13==2.30"])
    cudnn = {"nvidia/cudnn/lib/libcudnn.so.9": shared_object("libcudnn.so.9")}
    install_package(site, "nvidia-cudnn-cu13", "9.24", cudnn)
    install_package(site, "nvidia-nccl-cu13", "2.30", {NCCL: shared_object("libnccl.so.2", exports=["ncclCommResume"])})
    install_add_on(site, CHECK)
    return site


def install_add_on(site, symbol, *needs):
    library = shared_object(imports=[symbol], needs=["libtorch_cuda.so", *needs])
    install_package(site, "fast", "1.0", {"fast/_C.so": library}, requires=["torch"])


def uninstall_cudnn(site):
    (site / "nvidia/cudnn/lib/libcudnn.so.9").unlink()
    (site / "nvidia_cudnn_cu13-9.24.dist-info").rename(site.parent / "removed")


def overwrite_nccl(site):
    install_package(site, "nvidia-nccl-cu12", "2.21", {NCCL: shared_object("libnccl.so.2", exports=["ncclSend"])})


def cut_off(path):
    path.write_bytes(path.read_bytes()[:200])


def test_a_whole_environment_is_ready(sandbox, site):
    report = sandbox.check()
    assert (report["status"], report["findings"], report["not_judged"]) == ("ready", [], [])


@pytest.mark.parametrize(
    ("damage", "rule", "named"),
    [
        (uninstall_cudnn, "broken-environment", "nvidia-cudnn-cu13==9.24"),
        (overwrite_nccl, "runtime-library-conflict", "nvidia-nccl-cu12"),
        (lambda site: (site / TORCH_CUDA).unlink(), "broken-environment", TORCH_CUDA),
        (lambda site: cut_off(site / TORCH_CUDA), "broken-environment", TORCH_CUDA),
        (lambda site: cut_off(site / NCCL), "broken-environment", NCCL),
        (lambda site: (site / "fast/_C.so").unlink(), "broken-environment", "fast/_C.so"),
        (lambda site: install_add_on(site, OLD_CHECK), "extension-mismatch", "c10_cuda_check_implementation"),
        (lambda site: install_add_on(site, CHECK, "libcudnn.so.8"), "runtime-library-conflict", "cuDNN 8"),
    ],
    ids=["cudnn", "nccl", "deleted", "cut-off", "nccl-cut-off", "add-on-deleted", "symbol", "other-cudnn"],
)
def test_one_cause_is_one_error(sandbox, site, damage, rule, named):
    damage(site)
    [finding] = sandbox.check()["findings"]
    assert (finding["rule"], finding["severity"]) == (rule, "error")
    assert named in finding["message"]


def test_what_conda_owns_is_mended_with_conda(sandbox):
    sandbox.given("torch\n", on=LINUX).environment = write_environment(
        sandbox.root / "conda", {"torch": "2.14.1+cu130"}, kind="conda"
    )
    files = {"torch/_C.so": shared_object(needs=["libtorch_cuda.so"], rpath="$ORIGIN/lib")}
    install_package(site_packages(sandbox.environment), "torch", "2.14.1+cu130", files, installer="conda")
    message = sandbox.finding("broken-environment")["message"]
    assert "--force-reinstall pytorch=2.14.1" in message
    assert "torchready install" not in message


def test_a_finding_is_silenced_on_its_packages_line(sandbox, site):
    install_add_on(site, OLD_CHECK)
    sarif = json.loads(sandbox.run("check", "--format", "sarif").out)
    assert "extension-mismatch" in [rule["id"] for rule in sarif["runs"][0]["tool"]["driver"]["rules"]]
    assert sandbox.given("torch\nfast  # torchready: ignore[extension-mismatch]\n").findings() == {}


def test_an_unreadable_add_on_is_named_as_not_judged(sandbox, site):
    install_package(site, "fast", "1.0", {"fast/_C.so": shared_object()[:200]}, requires=["torch"])
    [entry] = sandbox.check()["not_judged"]
    assert (entry["reason"], entry["package"]) == ("binaries", "fast")
    assert "Not checked: whether fast will load" in sandbox.run("check").out


def test_an_environment_whose_files_show_nothing_does_not_import_these_rules(sandbox):
    sandbox.given("torch\n", on=LINUX, installed={"torch": "2.14.1+cu130"}).check()
    program = "import sys; from torchready.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    options = ["--machine", sandbox.root / "machine.toml", "--env", sandbox.environment]
    command = [sys.executable, "-c", program, "check", *options]
    loaded = subprocess.run(command, cwd=sandbox.folder, capture_output=True, text=True, check=True).stdout.split()
    assert "torchready.rules.companion_mismatch" in loaded
    assert not {"torchready.rules.repairs", "torchready.matrix.libraries"}.intersection(loaded)


@pytest.mark.parametrize(
    ("arch_list", "requires", "faults"),
    [("sm_75", ["torch"], {"extension-mismatch"}), ("sm_75 compute_75", ["torch"], set()), ("sm_75", [], set())],
)
def test_kernels_in_a_library_that_links_to_nothing_are_judged(sandbox, site, arch_list, requires, faults):
    library = shared_object(sections={".nv_fatbin": fatbin(arch_list)})
    install_package(site, "static", "1.0", {"static/libkernels.so": library}, requires=requires)
    assert sandbox.faults() == faults


@pytest.mark.parametrize(
    ("name", "damaged", "status"),
    [("fast", "library", "unknown"), ("fast", "RECORD", "unknown"), ("six", "RECORD", "ready")],
)
def test_an_environment_with_an_unreadable_add_on_is_not_ready(sandbox, site, name, damaged, status):
    install_package(site, "six", "1.0", {"six.py": ""})
    if damaged == "library":
        install_package(site, name, "1.0", {"fast/_C.so": b"\x7fELF"}, requires=["torch"])
    else:
        (site / f"{name}-1.0.dist-info/RECORD").write_bytes(b"\0")
    assert sandbox.check()["status"] == status
    assert "is installed and fits your" in " ".join(sandbox.run("check").out.split())
    assert "torch ok" in " ".join(sandbox.run("doctor").out.split())


def test_a_package_of_many_failing_libraries_opens_each_only_a_few_times(sandbox, site, monkeypatch):
    library = shared_object(imports=[OLD_CHECK], needs=["libtorch_cuda.so"])
    files = {f"many/{letter}.so": library for letter in "abcdefghijklmnopqrstuvwxyz"}
    install_package(site, "many", "1.0", files, requires=["torch"])
    opened, open_library = [], linking.open_library
    monkeypatch.setattr(linking, "open_library", lambda path: opened.append(path) or open_library(path))
    assert sandbox.faults() == {"extension-mismatch"}
    assert len(files) <= sum("/many/" in path for path in opened) <= 3 * len(files)


def test_another_cudnn_is_a_warning_though_torch_loads(sandbox, site):
    shutil.rmtree(site / "nvidia_cudnn_cu13-9.24.dist-info")
    install_package(
        site, "nvidia-cudnn-cu13", "9.30", {"nvidia/cudnn/lib/libcudnn.so.9": shared_object("libcudnn.so.9")}
    )
    assert sandbox.findings() == {"broken-environment": "warning"}


@pytest.mark.parametrize(("requires", "severity"), [([], "warning"), (["nvidia-nccl-cu12"], "info")])
def test_a_newer_nccl_over_torchs_is_left_only_for_a_package_that_needs_it(sandbox, site, requires, severity):
    library = shared_object("libnccl.so.2", exports=["ncclCommResume", "ncclNew"])
    install_package(site, "nvidia-nccl-cu12", "2.32", {NCCL: library})
    install_package(site, "xgboost", "3.0", {"xgboost.py": ""}, requires=requires)
    assert sandbox.findings() == {"runtime-library-conflict": severity}


@pytest.mark.parametrize(
    ("needs", "faults"), [(["libc10.so"], {"extension-mismatch"}), (["libc10.so", "libshm.so"], set()), ([], set())]
)
def test_an_unreadable_library_of_torch_leaves_in_doubt_only_what_may_use_it(sandbox, site, needs, faults):
    write(site / "torch/lib/libc10.so", shared_object("libc10.so"))
    write(site / "torch/lib/libshm.so", "no library")
    install_package(site, "fast", "1.0", {"fast/_C.so": shared_object(imports=[OLD_CHECK], needs=needs)})
    assert sandbox.faults() == faults
