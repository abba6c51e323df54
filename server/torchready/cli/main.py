"""The entry point. Each command is a module that is imported only when it runs."""

import errno
import gc
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from torchready.cli.arguments import asks_for_json, parse_arguments
from torchready.model.commands import EDITOR_VARIABLE, for_editor
from torchready.model.errors import TorchreadyError, UserError, describe_bug
from torchready.report.terminal import harmless

_COULD_NOT_RUN = 2
_INTERRUPTED = 130


def run() -> NoReturn:
    """Run the installed `torchready` command."""
    code = main()
    if sys.argv[1:2] == ["check"]:
        # A check leaves nothing to clean up, and taking its modules apart would only make the caller wait.
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
    # Python would collect the garbage once more as it exits.
    gc.freeze()
    sys.exit(code)


def main(arguments: Sequence[str] | None = None) -> int:
    _configure_streams()
    if arguments is None:
        arguments = sys.argv[1:]
    try:
        code = _run_command(parse_arguments(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        # That is how watching ends.
        if "--watch" not in arguments:
            _tell_program(arguments, "interrupted", harmless(str(interrupt)) or "interrupted")
        return _INTERRUPTED
    except OSError as error:
        return _stop_writing() if _is_closed_pipe(error) else _fail(arguments, str(error))
    except TorchreadyError as error:
        return _fail(arguments, str(error), error.reason)
    except UserError as error:
        return _fail(arguments, str(error))
    except Exception as error:
        if os.environ.get("TORCHREADY_DEBUG"):
            raise
        return _fail(arguments, describe_bug(error), "internal")
    return code


def _configure_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, io.TextIOWrapper):
            continue
        # A pipe on Windows is cp1252, and a path can hold any character.
        stream.reconfigure(errors="backslashreplace")
        if os.environ.get(EDITOR_VARIABLE):
            # The editor shows progress as it comes.
            stream.reconfigure(line_buffering=True)


def _run_command(options: Namespace) -> int:
    if _is_read_by_programs(options) and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    command = import_module(f"torchready.cli.{options.command}")
    if not options.verbose:
        return int(command.run(options))
    from torchready.cli.verbose import verbose_logging

    with verbose_logging():
        return int(command.run(options))


def _is_read_by_programs(options: Namespace) -> bool:
    return options.command == "machine" or getattr(options, "diff", False) or options.format == "github"


def _is_closed_pipe(error: OSError) -> bool:
    on_windows = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or on_windows


def _stop_writing() -> int:
    # Python would complain of the closed pipe again as it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return _COULD_NOT_RUN


def _fail(arguments: Sequence[str], message: str, reason: str = "failed") -> int:
    if os.environ.get(EDITOR_VARIABLE):
        message = for_editor(message)
    print(f"torchready: {harmless(message)}", file=sys.stderr)
    _tell_program(arguments, reason, harmless(message))
    return _COULD_NOT_RUN


def _tell_program(arguments: Sequence[str], reason: str, message: str) -> None:
    """Print the error document, if JSON was asked for."""
    if not asks_for_json(arguments):
        return
    from torchready.report.documents import render_document

    # On one line, as the reports of `check --watch` are. It may be standard output itself that failed.
    with suppress(OSError):
        print(render_document("error", {"error": {"reason": reason, "message": message}}, indent=None), flush=True)
