"""Finding and running other programs, with no shell between and no secret in what is shown."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TextIO
from urllib.parse import quote, unquote

from torchready.actions._interpreter import cannot_start
from torchready.actions._output import say
from torchready.actions.transaction.install_request import VARIABLE
from torchready.model.errors import UserError
from torchready.model.urls import redacted

_MEGABYTE = 1_000_000
_NEARLY_FULL = 100 * _MEGABYTE
_SHORTEST_SECRET = 4
"""Hiding a shorter value, such as a version's `12`, would garble every line."""
_SPECIAL_ON_WINDOWS = frozenset(" <>|&^(),;")


class InstallerFailure(UserError):
    """An installer has ended with an error, which it has printed."""


class CapturedOutput(NamedTuple):
    """What a program printed, and how it ended."""

    status: int
    stdout: str
    stderr: str
    """On one line, and without credentials."""


def find_program(name: str, folders: Iterable[str]) -> str | None:
    """Look for a program in these folders alone. On Windows, `shutil.which` looks in the current folder first."""
    file_name = f"{name}.exe" if os.name == "nt" else name
    for folder in folders:
        path = f"{folder}/{file_name}"
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return None


def work_folder_variables(temporary_folder: str) -> dict[str, str]:
    """Return the variables that keep all that an installer writes in the work folder."""
    # The system's own temporary folder is often too small for a wheel of torch.
    variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary_folder)
    # With this set, pip compiles the staged modules into that other folder, and lists the results in RECORD.
    return variables | {"PYTHONPYCACHEPREFIX": ""}


def command_line(command: Sequence[str]) -> str:
    """Format a command for a person to read and paste."""
    words = [redacted(word) for word in command]
    if sys.platform == "win32":
        return " ".join(word if _SPECIAL_ON_WINDOWS.isdisjoint(word) else f'"{word}"' for word in words)
    return shlex.join(words)


def run(
    command: Sequence[str],
    environ: Mapping[str, str],
    out: TextIO,
    *,
    folder: str | None = None,
    inherited_descriptors: Sequence[int] = (),
    secrets: Mapping[str, str] = {},
) -> int:
    """Run a program, show its output, and return its exit status.

    `secrets` maps text that must not be shown to what stands for it. Descriptors are inherited on POSIX alone.
    """
    # Only on a terminal does an installer draw a progress bar, but there its output cannot be filtered.
    writes_directly = out.isatty() and not secrets
    out.flush()
    # By default an empty working folder: `python -m venv` would run a venv.py of the project's.
    with tempfile.TemporaryDirectory(prefix="torchready-", ignore_cleanup_errors=True) as empty_folder:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder or empty_folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=out if writes_directly else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=inherited_descriptors if os.name == "posix" else (),
            )
        except OSError as error:
            raise cannot_start(command[0], error) from error
        with process:
            try:
                if process.stdout:
                    for line in process.stdout:
                        say(out, "  " + _conceal(line.decode("utf-8", "replace").rstrip(), secrets))
                return process.wait()
            finally:
                process.kill()
                process.wait()


def capture(command: Sequence[str], environ: Mapping[str, str], folder: str | None) -> CapturedOutput:
    """Run a program that is only asked something, and show nothing."""
    try:
        process = subprocess.run(command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise cannot_start(command[0], error) from error
    stdout = process.stdout.decode("utf-8", "replace").strip()
    stderr = process.stderr.decode("utf-8", "replace").strip()
    return CapturedOutput(process.returncode, stdout, " ".join(redacted(stderr).split()))


def _conceal(line: str, secrets: Mapping[str, str]) -> str:
    if secrets:
        longest_first = sorted(secrets, key=len, reverse=True)
        line = re.sub("|".join(map(re.escape, longest_first)), lambda match: secrets[match[0]], line)
    return redacted(line)


def secrets_in(texts: Sequence[str], environ: Mapping[str, str]) -> dict[str, str]:
    """Map each secret that an installer might print to what is shown in its place.

    Secrets are the values of the `${VARIABLES}` in `texts`, and the addresses with credentials there or in `environ`.
    """
    configured = [value for name, value in environ.items() if name.startswith(("PIP_", "UV_"))]
    words = [word for text in (*texts, *configured) for word in text.split()]
    secrets = {word: redacted(word) for word in words if redacted(word) != word}
    for text in texts:
        for variable in VARIABLE.finditer(text):
            secrets |= dict.fromkeys(_spellings(environ.get(variable[1], "")), variable[0])
    return secrets


def _spellings(secret: str) -> list[str]:
    """Return the forms in which an installer prints a value: without an address's password, or with other escapes."""
    without_password = re.sub("^.*@", "", secret) if "://" in secret else secret
    forms = (secret, without_password, quote(secret), quote(secret, safe=""), unquote(secret))
    return [form for form in forms if len(form) >= _SHORTEST_SECRET]


def installer_failure(program: str, task: str, status: int, folder: str) -> InstallerFailure:
    advice = "Its message above gives the reason."
    if is_nearly_full(folder):
        free_megabytes = shutil.disk_usage(folder).free // _MEGABYTE
        advice = f"Only {free_megabytes} MB are free on that disk; make room and try again."
    return InstallerFailure(f"{program} could not {task} (exit status {status}), so nothing was changed. {advice}")


def is_nearly_full(folder: str) -> bool:
    return shutil.disk_usage(folder).free < _NEARLY_FULL
