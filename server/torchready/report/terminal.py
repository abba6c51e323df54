"""Text for a terminal: in colour where there is one, and with nothing from a file able to control it."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple, TextIO

from torchready.model.commands import EDITOR_VARIABLE, for_editor
from torchready.model.encoding import legible
from torchready.model.urls import redacted

_CONTROL = dict.fromkeys(
    (*range(9), *range(10, 0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)), "?"
)
"""Control characters, line separators, and the marks that reverse the direction of text."""
_STYLE_CODES = {"error": "1;31", "warning": "1;33", "info": "1;36", "good": "1;32", "strong": "1", "faint": "2"}
_DEFAULT_COLUMNS = 80
_MAX_COLUMNS = 110
_MIN_WIDTH = 40
_PAD = "\0"


class Terminal(NamedTuple):
    """How text is shown on one output stream."""

    colour: bool = False
    width: int | None = None
    """None when the output is not shown in a window, so lines are left whole."""
    in_editor: bool = False
    """An editor runs the command, so messages name the editor's commands in place of ours."""

    def paint(self, text: str, style: str) -> str:
        if not self.colour or not text:
            return text
        return f"\x1b[{_STYLE_CODES[style]}m{text}\x1b[0m"

    def worded(self, message: str) -> str:
        """Return a message with its marked commands as this reader would run them."""
        return for_editor(message) if self.in_editor else message

    def paragraph(self, text: str, indent: str, first: str | None = None) -> list[str]:
        """Word a message and wrap it. `first` takes the place of `indent` on the first line."""
        text = self.worded(text)
        if first is None:
            first = indent
        if self.width is None:
            return [first + text]
        first_line, *other_lines = _wrapped(text, self.width - len(indent))
        return [first + first_line, *(indent + line for line in other_lines)]


def _wrapped(text: str, width: int) -> list[str]:
    # Output to a pipe is never wrapped, and need not pay for this import.
    import textwrap

    lines = textwrap.wrap(_padded(text), width, break_long_words=False, break_on_hyphens=False)
    if not lines:
        return [""]
    return [line.replace(_PAD, "") for line in lines]


def _padded(text: str) -> str:
    """Make a text as long as it is wide, by a pad after each character that takes two columns, as Japanese ones do."""
    if text.isascii():
        return text
    from unicodedata import east_asian_width

    return "".join(character + _PAD if east_asian_width(character) in ("W", "F") else character for character in text)


def terminal_of(stream: TextIO, environ: Mapping[str, str]) -> Terminal:
    in_editor = bool(environ.get(EDITOR_VARIABLE))
    if not stream.isatty():
        colour = bool(environ.get("FORCE_COLOR")) and not environ.get("NO_COLOR")
        return Terminal(colour, in_editor=in_editor)
    colour = not environ.get("NO_COLOR") and environ.get("TERM") != "dumb" and _obeys_colour_codes(stream)
    return Terminal(colour, _text_width(stream), in_editor)


def _text_width(stream: TextIO) -> int:
    try:
        columns = os.get_terminal_size(stream.fileno()).columns or _DEFAULT_COLUMNS
    except (OSError, ValueError):
        columns = _DEFAULT_COLUMNS
    # Some consoles start a new line of their own after the last column.
    return max(_MIN_WIDTH, min(columns, _MAX_COLUMNS) - 1)


if sys.platform == "win32":
    _VIRTUAL_TERMINAL = 4

    def _obeys_colour_codes(stream: TextIO) -> bool:
        """Ask the console to obey colour codes, and tell whether it agreed. A legacy console declines."""
        import ctypes
        import msvcrt
        from ctypes.wintypes import DWORD, HANDLE

        kernel = ctypes.WinDLL("kernel32")
        console = HANDLE(msvcrt.get_osfhandle(stream.fileno()))
        mode = DWORD()
        is_console = kernel.GetConsoleMode(console, ctypes.byref(mode))
        return bool(is_console and kernel.SetConsoleMode(console, mode.value | _VIRTUAL_TERMINAL))

else:

    def _obeys_colour_codes(stream: TextIO) -> bool:
        return True


def harmless(text: str) -> str:
    """Make a text safe to print: one line, without credentials or control characters."""
    return legible(without_controls(redacted(text)))


def without_controls(text: str) -> str:
    return text.translate(_CONTROL)
