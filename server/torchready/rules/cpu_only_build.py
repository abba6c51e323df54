"""There is an NVIDIA GPU, and this build of torch cannot use it.

PyPI's wheels for Windows are CPU-only in every release, as were those for Arm Linux before 2.11. Nothing fails:
`torch.cuda.is_available()` is just false. An extra index does not help an unpinned torch once PyPI has a newer one.

```
torch==2.5.1
```

The fix adds the `-f` lines of a CUDA build that fits the GPU and driver. A Mac still gets its wheel from PyPI.

```
-f https://download.pytorch.org/whl/cu124/torch/
torch==2.5.1
```

Where the file asks for the CPU build, by `+cpu`, by the `cpu` index or by listing `torch-directml`, this is only
`info`.
"""

from collections.abc import Iterator

from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of
from torchready.model.finding import Advice, Finding
from torchready.resolve.candidates import Candidate
from torchready.resolve.sources import Source
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import describe_unmet
from torchready.rules.recommendation import recommendation, source_advice

NAME = "cpu-only-build"


def check(context: RuleContext) -> Iterator[Finding]:
    if context.required_backend is None:
        return
    if context.prediction and context.prediction.is_cpu_only:
        subject = "The torch that conda picks here"
    elif context.torch and context.torch.backend is CPU:
        subject = context.subject()
    else:
        return
    effect = f"so your {context.target.gpu_names} will go unused"
    if context.asks_for_cpu:
        yield context.finding(NAME, "info", f"{subject} is CPU-only, as the file asks, {effect}.", "")
    elif isinstance(context, PredictedInstall):
        fact, advice = _with_cause(context, f"{subject} is CPU-only, {effect}")
        yield context.finding(NAME, "warning", fact, advice)
    else:
        yield context.finding(NAME, "warning", f"{subject} is CPU-only, {effect}.", recommendation(context))


def _with_cause(install: PredictedInstall, statement: str) -> tuple[str, Advice]:
    """Finish the statement with why the installer takes that build, and choose the advice to match."""
    if reason := install.prediction.cpu_only_reason:
        return f"{statement}: {reason}.", Advice("Add it.")
    unmet = install.prediction.unmet
    if unmet and backend_of(unmet.torch.variant) is install.required_backend:
        advice = f"Use {unmet.dependency}." if unmet.clash else source_advice(unmet, install)
        return f"{statement}. {install.tool} falls back to it: {describe_unmet(unmet, install)}.", Advice(advice)
    if cause := _why_source_does_not_help(install):
        return f"{statement}. {cause}.", recommendation(install)
    return f"{statement}.", recommendation(install)


def _why_source_does_not_help(install: PredictedInstall) -> str | None:
    """Say why torch does not come from a PyTorch index that the project names."""
    candidate, sources = install.prediction.selected["torch"], install.prediction.sources
    if "torch" not in sources.bound and any(option.package == "torch" for option in install.route.options):
        return f"The marker on its source leaves out {install.target.platform_name}"
    if searched := sources.for_package("torch").pytorch:
        is_from_pypi = candidate.source is not None and candidate.source.kind == "pypi"
        return _why_pypi_wins(install, searched[0], candidate) if is_from_pypi else None
    if unused := install.unused_sources:
        cause = f"The project defines {unused[0].name}, but torch does not come from it"
        if candidate.requirement.via:
            return f"{cause}: a source holds only for a package that the project lists itself"
        return cause
    return None


def _why_pypi_wins(install: PredictedInstall, source: Source, candidate: Candidate) -> str:
    if source.kind == "empty":
        return f"{source.name} gives nothing, as {source.note}"
    if source in install.prediction.sources.fallbacks:
        return f"{install.tool} asks {source.name} only for what PyPI lacks, as it is supplemental"
    builds = install.matrix.builds("torch", install.target.platform).of(candidate.build.release)
    if any(source.offers(build) and not build.label and install.target.python_takes(build) for build in builds):
        return f"{source.name} has a file of the same name, and {install.tool} takes PyPI's"
    if install.requirements["torch"].exact:
        return f"{install.tool} takes it because {source.name} has no wheel of that release for this Python"
    return f"{install.tool} prefers it to the older releases on {source.name}"
