"""The machine file's `libraries` and `[toolchain]`, which most files lack."""

from collections.abc import Callable
from typing import TypeVar

from torchready.formats.checked_table import CheckedTable, InvalidValue, shown
from torchready.model.numbers import Numbers, dotted, numbers
from torchready.model.toolchain import Compiler, CompilerKind, Cudnn, Library, Toolchain, Toolkit

_T = TypeVar("_T")
_DOTTED = r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}"
_KINDS: dict[str, CompilerKind] = {"gcc": "gcc", "msvc": "msvc", "clang": "clang"}


def read_libraries(machine: CheckedTable) -> tuple[Library, ...] | None:
    return _tables(machine, "libraries", Library._fields, _library)


def read_toolchain(machine: CheckedTable) -> Toolchain:
    table = CheckedTable(machine.get("toolchain", dict) or {}, Toolchain._fields, "toolchain.")
    return Toolchain(
        toolkits=_tables(table, "toolkits", Toolkit._fields, _toolkit),
        selected=table.get("selected", str),
        nvcc=table.get("nvcc", str),
        cudnn=_tables(table, "cudnn", Cudnn._fields, _cudnn),
        compilers=_tables(table, "compilers", Compiler._fields, _compiler),
        tools=_strings(table, "tools"),
        path=_strings(table, "path"),
        stale_path=_strings(table, "stale_path"),
        mkl=_version(table, "mkl"),
        mkl_root=table.get("mkl_root", str),
        cpu_vendor=table.matching("cpu_vendor", "amd|intel|other", '"amd", "intel" or "other"'),
        free_disk_gb=table.get("free_disk_gb", int),
        vc_runtime=table.matching("vc_runtime", f"{_DOTTED}|none", 'a version such as "14.40", or "none"'),
        long_paths=table.get("long_paths", bool),
    )


def _library(row: CheckedTable) -> Library:
    return Library(_required(row, "name"), _required(row, "folder"), _version(row, "version"))


def _toolkit(row: CheckedTable) -> Toolkit:
    return Toolkit(_required(row, "root"), row.major_minor("version", "12.4"), row.get("cupti", str))


def _cudnn(row: CheckedTable) -> Cudnn:
    return Cudnn(
        include=_required(row, "include"),
        version=_version(row, "version"),
        library=row.get("library", str),
        dlls=row.get("dlls", str),
    )


def _compiler(row: CheckedTable) -> Compiler:
    kind = _KINDS.get(row.get("kind", str) or "")
    if kind is None:
        raise row.invalid("kind", '"gcc", "msvc" or "clang"')
    return Compiler(kind, _version(row, "version"), row.get("path", str))


def _tables(
    table: CheckedTable, key: str, keys: tuple[str, ...], read: Callable[[CheckedTable], _T]
) -> tuple[_T, ...] | None:
    entries = table.get(key, list)
    if entries is None:
        return None
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise InvalidValue(f"{table.prefix}{key}[{index}] must be a table, not {shown(entry)}")
    return tuple(
        read(CheckedTable(entry, keys, f"{table.prefix}{key}[{index}].")) for index, entry in enumerate(entries)
    )


def _strings(table: CheckedTable, key: str) -> tuple[str, ...] | None:
    entries = table.get(key, list)
    if entries and not all(isinstance(entry, str) for entry in entries):
        raise table.invalid(key, "a list of strings")
    return None if entries is None else tuple(entries)


def _required(table: CheckedTable, key: str) -> str:
    if value := table.get(key, str):
        return value
    raise table.invalid(key, "a string in quotes")


def _version(table: CheckedTable, key: str) -> Numbers | None:
    value = table.matching(key, _DOTTED, 'a version such as "12.2"')
    return numbers(value) if value else None


def as_table(record: Library | Toolkit | Cudnn | Compiler | Toolchain) -> dict[str, object]:
    """Return the values that the readers above turn back into `record`."""
    table: dict[str, object] = {}
    for key, value in record._asdict().items():
        if value is None:
            continue
        if key in ("version", "mkl"):
            table[key] = dotted(value)
        elif isinstance(value, tuple):
            table[key] = [item if isinstance(item, str) else as_table(item) for item in value]
        else:
            table[key] = value
    return table
