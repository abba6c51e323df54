"""The objects of a program, each known by the place that makes it, and what each may hold."""

from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "scalar",
    "foreign",
    "module",
    "frame",
    "function",
    "method",
    "bound",
    "class",
    "instance",
    "container",
    "tuple",
    "set",
    "iterator",
    "options",
    "generator",
    "loader",
    "pool",
    "opaque",
]


class Thing(NamedTuple):
    kind: Kind
    key: Any
    """A scalar's text, a foreign name, a Module, or the node that makes it."""
    maker: str = ""
    """The dotted name of the library's callable that made it."""


Things = set[Thing]
Place = tuple[Thing, str]
"""A variable, an attribute or an entry. `ANY` stands for every one of that object."""

ANY = ""
GAP = "\0"
"""In a scalar's text, a part that is not known."""
SCALAR = Thing("scalar", GAP)
NUMBER = Thing("scalar", GAP, "number")
NONE = Thing("scalar", GAP, "none")
PROCESS = Thing("frame", "process")
"""Owns the state that libraries keep for the whole process."""

_MOST_TEXTS = 12


def text(value: str) -> Thing:
    return Thing("scalar", value)


def fresh(package: str) -> Thing:
    """What a library returns, where that holds nothing of ours and its statement is never repeated in a worker."""
    return Thing("opaque", None, package)


def package_of(name: str) -> str:
    return name.partition(".")[0]


def texts_of(things: Iterable[Thing]) -> set[str]:
    return {thing.key if thing.kind == "scalar" else GAP for thing in things if thing != NONE} or {GAP}


def concatenated(pieces: Iterable[Iterable[Thing]], separator: str = "") -> Things:
    results: set[str] | None = None
    for piece in pieces:
        endings = texts_of(piece)
        results = endings if results is None else {start + separator + end for start in results for end in endings}
        if len(results) > _MOST_TEXTS // 2:
            results = {GAP}
    return {text(result[:200]) for result in results or [""]}


class Heap:
    """It only grows, so tracing the program again and again comes to an end."""

    def __init__(self) -> None:
        self._slots: dict[Thing, dict[str, Things]] = {}
        self.growth = 0
        self.work = 0
        """How many objects have been handled, which bounds the time."""

    def put(self, owner: Thing, key: str, things: Collection[Thing]) -> None:
        if owner.key is None:
            return
        slot = self._slots.setdefault(owner, {}).setdefault(key, set())
        self.work += len(things) + 1
        if slot.issuperset(things):
            return
        size = len(slot)
        if size + len(things) > _MOST_TEXTS:
            things = [SCALAR if one.kind == "scalar" and not one.maker and one not in slot else one for one in things]
        slot.update(things)
        self.growth += len(slot) - size

    def get(self, owner: Thing, key: str = ANY) -> Things:
        slots = self._slots.get(owner, {})
        found = set[Thing]().union(*slots.values()) if key == ANY else slots.get(key, set()) | slots.get(ANY, set())
        self.work += len(found) + 1
        return found

    def keys(self, owner: Thing) -> list[str]:
        return list(self._slots.get(owner, ()))

    def within(self, things: Iterable[Thing], closed: Collection[Kind] = ()) -> Things:
        """These and all that they hold. ProjectModules, and the kinds in `closed`, are not looked into."""
        found: Things = set()
        pending = list(things)
        while pending:
            thing = pending.pop()
            if thing.kind == "scalar" or thing in found:
                continue
            found.add(thing)
            self.work += 1
            if thing.kind != "module" and thing.kind not in closed:
                pending += self.get(thing)
                pending += [Thing("class", thing.key)] if thing.kind == "instance" else []
        return found
