import json
import re

import pytest

from torchready.matrix.known_issues import issues_in_code
from torchready.scripts.prefilter import may_use_failing_name
from torchready.system.matrix_files import bundled_matrix

NEW = ("torch==2.9.1", "torchaudio==2.9.1", "torchvision==0.24.1")
NAMES = [name for issue in issues_in_code(bundled_matrix()) for name in issue.when["uses"]]


def in_scripts(project) -> list[tuple[str, str]]:
    found = [one for one in project.findings() if one["rule"] == "known-issue" and ".txt" not in one["path"]]
    return [(one["severity"], re.search(r"torch\w*(\.\w+)+", one["message"])[0]) for one in found]


@pytest.mark.parametrize("name", NAMES)
def test_no_name_is_lost_before_its_script_is_parsed(name):
    module, _, member = name.rpartition(".")
    for text in (f"import torch\n{name}(x)\n", f"from {module} import {member}\n"):
        assert may_use_failing_name(text.encode())


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import torchaudio\ntorchaudio.info('a.wav')", [("warning", "torchaudio.info")]),
        ("import torchaudio as ta\ndef length(p):\n    return ta.info(p).num_frames", [("warning", "torchaudio.info")]),
        ("from torchaudio.io import StreamReader", [("warning", "torchaudio.io")]),
        ("from torch._six import inf", [("warning", "torch._six")]),
        ("import torch as th\nth.symeig(x)\nth.symeig(y)", [("warning", "torch.symeig")]),
        ("from torchvision import transforms\ntransforms.Scale(8)", [("warning", "torchvision.transforms.Scale")]),
        ("import torch\nif args.slow:\n    torch.eig(x)", [("info", "torch.eig")]),
        ("import torch\nif slow:\n    torch.eig(x)\ntorch.solve(a, b)", [("warning", "torch.solve")]),
        ("import torch\nif __name__ == '__main__':\n    torch.eig(x)", [("warning", "torch.eig")]),
        ("import torch\ntorch.linalg.eig(x)\ntorch.qr(x)  # torch.eig", []),
        ("try:\n    from torch._six import inf\nexcept ImportError:\n    from torch import inf", []),
        ("import torchaudio\nif hasattr(torchaudio, 'info'):\n    torchaudio.info(p)", []),
        ("import torchaudio\nhasattr(torchaudio, 'info') and torchaudio.info(p)", []),
        ("import torch\nif TORCH_MAJOR == 1:\n    from torch._six import inf", []),
        ("import torch\ndef f(x):\n    if torch.__version__ > '1.8':\n        return x\n    torch.rfft(x)", []),
        ("import torchaudio\ntorchaudio.info = my_info\ntorchaudio.info(p)", []),
        ("import torchaudio\ndef f(p) -> 'x':\n    m: torchaudio.AudioMetaData = read(p)", []),
        ("from torchvision import transforms\ndef f(transforms):\n    transforms.Scale(8)", []),
        ("import torchaudio\ntorchaudio.info(p)  # torchready: ignore[known-issue]", []),
        ("import torchaudio\ntorchaudio.info(", []),
    ],
)
def test_a_use_counts_unless_the_code_allows_for_it(project, code, expected):
    assert in_scripts(project.requiring(*NEW).with_file("run.py", code + "\n")) == expected


def test_the_release_before_the_removal_is_quiet_and_the_environment_outranks_the_files(project):
    project.with_file("run.py", "import torchaudio\ntorchaudio.info(p)\n")
    assert in_scripts(project.requiring("torch==2.8.0", "torchaudio")) == []
    assert in_scripts(project.requiring("torch>=2.8", "torchaudio")) == [("warning", "torchaudio.info")]
    project.having({"torch": "2.8.0+cu128", "torchaudio": "2.8.0+cu128"})
    assert in_scripts(project) == []


def test_a_script_goes_by_its_own_sub_project(project):
    project.requiring(*NEW).with_file("old/requirements.txt", "torch==1.13.1\n")
    project.with_file("old/src/run.py", "from torch._six import inf\n")
    assert in_scripts(project) == []
    project.with_file("new/run.py", "from torch._six import inf\n")
    assert in_scripts(project) == [("warning", "torch._six")]


def test_loading_audio_needs_torchcodec_only_where_it_is_missing(project):
    project.with_file("run.py", "import torchaudio\ntorchaudio.load(p)\n")
    assert in_scripts(project.requiring(*NEW)) == [("warning", "torchaudio.load")]
    assert in_scripts(project.requiring(*NEW, "torchcodec==0.8.1")) == []


def test_tests_and_names_that_an_imported_module_puts_back_are_passed_over(project):
    project.requiring(*NEW).with_file("test_audio.py", "import torchaudio\ntorchaudio.info(p)\n")
    project.with_file("compat.py", "import torchaudio\ntorchaudio.info = print\n")
    assert in_scripts(project.with_file("run.py", "import compat\nimport torchaudio\ntorchaudio.info(p)\n")) == []


def test_a_notebook_is_searched_across_its_cells(project):
    cells = [{"cell_type": "code", "source": [text]} for text in ("%time\nimport torchaudio", "torchaudio.info(p)")]
    project.requiring(*NEW).with_file("look.ipynb", json.dumps({"nbformat": 4, "metadata": {}, "cells": cells}))
    assert in_scripts(project) == [("warning", "torchaudio.info")]


def test_scripted_code_is_a_fault_only_on_a_gpu_that_the_compiler_does_not_know(project):
    project.on(python="3.8.18").with_file("run.py", "import torch\n@torch.jit.script\ndef f(x):\n    return x\n")
    project.requiring("-f https://download.pytorch.org/whl/cu113/torch_stable.html", "torch==1.12.1+cu113")
    assert in_scripts(project) == [("warning", "torch.jit.script")]
    assert in_scripts(project.on(gpus=["RTX 3090"])) == []
