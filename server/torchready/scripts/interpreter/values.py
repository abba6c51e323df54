"""What the analysis knows about a value. Whatever it cannot tell is `UNKNOWN`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

# A value's flags say what it rests on, and pass to everything that is computed from it.
BY_DEFAULT = 1
"""The default of an option or an environment variable, which a user can change."""
IN_MAIN = 2
"""So in the main process, and otherwise in a worker: the guard."""
BY_PLATFORM = 4
"""Something about the platform or the process that the target does not say."""

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Value:
    flags = 0


class Unknown(Value):
    def __init__(self, flags: int = 0) -> None:
        self.flags = flags


class Const(Value):
    def __init__(self, value: object, flags: int = 0) -> None:
        self.value = value
        self.flags = flags


class AtLeast(Value):
    """A whole number of which only a floor is known."""

    def __init__(self, floor: int) -> None:
        self.floor = floor


class Text(Value):
    """A string of which only parts are known. A NUL stands for each gap."""

    def __init__(self, known: str) -> None:
        self.known = known


class Ref(Value):
    """Something from outside the file, by its dotted name."""

    def __init__(self, name: str) -> None:
        self.name = name


class Imported(Ref):
    """Something from the project's own modules. `parts` lead to it from the script's folder."""

    def __init__(self, name: str, parts: Sequence[str]) -> None:
        super().__init__(name)
        self.parts = parts


class Items(Value):
    """A list, tuple or set. Unless `exact`, the items are samples of it."""

    def __init__(self, items: list[Value], *, exact: bool = True) -> None:
        self.items = items
        self.exact = exact


class Table(Value):
    """A dictionary. `rest` stands for the values under keys that are not known."""

    def __init__(self, entries: dict[str, Value] | None = None, rest: Value | None = None) -> None:
        self.entries = {} if entries is None else entries
        self.rest = rest
        self.nodes: dict[str, ast.expr] = {}


class Names(dict[str, Value]):
    """A scope's variables."""

    stars: tuple[Ref, ...] = ()
    """The modules from which it imports `*`."""

    def __init__(self, parent: Names | None = None, *, in_function: bool = False) -> None:
        self.parent = parent
        self.in_function = in_function
        self.outer: dict[str, Names] = {}
        """The scopes of the names that are declared `global` or `nonlocal`."""

    @property
    def root(self) -> Names:
        """The global variables of its module."""
        return self if self.parent is None else self.parent.root


class Function(Value):
    def __init__(self, node: FunctionNode, scope: Names, defaults: dict[str, Value]) -> None:
        self.node = node
        self.scope = scope
        self.defaults = defaults
        self.decorators: tuple[str, ...] = ()
        self.owner: Class | None = None
        self.options: dict[str, Value] | None = None
        """For a click command, what it is given in place of its own defaults."""
        self.wrapper: Function | None = None
        """What a decorator has put under its name."""
        self.is_renamed = False
        """Whether it is pickled under another function's name, as after `functools.wraps`."""


class Class(Value):
    def __init__(self, node: ast.ClassDef, scope: Names, bases: list[Value], members: Names) -> None:
        self.node = node
        self.scope = scope
        self.members = members
        self.ancestors: list[Class] = [self]
        """This class, then the file's own classes that it inherits from."""
        self.foreign_bases: list[str] = []
        for base in bases:
            if isinstance(base, Class):
                self.ancestors += base.ancestors
                self.foreign_bases += base.foreign_bases
            else:
                self.foreign_bases.append(base.name if isinstance(base, Ref) else "")
        self.ancestors = list(dict.fromkeys(self.ancestors))
        self.foreign_bases = list(dict.fromkeys(self.foreign_bases))

    def member(self, name: str, *, after: Class | None = None) -> Value | None:
        skipped = self.ancestors.index(after) + 1 if after in self.ancestors and after else 0
        for ancestor in self.ancestors[skipped:]:
            if name in ancestor.members:
                return ancestor.members[name]
        return None


ThingKind = Literal["tensor", "module", "other"]

# Attributes under these keys are the analysis's own notes. No Python name can collide with them.
ON_GPU = "<gpu>"
BASE = "<base>"


class Instance(Value):
    """An object: an instance of the file's own class `cls`, or what the foreign callable `maker` returned."""

    def __init__(
        self, maker: str = "", kind: ThingKind = "other", held: Iterable[Value] = (), cls: Class | None = None
    ) -> None:
        self.maker = maker
        self.kind = kind
        self.held = list(held)
        """What a foreign object is known to keep, and so to take along when it is pickled."""
        self.cls = cls
        self.attributes: dict[str, Value] = {}
        self.fully_built = True
        """False when its constructor was not followed, so the class's constants may be overridden."""


