"""`install` mends what an environment's files show, with real pip and uv, and libraries that the real loader opens."""

import json
import os
import subprocess
from unittest import mock

import pytest

from tests.support.environments import site_packages, write
from tests.support.index import PYPI, Wheel
from tests.support.libraries import install_package, shared_object
from tests.support.sandbox import INDEX, LINUX, machine, write_machine
from tests.support.stand_in_torch import torch_files
from tests.support.systems import linux_only
from tests.support.workshop import MIRROR, TORCH
from torchready.model.commands import commands_in

pytestmark = linux_only("compiling ELF libraries")

OLD_SYMBOL, NEW_SYMBOL = "_ZN3c103oldEv", "_ZN3c103newEv"
LOAD_LIBRARIES = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/lib/libtorch_cuda.so', os.RTLD_GLOBAL)"
HEALTHY = ("torch", "nvidia-cudnn-cu13", "nvidia-nccl-cu13", "numpy")
LIBTORCH = "torch/lib/libtorch_cuda.so"


def wheel(name, version, files, *requires):
    return Wheel(f"{name.replace('-', '_')}-{version}-py3-none-any.whl", requires, files)


def torch_wheel(version=TORCH, cuda=13, symbol=NEW_SYMBOL):
    library = shared_object(
        "libtorch_cuda.so",
        exports=[symbol],
        imports=[f"nccl{cuda}", f"cudnn{cuda}"],
        needs=["libcudnn.so.9", "libnccl.so.2"],
        rpath="$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN/../../nvidia/nccl/lib",
    )
    files = torch_files(version, "13.0", LOAD_LIBRARIES) | {LIBTORCH: library}
    return wheel("torch", version, files, f"nvidia-cudnn-cu{cuda}==9.{cuda}", f"nvidia-nccl-cu{cuda}==2.{cuda}")


def nvidia_wheel(name, major, cuda):
    soname = f"lib{name}.so.{major}"
    library = shared_object(soname, exports=[f"{name}{cuda}"]) + bytes(cuda)
    return wheel(f"nvidia-{name}-cu{cuda}", f"{major}.{cuda}", {f"nvidia/{name}/lib/{soname}": library})


def onnxruntime_wheel(name):
    files = {"onnxruntime/__init__.py": f"BUILD = {name!r}\n", f"onnxruntime/capi/only_{len(name)}.py": "x = 1\n"}
    library = shared_object(exports=["run"]) + name.encode()
    return wheel(name, "1.32.0", files | {"onnxruntime/capi/libonnxruntime.so": library})


def add_on_wheel(version, symbol, *requires):
    library = shared_object(imports=[symbol], needs=["libtorch_cuda.so"])
    return wheel("fastops", version, {"fastops/__init__.py": "", "fastops/_C.so": library}, *requires)


@pytest.fixture
def shop(shop):
    """The workshop with PyPI's CUDA 13 torch, a CUDA 12 one on the mirror, and a driver for both."""
    libraries = [nvidia_wheel(name, major, cuda) for name, major in (("cudnn", 9), ("nccl", 2)) for cuda in (12, 13)]
    runtimes = [onnxruntime_wheel("onnxruntime"), onnxruntime_wheel("onnxruntime-gpu")]
    shop.index.add(PYPI, torch_wheel(), *libraries, *runtimes, wheel("whisper", "1.0", {}, "onnxruntime"))
    shop.index.add(f"{MIRROR}/cu126", torch_wheel(f"{TORCH}+cu126", 12, OLD_SYMBOL))
    shop.sandbox.given("torch\n")
    return shop.with_new_driver()


def by_hand(shop, verb, *arguments):
    flags = ["--no-deps"] if verb == "install" else []
    shop.call("uv", "pip", verb, "-q", "--python", shop.venv, *flags, *arguments)
    shop.index.requests.clear()


def run(shop, *arguments):
    with mock.patch.dict(os.environ, shop.environ, clear=True):
        return shop.sandbox.bare(*arguments)


def install(shop, status=0):
    """Return the output of an install, which must never send its user back to the same command."""
    outcome = run(shop, "install", "--yes")
    output = outcome.out + outcome.err
    assert outcome.code == status, output
    assert "install" not in commands_in(output), output
    return " ".join(output.split())


def downloaded(shop):
    return {name.rsplit("-", 3)[0] for name in shop.index.downloads}


def python_says(shop, code):
    return subprocess.run([shop.venv / "bin/python", "-c", code], capture_output=True, text=True).stdout.strip()


