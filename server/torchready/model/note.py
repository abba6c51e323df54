"""One line of a readiness report, with what to do about it."""

from typing import Literal, NamedTuple

Verdict = Literal["ok", "problem", "note", "unknown", "-"]
"""How a part of the set-up stands. "-" is for a part that is absent or plays no role."""


class Note(NamedTuple):
    """One row of what `doctor` prints, such as the GPU's."""

    label: str
    verdict: Verdict
    text: str
    advice: str = ""
    command: str = ""
    """A command for the user's shell that follows the advice."""
