"""Text for a terminal: in colour where there is one, and with nothing from a file able to control it."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple, TextIO

from torchready.model.encoding import legible
from torchready.model.urls import redacted
from torchready.report.editor_words import EDITOR_VARIABLE, for_editor

_CONTROL = dict.fromkeys(
    (*range(9), *range(10, 0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)), "?"
)
"""Control characters, line separators, and the marks that reverse the direction of text."""
_CODES = {"error": "1;31", "warning": "1;33", "info": "1;36", "good": "1;32", "strong": "1", "faint": "2"}
_WIDEST = 110
_PAD = "\0"


class Terminal(NamedTuple):
    colour: bool = False
    width: int | None = None
    """None when the output is not shown in a window, so lines are left whole."""
    in_editor: bool = False

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour and text else text

    def paragraph(self, text: str, indent: str, first: str | None = None) -> list[str]:
        first = indent if first is None else first
        if self.width is None:
            return [first + text]
        import textwrap

        # The stream rewords too, but cannot see a name that is split over two lines.
        text = for_editor(text) if self.in_editor else text
        room = self.width - len(indent)
        lines = textwrap.wrap(_padded(text), room, break_long_words=False, break_on_hyphens=False) or [""]
        return [(indent if number else first) + line.replace(_PAD, "") for number, line in enumerate(lines)]


def _padded(text: str) -> str:
    """As long as it is wide: a Japanese character takes two columns."""
    if text.isascii():
        return text
    from unicodedata import east_asian_width

    return "".join(character + _PAD * (east_asian_width(character) in ("W", "F")) for character in text)


def terminal_of(stream: TextIO, environ: Mapping[str, str]) -> Terminal:
    if not stream.isatty():
        return Terminal(bool(environ.get("FORCE_COLOR")) and not environ.get("NO_COLOR"))
    colour = not environ.get("NO_COLOR") and environ.get("TERM") != "dumb" and _obeys_colour_codes(stream)
    try:
        columns = os.get_terminal_size(stream.fileno()).columns
    except (OSError, ValueError):
        columns = 0
    return Terminal(colour, max(40, min(columns or 80, _WIDEST) - 1), bool(environ.get(EDITOR_VARIABLE)))


if sys.platform == "win32":
    _VIRTUAL_TERMINAL = 4

    def _obeys_colour_codes(stream: TextIO) -> bool:
        """A console must be asked to, and a legacy one declines."""
        import ctypes
        import msvcrt
        from ctypes.wintypes import DWORD, HANDLE

        kernel, console, mode = ctypes.WinDLL("kernel32"), HANDLE(msvcrt.get_osfhandle(stream.fileno())), DWORD()
        is_console = kernel.GetConsoleMode(console, ctypes.byref(mode))
        return bool(is_console and kernel.SetConsoleMode(console, mode.value | _VIRTUAL_TERMINAL))

else:

    def _obeys_colour_codes(stream: TextIO) -> bool:
        return True


def harmless(text: str) -> str:
    """One line, without credentials or control characters."""
    return legible(without_controls(redacted(text)))


def without_controls(text: str) -> str:
    return text.translate(_CONTROL)
