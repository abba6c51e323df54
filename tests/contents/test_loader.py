"""Whether torch and its add-ons load on Linux. Where the real loader can be asked, it must agree."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.contents.tiny_torch import (
    CHECK_FAIL,
    CUDART,
    CUDNN,
    EMPTY,
    GONE,
    NCCL,
    OLD_CUDART,
    STABLE,
    beside,
    cpu_torch,
    cuda_torch,
    ops,
    really_loads,
    runtime,
)
from tests.support.environments import write, write_conda_record
from tests.support.libraries import dll, install_package, shared_object
from tests.support.load_cases import VERSION_FILE, LoadCase, contents_of, missing_in, write_packages
from tests.support.systems import linux_only
from torchready.system.contents import search
from torchready.system.python.environment import read_environment

pytestmark = linux_only("the ELF loader")

OLD_ABI_CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"


def one_for_each_cuda(*versions):
    builds = {f"libk_cuda{version}.so": runtime(f"libcudart.so.{version // 10}") for version in versions}
    return builds | {"libk_cpu.so": runtime(), "libk_rocm64.so": runtime("libhipblas.so.42")}


def for_cpu_and_cuda(choice):
    """As in PyG's wheels, where `_version_cuda` needs nothing of CUDA and so always loads."""
    for_any = dict.fromkeys(["_version_cpu.so", "_version_cuda.so", "_ops_cpu.so"], ops(EMPTY))
    return for_any | {"__init__.py": choice, "_ops_cuda.so": ops(EMPTY, needs=["libtorch_cuda.so"])}


