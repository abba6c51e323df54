"""Which machines a route is meant for."""

from torchready.check.route import RouteResult
from torchready.model.variant import accelerator

_VENDORS = {"rocm": "amd", "xpu": "intel"}


def meant_accelerator(result: RouteResult) -> str | None:
    """By the route's name; and for one of several in a file, by the build that it names."""
    scene = result.scene
    if scene.route.audience.accelerator or not (scene.route.root.extra or scene.route.role in ("evidence", "image")):
        return scene.route.audience.accelerator
    return "cpu" if scene.asks_for_cpu else accelerator(next(iter(named_variants(result)), None))


def is_for_others(result: RouteResult) -> bool:
    audience, target, kind = result.scene.route.audience, result.scene.target, meant_accelerator(result)
    if audience.elsewhere or audience.vendored or not audience.includes(target.os):
        return True
    if kind in _VENDORS:
        return bool(target.gpus) or _VENDORS[kind] not in target.machine.other_gpus
    return kind == "other" or (kind == "cuda" and target.gpus == ()) or (kind == "cpu" and bool(target.gpus))


def is_tagged(result: RouteResult) -> bool:
    if result.scene.route.role == "evidence":
        return names_cuda(result)
    return bool(meant_accelerator(result) or result.scene.route.audience.system)


def names_cuda(result: RouteResult) -> bool:
    return any(accelerator(variant) == "cuda" for variant in named_variants(result))


def named_variants(result: RouteResult) -> list[str]:
    """Those that the route names, or else the one that an earlier command named and this one keeps."""
    scene, torch = result.scene, result.scene.prediction.picks.get("torch")
    if scene.file_variants or scene.route.role != "evidence" or "torch" not in scene.prediction.inherited:
        return scene.file_variants
    return [torch.build.variant] if torch and torch.source and torch.source.is_pytorch else []
