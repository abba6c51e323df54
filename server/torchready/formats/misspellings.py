"""Why pip refuses a line, and what its writer probably meant."""

import re
from typing import NamedTuple

from torchready.formats.pip_options import OPTIONS_WITH_VALUE


class _Typo(NamedTuple):
    pattern: str
    replacement: str
    reason: str


_TYPOS = (
    _Typo("[\u200b-\u200d\u2060\ufeff]", "", "it holds an invisible character"),
    _Typo("[\u00a0\u3000]", " ", "it holds a space that is not a plain one"),
    _Typo("[\u201c\u201d]", '"', "it has curly quotation marks"),
    _Typo("[\u2018\u2019]", "'", "it has curly quotation marks"),
    _Typo(
        "(?<!\\S)-?[\u2010-\u2015\u2212]+-?(?=[a-z](?!\\S))",
        "-",
        "its option starts with a special dash instead of a hyphen",
    ),
    _Typo("(?<!\\S)-?[\u2010-\u2015\u2212]+-?", "--", "its option starts with a special dash instead of a hyphen"),
    _Typo("[\u2010-\u2015\u2212]", "-", "it holds a special dash instead of a hyphen"),
    _Typo(
        r"(?i)^[!%$]?\s*(uv|(python[0-9.]*|py) -m)?\s*pip[0-9.]* install\s+", "", "it is a command, not a requirement"
    ),
    _Typo(r"""(?<!\S)(?<![=<>] )(?<! in )(["'])([A-Za-z].*?)\1,?(?!\S)""", r"\2", "it is in quotation marks"),
    _Typo(r"(?<=\w)(?=--(?:find-links|(?:extra-)?index-url)\b)", " ", "there is no space before its option"),
    _Typo(
        r"^([\w-]+) *@ *(https?://\S*/whl(?:/[\w.]+)?/?)$",
        r"--extra-index-url \2 \1",
        "@ must be followed by a wheel, not an index",
    ),
    _Typo(r",$", "", "it ends in a comma"),
    _Typo(r"=([<>])", r"\1=", "the operator is written >= or <="),
    _Typo(r"(?<![\w/?&=.-])(\w[\w.-]*) ?= ?(?=[0-9])", r"\1==", "an exact version is written with ==, not ="),
    _Typo(r"^([A-Za-z][\w.-]*)\s+(?=[0-9][\w.+]*$)", r"\1==", "there is no == before the version"),
    _Typo(
        r"(?<=[0-9])(\s+\+\s*|\+\s+|[ -])(?=(cu[0-9]|cpu|rocm|xpu))",
        "+",
        "a suffix such as cu121 is joined to the version with +",
    ),
    _Typo(
        r"((?:[<>]=?|~=)\s*[0-9][\w.]*|\.\*)\+[\w.]+", r"\1", "a suffix such as +cu121 may follow only an exact version"
    ),
    _Typo(r"(?<=[^\s;])\t+(?=-)", " ", "there is a tab before its option"),
    _Typo(r"^(?=https?://)", "--extra-index-url ", "an index's address needs an option before it"),
)
_TAKE_VALUES = {"-f", "-i", "-r", "-c", "-e", *(f"--{name}" for name in OPTIONS_WITH_VALUE)}
_COMMAND_ONLY = {"-U", "--upgrade", "-q", "--quiet", "--no-cache-dir", "--force-reinstall", "--user"}


def correct_line(statement: str) -> tuple[str, list[str]]:
    """Return the first mistake in a line, as a clause, and a guess at the lines meant, which may not parse either."""
    reason, statement = _without_typos(statement)
    if ";" in statement:
        return reason, [statement]
    options, requirements = _options_and_requirements(statement)
    if len(requirements) > 1 and not reason:
        # Words with no version and no command before them are more likely prose than packages.
        if not all(re.search(r"[0-9]|torch", word) for word in requirements):
            return "", []
        reason = "it names several packages, and each needs a line of its own"
    return reason, options + requirements


def _without_typos(statement: str) -> tuple[str, str]:
    first_reason = ""
    for typo in _TYPOS:
        corrected = re.sub(typo.pattern, typo.replacement, statement)
        if corrected != statement and not first_reason:
            first_reason = typo.reason
        statement = corrected
    return first_reason, statement


def _options_and_requirements(statement: str) -> tuple[list[str], list[str]]:
    options, requirements = [], []
    without_spaces_in_versions = re.sub(r"\s*(===?|[<>~!]=|[<>,@])\s*(?=[0-9<>=!~])", r"\1", statement)
    words = iter(without_spaces_in_versions.split())
    for word in words:
        if word in _TAKE_VALUES:
            options.append(f"{word} {next(words, '')}")
        elif not word.startswith("-"):
            requirements.append(word.rstrip(","))
        elif word not in _COMMAND_ONLY:
            options.append(word)
    return options, requirements
