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

from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import finding_on, subject
from torchready.rules.recommendation import recommendation
from torchready.rules.unmet_dependency import source_for, unmet_need

NAME = "cpu-only-build"


def check(context: RuleContext) -> Iterator[Finding]:
    because = context.prediction.cpu_because if isinstance(context, PredictedInstall) else None
    if not context.target.gpus or (
        because is None and not (context.stack and context.stack.torch.accelerator == "cpu")
    ):
        return
    start = subject(context) if because is None else "The torch that conda picks here"
    unused = f"your {context.target.gpu_names} will go unused"
    if context.asks_for_cpu:
        yield finding_on(context, NAME, "info", f"{start} is CPU-only, as the file asks, so {unused}.", "")
    elif because:
        yield finding_on(context, NAME, "warning", f"{start} is CPU-only, so {unused}: {because}.", "Add it.")
    elif (
        isinstance(context, PredictedInstall)
        and (unmet := context.prediction.unmet)
        and unmet.torch.variant.startswith("cu")
    ):
        fact = f"{start} is CPU-only, so {unused}. {context.route.tool} falls back to it: {unmet_need(unmet, context)}."
        yield finding_on(
            context, NAME, "warning", fact, f"Use {unmet.dependency}." if unmet.clash else source_for(unmet, context)
        )
    else:
        fact = f"{start} is CPU-only, so {unused}.{_why(context) if isinstance(context, PredictedInstall) else ''}"
        yield finding_on(context, NAME, "warning", fact, recommendation(context))


def _why(context: PredictedInstall) -> str:
    """Why a PyTorch source in the file does not help."""
    candidate = context.prediction.selected["torch"]
    source, tool = next(iter(context.prediction.sources.for_package("torch").pytorch), None), context.route.tool
    if (
        any(option.package == "torch" for option in context.route.options)
        and "torch" not in context.prediction.sources.bound
    ):
        return f" The marker on its source leaves out {context.target.platform_name}."
    if source is None and (unused := next(iter(context.unused_sources), None)):
        rule = ": a source holds only for a package that the project lists itself" if candidate.requirement.via else ""
        return f" The project defines {unused.name}, but torch does not come from it{rule}."
    if source is None or candidate.source is None or candidate.source.kind != "pypi":
        return ""
    if source.kind == "empty":
        return f" {source.name} gives nothing, as {source.note}."
    if source in context.prediction.sources.fallbacks:
        return f" {tool} asks {source.name} only for what PyPI lacks, as it is supplemental."
    if any(
        source.offers(one) and not one.label
        for one in context.matrix.builds("torch", context.target.platform).of(candidate.build.release)
        if context.target.python_takes(one)
    ):
        return f" {source.name} has a file of the same name, and {tool} takes PyPI's."
    if context.requirements["torch"].exact:
        return f" {tool} takes it because {source.name} has no wheel of that release for this Python."
    return f" {tool} prefers it to the older releases on {source.name}."
