"""Why a route does not count on this machine."""

from typing import NamedTuple

from torchready.model.finding import Advice


class Downgrade(NamedTuple):
    """Why a route's faults do not fail the check on this machine, and what is shown in their place."""

    reason: str
    """A clause for `--verbose`, such as "it is meant for other machines"."""
    advice: Advice | None = None
    """The faults become `info` and get this advice. With None they are hidden, as for a README's other commands."""
    file_is_used: bool = False
    """The file is still installed, after torch has come from elsewhere, so a fault in its own lines still fails."""
    install_uses_route: bool = False
    """`torchready install` takes the route all the same."""
    unjudged_instructions: str | None = None
    """The path of the document that says how to get torch first, where what it says could not be judged."""
    is_second_best: bool = False
    """A file of its series is better here, as `-rocm72` is than `-rocm63`, so it ranks lower even if it fits."""
