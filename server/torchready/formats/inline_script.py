"""The `# /// script` block of PEP 723, which gives a script an environment of its own."""

import re

from torchready.formats.pyproject import install_of
from torchready.formats.pyproject_folder import PyprojectFolder
from torchready.formats.source_text import SourceText
from torchready.formats.toml_positions import Toml
from torchready.model.paths import name_of
from torchready.model.requirement import Manifest
from torchready.model.text import Document

_START = re.compile(r"(?m)^# /// script[ \t]*\r?\n")
_BLOCK = re.compile(r"(?m)((?:#(?:[ \t][^\n]*|\r?)\n)+?)# ///[ \t]*\r?$")
_LINE = re.compile(r"(?m)^# ?([^\n]*\n)")


def inline_toml(document: Document) -> Toml | None:
    """Parse a script's block, if it has one, or raise FormatError."""
    start = _START.search(document.text)
    block = _BLOCK.match(document.text, start.end()) if start else None
    if block is None:
        return None
    lines = _LINE.finditer(document.text, *block.span(1))
    return Toml(SourceText.joined([SourceText.at(document.path, line[1], line.start(1)) for line in lines]))


def parse_inline_script(document: Document) -> list[Manifest]:
    toml = inline_toml(document)
    if toml is None:
        return []
    install = install_of(toml, PyprojectFolder(), "uv", ())
    return [install._replace(command=("uv", "run", name_of(document.path)), locks=False)]