CASES = {
    "fits": LoadCase(lambda: beside(cuda_torch, {"_C.so": ops(EMPTY, CHECK_FAIL, needs=[CUDART])}), ["_C.so"], "loads"),
    "a symbol is gone": LoadCase(lambda: beside(cpu_torch, {"_C.so": ops(EMPTY, GONE)}), ["_C.so"], "fails", [GONE]),
    "a function that is never called is gone": LoadCase(
        lambda: beside(cpu_torch, {"_C.so": ops(source=f"void {GONE}(void); void f(void) {{ {GONE}(); }}")}),
        ["_C.so"],
        "fails",
        [GONE],
    ),
    "a weak symbol is gone": LoadCase(
        lambda: beside(cpu_torch, {"_C.so": ops(weak_imports=[GONE])}), ["_C.so"], "loads"
    ),
    "no library of torch is named": LoadCase(
        lambda: beside(cpu_torch, {"ops.so": shared_object(imports=[GONE])}), ["ops.so"], "fails", [GONE]
    ),
    "its own library extends torch's namespace": LoadCase(
        lambda: beside(
            cpu_torch,
            {"libmore.so": shared_object("libmore.so", exports=[GONE]), "_C.so": ops(GONE, needs=["libmore.so"])},
        ),
        ["libmore.so", "_C.so"],
        "loads",
    ),
    "a sibling package extends torch's namespace": LoadCase(
        lambda: beside(
            cpu_torch,
            {"_C.so": ops(GONE, needs=["libmore.so"], runpath="$ORIGIN/../sibling")},
            sibling={"sibling/libmore.so": shared_object("libmore.so", exports=[GONE])},
        ),
        ["_C.so"],
        "loads",
    ),
    "for CUDA beside a torch for the CPU": LoadCase(
        lambda: beside(cpu_torch, {"_C.so": ops(needs=["libtorch_cuda.so"])}), ["_C.so"], "fails", ["libtorch_cuda.so"]
    ),
    "takes its CUDA library beside a torch for the CPU": LoadCase(
        lambda: beside(cpu_torch, for_cpu_and_cuda("spec = cuda_spec or cpu_spec")),
        ["_ops_cuda.so"],
        "fails",
        ["libtorch_cuda.so"],
    ),
    "takes its CUDA library beside a torch for CUDA": LoadCase(
        lambda: beside(cuda_torch, for_cpu_and_cuda("spec = cuda_spec or cpu_spec")), ["_ops_cuda.so"], "loads"
    ),
    "takes its CPU library beside a torch for the CPU": LoadCase(
        lambda: beside(cpu_torch, for_cpu_and_cuda("suffix = 'cuda' if has_gpu else 'cpu'")), ["_ops_cpu.so"], "loads"
    ),
    "for another CUDA and another torch": LoadCase(
        lambda: beside(cuda_torch, {"_C.so": ops(GONE, needs=[OLD_CUDART])}), ["_C.so"], "fails", [OLD_CUDART, GONE]
    ),
    "bundles another CUDA": LoadCase(
        lambda: beside(
            cuda_torch,
            {
                "_C.so": ops(needs=[OLD_CUDART], rpath="$ORIGIN/.libs"),
                f".libs/{OLD_CUDART}": shared_object(OLD_CUDART),
            },
        ),
        ["_C.so"],
        "loads",
    ),
    "a wheel has its CUDA": LoadCase(
        lambda: beside(
            cuda_torch,
            {"_C.so": ops(needs=[OLD_CUDART])},
            **{"nvidia-cuda-runtime-cu41": {f"nvidia/cuda_runtime/lib/{OLD_CUDART}": shared_object(OLD_CUDART)}},
        ),
        [f"../nvidia/cuda_runtime/lib/{OLD_CUDART}", "_C.so"],
        "loads",
    ),
    "an unrelated package bundles its CUDA": LoadCase(
        lambda: beside(
            cuda_torch,
            {"_C.so": ops(needs=[OLD_CUDART])},
            other={f"other.libs/{OLD_CUDART}": shared_object(OLD_CUDART)},
        ),
        ["_C.so"],
        "fails",
        [OLD_CUDART],
    ),
    "for a newer runtime of the same CUDA": LoadCase(
        lambda: beside(cuda_torch, {"_C.so": shared_object(needs={CUDART: ["cudaMalloc", "cudaNew"]})}),
        ["_C.so"],
        "fails",
        ["cudaNew"],
    ),
    "a working library beside the main one": LoadCase(
        lambda: beside(cuda_torch, {"_C.so": ops(needs=[OLD_CUDART]), "image.so": ops(needs=[CUDART])}),
        ["image.so", "_C.so"],
        "fails",
        [OLD_CUDART],
    ),
    "one of several parts lacks a symbol": LoadCase(
        lambda: beside(cpu_torch, {"_version.so": ops(EMPTY), "_scatter.so": ops(GONE)}),
        ["_version.so", "_scatter.so"],
        "fails",
        [GONE],
    ),
    "one for each CUDA": LoadCase(
        lambda: beside(cuda_torch, one_for_each_cuda(418, 424, 428, 430)), ["libk_cuda424.so"], "loads"
    ),
    "one for each CUDA but torch's": LoadCase(
        lambda: beside(cuda_torch, one_for_each_cuda(418)), ["libk_cuda418.so"], "fails", [OLD_CUDART]
    ),
    "one for each CUDA beside a torch for the CPU": LoadCase(
        lambda: beside(cpu_torch, one_for_each_cuda(418, 424)), ["libk_cpu.so"], "loads"
    ),
    "one for each torch": LoadCase(
        lambda: beside(cpu_torch, {"torch2.13/ops.so": ops(GONE), "torch2.14/ops.so": ops(EMPTY)}),
        ["torch2.14/ops.so"],
        "loads",
    ),
    "the one for this torch fails": LoadCase(
        lambda: beside(cpu_torch, {"ops_torch213.so": ops(EMPTY), "ops_torch214.so": ops(GONE)}),
        ["ops_torch214.so"],
        "fails",
        [GONE],
    ),
    "one for each FFmpeg": LoadCase(
        lambda: beside(cpu_torch, {"core4.so": ops(needs=["libav.so.4"]), "core5.so": ops(EMPTY)}),
        ["core5.so"],
        "loads",
    ),
    "an optional provider": LoadCase(
        lambda: beside(cuda_torch, {"cuda.so": runtime(CUDART), "tensorrt.so": runtime(CUDART, "libnvinfer.so.42")}),
        ["cuda.so"],
        "loads",
    ),
    "a runtime for another CUDA, with a part that any will do for": LoadCase(
        lambda: beside(cuda_torch, {"fft.so": runtime(OLD_CUDART), "nccl.so": runtime(NCCL)}),
        ["nccl.so", "fft.so"],
        "fails",
        [OLD_CUDART],
    ),
    "a library of neither torch nor CUDA is missing": LoadCase(
        lambda: beside(cpu_torch, {"_C.so": ops(needs=["libav.so.4"])}), ["_C.so"], "fails", ["libav.so.4"]
    ),
    "the driver is not asked for": LoadCase(
        lambda: beside(cuda_torch, {"_C.so": ops(EMPTY), "allocator.so": ops(needs=["libcuda.so.1"])}),
        ["_C.so"],
        "loads",
    ),
    "tests and leftovers": LoadCase(
        lambda: beside(
            cpu_torch,
            {
                "_C.cpython-312-x86_64-linux-gnu.so": ops(EMPTY),
                "_C.cpython-39-x86_64-linux-gnu.so": ops(GONE),
                "_C.cpython-312-darwin.so": b"\xcf\xfa\xed\xfe",
                "_C.pyd": b"MZ",
                "tests/libcase.so": ops(GONE),
            },
        ),
        ["_C.cpython-312-x86_64-linux-gnu.so"],
        "loads",
    ),
}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "venv"


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_the_real_loaders(root, name):
    case = CASES[name]
    site = write_packages(root, case.packages())
    contents = contents_of(root)
    assert contents.torch.verdict == "loads"
    assert [add_on.name for add_on in contents.add_ons] == ["addon"]
    assert (contents.add_ons[0].verdict, missing_in(contents.add_ons[0])) == (case.verdict, list(case.missing))
    assert really_loads(site, *(f"addon/{path}" for path in case.opens)) == (case.verdict == "loads")


