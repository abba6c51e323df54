"""The build exists only on PyTorch's or a GPU vendor's own package index, which the file does not name.

PyPI holds one build for each release and platform, and never one with a suffix such as `+cu121`. `pip freeze` writes
the suffix but not the place it came from, so the install ends in "No matching distribution found".

```
torch==2.1.1+cu121
```

The fix adds a `-f` line for each package, which leaves every other package on PyPI:

```
-f https://download.pytorch.org/whl/cu121/torch/
torch==2.1.1+cu121
```

The same holds for a dependency that PyPI lacks: the triton of a ROCm or XPU build, or of 2.7 and 2.8 on Arm, and AMD's
`rocm` and device packages. So a ROCm or XPU build needs its whole index, and a `-f` line for torch alone is not enough.
An explicit index of uv's, or source of Poetry's, serves only the packages that the project lists and ties to it. uv
ignores the source of a package that only torch requires.
"""

from collections.abc import Iterator

from torchready.matrix.builds import ROOT_DIRECTORY, Build
from torchready.model.finding import Advice, Finding
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.requirements import MergedRequirement
from torchready.rules.context import PredictedInstall
from torchready.rules.index_advice import add_option, source_advice
from torchready.rules.messages import describe_unmet
from torchready.rules.recommendation import recommendation

NAME = "missing-index"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    if unmet := context.prediction.unmet:
        fact = f"{describe_unmet(unmet, context)}, so {context.tool} will refuse the install."
        yield context.finding(NAME, "error", fact, source_advice(unmet, context))
        return

    requirement = failure.requirement
    start = f"{context.tool} will not find {requirement}"
    if failure.cause:
        if requirement.label:
            advice = "Remove the + suffix from the version, because the source chooses the build."
        else:
            advice = "Correct the source that is set for this package."
        yield context.finding(NAME, "error", f"{start}: {failure.cause}.", advice, package=requirement.name)
        return

    if requirement.label:
        on_pypi = f"no versions with a suffix such as +{requirement.label}"
    else:
        on_pypi = f"none for {context.target.platform_name}"
    fact = f"{start}: PyPI has {on_pypi}, and {_what_is_not_named(context, failure)}."
    yield context.finding(
        NAME, "error" if failure.certain else "warning", fact, _advice(context, failure), package=requirement.name
    )


def _what_is_not_named(install: PredictedInstall, failure: ResolutionFailure) -> str:
    if failure.builds and failure.builds[0].is_vendors:
        return f"{install.matrix.indexes.name_of(failure.builds[0])} is not set up as a source"
    if install.matrix.indexes.is_vendors_label(failure.requirement.label):
        return "no other index is set up as a source"
    return "PyTorch's own index is not set up as a source"


def _advice(install: PredictedInstall, failure: ResolutionFailure) -> Advice:
    requirement = failure.requirement
    takes_options = requirement.line is not None and requirement.line.syntax == "lines"
    if not failure.builds and install.matrix.indexes.is_vendors_label(requirement.label):
        return Advice(
            "Versions with that suffix are on a GPU vendor's own index. Add the index that this one was installed from."
        )
    if not failure.builds:
        if takes_options:
            return Advice(add_option(install, _assumed_build(requirement), requirement.name))
        return Advice(f"Install it from PyTorch's {requirement.label} index.")
    solution = install.solution
    if not takes_options or solution is None or solution.moves:
        return recommendation(install)
    if requirement.admits(solution.builds[requirement.name].full_version):
        return Advice(add_option(install, solution.torch, requirement.name))
    return recommendation(install)


def _assumed_build(requirement: MergedRequirement) -> Build:
    """Describe a build that is newer than the matrix, in the directory that its label names."""
    label = requirement.label
    return Build(requirement.name, "", label, label, "", (f"{ROOT_DIRECTORY}/{label}",), "inferred", "")
