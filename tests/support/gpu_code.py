"""Fatbins and torch's CUDAConfig.h, laid out as nvcc and torch's build write them."""

import struct

CUDA_CONFIG = "include/ATen/cuda/CUDAConfig.h"
_FLAGS = {"a": 0x100011, "f": 0x200011}


def fatbin(arch_list: str, kind: int | None = None) -> bytes:
    """Return the fatbin of one source file that was compiled for the like of "sm_86 sm_90a compute_90"."""
    entries = b""
    for architecture in arch_list.split():
        prefix, _, number = architecture.partition("_")
        entry_kind = kind or {"compute": 1, "sm": 2}[prefix]
        code, flags = b"\x7fELF\0\0\0\0", _FLAGS.get(number[-1], 0x11)
        entries += struct.pack("<HHIQ12xI8xQ16x", entry_kind, 0x101, 64, len(code), int(number.rstrip("af")), flags)
        entries += code
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def cuda_config(arch_list: str) -> str:
    flags = [f"-gencode;arch=compute_{code.partition('_')[2]},code={code}" for code in arch_list.split()]
    return f'#pragma once\n#define AT_CUDNN_ENABLED() 1\n\n#define NVCC_FLAGS_EXTRA "{";".join(flags)}"\n'
