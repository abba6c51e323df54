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
from torchready.rules.messages import finding_on, subject
from torchready.rules.recommendation import recommendation

NAME = "wrong-accelerator"

_VENDORS = {"rocm": "AMD", "xpu": "Intel"}


def check(context: RuleContext) -> Iterator[Finding]:
    vendor = _VENDORS.get(context.stack.torch.accelerator or "") if context.stack else None
    if not (vendor and context.stack and context.target.gpus):
        return
    by_accident = isinstance(context, PredictedInstall) and context.stack.torch.variant not in context.file_variants
    why = " pip takes it because its label sorts after every CUDA label." if by_accident else ""
    fact = f"{subject(context)} is built for {vendor} GPUs, so your {context.target.gpu_names} will go unused.{why}"
    # Most Intel processors have graphics, so only an AMD card beside the NVIDIA one suggests a choice.
    deliberate = not by_accident and vendor == "AMD" and "amd" in context.target.machine.other_gpus
    yield finding_on(context, NAME, "info" if deliberate else "warning", fact, recommendation(context))
