"""A check's result as GitHub Actions annotations."""

from torchready.model.finding import Finding
from torchready.report.places import Locations, in_reading_order
from torchready.report.terminal import harmless

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}


def render_github(findings: list[Finding], places: Locations) -> str:
    return "\n".join(_annotation(finding, places) for finding in in_reading_order(findings))


def _annotation(finding: Finding, places: Locations) -> str:
    properties: dict[str, object] = {"title": f"torchready ({finding.rule})"}
    if finding.location:
        place = places.of(finding.location)
        properties |= {"file": place.path, "line": place.line, "endLine": place.end_line}
        properties |= {"col": place.column, "endColumn": place.end_column} if place.line == place.end_line else {}
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{_COMMANDS[finding.severity]} {listed}::{_escaped(finding.message)}"


def _escaped(text: str) -> str:
    """A line break would let text from a file start a command of its own, and so would the older `##[` form."""
    return harmless(text).replace("%", "%25").replace("##[", "# #[")
