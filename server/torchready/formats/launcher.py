"""Install commands that a Python script runs. It is parsed and never run, so only what is written out is found."""

import ast
import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from torchready.formats.command_files import commands_in, numbered
from torchready.formats.limits import LONGEST_LINE
from torchready.formats.shell import statements
from torchready.formats.source_text import SourceText
from torchready.model.requirement import Manifest
from torchready.model.text import Document, LineMap

_UNKNOWN = "${unknown}"
"""Stands for a value that is not written out, and reads to the shell's parser as a variable that is not set."""
_COMMAND = re.compile(
    r"\s*(?:\S+ (?:-\w )*-m |\S*[/\\])?(?:uv pip|pip[0-9.]*|conda|mamba)(?:\.exe)? (?:-\S+ )*install "
)
_RUNS_A_PROGRAM = re.compile(r"(?:.*\.)?(?:system|popen|Popen|run|call|check_call|check_output|getoutput)")
_WRAPS_PIP = re.compile(r"(?i).*pip.*")
_READS_A_VARIABLE = re.compile(r"(?:.*\.)?(?:environ\.get|getenv)")
_ONLY_TELLS = re.compile(r"(?i).*(?:print|log|warn|error|exception|info|debug|echo|exit|write|message).*")
_TEMPLATE = re.compile(r"\{[0-9]*\}|%[sd]\b")
_MOST_VALUES = 16
_MOST_STEPS = 200
"""For one string. Names that are made of each other can double with every line."""


def parse_launcher(document: Document, *, is_launcher: bool) -> list[Manifest]:
    """The commands are alternatives, since which of them runs cannot be told.

    In a launcher, any string that reads as a command counts, as in `command = f"pip install torch=={VERSION}"`.
    In another script it must be handed straight to `os.system` or `subprocess`.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(document.text)
        sources = _Script(document, tree, is_launcher=is_launcher).commands()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    written = (words for source in sources for words in statements(source, "sh"))
    return numbered(commands_in(written, "fixed", {}, branches=True), document.path, chained=False)


class _Assignment(NamedTuple):
    value: ast.expr
    last_line: int
    """Of its block. Below that, the name may have another value."""


class _Script:
    def __init__(self, document: Document, tree: ast.Module, *, is_launcher: bool) -> None:
        self._document = document
        self._tree = tree
        self._is_launcher = is_launcher
        self._lines = LineMap(document.text)
        self._steps = 0
        self._assigned: dict[str, list[_Assignment]] = {}
        for name, assignment in sorted(_assignments(tree), key=lambda item: item[1].value.lineno):
            self._assigned.setdefault(name, []).append(assignment)
        extended = (self._assigned.get(name, []) for name in _extended_names(tree))
        self._extended = {assignment.value for assignments in extended for assignment in assignments}

    def commands(self) -> list[SourceText]:
        found: list[tuple[ast.expr, SourceText]] = []
        parts_of_commands: set[ast.expr] = set()
        for node, may_lack_pip in self._candidates(self._tree):
            self._steps, used = 0, set[ast.expr]()
            for text in self._texts(node, used):
                lacks_pip = may_lack_pip and text.text.startswith("install ")
                command = SourceText.joined([self._stand_in("pip ", node), text]) if lacks_pip else text
                if _COMMAND.match(command.text) and not _TEMPLATE.search(command.text):
                    parts_of_commands |= used
                    found.append((node, command))
        # The start of a command that is completed elsewhere, as in `base + "--index-url ..."`, is no command itself.
        return list({command.text: command for node, command in found if node not in parts_of_commands}.values())

    def _candidates(self, parent: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """Each expression that may be a command, and whether it may be pip's arguments alone."""
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Raise | ast.Assert):
                continue
            if isinstance(node, ast.Call):
                yield from self._arguments(node)
            elif self._is_launcher and isinstance(node, ast.Assign | ast.AnnAssign | ast.Return) and node.value:
                yield node.value, False
            yield from self._candidates(node)

    def _arguments(self, call: ast.Call) -> Iterator[tuple[ast.expr, bool]]:
        function = _dotted(call.func)
        if not call.args or _ONLY_TELLS.fullmatch(function):
            return
        if self._is_launcher or _RUNS_A_PROGRAM.fullmatch(function):
            yield call.args[0], bool(_WRAPS_PIP.fullmatch(function))

    def _texts(self, node: ast.expr, used: set[ast.expr]) -> list[SourceText]:
        """What `node` may evaluate to when no variable is set. The values of the names in it are added to `used`."""
        self._steps += 1
        texts = self._evaluated(node, used)[:_MOST_VALUES] if self._steps <= _MOST_STEPS else []
        texts = [text for text in texts if len(text.text) <= LONGEST_LINE] or [self._stand_in(_UNKNOWN, node)]
        if node not in self._extended:
            return texts
        return [SourceText.joined([text, self._stand_in(f" {_UNKNOWN}", node)]) for text in texts]

    def _evaluated(self, node: ast.expr, used: set[ast.expr]) -> list[SourceText]:
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int):
            return [self._literal(node)]
        if isinstance(node, ast.Name):
            values = self._values_of(node)
            used.update(values)
            texts = (text for value in values for text in self._texts(value, used))
            # A version or an address is shown where it is used, so that no span runs backwards.
            return [text if "install " in text.text else self._stand_in(text.text, node) for text in texts]
        if choices := _choices(node):
            return [text for choice in choices for text in self._texts(choice, used)]
        parts = [self._texts(part, used) for part in _parts(node)]
        if isinstance(node, ast.List | ast.Tuple):
            parts = [texts for item in parts for texts in (item, [self._stand_in(" ", node)])]
        return [SourceText.joined(one) for one in islice(product(*parts), _MOST_VALUES)] if parts else []

    def _values_of(self, name: ast.Name) -> list[ast.expr]:
        """Of the assignments above the name, back to one that is sure to have run."""
        assignments = self._assigned.get(name.id, [])
        above = bisect_left(assignments, name.lineno, key=lambda one: one.value.end_lineno or one.value.lineno)
        values: list[ast.expr] = []
        for assignment in reversed(assignments[max(0, above - _MOST_VALUES) : above] or assignments[:1]):
            values.insert(0, assignment.value)
            if name.lineno <= assignment.last_line:
                break
        return values

    def _literal(self, node: ast.Constant) -> SourceText:
        """In its own place, unless it is not written as it reads."""
        text, start = str(node.value), self._offset(node)
        place = self._document.text.find(text, start, start + len(text) + LONGEST_LINE)
        return SourceText.at(self._document.path, text, place) if place >= 0 else self._stand_in(text, node)

    def _stand_in(self, text: str, node: ast.expr) -> SourceText:
        return SourceText(self._document.path, text, [self._offset(node)] * (len(text) + 1))

    def _offset(self, node: ast.expr) -> int:
        before = self._lines.line(node.lineno - 1).encode(errors="replace")[: node.col_offset]
        return self._lines.start(node.lineno - 1) + len(before.decode(errors="replace"))


