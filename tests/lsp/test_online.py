"""The server's command for `check --online`, against an index on the loopback interface."""

import ast
import asyncio

import pytest
from lsprotocol import types

from tests.support.index import PYPI, LoopbackIndex, Wheel
from tests.support.language_client import editor

pytestmark = pytest.mark.slow

SPEECH = Wheel("odd_speech-1.0-py3-none-any.whl", ["torch==2.6.0"])
FIRST_LINE = types.Range(types.Position(0, 0), types.Position(0, 0))
SECOND_LINE = types.Range(types.Position(1, 0), types.Position(1, 0))


@pytest.fixture
def index(sandbox, monkeypatch):
    with LoopbackIndex() as index:
        index.add(PYPI, SPEECH)
        monkeypatch.setenv("PIP_INDEX_URL", index.url + PYPI)
        monkeypatch.setenv("NO_PROXY", "*")
        sandbox.given("odd-speech\nnumpy\n")
        yield index


def ask(ed, *arguments):
    params = types.ExecuteCommandParams("torchready.askIndex", list(arguments))
    return asyncio.ensure_future(ed.client.workspace_execute_command_async(params))


async def test_the_action_asks_only_when_it_is_taken_and_the_diagnostics_follow(sandbox, index):
    async with editor(sandbox) as ed:
        ed.open(sandbox.text())
        assert not await ed.actions(SECOND_LINE)
        [action] = await ed.actions(FIRST_LINE)
        # This client reads an action with a command as a command, whose name is then the text of the real one.
        command = ast.literal_eval(action.command)
        assert (command["command"], index.requests) == ("torchready.askIndex", [])

        await ask(ed, *command["arguments"])

        [found] = await ed.sees("cpu-only-build")
        assert "2.6.0" in found.message
        assert "odd-speech" in ed.client.messages[-1].message
        [steps] = ed.client.progress_reports.values()
        assert (steps[0].kind, steps[-1].kind) == ("begin", "end")
        assert not [action for action in await ed.actions(FIRST_LINE) if "online" in action.title]
    assert "cpu-only-build" in sandbox.faults()


async def test_the_editor_is_answered_while_the_index_is_slow(sandbox, index):
    stall = index.stall(SPEECH.filename)
    async with editor(sandbox) as ed:
        ed.open(sandbox.text())
        asking = ask(ed)
        await ed.until(stall.reached.is_set)
        ed.type("torch==2.5.1\n")
        await ed.sees("cpu-only-build")
        await ask(ed)
        assert ("already" in ed.client.messages[-1].message, asking.done()) == (True, False)
        index.mend()
        await asking


async def test_an_untrusted_workspace_is_not_asked_about(sandbox, index):
    async with editor(sandbox, trusted=False) as ed:
        ed.open(sandbox.text())
        assert not await ed.actions(FIRST_LINE)
        await ask(ed)
        assert ("trusted" in ed.client.messages[-1].message, index.requests) == (True, [])


async def test_a_failing_index_and_a_bad_argument_are_said_and_leave_the_action(sandbox, index):
    index.fail(SPEECH.filename, 503)
    async with editor(sandbox) as ed:
        ed.open(sandbox.text())
        await ask(ed, 7)
        assert ("takes the URI" in ed.client.messages[-1].message, index.requests) == (True, [])
        await ask(ed, ed.folder.as_uri())
        assert ed.client.messages[-1].type == types.MessageType.Warning
        assert await ed.actions(FIRST_LINE)
