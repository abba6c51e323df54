"""setup.py and setup.cfg. They are parsed and never run, so only what is written out is found."""

import ast
import re
import sys
import warnings
from collections.abc import Iterable, Iterator

from torchready.formats.requirement import parse_requirement
from torchready.formats.source_text import SourceText
from torchready.model.encoding import legible
from torchready.model.errors import UserError
from torchready.model.requirement import Manifest, RequirementLine, Syntax
from torchready.model.text import Document, LineMap, Span

_SECTION = re.compile(r"(?ms)^\[options(\.extras_require)?\][ \t]*\r?$(.*?)(?=^\[|\Z)")
_SETTING = re.compile(r"(?m)^([\w.-]+)[ \t]*[=:]([^\n]*(?:\n(?:[ \t][^\n]*|\r?$))*)")


def parse_setup_py(document: Document) -> list[Manifest]:
    """Raises UserError for one that mentions torch and does not parse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(legible(document.text))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if "torch" not in document.text.lower():
            return []
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        place = f" at line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise UserError(f"setup.py: not valid {python}{place}") from error
    assigned = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    given = {node.arg: node.value for node in ast.walk(tree) if isinstance(node, ast.keyword)}
    lines = LineMap(document.text)

    def pins(node: ast.expr | None) -> list[RequirementLine]:
        found = (_literal(document, lines, string) for string in _strings(node, dict(assigned)))
        return _pins((one for one in found if one), "array")

    table = given.get("extras_require")
    table = assigned.get(table.id) if isinstance(table, ast.Name) else table
    pairs = zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else ()
    extras = {str(key.value): pins(value) for key, value in pairs if isinstance(key, ast.Constant)}
    return _manifests(document.path, pins(given.get("install_requires")), extras)


def _strings(node: ast.expr | None, assigned: dict[str, ast.expr]) -> Iterator[ast.Constant]:
    """Each name is followed once, so that names which refer to each other end."""
    pending = [node]
    while pending:
        one = pending.pop()
        if isinstance(one, ast.Constant) and isinstance(one.value, str):
            yield one
        elif isinstance(one, ast.Name):
            pending.append(assigned.pop(one.id, None))
        elif isinstance(one, ast.List | ast.Tuple | ast.Set):
            pending += reversed(one.elts)
        elif isinstance(one, ast.Starred):
            pending.append(one.value)
        elif isinstance(one, ast.BinOp) and isinstance(one.op, ast.Add):
            pending += [side for side in (one.right, one.left) if not isinstance(side, ast.Constant)]


def _literal(document: Document, lines: LineMap, node: ast.Constant) -> tuple[SourceText, Span] | None:
    """None for a string that is not written as it reads, such as one in several pieces."""
    column = len(legible(lines.line(node.lineno - 1)).encode()[: node.col_offset].decode(errors="replace"))
    start, text = lines.start(node.lineno - 1) + column + 1, str(node.value)
    whole = Span(document.path, start - 1, start + len(text) + 1)
    return (SourceText.at(document.path, text, start), whole) if document.text.startswith(text, start) else None


def parse_setup_cfg(document: Document) -> list[Manifest]:
    required: list[RequirementLine] = []
    extras = {}
    for section in _SECTION.finditer(document.text):
        for setting in _SETTING.finditer(document.text, *section.span(2)):
            lines = re.compile(r"(?m)(?:#[^\n]*|([^\s#][^\n#]*))").finditer(document.text, *setting.span(2))
            sources = [SourceText.at(document.path, line[1], line.start(1)).stripped() for line in lines if line[1]]
            requirement_lines = _pins(((source, source.span()) for source in sources), "table")
            if section[1]:
                extras[setting[1]] = requirement_lines
            elif setting[1].replace("-", "_") == "install_requires":
                required = requirement_lines
    return _manifests(document.path, required, extras)


def _pins(sources: Iterable[tuple[SourceText, Span]], syntax: Syntax) -> list[RequirementLine]:
    lines = []
    for source, whole in sources:
        try:
            line = parse_requirement(source.stripped(), whole)
        except ValueError:
            continue
        lines += [line._replace(syntax=syntax, published=True)] if line else []
    return lines


def _manifests(path: str, required: list[RequirementLine], extras: dict[str, list[RequirementLine]]) -> list[Manifest]:
    plain = Manifest(path, tuple(required), command=("pip", "install", "."))
    return [plain] + [
        plain._replace(
            lines=(*required, *lines),
            name=f"extra {name}",
            extra=("extra", name),
            platform_words=name,
            command=("pip", "install", f".[{name}]"),
        )
        for name, lines in extras.items()
    ]
