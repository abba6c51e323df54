"""Built-in functions, and the methods of strings, lists and dictionaries."""

from collections.abc import Callable, Iterable
from functools import partial

from torchready.scripts.events import Reachability
from torchready.scripts.interpreter.joining import join_all, sample
from torchready.scripts.interpreter.operators import python_value
from torchready.scripts.interpreter.run import AbstractRun, FunctionModel, MethodModel
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    BY_PLATFORM,
    GAP,
    IN_MAIN,
    MAX_ITEMS,
    MODULE_NAME,
    MODULE_NAME_IN_WORKER,
    NONE,
    SEVERAL,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    AtLeast,
    Const,
    DictValue,
    FunctionValue,
    ImportRef,
    Instance,
    ListValue,
    LoaderValue,
    PartialString,
    SuperProxy,
    flagged,
    key_of,
    known_text,
    lower_bound,
    string_of,
    truth,
    unknown,
)
from torchready.scripts.library.names import PROCESS

_PARTIAL = "functools.partial"
_STRING_METHODS = frozenset({"lower", "upper", "casefold", "strip", "startswith", "endswith", "find"})


def as_string(value: AbstractValue) -> AbstractValue:
    if isinstance(value, Const) and isinstance(value.value, (str, int)):
        return Const(str(value.value), value.flags)
    return value if isinstance(value, PartialString) else unknown(value.flags)


def update_dict(run: AbstractRun, dictionary: DictValue, update: AbstractValue) -> None:
    """Model `dictionary.update(update)`. An update with unknown keys may replace any entry."""
    if not isinstance(update, DictValue) or update.rest is not None:
        dictionary.rest = UNKNOWN
        for key in list(dictionary.entries):
            run.store(dictionary.entries, key, UNKNOWN)
    if isinstance(update, DictValue):
        for key, value in list(update.entries.items()):
            run.store(dictionary.entries, key, value)
        dictionary.nodes |= update.nodes


def call_method(run: AbstractRun, receiver: AbstractValue, name: str, call: AbstractCall) -> AbstractValue:
    if isinstance(receiver, DictValue):
        return _call_on_dict(run, receiver, name, call)
    if isinstance(receiver, ListValue):
        return _call_on_list(run, receiver, name, call)
    return _call_on_string(receiver, name, call)


def _call_on_string(receiver: AbstractValue, name: str, call: AbstractCall) -> AbstractValue:
    if name == "format" and (template := known_text(receiver)) is not None:
        return PartialString(template.partition("{")[0] + GAP)
    text = string_of(receiver)
    if text is None or name not in _STRING_METHODS:
        return unknown(receiver.flags)
    arguments = [python_value(argument) for argument in call.args]
    try:
        result = getattr(text, name)(*arguments)
        in_worker = getattr(MODULE_NAME_IN_WORKER, name)(*arguments)
    except TypeError:
        return unknown(receiver.flags)
    if receiver is MODULE_NAME and result != in_worker:
        return Const(result, IN_MAIN)
    return Const(result, receiver.flags)


def _call_on_dict(run: AbstractRun, dictionary: DictValue, name: str, call: AbstractCall) -> AbstractValue:
    if name in ("get", "pop", "setdefault") and (key := key_of(call.first)) is not None:
        value = dictionary.entries.get(key, dictionary.rest)
        if value is None:
            value = call.get("default", 1) or NONE
        if name == "pop":
            run.store(dictionary.entries, key, UNKNOWN)
        elif name == "setdefault":
            run.store(dictionary.entries, key, value)
        return value
    if name == "values":
        return ListValue(dictionary.values(), exact=False)
    if name == "items":
        return ListValue([ListValue([UNKNOWN, sample(dictionary.values())])], exact=False)
    if name == "copy":
        return _dict(run, AbstractCall(call.node, [dictionary]))
    if name == "update":
        _update_from_arguments(run, dictionary, call)
    elif name == "clear":
        update_dict(run, dictionary, UNKNOWN)
    return UNKNOWN


