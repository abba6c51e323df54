"""The marks by which a message names one of torchready's commands.

A message writes a command between backticks, as in "Run `torchready doctor --build`". That holds for the matrix's
texts and for stored results too. Only the mark has a meaning to code; the sentence around it has none.
"""

import re

_MARK = r"`torchready ([^`]+)`"


def commands_in(message: str) -> list[str]:
    """Return the commands that a message marks, such as "install" and "doctor --build"."""
    return re.findall(_MARK, message)