def test_the_build_that_is_picked_is_the_one_that_the_verdict_rests_on(root):
    write_packages(root, beside(cuda_torch, one_for_each_cuda(418, 424, 428, 430)))
    add_on = contents_of(root).add_on("addon")
    assert (add_on.libraries, add_on.links_torch) == (("addon/libk_cuda424.so",), False)


@pytest.mark.parametrize(
    ("symbols", "stable_abi", "other_cxx_abi"),
    [([STABLE, "torch_new"], True, False), ([GONE], False, False), ([OLD_ABI_CHECK_FAIL], False, True)],
)
def test_the_abi_is_told_from_the_symbols(root, symbols, stable_abi, other_cxx_abi):
    write_packages(root, beside(cpu_torch, {"_C.so": ops(*symbols)}))
    add_on = contents_of(root).add_on("addon")
    assert (add_on.stable_abi, add_on.failure.other_cxx_abi) == (stable_abi, other_cxx_abi)
    assert (add_on.failure.library, add_on.failure.provider) == ("addon/_C.so", "torch")


def test_other_compiled_packages_are_not_add_ons(root):
    packages = {
        "numpy": {"numpy/core.so": runtime("libav.so.4"), "numpy/cut.so": runtime()[:100]},
        "nvidia-cufft": {"nvidia/cufft/lib/libcufftw.so.41": runtime(OLD_CUDART)},
        "standalone": {"standalone/libtorch_cpu.so": shared_object("libtorch_cpu.so"), "standalone/ops.so": ops(GONE)},
        "torch-c-dlpack-ext": {"dlpack/addon_torch29.so": ops(GONE)},
    }
    write_packages(root, cuda_torch() | packages)
    assert contents_of(root).add_ons == ()


@pytest.mark.parametrize(("requires", "verdict"), [([], "unknown"), (["torch"], "fails")])
def test_operators_for_torch_may_be_an_extra_of_a_package_that_does_not_require_it(root, requires, verdict):
    site = write_packages(root, cpu_torch())
    install_package(
        site, "open", "1.0", {"open/pybind.so": runtime(), "open/torch_ops.so": ops(GONE)}, requires=requires
    )
    assert contents_of(root).add_on("open").verdict == verdict


def test_without_any_ffmpeg_only_a_missing_symbol_is_a_failure(root):
    builds = {f"core{number}.so": ops(EMPTY, needs=[f"libav.so.{number}"]) for number in (4, 5)}
    old_builds = {f"old/core{number}.so": ops(GONE, needs=[f"libav.so.{number}"]) for number in (4, 5)}
    write_packages(root, beside(cpu_torch, builds, old=old_builds))
    contents = contents_of(root)
    assert contents.add_on("addon").verdict == "unknown"
    assert "libav.so.5" in contents.add_on("addon").why_unknown
    assert contents.add_on("old").failure.missing_symbols == (GONE,)


# Torch itself


