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
from torchready.rules.context import RouteScene, Scene
from torchready.rules.messages import about, subject
from torchready.rules.recommendation import way_out
from torchready.rules.unmet_dependency import source_for, unmet_need

NAME = "cpu-only-build"


def check(scene: Scene) -> Iterator[Finding]:
    because = scene.prediction.cpu_because if isinstance(scene, RouteScene) else None
    if not scene.target.gpus or (because is None and not (scene.stack and scene.stack.torch.accelerator == "cpu")):
        return
    start = subject(scene) if because is None else "The torch that conda picks here"
    unused = f"your {scene.target.gpu_names} will go unused"
    if scene.asks_for_cpu:
        yield about(scene, NAME, "info", f"{start} is CPU-only, as the file asks, so {unused}.", "")
    elif because:
        yield about(scene, NAME, "warning", f"{start} is CPU-only, so {unused}: {because}.", "Add it.")
    elif isinstance(scene, RouteScene) and (unmet := scene.prediction.unmet) and unmet.torch.variant.startswith("cu"):
        fact = f"{start} is CPU-only, so {unused}. {scene.route.tool} falls back to it: {unmet_need(unmet, scene)}."
        yield about(
            scene, NAME, "warning", fact, f"Use {unmet.dependency}." if unmet.clash else source_for(unmet, scene)
        )
    else:
        fact = f"{start} is CPU-only, so {unused}.{_why(scene) if isinstance(scene, RouteScene) else ''}"
        yield about(scene, NAME, "warning", fact, way_out(scene))


def _why(scene: RouteScene) -> str:
    """Why a PyTorch source in the file does not help."""
    pick = scene.prediction.picks["torch"]
    source, tool = next(iter(scene.prediction.sources.for_package("torch").pytorch), None), scene.route.tool
    if (
        any(option.package == "torch" for option in scene.route.options)
        and "torch" not in scene.prediction.sources.bound
    ):
        return f" The marker on its source leaves out {scene.target.platform_name}."
    if source is None and (unused := next(iter(scene.unused_sources), None)):
        rule = ": a source holds only for a package that the project lists itself" if pick.want.via else ""
        return f" The project defines {unused.name}, but torch does not come from it{rule}."
    if source is None or pick.source is None or pick.source.kind != "pypi":
        return ""
    if source.kind == "barren":
        return f" {source.name} gives nothing, as {source.note}."
    if source in scene.prediction.sources.fallbacks:
        return f" {tool} asks {source.name} only for what PyPI lacks, as it is supplemental."
    if any(
        source.offers(one) and not one.label
        for one in scene.matrix.builds("torch", scene.target.platform).of(pick.build.release)
        if scene.target.python_takes(one)
    ):
        return f" {source.name} has a file of the same name, and {tool} takes PyPI's."
    if scene.wants["torch"].exact:
        return f" {tool} takes it because {source.name} has no wheel of that release for this Python."
    return f" {tool} prefers it to the older releases on {source.name}."
