"""Markers that tell one machine from the others."""

from typing import NamedTuple

from torchready.backends.target import Target

SYS_PLATFORM = {"linux": "linux", "windows": "win32", "macos": "darwin"}


class Split(NamedTuple):
    """For the machines that get a change, and for those that keep what they had."""

    new: str
    old: str


EVERYWHERE = Split("", "")


def splits(target: Target) -> list[Split]:
    """From the widest to the narrowest. The last two are by system, and by system and processor."""
    own = SYS_PLATFORM[target.os]
    machine = {"x86_64": "AMD64", "arm64": "ARM64"}.get(target.arch, target.arch) if own == "win32" else target.arch
    by_system = Split(f'sys_platform == "{own}"', f'sys_platform != "{own}"')
    by_processor = Split(
        f'{by_system.new} and platform_machine == "{machine}"', f'{by_system.old} or platform_machine != "{machine}"'
    )
    apart_from_macs = Split('sys_platform != "darwin"', 'sys_platform == "darwin"')
    return [*([] if own == "darwin" else [apart_from_macs]), by_system, by_processor]
