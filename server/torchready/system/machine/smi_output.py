"""What nvidia-smi prints, in every era."""

import re

from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers, numbers
from torchready.system.machine.driver_answer import DriverAnswer, DriverFault

_DRIVER_VERSION = r"[0-9]{3,4}(?:\.[0-9]{1,4}){0,2}"
_TABLE_ROW = re.compile(
    r"^ *\| +[0-9]+ +(\S[^|\n]*?) +(?:On|Off|N/A|WDDM|TCC|MCDM) *\| *(?:[0-9A-Fa-f]{4,8}:|N/A).*"
    r"(?:\n[^|\n]*\|[^|\n]*\|[^|\n]*/ *([0-9]{1,9})MiB.*)?(\n[ |]*Enabled)?",
    re.M,
)
_FAULTS: dict[str, DriverFault] = {
    "driver/library version mismatch": "mismatch",
    "couldn't communicate with the nvidia driver": "not-loaded",
    "driver not loaded": "not-loaded",
    "blocked by the operating system": "blocked",
    "insufficient permissions": "denied",
    "unable to determine the device handle": "lost",
    "gpu is lost": "lost",
    "failed to initialize nvml: unknown error": "unknown-error",
}


def parse_versions(text: str) -> tuple[str | None, Numbers | None]:
    """Read the driver's and CUDA's versions from the banner, `-q` or `--version`. Branch 610 renamed both fields."""
    driver = re.search(rf"\b(?:Driver|KMD) Version *: *({_DRIVER_VERSION})\b", text, re.I)
    cuda = re.search(r"\bCUDA(?: UMD)? Version *: *([0-9]{1,3}\.[0-9]{1,3})", text, re.I)
    return driver[1] if driver else None, numbers(cuda[1]) if cuda else None


def parse_query(text: str) -> DriverAnswer | None:
    """Read the output of `--query-gpu=... --format=csv`. None when it has no table."""
    header: list[str] = []
    rows = []
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if not header and "name" in cells:
            header = [cell.partition(" [")[0] for cell in cells]
        elif header and len(cells) == len(header):
            rows.append(dict(zip(header, cells, strict=True)))
    if not rows:
        return None
    version = _valid(_DRIVER_VERSION, rows[0].get("driver_version") or rows[0].get("kmd_version"))
    return DriverAnswer(version=version, gpus=tuple(map(_gpu, rows)))


def parse_list(text: str) -> tuple[Gpu, ...]:
    """Read the output of `-L`, where a GPU's MIG slices follow it, indented."""
    found = re.findall(r"^GPU [0-9]+: (.+?)(?: \(UUID: (\S+)\))?\r?$(\n +MIG )?", text, re.M)
    return tuple(Gpu(name, uuid=_valid("GPU-.+", uuid), mig=bool(slices)) for name, uuid, slices in found)


def parse_table(text: str) -> tuple[Gpu, ...]:
    """Read the GPUs of the table that plain nvidia-smi prints. Each has two or three lines."""
    return tuple(
        Gpu(_without_cut_word(name), memory_mib=int(total) if total else None, mig=bool(mig))
        for name, total, mig in _TABLE_ROW.findall(text)
    )


def parse_log(text: str) -> tuple[Gpu, ...]:
    """Read the output of `-q`."""
    return tuple(map(Gpu, re.findall(r"^ *Product Name *: (.+?)\r?$", text, re.M)))


def _without_cut_word(name: str) -> str:
    """Drop a word that the table has cut short: "NVIDIA A10..." is an A100, and would name another card."""
    return re.sub(r"[A-Za-z0-9]+\.\.\.$", "...", name)


def rejected_field(text: str) -> str | None:
    found = re.search(r'Field "([^"]+)" is not a valid field', text)
    return found[1] if found else None


def parse_fault(text: str) -> DriverAnswer | None:
    # Rows of the table are skipped: a process there could have any name.
    for line in (line.strip() for line in text.splitlines() if not line.startswith("|")):
        for phrase, fault in _FAULTS.items():
            if phrase in line.lower():
                return DriverAnswer(fault, f'nvidia-smi reports "{line.partition(". ")[0][:120]}"')
    return None


def _gpu(row: dict[str, str]) -> Gpu:
    capability = _valid(r"[1-9][0-9]?\.[0-9]{1,2}", row.get("compute_cap"))
    memory = _valid(r"[0-9]{1,9}", row.get("memory.total", "").removesuffix(" MiB"))
    return Gpu(
        name=_valid(r"[^\[].*", row["name"]) or "NVIDIA GPU",
        capability=numbers(capability) if capability else None,
        uuid=_valid("GPU-.+", row.get("uuid")),
        memory_mib=int(memory) if memory else None,
        mig=row.get("mig.mode.current") == "Enabled",
    )


def _valid(pattern: str, value: str | None) -> str | None:
    """Return a value if it has the expected form. Any field may hold "[N/A]" or "Not Supported" instead."""
    return value if value and re.fullmatch(pattern, value) else None
