"""NumPy 2 meets a torch that was compiled for NumPy 1.

torch then warns "Failed to initialize NumPy: _ARRAY_API not found", and `tensor.numpy()` fails with "Numpy is not
available". This holds before torch 2.3, and on Windows before 2.4.1. Those releases do not cap NumPy, so pip takes
the newest.

```
torch==2.2.2
numpy
```

The fix caps NumPy below 2. Where NumPy is not listed and is only pulled in, this is `info`. Where another pinned
package is known to cap it, nothing is reported.
"""

from collections.abc import Iterator

from torchready.matrix.values import satisfies
from torchready.model.finding import Advice, Finding
from torchready.model.numbers import parse_numbers
from torchready.model.requirement import RequirementLine
from torchready.project.route import Route
from torchready.resolve.requirements import MergedRequirement, active_lines, merged_requirement
from torchready.rules.context import InstalledEnvironment, PredictedInstall, RuleContext
from torchready.rules.messages import finding_on

NAME = "numpy-abi"

_EFFECT = 'so converting between tensors and arrays will fail with "Numpy is not available"'


def check(context: RuleContext) -> Iterator[Finding]:
    torch = context.stack.torch if context.stack else None
    if torch is None or not torch.official or not needs_numpy1(context, torch.release):
        return
    if isinstance(context, InstalledEnvironment) and torch.variant:
        yield from _installed(context)
    elif isinstance(context, PredictedInstall) and torch.channel:
        yield from _demanded(context.prediction.lines, torch.release) if torch.channel == "pytorch" else ()
    elif isinstance(context, PredictedInstall) and torch.variant and _python_has_numpy2(context):
        before = context.route.before
        is_listed = any(line.name == "numpy" for line in context.prediction.lines)
        earlier = (
            _demanded(active_lines(before.lines, context.target), torch.release) if before and not is_listed else []
        )
        yield from earlier or _listed(context, torch.release)


def _demanded(lines: list[RequirementLine], release: str) -> list[Finding]:
    """For lines that admit only NumPy 2."""
    numpy = merged_requirement("numpy", lines)
    return [_error(numpy, release)] if numpy.line and admits_major(numpy, 2) and not admits_major(numpy, 1) else []


def _error(numpy: MergedRequirement, release: str) -> Finding:
    fact = f"torch {release} needs NumPy 1, and the file asks for {numpy}, {_EFFECT}."
    return Finding(NAME, "error", fact, "Write `numpy<2`.", numpy.span)


def needs_numpy1(context: RuleContext, torch_release: str) -> bool:
    return satisfies(torch_release, f"<{context.matrix.packages.first_torch_with_numpy2(context.target.os)}")


def _python_has_numpy2(context: RuleContext) -> bool:
    python = context.target.python
    return python is not None and python.version >= context.matrix.packages.first_python_with_numpy2


def _installed(context: InstalledEnvironment) -> Iterator[Finding]:
    numpy, torch = context.environment.packages.get("numpy"), context.environment.packages["torch"]
    # conda-forge compiles its own torch, against the NumPy that its solver then keeps.
    rebuilt = torch.installer == "conda" and torch.channel != "pytorch"
    if numpy and (parse_numbers(numpy.version) or ()) >= (2,) and not rebuilt:
        fact = f"The installed torch {torch.version} needs NumPy 1, and NumPy {numpy.version} is installed, {_EFFECT}."
        yield finding_on(
            context, NAME, "error", fact, Advice("Run `torchready install`, which moves NumPy below 2.", "install")
        )


def _listed(context: PredictedInstall, release: str) -> Iterator[Finding]:
    numpy = merged_requirement("numpy", context.prediction.lines)
    if context.route.locked:
        from torchready.resolve.lockfiles import locked_requirements

        numpy = locked_requirements(
            {"numpy": numpy}, context.route.locked, context.prediction.sources, context.target
        ).get("numpy", numpy)
    if numpy.url or not admits_major(numpy, 2):
        return
    start, advice = f"torch {release} needs NumPy 1", "Write `numpy<2`."
    if numpy.line and not admits_major(numpy, 1):
        yield _error(numpy, release)
    elif _is_capped(context) or _keeps_its_numpy(context):
        return
    elif numpy.line and context.prediction.sources.has_pypi:
        yield Finding(
            NAME, "warning", f"{start}, and {context.route.tool} will pick NumPy 2 here, {_EFFECT}.", advice, numpy.span
        )
    else:
        fact = f"{start}, and a package that pulls NumPy in may bring NumPy 2."
        yield finding_on(context, NAME, "info", fact, "Add `numpy<2`.")


def _keeps_its_numpy(context: PredictedInstall) -> bool:
    """Whether NumPy came with an earlier install, and any release satisfies this one."""
    route = context.route
    if route.installer == "image":
        return True
    return "torch" in context.prediction.inherited and route.root.replaces == "unsatisfied" and _has_numpy(route.before)


def _has_numpy(route: Route | None) -> bool:
    return route is not None and (
        route.installer == "image" or any(line.name == "numpy" for line in route.lines) or _has_numpy(route.before)
    )


def admits_major(numpy: MergedRequirement, major: int) -> bool:
    if numpy.exact:
        return numpy.exact.startswith(f"{major}.")
    return any(numpy.admits(f"{major}.{minor}.{patch}") for minor in range(27) for patch in (0, 4))


def _is_capped(context: PredictedInstall) -> bool:
    releases = {name: candidate.build.release for name, candidate in context.prediction.selected.items()}
    for name, capping in context.matrix.packages.versions_that_keep_numpy1(context.target.os).items():
        release = releases.get(name) or merged_requirement(name, context.prediction.lines).exact
        if release and satisfies(release, capping):
            return True
    return False
