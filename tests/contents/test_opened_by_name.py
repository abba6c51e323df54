"""Libraries that a package opens by name when it first uses a GPU, as CTranslate2 does cuBLAS and cuDNN's parts."""

import subprocess
import sys

import pytest

from tests.contents.tiny_torch import MODULE, cuda_torch
from tests.support.environments import write
from tests.support.libraries import dll, install_package, shared_object
from tests.support.load_cases import VERSION_FILE, contents_of, missing_in, write_packages
from tests.support.systems import linux_only

pytestmark = linux_only("the ELF loader")

CUBLAS, OLD_CUBLAS = "libcublas.so.42", "libcublas.so.41"
EXTENSION = "ctranslate2/_ext.so"
USE_GPU = "import ctypes, sys; torch, package = map(ctypes.CDLL, sys.argv[1:]); sys.exit(not package.use_gpu())"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "venv"


def opening(name, suffix=""):
    return (
        "void *dlopen(const char *, int); int snprintf(char *, unsigned long, const char *, ...);"
        f'int use_gpu(void) {{ char name[99]; snprintf(name, 99, "%s%s", "{name}", "{suffix}");'
        "return dlopen(name, 1) != 0; }"
    )


def ctranslate2(source, library="libctranslate2-1a2b.so.4", package="ctranslate2"):
    files = {
        EXTENSION: shared_object(needs=[library], rpath="$ORIGIN/../ctranslate2.libs"),
        f"ctranslate2.libs/{library}": shared_object(library, source=source, flags=["-fno-builtin"]),
    }
    return {package: files}


def torch_with_cublas():
    packages = cuda_torch() | {"nvidia-cublas": {f"nvidia/cu42/lib/{CUBLAS}": shared_object(CUBLAS)}}
    folders = "$ORIGIN/lib:$ORIGIN/../nvidia/cu42/lib"
    packages["torch"][MODULE] = shared_object(needs=["libtorch_cpu.so", CUBLAS], rpath=folders)
    return packages


def really_uses_gpu(site, environ=None):
    command = [sys.executable, "-I", "-S", "-c", USE_GPU, site / MODULE, site / EXTENSION]
    done = subprocess.run(command, env=environ or {}, capture_output=True)
    assert not done.stderr
    return done.returncode == 0


@pytest.mark.parametrize(
    ("package", "missing"),
    [
        (lambda: ctranslate2(opening(CUBLAS)), []),
        (lambda: ctranslate2(opening(OLD_CUBLAS)), [OLD_CUBLAS]),
        (
            lambda: ctranslate2(opening("libcudnn_ops_infer.so.41"), "libcudnn-1a2b.so.41.9.7"),
            ["libcudnn_ops_infer.so.41"],
        ),
        (lambda: ctranslate2(opening("libcudnn_ops.so", ".41"), "libcudnn-1a2b.so.41.1.0"), ["libcudnn_ops.so.41"]),
    ],
    ids=["torch's-cublas", "another-cublas", "part-of-cudnn-8", "part-of-cudnn-9"],
)
def test_the_verdict_is_the_real_loaders(root, package, missing):
    site = write_packages(root, torch_with_cublas() | package())
    judged = contents_of(root).add_on("ctranslate2")
    assert (judged.verdict, missing_in(judged)) == ("fails" if missing else "loads", missing)
    assert really_uses_gpu(site) == (not missing)


