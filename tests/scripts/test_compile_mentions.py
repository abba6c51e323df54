"""A file that only passes CUDAExtension on compiles nothing with nvcc."""

import pytest

from torchready.model.text import Document
from torchready.scripts.api import compile_sites

IMPORT = "from torch.utils.cpp_extension import CppExtension, CUDAExtension\n"


@pytest.mark.parametrize(
    ("code", "needs_nvcc"),
    [
        ("def extensions():\n    return CppExtension, CUDAExtension\n", False),
        ("kind = CUDAExtension\nsetup(ext_modules=[kind('a', ['a.cu'])])\n", True),
        ("def extensions():\n    return [CUDAExtension('a', ['a.cu'])]\n", True),
    ],
)
def test_a_mention_counts_beside_setup_or_as_a_call(code: str, needs_nvcc: bool) -> None:
    (site,) = compile_sites(Document("/p/build.py", IMPORT + code))
    assert ("no-cuda" not in site.traits) == needs_nvcc
