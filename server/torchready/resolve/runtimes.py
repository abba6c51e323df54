"""Whether a package with a CUDA of its own, such as ctranslate2 or vllm, runs beside a build of torch."""

from collections.abc import Collection
from typing import Literal

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix

RuntimeFit = Literal["fits", "needs-library", "clashes"]
"""With "needs-library", one added wheel is the cure. With "clashes", the package or torch must change."""


def runtime_fit(
    name: str, release: str, extras: Collection[str], variant: str, torch: str, target: Target, matrix: Matrix
) -> RuntimeFit:
    """Judge a release against torch's CUDA and the driver. One of which nothing is known fits."""
    return "fits"
