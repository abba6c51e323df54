"""An editor's user has no `torchready` on PATH, so no message there asks for one of its commands or flags."""

import json
import re
from pathlib import Path

import pytest

import torchready
from tests.support.cases import CASES, set_up_case
from tests.support.sentences import sentences_in
from torchready.cli import arguments
from torchready.lsp.options import ClientOptions
from torchready.model.commands import EDITOR_VARIABLE

pytestmark = pytest.mark.usefixtures("warm_matrix")

PACKAGE = Path(torchready.__file__).parent
MATRIX = Path(__file__).parents[2] / "shared-matrix"
# pip, uv and Docker have flags of these names too, and messages quote their commands.
SHARED_FLAGS = {"--python", "--version", "--format", "--verbose"}
OUR_FLAGS = set(re.findall(r'"(--[a-z-]+)"', Path(arguments.__file__).read_text(encoding="utf-8"))) - SHARED_FLAGS
COMMAND_LINE = re.compile(rf"`torchready [a-z]|(?<![\w-])(?:{'|'.join(OUR_FLAGS)})(?![\w-])")
EDITOR_LAYERS = ("backends", "checker", "fixes", "lsp", "project", "report", "resolve", "rules", "scripts")
# These print only for a terminal, as those of `suggest` do, or write the manual.
ONLY_FOR_TERMINALS = {"as_text.py", "rule_pages.py", "asked.py", "suggest_notes.py"}
MESSAGE_KEYS = {"cause", "next_step", "fact", "remedy", "instead", "effect"}

worded = ClientOptions(editor_commands=True).worded


def unfit(messages):
    """Return the messages that an editor would show with a command line in them, or not at all."""
    return [message for message in messages if COMMAND_LINE.search(worded(message)) or not worded(message)]


def texts_in(data, keys):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(value, dict | list):
            yield from texts_in(value, keys)
        elif key in keys and value and isinstance(value, str):
            yield value


@pytest.mark.parametrize("layer", [*EDITOR_LAYERS, "actions/explain"])
def test_every_sentence_in_the_source(layer):
    paths = [path for path in (PACKAGE / layer).rglob("*.py") if path.name not in ONLY_FOR_TERMINALS]
    texts = [text for path in paths for text in sentences_in(path)]
    sentences = [text for text in texts if text.count(" ") > 2]
    assert sentences
    assert unfit(sentences) == []


@pytest.mark.parametrize("name", ["errors", "known-issues", "add-ons", "libraries", "toolchain"])
def test_every_message_in_the_matrix(name):
    messages = list(texts_in(json.loads((MATRIX / f"{name}.json").read_bytes()), MESSAGE_KEYS))
    assert messages
    assert unfit(messages) == []


@pytest.mark.parametrize("name", CASES)
def test_the_findings_and_the_report_of_a_case(name, sandbox, monkeypatch):
    set_up_case(sandbox, name)
    assert unfit(texts_in(sandbox.check(), {"message", "title"})) == []
    monkeypatch.setenv(EDITOR_VARIABLE, "1")
    report = sandbox.run("doctor").out
    assert "Next: " in report
    assert not COMMAND_LINE.search(report), report
