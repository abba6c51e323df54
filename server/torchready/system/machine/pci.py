"""The graphics devices on the PCI bus, which show even when no driver is installed."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchready.system.fs import names_in, read_text, resolved

_VENDORS = {"10de": "nvidia", "1002": "amd", "8086": "intel"}
# VGA and 3D controllers; AMD's data-centre GPUs are "other" display controllers.
_GRAPHICS_CLASSES = ("0300", "0302", "0380")
_NAME_LISTS = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids")


class PciCard(NamedTuple):
    """A graphics device on the PCI bus."""

    vendor: str
    """"nvidia", "amd" or "intel"."""
    device: str
    """Four hexadecimal digits."""
    driver: str | None = None
    """The Linux kernel driver that holds it."""


def linux_cards(root: str = "") -> tuple[PciCard, ...] | None:
    """Return the cards in sysfs, or None when the bus cannot be seen."""
    bus = f"{root}/sys/bus/pci/devices"
    addresses = names_in(bus)
    cards = []
    for folder in (f"{bus}/{address}" for address in addresses):
        vendor = _VENDORS.get(_digits(f"{folder}/vendor"))
        if vendor is None or _digits(f"{folder}/class") not in _GRAPHICS_CLASSES:
            continue
        link = f"{folder}/driver"
        driver = os.path.basename(resolved(link)) if os.path.islink(link) else None
        # vfio holds a card for a virtual machine, on purpose.
        if driver not in ("vfio-pci", "pci-stub"):
            cards.append(PciCard(vendor, _digits(f"{folder}/device"), driver))
    return tuple(cards) if addresses else None


def windows_cards(devices: Mapping[str, Sequence[str]]) -> tuple[PciCard, ...] | None:
    """Return the cards among devices, given as instance IDs with the compatible IDs that name their class."""
    cards = []
    for instance, compatible in devices.items():
        found = re.search(r"ven_(\w{4})&dev_(\w{4})", instance.lower())
        graphics = any(f"CC_{code}" in each.upper() for each in compatible for code in _GRAPHICS_CLASSES)
        if found and found[1] in _VENDORS and graphics:
            cards.append(PciCard(_VENDORS[found[1]], found[2]))
    return tuple(cards) if devices else None


def windows_devices() -> dict[str, list[str]]:
    """List the PCI devices that are present, or none if that fails. The registry alone keeps removed cards too."""
    devices: dict[str, list[str]] = {}
    if sys.platform == "win32":
        import ctypes
        import winreg

        present_on_bus = 0x101  # CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT
        buffer = ctypes.create_unicode_buffer(1 << 17)
        try:
            if ctypes.WinDLL("cfgmgr32").CM_Get_Device_ID_ListW("PCI", buffer, len(buffer), present_on_bus):
                return {}
            for instance in filter(None, ctypes.wstring_at(buffer, len(buffer)).rstrip("\0").split("\0")):
                with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"SYSTEM\CurrentControlSet\Enum\{instance}") as key:
                    devices[instance] = winreg.QueryValueEx(key, "CompatibleIDs")[0]
        except OSError:
            return {}
    return devices


def nvidia_name(card: PciCard, root: str = "") -> str:
    """Return the product's name where the system has a list of them, and otherwise the PCI identifier."""
    for path in _NAME_LISTS:
        section = re.search(r"^10de .*\n((?:[\t#].*\n)*)", read_text(root + path, 1 << 23), re.M)
        product = re.search(rf"^\t{re.escape(card.device)} .*\[(.+)\]", section[1], re.M) if section else None
        if product:
            return f"NVIDIA {product[1]}"
    return f"NVIDIA GPU (PCI 10de:{card.device})"


def _digits(path: str) -> str:
    return read_text(path, 16).removeprefix("0x")[:4].lower()
