"""Commands as a user would type them. The exact ones, with their work folder and scripts, are for `--verbose`."""

import logging
import os
from collections.abc import Sequence
from typing import TextIO

from torchready.actions._output import say
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.programs import command_line

_log = logging.getLogger(__name__)


def install_line(installer: str, request: InstallRequest, requirements: Sequence[str], *flags: str) -> str:
    """Return the pip or uv command that takes these requirements from the request's sources."""
    words = ["pip", "install"] if installer == "pip" else [installer, "pip", "install"]
    for text in requirements:
        words += text.split(" ", 1) if text.startswith("-e ") else [text]
    words += flags
    if request.index_url:
        words += ["--index-url", request.index_url]
    if request.has_option("no-index"):
        words.append("--no-index")
    for address in request.extra_index_urls:
        words += ["--extra-index-url", address]
    for address in (*request.find_links, *request.mirror_links):
        words += ["-f", address]
    return command_line(words)


def short_line(command: Sequence[str]) -> str:
    """Return a command line with only the name of its program, as in "uv lock"."""
    return command_line([os.path.basename(command[0]).removesuffix(".exe"), *command[1:]])


def log_exact(command: Sequence[str]) -> None:
    _log.debug("the exact command is %s", command_line(command))


def announce(out: TextIO, shown: str, command: Sequence[str]) -> None:
    """Say that a command starts."""
    say(out, f"> {shown}")
    log_exact(command)
