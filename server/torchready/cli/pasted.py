"""Text that the user pasted into a file or a pipe."""

import os
import re
import sys
from pathlib import Path
from typing import BinaryIO

from torchready.model.encoding import decode, legible
from torchready.model.errors import UserError
from torchready.project.files import Unreadable
from torchready.system.fs import LARGEST_FILE, read_file

# Colours and cursor moves (CSI), titles and links (OSC), and the choice of character set that `tput sgr0` prints.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])|[\x0e\x0f]")


def read_pasted(path: str) -> str:
    try:
        text = _TERMINAL_CODE.sub("", legible(decode(path, _read(path)).text))
    except (Unreadable, UnicodeDecodeError, OSError) as error:
        is_text = " " in path and not os.path.exists(path)
        hint = "; name a file, or give - and pipe the text in" if is_text else ""
        raise UserError(f"{source_name(path)}: {error}{hint}") from error
    if not text.strip():
        raise UserError(f"{source_name(path)}: it is empty")
    return text


def _read(path: str) -> bytes:
    if path == "-":
        if sys.stdin is None:
            raise Unreadable("it is closed")
        return _within_limit(sys.stdin.buffer)
    # As a shell makes for <(command).
    if Path(path).is_fifo():
        with open(path, "rb") as pipe:
            return _within_limit(pipe)
    return read_file(path)


def _within_limit(stream: BinaryIO) -> bytes:
    if len(data := stream.read(LARGEST_FILE + 1)) > LARGEST_FILE:
        raise Unreadable(f"it is larger than {LARGEST_FILE // 1_000_000} MB")
    return data


def source_name(path: str) -> str:
    return "standard input" if path == "-" else path
