"""What the interpreter knows about a value. Whatever it cannot tell is `UNKNOWN`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from torchready.scripts.syntax import FunctionNode

# A value's flags say what it depends on, and pass to everything that is computed from it.
BY_DEFAULT = 1
"""The value is the default of an option or an environment variable, which a user can change."""
IN_MAIN = 2
"""The value differs between the main process and a worker, as `__name__ == "__main__"` does."""
BY_PLATFORM = 4
"""The value depends on something about the platform or the process that the context does not say."""

GAP = "\0"
"""The stand-in for each unknown part of a `PartialString`."""
MAX_ITEMS = 64
"""How many items of a sequence are kept."""

# Keys of `Instance.attributes` that hold the interpreter's own notes. No Python name can collide with them.
ON_GPU = "<gpu>"
BASE = "<base>"

InstanceKind = Literal["tensor", "module", "other"]


class AbstractValue:
    """What is known about one Python object."""

    flags = 0


class UnknownValue(AbstractValue):
    """A value of which nothing is known but what it depends on."""

    def __init__(self, flags: int = 0) -> None:
        self.flags = flags


class Const(AbstractValue):
    """A known number, string, boolean or None."""

    def __init__(self, value: object, flags: int = 0) -> None:
        self.value = value
        self.flags = flags


class AtLeast(AbstractValue):
    """A whole number of which only a lower bound is known."""

    def __init__(self, minimum: int) -> None:
        self.minimum = minimum


class PartialString(AbstractValue):
    """A string of which only parts are known, with `GAP` for the others."""

    def __init__(self, known: str) -> None:
        self.known = known


class ImportRef(AbstractValue):
    """Something from outside the file, by its dotted name."""

    def __init__(self, name: str) -> None:
        self.name = name


class ProjectRef(ImportRef):
    """Something from the project's own modules. `parts` lead to it from the script's folder."""

    def __init__(self, name: str, parts: Sequence[str]) -> None:
        super().__init__(name)
        self.parts = parts

    def child(self, name: str) -> ProjectRef:
        return ProjectRef(f"{self.name}.{name}", [*self.parts, name])


class ListValue(AbstractValue):
    """A list, tuple or set. Unless it is `exact`, the items are only samples of it."""

    def __init__(self, items: list[AbstractValue], *, exact: bool = True) -> None:
        self.items = items
        self.exact = exact


class DictValue(AbstractValue):
    """A dictionary. `rest` stands for the values under keys that are not known."""

    def __init__(self, entries: dict[str, AbstractValue] | None = None, rest: AbstractValue | None = None) -> None:
        self.entries = {} if entries is None else entries
        self.rest = rest
        self.nodes: dict[str, ast.expr] = {}
        """The expression that gave each entry, for a fix to edit."""

    def values(self) -> list[AbstractValue]:
        if self.rest is None:
            return list(self.entries.values())
        return [*self.entries.values(), self.rest]


class Variables(dict[str, AbstractValue]):
    """The variables of one scope."""

    star_imports: tuple[ImportRef, ...] = ()
    """The modules from which the scope imports `*`."""

    def __init__(self, parent: Variables | None = None, *, in_function: bool = False) -> None:
        self.parent = parent
        self.in_function = in_function
        self.declared: dict[str, Variables] = {}
        """The scope of each name that is declared `global` or `nonlocal`."""

    @property
    def root(self) -> Variables:
        """The global variables of the scope's module."""
        return self if self.parent is None else self.parent.root


class FunctionValue(AbstractValue):
    """A function or lambda whose code is known."""

    def __init__(self, node: FunctionNode, scope: Variables, defaults: dict[str, AbstractValue]) -> None:
        self.node = node
        self.scope = scope
        self.defaults = defaults
        self.decorators: tuple[str, ...] = ()
        self.owner: ClassValue | None = None
        self.options: dict[str, AbstractValue] | None = None
        """For a click command, what it is given in place of its own defaults."""
        self.wrapper: FunctionValue | None = None
        """What a decorator has put under its name."""
        self.is_renamed = False
        """Whether it is pickled under another function's name, as after `functools.wraps`."""


