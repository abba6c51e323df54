"""The menu of quick-fixes: which one is preferred, and how the titles tell them apart."""

import pytest
from lsprotocol import types

from tests.support.language_client import editor
from tests.support.sandbox import LINUX, PASCAL

pytestmark = pytest.mark.slow


async def menu(ed, place, name="requirements.txt"):
    """By itself this client takes an action that has a command for a bare command, and loses `isPreferred`."""
    converter = ed.client.protocol._converter
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda action, _: converter.structure(action, types.CodeAction)
    )
    return await ed.actions(place, name)


def preferred(actions):
    return [action.title for action in actions if action.is_preferred]


async def test_the_narrowest_edit_is_preferred_and_the_other_says_how_it_differs(sandbox):
    async with editor(sandbox, editorCommands=True, trusted=True) as ed:
        ed.open("torch==2.5.1\n")
        (found,) = await ed.sees("cpu-only-build")
        actions = await menu(ed, found.range)
        best = "Use torch 2.5.1+cu124 from PyTorch's index"
        assert [action.title for action in actions[:2]] == [
            f"{best} (recommended)",
            f"{best}, searched for all packages",
        ]
        assert preferred(actions) == [actions[0].title]


async def test_a_title_says_that_the_version_moves_and_that_other_gpus_lose(sandbox):
    async with editor(sandbox.given({}, on=PASCAL)) as ed:
        ed.open("torch\n")
        (found,) = await ed.sees("gpu-unsupported")
        (title,) = preferred(await menu(ed, found.range))
        assert title.startswith("Move to torch 2.14.1+cu126 from PyTorch's index (drops some other GPUs)")


async def test_the_install_is_preferred_where_no_file_is_at_fault(sandbox):
    sandbox.given("torch==2.8.0\n", on=LINUX, installed={"torch": "2.8.0+cpu"})
    async with editor(sandbox, env=str(sandbox.environment), editorCommands=True, trusted=True) as ed:
        (found,) = await ed.sees("cpu-only-build")
        assert preferred(await menu(ed, found.range)) == ["Fix Torch Install"]


async def test_nothing_is_preferred_where_every_fix_changes_what_the_program_does(sandbox):
    script = (
        "from torch.utils.data import DataLoader\n"
        'if __name__ == "__main__":\n'
        "    list(DataLoader([1], num_workers=2, collate_fn=lambda batch: batch))\n"
    )
    async with editor(sandbox) as ed:
        ed.open(script, "train.py")
        (found,) = await ed.sees("unpicklable-worker", name="train.py")
        actions = await menu(ed, found.range, "train.py")
        assert (len(actions), preferred(actions)) == (2, [])
