"""What `explain --error` answers."""

from typing import NamedTuple

from torchready.model.finding import Finding
from torchready.model.machine import System


class ErrorDiagnosis(NamedTuple):
    """The cause of an error, and what to do about it."""

    name: str
    cause: str
    next_step: str
    source: str
    confirmation: Finding | None = None
    """What a check of this project finds, where that is the same fault."""
    other_system: System | None = None
    """The system that the error came from, where that cannot be this machine's."""
    later_exception: str | None = None
    """Where only a warning was recognised, the exception that the text ends with."""
