"""Install commands in shell scripts, notebook cells and documents."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from torchready.formats.install_command import parse_command
from torchready.formats.limits import MOST_INSTALLS, at_most
from torchready.formats.shell import Dialect, Word, assignment, expanded, statements
from torchready.formats.source_text import SourceText
from torchready.model.requirement import Manifest, RuntimeOverride, Syntax
from torchready.model.text import Document

_DIALECTS: dict[str, tuple[Dialect, str]] = {
    "bat": ("batch", "windows"),
    "cmd": ("batch", "windows"),
    "ps1": ("powershell", "windows"),
    "command": ("sh", "macos"),
}
_JOINED = r"(?:[^\n]*[\\^`][ \t]*\r?\n)*[^\n]*"
_IN_CELL = re.compile(rf"(?m)^[ \t]*[!%](?!%)({_JOINED})|^(pip install {_JOINED})")
_PROGRAM = r"(?:\w+=\S* )*(?:sudo )?(?:\S*[/\\])?(?:uv|pip[0-9.]*|python[0-9.]*|py|(?:micro)?mamba|conda)(?:\.exe)? "
_IN_PROSE = re.compile(
    rf"(?m)^[ \t>]*(?:\(\w+\) )?(?:PS> ?|[$!%] ?)?({_PROGRAM}(?:[^\n]*[\\^][ \t]*\r?\n|[^\n`]* `\r?\n)*[^\n`]*)"
    rf"|(?:`|<code>)[$!%]? ?({_PROGRAM}(?:(?!</code>)[^`\n])*)"
)
_SYSTEM = re.compile(r"(?i)\b(?:(mac ?os|mac|osx|os x|apple)|(windows)|(linux|ubuntu|wsl2?|jetson)|(colab|kaggle))\b")
_LINES_OF_CONTEXT = 4
_UNINSTALL = "uninstall"
_NOT_STRAIGHT = re.compile(
    r"(?im)\b(?:if|else|elif|fi|case|esac|goto|for|while|function|switch|try|catch|venv|virtualenv|activate|create)\b"
    r"|\|\||;;|[{}](?:\s|$)|^\s*[:)]|^[\w.-]+:|--(?:python|prefix|target|name)\b| -n "
)
"""Between two commands: one of them may not run, or may run in another environment."""
_NEW_ENVIRONMENT = re.compile(
    r"\bcreate\b[^\n]{0,200}?\bpython ?==?[\"']?3\.([0-9]+)"
    r"|\b(?:python|py -)3\.([0-9]+)(?:\.exe)? -m (?:venv|virtualenv|pip)\b"
    r"|\b(?:venv|virtualenv)\b[^\n]{0,200}? (?:-p|--python)[ =](?:\S*python)?3\.([0-9]+)"
)


def commands_in(
    found: Iterable[list[Word]], syntax: Syntax, variables: dict[str, str | None], *, branches: bool
) -> Iterator[Manifest]:
    """Where the text has `branches`, a variable that is set twice may hold either value."""
    count = 0
    for written in found:
        words = [one for word in written for one in expanded(word, variables)]
        if not words:
            continue
        if assigned := assignment(words) or configured(words):
            name, value = assigned
            variables[name] = value if not branches or variables.get(name, value) == value else None
        elif manifest := parse_command(words, variables, syntax):
            count += 1
            at_most(count, MOST_INSTALLS, "installs in one file")
            yield manifest._replace(offset=words[0].span.start)
        elif "uninstall" in (texts := [word.text for word in words]) and "torch" in texts:
            yield Manifest(words[0].span.path, replaces="all", name=_UNINSTALL)


def configured(words: list[Word]) -> tuple[str, str] | None:
    """What `pip config set` does, as the variable that would do the same."""
    found = re.search(r"pip[0-9.]* config (?:--\w+ )?set \w+\.([\w-]+) (.+)", " ".join(word.text for word in words))
    return (f"PIP_{found[1].upper().replace('-', '_')}", found[2]) if found else None


def numbered(manifests: Iterable[Manifest], path: str, *, chained: bool) -> list[Manifest]:
    """Gives each its name. An uninstall is folded into the install that comes after it."""
    result: list[Manifest] = []
    uninstalled = False
    for manifest in manifests:
        if manifest.name != _UNINSTALL:
            manifest = manifest._replace(path=path, name=f"command {len(result) + 1}", follows=chained and bool(result))
            result.append(manifest._replace(replaces="all") if uninstalled else manifest)
        uninstalled = manifest.name == _UNINSTALL
    return result


def parse_script(document: Document) -> list[Manifest]:
    """Commands with a branch between them are alternatives, since which one runs cannot be told."""
    dialect, system = _DIALECTS.get(document.path.rpartition(".")[2].lower(), ("sh", "posix"))
    found = commands_in(
        statements(SourceText.at(document.path, document.text, 0), dialect), "command", {}, branches=True
    )
    commands = [one._replace(platform_words=system) for one in numbered(found, document.path, chained=False)]
    later = [one._replace(follows=_runs_after(one, earlier, document.text)) for earlier, one in pairwise(commands)]
    return _with_own_python([*commands[:1], *later], document.text)


def _runs_after(command: Manifest, earlier: Manifest, text: str) -> bool:
    start, end = text.rfind("\n", 0, earlier.offset) + 1, text.find("\n", command.offset)
    lines = re.sub(r"(?im)^[ \t@]*(?:#|rem |echo[ .]).*", "", text[start : end if end >= 0 else None])
    return not _NOT_STRAIGHT.search(lines)


def _with_own_python(commands: list[Manifest], text: str) -> list[Manifest]:
    """Each runs in the environment that the text last made, where that names its Python."""
    made = [(one.start(), int(one[one.lastindex or 0])) for one in _NEW_ENVIRONMENT.finditer(text)] if commands else []

    def placed(command: Manifest) -> Manifest:
        end = text.find("\n", command.offset)
        before = made[: bisect_left(made, (end if end >= 0 else len(text),))]
        return (
            command._replace(runtime=RuntimeOverride((3, before[-1][1]))) if before and not command.runtime else command
        )

    return list(map(placed, commands))


def parse_cells(path: str, cells: Sequence[SourceText], syntax: Syntax) -> list[Manifest]:
    sources = []
    for cell in cells:
        lines = [cell.part(*line.span(line.lastindex or 0)) for line in _IN_CELL.finditer(cell.text)]
        sources += [cell] if re.match(r"\s*%%(ba)?sh\b", cell.text) else lines
    found = commands_in((words for one in sources for words in statements(one, "sh")), syntax, {}, branches=False)
    hosted = any(re.search(r"google\.colab|/content/|/kaggle/", cell.text) for cell in cells)
    return [one._replace(platform_words="linux" if hosted else "") for one in numbered(found, path, chained=True)]


def parse_prose(document: Document) -> list[Manifest]:
    """Commands on lines of their own or in inline code, each with the system that the lines above it name."""
    manifests: list[Manifest] = []
    for found in _IN_PROSE.finditer(document.text):
        source = SourceText.at(document.path, found[found.lastindex or 0], found.start(found.lastindex or 0))
        for manifest in commands_in(statements(source, "any"), "command", {}, branches=True):
            system = _system_named(document.text[max(0, found.start() - 2000) : found.start()])
            manifests.append(manifest._replace(platform_words=system))
        at_most(len(manifests), MOST_INSTALLS, "installs in one file")
    return _with_own_python(numbered(manifests, document.path, chained=False), document.text)


def _system_named(before: str) -> str:
    for line in [line for line in reversed(before.split("\n")) if line.strip()][:_LINES_OF_CONTEXT]:
        named = {("macos", "windows", "linux", "colab")[(one.lastindex or 1) - 1] for one in _SYSTEM.finditer(line)}
        if named and "install " not in line.lower().replace("to install ", ""):
            return named.pop() if len(named) == 1 else ""
    return ""
