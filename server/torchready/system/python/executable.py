"""The processor and word size that an executable's header names: ELF, PE or Mach-O."""

from typing import Literal, NamedTuple

from torchready.system.fs import read_bytes


class ExecutableHeader(NamedTuple):
    """What a program was built for."""

    bits: int
    arch: str | None


HEADER_SIZE = 4096
"""How much of a file's start `parse_header` needs."""
ELF_MAGIC = b"\x7fELF"
PE_MAGIC = b"MZ"

_PE_SIGNATURE = b"PE\0\0"
_SHORTEST_HEADER = 64

_ELF_BITS = {1: 32, 2: 64}
_ELF_MACHINES = {3: "x86", 40: "armv7l", 62: "x86_64", 183: "aarch64"}
_PE_MACHINES = {
    0x014C: ExecutableHeader(32, "x86"),
    0x8664: ExecutableHeader(64, "x86_64"),
    0xAA64: ExecutableHeader(64, "arm64"),
}
_MACH_O_CPU_TYPES = {0x01000007: "x86_64", 0x0100000C: "arm64"}


def read_header(path: str) -> ExecutableHeader | None:
    return parse_header(read_bytes(path, HEADER_SIZE))


def parse_header(head: bytes) -> ExecutableHeader | None:
    if len(head) < _SHORTEST_HEADER:
        return None
    if head.startswith(ELF_MAGIC):
        return _elf_header(head)
    if head.startswith(PE_MAGIC):
        return _pe_header(head)
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        cpu_type = _number(head, offset=4, size=4)
        return ExecutableHeader(64, _MACH_O_CPU_TYPES.get(cpu_type))
    if head.startswith(b"\xca\xfe\xba\xbe"):
        # A universal binary runs as whatever the machine is.
        return ExecutableHeader(64, None)
    return None


def _elf_header(head: bytes) -> ExecutableHeader | None:
    elf_class, is_little_endian = head[4], head[5] == 1
    if elf_class not in _ELF_BITS:
        return None
    machine = _number(head, offset=18, size=2, order="little" if is_little_endian else "big")
    return ExecutableHeader(_ELF_BITS[elf_class], _ELF_MACHINES.get(machine))


def pe_header_offset(head: bytes) -> int | None:
    """Return where the header starts that follows a PE file's signature, or None if there is no signature."""
    signature_at = _number(head, offset=0x3C, size=4)
    if not head.startswith(_PE_SIGNATURE, signature_at):
        return None
    return signature_at + len(_PE_SIGNATURE)


def _pe_header(head: bytes) -> ExecutableHeader | None:
    offset = pe_header_offset(head)
    if offset is None:
        return None
    return _PE_MACHINES.get(_number(head, offset=offset, size=2))


def _number(data: bytes, *, offset: int, size: int, order: Literal["little", "big"] = "little") -> int:
    return int.from_bytes(data[offset : offset + size], order)
