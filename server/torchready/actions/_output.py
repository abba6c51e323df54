"""Progress for a person to read while an action runs."""

import os
from typing import TextIO

from torchready.model.commands import EDITOR_VARIABLE, for_editor


def say(out: TextIO, text: str = "", end: str = "\n") -> None:
    """Print at once. In an editor, a marked command is replaced by the editor's own."""
    if os.environ.get(EDITOR_VARIABLE):
        text = for_editor(text)
    print(text, end=end, file=out, flush=True)
