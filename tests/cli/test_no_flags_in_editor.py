"""In an editor, no message of `install`, `fix` or `verify` asks for a flag."""

import re
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

import torchready
from tests.support.sandbox import LINUX
from tests.support.sentences import sentences_in
from torchready.cli import arguments
from torchready.model.commands import EDITOR_VARIABLE, for_editor

PACKAGE = Path(torchready.__file__).parent
SOURCES = ("actions/install/*", "actions/transaction/*", "actions/verify/*", "session/unfixed")
SOURCES += ("cli/install*", "cli/fix", "cli/*verify", "cli/choosing", "cli/deleted_environment")


def own_flags():
    parser = ArgumentParser(add_help=False, conflict_handler="resolve")
    for command in ("install", "fix", "verify"):
        arguments._COMMANDS[command][1](parser)
    return set(re.findall(r"--[a-z-]+", parser.format_help()))


def test_no_text_of_these_commands_keeps_a_flag():
    texts = [text for source in SOURCES for path in PACKAGE.glob(f"{source}.py") for text in sentences_in(path)]
    flag = re.compile(f"(?:{'|'.join(own_flags())})(?![a-z-])")
    assert len([text for text in texts if flag.search(text)]) > 3
    assert [text for text in texts if flag.search(for_editor(text))] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Choose one with `--env`.", 'Choose one with "Select Environment".'),
        ("It is 2.5.1. Pass `--yes` to go on. Or not.", "It is 2.5.1. Or not."),
        ("It moves. Run `torchready fix --diff`.", "It moves."),
        ("Run `torchready doctor --build`.", 'Run "Show Build Steps".'),
        ("Run `pip install --no-deps x`, or `--no-deps`.", "Run `pip install --no-deps x`, or `--no-deps`."),
    ],
)
def test_a_flag_gives_way_to_what_the_editor_has(message, shown):
    assert for_editor(message) == shown


def test_an_error_in_the_editor_names_the_editors_commands(sandbox, monkeypatch):
    monkeypatch.setenv(EDITOR_VARIABLE, "1")
    outcome = sandbox.given("torch\n", LINUX | {"os": "windows" if sys.platform != "win32" else "linux"}).run("install")
    assert (outcome.code, "another machine" in outcome.err, "--" in outcome.err) == (2, True, False)
