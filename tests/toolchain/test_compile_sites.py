import json

import pytest

from torchready.model.text import Document
from torchready.scripts.api import compile_sites, may_compile

HEAD = "import os, torch\nfrom torch.utils.cpp_extension import *\nfrom torch.utils import cpp_extension as ext\n"


def sites(body: str) -> list[tuple[str, set[str]]]:
    text = HEAD + body
    found = compile_sites(Document("/p/setup.py", text))
    assert may_compile(text.encode())
    return [(text[span.start : span.end], set(traits)) for span, traits in found]


@pytest.mark.parametrize(
    ("body", "found", "traits"),
    [
        ("CUDAExtension('a', files)", "CUDAExtension", set()),
        ("torch.utils.cpp_extension.CUDAExtension('a', [])", "torch.utils.cpp_extension.CUDAExtension", set()),
        ("if __name__ == '__main__':\n    ext.CUDAExtension('a', [])", "ext.CUDAExtension", set()),
        ("if torch.cuda.is_available():\n    kind = CUDAExtension", "CUDAExtension", set()),
        ("if torch.cuda.is_available() and CUDA_HOME:\n    kind = CUDAExtension", "CUDAExtension", {"optional"}),
        ("kind = CUDAExtension if os.getenv('GPU') else CppExtension", "CUDAExtension", {"optional"}),
        ("def f():\n    if not CUDA_HOME:\n        return []\n    CUDAExtension()", "CUDAExtension", {"optional"}),
        ("load('a', ['a.cpp', 'a.cu'])", "load", {"at-run-time"}),
        ("files = glob('*.cu')\next.load(name='a', sources=files)", "ext.load", {"at-run-time"}),
        ("load_inline('a', cpp, cuda_sources=[kernel])", "load_inline", {"at-run-time"}),
        ("try:\n    load('a', ['a.cu'])\nexcept Exception:\n    pass", "load", {"at-run-time", "optional"}),
        ("try:\n    load('a', ['a.cu'])\nexcept Exception:\n    raise", "load", {"at-run-time"}),
        ("CUDAExtension('a', [], extra_compile_args={'nvcc': ['-arch=native']})", "CUDAExtension", {"own-targets"}),
    ],
)
def test_finds(body, found, traits):
    assert sites(body) == [(found, traits)]


@pytest.mark.parametrize(
    "body",
    [
        "CppExtension('a', ['a.cpp'])  # not CUDAExtension(",
        "'''CUDAExtension(...)'''",
        "load('a', ['a.cpp'])",
        "load('a', files, with_cuda=False)  # 'a.cu'",
        "load_inline('a', cpp, cuda_sources=None)",
        "torch.load('model.cu')",
    ],
)
def test_finds_no_cuda(body):
    assert [traits for _, traits in sites(body)] == [{"no-cuda"}]


def test_finds_nothing_in_a_half_typed_script():
    assert sites("CUDAExtension(") == []


def test_a_notebook_cell_is_found_in_the_files_text():
    source = ["!nvidia-smi\n", "from torch.utils.cpp_extension import load\n", "load('a', ['a.cu'])"]
    text = json.dumps({"cells": [{"cell_type": "code", "source": source}]})
    [(span, _)] = compile_sites(Document("/p/n.ipynb", text))
    assert text[span.start :].startswith("load('a'")


def test_an_edit_that_changes_only_how_it_is_compiled_is_a_change():
    before, after = (Document("/p/s.py", f"{HEAD}CUDAExtension('a', [{flag}])") for flag in ("", "'-arch=native'"))
    assert compile_sites(before) != compile_sites(after)
