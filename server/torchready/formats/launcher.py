"""Install commands that a Python script runs. It is parsed and never run, so only what is written out is found."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from torchready.formats.commands import commands_in, numbered
from torchready.formats.file_names import is_launcher
from torchready.formats.limits import LONGEST_LINE
from torchready.formats.python_source import PARSE_ERRORS, offset_of, parse_python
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
_ONLY_PRINTS = re.compile(r"(?i).*(?:print|log|warn|error|exception|info|debug|echo|exit|write|message).*")
_TEMPLATE = re.compile(r"\{[0-9]*\}|%[sd]\b")
_MOST_VALUES = 16
_MOST_STEPS = 200
"""How far one string is followed. Names that are made of each other can double with every line."""


def parse_launcher(document: Document) -> list[Manifest]:
    """Read a script's commands. They are alternatives, since which of them runs cannot be told.

    In a launcher, any string that reads as a command counts, as in `command = f"pip install torch=={VERSION}"`.
    In another script it must be handed straight to `os.system` or `subprocess`.
    """
    try:
        sources = _Script(document, parse_python(document.text)).commands()
    except PARSE_ERRORS:
        return []
    shell_statements = (statement for source in sources for statement in statements(source, "sh"))
    return numbered(commands_in(shell_statements, "fixed", {}, branches=True), document.path, chained=False)


class _Assignment(NamedTuple):
    value: ast.expr
    last_line: int
    """The last line of its block. Below that, the name may have another value."""

    @property
    def line(self) -> int:
        """The line on which its value ends."""
        return self.value.end_lineno or self.value.lineno


class _Script:
    """A script, and the strings that its expressions may evaluate to."""

    def __init__(self, document: Document, tree: ast.Module) -> None:
        self._document = document
        self._tree = tree
        self._is_launcher = is_launcher(document.path)
        self._lines = LineMap(document.text)
        self._steps = 0
        self._assigned: dict[str, list[_Assignment]] = {}
        for name, assignment in sorted(_assignments(tree), key=lambda item: item[1].value.lineno):
            self._assigned.setdefault(name, []).append(assignment)
        self._extended_values = {
            assignment.value for name in _extended_names(tree) for assignment in self._assigned.get(name, ())
        }

    def commands(self) -> list[SourceText]:
        commands: list[tuple[ast.expr, SourceText]] = []
        parts_of_commands: set[ast.expr] = set()
        for node, may_lack_pip in self._candidates(self._tree):
            self._steps = 0
            used: set[ast.expr] = set()
            for string in self._strings(node, used):
                if may_lack_pip and string.text.startswith("install "):
                    string = SourceText.joined([self._placed_at(node, "pip "), string])
                if _COMMAND.match(string.text) and not _TEMPLATE.search(string.text):
                    parts_of_commands |= used
                    commands.append((node, string))
        # The start of a command that is completed elsewhere, as in `base + "--index-url ..."`, is no command itself.
        by_text = {command.text: command for node, command in commands if node not in parts_of_commands}
        return list(by_text.values())

    def _candidates(self, parent: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """Yield each expression that may be a command, and whether it may be pip's arguments alone."""
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Raise | ast.Assert):
                continue
            if isinstance(node, ast.Call) and self._may_run_command(node):
                yield node.args[0], _WRAPS_PIP.fullmatch(_dotted_name(node.func)) is not None
            elif self._is_launcher and isinstance(node, ast.Assign | ast.AnnAssign | ast.Return) and node.value:
                yield node.value, False
            yield from self._candidates(node)

    def _may_run_command(self, call: ast.Call) -> bool:
        function = _dotted_name(call.func)
        if not call.args or _ONLY_PRINTS.fullmatch(function):
            return False
        return self._is_launcher or _RUNS_A_PROGRAM.fullmatch(function) is not None

    def _strings(self, node: ast.expr, used: set[ast.expr]) -> list[SourceText]:
        """Return what `node` may be when no variable is set, and add the values of the names in it to `used`."""
        self._steps += 1
        strings = self._evaluate(node, used) if self._steps <= _MOST_STEPS else []
        strings = [string for string in strings[:_MOST_VALUES] if len(string.text) <= LONGEST_LINE]
        if not strings:
            strings = [self._placed_at(node, _UNKNOWN)]
        if node in self._extended_values:
            return [SourceText.joined([string, self._placed_at(node, f" {_UNKNOWN}")]) for string in strings]
        return strings

    def _evaluate(self, node: ast.expr, used: set[ast.expr]) -> list[SourceText]:
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int):
            return [self._literal(node)]
        if isinstance(node, ast.Name):
            return self._evaluate_name(node, used)
        if choices := _choices(node):
            return [string for choice in choices for string in self._strings(choice, used)]

        parts = []
        for part in _parts(node):
            parts.append(self._strings(part, used))
            if isinstance(node, ast.List | ast.Tuple):
                parts.append([self._placed_at(node, " ")])
        if not parts:
            return []
        return [SourceText.joined(pieces) for pieces in islice(product(*parts), _MOST_VALUES)]

    def _evaluate_name(self, name: ast.Name, used: set[ast.expr]) -> list[SourceText]:
        values = self._values_of(name)
        used.update(values)
        strings = [string for value in values for string in self._strings(value, used)]
        # A version or an address is shown where it is used, so that no span runs backwards.
        return [string if "install " in string.text else self._placed_at(name, string.text) for string in strings]

    def _values_of(self, name: ast.Name) -> list[ast.expr]:
        """Return the values of the assignments above a name, back to one that is sure to have run."""
        assignments = self._assigned.get(name.id, [])
        above = bisect_left(assignments, name.lineno, key=lambda assignment: assignment.line)
        if above == 0:
            # A function may use a name that is assigned below it.
            return [assignment.value for assignment in assignments[:1]]
        values: list[ast.expr] = []
        for assignment in reversed(assignments[max(0, above - _MOST_VALUES) : above]):
            values.insert(0, assignment.value)
            if name.lineno <= assignment.last_line:
                break
        return values

    def _literal(self, node: ast.Constant) -> SourceText:
        """Return a constant in its own place, unless it is not written as it reads."""
        text, offset = str(node.value), offset_of(node, self._lines)
        start = self._document.text.find(text, offset, offset + len(text) + LONGEST_LINE)
        return SourceText.at(self._document.path, text, start) if start >= 0 else self._placed_at(node, text)

    def _placed_at(self, node: ast.expr, text: str) -> SourceText:
        """Return text that is not written in the file, with every character at the start of `node`."""
        return SourceText(self._document.path, text, [offset_of(node, self._lines)] * (len(text) + 1))


def _choices(node: ast.expr) -> list[ast.expr]:
    """Return the expressions of which `node` is one. A table stands for whatever is looked up in it."""
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.Dict):
        return node.values
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice | ast.Constant):
        return [node.value]
    if isinstance(node, ast.Call) and _READS_A_VARIABLE.fullmatch(_dotted_name(node.func)):
        return node.args[1:2]
    return []


def _parts(node: ast.expr) -> list[ast.expr]:
    """Return the expressions that `node` puts together."""
    if isinstance(node, ast.JoinedStr):
        return node.values
    if isinstance(node, ast.FormattedValue | ast.Starred):
        return [node.value]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [node.left, node.right]
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "split":
        return node.args[:1] if _dotted_name(node.func) == "shlex.split" else [node.func.value]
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
    """Return the names that grow after they are assigned, as with `command += ...`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign):
            names.add(_dotted_name(node.target))
        elif isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "insert"):
            names.add(_dotted_name(node.value))
    return names


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
