"""A document's `pip install -r`, joined to each of the commands that may have installed torch before it."""

import re
from collections.abc import Iterator, Sequence

from torchready.project.files import optional
from torchready.project.names import Audience, audience
from torchready.project.reading import Shelf
from torchready.project.route import Route, decisive_pins

_MOST_ALTERNATIVES = 12
_NEW_ENVIRONMENT = re.compile(r"(?i)\b(?:conda|mamba) (?:env )?create\b|-m venv\b|\buv venv\b|\bvirtualenv\b|\bdocker ")


def with_followers(routes: Sequence[Route], shelf: Shelf) -> Iterator[Route]:
    """`routes` are the commands of one file, in order.

    A README offers torch for cu126 and for cu128, and then says `pip install -r requirements.txt`. That last command
    becomes two routes, one after each.
    """
    alternatives: list[Route] = []
    for route in routes:
        if _installs_torch(route):
            alternatives = [one for one in alternatives if one is not route.before]
            alternatives = [*alternatives, route][-_MOST_ALTERNATIVES:]
        if not alternatives or not _only_installs_a_file(route, shelf):
            yield route
            continue
        earlier = [one for one in alternatives if one is not route.before and _shares_environment(one, route, shelf)]
        alternatives = []
        yield route
        for one in earlier:
            root = route.root._replace(name=f"{route.root.name} after {one.root.name}")
            yield route._replace(root=root, before=one, audience=one.audience)


def _installs_torch(route: Route) -> bool:
    return any(pin.name == "torch" for pin in route.root.pins) and len(route.manifests) == 1


def _only_installs_a_file(route: Route, shelf: Shelf) -> bool:
    """One that bears on torch and is for every machine, with a tool that keeps what is there."""
    root = route.root
    if root.pins or root.locks or not decisive_pins(route, shelf.matrix):
        return False
    if any(option.kind not in ("requirement", "constraint", "project") for option in root.options):
        return False
    return audience(route.manifests[1].path, "requirements", "", shelf.folder) == Audience()


def _shares_environment(earlier: Route, later: Route, shelf: Shelf) -> bool:
    document = optional(shelf.files, later.path)
    if document is None or later.kind == "notebook" or earlier.root.venue != later.root.venue:
        return False
    return not _NEW_ENVIRONMENT.search(document.text, earlier.root.offset, later.root.offset)
