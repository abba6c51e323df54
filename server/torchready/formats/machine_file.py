"""The machine file: a machine described in TOML."""

from typing import Any

from torchready.formats.checked_table import MAJOR_MINOR, CheckedTable, Invalid, as_toml, quoted, shown
from torchready.formats.toml import parse_toml
from torchready.model.errors import UserError
from torchready.model.machine import GPU_VARIABLES, Driver, DriverState, Gpu, Machine, Python, System, canonical_arch
from torchready.model.numbers import dotted, numbers
from torchready.model.toolchain import Toolchain

SCHEMA = 1

_FLAGS = ("wsl", "container", "jetson")
_KEYS = (
    *("schema", "os", "arch", "python", "python_bits", "python_assumed_from"),
    *("driver", "driver_cuda", "driver_detail", "driver_remedy"),
    *("gpus", "other_gpus", "toolkit", "glibc", "env", *_FLAGS),
    *("libraries", "toolchain"),
)
_GPU_KEYS = ("name", "compute_capability", "uuid", "memory_mib", "mig")
_SYSTEMS: dict[str, System] = {"linux": "linux", "windows": "windows", "macos": "macos"}
_DRIVER_STATES: dict[str, DriverState] = {"none": "none", "unknown": "unknown", "broken": "broken"}

_VERSION = MAJOR_MINOR + r"(?:\.[0-9]{1,6})?"


def parse_machine(text: str, name: str) -> Machine:
    """`name` is the file's, for the message of the `UserError` that a bad file raises."""
    try:
        return _machine(parse_toml(text.removeprefix("\ufeff"), name))
    except Invalid as error:
        raise UserError(f"{name}: {error}") from None


def format_machine(machine: Machine) -> str:
    """Text that `parse_machine` reads back as `machine`, less the variables that do not concern the GPU."""
    driver, python = machine.driver, machine.python
    values = {
        "schema": SCHEMA,
        "os": machine.os,
        "arch": machine.arch,
        "python": python and dotted(python.version) + ("t" if python.free_threaded else ""),
        "python_bits": python and python.bits,
        "python_assumed_from": python and python.assumed_from,
        "driver": (driver.version or "unknown") if driver.state == "ok" else driver.state,
        "driver_cuda": driver.cuda and dotted(driver.cuda),
        "driver_detail": driver.detail or None,
        "driver_remedy": driver.remedy or None,
        "gpus": None if machine.gpus is None else [_gpu_table(gpu) for gpu in machine.gpus],
        "other_gpus": list(machine.other_gpus) or None,
        "toolkit": machine.toolkit or "unknown",
        "glibc": machine.glibc,
        **{flag: getattr(machine, flag) or None for flag in _FLAGS},
        "env": {name: machine.env[name] for name in GPU_VARIABLES if name in machine.env} or None,
    }
    text = "".join(f"{key} = {as_toml(value)}\n" for key, value in values.items() if value is not None)
    if machine.libraries is None and machine.toolchain == Toolchain():
        return text
    from torchready.formats.machine_toolchain import format_toolchain

    return text + format_toolchain(machine)


def _machine(values: dict[str, Any]) -> Machine:
    # First, because a newer file's new keys are not mistakes.
    schema = values.get("schema")
    if type(schema) is int and schema > SCHEMA:
        raise Invalid(f"its schema is {shown(schema)} and this torchready reads {SCHEMA}; upgrade torchready")
    table = CheckedTable(values, _KEYS)
    if table.get("schema", int) not in (None, SCHEMA):
        raise table.invalid("schema", str(SCHEMA))
    system = _SYSTEMS.get((table.get("os", str) or "").lower())
    if system is None:
        raise table.invalid("os", '"linux", "windows" or "macos"')
    toolkit = table.matching("toolkit", _VERSION + "|none", 'a version such as "12.1", "none" or "unknown"')
    machine = Machine(
        os=system,
        arch=_arch(table, system),
        python=_python(table),
        driver=_driver(table),
        gpus=_gpus(table),
        other_gpus=_other_gpus(table),
        toolkit=toolkit if "toolkit" in values else "none",
        glibc=table.matching("glibc", _VERSION + "|musl", 'a version such as "2.35", or "musl"'),
        env=_env(table),
        wsl=bool(table.get("wsl", bool)),
        container=bool(table.get("container", bool)),
        jetson=bool(table.get("jetson", bool)),
    )
    if "libraries" not in values and "toolchain" not in values:
        return machine
    from torchready.formats.machine_toolchain import read_libraries, read_toolchain

    return machine._replace(libraries=read_libraries(table), toolchain=read_toolchain(table))


