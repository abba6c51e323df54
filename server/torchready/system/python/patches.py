"""Installed packages that were mended in place, as the remedy of a known issue says."""

from torchready.matrix.known_issues import known_issues
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.system.fs import read_text


def with_patches(environment: Environment, matrix: Matrix) -> Environment:
    packages = dict(environment.packages)
    for issue in known_issues(matrix):
        package = packages.get(next(iter(issue.packages)))
        if package is None or issue.patch is None:
            continue
        lines = read_text(f"{package.location}/{issue.patch['file']}").splitlines()
        # People often keep the old line as a comment.
        if lines and not any(issue.patch["removes"] in line.partition("#")[0] for line in lines):
            packages[package.name] = package._replace(patched=(*package.patched, issue.name))
    return environment._replace(packages=packages)
