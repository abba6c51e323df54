"""Targets, and short ways to check and fix a script that is written inside a test."""

import json
from pathlib import Path
from textwrap import dedent

from torchready.model.finding import Finding, Fix
from torchready.model.script_target import ScriptTarget, script_facts
from torchready.model.text import Document, apply_edits
from torchready.scripts.check import check_script
from torchready.scripts.fixes import script_fixes

ROOT = Path(__file__).parents[2]
DATA = json.loads((ROOT / "shared-matrix/scripts.json").read_text(encoding="utf-8"))
FACTS = script_facts(DATA)

WINDOWS = ScriptTarget(
    "windows", FACTS, python=(3, 12, 4), gpus=((8, 9),), torch=(2, 9, 1), torch_cuda=True, packages={}
)
LINUX = WINDOWS._replace(os="linux")
LINUX_314 = LINUX._replace(python=(3, 14, 0))
MACOS = WINDOWS._replace(os="macos", gpus=(), torch_cuda=False)

IMPORTS = """\
import argparse, functools, os, platform, sys
import multiprocessing as mp
from concurrent.futures import ProcessPoolExecutor
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset, TensorDataset
"""


def script(body: str) -> str:
    return IMPORTS + dedent(body).lstrip("\n")


def document(text: str) -> Document:
    return Document("/project/train.py", text)


def findings(text: str, target: ScriptTarget = WINDOWS) -> tuple[Finding, ...]:
    found = check_script(document(text), target)
    assert found is not None, "the script does not parse"
    return found


def failing(text: str, target: ScriptTarget = WINDOWS) -> list[str]:
    """The rules that warn or worse."""
    return [finding.rule for finding in findings(text, target) if finding.fails]


def marked(text: str, finding: Finding) -> str:
    assert finding.span is not None
    return text[finding.span.start : finding.span.end]


def fixes(text: str, target: ScriptTarget = WINDOWS) -> tuple[Fix, ...]:
    """Those of the first finding."""
    return script_fixes(findings(text, target)[0], document(text), target)


def fixed(text: str, target: ScriptTarget = WINDOWS) -> str:
    return apply_edits(text, fixes(text, target)[0].edits)
