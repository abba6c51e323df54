"""Environment markers that tell one machine from the others."""

from typing import NamedTuple

from torchready.backends.target import Target

SYS_PLATFORM = {"linux": "linux", "windows": "win32", "macos": "darwin"}
_WINDOWS_MACHINES = {"x86_64": "AMD64", "arm64": "ARM64"}


class MarkerSplit(NamedTuple):
    """Two markers that exclude each other. An empty `unchanged` means that every machine gets the change."""

    changed: str
    """The marker of the machines that get a change."""
    unchanged: str
    """The marker of the machines that keep what they had."""

    def single_quoted(self) -> "MarkerSplit":
        """Return the markers as they are written inside a TOML string."""
        return MarkerSplit(self.changed.replace('"', "'"), self.unchanged.replace('"', "'"))


EVERYWHERE = MarkerSplit("", "")
_ALL_BUT_MACS = MarkerSplit('sys_platform != "darwin"', 'sys_platform == "darwin"')


def split_by_system(target: Target) -> MarkerSplit:
    system = SYS_PLATFORM[target.os]
    return MarkerSplit(f'sys_platform == "{system}"', f'sys_platform != "{system}"')


def split_by_processor(target: Target) -> MarkerSplit:
    """Return the split that changes only the target's system on the target's kind of processor."""
    machine = _WINDOWS_MACHINES.get(target.arch, target.arch) if target.os == "windows" else target.arch
    by_system = split_by_system(target)
    return MarkerSplit(
        f'{by_system.changed} and platform_machine == "{machine}"',
        f'{by_system.unchanged} or platform_machine != "{machine}"',
    )


def splits_for(target: Target) -> list[MarkerSplit]:
    """Return the splits that give the target a change, from the widest to the narrowest."""
    splits = [split_by_system(target), split_by_processor(target)]
    return splits if target.os == "macos" else [_ALL_BUT_MACS, *splits]


def join_markers(*markers: str) -> str:
    """Return the marker that holds where all of these do. Empty ones are left out."""
    parts = [marker for marker in markers if marker]
    if len(parts) == 1:
        return parts[0]
    return " and ".join(f"({part})" if " or " in part else part for part in parts)
