"""A document's `pip install -r`, joined to each of the commands that may have installed torch before it."""

import re
from collections.abc import Iterator, Sequence

from torchready.project.files import try_read
from torchready.project.intended_platform import IntendedPlatform, intended_platform
from torchready.project.reading import ReaderContext
from torchready.project.route import Route, decisive_lines

_MOST_ALTERNATIVES = 12
_NEW_ENVIRONMENT = re.compile(r"(?i)\b(?:conda|mamba) (?:env )?create\b|-m venv\b|\buv venv\b|\bvirtualenv\b|\bdocker ")


def with_followers(routes: Sequence[Route], context: ReaderContext) -> Iterator[Route]:
    """`routes` are the commands of one file, in order.

    A README offers torch for cu126 and for cu128, and then says `pip install -r requirements.txt`. That last command
    becomes two routes, one after each.
    """
    alternatives: list[Route] = []
    for route in routes:
        if _installs_torch(route):
            alternatives = [one for one in alternatives if one is not route.before]
            alternatives = [*alternatives, route][-_MOST_ALTERNATIVES:]
        if not alternatives or not _only_installs_a_file(route, context):
            yield route
            continue
        earlier = [one for one in alternatives if one is not route.before and _shares_environment(one, route, context)]
        alternatives = []
        yield route
        for one in earlier:
            root = route.root._replace(name=f"{route.root.name} after {one.root.name}")
            yield route._replace(root=root, before=one, intended_for=one.intended_for)


def _installs_torch(route: Route) -> bool:
    return any(line.name == "torch" for line in route.root.lines) and len(route.manifests) == 1


def _only_installs_a_file(route: Route, context: ReaderContext) -> bool:
    """One that bears on torch and is for every machine, with a tool that keeps what is there."""
    root = route.root
    if root.lines or root.locks or not decisive_lines(route, context.matrix):
        return False
    if any(option.kind not in ("requirement", "constraint", "project") for option in root.options):
        return False
    return intended_platform(route.manifests[1].path, "requirements", "", context.folder) == IntendedPlatform()


def _shares_environment(earlier: Route, later: Route, context: ReaderContext) -> bool:
    document = try_read(context.files, later.path)
    if document is None or later.kind == "notebook" or earlier.root.runtime != later.root.runtime:
        return False
    return not _NEW_ENVIRONMENT.search(document.text, earlier.root.offset, later.root.offset)
