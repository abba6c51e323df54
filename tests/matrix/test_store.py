"""Which data is in use, and that a store keeps opening."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.matrix.support import publish, rows, update
from torchready.actions.update.folder import read_folder
from torchready.matrix.matrix import Matrix
from torchready.system.matrix_files import bundled_matrix, current_matrix, matrix_folder, stored_matrix_marker
from torchready.system.matrix_store import read_store

pytestmark = pytest.mark.slow

# As the first release wrote it, with few rows. Never regenerate it: a new format gets a new file beside it.
FORMAT_1 = Path(__file__).with_name("store-format-1.jsonl")


@pytest.fixture
def store(sandbox):
    path = Path(stored_matrix_marker(os.environ))
    path.parent.mkdir(parents=True)
    return Path(shutil.copy(FORMAT_1, path))


def test_a_store_of_the_first_format_opens_whole(store, sandbox):
    matrix = current_matrix(os.environ)
    assert (matrix.date, str(matrix.complete_through("torch"))) == ("2090-06-15", "9.0.0")
    assert rows("torch", "9.0.0", "windows-x86_64").keys() == {"pypi", "whl/cpu", "whl/cu190"}
    assert matrix.release("torch", "9.0.0", "linux-x86_64").built_against.triton == "12.0.0"
    for name, bundled in read_folder(matrix_folder()).items():
        assert matrix.data(name).keys() >= bundled.keys()
    sandbox.given("--extra-index-url https://download.pytorch.org/whl/cu190\ntorch==9.0.0\ntorchvision\n")
    assert sandbox.predicted() == {"torch": "9.0.0+cu190", "torchvision": "9.0.0+cu190"}


def test_a_later_release_supplies_the_files_and_fields_that_a_store_lacks():
    later = read_folder(matrix_folder())
    later["sizes"] = {"torch": 1}
    later["meta"]["channel"] = "stable"
    later["meta"]["platforms"].append("linux-riscv64")
    later["builds/linux-riscv64"] = {"torch": later["builds/linux-x86_64"]["torch"][:1]}
    later["companions"]["torchao"] = [{"version": "1.0", "wheels": {}, "evidence": "seen", "source": "pypi"}]
    for row in later["builds/windows-x86_64"]["torch"]:
        row |= {"signed": row["variant"], "yanked": True}

    matrix = read_store(FORMAT_1).over(Matrix(later.__getitem__))
    assert matrix.data("sizes") == {"torch": 1}
    assert (matrix.date, matrix.data("meta")["channel"]) == ("2090-06-15", "stable")
    assert matrix.builds("torch", "linux-riscv64").releases == ("0.4.0",)
    assert matrix.packages["torchao"].paired_versions == ("1.0",)
    table = matrix.data("builds/windows-x86_64")["torch"]
    assert {row.get("signed") == row["variant"] for row in table if row["version"] == "2.5.1"} == {True}
    assert "9.0.0" in {row["version"] for row in table}
    assert not any("yanked" in row for row in table), "a field that the writer knew is the store's to leave out"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[: content.rindex(b"\n", 0, -1) + 1],
        lambda content: content.replace(b"cu190", b"cu191"),
        lambda content: content.replace(b"2090-06-15", b"2091-06-15", 1),
        lambda content: content.replace(b'"format":1', b'"format":2'),
        lambda content: b"\0" * len(content),
        lambda content: b"[]\n" + content,
        lambda content: b"[" * 100_000,
    ],
)
def test_a_damaged_store_is_ignored(store, damage):
    store.write_bytes(damage(store.read_bytes()))
    assert current_matrix(os.environ).date == bundled_matrix().date


def test_an_update_replaces_a_damaged_store(site, store):
    store.write_bytes(b"{")
    update("2091-01-01")
    assert current_matrix(os.environ).date == "2091-01-01"


@pytest.mark.parametrize(
    ("bundled", "stored_wins"), [("2090-06-14", True), ("2090-06-15", True), ("2090-06-16", False)]
)
def test_the_newer_of_stored_and_bundled_wins(store, monkeypatch, bundled, stored_wins):
    files = read_folder(matrix_folder())
    files["meta"]["date"] = bundled
    monkeypatch.setattr("torchready.system.matrix_files.bundled_matrix", lambda: Matrix(files.__getitem__))
    assert bool(rows("torch", "9.0.0", "linux-x86_64")) == stored_wins


def test_an_update_wins_even_when_the_clock_is_behind(site):
    publish(site)
    update("1999-01-01")
    assert current_matrix(os.environ).date == bundled_matrix().date
    assert rows("torch", "9.0.0", "linux-x86_64")


def test_an_update_shows_in_the_marker_and_spares_a_matrix_in_use(site, store):
    in_use, before = current_matrix(os.environ), store.stat()
    publish(site, "9.1.0")
    update()
    assert (store.stat().st_size, store.stat().st_mtime_ns) != (before.st_size, before.st_mtime_ns)
    assert in_use.builds("torch", "linux-x86_64").releases[0] == "9.0.0"
    assert current_matrix(os.environ).builds("torch", "linux-x86_64").releases[0] == "9.1.0"


def test_a_failed_write_leaves_the_old_store_and_no_draft(site, store, sandbox, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    outcome = sandbox.bare("matrix", "update")
    assert outcome.code == 2
    assert outcome.err.endswith("No space left on device; the old data stays in use\n")
    assert {path: path.read_bytes() for path in store.parent.iterdir()} == {store: FORMAT_1.read_bytes()}


@pytest.mark.parametrize(
    ("system", "environ", "folder"),
    [
        ("linux", {"HOME": "/home/me", "XDG_DATA_HOME": "relative"}, "/home/me/.local/share"),
        ("darwin", {"HOME": "/Users/me"}, "/Users/me/Library/Application Support"),
        ("win32", {"LOCALAPPDATA": "C:/Users/me/AppData/Local"}, "C:/Users/me/AppData/Local"),
    ],
)
def test_the_store_is_in_the_systems_data_folder(monkeypatch, system, environ, folder):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        path = stored_matrix_marker(environ)
    assert path == f"{folder}/torchready/matrix.jsonl"


def test_loading_a_store_imports_nothing_for_the_network(store):
    code = "import os, sys, torchready.system.matrix_files as m; print(m.current_matrix(os.environ).date, *sys.modules)"
    date, *modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert date == "2090-06-15"
    assert {"urllib3", "ssl", "socket", "zipfile", "tempfile", "torchready.actions"}.isdisjoint(modules)
