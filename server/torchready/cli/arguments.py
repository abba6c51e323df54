"""The commands and their flags."""

from argparse import SUPPRESS, ArgumentParser, HelpFormatter, Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from torchready import __version__
from torchready.model.errors import UserError


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # With a width given, argparse does not import shutil to ask for the terminal's.
        super().__init__(**{**settings, "formatter_class": lambda prog: HelpFormatter(prog, width=100)})

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


def _verbose(parser: ArgumentParser) -> None:
    summary = "also print what was detected, and why each install file is or is not used (on stderr)"
    parser.add_argument("--verbose", action="store_true", default=SUPPRESS, help=summary)


def _format(parser: ArgumentParser, *others: str) -> None:
    summary = "json prints one document for programs, which `torchready schema` describes"
    parser.add_argument("--format", choices=("text", "json", *others), default=SUPPRESS, help=summary)


def _machine_flags(parser: ArgumentParser) -> None:
    def add(flag: str, value: str, summary: str, action: str = "store") -> None:
        parser.add_argument(flag, metavar=value, default=SUPPRESS, help=summary, action=action)

    add(
        "--machine",
        "FILE",
        "check for the computer that this file describes (see `torchready machine`); may be repeated",
        "append",
    )
    add("--env", "DIR", "the project's environment: a venv or conda folder, or a Python executable")
    add("--gpu", "NAME", 'check as if the machine had this GPU, such as "RTX 5090"')
    add("--driver", "VERSION", "check as if it had this NVIDIA driver, such as 575")
    add("--os", "SYSTEM", "check as if it ran windows, linux, wsl or macos, or one such as linux-aarch64")
    add("--python", "VERSION", "check as if the project used this Python, such as 3.12")


def _project(parser: ArgumentParser, *other_formats: str) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: the current folder)")
    _machine_flags(parser)
    _format(parser, *other_formats)


def _check(parser: ArgumentParser) -> None:
    _project(parser, "github", "sarif")
    parser.add_argument("--watch", action="store_true", help="report again whenever something changes")
    summary = "first ask the package index about packages that torchready does not know (the answers are kept)"
    parser.add_argument("--online", action="store_true", help=summary)


def _fix(parser: ArgumentParser) -> None:
    _project(parser)
    parser.add_argument("--diff", action="store_true", help="show the edits and write nothing")
    parser.add_argument(
        "--change-versions", action="store_true", help="also allow fixes that change which version is installed"
    )


def _install(parser: ArgumentParser) -> None:
    _project(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the plan and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="go ahead without asking")
    parser.add_argument("--torch-only", action="store_true", help="leave out the project's other requirements")


def _suggest(parser: ArgumentParser) -> None:
    summary = "such as torchvision, torch==2.5.1 or flash-attn (default: torch)"
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=summary)
    summary = "pip, uv or poetry (default: pip, or uv where it made the environment)"
    parser.add_argument("--installer", metavar="NAME", type=str.lower, help=summary)
    _machine_flags(parser)
    _format(parser)


def _doctor(parser: ArgumentParser) -> None:
    _project(parser)
    parser.add_argument(
        "--build", action="store_true", help="check what compiling torch from source needs, and print the steps"
    )


def _machine(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="pasted",
        metavar="FILE",
        help="describe another machine from its nvidia-smi or collect_env output; - for stdin",
    )
    _machine_flags(parser)
    _format(parser)


def _explain(parser: ArgumentParser) -> None:
    parser.add_argument(
        "rule", nargs="?", metavar="RULE", help="such as cpu-only-build; without one, all rules are listed"
    )
    parser.add_argument("--error", metavar="FILE", help="a file with a traceback or pip's output, or - for stdin")
    _machine_flags(parser)
    _format(parser)


def _matrix(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    show = actions.add_parser("show", help="list the builds of torch that work on this machine")
    _machine_flags(show)
    _format(show)
    _verbose(show)
    update = actions.add_parser("update", help="update the list of builds from PyTorch's index and your package index")
    update.add_argument("--into", metavar="DIR", help="for maintainers: rewrite this shared-matrix folder instead")
    _format(update)
    _verbose(update)
    update.set_defaults(command="matrix_update")


def _schema(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", metavar="KIND", help="only one kind of document, such as check")


def _server(parser: ArgumentParser) -> None:
    # Many editors pass this to every language server.
    parser.add_argument("--stdio", action="store_true", help=SUPPRESS)


_COMMANDS: Mapping[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "check": ("find problems in the project's files and packages, or in a command from stdin (-)", _check),
    "fix": ("edit the project's files to fix the warnings and errors", _fix),
    "install": ("install a torch that works on this machine, then test it", _install),
    "suggest": ("print the commands that install packages on this machine", _suggest),
    "verify": ("test the installed torch on the GPU", _project),
    "doctor": ("show the GPU, driver, Python and torch, and what to do next", _doctor),
    "machine": ("print this machine's details, in the form that --machine reads", _machine),
    "explain": ("explain a rule, or the cause of an error message", _explain),
    "matrix": ("list the builds of torch that work here, or update that list", _matrix),
    "schema": ("print the JSON Schema of what --format json prints", _schema),
    "server": ("run the language server, for editors", _server),
}


def parse_arguments(arguments: Sequence[str]) -> Namespace:
    parser = _Parser(
        prog="torchready",
        description="Checks that a project's PyTorch will use this machine's GPU, and fixes it if not.",
        epilog="With no command it runs `doctor`. Exit codes: 0 no problems, 1 problems found, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=f"torchready {__version__}")
    _machine_flags(parser)
    _format(parser)
    _verbose(parser)
    parser.set_defaults(format="text")
    parser.set_defaults(
        command="doctor", paths=[], machine=None, env=None, gpu=None, driver=None, build=False, verbose=False
    )
    parser.set_defaults(os=None, python=None)
    # This is no flag. `install` and `verify` set it once they have chosen an environment.
    parser.set_defaults(only_top=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in _possible_commands(arguments):
        summary, add_flags = _COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(command=name)
        add_flags(command)
        _verbose(command)
    return parser.parse_args(arguments)


def asks_for_json(arguments: Sequence[str]) -> bool:
    """Tell whether there is a `--format json` among arguments that may have any other fault."""
    parser = _Parser(add_help=False)
    parser.add_argument("--format", nargs="?")
    return bool(parser.parse_known_args(arguments)[0].format == "json")


def _possible_commands(arguments: Sequence[str]) -> Sequence[str]:
    # Building every command's parser would cost more than a small check.
    if arguments and arguments[0] in _COMMANDS:
        return arguments[:1]
    return list(_COMMANDS)