@pytest.mark.parametrize("path", [f"nvidia/cu42/lib/{CUDNN}", "torch/lib/libtorch_cuda.so"])
def test_torch_fails_without_a_library_and_its_add_ons_are_not_blamed(root, path):
    name = Path(path).name
    site = write_packages(root, beside(cuda_torch, {"_C.so": ops(EMPTY, needs=[name])}))
    (site / path).unlink()
    contents = contents_of(root)
    assert (contents.torch.verdict, missing_in(contents.torch)) == ("fails", [name])
    assert contents.add_on("addon").verdict == "unknown"
    assert not really_loads(site)


def test_torch_fails_under_another_nccl_and_a_mismatch_is_still_found(root):
    other_nccl = {"nvidia-nccl-cu41": {f"nvidia/nccl/lib/{NCCL}": shared_object(NCCL, exports=["ncclA", "ncclB"])}}
    site = write_packages(root, beside(cuda_torch, {"_C.so": ops(GONE)}, fitting={"fitting/_C.so": ops()}) | other_nccl)
    contents = contents_of(root)
    assert missing_in(contents.torch) == ["ncclCommResume"]
    assert contents.torch.failure.provider == "nvidia-nccl-cu41"
    assert {add_on.name: add_on.verdict for add_on in contents.add_ons} == {"addon": "fails", "fitting": "unknown"}
    assert not really_loads(site)


def test_a_library_that_the_import_does_not_load_is_not_judged(root):
    packages = cuda_torch()
    packages["torch"]["torch/lib/libtorch_cuda_linalg.so"] = runtime("libcusolver.so.42")
    site = write_packages(root, packages)
    contents = contents_of(root)
    assert contents.torch.verdict == "loads"
    assert str(site.resolve() / "nvidia/nccl/lib") in contents.library_folders
    assert really_loads(site)


@pytest.mark.parametrize(
    ("variable", "exports", "verdict"),
    [
        ("LD_LIBRARY_PATH", ["ncclCommResume"], "loads"),
        ("LD_LIBRARY_PATH", ["ncclA", "ncclB"], "fails"),
        ("LD_PRELOAD", ["ncclCommResume"], "loads"),
    ],
)
def test_the_system_may_supply_a_library(root, tmp_path, variable, exports, verdict):
    packages = cuda_torch()
    del packages["nvidia-nccl"]
    site = write_packages(root, packages)
    path = write(tmp_path / "system" / NCCL, shared_object(NCCL, exports=exports))
    environ = {variable: str(path if variable == "LD_PRELOAD" else path.parent)}
    torch = contents_of(root, environ=environ).torch
    assert (torch.verdict, torch.system_libraries) == (verdict, (NCCL,))
    assert torch.failure is None or torch.failure.provider_path == str(path)
    assert really_loads(site, environ=environ) == (verdict == "loads")


def test_an_rpath_comes_before_ld_library_path(root, tmp_path):
    site = write_packages(root, cuda_torch())
    environ = {"LD_LIBRARY_PATH": str(write(tmp_path / "system" / NCCL, shared_object(NCCL)).parent)}
    torch = contents_of(root, environ=environ).torch
    assert (torch.verdict, torch.system_libraries) == ("loads", ())
    assert really_loads(site, environ=environ)


def test_the_loaders_cache_is_searched(root, tmp_path, monkeypatch):
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    if ldconfig is None:
        pytest.skip("only on Linux: with glibc's ldconfig")
    write_packages(root, beside(cuda_torch, {"_C.so": ops(needs=[OLD_CUDART])}))
    # The cache is made inside a root folder of its own, so that ldconfig touches nothing else.
    folder, new_root = tmp_path / "toolkit", tmp_path / "root"
    write(folder / OLD_CUDART, shared_object(OLD_CUDART))
    shutil.copytree(folder, f"{new_root}{folder}")
    write(new_root / "etc/ld.so.conf", str(folder))
    subprocess.run([ldconfig, "-X", "-r", new_root], check=True)
    monkeypatch.setattr(search, "LOADER_CACHE", str(new_root / "etc/ld.so.cache"))
    assert contents_of(root).add_on("addon").verdict == "loads"


def test_a_runtime_may_find_a_toolkit_that_the_loader_does_not(root, tmp_path):
    write_packages(
        root, beside(cuda_torch, {"_C.so": ops(needs=[OLD_CUDART])}, cupy={"cupy/a.so": runtime(OLD_CUDART)})
    )
    write(tmp_path / "toolkit/lib64" / OLD_CUDART, shared_object(OLD_CUDART))
    contents = contents_of(root, env={"CUDA_HOME": str(tmp_path / "toolkit")})
    assert {add_on.name: add_on.verdict for add_on in contents.add_ons} == {"addon": "fails", "cupy": "unknown"}


