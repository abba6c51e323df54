"""Why pip refuses a line, and what its writer probably meant."""

import re
from typing import NamedTuple

from torchready.formats.pip_options import FILE_OPTIONS


class Slip(NamedTuple):
    pattern: str
    replacement: str
    reason: str


_SLIPS = (
    Slip("[\u200b-\u200d\u2060\ufeff]", "", "it holds an invisible character"),
    Slip("[\u00a0\u3000]", " ", "it holds a space that is not a plain one"),
    Slip("[\u201c\u201d]", '"', "it has curly quotation marks"),
    Slip("[\u2018\u2019]", "'", "it has curly quotation marks"),
    Slip("(?<!\\S)-?[\u2010-\u2015\u2212]+-?(?=[a-z](?!\\S))", "-", "its option starts with a dash that is no hyphen"),
    Slip("(?<!\\S)-?[\u2010-\u2015\u2212]+-?", "--", "its option starts with a dash that is no hyphen"),
    Slip("[\u2010-\u2015\u2212]", "-", "it holds a dash that is no hyphen"),
    Slip(
        r"(?i)^[!%$]?\s*(uv|(python[0-9.]*|py) -m)?\s*pip[0-9.]* install\s+", "", "it is a command, not a requirement"
    ),
    Slip(r"""(?<!\S)(?<![=<>] )(?<! in )(["'])([A-Za-z].*?)\1,?(?!\S)""", r"\2", "it is in quotation marks"),
    Slip(r"(?<=\w)(?=--(?:find-links|(?:extra-)?index-url)\b)", " ", "there is no space before its option"),
    Slip(
        r"^([\w-]+) *@ *(https?://\S*/whl(?:/[\w.]+)?/?)$", r"--extra-index-url \2 \1", "@ takes a wheel, not an index"
    ),
    Slip(r",$", "", "it ends in a comma"),
    Slip(r"=([<>])", r"\1=", "the operator is written >= or <="),
    Slip(r"(?<![\w/?&=.-])(\w[\w.-]*) ?= ?(?=[0-9])", r"\1==", "an exact version is written with ==, not ="),
    Slip(r"^([A-Za-z][\w.-]*)\s+(?=[0-9][\w.+]*$)", r"\1==", "there is no == before the version"),
    Slip(
        r"(?<=[0-9])(\s+\+\s*|\+\s+|[ -])(?=(cu[0-9]|cpu|rocm|xpu))", "+", "a build's label follows the version after +"
    ),
    Slip(r"((?:[<>]=?|~=)\s*[0-9][\w.]*|\.\*)\+[\w.]+", r"\1", "a label (from + on) may follow only an exact version"),
    Slip(r"(?<=[^\s;])\t+(?=-)", " ", "a tab stands before its option"),
    Slip(r"^(?=https?://)", "--extra-index-url ", "an index's address needs an option before it"),
)
_TAKE_VALUES = {"-f", "-i", "-r", "-c", "-e", *(f"--{name}" for name, value in FILE_OPTIONS.items() if value)}
_COMMAND_ONLY = {"-U", "--upgrade", "-q", "--quiet", "--no-cache-dir", "--force-reinstall", "--user"}


def respelled(statement: str) -> tuple[str, list[str]]:
    """The first slip found, as a clause, and the lines meant. The lines are a guess that must still be parsed."""
    reason = ""
    for slip in _SLIPS:
        corrected = re.sub(slip.pattern, slip.replacement, statement)
        if corrected != statement:
            reason, statement = reason or slip.reason, corrected
    if ";" in statement:
        return reason, [statement]
    options, requirements = [], []
    words = iter(re.sub(r"\s*(===?|[<>~!]=|[<>,@])\s*(?=[0-9<>=!~])", r"\1", statement).split())
    for word in words:
        if word in _TAKE_VALUES:
            options.append(f"{word} {next(words, '')}")
        elif word.startswith("-"):
            options += [] if word in _COMMAND_ONLY else [word]
        else:
            requirements.append(word.rstrip(","))
    if len(requirements) > 1:
        # Words with no version and no command before them are more likely prose than packages.
        if not reason and not all(re.search(r"[0-9]|torch", word) for word in requirements):
            return "", []
        reason = reason or "it names several packages, and each needs a line of its own"
    return reason, options + requirements
