"""A check's result as GitHub Actions annotations."""

from torchready.model.finding import Finding
from torchready.report.places import Locations, in_reading_order
from torchready.report.terminal import harmless

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}


def render_github(findings: list[Finding], locations: Locations) -> str:
    return "\n".join(_annotation(finding, locations) for finding in in_reading_order(findings))


def _annotation(finding: Finding, locations: Locations) -> str:
    properties: dict[str, object] = {"title": f"torchready ({finding.rule})"}
    if finding.location:
        location = locations.of(finding.location)
        properties.update(file=location.path, line=location.line, endLine=location.end_line)
        if location.line == location.end_line:
            properties.update(col=location.column, endColumn=location.end_column)
    parameters = ",".join(f"{key}={_escape_property(str(value))}" for key, value in properties.items())
    return f"::{_COMMANDS[finding.severity]} {parameters}::{_escape(finding.message)}"


def _escape(text: str) -> str:
    """Keep text from a file from starting a command of its own, by a line break or by the older `##[` form."""
    return harmless(text).replace("%", "%25").replace("##[", "# #[")


def _escape_property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")
