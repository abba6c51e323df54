"""A session's check as the result that the JSON and the Python API share."""

from collections.abc import Iterator
from typing import Literal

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
from torchready.report.results import (
    CheckResult,
    EnvironmentInfo,
    FindingInfo,
    FixInfo,
    GpuInfo,
    MachineInfo,
    PredictionInfo,
    TorchInfo,
    UnjudgedInfo,
)
from torchready.session.session import Session


def check_result(session: Session, locations: Locations) -> CheckResult:
    findings = in_reading_order(session.all_findings())
    installed = session.context.installed
    return CheckResult(
        status=session.report.status,
        machine=machine_info(session.context.target),
        torch=TorchInfo(installed.torch.release, installed.torch.variant) if installed else None,
        findings=tuple(finding_info(finding, session, locations) for finding in findings),
        predictions=tuple(dict.fromkeys(_predictions(session, locations))),
        not_judged=tuple(unjudged_info(entry, locations) for entry in session.unjudged()),
        environments=tuple(_environments(session, locations)) if session.has_sub_environments else (),
    )


def machine_info(target: Target) -> MachineInfo:
    gpus = [_gpu("nvidia", device_of(gpu)._replace(name=gpu.name)) for gpu in target.gpus or ()]
    gpus += [_gpu(gpu.vendor, other_device(gpu)._replace(name=gpu.name)) for gpu in target.other_gpus]
    return MachineInfo(
        os=target.os,
        arch=target.arch,
        gpus=tuple(gpus) if gpus or target.gpus is not None else None,
        jetpack=target.machine.jetpack,
        os_version=target.machine.os_version,
    )


def _gpu(vendor: Literal["nvidia", "amd", "intel"], device: Device) -> GpuInfo:
    return GpuInfo(vendor, legible(device.name) or None, device.architecture)


def finding_info(finding: Finding, session: Session, locations: Locations, *, with_fixes: bool = True) -> FindingInfo:
    location = locations.of(finding.location) if finding.location else None
    return FindingInfo(
        rule=finding.rule,
        severity=finding.severity,
        message=redacted(finding.message),
        path=location.path if location else None,
        line=location.line if location else None,
        column=location.column if location else None,
        end_line=location.end_line if location else None,
        end_column=location.end_column if location else None,
        target=finding.target,
        fixes=tuple(map(fix_info, session.fixes(finding))) if with_fixes else (),
        environment=_environment_path(session.report_of(finding), locations) if session.has_sub_environments else None,
    )


def _environments(session: Session, locations: Locations) -> Iterator[EnvironmentInfo]:
    for folder, report in session.environment_reports().items():
        yield EnvironmentInfo(_environment_path(report, locations), legible(locations.shown(folder)), report.status)


def _environment_path(report: Report, locations: Locations) -> str | None:
    environment = report.context.environment
    return legible(locations.shown(environment.root)) if environment else None


def fix_info(fix: Fix) -> FixInfo:
    return FixInfo(
        title=legible(redacted(fix.title)),
        changes_version=fix.changes_version,
        changes_behaviour=fix.changes_behaviour,
        command=None if fix.command is None else legible(redacted(fix.command)),
        description=legible(redacted(fix.description)) or None,
    )


def unjudged_info(entry: Unjudged, locations: Locations) -> UnjudgedInfo:
    return UnjudgedInfo(
        reason=entry.reason,
        path=legible(locations.shown(entry.path)) if entry.path else None,
        target=entry.target,
        package=legible(entry.package) if entry.package else None,
        detail=legible(entry.detail) if entry.package else None,
        environment=legible(entry.environment) if entry.environment else None,
    )


def _predictions(session: Session, locations: Locations) -> Iterator[PredictionInfo]:
    """Yield the build that each line gets on each machine, once for each route that has the line."""
    reports = [partition.report for partition in session.partitions]
    on_other_targets = [other for report in reports for other in report.other_targets]
    for report in (*reports, *on_other_targets):
        for result in report.routes:
            yield from _route_predictions(result, report.context.name, locations)


def _route_predictions(result: RouteResult, target: str | None, locations: Locations) -> Iterator[PredictionInfo]:
    for name, requirement in result.install.requirements.items():
        if requirement.span is None:
            continue
        location = locations.of(requirement.span)
        build = result.selected[name].build if name in result.selected else None
        yield PredictionInfo(
            path=location.path,
            line=location.line,
            package=name,
            version=build.release if build else None,
            variant=_known_variant(build, result.install.matrix) if build else None,
            route=result.route.root.name or None,
            target=target,
        )


def _known_variant(build: Build, matrix: Matrix) -> str | None:
    """Return a build's variant. For a package such as xformers, "any" only means that its variants are not listed."""
    if build.variant == ANY_VARIANT and not matrix.packages[build.package].has_index_builds:
        return None
    return build.variant
