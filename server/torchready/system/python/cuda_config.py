"""The header in which torch records the flags that its kernels were compiled with."""

import re

CUDA_CONFIG = "include/ATen/cuda/CUDAConfig.h"
"""Its path in torch's package."""

_FLAGS = re.compile(r'^#define NVCC_FLAGS_EXTRA "(?P<flags>.*)"', re.MULTILINE)
_CODE = re.compile(r"(?<!arch=)\b(?:sm|compute)_[0-9]{2,3}[af]?\b")


def parse_cuda_config(text: str) -> frozenset[str]:
    """Return the architectures that nvcc was told to keep: "sm_86" for `-gencode;arch=compute_86,code=sm_86`."""
    definition = _FLAGS.search(text)
    return frozenset(_CODE.findall(definition["flags"]) if definition else ())
