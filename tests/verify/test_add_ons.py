"""`verify` loads tiny add-ons, through the real loader, after a stand-in torch that has a real library."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import write
from tests.support.libraries import install_package, shared_object
from tests.support.nvml import stand_in
from tests.support.pythons import old_python
from tests.support.stand_in_torch import torch_files
from tests.verify.project import NO_GPU, RTX_4090, WITH_GPU, Project
from torchready.system.python.verifications import store_path

pytestmark = pytest.mark.slow

PRESENT, ABSENT = "_ZN3c105checkEi", "_ZN3c105checkEj"
LOAD = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}), {})\n"
SWALLOW = "try:\n    exec({!r})\nexcept OSError:\n    pass\n".format(LOAD.format("_C.so", 0))


def make_project(folder: Path, python: str = sys.executable) -> Project:
    project = Project(folder, python)
    count_import = f"open({str(folder / 'imports')!r}, 'a').write('.')\n"
    files = torch_files("2.5.1+cu124", fault=count_import + LOAD.format("lib/libc10.so", 0))
    library = shared_object("libc10.so", exports=[PRESENT])
    install_package(project.site, "torch", "2.5.1+cu124", {**files, "torch/lib/libc10.so": library})
    return project


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path)


def add(project, name, code=SWALLOW, *, module=None, symbol=PRESENT, needs=("libc10.so",), more=None):
    module = module or name
    library = shared_object(imports=[symbol] if symbol else [], needs=needs)
    files = {f"{module}/__init__.py": code, f"{module}/_C.so": library}
    return install_package(project.site, name, "1.0", files | (more or {}))


def verdicts(result):
    return {add_on.name: add_on.verdict for add_on in result.add_ons}


def imports_of_torch(project):
    return len((project.root.parent / "imports").read_text())


@pytest.mark.parametrize("python", [None, "3.6"])
def test_a_swallowed_error_is_shown_in_the_loaders_words_and_torch_is_imported_once(tmp_path, python):
    project = make_project(tmp_path, old_python(python) if python else sys.executable)
    add(project, "a-wrong", module="wrong", symbol=ABSENT)
    add(project, "right")
    add(project, "vague", SWALLOW + "raise RuntimeError('operator does not exist')", symbol=ABSENT)

    result = project.verify()

    assert result.passed and not result.is_all_well
    assert verdicts(result) == {"right": "loads", "a-wrong": "fails", "vague": "fails"}
    assert [add_on.error for add_on in result.failed_add_ons] == [
        f"wrong/_C.so: undefined symbol: {ABSENT}",
        f"vague/_C.so: undefined symbol: {ABSENT}",
    ]
    assert "PASSED" not in project.printed
    assert imports_of_torch(project) == 1
    assert project.remembered() == result


def test_no_add_on_hides_or_spoils_the_result_of_another(project):
    add(project, "a", "import os; os.abort()")
    add(project, "b", "import ctypes; ctypes.string_at(0)")
    add(project, "c", "import sys; sys.exit(0)")
    add(project, "d", "import os; os._exit(0)")
    add(project, "e", "for _ in range(30): print('x' * 1_000_000)\nprint('{\"error\": 1}')")
    add(project, "f", "import sys; assert sys.stdin.read() == '' and not sys.argv[1:]")
    add(project, "g", "import torch; del torch.rand")
    add(project, "h", "from torch import rand")

    result = project.verify()

    assert result.passed
    assert verdicts(result) == dict.fromkeys("abcd", "fails") | dict.fromkeys("efgh", "loads")
    assert "Segmentation fault" in result.add_on("b").error
    assert len(project.printed) < 10_000
    assert "b/__init__.py" in project.printed and "importlib" not in project.printed


def test_a_library_that_torch_loads_only_on_first_use_is_no_fault(project):
    write(project.site / "torch/lib/libtorch_cuda_linalg.so", shared_object("libtorch_cuda_linalg.so"))
    add(project, "solver", "", needs=("libc10.so", "libtorch_cuda_linalg.so"))
    add(project, "raises", "raise ValueError('its own')", needs=("libc10.so", "libtorch_cuda_linalg.so"))
    result = project.verify()
    assert [(add_on.name, add_on.error) for add_on in result.failed_add_ons] == [("raises", "ValueError: its own")]


def test_onnxruntime_is_tried_only_through_the_interface_that_it_has(project):
    add(project, "onnxruntime-gpu", "", module="onnxruntime")
    assert verdicts(project.verify()) == {"onnxruntime-gpu": "loads"}
    (project.site / "onnxruntime/__init__.py").unlink()
    assert verdicts(project.verify()) == {"onnxruntime-gpu": "fails"}


def test_an_add_ons_own_error_is_quoted_whole_and_not_blamed_on_torch(project):
    add(project, "codec", "raise RuntimeError('Could not load it. Likely causes:\\n 1. FFmpeg')")
    project.verify()
    assert "FAILED: codec does not work: RuntimeError: Could not load it.\n" in project.printed


def test_a_hang_is_stopped_and_the_next_add_on_is_loaded(project, monkeypatch):
    monkeypatch.setattr("torchready.actions.verify.add_ons._ADD_ON_TIMEOUT", 2)
    add(project, "hangs", "import time; time.sleep(600)")
    add(project, "right")
    result = project.verify()
    assert verdicts(result) == {"hangs": "fails", "right": "loads"}
    assert "no answer" in result.add_on("hangs").error


def test_an_add_on_does_not_pass_on_a_library_that_another_has_loaded(project):
    runtime = {"lender/libcudart.so.42": shared_object("libcudart.so.42")}
    add(project, "lender", LOAD.format("libcudart.so.42", 0), more=runtime)
    add(project, "borrower", needs=("libc10.so", "libcudart.so.42"))
    assert verdicts(project.verify()) == {"lender": "loads", "borrower": "fails"}


def test_only_the_modules_that_a_program_would_import_are_imported(project, tmp_path):
    mark = f"open({str(tmp_path / 'imported')!r}, 'a').write(__name__ + ' ')\n"
    others = {"tests/__init__.py": mark, "space/readme.txt": ""}
    add(project, "kernels-cuda12x", mark, module="space/kernels", more=others)
    assert project.verify().is_all_well
    assert (tmp_path / "imported").read_text() == "space.kernels "


def test_an_add_on_from_pythonpath_says_nothing_of_the_installed_one(project, tmp_path):
    add(project, "right")
    write(tmp_path / "modules/right.py")
    assert verdicts(project.verify(PYTHONPATH=str(tmp_path / "modules"))) == {"right": "unknown"}


def test_what_a_machine_without_a_gpu_lacks_is_no_fault(project):
    add(project, "driven", LOAD.format("_C.so", 0), needs=("libc10.so", "libcuda.so.42"))
    add(project, "runtime", symbol=None, needs=("libcudart.so.42",))
    result = project.verify(NO_GPU, STAND_IN_GPUS="")
    assert result.is_all_well
    assert verdicts(result) == {"driven": "unknown", "runtime": "fails"}
    assert [add_on.name for add_on in project.verify().failed_add_ons] == ["runtime"]


def test_a_library_that_is_opened_by_name_is_tried_without_what_the_test_of_torch_has_loaded(project):
    part, folder = "libcudnn_ops.so.42", project.site / "nvidia/cudnn/lib"
    install_package(project.site, "nvidia-cudnn-cu42", "42.0", {f"nvidia/cudnn/lib/{part}": shared_object(part)})
    extension = shared_object(source=f'const char name[] = "{part}";')
    files = {"ctranslate2/__init__.py": "", "ctranslate2/_ext.so": extension}
    install_package(project.site, "ctranslate2", "4.5.0", files)

    [failed] = project.verify().failed_add_ons
    assert failed.error.startswith(f"{part}: cannot open shared object file")
    assert (failed.next_step, failed.refused_by_loader) == (f"Add {folder} to LD_LIBRARY_PATH.", False)
    assert imports_of_torch(project) == 2

    assert project.verify(NO_GPU, STAND_IN_GPUS="").is_all_well
    assert verdicts(project.verify(LD_LIBRARY_PATH=str(folder))) == {"ctranslate2": "loads"}


def test_a_missing_build_for_torchs_cuda_fails_only_beside_a_gpu(project):
    files = {"bitsandbytes/__init__.py": "", "bitsandbytes/libbitsandbytes_cuda123.so": shared_object()}
    install_package(project.site, "bitsandbytes", "0.42.0", files)
    [failed] = project.verify().failed_add_ons
    assert "libbitsandbytes_cuda124.so: cannot open shared object file" in failed.error
    assert project.verify(NO_GPU, STAND_IN_GPUS="").is_all_well


def test_a_result_lapses_with_its_own_package_and_a_failure_with_any(project):
    right, wrong = add(project, "right"), add(project, "wrong", symbol=ABSENT)
    other = add(project, "other")
    project.verify()
    os.utime(right, (1, 1))
    assert verdicts(project.remembered()) == {"other": "loads"}
    project.verify()
    os.utime(wrong, (1, 1))
    (other.parent / "other/_C.so").unlink()
    assert verdicts(project.remembered()) == {"right": "loads"}


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_pass_does_not_outlive_a_library_of_torch(project, has_checksums):
    project.verify()
    path = Path(store_path(project.environ))
    store = json.loads(path.read_bytes())
    for entry in store["environments"].values():
        if not has_checksums:
            del entry["files"], entry["add_ons"]
    path.write_text(json.dumps(store))
    assert project.remembered().passed
    (project.site / "torch/lib/libc10.so").unlink()
    assert project.remembered() is None


def test_a_failure_of_torch_lapses_when_a_package_is_installed_again_at_the_same_version(project):
    dependency = install_package(project.site, "sympy", "1.0", {"sympy.py": ""})
    assert not project.verify(WITH_GPU, STAND_IN_GPUS="").passed
    assert not project.remembered().passed
    os.utime(dependency, (1, 1))
    assert project.remembered() is None


def test_the_commands_show_what_verify_has_found(project, tmp_path):
    outside = write(tmp_path / "outside/libcudart.so.42", shared_object("libcudart.so.42"))
    add(project, "finds", f"import ctypes; ctypes.CDLL({str(outside)!r})", needs=("libc10.so", "libcudart.so.42"))
    add(project, "raises", "raise ValueError('no such thing')")
    (tmp_path / "project").mkdir()

    def run(*arguments):
        command = [sys.executable, "-m", "torchready", *arguments, "--env", str(project.root)]
        environ = project.environ | stand_in(gpus=[RTX_4090._replace(uuid="GPU-1")])
        done = subprocess.run(command, cwd=tmp_path / "project", env=environ, capture_output=True, text=True)
        return done.returncode, " ".join(done.stdout.split())

    assert "Add-on problem finds 1.0: will not load: it cannot find libcudart.so.42" in run("doctor")[1]
    code, output = run("verify")
    assert code == 1 and "Next: Install raises again" in output
    code, output = run("doctor")
    assert code == 1
    assert "torch ok 2.5.1+cu124; passed `verify` Add-on ok finds 1.0: passed `verify`" in output
    assert "Add-on problem raises 1.0: failed `verify`: ValueError: no such thing" in output

    (project.site / "torch/lib/libc10.so").unlink()
    assert "FAILED: The installed torch 2.5.1+cu124 is missing torch/lib/libc10.so" in run("verify")[1]
