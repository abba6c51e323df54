"""Whether `import torch` will work, and which one of the faults in the environment's files is the reason if not."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from torchready.matrix.libraries import LibraryTable
from torchready.model.contents import DamagedPackage, FileConflict, LoadFailure, UnmetRequirement
from torchready.model.paths import name_of
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.symbols import describe_missing

# Python runs these before anything else of a package.
_ENTRY_MODULES = ("torch/__init__.py", "typing_extensions.py")


class ImportCauses(NamedTuple):
    """The faults that keep torch from being imported. All are empty for a failure that none of them explains."""

    unmet: tuple[UnmetRequirement, ...] = ()
    damaged: tuple[DamagedPackage, ...] = ()
    conflicts: tuple[FileConflict, ...] = ()


def import_causes(context: InstalledEnvironment) -> ImportCauses:
    table = LibraryTable(context.matrix)
    not_importable = [
        unmet
        for unmet in unmet_for_torch(context)
        if unmet.installed is None and table.role_of(unmet.name) == "imported"
    ]
    unusable = [package for package in _damaged_for_torch(context) if _stops_import(package, context)]
    of_failure = _causes_of_failure(context, table)
    return ImportCauses(
        unmet=(*of_failure.unmet, *not_importable),
        damaged=tuple(dict.fromkeys((*of_failure.damaged, *unusable))),
        conflicts=of_failure.conflicts,
    )


def import_will_fail(context: InstalledEnvironment) -> bool:
    if any(damage.unimportable == "torch" for damage in context.environment.damage):
        return True
    return load_failure(context) is not None or any(import_causes(context))


def describe_import_failure(context: InstalledEnvironment) -> str:
    """Word the consequence of the causes, as the end of a sentence."""
    failure = load_failure(context)
    if failure is None:
        return "so `import torch` will fail"
    return f"so `import torch` will fail, as it cannot find {describe_missing(failure)}"


def load_failure(context: InstalledEnvironment) -> LoadFailure | None:
    """Return why the loader will refuse torch's libraries, unless `verify` has loaded them as they are."""
    torch, verification = context.environment.contents.torch, context.verification
    if torch is None or torch.verdict != "fails":
        return None
    has_lost_library = any(package.loses_library for package in _damaged_for_torch(context))
    if verification and verification.passed and not has_lost_library:
        return None
    return torch.failure


def is_known_to_load(context: InstalledEnvironment) -> bool:
    """Tell whether `verify` has imported torch, or else its binaries show that it loads."""
    if context.verification:
        return context.verification.passed and load_failure(context) is None
    torch = context.environment.contents.torch
    return torch is not None and torch.verdict == "loads"


def is_known_to_work(context: InstalledEnvironment) -> bool:
    """Tell whether `verify` has passed. That all symbols resolve does not show that a library works with torch."""
    return context.verification is not None and is_known_to_load(context)


def is_supplied_by_system(context: InstalledEnvironment, wheels: Collection[str]) -> bool:
    """Tell whether torch loads with the system's libraries in place of some wheels, as in an image that drops them."""
    torch, table = context.environment.contents.torch, LibraryTable(context.matrix)
    if torch is None or torch.verdict != "loads":
        return False
    return any(table.wheel_holds(wheel, library) for wheel in wheels for library in torch.system_libraries)


def is_for_torch(context: InstalledEnvironment, name: str) -> bool:
    """Tell whether a package is torch, or one that torch requires."""
    return name == "torch" or name in context.environment.contents.needed_by_torch


def unmet_for_torch(context: InstalledEnvironment) -> list[UnmetRequirement]:
    return [unmet for unmet in context.environment.contents.unmet if is_for_torch(context, unmet.required_by)]


def _damaged_for_torch(context: InstalledEnvironment) -> list[DamagedPackage]:
    return [package for package in context.environment.contents.damaged if is_for_torch(context, package.name)]


def _stops_import(package: DamagedPackage, context: InstalledEnvironment) -> bool:
    """Tell whether damage ends the import though the loader has no verdict, as with a library that is cut off."""
    if package.example.path in _ENTRY_MODULES:
        return True
    torch = context.environment.contents.torch
    if not package.loses_library or is_known_to_load(context):
        return False
    if torch is None:
        return package.name == "torch"
    is_cut_off = package.example.size is not None and LibraryTable(context.matrix).role_of(package.name) == "library"
    return torch.verdict == "unknown" and (package.name == "torch" or is_cut_off)


def _causes_of_failure(context: InstalledEnvironment, table: LibraryTable) -> ImportCauses:
    failure = load_failure(context)
    if failure is None:
        return ImportCauses()
    if failure.missing_libraries:
        return _causes_of_absence(failure.missing_libraries, context, table)
    if failure.provider_path:
        # The system's copy of a library may be found only because the environment has lost its own.
        return _causes_of_absence([name_of(failure.provider_path)], context, table)
    return _causes_of_missing_symbols(failure, context)


def _causes_of_absence(libraries: Sequence[str], context: InstalledEnvironment, table: LibraryTable) -> ImportCauses:
    """Blame the packages that have lost libraries, and the wheels of libraries that are missing."""

    def holds_one(package: str) -> bool:
        return any(table.wheel_holds(package, library) for library in libraries)

    damaged = [
        package
        for package in _damaged_for_torch(context)
        if package.loses_library and table.role_of(package.name) != "optional"
    ]
    # A wheel that is missing may have brought others, so it need not hold the library itself.
    unmet = [
        unmet
        for unmet in unmet_for_torch(context)
        if table.role_of(unmet.name) == "library" and (unmet.installed is None or holds_one(unmet.name))
    ]
    return ImportCauses(tuple(unmet), tuple(damaged))


def _causes_of_missing_symbols(failure: LoadFailure, context: InstalledEnvironment) -> ImportCauses:
    """Blame the package that was to define the symbols: it was overwritten, is another version, or is damaged."""
    contents = context.environment.contents
    conflicts = [
        conflict
        for conflict in contents.conflicts
        if failure.provider in conflict.packages and not is_for_torch(context, conflict.on_disk or "")
    ]
    if conflicts:
        return ImportCauses(conflicts=tuple(conflicts))
    if unmet := [unmet for unmet in contents.unmet if unmet.name == failure.provider]:
        return ImportCauses(unmet=tuple(unmet))
    damaged = [package for package in _damaged_for_torch(context) if package.name in (failure.provider, "torch")]
    return ImportCauses(damaged=tuple(damaged))
