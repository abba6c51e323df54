"""A check's result as SARIF 2.1.0, for code scanning."""

import json
from urllib.parse import quote

from torchready import __version__
from torchready.model.finding import Finding
from torchready.model.urls import redacted
from torchready.report.places import Locations, in_reading_order
from torchready.rules.registry import RULES
from torchready.session.session import Session

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def render_sarif(session: Session, findings: list[Finding], places: Locations) -> str:
    names = sorted({finding.rule for finding in findings})
    rules = [
        {
            "id": name,
            "shortDescription": {"text": RULES[name].summary},
            "fullDescription": {"text": RULES[name].summary},
            "help": {"text": RULES[name].documentation},
        }
        for name in names
    ]
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": names.index(finding.rule),
            "level": _LEVELS[finding.severity],
            "message": {
                "text": redacted(finding.message)
                .replace("{", "{{")
                .replace("}", "}}")
                .replace("[", "\\[")
                .replace("]", "\\]")
            },
            "locations": [{"physicalLocation": _location(finding, session, places)}],
        }
        for finding in in_reading_order(findings)
    ]
    driver = {"name": "torchready", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1)


def _location(finding: Finding, session: Session, places: Locations) -> dict[str, object]:
    """Code scanning drops a result that has no place, so one about the environment stands on its pin or folder."""
    if finding.span is None:
        return {"artifactLocation": {"uri": _uri(places.shown(session.folder))}}
    place = places.of(finding.span)
    region = {
        "startLine": place.line,
        "startColumn": place.column,
        "endLine": place.end_line,
        "endColumn": place.end_column,
    }
    return {"artifactLocation": {"uri": _uri(place.path)}, "region": region}


def _uri(path: str) -> str:
    return quote(path, errors="surrogateescape")
