"""Built-in functions, and the methods of strings, lists and dictionaries."""

import ast
from collections.abc import Callable

from torchready.scripts.events import Reach
from torchready.scripts.interpreter.joining import join_all
from torchready.scripts.interpreter.operators import plain
from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    BY_PLATFORM,
    IN_MAIN,
    MODULE_NAME,
    NONE,
    SEVERAL,
    UNKNOWN,
    AtLeast,
    Call,
    Const,
    Function,
    Instance,
    Items,
    Loader,
    Ref,
    Super,
    Table,
    Text,
    Value,
    flagged,
    floor_of,
    key_of,
    known_text,
    string_of,
    truth,
    unknown,
)
from torchready.scripts.library.names import PROCESS

_Model = Callable[[Run, Call], Value]

_STRING_METHODS = frozenset({"lower", "upper", "casefold", "strip", "startswith", "endswith", "find"})
_MOST_ITEMS = 64


def as_string(value: Value) -> Value:
    if isinstance(value, Const) and isinstance(value.value, (str, int)):
        return Const(str(value.value), value.flags)
    return value if isinstance(value, Text) else unknown(value.flags)


def update_table(run: Run, table: Table, update: Value) -> None:
    if not isinstance(update, Table) or update.rest is not None:
        table.rest = UNKNOWN
        for key in list(table.entries):
            run.store(table.entries, key, UNKNOWN)
    if isinstance(update, Table):
        for key, value in list(update.entries.items()):
            run.store(table.entries, key, value)
        table.nodes |= update.nodes


def call_method(run: Run, receiver: Value, name: str, call: Call) -> Value:
    if isinstance(receiver, Table):
        return _call_on_table(run, receiver, name, call)
    if isinstance(receiver, Items):
        return _call_on_items(run, receiver, name, call)
    if name == "format" and (template := known_text(receiver)) is not None:
        return Text(template.partition("{")[0] + "\0")
    if (text := string_of(receiver)) is not None and name in _STRING_METHODS:
        try:
            result, in_worker = (getattr(each, name)(*map(plain, call.args)) for each in (text, "__mp_main__"))
        except TypeError:
            return unknown(receiver.flags)
        return Const(result, IN_MAIN if receiver is MODULE_NAME and result != in_worker else receiver.flags)
    return unknown(receiver.flags)


def call_partial(run: Run, partial: Instance, name: str, call: Call) -> Value:
    function, args, keywords = partial.held
    if name != "__call__" or not isinstance(args, Items) or not isinstance(keywords, Table):
        return UNKNOWN
    whole = Call(call.node, args.items + call.args, keywords.entries | call.keywords)
    whole.keyword_nodes = keywords.nodes | call.keyword_nodes
    whole.more_args = call.more_args or not args.exact
    whole.more_keywords = call.more_keywords or keywords.rest is not None
    return run.invoke(function, whole)


def _call_on_table(run: Run, table: Table, name: str, call: Call) -> Value:
    values = [*table.entries.values(), *filter(None, [table.rest])]
    if name == "update":
        for update in (*call.args, _keyword_table(call)):
            update_table(run, table, update)
    elif name in ("get", "pop", "setdefault") and call.args and (key := key_of(call.args[0])) is not None:
        found = table.entries.get(key) or table.rest or call.get("default", 1) or NONE
        if name != "get":
            run.store(table.entries, key, UNKNOWN if name == "pop" else found)
        return found
    elif name == "values":
        return Items(values, exact=False)
    elif name == "items":
        return Items([Items([UNKNOWN, run.iterate(Items(values), call.node)])], exact=False)
    elif name == "copy":
        return _dictionary(run, Call(call.node, [table]))
    elif name == "clear":
        update_table(run, table, UNKNOWN)
    return UNKNOWN


def _call_on_items(run: Run, items: Items, name: str, call: Call) -> Value:
    if name in ("index", "count", "copy"):
        return UNKNOWN
    items.exact = False
    if name in ("append", "add", "insert") and call.args and len(items.items) < _MOST_ITEMS:
        item = call.args[-1]
        # Lists are not restored after a branch, so only what is surely added may be blamed later.
        is_sure = run.reach == Reach.CERTAIN or isinstance(item, Loader) or getattr(item, "maker", "") == PROCESS
        items.items.append(item if is_sure else UNKNOWN)
    elif name in ("pop", "remove", "clear"):
        items.items = []
    return UNKNOWN


def _keyword_table(call: Call) -> Table:
    table = Table(dict(call.keywords), UNKNOWN if call.more_keywords else None)
    table.nodes = dict(call.keyword_nodes)
    return table


def _dictionary(run: Run, call: Call) -> Value:
    table = Table()
    for update in (*call.args, _keyword_table(call)):
        update_table(run, table, update)
    return table


def _first(call: Call) -> Value:
    return call.args[0] if call.args else UNKNOWN


def _items_of(run: Run, call: Call) -> list[Value]:
    nodes = call.node.args if isinstance(call.node, ast.Call) else []
    places = nodes if len(nodes) == len(call.args) else [call.node] * len(call.args)
    return [run.iterate(argument, node) for argument, node in zip(call.args, places, strict=True)]


def _collect(run: Run, call: Call) -> Value:
    return Items(_items_of(run, call)[:1], exact=False)


def _consume(run: Run, call: Call) -> Value:
    _items_of(run, call)
    return UNKNOWN


def _wrap_without_starting(run: Run, call: Call) -> Value:
    return call.get("iterable", 0) or UNKNOWN


