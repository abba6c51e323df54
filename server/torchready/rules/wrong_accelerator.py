"""The build is for one vendor's GPUs, and the machine has another's, which will go unused.

PyPI's Linux wheels are for NVIDIA, so a plain `torch` says "Found no NVIDIA driver" on a Radeon or an Arc. An extra
index does not help once PyPI has a newer release than it has.

```
--extra-index-url https://download.pytorch.org/whl/rocm6.0
torch    # with an RX 7900 XTX
```

It also happens the other way round. Among builds of one version pip picks the + suffix that sorts last, and `rocm` and
`xpu` come after every `cu`. So a page that lists all builds, such as `torch_stable.html`, gives the wrong one.

The fix names the source of a build for this GPU. It is only `info` for a file whose name says that it is for other
hardware, such as `requirements-rocm.txt`, and for a CUDA build that [ZLUDA](gpus/amd.md#left-alone) is assumed to run.
With cards of two vendors, the build that the files name is checked against its own vendor's card.
"""

from collections.abc import Iterator

from torchready.backends.registry import backend_of
from torchready.model.finding import Finding, FindingData
from torchready.resolve.stack import StackPackage
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import describe_unmet
from torchready.rules.recommendation import recommendation
from torchready.rules.unused_source import why_source_does_not_help

NAME = "wrong-accelerator"


def check(context: RuleContext) -> Iterator[Finding]:
    torch, required = context.torch, context.required_backend
    if torch is None or torch.backend.vendor is None:
        return
    if context.layer:
        fact = (
            f"{_built_for(context, torch)}, so it can use your GPU only through {context.layer}, which torchready"
            " does not check."
        )
        finding = context.finding(NAME, "info", fact, "If you do not use that, install a build for your GPU instead.")
        yield finding._replace(data=FindingData(is_unjudged=True))
        return
    if required is None or torch.backend is required:
        return
    fact = f"{_built_for(context, torch)}, so your {context.target.gpu_names} will go unused."
    if isinstance(context, PredictedInstall) and torch.variant not in context.file_variants:
        cause = _why_it_is_taken(context)
        yield context.finding(NAME, "warning", f"{fact} {cause}." if cause else fact, recommendation(context))
        return
    # A card of that vendor suggests a choice. Graphics that are part of the processor do not.
    is_deliberate = any(not device.integrated for device in torch.backend.devices(context.target) or ())
    yield context.finding(NAME, "info" if is_deliberate else "warning", fact, recommendation(context))


def _built_for(context: RuleContext, torch: StackPackage) -> str:
    return f"{context.subject()} is built for {torch.backend.vendor} GPUs"


def _why_it_is_taken(install: PredictedInstall) -> str | None:
    """Say why the installer takes a variant that the files do not name."""
    candidate, required = install.prediction.selected.get("torch"), install.required_backend
    if candidate is None or candidate.source is None or required is None:
        return None
    if candidate.source.kind == "pypi":
        unmet = install.prediction.unmet
        if unmet and backend_of(unmet.torch.variant) is required:
            return f"{install.tool} falls back to this build because {describe_unmet(unmet, install)}"
        return why_source_does_not_help(install)
    if candidate.source.is_pytorch and not candidate.source.directory and candidate.build.label > str(required.name):
        return (
            f"pip picks this build because its suffix after the + sorts higher than that of every {required.title}"
            " build"
        )
    return None
