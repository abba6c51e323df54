"""Which of the lines that an installer refuses have to do with torch. The others are left to the installer."""

import re

from torchready.matrix.matrix import Matrix
from torchready.model.requirement import BadLine

# PyTorch's own host, or a path like that of a mirror: .../pytorch-wheels/cu121.
_PYTORCH_ADDRESS = r"(?i)download[\w-]*\.pytorch\.org|torch[\w-]*/(whl|cu[0-9])"


def concerns_torch(line: BadLine, matrix: Matrix) -> bool:
    """Tell whether a line names torch, a companion or a PyTorch index."""
    names = "|".join(["pytorch", *matrix.family])
    return _names_package(line, names) or re.search(_PYTORCH_ADDRESS, line.text) is not None


def names_torch_itself(line: BadLine) -> bool:
    return _names_package(line, "pytorch|torch")


def _names_package(line: BadLine, names: str) -> bool:
    """Tell whether one of the names stands alone, and not within a longer name, a path or a list of extras."""
    return re.search(rf"(?i)(?<![\w./\[-])({names})(?![\w./-])", line.text) is not None
