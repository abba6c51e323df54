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
from torchready.rules.context import RouteScene, Scene
from torchready.rules.messages import about, subject
from torchready.rules.recommendation import way_out

NAME = "wrong-accelerator"

_VENDORS = {"rocm": "AMD", "xpu": "Intel"}


def check(scene: Scene) -> Iterator[Finding]:
    vendor = _VENDORS.get(scene.stack.torch.accelerator or "") if scene.stack else None
    if not (vendor and scene.stack and scene.target.gpus):
        return
    by_accident = isinstance(scene, RouteScene) and scene.stack.torch.variant not in scene.file_variants
    why = " pip takes it because its label sorts after every CUDA label." if by_accident else ""
    fact = f"{subject(scene)} is built for {vendor} GPUs, so your {scene.target.gpu_names} will go unused.{why}"
    # Most Intel processors have graphics, so only an AMD card beside the NVIDIA one suggests a choice.
    deliberate = not by_accident and vendor == "AMD" and "amd" in scene.target.machine.other_gpus
    yield about(scene, NAME, "info" if deliberate else "warning", fact, way_out(scene))