def _call_on_list(run: AbstractRun, sequence: ListValue, name: str, call: AbstractCall) -> AbstractValue:
    if name in ("index", "count", "copy"):
        return UNKNOWN
    sequence.exact = False
    if name in ("append", "add", "insert") and call.args and len(sequence.items) < MAX_ITEMS:
        item = call.args[-1]
        has_workers = isinstance(item, LoaderValue) or _is_made_by(item, PROCESS)
        # Lists are not restored after a branch, so only what is surely added may be blamed later.
        is_kept = has_workers or run.reachability == Reachability.CERTAIN
        sequence.items.append(item if is_kept else UNKNOWN)
    elif name in ("pop", "remove", "clear"):
        sequence.items = []
    return UNKNOWN


def _is_made_by(value: AbstractValue, maker: str) -> bool:
    return isinstance(value, Instance) and value.maker == maker


def _keywords_as_dict(call: AbstractCall) -> DictValue:
    keywords = DictValue(dict(call.keywords), UNKNOWN if call.more_keywords else None)
    keywords.nodes = dict(call.keyword_nodes)
    return keywords


def _update_from_arguments(run: AbstractRun, dictionary: DictValue, call: AbstractCall) -> None:
    for update in (*call.args, _keywords_as_dict(call)):
        update_dict(run, dictionary, update)


