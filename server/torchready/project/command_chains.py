"""A document's `pip install -r`, or its command for an add-on, joined to those that install torch before it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from torchready.project.files import try_read
from torchready.project.intended_platform import IntendedPlatform, intended_platform
from torchready.project.reading import ReaderContext
from torchready.project.route import INCLUDING_OPTIONS, Route, decisive_lines

_MOST_ALTERNATIVES = 12
_NEW_ENVIRONMENT = r"(?i)\b(?:conda|mamba) (?:env )?create\b|-m venv\b|\buv venv\b|\bvirtualenv\b|\bdocker "


def with_command_chains(commands: Sequence[Route], context: ReaderContext) -> Iterator[Route]:
    """Yield the commands of one file in order, and a route for each way in which one may follow another.

    A README offers torch for cu126 and for cu128, and then says `pip install -r requirements.txt`. That last command
    gets two more routes, one after each. A command for an add-on is joined only where the file has one command for
    torch and one for that add-on, since it cannot be told which of several belong together. Where none names
    torch, that command is one that installs a file which pins it.
    """
    for_torch = [command for command in commands if _installs_torch(command)]
    for_torch = for_torch or [command for command in commands if _installs_file_that_pins_torch(command)]
    times_named = Counter(name for command in commands for name in _add_ons_in(command, context))
    last_add_on: Route | None = None
    alternatives: list[Route] = []
    for command in commands:
        if len(for_torch) == 1 and _adds_add_ons(command, for_torch[0], times_named, context):
            last_add_on = _after(last_add_on or for_torch[0], command)
            yield last_add_on
            continue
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


def _add_ons_in(command: Route, context: ReaderContext) -> set[str]:
    """Return the packages of a command that need a certain torch, for their compiled code or by their requirements."""
    packages = context.matrix.packages
    lines = (line for line in command.root.lines if line.name not in packages.family)
    return {
        line.name
        for line in lines
        if packages.has_gpu_code(line.name) or (not line.url and packages[line.name].caps_torch(str(line.specifier)))
    }


def _adds_add_ons(command: Route, torch: Route, times_named: Counter[str], context: ReaderContext) -> bool:
    """Tell whether a command that stands alone installs add-ons beside the torch of an earlier one."""
    if command.before or command.root.locks or command.root.offset <= torch.root.offset or command.kind != "prose":
        return False
    add_ons = _add_ons_in(command, context)
    if not add_ons or any(times_named[name] > 1 for name in add_ons):
        return False
    is_for_other_systems = command.intended_for.system not in (None, "", torch.intended_for.system)
    names_family = any(line.name in context.matrix.family for line in command.lines)
    return not (is_for_other_systems or names_family) and _shares_environment(torch, command, context)


def _installs_torch(command: Route) -> bool:
    return any(line.name == "torch" for line in command.root.lines) and len(command.manifests) == 1


def _installs_file_that_pins_torch(command: Route) -> bool:
    return any(line.name == "torch" and "==" in str(line.specifier) for line in command.lines)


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
    return not re.compile(_NEW_ENVIRONMENT).search(document.text, earlier.root.offset, later.root.offset)
