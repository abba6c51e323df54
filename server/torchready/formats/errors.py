"""The error that a reader raises for a file that it cannot read at all."""

from torchready.model.errors import UserError


class FormatError(UserError):
    """A file is not valid in its format, or is past a limit."""

    def __init__(self, subject: str, reason: str) -> None:
        super().__init__(f"{subject}: {reason}")
        self.reason = reason
        """What follows "it is", such as "not valid YAML"."""
