"""A readiness report's lines, for a terminal."""

from collections.abc import Iterable

from torchready.model.note import Note
from torchready.report.terminal import Terminal, harmless

_STYLES = {"ok": "good", "problem": "error", "note": "info", "unknown": "warning", "-": "faint"}
_LABEL_WIDTH = 12
_VERDICT_WIDTH = 8
_INDENT = " " * (_LABEL_WIDTH + 1 + _VERDICT_WIDTH + 1)


def note_lines(notes: Iterable[Note], terminal: Terminal) -> list[str]:
    lines = []
    for note in notes:
        verdict = terminal.paint(note.verdict.ljust(_VERDICT_WIDTH), _STYLES[note.verdict])
        text = f"{note.text}. {note.advice}" if note.advice else note.text
        lines += terminal.paragraph(harmless(text), _INDENT, first=f"{note.label.ljust(_LABEL_WIDTH)} {verdict} ")
        if note.command:
            # A command is never wrapped, so that it can be copied.
            lines.append(f"{_INDENT}  {harmless(note.command)}")
    return lines


def next_lines(step: str, terminal: Terminal) -> list[str]:
    return terminal.paragraph(harmless(step), " " * len("Next: "), first=f"{terminal.paint('Next:', 'strong')} ")
