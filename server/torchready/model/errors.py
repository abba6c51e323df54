"""The exceptions that reach the user."""

from typing import Literal


class UserError(Exception):
    """The tool cannot do its job. The message is one line that names the cause."""


class TorchreadyError(UserError):
    """A function of the Python API could not do its job. `reason` is "internal" for a bug in torchready."""

    def __init__(self, message: str, reason: Literal["failed", "internal"] = "failed") -> None:
        super().__init__(message)
        self.reason = reason


def describe_bug(error: Exception) -> str:
    return f"internal error: {error!r} (set TORCHREADY_DEBUG=1 to see where)"
