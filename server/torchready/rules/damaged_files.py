"""The part of `broken-environment` that is about files which are missing, or are not as they were installed."""

from collections.abc import Iterator, Sequence

from torchready.matrix.libraries import LibraryTable
from torchready.model.contents import DamagedPackage
from torchready.model.finding import Finding, Repair
from torchready.model.paths import name_of
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import count_more, listed
from torchready.rules.repairs import Cure, by_hand, by_install, package_finding, unless_torch_changes, with_version
from torchready.rules.torch_import import is_for_torch, is_known_to_load, is_known_to_work, is_supplied_by_system

_MOST_NAMED = 4


def check_files(
    context: InstalledEnvironment, rule: str, stopping_import: Sequence[DamagedPackage]
) -> Iterator[Finding]:
    """Yield one finding for torch and the packages that it requires, and one for each add-on."""
    contents = context.environment.contents
    # The cure of a conflict removes one package and installs the other again.
    in_conflict = {name for conflict in contents.conflicts for name in conflict.packages}
    others = [
        package for package in contents.damaged if package not in stopping_import and package.name not in in_conflict
    ]
    of_torch = [package for package in others if is_for_torch(context, package.name)]
    harmless = _harmless_to_torch(context, of_torch)
    harmful = [package for package in of_torch if package not in harmless]

    if stopping_import:
        damaged = [*stopping_import, *harmful]
        fact = f"{_describe(context, damaged[0])}, so `import torch` will fail.{_name_others(damaged)}"
        yield package_finding(context, rule, "error", damaged[0].name, fact, _mend_torch(context, damaged))
    elif harmful:
        fact = f"{_describe(context, harmful[0])}, {_later_effect(context, harmful[0])}.{_name_others(harmful)}"
        yield package_finding(context, rule, "warning", harmful[0].name, fact, _mend_torch(context, harmful))
    elif harmless:
        fact = f"{_describe(context, harmless[0])}, but torch will still load.{_name_others(harmless)}"
        yield package_finding(context, rule, "info", harmless[0].name, fact, _leave(harmless[0]))
    for package in others:
        if package not in of_torch:
            yield _damaged_add_on(context, rule, package)


def _harmless_to_torch(context: InstalledEnvironment, damaged: Sequence[DamagedPackage]) -> list[DamagedPackage]:
    """Return the packages whose libraries were replaced by ones that work, or dropped for those of the system."""
    if not is_known_to_load(context):
        return []
    table = LibraryTable(context.matrix)
    system_supplies = is_supplied_by_system(context, [package.name for package in damaged])
    return [
        package
        for package in damaged
        if (package.example.is_replaced and is_known_to_work(context))
        or (system_supplies and table.role_of(package.name) == "library")
    ]


def _damaged_add_on(context: InstalledEnvironment, rule: str, package: DamagedPackage) -> Finding:
    name, damage = package.name, _describe(context, package)
    add_on = context.environment.contents.add_on(name)
    verdict = add_on.verdict if add_on else "unknown"
    if package.example.is_replaced and verdict != "fails":
        return package_finding(context, rule, "info", name, f"{damage}.", _leave(package))
    cure = by_install(context, "to install it again", Repair(reinstall=(name,)))
    if verdict == "loads" or not package.loses_library:
        return package_finding(context, rule, "warning", name, f"{damage}, so parts of it may fail.", cure)
    return package_finding(context, rule, "error", name, f"{damage}, so code that needs that library will fail.", cure)


def _describe(context: InstalledEnvironment, package: DamagedPackage) -> str:
    subject, file = f"The installed {with_version(context, package.name)}", package.example
    others = package.file_count - 1
    more = count_more(others, "file")
    if file.size is None:
        return f"{subject} is missing {file.path} and {more}" if others else f"{subject} is missing {file.path}"
    resized = f"{subject} has a {file.path} of {file.size:,} bytes instead of {file.recorded_size or 0:,}"
    return f"{resized}, and differs in {more}" if others else resized


def _name_others(damaged: Sequence[DamagedPackage]) -> str:
    others = [package.name for package in damaged[1:]]
    return f" Files of {listed(others, most=_MOST_NAMED)} are missing or changed too." if others else ""


def _later_effect(context: InstalledEnvironment, package: DamagedPackage) -> str:
    if not package.loses_library or not is_known_to_load(context):
        return "so importing or using torch may fail"
    if first_use := LibraryTable(context.matrix).first_use_of(name_of(package.example.path)):
        return f"so torch will load, and may then fail at {first_use}"
    return "so torch will load, and then fail where it needs that library"


def _mend_torch(context: InstalledEnvironment, damaged: Sequence[DamagedPackage]) -> Cure:
    names = tuple(package.name for package in damaged)
    purpose = f"to install {'them' if len(names) > 1 else 'it'} again"
    return unless_torch_changes(context, by_install(context, purpose, Repair(reinstall=names)))


def _leave(package: DamagedPackage) -> Cure:
    return by_hand(f"If that is not on purpose, install {package.name} again.")