class ClassValue(AbstractValue):
    """A class whose code is known."""

    def __init__(self, node: ast.ClassDef, scope: Variables, bases: list[AbstractValue], members: Variables) -> None:
        self.node = node
        self.scope = scope
        self.members = members
        ancestors: list[ClassValue] = [self]
        foreign_bases: list[str] = []
        for base in bases:
            if isinstance(base, ClassValue):
                ancestors += base.ancestors
                foreign_bases += base.foreign_bases
            else:
                foreign_bases.append(base.name if isinstance(base, ImportRef) else "")
        self.ancestors: list[ClassValue] = list(dict.fromkeys(ancestors))
        """This class, then the project's own classes that it inherits from."""
        self.foreign_bases: list[str] = list(dict.fromkeys(foreign_bases))
        """The dotted names of the libraries' classes that it inherits from."""

    def member(self, name: str, *, after: ClassValue | None = None) -> AbstractValue | None:
        """Look a name up in the class and its ancestors, or as `super()` does in those that follow `after`."""
        ancestors = self.ancestors
        if after is not None and after in ancestors:
            ancestors = ancestors[ancestors.index(after) + 1 :]
        for ancestor in ancestors:
            if name in ancestor.members:
                return ancestor.members[name]
        return None


class Instance(AbstractValue):
    """An instance of the project's own class `cls`, or the object that the library's callable `maker` returned."""

    def __init__(
        self,
        maker: str = "",
        kind: InstanceKind = "other",
        held: Iterable[AbstractValue] = (),
        cls: ClassValue | None = None,
    ) -> None:
        self.maker = maker
        self.kind = kind
        self.held = list(held)
        """What a library's object is known to keep, and so to take along when it is pickled."""
        self.cls = cls
        self.attributes: dict[str, AbstractValue] = {}
        self.fully_built = True
        """False if its constructor was not followed, so that the class's constants may be overridden."""

    def defines(self, name: str) -> bool:
        """Tell whether the project's own code gives the object's class this member."""
        return self.cls is not None and self.cls.member(name) is not None


class CudaUse(AbstractValue):
    """The note of where an object was put on the GPU, or where CUDA was initialised."""

    def __init__(self, node: ast.expr) -> None:
        self.node = node


class BoundMethod(AbstractValue):
    """A function with the object or class that it was looked up on."""

    def __init__(self, function: FunctionValue, receiver: AbstractValue) -> None:
        self.function = function
        self.receiver = receiver


class SuperProxy(AbstractValue):
    """What `super()` returns in a method of the class `after`."""

    def __init__(self, receiver: Instance, after: ClassValue) -> None:
        self.receiver = receiver
        self.after = after


class GeneratorValue(AbstractValue):
    """A call of a generator function, which runs only when it is iterated."""

    def __init__(self, function: FunctionValue, scope: Variables) -> None:
        self.function = function
        self.scope = scope


class AbstractCall:
    """A call with its evaluated arguments."""

    def __init__(
        self, node: ast.expr, args: list[AbstractValue], keywords: dict[str, AbstractValue] | None = None
    ) -> None:
        self.node = node
        self.args = args
        self.keywords = {} if keywords is None else keywords
        self.keyword_nodes: dict[str, ast.expr] = {}
        self.more_args = False
        """Whether `*` may pass arguments that are not known."""
        self.more_keywords = False
        """Whether `**` may."""

    @property
    def first(self) -> AbstractValue:
        """The first positional argument."""
        return self.args[0] if self.args else UNKNOWN

    @property
    def arg_nodes(self) -> list[ast.expr]:
        """The positional arguments as they are written. An implicit call, such as a decorator's, has none."""
        return self.node.args if isinstance(self.node, ast.Call) else []

    def get(self, keyword: str, position: int | None = None) -> AbstractValue | None:
        """Return an argument, or None if it is surely not passed."""
        if keyword in self.keywords:
            return self.keywords[keyword]
        if position is not None and position < len(self.args):
            return self.args[position]
        may_be_passed = self.more_keywords or (self.more_args and position is not None)
        return UNKNOWN if may_be_passed else None

    def given(self, keyword: str, position: int | None = None) -> AbstractValue | None:
        """Return an argument for which passing None means the same as passing nothing."""
        value = self.get(keyword, position)
        return None if is_none(value) else value

    def required(self, keyword: str, position: int | None = None) -> AbstractValue:
        """Return an argument, or `UNKNOWN` if it is not passed."""
        value = self.get(keyword, position)
        return UNKNOWN if value is None else value

    def values(self) -> list[AbstractValue]:
        return [*self.args, *self.keywords.values()]