def test_a_wheels_copy_counts_only_on_the_search_path(root):
    wheel = {"nvidia-cublas-cu41": {f"nvidia/cublas/lib/{OLD_CUBLAS}": shared_object(OLD_CUBLAS)}}
    site = write_packages(root, torch_with_cublas() | wheel | ctranslate2(opening(OLD_CUBLAS)))
    judged = contents_of(root).add_on("ctranslate2")
    assert (judged.verdict, judged.opened_by_name) == ("unknown", (OLD_CUBLAS,))
    assert judged.why_unknown.endswith(f"LD_LIBRARY_PATH has {site}/nvidia/cublas/lib")
    assert not really_uses_gpu(site)
    assert contents_of(root, files_only=True).add_on("ctranslate2").why_unknown == judged.why_unknown

    environ = {"LD_LIBRARY_PATH": f"{site}/nvidia/cublas/lib"}
    judged = contents_of(root, environ=environ).add_on("ctranslate2")
    assert (judged.verdict, judged.opened_by_name) == ("loads", ())
    assert really_uses_gpu(site, environ)


def test_what_such_a_library_needs_in_turn_matters_only_on_a_gpu(root, tmp_path):
    site = write_packages(root, torch_with_cublas() | ctranslate2(opening(OLD_CUBLAS)))
    install_package(site, "whisperx", "3.3.1", {}, requires=["ctranslate2<4.5", "numpy<2"])
    write(tmp_path / "lib" / OLD_CUBLAS, shared_object(OLD_CUBLAS, needs=["libcublasLt.so.41"]))
    environ = {"LD_LIBRARY_PATH": str(tmp_path / "lib")}
    contents = contents_of(root, environ=environ)
    judged = contents.add_on("ctranslate2")
    assert (missing_in(judged), judged.fails_only_on_gpu) == (["libcublasLt.so.41"], True)
    assert contents.limits == (("ctranslate2", "<4.5"),)
    assert not really_uses_gpu(site, environ)


@pytest.mark.parametrize(("cuda", "verdict"), [("13.0", "loads"), ("11.8", "unknown")])
def test_a_wheel_that_torch_loads_first_counts(root, cuda, verdict):
    wheel = {"nvidia-cublas-cu12": {"nvidia/cublas/lib/libcublas.so.12": shared_object("libcublas.so.12")}}
    site = write_packages(root, cuda_torch() | wheel | ctranslate2(opening("libcublas.so.12")))
    write(site / "torch/version.py", f"__version__ = '2.14.1'\ncuda = '{cuda}'\n")
    assert contents_of(root, files_only=True, toolkit="none").add_on("ctranslate2").verdict == verdict


@pytest.mark.parametrize(
    "package",
    [lambda: ctranslate2(opening("libgomp.so.1")), lambda: ctranslate2(opening(OLD_CUBLAS), package="other")],
    ids=["a-build-for-the-cpu", "a-package-that-may-only-mention-it"],
)
def test_a_name_counts_only_where_it_is_known_to_be_opened(root, package):
    write_packages(root, cuda_torch() | package())
    assert contents_of(root).add_ons == ()


@pytest.mark.parametrize(
    ("folder", "missing"), [("venv/Lib/site-packages/torch/lib", []), ("cuda/bin", []), ("other", ["cublas64_42.dll"])]
)
def test_on_windows_torch_or_the_toolkit_supplies_it(root, tmp_path, folder, missing):
    torch = {"torch/__init__.py": "", "torch/version.py": VERSION_FILE, "torch/lib/c10.dll": dll(exports=["a"])}
    files = {
        "ctranslate2/ctranslate2.dll": dll(exports=["a"], source='const char name[] = "cublas64_42.dll";'),
        # Recent wheels still hold this, and no longer link to it.
        "ctranslate2/cudnn64_41.dll": dll(source='const char name[] = "cudnn_ops64_41.dll";'),
    }
    write_packages(root, {"torch": torch, "ctranslate2": files}, os="windows")
    write(tmp_path / folder / "cublas64_42.dll", dll(exports=["a"]))
    contents = contents_of(root, platform="windows-x86_64", environ={"CUDA_PATH": str(tmp_path / "cuda")})
    judged = contents.add_on("ctranslate2")
    assert (judged.verdict, missing_in(judged), judged.opened_by_name) == (
        "fails" if missing else "loads",
        missing,
        tuple(missing),
    )