def _dict(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    dictionary = DictValue()
    _update_from_arguments(run, dictionary, call)
    return dictionary


def _iterate_arguments(run: AbstractRun, call: AbstractCall) -> list[AbstractValue]:
    """Iterate each positional argument, and return one item of each."""
    nodes = call.arg_nodes
    if len(nodes) != len(call.args):
        nodes = [call.node] * len(call.args)
    return [run.iterate(argument, node) for argument, node in zip(call.args, nodes, strict=True)]


def _collect(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return ListValue(_iterate_arguments(run, call)[:1], exact=False)


def _consume(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    _iterate_arguments(run, call)
    return UNKNOWN


def _wrap_without_starting(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return call.required("iterable", 0)


def _enumerate(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return ListValue([ListValue([UNKNOWN, *_iterate_arguments(run, call)[:1]])], exact=False)


def _zip(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return ListValue([ListValue(_iterate_arguments(run, call), exact=not call.more_args)], exact=False)


def _len(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return SEVERAL if _is_made_by(call.first, "os.sched_getaffinity") else UNKNOWN


def _int(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    value = call.first
    if isinstance(value, AtLeast):
        return value
    if not isinstance(value, Const) or not isinstance(value.value, (int, float, str)) or len(call.args) != 1:
        return unknown(value.flags)
    try:
        return Const(int(value.value), value.flags)
    except (ValueError, OverflowError):
        return unknown(value.flags)


def _bool(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    known, flags = truth(call.first), call.first.flags
    return unknown(flags) if known is None else Const(known, flags)


def _extreme(
    choose: Callable[[list[int]], int],
    quantifier: Callable[[Iterable[bool]], bool],
    run: AbstractRun,
    call: AbstractCall,
) -> AbstractValue:
    """Model `min` or `max`. The result has a lower bound if `all`, or `any`, of the values do."""
    values = call.args
    if len(values) == 1 and isinstance(call.first, ListValue) and call.first.exact:
        values = call.first.items
    if len(values) <= 1:
        return _consume(run, call)
    numbers = [value.value for value in values if isinstance(value, Const) and isinstance(value.value, int)]
    flags = max(value.flags for value in values)
    if len(numbers) == len(values):
        return Const(choose(numbers), flags)
    bound = lower_bound(values, quantifier)
    return unknown(flags) if bound is None else bound


def _super(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    function, receiver = run.frame.function, run.frame.receiver
    if function and function.owner and isinstance(receiver, Instance):
        return SuperProxy(receiver, function.owner)
    return UNKNOWN


def _getattr(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    owner, name = call.first, string_of(call.get("name", 1))
    if isinstance(owner, Instance) and name and name in owner.attributes:
        return owner.attributes[name]
    if isinstance(owner, ImportRef) and owner.name in ("os", "sys", "torch"):
        return unknown(BY_PLATFORM)
    return UNKNOWN


def _hasattr(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    is_torch = isinstance(call.first, ImportRef) and call.first.name == "torch"
    # Every release for which a triton is on record has `torch.compile`.
    if is_torch and string_of(call.get("name", 1)) == "compile" and run.context.triton:
        return Const(True)
    return unknown(_getattr(run, call).flags & BY_PLATFORM)


def _setattr(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    match call.args:
        case [Instance() as owner, key, value]:
            if name := string_of(key):
                run.store(owner.attributes, name, value)
            else:
                owner.fully_built = False
                update_dict(run, DictValue(owner.attributes), UNKNOWN)
    return NONE


def _vars(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    owner = call.first
    if isinstance(owner, Instance) and not owner.cls and owner.attributes:
        return DictValue(owner.attributes)
    return UNKNOWN


def _hide_names(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    """Model `exec` and `globals()`, after which the file's constants are only its defaults."""
    scope = run.scope.root
    if scope is run.globals:
        run.analysis.has_hidden_names = True
    for name, value in list(scope.items()):
        if isinstance(value, Const) and name != "__name__" and not value.flags:
            run.store(scope, name, flagged(value, BY_DEFAULT))
    return UNKNOWN


def _update_wrapper(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    wrapper = call.first
    if isinstance(wrapper, FunctionValue):
        wrapper.is_renamed = True
    return wrapper


def _partial(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    args = ListValue(call.args[1:], exact=not call.more_args)
    return Instance(_PARTIAL, held=[call.first, args, _keywords_as_dict(call)])


def _call_on_partial(run: AbstractRun, receiver: Instance, name: str, call: AbstractCall) -> AbstractValue:
    function, args, keywords = receiver.held
    if name != "__call__" or not isinstance(args, ListValue) or not isinstance(keywords, DictValue):
        return UNKNOWN
    combined = AbstractCall(call.node, args.items + call.args, keywords.entries | call.keywords)
    combined.keyword_nodes = keywords.nodes | call.keyword_nodes
    combined.more_args = call.more_args or not args.exact
    combined.more_keywords = call.more_keywords or keywords.rest is not None
    return run.invoke(function, combined)


FUNCTIONS: dict[str, FunctionModel] = {
    **dict.fromkeys(("dict", "easydict.EasyDict", "munch.Munch"), _dict),
    "dataclasses.field": lambda run, call: call.keywords.get("default", UNKNOWN),
    "enumerate": _enumerate,
    "zip": _zip,
    "next": lambda run, call: join_all(_iterate_arguments(run, call)[:1]),
    "int": _int,
    "bool": _bool,
    "str": lambda run, call: as_string(call.first),
    "min": partial(_extreme, min, all),
    "max": partial(_extreme, max, any),
    "super": _super,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": _setattr,
    "len": _len,
    "vars": _vars,
    _PARTIAL: _partial,
    "functools.update_wrapper": _update_wrapper,
    "collections.defaultdict": lambda run, call: Instance("collections.defaultdict", held=call.args[:1]),
    "itertools.repeat": lambda run, call: ListValue(call.args[:1], exact=False),
    **dict.fromkeys(("exec", "globals"), _hide_names),
    **dict.fromkeys(("iter", "list", "tuple", "set", "sorted", "itertools.cycle", "itertools.islice"), _collect),
    **dict.fromkeys(("sum", "any", "all", "map", "filter", "itertools.zip_longest"), _consume),
    **dict.fromkeys(("tqdm.tqdm", "rich.progress.track", "itertools.chain"), _wrap_without_starting),
    **dict.fromkeys(("print", "range", "isinstance", "type", "repr", "float"), lambda run, call: UNKNOWN),
}
METHODS: dict[str, MethodModel] = {_PARTIAL: _call_on_partial}
