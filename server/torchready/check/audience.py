"""Which machines a route is meant for."""

from torchready.check.route import RouteResult
from torchready.model.variant import accelerator

_VENDORS = {"rocm": "amd", "xpu": "intel"}


def meant_accelerator(result: RouteResult) -> str | None:
    """By the route's name; and for one of several in a file, by the build that it names."""
    install = result.install
    if install.route.intended_for.accelerator or not (
        install.route.root.extra or install.route.role in ("command", "image")
    ):
        return install.route.intended_for.accelerator
    return "cpu" if install.asks_for_cpu else accelerator(next(iter(named_variants(result)), None))


def is_for_others(result: RouteResult) -> bool:
    intended, target, kind = result.install.route.intended_for, result.install.target, meant_accelerator(result)
    if intended.elsewhere or intended.vendored or not intended.includes(target.os):
        return True
    if kind in _VENDORS:
        return bool(target.gpus) or _VENDORS[kind] not in target.machine.other_gpus
    return kind == "other" or (kind == "cuda" and target.gpus == ()) or (kind == "cpu" and bool(target.gpus))


def is_tagged(result: RouteResult) -> bool:
    if result.install.route.role == "command":
        return names_cuda(result)
    return bool(meant_accelerator(result) or result.install.route.intended_for.system)


def names_cuda(result: RouteResult) -> bool:
    return any(accelerator(variant) == "cuda" for variant in named_variants(result))


def named_variants(result: RouteResult) -> list[str]:
    """Those that the route names, or else the one that an earlier command named and this one keeps."""
    install, torch = result.install, result.install.prediction.selected.get("torch")
    if install.file_variants or install.route.role != "command" or "torch" not in install.prediction.inherited:
        return install.file_variants
    return [torch.build.variant] if torch and torch.source and torch.source.is_pytorch else []
