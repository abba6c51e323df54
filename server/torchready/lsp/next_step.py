"""The status's next step as data, so that a client can offer it as a button."""

from collections.abc import Callable

from lsprotocol import types

from torchready.model.commands import advised_action
from torchready.model.finding import Finding


def next_action(
    step: str, problem: Finding | None, locate: Callable[[Finding], types.Location]
) -> dict[str, object] | None:
    """Return the command that a step advises, else where to look at the worst problem. None if there is neither."""
    if action := advised_action(step):
        return {"action": action}
    if problem is None:
        return None
    if problem.location is None or problem.topic == "machine":
        return {"action": "report"}
    location = locate(problem)
    start = location.range.start
    return {"action": "show-line", "uri": location.uri, "line": start.line, "character": start.character}
