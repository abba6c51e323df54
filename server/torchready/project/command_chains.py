"""A document's `pip install -r`, joined to each of the commands that may have installed torch before it."""

import re
from collections.abc import Iterator, Sequence

from torchready.project.files import try_read
from torchready.project.intended_platform import IntendedPlatform, intended_platform
from torchready.project.reading import ReaderContext
from torchready.project.route import INCLUDING_OPTIONS, Route, decisive_lines

_MOST_ALTERNATIVES = 12
_NEW_ENVIRONMENT = re.compile(r"(?i)\b(?:conda|mamba) (?:env )?create\b|-m venv\b|\buv venv\b|\bvirtualenv\b|\bdocker ")


def with_command_chains(commands: Sequence[Route], context: ReaderContext) -> Iterator[Route]:
    """Yield the commands of one file in order, and a route for each way in which one may follow another.

    A README offers torch for cu126 and for cu128, and then says `pip install -r requirements.txt`. That last command
    gets two more routes, one after each.
    """
    alternatives: list[Route] = []
    for command in commands:
        yield command
        if _installs_torch(command):
            alternatives = [earlier for earlier in alternatives if earlier is not command.before]
            alternatives = [*alternatives, command][-_MOST_ALTERNATIVES:]
        elif alternatives and _only_installs_a_file(command, context):
            for earlier in alternatives:
                if earlier is not command.before and _shares_environment(earlier, command, context):
                    yield _after(earlier, command)
            alternatives = []


def _after(earlier: Route, command: Route) -> Route:
    root = command.root._replace(name=f"{command.root.name} after {earlier.root.name}")
    return command._replace(root=root, before=earlier, intended_for=earlier.intended_for)


def _installs_torch(command: Route) -> bool:
    return any(line.name == "torch" for line in command.root.lines) and len(command.manifests) == 1


def _only_installs_a_file(command: Route, context: ReaderContext) -> bool:
    """Tell whether a command installs a file that bears on torch and is for every machine, and keeps what is there."""
    root = command.root
    if root.lines or root.locks or not decisive_lines(command, context.matrix):
        return False
    if any(option.kind not in INCLUDING_OPTIONS for option in root.options):
        return False
    return intended_platform(command.manifests[1].path, "requirements", "", context.folder) == IntendedPlatform()


def _shares_environment(earlier: Route, later: Route, context: ReaderContext) -> bool:
    document = try_read(context.files, later.path)
    if document is None or later.kind == "notebook" or earlier.root.runtime != later.root.runtime:
        return False
    return not _NEW_ENVIRONMENT.search(document.text, earlier.root.offset, later.root.offset)
