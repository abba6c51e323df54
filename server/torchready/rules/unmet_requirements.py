"""The part of `broken-environment` that is about what torch requires and does not have."""

from collections.abc import Iterator, Sequence

from packaging.version import InvalidVersion

from torchready.matrix.libraries import LibraryTable
from torchready.matrix.values import specifier, version
from torchready.model.contents import UnmetRequirement
from torchready.model.finding import Finding, Repair, Severity
from torchready.rules.context import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.repairs import Cure, by_hand, by_install, package_finding, unless_torch_changes
from torchready.rules.torch_import import describe_import_failure, is_known_to_load, is_supplied_by_system

_MOST_NAMED = 4


def check_requirements(
    context: InstalledEnvironment, rule: str, stopping_import: Sequence[UnmetRequirement]
) -> Iterator[Finding]:
    """Yield one finding for the requirements that matter, and one for those that torch does without."""
    table = LibraryTable(context.matrix)
    others = [
        unmet
        for unmet in context.environment.contents.unmet
        if unmet not in stopping_import and not _has_substitute(unmet, context, table)
    ]
    missing_wheels = [unmet.name for unmet in others if unmet.installed is None]
    system_supplies = is_supplied_by_system(context, missing_wheels)
    harmless = [unmet for unmet in others if _is_harmless(unmet, context, table, system_supplies=system_supplies)]
    harmful = [unmet for unmet in others if unmet not in harmless]

    if stopping_import:
        # After `pip install --no-deps torch`, all that is missing has one cause.
        faults = [*stopping_import, *harmful]
        effect = describe_import_failure(context)
        yield _finding(context, rule, "error", faults, effect, _install(context, faults))
    elif harmful:
        effect = f"so the parts of torch that use {'them' if len(harmful) > 1 else 'it'} may fail"
        yield _finding(context, rule, "warning", harmful, effect, _install(context, harmful))
    if harmless and not stopping_import:
        wanted = listed(map(_as_requirement, harmless), most=_MOST_NAMED)
        cure = by_hand(f"If that is not on purpose, install {wanted}.")
        yield _finding(context, rule, "info", harmless, "which does not keep it from loading", cure)


def _has_substitute(unmet: UnmetRequirement, context: InstalledEnvironment, table: LibraryTable) -> bool:
    if unmet.installed is not None or table.role_of(unmet.name) != "optional":
        return False
    return any(table.stands_in_for(name, unmet.name) for name in context.installed_packages)


def _is_harmless(
    unmet: UnmetRequirement, context: InstalledEnvironment, table: LibraryTable, *, system_supplies: bool
) -> bool:
    """Tell whether a departure from torch's requirements is one that people make on purpose, and that works."""
    verification, role = context.verification, table.role_of(unmet.name)
    if verification:
        # `verify` does not import every module of torch, so it does not vouch for missing Python code.
        return verification.passed and (unmet.installed is not None or role != "other")
    if unmet.installed is None:
        return role == "optional" or (role == "library" and system_supplies)
    if not _is_newer(unmet.installed, unmet.specifier):
        return False
    # Torch's libraries for macOS are not read, and no wheel of a requirement holds any there.
    return is_known_to_load(context) or context.target.os == "macos"


def _is_newer(installed: str, required: str) -> bool:
    """Tell whether a version is past every one that a specifier names, as 1.4 is for >=1.1,<1.4."""
    try:
        return all(version(installed) >= version(clause.version.removesuffix(".*")) for clause in specifier(required))
    except InvalidVersion:
        return False


def _finding(
    context: InstalledEnvironment,
    rule: str,
    severity: Severity,
    faults: Sequence[UnmetRequirement],
    effect: str,
    cure: Cure,
) -> Finding:
    missing = [unmet for unmet in faults if unmet.installed is None]
    other_versions = [
        f"{unmet.name} {unmet.installed} where {unmet.required_by} asks for {unmet.specifier}"
        for unmet in faults
        if unmet.installed is not None
    ]
    clauses = []
    if missing:
        noun = "requirements" if len(missing) > 1 else "requirement"
        clauses.append(f"lacks its {noun} {listed(map(_as_requirement, missing), most=_MOST_NAMED)}")
    if other_versions:
        clauses.append(f"has {listed(other_versions, most=_MOST_NAMED)}")
    fact = f"{context.subject()} {', and '.join(clauses)}, {effect}."
    return package_finding(context, rule, severity, faults[0].name, fact, cure)


def _install(context: InstalledEnvironment, faults: Sequence[UnmetRequirement]) -> Cure:
    repair = Repair(add=tuple(map(_as_requirement, faults)))
    return unless_torch_changes(context, by_install(context, "to get what torch requires", repair))


def _as_requirement(unmet: UnmetRequirement) -> str:
    return f"{unmet.name}{unmet.specifier}"
