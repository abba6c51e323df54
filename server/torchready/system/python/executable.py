"""The processor and word size that an executable's header names: ELF, PE or Mach-O."""

from typing import Literal, NamedTuple

from torchready.system.fs import read_bytes


class ExecutableHeader(NamedTuple):
    bits: int
    arch: str | None


_ELF = {3: "x86", 40: "armv7l", 62: "x86_64", 183: "aarch64"}
_PE = {
    0x014C: ExecutableHeader(32, "x86"),
    0x8664: ExecutableHeader(64, "x86_64"),
    0xAA64: ExecutableHeader(64, "arm64"),
}
_MACH_O = {0x01000007: "x86_64", 0x0100000C: "arm64"}


def read_target(path: str) -> ExecutableHeader | None:
    head = read_bytes(path, 4096)
    if len(head) < 64:
        return None
    if head.startswith(b"\x7fELF") and head[4] in (1, 2):
        return ExecutableHeader(32 * head[4], _ELF.get(_number(head, 18, 2, "little" if head[5] == 1 else "big")))
    if head.startswith(b"MZ"):
        start = _number(head, 0x3C, 4)
        return _PE.get(_number(head, start + 4, 2)) if head.startswith(b"PE\0\0", start) else None
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        return ExecutableHeader(64, _MACH_O.get(_number(head, 4, 4)))
    if head.startswith(b"\xca\xfe\xba\xbe"):
        # A universal binary runs as whatever the machine is.
        return ExecutableHeader(64, None)
    return None


def _number(data: bytes, start: int, size: int, order: Literal["little", "big"] = "little") -> int:
    return int.from_bytes(data[start : start + size], order)
