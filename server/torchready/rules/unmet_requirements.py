"""The part of `broken-environment` that is about what torch requires and does not have."""

from collections.abc import Iterator, Sequence

from packaging.version import InvalidVersion

from torchready.matrix.libraries import LibraryTable
from torchready.matrix.values import specifier, version
from torchready.model.contents import UnmetRequirement
from torchready.model.finding import Finding, Repair, Severity
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.repairs import Cure, by_hand, by_install, package_finding, unless_torch_changes, with_version
from torchready.rules.torch_import import (
    describe_import_failure,
    import_causes,
    import_will_fail,
    is_for_torch,
    is_known_to_load,
    is_supplied_by_system,
    unmet_for_torch,
)

_MOST_NAMED = 4


def check_requirements(
    context: InstalledEnvironment, rule: str, stopping_import: Sequence[UnmetRequirement]
) -> Iterator[Finding]:
    """Yield one finding for the requirements that matter, and one for those that torch does without."""
    table = LibraryTable(context.matrix)
    of_torch = unmet_for_torch(context)
    others = [
        unmet for unmet in of_torch if unmet not in stopping_import and not _has_substitute(unmet, context, table)
    ]
    harmless = _harmless(others, context, table)
    harmful = [unmet for unmet in others if unmet not in harmless]

    if stopping_import:
        # After `pip install --no-deps torch`, all that is missing has one cause.
        faults = [*stopping_import, *harmful]
        effect = describe_import_failure(context)
        yield _finding(context, rule, "error", faults, effect, _install(context, faults))
    elif harmful:
        effect = f"so the parts of torch that use {'them' if len(harmful) > 1 else 'it'} may fail"
        yield _finding(context, rule, "warning", harmful, effect, _install(context, harmful))
    if harmless and not import_will_fail(context):
        wanted = listed(map(_as_requirement, harmless), most=_MOST_NAMED)
        cure = by_hand(f"If that is not on purpose, install {wanted}{_where_from(context, harmless)}.")
        yield _finding(context, rule, "info", harmless, "but it will still load", cure)


def check_requirements_of_companions(context: InstalledEnvironment, rule: str) -> Iterator[Finding]:
    """Yield one finding for each companion that lacks requirements, as torchvision does without pillow."""
    by_companion: dict[str, list[str]] = {}
    for unmet in context.environment.contents.unmet:
        if not is_for_torch(context, unmet.required_by):
            by_companion.setdefault(unmet.required_by, []).append(_as_requirement(unmet))
    for name, missing in by_companion.items():
        fact = f"The installed {with_version(context, name)} lacks {listed(missing)}, so importing it may fail."
        cure = by_install(context, f"to get what {name} requires", Repair(add=tuple(missing)))
        yield package_finding(context, rule, "warning", name, fact, cure)


def _where_from(context: InstalledEnvironment, requirements: Sequence[UnmetRequirement]) -> str:
    """Name the index for a triton of which PyPI has only stale releases, as it has of an XPU or ROCm build's."""
    needs_index = context.torch is not None and context.torch.backend.needs_own_index
    has_triton = any("triton" in unmet.name for unmet in requirements)
    return " from the index that torch came from" if needs_index and has_triton else ""


def _has_substitute(unmet: UnmetRequirement, context: InstalledEnvironment, table: LibraryTable) -> bool:
    if unmet.installed is not None or table.role_of(unmet.name) != "optional":
        return False
    return any(table.stands_in_for(name, unmet.name) for name in context.installed_packages)


def _harmless(
    requirements: Sequence[UnmetRequirement], context: InstalledEnvironment, table: LibraryTable
) -> list[UnmetRequirement]:
    """Return the departures from torch's requirements that people make on purpose, and that work."""
    missing = [unmet for unmet in requirements if unmet.installed is None]
    other_versions = [unmet for unmet in requirements if unmet.installed is not None]
    # Where another fault stops the import, its failure says nothing about these.
    has_other_cause = any(import_causes(context))
    if context.verification and not has_other_cause:
        if not context.verification.passed:
            return []
        # `verify` does not import every module of torch, so it does not vouch for missing Python code.
        return [unmet for unmet in missing if table.role_of(unmet.name) != "other"] + other_versions

    roles = {"optional"}
    if is_supplied_by_system(context, [unmet.name for unmet in missing]):
        roles.add("library")
    harmless = [unmet for unmet in missing if table.role_of(unmet.name) in roles]
    # Torch's libraries for macOS are not read, and it takes none from a requirement there.
    if has_other_cause or is_known_to_load(context) or context.target.os == "macos":
        harmless += [unmet for unmet in other_versions if _is_safe_upgrade(unmet, table)]
    return harmless


def _is_safe_upgrade(unmet: UnmetRequirement, table: LibraryTable) -> bool:
    """Tell whether a newer version is known to serve. NCCL's does, but torch is tested with one cuDNN and cuBLAS."""
    is_tied_to_torch = table.role_of(unmet.name) == "library" and not table.serves_any_cuda(unmet.name)
    return not is_tied_to_torch and _is_newer(unmet.installed or "", unmet.specifier)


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
        clauses.append(f"lacks {listed(map(_describe_missing, missing), most=_MOST_NAMED)}")
    if other_versions:
        clauses.append(f"has {listed(other_versions, most=_MOST_NAMED)}")
    fact = f"{context.subject()} {', and '.join(clauses)}, {effect}."
    return package_finding(context, rule, severity, faults[0].name, fact, cure)


def _describe_missing(unmet: UnmetRequirement) -> str:
    dependent = "" if unmet.required_by == "torch" else f" (for {unmet.required_by})"
    return f"{_as_requirement(unmet)}{dependent}"


def _install(context: InstalledEnvironment, faults: Sequence[UnmetRequirement]) -> Cure:
    repair = Repair(add=tuple(map(_as_requirement, faults)))
    return unless_torch_changes(context, by_install(context, "to get what torch requires", repair))


def _as_requirement(unmet: UnmetRequirement) -> str:
    return f"{unmet.name}{unmet.specifier}"
