"""A check's result as SARIF 2.1.0, for code scanning."""

import json
from urllib.parse import quote

from torchready import __version__
from torchready.model.finding import Finding
from torchready.model.urls import redacted
from torchready.report.places import Locations, in_reading_order
from torchready.rules.registry import RULES, Rule
from torchready.session.session import Session

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_ESCAPES = str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"})
"""In a SARIF message, braces are placeholders and brackets are links."""


def render_sarif(session: Session, findings: list[Finding], locations: Locations) -> str:
    names = sorted({finding.rule for finding in findings})
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": names.index(finding.rule),
            "level": _LEVELS[finding.severity],
            "message": {"text": redacted(finding.message).translate(_ESCAPES)},
            "locations": [{"physicalLocation": _physical_location(finding, session, locations)}],
        }
        for finding in in_reading_order(findings)
    ]
    driver = {"name": "torchready", "version": __version__, "rules": [_descriptor(RULES[name]) for name in names]}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1)


def _descriptor(rule: Rule) -> dict[str, object]:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.documentation},
    }


def _physical_location(finding: Finding, session: Session, locations: Locations) -> dict[str, object]:
    """Place a finding, if need be on the project's folder: code scanning drops a result that has no place."""
    if finding.span is None:
        return {"artifactLocation": {"uri": _uri(locations.shown(finding.partition or session.folder))}}
    location = locations.of(finding.span)
    region = {
        "startLine": location.line,
        "startColumn": location.column,
        "endLine": location.end_line,
        "endColumn": location.end_column,
    }
    return {"artifactLocation": {"uri": _uri(location.path)}, "region": region}


def _uri(path: str) -> str:
    return quote(path, errors="surrogateescape")
