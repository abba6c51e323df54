"""A build for AMD (ROCm) or Intel (XPU) GPUs lands on a machine with an NVIDIA GPU.

Among builds of one version pip takes the label that sorts last, and `rocm` and `xpu` come after every `cu`. So a page
that lists all variants gives the wrong one.

```
-f https://download.pytorch.org/whl/torch_stable.html
torch==2.3.1
```

The fix names the pages of one CUDA variant. A file whose name says that it is for other hardware, such as
`requirements-rocm.txt`, gets only `info`.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.recommendation import recommendation

NAME = "wrong-accelerator"


def check(context: RuleContext) -> Iterator[Finding]:
    torch, required = context.torch, context.required_backend
    if torch is None or required is None or torch.backend is required or torch.backend.vendor is None:
        return
    effect = f"so your {context.target.gpu_names} will go unused"
    fact = f"{context.subject()} is built for {torch.backend.vendor} GPUs, {effect}."
    if isinstance(context, PredictedInstall) and torch.variant not in context.file_variants:
        cause = f"pip takes it because its label sorts after every {required.title} label."
        yield context.finding(NAME, "warning", f"{fact} {cause}", recommendation(context))
        return
    # A card of that vendor suggests a choice. Graphics that are part of the processor do not.
    is_deliberate = any(not device.integrated for device in torch.backend.devices(context.target) or ())
    yield context.finding(NAME, "info" if is_deliberate else "warning", fact, recommendation(context))
