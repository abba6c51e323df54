"""Command-line parsers: an option has its default, marked as one that the user can change."""

import ast
from collections.abc import Callable, Sequence

from torchready.scripts.interpreter.joining import join
from torchready.scripts.interpreter.run import Flow, Run
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    NONE,
    UNKNOWN,
    Call,
    Const,
    Function,
    Instance,
    Items,
    Ref,
    Table,
    Value,
    flagged,
    is_none,
    string_of,
    truth,
)
from torchready.scripts.library.builtin import update_table
from torchready.scripts.syntax import last_name

_PARSER = "argparse.ArgumentParser"
_SAME_PARSER = frozenset({"add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser"})
_COMMAND_DECORATORS = frozenset({"command", "group", "option", "argument"})
_SWITCHES = {"store_true": Const(False), "store_false": Const(True)}


def _call_on_parser(run: Run, parser: Instance, name: str, call: Call) -> Value:
    """The parser's `held` is one table: the defaults so far."""
    defaults = parser.held[0]
    if not isinstance(defaults, Table):
        return UNKNOWN
    if name in _SAME_PARSER:
        return parser
    if name == "add_argument":
        _add_argument(run, defaults, call)
    elif name == "set_defaults":
        update_table(run, defaults, Table(call.keywords, UNKNOWN if call.more_keywords else None))
    elif name == "error":
        run.flow = Flow.RAISE
    elif name in ("parse_args", "parse_known_args"):
        options = Instance("argparse.Namespace")
        words = call.given("args", 0)
        if not (isinstance(words, Items) and words.items):
            options.attributes = {key: flagged(value, BY_DEFAULT) for key, value in defaults.entries.items()}
        return options if name == "parse_args" else Items([options, UNKNOWN])
    return UNKNOWN


def _add_argument(run: Run, defaults: Table, call: Call) -> None:
    flags = [flag for flag in map(string_of, call.args) if flag]
    if not flags:
        return
    longest = next((flag for flag in flags if flag.startswith("--")), flags[0])
    name = string_of(call.get("dest")) or longest.lstrip("-").replace("-", "_")
    default = call.get("default") or _SWITCHES.get(string_of(call.get("action")) or "")
    if truth(call.get("required")) or (default is None and not longest.startswith("-")):
        default = UNKNOWN
    elif string_of(default) is not None and (convert := call.get("type")) and default:
        is_known = isinstance(convert, Ref) and convert.name in ("int", "str")
        default = run.invoke(convert, Call(call.node, [default])) if is_known else UNKNOWN
    earlier = defaults.entries.get(name)
    run.store(defaults.entries, name, join(earlier, default or NONE) if earlier else default or NONE)


def command_options(run: Run, decorators: Sequence[ast.expr]) -> dict[str, Value] | None:
    """The defaults that click's decorators give a function. None when it is no command."""
    if not any(last_name(decorator) in _COMMAND_DECORATORS for decorator in decorators):
        return None
    defaults = Table()
    for decorator in decorators:
        if isinstance(decorator, ast.Call) and last_name(decorator) == "option":
            keywords = {word.arg: run.evaluate(word.value) for word in decorator.keywords if word.arg == "default"}
            if keywords:
                _add_argument(run, defaults, Call(decorator, list(map(run.evaluate, decorator.args)), keywords))
    return {name: flagged(value, BY_DEFAULT) for name, value in defaults.entries.items()}


def _namespace(run: Run, call: Call) -> Value:
    namespace = Instance("argparse.Namespace")
    namespace.attributes = dict(call.keywords)
    return namespace


def _run_command(run: Run, call: Call) -> Value:
    """Fire and Typer call a function, and make options of its parameters."""
    command = call.args[0] if call.args else None
    if isinstance(command, Function):
        defaults = {name: flagged(value, BY_DEFAULT) for name, value in command.defaults.items() if not is_none(value)}
        options = Call(call.node, [], defaults)
        options.more_keywords = True
        run.invoke(command, options)
    return UNKNOWN


FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {
    _PARSER: lambda run, call: Instance(_PARSER, held=[Table()]),
    **dict.fromkeys(("argparse.Namespace", "types.SimpleNamespace"), _namespace),
    **dict.fromkeys(("fire.Fire", "typer.run", "tyro.cli", "absl.app.run"), _run_command),
}
METHODS = {_PARSER: _call_on_parser}
