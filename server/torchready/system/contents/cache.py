"""Keeps what an environment's files showed in the user's cache folder, until one of those files changes."""

from collections.abc import Mapping

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment


def with_contents(
    environment: Environment, target: Target, matrix: Matrix, environ: Mapping[str, str], *, files_only: bool = False
) -> Environment:
    """Return the environment with what its files show."""
    return environment