def _length(run: Run, call: Call) -> Value:
    return SEVERAL if getattr(_first(call), "maker", "") == "os.sched_getaffinity" else UNKNOWN


def _has_attribute(run: Run, call: Call) -> Value:
    # Every release for which a triton is on record has `torch.compile`.
    if (
        getattr(_first(call), "name", "") == "torch"
        and string_of(call.get("name", 1)) == "compile"
        and run.target.triton
    ):
        return Const(True)
    return unknown(_get_attribute(run, call).flags & BY_PLATFORM)


def _enumerate(run: Run, call: Call) -> Value:
    return Items([Items([UNKNOWN, *_items_of(run, call)[:1]])], exact=False)


def _integer(run: Run, call: Call) -> Value:
    value = _first(call)
    if isinstance(value, Const) and isinstance(value.value, (int, float, str)) and len(call.args) == 1:
        try:
            return Const(int(value.value), value.flags)
        except (ValueError, OverflowError):
            pass
    return value if isinstance(value, AtLeast) else unknown(value.flags)


def _boolean(run: Run, call: Call) -> Value:
    known = truth(value := _first(call))
    return unknown(value.flags) if known is None else Const(known, value.flags)


def _extreme(candidate: Callable[[list[int]], int]) -> _Model:
    def model(run: Run, call: Call) -> Value:
        first = _first(call)
        values = first.items if len(call.args) == 1 and isinstance(first, Items) and first.exact else call.args
        if len(values) < 2:
            return _consume(run, call)
        numbers = [value.value for value in values if isinstance(value, Const) and isinstance(value.value, int)]
        flags = max(value.flags for value in values)
        if len(numbers) == len(values):
            return Const(candidate(numbers), flags)
        return floor_of(values, any if candidate is max else all) or unknown(flags)

    return model


def _super(run: Run, call: Call) -> Value:
    function, receiver = run.frame.function, run.frame.receiver
    return (
        Super(receiver, function.owner) if function and function.owner and isinstance(receiver, Instance) else UNKNOWN
    )


def _get_attribute(run: Run, call: Call) -> Value:
    owner, name = _first(call), string_of(call.get("name", 1))
    if isinstance(owner, Instance) and name in owner.attributes and name:
        return owner.attributes[name]
    return unknown(BY_PLATFORM) if isinstance(owner, Ref) and owner.name in ("os", "sys", "torch") else UNKNOWN


def _set_attribute(run: Run, call: Call) -> Value:
    if len(call.args) == 3 and isinstance(owner := call.args[0], Instance):
        if name := string_of(call.args[1]):
            run.store(owner.attributes, name, call.args[2])
        else:
            owner.fully_built = False
            update_table(run, Table(owner.attributes), UNKNOWN)
    return NONE


def _variables(run: Run, call: Call) -> Value:
    owner = _first(call)
    return Table(owner.attributes) if isinstance(owner, Instance) and not owner.cls and owner.attributes else UNKNOWN


def _hide_names(run: Run, call: Call) -> Value:
    """After `exec` or `globals()`, the file's constants are only its defaults."""
    scope = run.scope.root
    run.analysis.has_hidden_names = run.analysis.has_hidden_names or scope is run.globals
    for name, value in list(scope.items()):
        if isinstance(value, Const) and name != "__name__" and not value.flags:
            run.store(scope, name, flagged(value, BY_DEFAULT))
    return UNKNOWN


def _update_wrapper(run: Run, call: Call) -> Value:
    if isinstance(wrapper := _first(call), Function):
        wrapper.is_renamed = True
    return wrapper


def _partial(run: Run, call: Call) -> Value:
    args = Items(call.args[1:], exact=not call.more_args)
    return Instance("functools.partial", held=[_first(call), args, _keyword_table(call)])


FUNCTIONS: dict[str, _Model] = {
    **dict.fromkeys(("dict", "easydict.EasyDict", "munch.Munch"), _dictionary),
    "dataclasses.field": lambda run, call: call.keywords.get("default", UNKNOWN),
    "enumerate": _enumerate,
    "zip": lambda run, call: Items([Items(_items_of(run, call), exact=not call.more_args)], exact=False),
    "next": lambda run, call: join_all(_items_of(run, call)[:1]),
    "int": _integer,
    "bool": _boolean,
    "str": lambda run, call: as_string(_first(call)),
    "min": _extreme(min),
    "max": _extreme(max),
    "super": _super,
    "getattr": _get_attribute,
    "hasattr": _has_attribute,
    "len": _length,
    "setattr": _set_attribute,
    "vars": _variables,
    "functools.partial": _partial,
    "functools.update_wrapper": _update_wrapper,
    "collections.defaultdict": lambda run, call: Instance("collections.defaultdict", held=call.args[:1]),
    "itertools.repeat": lambda run, call: Items(call.args[:1], exact=False),
    **dict.fromkeys(("exec", "globals"), _hide_names),
    **dict.fromkeys(("iter", "list", "tuple", "set", "sorted", "itertools.cycle", "itertools.islice"), _collect),
    **dict.fromkeys(("sum", "any", "all", "map", "filter", "itertools.zip_longest"), _consume),
    **dict.fromkeys(("tqdm.tqdm", "rich.progress.track", "itertools.chain"), _wrap_without_starting),
    **dict.fromkeys(("print", "range", "isinstance", "type", "repr", "float"), lambda run, call: UNKNOWN),
}