class LoaderValue(AbstractValue):
    """A DataLoader that has workers."""

    def __init__(
        self, call: AbstractCall, count: AbstractValue, context: AbstractValue | None, *, is_inferred: bool = False
    ) -> None:
        self.call = call
        self.script_node = call.node
        """Where the script makes it, or calls the module that does."""
        self.count = count
        self.context = context
        """Its `multiprocessing_context`."""
        self.is_inferred = is_inferred
        """Whether it was made in code that cannot be seen, and is known only by the name of its maker."""


UNKNOWN = UnknownValue()
PLATFORM_UNKNOWN = UnknownValue(BY_PLATFORM)
POSITIVE = AtLeast(1)
SEVERAL = AtLeast(2)
"""This is also the count of cores, on any machine that trains models."""
NONE = Const(None)
MODULE_NAME = Const("__main__")
MODULE_NAME_IN_WORKER = "__mp_main__"


def unknown(flags: int) -> AbstractValue:
    return UnknownValue(flags) if flags else UNKNOWN


def is_none(value: AbstractValue | None) -> bool:
    return isinstance(value, Const) and value.value is None


def string_of(value: AbstractValue | None) -> str | None:
    """Return the value of a string that is known in full."""
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def known_text(value: AbstractValue | None) -> str | None:
    """Return the value of a string, whole or with gaps."""
    return value.known if isinstance(value, PartialString) else string_of(value)


def at_least(value: AbstractValue | None, minimum: int) -> bool:
    if isinstance(value, AtLeast):
        return value.minimum >= minimum
    return isinstance(value, Const) and isinstance(value.value, int) and value.value >= minimum


def lower_bound(counts: Sequence[AbstractValue], quantifier: Callable[[Iterable[bool]], bool]) -> AtLeast | None:
    """Return the bound that `all`, or `any`, of these counts reach."""
    for bound in (SEVERAL, POSITIVE):
        if quantifier(at_least(count, bound.minimum) for count in counts):
            return bound
    return None


def key_of(value: AbstractValue) -> str | None:
    """Return a constant as the key of a `DictValue`."""
    if not isinstance(value, Const):
        return None
    return value.value if isinstance(value.value, str) else f"<{value.value!r}>"


def flagged(value: AbstractValue, flags: int) -> AbstractValue:
    """Add flags to a value. Only constants and unknown values carry any."""
    if not flags & ~value.flags:
        return value
    if isinstance(value, Const):
        return Const(value.value, value.flags | flags)
    if isinstance(value, UnknownValue):
        return UnknownValue(value.flags | flags)
    return value


def truth(value: AbstractValue | None) -> bool | None:
    """Return what `bool` gives for a value, or None if that is not known."""
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, (AtLeast, FunctionValue, ClassValue, LoaderValue)):
        return True
    return None


def placement(value: AbstractValue | None) -> ast.expr | None:
    """Return where the value itself was put on the GPU, if it is known to be there."""
    if not isinstance(value, Instance):
        return None
    note = value.attributes.get(ON_GPU)
    return note.node if isinstance(note, CudaUse) else None


def on_gpu(node: ast.expr, kind: InstanceKind = "tensor") -> Instance:
    """Make an object that `node` has put on the GPU."""
    instance = Instance(kind=kind)
    instance.attributes[ON_GPU] = CudaUse(node)
    return instance


def is_local(definition: FunctionValue | ClassValue) -> bool:
    """Tell whether a definition has no name by which another process could import it."""
    node, scope = definition.node, definition.scope
    return isinstance(node, ast.Lambda) or (scope.in_function and node.name not in scope.declared)
