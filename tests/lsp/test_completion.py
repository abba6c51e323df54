"""Enter accepts a suggestion, so none may stand in the way of what the user has typed."""

import pytest
from lsprotocol import types

from tests.support.language_client import editor
from tests.support.sandbox import INDEX

pytestmark = pytest.mark.slow

FINISHED = [
    *(f"torch{rest}" for rest in ("==2.5.1", "==2.5", ">=2", "~=2.1", "==2.1", "==9.9.9", "==2.5.*", ">=2.4,<=2.6")),
    *(f"torch==2.5.1{rest}" for rest in ("+cu124", "+cu12", "+cpu", "+rocm6.2", ".dev20240101", "rc1", " ")),
    *(f"-f {INDEX}{rest}" for rest in ("", "/", "/cu124", "/cu124/", "/cu124/torch/", "/cpu", "/torch_stable.html")),
    *(f"--index-url {address}" for address in (f"{INDEX}/nightly/", "https://example.org/", "https://example.org/a")),
    "-f wheels",
    "-f .",
]
UNFINISHED = ["torch==", "torch>=2.", "torch==2.5.", "torch==2.5.1+", "-f ", "-i https://", f"-i {INDEX}/cu"]


async def offered(ed, before, after="", name="requirements.txt", trigger=None):
    ed.type(before + after, name)
    cursor = types.Position(before.count("\n"), len(before.rpartition("\n")[2]))
    return await ed.completions(cursor, name, trigger)


async def test_nothing_is_offered_for_what_may_be_finished(sandbox):
    async with editor(sandbox) as ed:
        ed.open("")
        assert [line for line in FINISHED if await offered(ed, line)] == []


async def test_a_suggestion_only_adds_to_what_was_typed(sandbox):
    async with editor(sandbox) as ed:
        ed.open("")
        for line in UNFINISHED:
            items = await offered(ed, line)
            assert items, line
            for item in items:
                assert (line[: item.text_edit.range.start.character] + item.text_edit.new_text).startswith(line)
                assert not item.commit_characters


async def test_a_list_that_opens_by_itself_replaces_nothing_after_the_cursor(sandbox):
    async with editor(sandbox) as ed:
        ed.open("")
        assert not await offered(ed, "torch==", "2.5.1\n", trigger="=")
        assert await offered(ed, "torch==", "  # model\n", trigger="=")


async def test_the_same_holds_in_a_toml_string(sandbox):
    start, name = '[project]\ndependencies = ["torch==', "pyproject.toml"
    async with editor(sandbox) as ed:
        ed.open("", name)
        assert not await offered(ed, start + "2.5.1", '"]\n', name)
        assert {item.label[:4] for item in await offered(ed, start + "2.5.", '"]\n', name)} == {"2.5."}
