"""Which GPUs a CUDA process sees. NVML ignores CUDA_VISIBLE_DEVICES, so it is applied here, by torch's rules."""

import re

from torchready.model.machine import Gpu, Machine

_LEADING_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


def visible_gpus(machine: Machine) -> tuple[Gpu, ...] | None:
    """Return the visible GPUs, or None if the GPUs are unknown. An ambiguous entry counts as all that it could mean."""
    setting = machine.env.get("CUDA_VISIBLE_DEVICES")
    if setting is None or not machine.gpus:
        return machine.gpus
    entries = setting.split(",")
    if setting.startswith("GPU-"):
        return _by_uuid(machine.gpus, _identifiers(entries, "GPU-"))
    if setting.startswith("MIG-"):
        return _by_slice(machine.gpus, _identifiers(entries, "MIG-"))
    bus_order = machine.env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return _by_index(machine.gpus, _indexes(entries), bus_order=bus_order)


def _indexes(entries: list[str]) -> list[int]:
    """Parse entries such as "0" up to the first invalid one. A repeated entry hides every GPU."""
    indexes: list[int] = []
    for entry in entries:
        match = _LEADING_INTEGER.match(entry.strip())
        if match is None:
            break
        index = int(match.group())
        if index < 0:
            break
        if index in indexes:
            return []
        indexes.append(index)
    return indexes


def _identifiers(entries: list[str], prefix: str) -> list[str]:
    """Return the entries up to the first that lacks the prefix. A repeated entry hides every GPU."""
    identifiers: list[str] = []
    for entry in entries:
        if not entry.startswith(prefix):
            break
        if entry in identifiers:
            return []
        identifiers.append(entry)
    return identifiers


def _by_index(gpus: tuple[Gpu, ...], indexes: list[int], *, bus_order: bool) -> tuple[Gpu, ...]:
    chosen = []
    for index in indexes:
        if index >= len(gpus):
            break
        chosen.append(gpus[index])
    # CUDA numbers the fastest GPU first and NVML goes by bus, so among unlike GPUs a number could mean any.
    models = {(gpu.name, gpu.capability) for gpu in gpus}
    if chosen and len(models) > 1 and not bus_order:
        return gpus
    return tuple(chosen)


def _by_uuid(gpus: tuple[Gpu, ...], prefixes: list[str]) -> tuple[Gpu, ...]:
    chosen: list[Gpu] = []
    for prefix in prefixes:
        matches = [gpu for gpu in gpus if gpu.uuid and gpu.uuid.startswith(prefix)]
        if not matches and (unidentified := [gpu for gpu in gpus if not gpu.uuid]):
            return (*chosen, *unidentified)
        if len(matches) != 1:
            break
        if matches[0] in chosen:
            return ()
        chosen += matches
    return tuple(chosen)


def _by_slice(gpus: tuple[Gpu, ...], identifiers: list[str]) -> tuple[Gpu, ...]:
    if not identifiers:
        return ()
    # Only the older form, MIG-GPU-<uuid>/<instance>/<instance>, names the parent.
    if parents := tuple(gpu for gpu in gpus if gpu.uuid and identifiers[0].startswith(f"MIG-{gpu.uuid}/")):
        return parents
    if sliced := tuple(gpu for gpu in gpus if gpu.mig):
        return sliced
    return gpus
