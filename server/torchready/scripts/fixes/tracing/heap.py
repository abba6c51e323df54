"""The objects of a program, each known by the place that makes it, and what each may hold."""

from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple

ObjectKind = Literal[
    "scalar",  # A string, a path, a number or None.
    "foreign",  # A library's module, function, class or constant.
    "module",  # One of the project's modules.
    "frame",  # The local variables of a function or a comprehension.
    "function",
    "method",  # One of the project's functions, bound to a receiver.
    "bound",  # A library's method that changes its receiver, such as `rows.append`.
    "class",
    "instance",  # All the instances of one of the project's classes.
    "container",  # A list or a dictionary.
    "tuple",
    "set",
    "iterator",
    "options",  # The parsed command line.
    "generator",  # A random generator other than a library's global one.
    "loader",
    "pool",
    "opaque",  # Any other object that a library returns.
]


class HeapObject(NamedTuple):
    """One object of the traced program. It stands for all that are made at the same place."""

    kind: ObjectKind
    key: Any
    """What tells it from others of its kind: a scalar's text, a foreign name, a module, or the node that makes it."""
    maker: str = ""
    """The dotted name of the library's callable that made it."""


ObjectSet = set[HeapObject]
Slot = tuple[HeapObject, str]
"""A variable, an attribute or an entry: its owner and its name."""

ANY = ""
"""The name that stands for every slot of an object."""
GAP = "\0"
"""The stand-in for a part of a scalar's text that is not known."""
SCALAR = HeapObject("scalar", GAP)
NUMBER = HeapObject("scalar", GAP, "number")
NONE = HeapObject("scalar", GAP, "none")
PROCESS = HeapObject("frame", "process")
"""The owner of the state that libraries keep for the whole process."""

# Slots that hold the tracer's own notes. No Python name can collide with them.
BASES = "<bases>"
"""The classes that a class inherits from."""
BASE_OBJECT = "<base>"
"""What the constructor of an instance's foreign base class made."""
RESULT = "<result>"
"""What a frame's function returns."""

_MAX_TEXTS_IN_SLOT = 12
_MAX_CONCATENATIONS = 6
_MAX_TEXT_LENGTH = 200


def text(value: str) -> HeapObject:
    return HeapObject("scalar", value)


def untracked(package: str) -> HeapObject:
    """Return a library's result that holds nothing of the project's, from a statement that no worker repeats."""
    return HeapObject("opaque", None, package)


def package_of(name: str) -> str:
    return name.partition(".")[0]


def of_kind(objects: Iterable[HeapObject], *kinds: ObjectKind) -> ObjectSet:
    return {obj for obj in objects if obj.kind in kinds}


def union(sets: Iterable[Iterable[HeapObject]]) -> ObjectSet:
    return set[HeapObject]().union(*sets)


def texts_of(objects: Iterable[HeapObject]) -> set[str]:
    """Return the strings that these may be. The result is never empty, since `GAP` stands for any other."""
    texts = {obj.key if obj.kind == "scalar" else GAP for obj in objects if obj != NONE}
    return texts if texts else {GAP}


def slot_name(objects: ObjectSet) -> str:
    """Return the one string that a subscript or a name is known to be, or else `ANY`."""
    texts = {obj.key if obj.kind == "scalar" else GAP for obj in objects}
    if len(texts) != 1:
        return ANY
    name: str = texts.pop()
    return ANY if GAP in name else name


def parent_folders(paths: Iterable[HeapObject]) -> ObjectSet:
    return {text(path.rpartition("/")[0] or GAP) for path in texts_of(paths)}


def concatenated(pieces: Iterable[Iterable[HeapObject]], separator: str = "") -> ObjectSet:
    """Return each string that joining one choice from each piece may give."""
    results: set[str] | None = None
    for piece in pieces:
        endings = texts_of(piece)
        results = endings if results is None else {start + separator + end for start in results for end in endings}
        if len(results) > _MAX_CONCATENATIONS:
            results = {GAP}
    if results is None:
        return {text("")}
    return {text(result[:_MAX_TEXT_LENGTH]) for result in results}


class Heap:
    """What each slot may hold. It only grows, so tracing the program again and again comes to an end."""

    def __init__(self) -> None:
        self._slots: dict[HeapObject, dict[str, ObjectSet]] = {}
        self.growth = 0
        """A count that rises whenever something is learnt."""
        self.work = 0
        """How many objects have been handled, which bounds the time."""

    def put(self, owner: HeapObject, name: str, objects: Collection[HeapObject]) -> None:
        if owner.key is None:
            return
        slot = self._slots.setdefault(owner, {}).setdefault(name, set())
        self.work += len(objects) + 1
        if slot.issuperset(objects):
            return
        size = len(slot)
        if size + len(objects) > _MAX_TEXTS_IN_SLOT:
            objects = [SCALAR if obj.kind == "scalar" and not obj.maker and obj not in slot else obj for obj in objects]
        slot.update(objects)
        self.growth += len(slot) - size

    def get(self, owner: HeapObject, name: str = ANY) -> ObjectSet:
        slots = self._slots.get(owner, {})
        held = union(slots.values()) if name == ANY else slots.get(name, set()) | slots.get(ANY, set())
        self.work += len(held) + 1
        return held

    def names(self, owner: HeapObject) -> list[str]:
        return list(self._slots.get(owner, ()))

    def reachable(self, roots: Iterable[HeapObject], stop_at: Collection[ObjectKind] = ()) -> ObjectSet:
        """Return these and all that they hold, but for scalars. Do not look into modules or the kinds in `stop_at`."""
        reached: ObjectSet = set()
        pending = list(roots)
        while pending:
            obj = pending.pop()
            if obj.kind == "scalar" or obj in reached:
                continue
            reached.add(obj)
            self.work += 1
            if obj.kind == "module" or obj.kind in stop_at:
                continue
            pending += self.get(obj)
            if obj.kind == "instance":
                pending.append(HeapObject("class", obj.key))
        return reached
