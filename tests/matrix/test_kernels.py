"""The kernels that an update reads from the wheels of a new release."""

import os
import struct
from contextlib import closing

import pytest
from packaging.version import Version

from tests.matrix.indexes import LINUX, WINDOWS, Raw, wheel
from tests.matrix.support import TODAY, schema_faults, update
from tests.support import sandbox as machines
from tests.support.gpu_code import CUDA_CONFIG, cuda_config
from torchready.actions.update import update_folder
from torchready.actions.update.access import NetworkSettings
from torchready.actions.update.client import IndexClient
from torchready.actions.update.draft import MatrixDraft
from torchready.actions.update.folder import read_folder
from torchready.actions.update.kernel_rows import add_kernel_rows
from torchready.actions.update.listing import IndexListing
from torchready.actions.update.pages import IndexLink, files_of
from torchready.matrix.matrix import Matrix
from torchready.system.matrix_files import bundled_matrix, current_matrix, stored_matrix_marker
from torchready.system.matrix_store import read_store

pytestmark = pytest.mark.slow

ON_LINUX = "sm_80 sm_86 sm_90 sm_90a sm_100a sm_120 compute_120"
ON_WINDOWS = "sm_75 sm_86 sm_120"


def cuda_wheel(version, platform, arch_list, python="cp312"):
    inside = f"__version__ = '{version.partition('+')[0]}+cu139'\ncuda = '13.9'\n"
    torch = wheel("torch", version, platform, python=python, inside=inside)
    header = {f"torch/{CUDA_CONFIG}": cuda_config(arch_list)} if arch_list else {}
    return torch._replace(files={**torch.files, **header})


def publish(site, release="9.0.0", on_linux=ON_LINUX, on_windows=ON_WINDOWS):
    site.pypi.append(cuda_wheel(release, LINUX, on_linux))
    site.add("cpu", wheel("torch", f"{release}+cpu", LINUX))
    for python in ("cp312", "cp313"):
        site.add("cu139", cuda_wheel(f"{release}+cu139", LINUX, on_linux, python))
        site.add("cu139", cuda_wheel(f"{release}+cu139", WINDOWS, on_windows, python))


def kernels(release, platform, matrix=None):
    return (matrix or current_matrix(os.environ)).kernels(Version(release), "cu139", platform, "wheel")


def wheels_opened(site):
    return {request.path.rpartition("/")[2] for request in site.requests if "torch-9" in request.path}


def test_a_new_release_is_judged_and_offered(site, sandbox):
    publish(site)
    assert "Read the kernels of torch 9.0.0+cu139." in update()
    assert wheels_opened(site) == {site.pypi[-1].filename, "torch-9.0.0+cu139-cp312-cp312-win_amd64.whl"}
    linux, windows = kernels("9.0.0", "linux-x86_64"), kernels("9.0.0", "windows-x86_64")
    assert (linux.sass, linux.exact, linux.ptx) == (((8, 0), (8, 6), (9, 0), (12, 0)), ((10, 0),), ((12, 0),))
    assert (windows.sass, windows.ptx, windows.evidence) == (((7, 5), (8, 6), (12, 0)), (), "seen")
    assert current_matrix(os.environ).describe_sources(linux.source)

    assert sandbox.given("torch==9.0.0\n", machines.LINUX).findings() == {}
    turing = machines.machine("linux", "RTX 2080", "580.95.05")
    assert sandbox.findings(on=turing) == {"gpu-unsupported": "error"}
    assert sandbox.given("torch==9.0.0\n", machines.WINDOWS).fix().predicted()["torch"] == "9.0.0+cu139"


def test_only_the_wheel_that_was_read_is_seen(site):
    publish(site)
    update()
    site.requests.clear()
    publish(site, "9.0.1", on_linux="sm_90", on_windows="")
    assert "The kernels of" not in update()
    assert not any("9.0.0" in name for name in wheels_opened(site))
    grades = {release: kernels(release, "windows-x86_64").evidence for release in ("9.0.0", "9.0.1")}
    assert grades == {"9.0.0": "seen", "9.0.1": "inferred"}
    assert (kernels("9.0.1", "linux-x86_64").sass, kernels("9.0.1", "linux-x86_64").evidence) == (((9, 0),), "seen")
    assert kernels("9.1.0", "linux-x86_64") is None


def with_huge_directory(site, path):
    """Make a file three gigabytes long, and have its last bytes say that two of those list its members."""
    size = 3 << 30
    end = struct.pack("<4s4HIIH", b"PK\x05\x06", 0, 0, 1, 1, 2 << 30, 0, 0)
    # zipfile looks for the end of a 64-bit archive in the 20 bytes before the ordinary end.
    replies = iter([(0, b"P"), (size - len(end), end), (size - len(end) - 20, bytes(20) + end)])

    def reply(_body):
        start, part = next(replies)
        return Raw(part, 206, len(part), (("Content-Range", f"bytes {start}-{start + len(part) - 1}/{size}"),))

    site.spoil(path, reply)


@pytest.mark.parametrize(
    ("spoil", "note", "request_count"),
    [
        (lambda site, path: site.spoil(path, lambda _: Raw(length=3 << 30)), "does not answer range requests", 1),
        (lambda site, path: site.spoil(path, lambda _: Raw(status=500)), "HTTP 500", 1),
        (lambda site, path: site.spoil(path, lambda _: Raw(b"no zip", length=6)), "it is damaged", 2),
        (with_huge_directory, "it is damaged", 6),
    ],
    ids=["no ranges", "a failing server", "a damaged wheel", "a huge list of files"],
)
def test_a_wheel_that_cannot_be_read_leaves_its_kernels_unknown(site, spoil, note, request_count):
    wheels = [cuda_wheel("9.0.0+cu139", platform, ON_LINUX) for platform in (LINUX, WINDOWS)]
    site.add("cu139", *wheels)
    paths = [f"/whl/cu139/{torch.filename}" for torch in wheels]
    for path in paths:
        spoil(site, path)
    listing = IndexListing({"cu139": files_of([IndexLink(site.url + path) for path in paths], "torch")}, [], True)
    draft = MatrixDraft(bundled_matrix())
    with closing(IndexClient(NetworkSettings(retries=0), os.environ, print)) as client:
        add_kernel_rows(draft, {}, listing, client, print)
    assert note in draft.notes[0]
    assert len(site.requests) == request_count
    assert draft.files["kernels"] == bundled_matrix().data("kernels")


def test_a_later_release_keeps_its_own_lists_and_those_that_were_read(site):
    publish(site)
    update()
    bundled = bundled_matrix()
    corrected = {"linux-x86_64": [{**bundled.data("kernels")["linux-x86_64"][0], "sass": "6.1"}]}
    later = Matrix(lambda name: corrected if name == "kernels" else bundled.data(name))
    matrix = read_store(stored_matrix_marker(os.environ)).over(later)
    assert matrix.kernels(Version("0.4.0"), "cu80", "linux-x86_64", "wheel").sass == ((6, 1),)
    assert kernels("9.0.0", "linux-x86_64", matrix).evidence == "seen"


def test_a_maintainers_folder_gets_the_rows(site, folder):
    publish(site)
    update_folder(str(folder), os.environ, TODAY, lambda line: None)
    files = read_folder(folder)
    assert schema_faults("kernels", files["kernels"]) == []
    assert "cu139" not in str(files["meta"]["unknown"])
    assert kernels("9.0.0", "windows-x86_64", Matrix(files.__getitem__)).evidence == "seen"
