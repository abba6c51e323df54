"""`matrix update --into`, which maintainers run."""

import json
import os

import pytest

from tests.matrix.indexes import Raw
from tests.matrix.support import TODAY, publish, publish_on_index, publish_on_pypi, schema_faults
from tools.matrix_lint import faults
from torchready.actions.update import update_folder
from torchready.actions.update.folder import read_folder
from torchready.system.matrix_files import stored_matrix_marker

pytestmark = pytest.mark.slow


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def update(folder):
    return update_folder(str(folder), os.environ, TODAY, lambda line: None)


def test_the_result_is_clean_at_every_step_and_then_stays_the_same(site, folder):
    bundled = read_folder(folder)
    for step in (publish_on_pypi, publish_on_index):
        step(site)
        update(folder)
        assert faults(folder) == []
        changed = {name: data for name, data in read_folder(folder).items() if data != bundled[name]}
        assert [fault for name, data in changed.items() for fault in schema_faults(name, data)] == []
    unknown = read_folder(folder)["meta"]["unknown"]
    assert "9.0.0+cu190" in unknown["kernels"]["linux-x86_64"].split() and "19.0" in unknown["driver_floors"]
    before = contents(folder)
    assert update(folder).paths == []
    assert contents(folder) == before


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_new_release_is_a_few_added_lines(site, sandbox, folder, newline):
    publish(site)
    update(folder)
    for name, content in contents(folder).items():
        (folder / name).write_bytes(content.replace(b"\r\n", b"\n").replace(b"\n", newline))
    before = contents(folder)
    publish(site, "9.1.0")
    outcome = sandbox.bare("matrix", "update", "--into", folder, "--format", "json")
    after, told = contents(folder), json.loads(outcome.out)
    assert (outcome.code, told["changes"]["new_releases"]["torch"]) == (0, ["9.1.0"])
    assert set(told["paths"]) == {name for name in after if after[name] != before[name]}

    old, new = (
        {line.strip(b" ,") for line in one["builds/windows-x86_64.json"].split(newline)} for one in (before, after)
    )
    assert old < new and len(new - old) == 6
    assert all(line.startswith(b'{"version": "9.1.0", "variant": ') for line in new - old)
    assert {name for name in after if after[name] != before[name]} == {
        *(f"builds/{platform}.json" for platform in ("linux-x86_64", "macos-arm64", "windows-x86_64")),
        *("companions.json", "meta.json", "packages.json"),
    }
    assert not os.path.exists(stored_matrix_marker(os.environ))


def test_a_bad_reply_changes_no_file(site, sandbox, folder):
    publish(site)
    site.spoil("/whl/xpu/torch/", lambda body: Raw(length=0))
    before = contents(folder)
    assert sandbox.bare("matrix", "update", "--into", folder).code == 2
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [("meta", None, "has no meta.json"), ("companions", None, "lacks companions"), ("gpus", "{", "is not JSON")],
)
def test_a_wrong_folder_is_refused_before_anything_is_read(site, sandbox, folder, name, content, words):
    (folder / f"{name}.json").unlink()
    if content:
        (folder / f"{name}.json").write_text(content)
    outcome = sandbox.bare("matrix", "update", "--into", folder)
    assert outcome.code == 2 and words in outcome.err
    assert site.requests == []
