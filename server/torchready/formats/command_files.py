"""Install commands in shell scripts and in documents such as a README."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from itertools import pairwise

from torchready.formats.commands import commands_in, is_uninstall, numbered
from torchready.formats.exports import Exports
from torchready.formats.limits import check_install_count
from torchready.formats.shell import Dialect, statements
from torchready.formats.source_text import SourceText
from torchready.model.paths import name_of, suffix_of
from torchready.model.requirement import Manifest, RuntimeOverride
from torchready.model.text import Document

_DIALECTS_AND_SYSTEMS: Mapping[str, tuple[Dialect, str]] = {
    "bat": ("batch", "windows"),
    "cmd": ("batch", "windows"),
    "ps1": ("powershell", "windows"),
    "command": ("sh", "macos"),
}
_PROGRAM = (
    r"(?:\w+=\S* )*(?:sudo )?(?:\S*[/\\])?(?:uv|pip[0-9.]*|mim|python[0-9.]*|py|(?:micro)?mamba|conda)(?:\.exe)? "
)
_COMMAND_IN_PROSE = re.compile(
    rf"(?m)^[ \t>]*(?:\(\w+\) )?(?:PS> ?|[$!%] ?)?"
    rf"(?P<line>{_PROGRAM}(?:[^\n]*[\\^][ \t]*\r?\n|[^\n`]* `\r?\n)*[^\n`]*)"
    rf"|(?:`|<code>)[$!%]? ?(?P<inline>{_PROGRAM}(?:(?!</code>)[^`\n])*)"
)
_SYSTEM = re.compile(
    r"(?i)\b(?:(?P<macos>mac ?os|mac|osx|os x|apple)|(?P<windows>windows)"
    r"|(?P<linux>linux|ubuntu|wsl2?|jetson)|(?P<colab>colab|kaggle))\b"
)
_HEADING = re.compile(r"(?m)^#{2,6} ")
"""One `#` may as well start a comment between two commands."""
_LINES_OF_CONTEXT = 4
_CHARACTERS_OF_CONTEXT = 2000
_COMMENT_OR_ECHO = r"(?im)^[ \t@]*(?:#|rem |echo[ .]).*"
_BRANCH_OR_ENVIRONMENT = re.compile(
    r"(?im)\b(?:if|else|elif|fi|case|esac|goto|for|while|function|switch|try|catch|venv|virtualenv|activate|create)\b"
    r"|\|\||;;|[{}](?:\s|$)|^\s*[:)]|^[\w.-]+:|--(?:python|prefix|target|name)\b| -n "
)
"""A sign that one of two commands may not run, or may run in another environment."""
_JUST_VARIABLE = re.compile(r"""(?m)^(\w+) *:= *["']([^"'\n]*)["'][ \t\r]*$""")
_RECIPE = re.compile(r"(?m)^(?P<attributes>(?:\[[^\n]*\n){0,8})@?[\w-]+[^\n:]*:(?!=)")
_NEW_ENVIRONMENT = re.compile(
    r"\bcreate\b[^\n]{0,200}?\bpython ?==?[\"']?3\.([0-9]+)"
    r"|\b(?:python|py -)3\.([0-9]+)(?:\.exe)? -m (?:venv|virtualenv|pip)\b"
    r"|\b(?:venv|virtualenv)\b[^\n]{0,200}? (?:-p|--python)[ =](?:\S*python)?3\.([0-9]+)"
)
"""A command that makes an environment with some Python 3. The one group that matches is the minor version."""


def parse_script(document: Document) -> list[Manifest]:
    """Read a shell script. Commands with a branch between them are alternatives, as which runs cannot be told."""
    dialect, system = _DIALECTS_AND_SYSTEMS.get(suffix_of(document.path), ("sh", "posix"))
    is_justfile = name_of(document.path).lower() == "justfile"
    variables = dict(_JUST_VARIABLE.findall(document.text)) if is_justfile else {}
    commands = commands_in(statements(SourceText.of(document), dialect), "command", variables, branches=True)
    installs = [install._replace(platform_words=system) for install in numbered(commands, document.path, chained=False)]
    if is_justfile:
        installs = _with_systems_of_recipes(installs, document.text)
    later = [
        install._replace(follows=_runs_after(install, previous, document.text))
        for previous, install in pairwise(installs)
    ]
    return with_python_versions([*installs[:1], *later], document.text)


def _with_systems_of_recipes(installs: list[Manifest], text: str) -> list[Manifest]:
    """Give each install of a justfile the system that an attribute of its recipe names, as `[windows]` does."""
    recipes = list(_RECIPE.finditer(text))
    with_systems = []
    for install in installs:
        started = bisect_left(recipes, install.offset, key=re.Match.start)
        attributes = recipes[started - 1]["attributes"] if started else ""
        systems = set(re.findall(r"\b(?:windows|linux|macos|unix)\b", attributes))
        if len(systems) == 1 and systems != {"unix"}:
            install = install._replace(platform_words=systems.pop())
        with_systems.append(install)
    return with_systems


def _runs_after(install: Manifest, previous: Manifest, text: str) -> bool:
    start = text.rfind("\n", 0, previous.offset) + 1
    lines = text[start : _end_of_line(text, install.offset)]
    return not _BRANCH_OR_ENVIRONMENT.search(re.sub(_COMMENT_OR_ECHO, "", lines))


def _end_of_line(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return end if end >= 0 else len(text)


def with_python_versions(installs: list[Manifest], text: str) -> list[Manifest]:
    """Give each install the Python of the environment that the text last made, as with `python3.10 -m venv`."""
    if not installs:
        return []
    environments = list(_NEW_ENVIRONMENT.finditer(text))
    with_versions = []
    for install in installs:
        made_so_far = bisect_left(environments, _end_of_line(text, install.offset), key=re.Match.start)
        if made_so_far and not install.runtime:
            minor = int("".join(environments[made_so_far - 1].groups("")))
            install = install._replace(runtime=RuntimeOverride(python=(3, minor)))
        with_versions.append(install)
    return with_versions


def parse_prose(document: Document) -> list[Manifest]:
    """Read the commands on lines of their own or in inline code, each with the system that the lines above it name."""
    commands: list[Manifest] = []
    exports = Exports(document)
    previous_end = 0
    for match in _COMMAND_IN_PROSE.finditer(document.text):
        # An uninstall under "Troubleshooting" is no step of the next section's install.
        if commands and is_uninstall(commands[-1]) and _HEADING.search(document.text, previous_end, match.start()):
            commands.pop()
        previous_end = match.end()
        group = "line" if match["line"] else "inline"
        source = SourceText.at(document.path, match[group], match.start(group))
        variables = exports.for_command_at(match.start())
        for command in commands_in(statements(source, "any"), "command", variables, branches=True):
            commands.append(command._replace(platform_words=_system_above(document.text, match.start())))
            exports.note_install()
        check_install_count(len(commands))
    return with_python_versions(numbered(commands, document.path, chained=False), document.text)


def _system_above(text: str, offset: int) -> str:
    """Return the system that the nearest line such as "On Windows:" names, or "" if it names several."""
    above = text[max(0, offset - _CHARACTERS_OF_CONTEXT) : offset]
    lines = [line for line in reversed(above.split("\n")) if line.strip()]
    for line in lines[:_LINES_OF_CONTEXT]:
        systems = {str(match.lastgroup) for match in _SYSTEM.finditer(line)}
        is_remark = re.search(r"(?i)\b(?:linux|windows|mac ?os)[ -]only\b", line) and "pip" not in line
        is_command = "install " in line.lower().replace("to install ", "") and not is_remark
        if systems and not is_command:
            return systems.pop() if len(systems) == 1 else ""
    return ""
