"""Compare the cost of checking a script with that of `ast.parse` plus one `ast.walk`.

Usage: python benchmarks/script_cost.py [FILE...]

Without files it measures a generated script of 5,000 lines in which every function runs, the worst case.
"""

import ast
import sys
import time
from collections.abc import Callable
from pathlib import Path

from torchready.backends.target import target_of
from torchready.model.encoding import decode
from torchready.model.machine import Gpu, Machine, Python
from torchready.model.text import Document
from torchready.resolve.context import CheckContext
from torchready.scripts.check import check_script
from torchready.scripts.context import ScriptContext
from torchready.system.matrix_files import bundled_matrix

ROUNDS = 25
LINES = 5000
HEAD = """\
import argparse
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=4)
options = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"
"""
STAGE = """

class Block{n}(nn.Module):
    def __init__(self, width, dropout=0.1):
        super().__init__()
        self.linear = nn.Linear(width, width * 2)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features):
        hidden = self.dropout(torch.relu(self.linear(features)))
        return hidden[:, : features.shape[1]] + features


def train{n}(epochs):
    model = Block{n}(32).to(device)
    loader = DataLoader(TensorDataset(torch.rand(64, 32)), batch_size=8, num_workers=options.workers)
    losses = []
    for epoch in range(epochs):
        for step, (batch,) in enumerate(loader):
            loss = model(batch.to(device)).pow(2).mean()
            if step % 10 == 0 and loss.item() > 0.5:
                print(f"epoch {{epoch}} step {{step}}: {{loss.item():.3f}}")
            losses.append(loss.item())
    return {{"mean": sum(losses) / len(losses), "last": losses[-1]}}


print(train{n}(2))
"""


def generated() -> Document:
    stages = (STAGE.format(n=n) for n in range(LINES // STAGE.count("\n")))
    return Document("/generated.py", HEAD + "".join(stages))


def seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def measure(document: Document, target: ScriptContext) -> str:
    def baseline() -> None:
        for _ in ast.walk(ast.parse(document.text)):
            pass

    # Alternate the two, so that a busy machine slows both alike.
    rounds = [(seconds(baseline), seconds(lambda: check_script(document, target))) for _ in range(ROUNDS)]
    base, check = (sorted(times)[ROUNDS // 2] for times in zip(*rounds, strict=True))
    lines = document.text.count("\n")
    return (
        f"{document.path}: {lines} lines, {base * 1000:.0f} ms, check {check * 1000:.0f} ms, ratio {check / base:.2f}"
    )


def main() -> None:
    matrix = bundled_matrix()
    machine = Machine("windows", gpus=(Gpu("GPU", (8, 9)),))
    context = CheckContext(matrix, target_of(machine, matrix, Python((3, 12))))
    target = ScriptContext(context, torch=(2, 9, 1), packages={})
    documents = [decode(name, Path(name).read_bytes()) for name in sys.argv[1:]] or [generated()]
    for document in documents:
        print(measure(document, target))


if __name__ == "__main__":
    main()