def test_conda_keeps_the_libraries_in_its_prefix(root):
    packages = beside(cuda_torch, {"_C.so": ops(EMPTY, needs=["libav.so.4"])})
    site = write_packages(root, packages, kind="conda")
    write_conda_record(root, "pytorch", "2.14.1")
    write(site / "torch-2.14.1.dist-info/INSTALLER", "conda")
    write(root / "lib/libav.so.4", shared_object("libav.so.4"))
    for path in [*site.glob("torch/lib/*"), *site.glob("nvidia/*/lib/*")]:
        path.rename(root / "lib" / path.name)
    contents = contents_of(root, files_only=True)
    assert (contents.torch.verdict, contents.add_on("addon").verdict) == ("loads", "loads")


# What cannot be known


@pytest.mark.parametrize(
    ("name", "machine", "verdict"),
    [
        (OLD_CUDART, {"toolkit": "none"}, "fails"),
        (OLD_CUDART, {"toolkit": "42.6"}, "fails"),
        (OLD_CUDART, {"toolkit": "41.8"}, "unknown"),
        (OLD_CUDART, {"toolkit": None}, "unknown"),
        (OLD_CUDART, {"toolkit": "none", "env": {"LD_LIBRARY_PATH": "/opt/lib"}}, "unknown"),
        ("libcudnn.so.41", {"toolkit": "none"}, "fails"),
        ("libcudnn.so.41", {"toolkit": "42.6"}, "unknown"),
        ("libav.so.4", {"toolkit": "none"}, "unknown"),
        ("libtorch_hip.so", {"toolkit": None}, "fails"),
        ("libstdc++.so.6", {"toolkit": "none"}, "loads"),
    ],
)
def test_a_machine_file_says_what_its_system_may_have(root, name, machine, verdict):
    write_packages(root, beside(cuda_torch, {"_C.so": ops(needs=[name])}))
    assert contents_of(root, files_only=True, **machine).add_on("addon").verdict == verdict


def test_with_a_machine_file_no_folder_outside_the_environment_is_searched(root, tmp_path):
    folder = write(tmp_path / "toolkit" / OLD_CUDART, shared_object(OLD_CUDART)).parent
    write_packages(root, beside(cuda_torch, {"_C.so": ops(needs=[OLD_CUDART], rpath=str(folder))}))
    assert contents_of(root).add_on("addon").verdict == "loads"
    assert contents_of(root, files_only=True, toolkit="none").add_on("addon").verdict == "fails"


@pytest.mark.parametrize("path", ["addon/_C.so", "addon/image.so", "torch/lib/libtorch_cpu.so"])
@pytest.mark.parametrize("size", [None, 0, 700])
def test_a_damaged_library_gives_no_verdict(root, path, size):
    site = write_packages(root, beside(cpu_torch, {"_C.so": ops(EMPTY, GONE), "image.so": ops(EMPTY)}))
    content = (site / path).read_bytes()
    (site / path).unlink()
    if size is not None:
        write(site / path, content[:size])
    add_on = contents_of(root).add_on("addon")
    assert add_on.verdict == "unknown"
    assert Path(path).name in add_on.why_unknown


def test_no_change_of_one_byte_crashes_the_judge(root):
    site = write_packages(root, beside(cuda_torch, {"_C.so": ops(EMPTY, needs=[CUDART], rpath="$ORIGIN/../x")}))
    generator = random.Random(0)
    verdicts = set()
    for path in (site / "addon/_C.so", site / "torch/lib/libtorch_cuda.so"):
        whole = path.read_bytes()
        for _ in range(40):
            damaged = bytearray(whole)
            damaged[generator.randrange(1500)] = generator.choice(b"\0/\xff")
            path.write_bytes(damaged)
            verdicts.update(add_on.verdict for add_on in contents_of(root).add_ons)
        path.write_bytes(whole)
    assert {"loads", "unknown"} <= verdicts


def test_an_add_on_without_torch_gives_no_verdict(root):
    write_packages(root, {"addon": {"addon/_C.so": ops(EMPTY)}})
    contents = contents_of(root)
    assert (contents.torch, contents.add_on("addon").verdict) == (None, "unknown")


