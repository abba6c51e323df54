"""A check's result as JSON."""

import json
from collections.abc import Iterator

from torchready.model.encoding import legible
from torchready.model.finding import Finding, Fix
from torchready.model.urls import redacted
from torchready.report.places import Locations, in_reading_order
from torchready.session.session import Session

SCHEMA = 1
_PLACE_KEYS = ("path", "line", "column", "end_line", "end_column")


def render_json(session: Session, findings: list[Finding], places: Locations, *, indent: int | None = 1) -> str:
    result = {
        "schema": SCHEMA,
        "status": session.report.status,
        "findings": [_finding(finding, session, places) for finding in in_reading_order(findings)],
        "predictions": list({tuple(one.values()): one for one in _predictions(session, places)}.values()),
        "not_judged": [
            {"reason": one.reason, "path": one.path and legible(places.shown(one.path)), "target": one.target}
            for one in session.unjudged()
        ],
    }
    return json.dumps(result, indent=indent)


def _finding(finding: Finding, session: Session, places: Locations) -> dict[str, object]:
    place = places.of(finding.location) if finding.location else (None,) * len(_PLACE_KEYS)
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": redacted(finding.message),
        **dict(zip(_PLACE_KEYS, place, strict=False)),
        "target": finding.target,
        "fixes": [_fix(fix) for fix in session.fixes(finding)],
    }


def _fix(fix: Fix) -> dict[str, object]:
    return {
        "title": legible(redacted(fix.title)),
        "changes_version": fix.changes_version,
        "changes_behaviour": fix.changes_behaviour,
        "command": fix.command and legible(redacted(fix.command)),
    }


def _predictions(session: Session, places: Locations) -> Iterator[dict[str, object]]:
    reports = [(session.context, session.report), *session.target_reports]
    for target, result in ((context.name, result) for context, report in reports for result in report.routes):
        for name, requirement in result.install.requirements.items():
            build = result.selected[name].build if name in result.selected else None
            variant_is_known = build and (name in session.host.matrix.tracked or build.variant != "any")
            if requirement.span:
                place = places.of(requirement.span)
                yield {
                    "path": place.path,
                    "line": place.line,
                    "package": name,
                    "version": build.release if build else None,
                    "variant": build.variant if build and variant_is_known else None,
                    "route": result.install.route.root.name or None,
                    "target": target,
                }
