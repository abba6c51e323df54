"""Diagnostics stay true as folders come and go, and across the files that they share."""

import json
import os

import pytest
from lsprotocol import types

from tests.support.environments import write
from tests.support.language_client import editor
from tests.support.nvml import stand_in
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, write_machine

pytestmark = pytest.mark.slow

PIN = "torch==2.5.1\n"
SOURCE = f"-f {INDEX}/cu124/torch/\n"
UNGUARDED = "from torch.utils.data import DataLoader\nfor batch in DataLoader(range(4), num_workers=2):\n    pass\n"


def change_folders(ed, added=(), removed=()):
    lists = ([types.WorkspaceFolder(place.as_uri(), "") for place in places] for places in (added, removed))
    event = types.WorkspaceFoldersChangeEvent(*lists)
    ed.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))


async def settled(ed):
    """The server has read the disk again, and what it had to say has arrived."""
    await ed.client.workspace_execute_command_async(types.ExecuteCommandParams("torchready.refresh"))


async def test_the_outer_folder_takes_over_from_one_that_is_removed(sandbox):
    inner = sandbox.given({"a/requirements.txt": PIN}).folder / "a"
    async with editor(sandbox, folders=[sandbox.folder, inner]) as ed:
        ed.open(UNGUARDED, "a/train.py")
        await ed.sees("missing-main-guard", name="a/train.py")
        await ed.status("problem")
        change_folders(ed, removed=[inner])
        await settled(ed)
        assert await ed.sees("cpu-only-build", name="a/requirements.txt")
        assert await ed.sees("missing-main-guard", name="a/train.py")


async def test_an_open_file_outlives_its_workspace_folder(sandbox):
    async with editor(sandbox) as ed:
        ed.open(PIN)
        await ed.sees("cpu-only-build")
        change_folders(ed, removed=[sandbox.folder])
        await settled(ed)
        assert await ed.sees("cpu-only-build")


async def test_one_folder_does_not_erase_what_another_finds_in_a_shared_file(sandbox):
    include = "-r ../shared.txt\n"
    sandbox.given({"a/requirements.txt": include, "b/requirements.txt": include, "shared.txt": PIN})
    first, second = sandbox.folder / "a", sandbox.folder / "b"
    async with editor(sandbox, folders=[first, second]) as ed:
        await ed.status("problem", first)
        await ed.status("problem", second)
        await ed.sees("cpu-only-build", name="shared.txt")
        ed.open(SOURCE + include, "a/requirements.txt")
        await ed.status("not-installed", first)
        (found,) = await ed.sees("cpu-only-build", name="shared.txt")
        assert await ed.actions(found.range, "shared.txt")


async def test_an_open_file_outside_the_folder_counts_from_when_it_is_included(sandbox):
    sandbox.given({"a/requirements.txt": PIN, "shared.txt": ""})
    async with editor(sandbox, folders=[sandbox.folder / "a"]) as ed:
        ed.open(SOURCE, "shared.txt")
        await ed.sees("cpu-only-build", name="a/requirements.txt")
        ed.open(f"-r ../shared.txt\n{PIN}", "a/requirements.txt")
        await ed.sees(name="a/requirements.txt")
        sandbox.given({"shared.txt": SOURCE})
        await settled(ed)
        ed.type("", "shared.txt")
        assert await ed.sees("cpu-only-build", name="a/requirements.txt")


async def test_outside_a_workspace_only_the_scripts_that_are_open_are_checked(sandbox):
    library = "lib/site-packages/thing/run.py"
    async with editor(sandbox.given({"other.py": UNGUARDED}), folders=[]) as ed:
        ed.open(UNGUARDED, library)
        ed.open(UNGUARDED, "train.py")
        await ed.sees("missing-main-guard", name="train.py")
        await settled(ed)
        assert list(ed.client.diagnostics) == [ed.uri("train.py")]
        assert {status.folder for status in ed.statuses} == {ed.uri(sandbox.folder)}


async def test_a_new_folder_gets_the_machine_as_it_is_now(sandbox):
    sandbox.given({"a/requirements.txt": PIN, "b/requirements.txt": PIN}, on=LINUX)
    async with editor(sandbox, folders=[sandbox.folder / "a"]) as ed:
        await ed.status("not-installed", sandbox.folder / "a")
        write_machine(sandbox.root / "machine.toml", BLACKWELL)
        await settled(ed)
        change_folders(ed, added=[sandbox.folder / "b"])
        assert await ed.sees("gpu-unsupported", name="b/requirements.txt")


async def test_a_machine_file_that_was_bad_at_the_start_is_taken_up_once_mended(sandbox):
    path = write(sandbox.root / "mine.toml", "os =")
    async with editor(sandbox.given(PIN), detect=stand_in("580.95.05"), machine=str(path)) as ed:
        await ed.until(lambda: ed.client.messages and ed.statuses)
        write_machine(path, BLACKWELL)
        await settled(ed)
        assert await ed.sees("gpu-unsupported")


async def test_a_checkout_is_noticed_in_folders_that_are_not_watched(sandbox):
    sandbox.given({".git/logs/HEAD": "", "src/deep/train.py": "", "src/first.py": UNGUARDED})
    # A folder that has only just changed is listed again in any case.
    os.utime(sandbox.folder, (0, 0))
    async with editor(sandbox) as ed:
        await ed.sees("missing-main-guard", name="src/first.py")
        sandbox.given({"src/first.py": ""})
        await ed.sees(name="src/first.py")
        sandbox.given({"src/deep/train.py": UNGUARDED, ".git/logs/HEAD": "checkout\n"})
        assert await ed.sees("missing-main-guard", name="src/deep/train.py")


async def test_lock_files_and_compiled_files_are_followed(sandbox):
    def locked(version):
        return {
            "a/Pipfile.lock": json.dumps({"_meta": {}, "default": {"torch": {"version": f"=={version}"}}}),
            "b/requirements.txt": f"# This file is autogenerated by pip-compile with Python 3.12\ntorch=={version}\n",
            "c/Makefile": f"install:\n\tpip install torch=={version}\n",
        }

    sources = {"a/Pipfile": '[packages]\ntorch = "*"\n', "b/requirements.in": "torch\n"}
    sandbox.given(sources | locked("2.5.1"), on=BLACKWELL)
    async with editor(sandbox, folders=[sandbox.folder / name for name in "abc"]) as ed:
        for name in (*sources, "c/Makefile"):
            await ed.sees("gpu-unsupported", name=name)
        sandbox.given(locked("2.8.0"))
        for name in (*sources, "c/Makefile"):
            assert await ed.sees(name=name) == []