def overwrite_onnxruntime(shop):
    by_hand(shop, "install", "onnxruntime-gpu", "whisper")
    by_hand(shop, "install", "onnxruntime")


@pytest.mark.parametrize("maker", ["venv", "uv"])
def test_several_faults_are_mended_by_one_plan(shop, maker):
    overwrite_onnxruntime(shop.with_venv(maker, *HEALTHY))
    by_hand(shop, "uninstall", "nvidia-cudnn-cu13")
    by_hand(shop, "install", "nvidia-nccl-cu12")
    shop.environ["UV_NO_CACHE"] = "1"

    output = install(shop)

    assert "One more repair" not in output
    assert "Remove nvidia-nccl-cu12 2.12, which installs the same files as nvidia-nccl-cu13" in output
    assert "onnxruntime is required by whisper" in output
    assert downloaded(shop) == {"nvidia_cudnn_cu13-9.13", "nvidia_nccl_cu13-2.13", "onnxruntime_gpu-1.32.0"}
    assert set(shop.versions()) == {*HEALTHY, "onnxruntime-gpu", "whisper"}
    assert run(shop, "check").code == 0
    assert python_says(shop, "import torch, onnxruntime; print(onnxruntime.BUILD)") == "onnxruntime-gpu"
    assert [path.name for path in site_packages(shop.venv).glob("onnxruntime/capi/only*")] == ["only_15.py"]


def test_a_runtime_for_another_cuda_is_replaced_although_it_shares_files(shop):
    provider = {"onnxruntime/capi/libonnxruntime_providers_cuda.so": shared_object(needs=["libcublas.so.11"])}
    library = {"onnxruntime/__init__.py": "", "onnxruntime/capi/libonnxruntime.so": shared_object(exports=["old"])}
    shop.index.add(PYPI, wheel("onnxruntime-gpu", "1.18.0", provider | library))
    by_hand(shop.with_venv("uv", *HEALTHY), "install", "onnxruntime", "whisper")
    by_hand(shop, "install", "onnxruntime-gpu==1.18.0")
    assert "remove onnxruntime" in run(shop, "check").out

    install(shop)

    assert (shop.versions()["onnxruntime-gpu"], "onnxruntime" in shop.versions()) == ("1.32.0", False)
    assert run(shop, "check").code == 0


def test_a_damaged_torch_comes_again_from_where_it_came_and_in_no_other_build(shop):
    shop.with_venv("uv", *HEALTHY)
    (site_packages(shop.venv) / LIBTORCH).unlink()
    shop.environ["UV_NO_CACHE"] = "1"
    shop.index.add(PYPI, torch_wheel(symbol=OLD_SYMBOL), torch_wheel("2.15.0"))
    assert "is another build than the installed one" in install(shop, status=2)

    shop.index.add(PYPI, torch_wheel())
    assert f"{LIBTORCH} is missing" in install(shop)
    assert downloaded(shop) == {f"torch-{TORCH}"}
    assert not [path for path in shop.index.requests if path.startswith(MIRROR)]


def test_another_torch_takes_the_damaged_and_overwritten_libraries_away_and_names_the_add_on_that_it_breaks(shop):
    shop.index.add(PYPI, add_on_wheel("1.0", NEW_SYMBOL))
    shop.with_venv("uv", *HEALTHY, "fastops").with_old_driver()
    (site_packages(shop.venv) / "nvidia/nccl/lib/libnccl.so.2").unlink()

    plan, _, further_plan = install(shop, status=1).partition("One more repair is needed")

    assert "Remove nvidia-nccl-cu13 2.13, which is damaged" in plan
    assert "Note fastops 1.0 was compiled for the old torch" in plan
    assert "Break fastops 1.0 will not work with the new torch" in plan
    assert "Remove nvidia-cudnn-cu13 9.13, which installs the same files" in further_plan
    assert "No wheel of fastops" in further_plan
    assert set(shop.versions()) == {"torch", "nvidia-cudnn-cu12", "nvidia-nccl-cu12", "numpy", "fastops"}
    assert not [name for name in downloaded(shop) if "cu13" in name]


