"""Which refused lines are torchready's business."""

import re

from torchready.matrix.matrix import Matrix
from torchready.model.requirement import BadLine


def concerns_torch(line: BadLine, matrix: Matrix) -> bool:
    names = "|".join(matrix.family)
    by_name = re.search(rf"(?i)(?<![\w./\[-])(pytorch|{names})(?![\w./-])", line.text)
    return bool(by_name or re.search(r"(?i)download[\w-]*\.pytorch\.org|torch[\w-]*/(whl|cu[0-9])", line.text))


def names_torch_itself(line: BadLine) -> bool:
    return re.search(r"(?i)(?<![\w./\[-])(py)?torch(?![\w./-])", line.text) is not None