class Placed(Value):
    """The note under `ON_GPU`: where the object was put on the GPU."""

    def __init__(self, node: ast.expr) -> None:
        self.node = node


class Method(Value):
    def __init__(self, function: Function, receiver: Value) -> None:
        self.function = function
        self.receiver = receiver


class Super(Value):
    def __init__(self, receiver: Instance, after: Class) -> None:
        self.receiver = receiver
        self.after = after


class Generator(Value):
    """A call of a generator function, which runs only when it is iterated."""

    def __init__(self, function: Function, scope: Names) -> None:
        self.function = function
        self.scope = scope


class Call:
    """A call's evaluated arguments."""

    def __init__(self, node: ast.expr, args: list[Value], keywords: dict[str, Value] | None = None) -> None:
        self.node = node
        self.args = args
        self.keywords = {} if keywords is None else keywords
        self.keyword_nodes: dict[str, ast.expr] = {}
        self.more_args = False
        self.more_keywords = False
        """Whether `*` or `**` may pass arguments that are not known."""

    def get(self, keyword: str, position: int | None = None) -> Value | None:
        """The argument, or None when it is surely not passed."""
        if keyword in self.keywords:
            return self.keywords[keyword]
        if position is not None and position < len(self.args):
            return self.args[position]
        return UNKNOWN if self.more_keywords or (self.more_args and position is not None) else None

    def given(self, keyword: str, position: int | None = None) -> Value | None:
        """Like `get`, where passing None means the same as passing nothing."""
        value = self.get(keyword, position)
        return None if is_none(value) else value

    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]


class Loader(Value):
    """A DataLoader that has workers."""

    def __init__(self, call: Call, count: Value, context: Value | None, *, is_inferred: bool = False) -> None:
        self.call = call
        self.mark = call.node
        """Where the script makes it, or calls the module that does."""
        self.count = count
        self.context = context
        self.is_inferred = is_inferred
        """Whether it was made in another module, and is known only by the name of its maker."""


UNKNOWN = Unknown()
PLATFORM_UNKNOWN = Unknown(BY_PLATFORM)
POSITIVE = AtLeast(1)
SEVERAL = AtLeast(2)
"""Also the count of cores, on any machine that trains models."""
NONE = Const(None)
MODULE_NAME = Const("__main__")


def unknown(flags: int) -> Value:
    return Unknown(flags) if flags else UNKNOWN


def is_none(value: Value | None) -> bool:
    return isinstance(value, Const) and value.value is None


def string_of(value: Value | None) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def known_text(value: Value | None) -> str | None:
    """A string, whole or with gaps."""
    return value.known if isinstance(value, Text) else string_of(value)


def at_least(value: Value | None, floor: int) -> bool:
    if isinstance(value, AtLeast):
        return value.floor >= floor
    return isinstance(value, Const) and isinstance(value.value, int) and value.value >= floor


def floor_of(values: Sequence[Value], enough: Callable[[Iterable[bool]], bool]) -> Value | None:
    """The floor that `all`, or `any`, of these counts reach."""
    return next((count for count in (SEVERAL, POSITIVE) if enough(at_least(v, count.floor) for v in values)), None)


def key_of(value: Value) -> str | None:
    """A constant as the key of a `Table`."""
    if not isinstance(value, Const):
        return None
    return value.value if isinstance(value.value, str) else f"<{value.value!r}>"


def flagged(value: Value, flags: int) -> Value:
    if not flags & ~value.flags:
        return value
    if isinstance(value, Const):
        return Const(value.value, value.flags | flags)
    return Unknown(value.flags | flags) if isinstance(value, Unknown) else value


def truth(value: Value | None) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, (AtLeast, Function, Class, Loader)):
        return True
    return None


def placement(value: Value | None) -> ast.expr | None:
    """Where the value itself was put on the GPU, if it is known to be there."""
    note = value.attributes.get(ON_GPU) if isinstance(value, Instance) else None
    return note.node if isinstance(note, Placed) else None


def on_gpu(node: ast.expr, kind: ThingKind = "tensor") -> Instance:
    thing = Instance(kind=kind)
    thing.attributes[ON_GPU] = Placed(node)
    return thing


def is_local(definition: Function | Class) -> bool:
    """Whether it has no name by which another process could import it."""
    node, scope = definition.node, definition.scope
    return isinstance(node, ast.Lambda) or (scope.in_function and node.name not in scope.outer)
