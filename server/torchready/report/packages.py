"""The installed packages in a readiness report: what torch depends on, and each add-on and runtime with its verdict."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from torchready.matrix.libraries import LibraryTable
from torchready.model.contents import CompiledPackage, Contents
from torchready.model.note import Note, Verdict
from torchready.model.paths import name_of
from torchready.report.hardware import has_only_other_gpus
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import device_names, listed
from torchready.rules.repairs import with_version
from torchready.rules.symbols import describe_missing
from torchready.rules.torch_import import import_will_fail

_MOST_ROWS = 8
"""With more packages than this, those of which the same is said share a row."""


class _Standing(NamedTuple):
    verdict: Verdict
    text: str


def is_cudnn(package: str) -> bool:
    return package in ("cudnn", "libcudnn") or package.startswith("nvidia-cudnn-cu")


def describe_fault(name: str, contents: Contents) -> str | None:
    """Say what is amiss with a package's files, as in "overwritten by nvidia-nccl-cu12". None if nothing is."""
    for unmet in contents.unmet:
        if unmet.name == name and unmet.installed is None:
            return "not installed"
    for conflict in contents.conflicts:
        if name in conflict.packages and conflict.on_disk != name:
            [other] = set(conflict.packages) - {name}
            return f"overwritten by {other}" if conflict.on_disk else f"shares its files with {other}"
    for damaged in contents.damaged:
        if damaged.name == name:
            change = "is missing" if damaged.example.size is None else "is not the file that was installed"
            return f"{name_of(damaged.example.path)} {change}"
    for unmet in contents.unmet:
        if unmet.name == name:
            return f"{unmet.required_by} asks for {unmet.specifier}"
    return None


def dependency_rows(installed: InstalledEnvironment, at_fault: Collection[str]) -> list[Note]:
    """Return rows for the packages that torch needs and that are amiss. cuDNN has a row of its own."""
    contents = installed.environment.contents
    names = sorted(name for name in contents.torch_and_needs if name != "torch" and not is_cudnn(name))
    verdict = verdict_of_needs(contents, at_fault)
    faults = {name: describe_fault(name, contents) for name in names}
    standings = {name: _Standing(verdict, fault) for name, fault in faults.items() if fault}
    return list(_rows("Dependency", standings, installed))


def verdict_of_needs(contents: Contents, at_fault: Collection[str]) -> Verdict:
    """Grade the faults of what torch needs together, because one finding speaks for several packages."""
    return "note" if contents.torch_and_needs.isdisjoint(at_fault) else "problem"


def add_on_names(installed: InstalledEnvironment) -> list[str]:
    """Return the packages that have a row: those whose libraries were read, and those that `verify` has loaded."""
    tested = installed.verification.add_ons if installed.verification else ()
    names = {add_on.name for add_on in installed.environment.contents.add_ons}
    return sorted(names.union(result.name for result in tested))


def add_on_rows(installed: InstalledEnvironment, at_fault: Collection[str]) -> list[Note]:
    """`at_fault` are the packages that a warning or an error is about. Another's fault is only a note."""
    names = add_on_names(installed)
    if not names:
        return []
    torch_fails = import_will_fail(installed)
    add_ons, runtimes = {}, {}
    for name in names:
        add_on = installed.environment.contents.add_on(name) or CompiledPackage(name, "unknown", links_torch=True)
        standing = _standing(add_on, installed, torch_fails=torch_fails)
        if name in at_fault and standing.verdict != "note":
            standing = _Standing("note", f"{standing.text}, but does not fit the other packages")
        if name in at_fault:
            standing = standing._replace(verdict="problem")
        if add_on.links_torch:
            add_ons[name] = standing
        else:
            runtimes[name] = standing
    return [*_rows("Add-on", add_ons, installed), *_rows("Runtime", runtimes, installed)]


def _standing(add_on: CompiledPackage, installed: InstalledEnvironment, *, torch_fails: bool) -> _Standing:
    """Say how an add-on stands, by the best evidence that there is. Any fault comes back as a note."""
    tested = installed.verification.add_on(add_on.name) if installed.verification else None
    if fault := describe_fault(add_on.name, installed.environment.contents):
        return _Standing("note", fault)
    # A runtime too may count on the libraries that torch loads, though it need not import torch by itself.
    if torch_fails:
        return _Standing("unknown", "cannot be checked until torch loads")
    if failure := installed.failure_of(add_on.name):
        if add_on.fails_only_on_gpu:
            return _Standing("note", f"cannot use a GPU: it cannot find {describe_missing(failure)}")
        is_drivers = LibraryTable(installed.matrix).belongs_to_driver
        if failure.missing_symbols or not all(map(is_drivers, failure.missing_libraries)):
            return _Standing("note", f"will not load: it cannot find {describe_missing(failure)}")
        if has_only_other_gpus(installed.target):
            return _Standing("note", "is built for NVIDIA's GPUs")
        return _Standing("unknown", "needs the NVIDIA driver")
    backend = installed.required_backend
    if backend and (devices := backend.devices_without_code(add_on.gpu_code, installed.target)):
        return _Standing("note", f"no code for the architecture of your {device_names(devices)}")
    if tested and tested.verdict == "fails":
        return _Standing("note", f"failed `verify`: {tested.error}")
    condition = "" if add_on.links_torch else ", with torch imported first"
    if tested and tested.verdict == "loads":
        return _Standing("ok", f"passed `verify`{condition}")
    if add_on.verdict == "loads":
        return _Standing("ok", f"loads{condition}")
    return _Standing("unknown", tested.error if tested else add_on.why_unknown)


def _rows(label: str, standings: dict[str, _Standing], installed: InstalledEnvironment) -> Iterator[Note]:
    if len(standings) <= _MOST_ROWS:
        for name, standing in standings.items():
            yield Note(label, standing.verdict, f"{with_version(installed, name)}: {standing.text}")
        return
    groups: dict[_Standing, list[str]] = {}
    for name, standing in standings.items():
        groups.setdefault(standing, []).append(name)
    for standing, names in groups.items():
        subject = with_version(installed, names[0]) if len(names) == 1 else f"each of {listed(names, most=len(names))}"
        yield Note(label, standing.verdict, f"{subject}: {standing.text}")
