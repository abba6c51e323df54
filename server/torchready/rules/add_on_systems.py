"""Add-ons that exist for some systems only: those for CUDA on a Mac, and those for Linux on Windows."""

from torchready.matrix.add_ons import AddOnTable, SystemLimit
from torchready.matrix.values import is_doubtful, satisfies
from torchready.model.finding import Finding, Severity
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.requirement import RequirementLine
from torchready.resolve.add_on_supply import github_project
from torchready.resolve.requirements import MergedRequirement, exact_version
from torchready.rules.add_on_advice import add_on_finding, is_installed, other_builders, sentences
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed

_FAR_FUTURE = "9999"


def system_limit(line: RequirementLine, install: PredictedInstall) -> SystemLimit | None:
    """Return the systems that have the release which a line brings."""
    table, requirement = AddOnTable(install.matrix), MergedRequirement(line.name, str(line.specifier))
    repository = github_project(line.url or "")
    if repository and (name := table.package_in(repository)) and name != line.name:
        return table.system_limit(name, None)
    # The release that an installer falls back on, for want of a newer one here, is not the one that is meant.
    release = requirement.exact
    if release is None and not requirement.admits(_FAR_FUTURE) and (other := install.others.get(line.name)):
        release = other.release
    release = release or _release_to_compile(line, install)
    lack = table.not_on_pypi(line.name, install.target.platform)
    if lack and not line.url and release is None:
        # Without a floor, the name brings whatever PyPI has under it.
        release = str(max(requirement.floors, default="0"))
    if lack and lack.except_releases and release and satisfies(release, lack.except_releases):
        return None
    return table.system_limit(line.name, release)


def _release_to_compile(line: RequirementLine, install: PredictedInstall) -> str | None:
    """Return the release that a line gets if that has no wheel here, as a bare xformers does beside an older torch."""
    companion = install.prediction.selected.get(line.name)
    return companion.build.release if companion and companion.build.from_source else None


def for_another_system(rule: str, line: RequirementLine, install: PredictedInstall) -> Finding:
    limit, target = system_limit(line, install), install.target
    assert limit is not None
    marker = f"limit it to {listed(SYSTEM_NAMES[system] for system in limit.systems)} with a `sys_platform` marker"
    effect = "it is unlikely to install or run here" if is_doubtful(limit.evidence) else "the install will fail"
    if target.os == "macos" and limit.needs_cuda:
        fact = f"{line.name} is written for CUDA, which no Mac has, so it cannot be installed here."
        advice = f"Use {limit.stand_in} on macOS instead." if limit.stand_in else sentences(f"{marker}.")
    elif target.os == "windows":
        fact = f"{line.name} is not published for Windows, where it runs only under WSL, so {effect}."
        advice = sentences(f"{marker}.", other_builders(install, line.name, None))
    else:
        subject = f"{line.name}{line.specifier}"
        if not exact_version(str(line.specifier)) and (release := _release_to_compile(line, install)):
            subject = f"The {line.name} that {install.tool} picks here, {release},"
        fact = f"{subject} is not published for {SYSTEM_NAMES[target.os]}, so {effect}."
        advice = sentences(f"{marker}.")
    severity: Severity = "warning" if is_doubtful(limit.evidence) else "error"
    if install.route.is_opt_in or is_installed(install, line.name) or line.name in install.route.supplied_elsewhere:
        severity = "info"
    return add_on_finding(rule, severity, fact, advice, line.span, line.name)