def _arch(table: CheckedTable, system: System) -> str | None:
    name = table.get("arch", str)
    if name is None or name == "unknown":
        return None
    if arch := canonical_arch(name, system):
        return arch
    raise table.invalid("arch", 'a processor such as "x86_64", "aarch64" or "arm64"')


def _python(table: CheckedTable) -> Python | None:
    version = table.matching("python", r"[23]\.[0-9]{1,3}(\.[0-9]{1,3})?t?", 'a version such as "3.12.4" or "3.13t"')
    bits = table.get("python_bits", int)
    assumed_from = table.get("python_assumed_from", str)
    if bits not in (None, 32, 64):
        raise table.invalid("python_bits", "32 or 64")
    if version is None:
        if bits == 32:
            raise Invalid('python_bits = 32 needs a version too, such as python = "3.12"')
        return None
    return Python(numbers(version.removesuffix("t")), bits or 64, version.endswith("t"), assumed_from)


def _driver(table: CheckedTable) -> Driver:
    value = table.get("driver", str)
    state = "none" if value is None else _DRIVER_STATES.get(value, "ok")
    expected = 'a version such as "551.23", "none", "broken" or "unknown"'
    return Driver(
        state,
        table.matching("driver", r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}", expected) if state == "ok" else None,
        table.major_minor("driver_cuda", "12.4"),
        table.get("driver_detail", str) or "",
        table.get("driver_remedy", str) or "",
    )


def _gpus(table: CheckedTable) -> tuple[Gpu, ...] | None:
    entries = table.get("gpus", list)
    return None if entries is None else tuple(_gpu(entry, f"gpus[{index}]") for index, entry in enumerate(entries))


def _gpu(entry: object, place: str) -> Gpu:
    if isinstance(entry, str):
        entry = {"name": entry}
    if not isinstance(entry, dict):
        raise Invalid(f'{place} must be a table such as {{ name = "RTX 4090" }}, not {shown(entry)}')
    table = CheckedTable(entry, _GPU_KEYS, place + ".")
    name = table.get("name", str)
    if not name or name.isspace():
        raise table.invalid("name", 'a name such as "RTX 4090"')
    memory = table.get("memory_mib", int)
    if memory is not None and memory < 0:
        raise table.invalid("memory_mib", "0 or more")
    capability = table.major_minor("compute_capability", "8.9")
    return Gpu(name, capability, table.get("uuid", str), memory, bool(table.get("mig", bool)))


def _other_gpus(table: CheckedTable) -> tuple[str, ...]:
    vendors = table.get("other_gpus", list) or []
    for vendor in vendors:
        if vendor not in ("amd", "intel"):
            raise Invalid(f'other_gpus may hold "amd" and "intel", not {shown(vendor)}')
    return tuple(vendors)


def _env(table: CheckedTable) -> dict[str, str]:
    variables = table.get("env", dict) or {}
    for name, value in variables.items():
        if not isinstance(value, str):
            raise Invalid(f"the variable {quoted(name)} in env must be a string in quotes")
    return variables


def _gpu_table(gpu: Gpu) -> dict[str, object]:
    values = (gpu.name, gpu.capability and dotted(gpu.capability), gpu.uuid, gpu.memory_mib, gpu.mig or None)
    return {key: value for key, value in zip(_GPU_KEYS, values, strict=True) if value is not None}
