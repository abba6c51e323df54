"""Runs another program and shows its output, with no shell between."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO
from urllib.parse import quote, unquote

from torchready.actions._interpreter import cannot_start
from torchready.actions._output import say
from torchready.actions.transaction.install_request import VARIABLE
from torchready.model.errors import UserError
from torchready.model.urls import redacted

_MEGABYTE = 1_000_000
_SHORTEST_SECRET = 4
"""Hiding a shorter value, such as a version's `12`, would garble every line."""


def command_line(command: Sequence[str]) -> str:
    """For a person to read and paste."""
    words = [redacted(word) for word in command]
    if sys.platform == "win32":
        return " ".join(f'"{word}"' if set(word) & set(" <>|&^(),;") else word for word in words)
    return shlex.join(words)


def run(
    command: Sequence[str],
    environ: Mapping[str, str],
    out: TextIO,
    *,
    folder: str | None = None,
    held: Sequence[int] = (),
    secrets: Mapping[str, str] | None = None,
) -> int:
    """Return its exit status. On POSIX it inherits the descriptors in `held`.

    `secrets` maps text that must not be shown to what stands for it.
    """
    # Only on a terminal does an installer draw a progress bar, but there its output cannot be filtered.
    direct = out.isatty() and not secrets
    out.flush()
    # By default an empty working folder: `python -m venv` would run a venv.py of the project's.
    with tempfile.TemporaryDirectory(prefix="torchready-", ignore_cleanup_errors=True) as empty:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder or empty,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=out if direct else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=held if os.name == "posix" else (),
            )
        except OSError as error:
            raise cannot_start(command[0], error) from error
        with process:
            try:
                for line in process.stdout or ():
                    say(out, "  " + _concealed(line.decode("utf-8", "replace").rstrip(), secrets or {}))
                return process.wait()
            finally:
                process.kill()
                process.wait()


def _concealed(line: str, secrets: Mapping[str, str]) -> str:
    if secrets:
        longest_first = sorted(secrets, key=len, reverse=True)
        line = re.sub("|".join(map(re.escape, longest_first)), lambda found: secrets[found[0]], line)
    return redacted(line)


def secrets_in(texts: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """The values of the `${VARIABLES}` in `texts`, and the addresses with credentials there or in `environ`."""
    texts = list(texts)
    configured = [value for name, value in environ.items() if name.startswith(("PIP_", "UV_"))]
    words = [word for text in (*texts, *configured) for word in text.split()]
    secrets = {word: redacted(word) for word in words if redacted(word) != word}
    for variable in (found for text in texts for found in VARIABLE.finditer(text)):
        value = environ.get(variable[1], "")
        # Installers print an address with its password left out, and with other escapes.
        without_password = re.sub("^.*@", "", value) if "://" in value else value
        for form in (value, without_password, quote(value), quote(value, safe=""), unquote(value)):
            if len(form) >= _SHORTEST_SECRET:
                secrets[form] = variable[0]
    return secrets


def answer_of(command: Sequence[str], environ: Mapping[str, str], folder: str | None) -> tuple[int, str, str]:
    """The exit status, the output and the redacted errors, on one line, of a program that is only asked something."""
    try:
        done = subprocess.run(command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise cannot_start(command[0], error) from error
    output, errors = (stream.decode("utf-8", "replace").strip() for stream in (done.stdout, done.stderr))
    return done.returncode, output, " ".join(redacted(errors).split())


def failure(program: str, task: str, status: int, folder: str) -> UserError:
    advice = "Its message above gives the reason."
    if is_nearly_full(folder):
        advice = (
            f"Only {shutil.disk_usage(folder).free // _MEGABYTE} MB are free on that disk; make room and try again."
        )
    return UserError(f"{program} could not {task} (exit status {status}), so nothing was changed. {advice}")


def is_nearly_full(folder: str) -> bool:
    return shutil.disk_usage(folder).free < 100 * _MEGABYTE