def _choices(node: ast.expr) -> list[ast.expr]:
    """The expressions of which `node` is one. A table stands for whatever is looked up in it."""
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.Dict):
        return node.values
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice | ast.Constant):
        return [node.value]
    if isinstance(node, ast.Call) and _READS_A_VARIABLE.fullmatch(_dotted(node.func)):
        return node.args[1:2]
    return []


def _parts(node: ast.expr) -> list[ast.expr]:
    """The expressions that `node` puts together."""
    if isinstance(node, ast.JoinedStr):
        return node.values
    if isinstance(node, ast.FormattedValue | ast.Starred):
        return [node.value]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [node.left, node.right]
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "split":
        return node.args[:1] if _dotted(node.func) == "shlex.split" else [node.func.value]
    return []


def _assignments(tree: ast.Module) -> Iterator[tuple[str, _Assignment]]:
    blocks = (value for node in ast.walk(tree) for _, value in ast.iter_fields(node) if isinstance(value, list))
    for block in blocks:
        for statement in block:
            if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
                continue
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            assignment = _Assignment(statement.value, block[-1].end_lineno)
            yield from ((target.id, assignment) for target in targets if isinstance(target, ast.Name))


def _extended_names(tree: ast.Module) -> set[str]:
    """Those that grow after they are assigned, as with `command += ...`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign):
            names.add(_dotted(node.target))
        elif isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "insert"):
            names.add(_dotted(node.value))
    return names


def _dotted(function: ast.expr) -> str:
    if isinstance(function, ast.Attribute):
        return f"{_dotted(function.value)}.{function.attr}"
    return function.id if isinstance(function, ast.Name) else ""