def test_a_uv_project_is_mended_without_a_sync_and_told_how_to_keep_the_loser_out(shop):
    python = "{}.{}".format(*shop.with_venv("uv").environment().python.version)
    dependencies = json.dumps(["torch", "numpy", "whisper", "onnxruntime-gpu"])
    project = f'[project]\nname = "a"\nversion = "1"\nrequires-python = "=={python}.*"\ndependencies = {dependencies}\n'
    (shop.sandbox.folder / "requirements.txt").unlink()
    shop.sandbox.given({"pyproject.toml": project})
    shop.environ["UV_PROJECT"] = str(shop.sandbox.folder)
    shop.call("uv", "sync", "-q")
    by_hand(shop, "install", "--reinstall", "onnxruntime")
    (site_packages(shop.venv) / LIBTORCH).unlink()

    output = install(shop)

    assert "sync --inexact" not in output
    assert 'write exclude-dependencies = ["onnxruntime"] under [tool.uv]' in output
    shop.sandbox.given({"pyproject.toml": f'{project}[tool.uv]\nexclude-dependencies = ["onnxruntime"]\n'})
    del shop.environ["UV_NO_CONFIG"]
    shop.environ["UV_CONFIG_FILE"] = str(write(shop.sandbox.root / "empty.toml"))
    shop.call("uv", "sync", "-q")
    assert python_says(shop, "import torch, onnxruntime; print(onnxruntime.BUILD)") == "onnxruntime-gpu"


def test_a_poetry_project_is_mended_from_its_lock_and_within_it(shop):
    shop.with_poetry().with_venv("venv", "nvidia-nccl-cu13", "numpy")
    torch = torch_wheel(f"{TORCH}+cu130")
    shop.index.add(f"{MIRROR}/cu130", torch)
    source = f"{shop.index.url}{MIRROR}/cu130"
    by_hand(shop, "install", "--index-url", source, "torch")
    (site_packages(shop.venv) / LIBTORCH).unlink()
    project = f'[tool.poetry.dependencies]\ntorch = {{ version = "{TORCH}", source = "own" }}\n'
    project += f'[[tool.poetry.source]]\nname = "own"\nurl = "{source}"\npriority = "explicit"\n'
    origin = f'[package.source]\ntype = "legacy"\nurl = "{source}"\nreference = "own"\n'
    lock = locked(torch) + origin + locked(nvidia_wheel("nccl", 2, 13))
    (shop.sandbox.folder / "requirements.txt").unlink()

    shop.sandbox.given({"pyproject.toml": project, "poetry.lock": lock})
    assert "and none for nvidia-cudnn-cu13" in run(shop, "install", "--dry-run").out
    shop.sandbox.given({"poetry.lock": lock + locked(nvidia_wheel("cudnn", 9, 13))})
    assert "against the project's hashes" in install(shop)
    assert downloaded(shop) == {f"torch-{TORCH}+cu130", "nvidia_cudnn_cu13-9.13"}


def locked(wheel):
    files = f'[{{file = "{wheel.filename}", hash = "{wheel.digest}"}}]'
    return f'[[package]]\nname = "{wheel.project}"\nversion = "{wheel.filename.split("-")[1]}"\nfiles = {files}\n'


def test_an_add_on_is_replaced_only_by_a_wheel_that_loads(shop):
    shop.index.add(PYPI, add_on_wheel("1.0", OLD_SYMBOL), add_on_wheel("3.0", "_ZN3c105laterEv"))
    shop.index.add(PYPI, add_on_wheel("4.0", NEW_SYMBOL, "torch>=3"))
    shop.with_venv("uv", *HEALTHY, "fastops==1.0")
    output = install(shop, status=1)
    assert "fastops 3.0 would not work" in output
    assert "--no-build-isolation" in output
    assert shop.versions()["fastops"] == "1.0"

    shop.index.add(PYPI, add_on_wheel("2.0", NEW_SYMBOL), add_on_wheel("2.5", NEW_SYMBOL))
    shop.sandbox.given("torch\nfastops!=2.5\n")
    install(shop)
    assert (shop.versions()["fastops"], shop.versions()["torch"]) == ("2.0", TORCH)


def test_after_a_failed_test_only_what_differs_from_its_hashes_comes_again(shop):
    shop.with_venv("uv", *HEALTHY)
    # Written in place, so that the copy in uv's cache, which is a hard link, is damaged too.
    module = site_packages(shop.venv) / "torch/cuda.py"
    module.write_bytes(b"?" * (module.stat().st_size - 1) + b"\n")
    output = install(shop)
    assert output.index("FAILED") < output.index("torch/cuda.py has changed since it was") < output.index("PASSED")
    assert downloaded(shop) == {f"torch-{TORCH}"}


def test_a_failure_that_no_install_cures_sends_no_command_round_in_a_circle(shop):
    broken = torch_wheel()
    shop.index.add(PYPI, broken._replace(files={**broken.files, "torch/cuda.py": "raise RuntimeError('odd')\n"}))
    shop.with_venv("uv", *HEALTHY)
    assert commands_in(run(shop, "verify").out) == ["install"]
    assert commands_in(install(shop, status=1)) == []
    assert not shop.index.downloads
    assert "`torchready " not in run(shop, "doctor").out


