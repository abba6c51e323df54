"""In an editor that has commands of its own, messages name those, since `torchready` is not on its user's PATH."""

import io
from typing import TextIO

from torchready.model.commands import EDITOR_VARIABLE as EDITOR_VARIABLE
from torchready.model.commands import for_editor as for_editor


class EditorStream(io.TextIOWrapper):
    """Standard output or error of a command that an editor runs."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        super().write(for_editor(text))
        return len(text)
