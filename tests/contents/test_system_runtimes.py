"""Libraries that need a newer glibc or libstdc++ than the system has."""

import pytest

from tests.contents.tiny_torch import EMPTY, beside, cpu_torch, ops, really_loads
from tests.support.environments import write
from tests.support.libraries import shared_object
from tests.support.load_cases import contents_of, write_packages
from tests.support.systems import linux_only

pytestmark = linux_only("the ELF loader")

CXX = "libstdc++.so.6"
OLD, NEW = "GLIBCXX_3.4.98", "GLIBCXX_3.4.99"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "venv"


def cxx_runtime(folder, version):
    return str(write(folder / CXX, shared_object(CXX, exports=["recent"], version=version)))


@pytest.mark.parametrize(("glibc", "verdict"), [("2.4", "unknown"), ("2.32", "loads"), (None, "loads")])
def test_a_library_for_a_newer_glibc_does_not_pass(root, tmp_path, glibc, verdict):
    libc = write(tmp_path / "libc.so.6", shared_object("libc.so.6", exports=["recent"], version="GLIBC_2.32"))
    write_packages(root, beside(cpu_torch, {"_C.so": ops(EMPTY, "recent", flags=[str(libc)])}))
    assert contents_of(root, glibc=glibc).add_on("addon").verdict == verdict


@pytest.mark.parametrize(
    ("on_path", "preloaded", "verdict"),
    [(NEW, None, "loads"), (OLD, None, "unknown"), (None, None, "unknown"), (OLD, NEW, "loads"), (NEW, OLD, "unknown")],
)
def test_a_library_for_a_newer_libstdcxx_does_not_pass(root, tmp_path, on_path, preloaded, verdict):
    add_on = ops(EMPTY, "recent", flags=[cxx_runtime(tmp_path / "built-with", NEW)])
    site = write_packages(root, beside(cpu_torch, {"_C.so": add_on}))
    environ = {"LD_LIBRARY_PATH": str(tmp_path / "path")}
    if on_path:
        cxx_runtime(tmp_path / "path", on_path)
    if preloaded:
        environ["LD_PRELOAD"] = cxx_runtime(tmp_path / "preloaded", preloaded)

    judged = contents_of(root, environ=environ).add_on("addon")

    assert (judged.verdict, NEW in judged.why_unknown) == (verdict, verdict == "unknown")
    assert really_loads(site, "addon/_C.so", environ=environ) == (verdict == "loads")


def test_the_libstdcxx_that_torch_has_loaded_serves_the_add_ons(root, tmp_path):
    old, new = cxx_runtime(tmp_path / "old", OLD), cxx_runtime(tmp_path / "new", NEW)
    packages = beside(cpu_torch, {"_C.so": ops(EMPTY, "recent", flags=[new], rpath=str(tmp_path / "new"))})
    library = shared_object("libc10.so", imports=["recent"], flags=[old], rpath=str(tmp_path / "old"))
    packages["torch"]["torch/lib/libc10.so"] = library
    site = write_packages(root, packages)
    contents = contents_of(root)
    assert (contents.torch.verdict, contents.add_on("addon").verdict) == ("loads", "unknown")
    assert really_loads(site) and not really_loads(site, "addon/_C.so")


def test_with_a_machine_file_this_systems_libstdcxx_has_no_say(root, tmp_path):
    write_packages(root, beside(cpu_torch, {"_C.so": ops(EMPTY, "recent", flags=[cxx_runtime(tmp_path, NEW)])}))
    assert contents_of(root, files_only=True).add_on("addon").verdict == "loads"
