"""Turn IPython's own syntax into Python, keeping the columns of whatever Python it holds."""

import re

_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_RUNS_PYTHON = frozenset({"time", "timeit", "capture", "prun"})
_TIMED = re.compile(r"(\s*)(%time(?:it)? +)(?=\w)")
_ASSIGNED_TIMED = re.compile(r"(\s*[\w., ()\[\]]+=\s*)(%time +)")
_SET_VARIABLE = re.compile(r"(\s*)%(?:set_)?env +(\w+)(?: *= *| +)(\S+)\s*$")
_ASSIGNED = re.compile(r"(\s*[\w., ()\[\]]+=\s*)[%!]")
# IPython also takes its commonest magics without the percent sign.
_MAGIC = re.compile(r"(\s*)(?:[%!?]|[\w.*]+\?{1,2}\s*$|(?:pip|conda|cd|ls|mkdir|rm|cp|mv|cat|run) +[^=\s])")
# What `%time` was rewritten to. If Python refuses that too, the whole line is masked.
_REWRITTEN_TIMED = re.compile(r"(\s*)0; {4}")


def is_other_language(lines: list[str]) -> bool:
    """Tell whether a cell magic such as `%%bash` or `%%writefile` keeps the cell from running as Python."""
    first_line = next((line for line in lines if line.strip()), "")
    magic = _CELL_MAGIC.match(first_line)
    return magic is not None and magic[1] not in _RUNS_PYTHON


def mask_magic(lines: list[str], index: int) -> bool:
    """Rewrite in place a line that Python refused, such as `!pip list` to `...`. Return False if it is no magic."""
    if not 0 <= index < len(lines):
        return False
    line = lines[index]
    if timed := _TIMED.match(line):
        lines[index] = timed[1] + "0;".ljust(len(timed[2])) + line[timed.end() :]
    elif timed := _ASSIGNED_TIMED.match(line):
        lines[index] = timed[1] + " " * len(timed[2]) + line[timed.end() :]
    elif variable := _SET_VARIABLE.match(line):
        lines[index] = f"{variable[1]}__import__('os').environ[{variable[2]!r}] = {variable[3]!r}"
    elif magic := _ASSIGNED.match(line) or _MAGIC.match(line) or _REWRITTEN_TIMED.match(line):
        lines[index] = magic[1] + "..."
        while line.endswith("\\") and index + 1 < len(lines):
            index += 1
            line, lines[index] = lines[index], ""
    else:
        return False
    return True
