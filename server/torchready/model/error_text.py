"""A pasted traceback or log, reduced to the form in which errors are searched for."""

import re
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

# Colours, and the frames and arrows that rich and uv draw around wrapped lines.
_DECORATION = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\u2500-\u257f\u25b6\u2771]")
_LOG_PREFIXES = (
    r"\[(?:rank|default)\d+\]:",  # torchrun
    r"\([\w:. ]{1,60} pid=\d+[^)]{0,40}\)",  # vllm and Ray
    r"(?:ERROR|WARNING|INFO) \d\d-\d\d [\d:.]+ \[?[\w./]{1,80}:\d+\]",  # vllm
    r"[WEI]\d{4} [\d:.]+ +\d+ \S{1,200}:\d+\](?: \[[\d/_]+\])?",  # torch's own logger
    r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?[\]:]?",
    r"[\w.-]{1,60}[-_]\d+ +\|",  # docker compose
    r"#\d+ [\d.]+",  # docker build
    r"E(?=  )",  # pytest
    r">",  # a quotation in Markdown
)
_LOG_PREFIX = re.compile(rf"(?:\s*(?:{'|'.join(_LOG_PREFIXES)})(?!\S))+")
_WARNING = re.compile(r"Warning: |WARN|\bDEBUG\b|\bW (?:tensorflow|external)/|\[W[:\d ]")
_EXCEPTION = re.compile(r"[\w.]{0,100}(?:Error|Exception): ")
_TERMINAL_WIDTHS = range(40, 301)
_LINES_OF_AN_EDGE = 2
_MOST_REPEATS = 50
_NO_DIGITS = str.maketrans("", "", "0123456789")


class ErrorText(NamedTuple):
    """One reading of a text: undecorated, with every run of white space as one space."""

    flat: str
    line_starts: list[int]
    warning_lines: set[int]
    """The starts of the lines that are only warnings."""
    last_exception: tuple[int, str] | None
    """The start and the words of the last line that states an exception."""

    def is_in_warning(self, position: int) -> bool:
        return self.line_starts[bisect_right(self.line_starts, position) - 1] in self.warning_lines


def readings(text: str) -> list[ErrorText]:
    """Return a text as it stands, and as it reads if a terminal broke its longest lines: the likelier first."""
    lines = _without_repeats(_DECORATION.sub("", text).splitlines())
    width = max(map(len, lines), default=0)
    full = [line for line in lines[:-1] if len(line) == width and not line.endswith(" ")]
    if width not in _TERMINAL_WIDTHS or not full:
        return [_reading(lines)]
    broken = set(full)
    rejoined = "".join(line if line in broken else f"{line}\n" for line in lines)
    both = [_reading(lines), _reading(rejoined.splitlines())]
    # Some line is always the longest, so only several of that length show a terminal's edge.
    return both[::-1] if len(full) >= _LINES_OF_AN_EDGE else both


def _without_repeats(lines: list[str]) -> list[str]:
    """Drop the lines that a long log repeats with other numbers, as it does for each step. Frames stay."""
    seen: Counter[str] = Counter()
    kept = []
    for line in lines:
        shape = line.translate(_NO_DIGITS)
        seen[shape] += 1
        if seen[shape] <= _MOST_REPEATS or "File " in line or "Traceback" in line:
            kept.append(line)
    return kept


def _reading(lines: list[str]) -> ErrorText:
    parts: list[str] = []
    starts, warnings, last_exception, position = [0], set(), None, 0
    for line in lines:
        prefix = _LOG_PREFIX.match(line)
        words = " ".join(line[prefix.end() if prefix else 0 :].split())
        if not words:
            continue
        if _EXCEPTION.match(words):
            last_exception = (position, words)
        elif _WARNING.search(line):
            warnings.add(position)
        parts.append(words)
        position += len(words) + 1
        starts.append(position)
    return ErrorText(" ".join(parts), starts, warnings, last_exception)
