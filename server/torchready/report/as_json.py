"""A check's result as JSON."""

import json
from collections.abc import Iterator

from torchready.backends.base import Device, other_device
from torchready.backends.cuda import device_of
from torchready.backends.target import Target
from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.checker.unjudged import Unjudged
from torchready.matrix.builds import ANY_VARIANT, Build
from torchready.matrix.matrix import Matrix
from torchready.model.encoding import legible
from torchready.model.finding import Finding, Fix
from torchready.model.urls import redacted
from torchready.report.places import Locations, in_reading_order
from torchready.session.session import Session

SCHEMA = 1
_LOCATION_KEYS = ("path", "line", "column", "end_line", "end_column")

_JsonObject = dict[str, object]


def render_json(session: Session, findings: list[Finding], locations: Locations, *, indent: int | None = 1) -> str:
    result = {
        "schema": SCHEMA,
        "status": session.report.status,
        "machine": _machine(session.context.target),
        "findings": [_finding(finding, session, locations) for finding in in_reading_order(findings)],
        "predictions": _predictions(session, locations),
        "not_judged": [_unjudged(entry, locations) for entry in session.unjudged()],
    }
    if session.has_sub_environments:
        result["environments"] = list(_environments(session, locations))
    return json.dumps(result, indent=indent)


def _machine(target: Target) -> _JsonObject:
    """Describe the machine as it was judged. What is not known is null."""
    machine = target.machine
    gpus = [_gpu("nvidia", device_of(gpu)._replace(name=gpu.name)) for gpu in target.gpus or ()]
    gpus += [_gpu(gpu.vendor, other_device(gpu)._replace(name=gpu.name)) for gpu in target.other_gpus]
    return {
        "os": target.os,
        "arch": target.arch,
        "gpus": gpus if gpus or target.gpus is not None else None,
        "jetpack": machine.jetpack,
        "os_version": machine.os_version,
    }


def _gpu(vendor: str, device: Device) -> _JsonObject:
    return {"vendor": vendor, "name": legible(device.name) or None, "architecture": device.architecture}


def _finding(finding: Finding, session: Session, locations: Locations) -> _JsonObject:
    position: _JsonObject = dict.fromkeys(_LOCATION_KEYS)
    if finding.location:
        location = locations.of(finding.location)
        position = {key: getattr(location, key) for key in _LOCATION_KEYS}
    entry = {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": redacted(finding.message),
        **position,
        "target": finding.target,
        "fixes": [_fix(fix) for fix in session.fixes(finding)],
    }
    if session.has_sub_environments:
        entry["environment"] = _environment_path(session.report_of(finding), locations)
    return entry


def _environments(session: Session, locations: Locations) -> Iterator[_JsonObject]:
    for folder, report in session.environment_reports().items():
        path = _environment_path(report, locations)
        yield {"path": path, "folder": legible(locations.shown(folder)), "status": report.status}


def _environment_path(report: Report, locations: Locations) -> str | None:
    environment = report.context.environment
    return legible(locations.shown(environment.root)) if environment else None


def _fix(fix: Fix) -> _JsonObject:
    return {
        "title": legible(redacted(fix.title)),
        **({"description": legible(redacted(fix.description))} if fix.description else {}),
        "changes_version": fix.changes_version,
        "changes_behaviour": fix.changes_behaviour,
        "command": None if fix.command is None else legible(redacted(fix.command)),
    }


def _unjudged(entry: Unjudged, locations: Locations) -> _JsonObject:
    path = legible(locations.shown(entry.path)) if entry.path else None
    described: _JsonObject = {"reason": entry.reason, "path": path, "target": entry.target}
    if entry.package:
        described |= {"package": legible(entry.package), "detail": legible(entry.detail)}
    if entry.environment:
        described["environment"] = legible(entry.environment)
    return described


def _predictions(session: Session, locations: Locations) -> list[_JsonObject]:
    """Return the build that each line gets on each machine, once however many routes share the line."""
    unique = {}
    reports = [partition.report for partition in session.partitions]
    on_other_targets = [other for report in reports for other in report.other_targets]
    for report in (*reports, *on_other_targets):
        for result in report.routes:
            for prediction in _route_predictions(result, report.context.name, locations):
                unique[tuple(prediction.values())] = prediction
    return list(unique.values())


def _route_predictions(result: RouteResult, target: str | None, locations: Locations) -> Iterator[_JsonObject]:
    for name, requirement in result.install.requirements.items():
        if requirement.span is None:
            continue
        location = locations.of(requirement.span)
        build = result.selected[name].build if name in result.selected else None
        yield {
            "path": location.path,
            "line": location.line,
            "package": name,
            "version": build.release if build else None,
            "variant": _known_variant(build, result.install.matrix) if build else None,
            "route": result.route.root.name or None,
            "target": target,
        }


def _known_variant(build: Build, matrix: Matrix) -> str | None:
    """Return a build's variant. For a package such as xformers, "any" only means that its variants are not listed."""
    if build.variant == ANY_VARIANT and not matrix.packages[build.package].has_index_builds:
        return None
    return build.variant