def test_a_build_from_unknown_sources_is_judged_against_the_targets_before_the_swap(shop):
    files = {"requirements.txt": f"--extra-index-url {shop.index.url}/own/simple\ntorch\n"}
    shop.with_venv("uv").sandbox.given(files | {"torchready.toml": 'machines = ["node.toml"]\n'})
    write_machine(shop.sandbox.folder / "node.toml", machine("linux", "H100", "535.104.05", python=None))
    output = install(shop, status=2)
    assert "known only after the download" in output
    assert "ask for a build that fits" in output
    assert shop.versions() == {}


def plan_for(sandbox, version, files="torch\n", origin=None):
    """Plan the repair of a torch that has lost a library."""
    sandbox.given(files, on=LINUX, installed={"numpy": "2.0.0"})
    site = site_packages(sandbox.environment)
    write(site / "pip/__main__.py")
    info = install_package(site, "torch", version, torch_files(version, "13.0") | {LIBTORCH: "library"})
    (site / LIBTORCH).unlink()
    if origin:
        write(info / "direct_url.json", json.dumps(origin))
    outcome = sandbox.run("install", "--dry-run")
    assert (outcome.code, "install" in commands_in(outcome.out)) == (0, False), outcome
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


WHEEL_ADDRESS = f"https://files.example.org/torch-{TORCH}-py3-none-any.whl"


@pytest.mark.parametrize(
    ("version", "files", "origin", "sources"),
    [
        (TORCH, "torch", None, []),
        (TORCH, f"-i {INDEX}/cu130\ntorch=={TORCH}", None, []),
        (f"{TORCH}+cu126", "torch", None, [f"{INDEX}/cu126/torch/"]),
        (f"{TORCH}+cu126", f"-i {INDEX}/cu126\ntorch=={TORCH}", None, [f"{INDEX}/cu126"]),
        ("2.15.0.dev20260801+cu130", "torch", None, [f"{INDEX}/nightly/cu130/torch/"]),
        (TORCH, "torch", {"url": WHEEL_ADDRESS, "archive_info": {}}, [WHEEL_ADDRESS]),
    ],
    ids=range(6),
)
def test_where_the_same_build_is_looked_for(sandbox, version, files, origin, sources):
    plan = plan_for(sandbox, version, files, origin)
    assert [line.split()[1] for line in plan if line.startswith(("Install", "Remove"))] == [f"torch=={version}"]
    assert [line.split()[1] for line in plan if line.startswith("From http")] == sources


@pytest.mark.parametrize(
    ("version", "origin", "reason"),
    [
        ("2.15.0a0+git1a2b3c", None, "was built from source"),
        (TORCH, {"url": "file:///src/pytorch", "dir_info": {}}, "was built from file:///src/pytorch"),
        (TORCH, {"url": "file:///gone/torch-2-py3-none-any.whl", "archive_info": {}}, "which is gone"),
    ],
    ids=range(3),
)
def test_a_build_that_cannot_be_had_again_is_not_replaced(sandbox, version, origin, reason):
    plan = plan_for(sandbox, version, origin=origin)
    assert reason in plan[-1]
    assert "Plan" not in plan


def test_a_build_from_source_that_does_not_fit_is_replaced_only_with_a_warning(sandbox):
    sandbox.given("torch\n", on=LINUX, installed={"torch": "2.9.0a0+git1a2b3c", "numpy": "2.0.0"})
    assert "may not be able to get it back" in sandbox.run("install", "--dry-run").out


def test_a_wheel_file_that_is_still_there_is_used_again(sandbox):
    address = write(sandbox.root / f"my wheels/torch-{TORCH}+cu130-py3-none-any.whl").as_uri()
    assert f"From {address}" in plan_for(sandbox, f"{TORCH}+cu130", origin={"url": address, "archive_info": {}})


def test_the_old_torchs_libraries_go_without_a_second_question_unless_a_package_needs_them(shop):
    shop.index.add(PYPI, wheel("keeper", "1.0", {}, "nvidia-cudnn-cu13"))
    shop.with_venv("uv", *HEALTHY, "keeper").with_old_driver()
    output = shop.install(answers="y\n").stdout
    assert "Why:" in output.partition("One more repair is needed")[2], output
    assert output.count("[Y/n]") == 1
    assert [name for name in shop.versions() if name.endswith("cu13")] == ["nvidia-cudnn-cu13"]
