"""Command-line parsers. An option has its default, flagged as one that the user can change."""

import ast
from collections.abc import Sequence

from torchready.scripts.interpreter.joining import join
from torchready.scripts.interpreter.run import AbstractRun, ControlFlow, FunctionModel, MethodModel
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    NONE,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    Const,
    DictValue,
    FunctionValue,
    ImportRef,
    Instance,
    ListValue,
    flagged,
    is_none,
    string_of,
    truth,
)
from torchready.scripts.library.builtin import update_dict
from torchready.scripts.syntax import keyword_value, last_name

_PARSER = "argparse.ArgumentParser"
_NAMESPACE = "argparse.Namespace"
_SAME_PARSER = frozenset({"add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser"})
_COMMAND_DECORATORS = frozenset({"command", "group", "option", "argument"})
_SWITCH_DEFAULTS: dict[str | None, AbstractValue] = {"store_true": Const(False), "store_false": Const(True)}


def command_options(run: AbstractRun, decorators: Sequence[ast.expr]) -> dict[str, AbstractValue] | None:
    """Return the defaults that click's decorators give a function, or None if it is no command."""
    if not any(last_name(decorator) in _COMMAND_DECORATORS for decorator in decorators):
        return None
    defaults = DictValue()
    for decorator in decorators:
        if not isinstance(decorator, ast.Call) or last_name(decorator) != "option":
            continue
        if default := keyword_value(decorator, "default"):
            keywords = {"default": run.evaluate(default)}
            flags = [run.evaluate(argument) for argument in decorator.args]
            _add_argument(run, defaults, AbstractCall(decorator, flags, keywords))
    return _as_options(defaults)


def _as_options(defaults: DictValue) -> dict[str, AbstractValue]:
    return {name: flagged(value, BY_DEFAULT) for name, value in defaults.entries.items()}


def _call_on_parser(run: AbstractRun, parser: Instance, name: str, call: AbstractCall) -> AbstractValue:
    # A parser holds one dictionary: the defaults so far.
    defaults = parser.held[0]
    if not isinstance(defaults, DictValue):
        return UNKNOWN
    if name in _SAME_PARSER:
        return parser
    if name == "parse_args":
        return _parse(defaults, call)
    if name == "parse_known_args":
        return ListValue([_parse(defaults, call), UNKNOWN])
    if name == "add_argument":
        _add_argument(run, defaults, call)
    elif name == "set_defaults":
        update_dict(run, defaults, DictValue(call.keywords, UNKNOWN if call.more_keywords else None))
    elif name == "error":
        run.flow = ControlFlow.RAISE
    return UNKNOWN


def _parse(defaults: DictValue, call: AbstractCall) -> Instance:
    options, words = Instance(_NAMESPACE), call.given("args", 0)
    # Words that the script passes itself may override any default.
    if not (isinstance(words, ListValue) and words.items):
        options.attributes = _as_options(defaults)
    return options


def _add_argument(run: AbstractRun, defaults: DictValue, call: AbstractCall) -> None:
    flags = [flag for flag in map(string_of, call.args) if flag]
    if not flags:
        return
    main_flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
    name = string_of(call.get("dest")) or main_flag.lstrip("-").replace("-", "_")
    default = _default_of(run, call, is_positional=not main_flag.startswith("-"))
    if name in defaults.entries:
        default = join(defaults.entries[name], default)
    run.store(defaults.entries, name, default)


def _default_of(run: AbstractRun, call: AbstractCall, *, is_positional: bool) -> AbstractValue:
    if truth(call.get("required")):
        return UNKNOWN
    default = call.get("default")
    if default is None:
        default = _SWITCH_DEFAULTS.get(string_of(call.get("action")))
    if default is None:
        return UNKNOWN if is_positional else NONE
    # argparse converts a default that is a string.
    converter = call.get("type")
    if converter is None or string_of(default) is None:
        return default
    if isinstance(converter, ImportRef) and converter.name in ("int", "str"):
        return run.invoke(converter, AbstractCall(call.node, [default]))
    return UNKNOWN


def _namespace(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    namespace = Instance(_NAMESPACE)
    namespace.attributes = dict(call.keywords)
    return namespace


def _run_command(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    """Model Fire and Typer, which call a function and make options of its parameters."""
    command = call.first
    if isinstance(command, FunctionValue):
        defaults = {name: flagged(value, BY_DEFAULT) for name, value in command.defaults.items() if not is_none(value)}
        options = AbstractCall(call.node, [], defaults)
        options.more_keywords = True
        run.invoke(command, options)
    return UNKNOWN


FUNCTIONS: dict[str, FunctionModel] = {
    _PARSER: lambda run, call: Instance(_PARSER, held=[DictValue()]),
    **dict.fromkeys((_NAMESPACE, "types.SimpleNamespace"), _namespace),
    **dict.fromkeys(("fire.Fire", "typer.run", "tyro.cli", "absl.app.run"), _run_command),
}
METHODS: dict[str, MethodModel] = {_PARSER: _call_on_parser}