def test_nothing_is_judged_on_macos(root):
    write_packages(root, beside(cpu_torch, {"_C.so": ops(GONE)}))
    contents = contents_of(root, files_only=True, platform="macos-arm64")
    assert (contents.torch, contents.add_ons) == (None, ())


def test_a_copy_of_a_windows_environment_is_judged(root):
    torch = {"torch/__init__.py": "", "torch/version.py": VERSION_FILE, "torch/lib/c10.dll": dll(exports=["a"])}
    add_on = {"addon/_C.pyd": dll(imports={"C10.dll": ["a", "b"], "KERNEL32.dll": ["Sleep"]})}
    write_packages(root, {"torch": torch, "addon": add_on}, os="windows")
    contents = contents_of(root, files_only=True, platform="windows-x86_64")
    assert (contents.torch.verdict, missing_in(contents.add_on("addon"))) == ("loads", ["b"])


# Where a package came from


@pytest.mark.parametrize(
    ("files", "origin", "from_index"),
    [
        ({"WHEEL": "Tag: cp312-cp312-manylinux_2_28_x86_64\n"}, "", True),
        ({"WHEEL": "Tag: cp312-cp312-linux_x86_64\n"}, "", False),
        ({"direct_url.json": "[1]"}, "", True),
        ({"direct_url.json": '{"url": "https://me:sec/ret@example.org/a.whl"}'}, "https://example.org/a.whl", False),
        (
            {"direct_url.json": '{"url": "https://me:secret@example.org/a.whl?token=secret"}'},
            "https://example.org/a.whl",
            False,
        ),
        (
            {"direct_url.json": '{"url": "ssh://git@example.org/a", "vcs_info": {"vcs": "git", "commit_id": "12ab"}}'},
            "git+ssh://git@example.org/a@12ab",
            False,
        ),
    ],
)
def test_the_origin_is_read_from_the_metadata(root, files, origin, from_index):
    site = write_packages(root, beside(cpu_torch, {"_C.so": ops(EMPTY)}))
    for name, content in files.items():
        write(site / "addon-1.0.dist-info" / name, content)
    add_on = contents_of(root).add_on("addon")
    assert (add_on.origin, add_on.from_index) == (origin, from_index)


@pytest.mark.parametrize("style", ["pip install -e", "setup.py develop"])
def test_a_library_that_was_built_in_place_is_judged(root, tmp_path, style):
    site, checkout = write_packages(root, cpu_torch()), tmp_path / "checkout"
    write(checkout / "setup.py")
    write(checkout / "addon/_C.so", ops(GONE))
    if style == "setup.py develop":
        write(site / "addon.egg-link", f"{checkout}\n.")
    else:
        direct_url = json.dumps({"url": checkout.as_uri(), "dir_info": {"editable": True}})
        install_package(site, "addon", "1.0", {"addon-1.0.dist-info/direct_url.json": direct_url})
    add_on = contents_of(root).add_on("addon")
    assert (missing_in(add_on), add_on.from_index, add_on.origin) == ([GONE], False, str(checkout))
    assert (site / add_on.failure.library).samefile(checkout / "addon/_C.so")
    assert contents_of(root, files_only=True).add_ons == ()


def test_add_ons_of_real_torch(torch_venv, root):
    """One import of torch serves for both add-ons, since a load that fails leaves nothing behind."""
    real_site = read_environment(torch_venv).site_packages[0]
    add_ons = {
        "fitting": {"fitting/_C.so": ops(STABLE, CHECK_FAIL, needs=["libc10.so"])},
        "old": {"old/_C.so": ops(STABLE, OLD_ABI_CHECK_FAIL, needs=["libc10.so"])},
    }
    site = write_packages(root, add_ons)
    for path in Path(real_site).glob("torch*"):
        (site / path.name).symlink_to(path)
    contents = contents_of(root)
    assert (contents.torch.verdict, contents.add_on("fitting").verdict) == ("loads", "loads")
    assert missing_in(contents.add_on("old")) == [OLD_ABI_CHECK_FAIL]
    assert contents.add_on("old").failure.other_cxx_abi

    program = "import sys, ctypes, torch; ctypes.CDLL(sys.argv[1]); print('loaded'); ctypes.CDLL(sys.argv[2])"
    command = [f"{torch_venv}/bin/python", "-c", program, site / "fitting/_C.so", site / "old/_C.so"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "loaded\n"
    assert f"undefined symbol: {OLD_ABI_CHECK_FAIL}" in done.stderr
