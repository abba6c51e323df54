"""The other installed packages that a new torch or NumPy can break."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torchready.actions.transaction import requirements_in
from torchready.matrix.builds import Build
from torchready.matrix.toolchain import compiled_packages
from torchready.matrix.values import satisfies
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import SolveRequest
from torchready.rules.numpy_abi import admits_major


class Dependent(NamedTuple):
    package: str
    """With its version."""
    needs: str
    specifier: str
    compiled: bool = False
    """It was built for the installed torch, which its metadata does not say."""


def dependents_of(context: CheckContext) -> list[Dependent]:
    environment, matrix = context.environment, context.matrix
    if environment is None or context.installed is None:
        return []
    found = [
        Dependent(f"{name} {environment.packages[name].version}", need.name, str(need.specifier))
        for name, need in requirements_in(environment)
        if name in environment.packages and name not in matrix.family
        # A label is the very thing that an install may have to change.
        if need.name in (*matrix.family, "numpy") and need.specifier and "+" not in str(need.specifier)
    ]
    series = "=={}.{}.*".format(*context.installed.torch.version.release, 0)
    return found + [
        Dependent(f"{name} {environment.packages[name].version}", "torch", series, compiled=True)
        for name, compiles in compiled_packages(matrix, context.target.os).items()
        if name in environment.packages and compiles != "when-run"
    ]


def sparing(request: SolveRequest, dependents: list[Dependent]) -> SolveRequest:
    """The wish, narrowed to what they all accept."""
    requirements = dict(request.requirements)
    for one in dependents:
        if requirement := requirements.get(one.needs):
            requirements[one.needs] = requirement._replace(
                specifier=",".join(filter(None, [requirement.specifier, one.specifier]))
            )
    return request._replace(requirements=requirements)


def casualties(
    dependents: list[Dependent], arriving: Mapping[str, Build], caps_numpy: bool
) -> Iterator[tuple[str, str]]:
    """Each one that the install leaves broken, with a sentence that says so."""
    for one in dependents:
        build = arriving.get(one.needs)
        if build and one.compiled:
            yield one.package, f"{one.package} was compiled for the old torch. Install it again afterwards."
        elif build and not satisfies(build.release, one.specifier):
            yield one.package, f"{one.package} needs {one.needs}{one.specifier}, so it may stop working."
        elif one.needs == "numpy" and caps_numpy and not admits_major(MergedRequirement("numpy", one.specifier), 1):
            yield one.package, f"{one.package} needs numpy{one.specifier}, so it may stop working."
