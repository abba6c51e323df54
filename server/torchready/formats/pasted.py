"""Install commands that were copied from a page or a terminal. They are taken to run one after another."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from torchready.formats.command_files import with_python_versions
from torchready.formats.commands import commands_in, is_uninstall, numbered
from torchready.formats.limits import MOST_INSTALLS, check_limit
from torchready.formats.poetry_commands import poetry_additions
from torchready.formats.shell import Word, statements
from torchready.formats.source_text import SourceText
from torchready.model.requirement import Manifest
from torchready.model.text import Document

_INSTALL = (
    r"(?:pip[0-9.]*|uv|poetry|mim|conda|mamba)(?:\.exe)?[\"']?[ \t]+(?:\S+[ \t]+){0,3}?(?:install|add|sync|create)\b"
)
_HAS_COMMAND = re.compile(rf"(?im)^[^#\n]{{0,500}}?{_INSTALL}")
_FENCE = re.compile(r"(?m)^[ \t>]*(?:```|~~~)[\w -]*\r?$")
_CODE_SPAN = re.compile(r"`(?P<code>[^`]+)`|<code>(?P<tagged>(?:[^<]|<(?!/?code>))*)</code>")
_PROMPT = re.compile(
    r"(?m)^[ \t]*(?:\([\w.-]+\) )*"
    r"(?:(?:PS )?[A-Za-z]:\\[^>\n]*>|PS[^>\n]*>|\[?[\w.-]+@[\w.-]+[^$#%\n]*[$#%] |More\? |>+|[$%] |[!%](?=[a-z]+3? ))"
)
_NEW_ENVIRONMENT = re.compile(r"(?i)\b(?:conda|mamba) (?:env )?create\b|-m (?:venv|virtualenv)\b|\buv venv\b")
_CHANGING_FOLDER = ("cd", "pushd", "set-location")
_PATH_OPTIONS = ("requirement", "constraint", "override", "project")


def has_commands(text: str) -> bool:
    return _HAS_COMMAND.search(text) is not None


def without_decoration(text: str) -> str:
    """Put blanks in place of code fences, prompts, and the prose around inline code. Every position stays."""
    text = _FENCE.sub(_blanked, re.sub("\r(?!\n)", "\n", text))
    return _PROMPT.sub(_blanked, "\n".join(map(_only_code, text.split("\n"))))


def _blanked(match: re.Match[str]) -> str:
    return re.sub(r"[^\r]", " ", match.group())


def _only_code(line: str) -> str:
    """Keep the commands of a line such as "Run `pip install torch` first", with a semicolon between two."""
    kept = ""
    for span in _CODE_SPAN.finditer(line):
        group = "code" if span["code"] else "tagged"
        if has_commands(span[group]):
            kept = (f"{kept};" if kept else "").ljust(span.start(group)) + span[group]
    return kept.ljust(len(line)) if kept else line


def parse_commands(document: Document) -> list[Manifest]:
    """Read a text that `without_decoration` has prepared."""
    in_order = list(statements(SourceText.of(document), "any"))
    words_at = {words[0].span.start: words for words in in_order}
    additions = {manifest.offset: manifest for manifest in poetry_additions(in_order)}
    commands = commands_in(in_order, "command", {}, branches=False)
    installs = numbered(_merged(list(commands), list(additions.values())), document.path, chained=True)
    moves = [words[-1] for words in in_order if len(words) > 1 and words[0].text.lower() in _CHANGING_FOLDER]
    check_limit(len(moves), MOST_INSTALLS, "changes of folder")
    installs = [_in_its_folder(one, moves) for one in installs]
    later = [
        install._replace(follows=not _NEW_ENVIRONMENT.search(document.text, _end(previous, words_at), install.offset))
        for previous, install in pairwise(installs)
    ]
    return with_python_versions([*installs[:1], *later], document.text)


def _merged(commands: Sequence[Manifest], additions: list[Manifest]) -> Iterator[Manifest]:
    for command in commands:
        while additions and not is_uninstall(command) and additions[0].offset < command.offset:
            yield additions.pop(0)
        yield command
    yield from additions


def _end(install: Manifest, words_at: dict[int, list[Word]]) -> int:
    return words_at[install.offset][-1].span.end if install.offset in words_at else install.offset


def _in_its_folder(install: Manifest, moves: Sequence[Word]) -> Manifest:
    """Follow `cd`, so that the requirements.txt of a repository that the text clones is not taken for this folder's."""
    folder = "".join(f"{move.text.rstrip('/')}/" for move in moves if move.span.start < install.offset)
    options = (
        option._replace(value=folder + option.value)
        if option.kind in _PATH_OPTIONS and not re.match(r"/|\w+:", option.value)
        else option
        for option in install.options
    )
    return install._replace(options=tuple(options))
