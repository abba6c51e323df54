"""Which machines a route is meant for, going by its name and by the builds that it names."""

from collections.abc import Iterable

from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.registry import UNKNOWN, backend_named, backend_of, required_backend, suits_target
from torchready.checker.route import RouteResult
from torchready.formats.file_names import PASTED
from torchready.model.numbers import parse_numbers
from torchready.model.paths import name_of
from torchready.model.variant import accelerator
from torchready.project.intended_platform import IntendedPlatform, address_is_for, platform_of_address
from torchready.project.route import INCLUDING_OPTIONS, Route
from torchready.resolve.predict import predict_earlier
from torchready.resolve.prediction import Prediction
from torchready.resolve.sources import Source
from torchready.rules.context import PredictedInstall


def is_for_other_machines(result: RouteResult) -> bool:
    """Tell whether a route is for another system or vendor, as `requirements-rocm.txt` is on an NVIDIA machine."""
    intended, target = result.route.intended_for, result.install.target
    if name_of(result.route.path) == PASTED:
        return False
    if intended.elsewhere or intended.vendored or not intended.includes(target.os):
        return True
    if _is_for_another_jetson(result) or _other_vendor_of_image(result) or _takes_windows_wheels(result):
        return True
    name = _intended_accelerator(result)
    if name is None or (intended.any_gpu and required_backend(target)):
        return False
    backend = backend_named(name)
    return backend is UNKNOWN or not suits_target(backend, target)


def _is_for_another_jetson(result: RouteResult) -> bool:
    intended, target = _hardware(result), result.install.target
    if not intended.jetson:
        return False
    jetpack = parse_numbers(target.machine.jetpack or "")
    return not target.jetson or (jetpack is not None and intended.jetpack not in (None, jetpack[0]))


def _takes_windows_wheels(result: RouteResult) -> bool:
    """Tell whether a file that is named for a vendor takes torch from its folder for Windows, on another system."""
    install = result.install
    if install.target.os == "windows" or not result.route.intended_for.accelerator:
        return False
    if "torch" not in install.requirements:
        return False
    address = _vendors_address(install, install.prediction.sources.for_package("torch").all)
    return address is not None and "/windows/" in address


def _other_vendor_of_image(result: RouteResult) -> str | None:
    """Return the vendor whose GPUs an image is for, if this machine has another's and the file's name leaves it open.

    A step that names no build goes by the steps before it, and then by the base image, such as `nvidia/cuda`.
    """
    route, install = result.route, result.install
    required = required_backend(install.target)
    if route.role != "image" or required is None or (route.intended_for.accelerator and not route.intended_for.any_gpu):
        return None
    variants = install.file_variants or _variants_before(route, install)
    if variants:
        backend = backend_of(variants[0])
    else:
        backend = CUDA if route.root.runtime and route.root.runtime.compatible_cuda else required
    return None if backend is required else backend.vendor


def _variants_before(route: Route, install: PredictedInstall) -> list[str]:
    """Return the variant of the torch that a step starts with, if an index or the base image chose it."""
    earlier = predict_earlier(route, install.target, install.matrix)
    torch = earlier.selected.get("torch") if earlier else None
    return [torch.build.variant] if torch and torch.source and torch.source.kind != "pypi" else []


def other_machines_reason(result: RouteResult) -> str:
    intended = result.route.intended_for
    if intended.vendored:
        return "it is in a folder of vendored code"
    if intended.elsewhere:
        return "a word in its path says that it is for a hosted service, Docker, CI or the docs"
    if not intended.includes(result.install.target.os):
        return f"its name says that it is for {intended.system}"
    if _takes_windows_wheels(result):
        return "it takes torch from a folder of wheels for Windows"
    if _is_for_another_jetson(result):
        jetpack = _hardware(result).jetpack
        return f"its name or its index says that it is for {f'JetPack {jetpack}' if jetpack else 'a Jetson'}"
    if vendor := _other_vendor_of_image(result):
        return f"its image is for {vendor} GPUs"
    return f"its name or its index says that it is for another accelerator ({_intended_accelerator(result)})"


def _is_one_of_several(route: Route) -> bool:
    return bool(route.root.extra) or route.role in ("command", "image")


def _hardware(result: RouteResult) -> IntendedPlatform:
    """Return what the route's name says. One of a file's several routes may say it by a vendor's address."""
    route, install = result.route, result.install
    torch = install.requirements.get("torch")
    if route.intended_for.accelerator or torch is None or not _is_one_of_several(route):
        return route.intended_for
    sources = install.prediction.sources.for_package("torch").vendors
    own = _vendors_address(install, sources)
    return platform_of_address(own) if own else route.intended_for


def _vendors_address(install: PredictedInstall, sources: Iterable[Source]) -> str | None:
    url = install.requirements["torch"].url
    addresses = [url] if url else [source.option.value for source in sources if source.option]
    return next(filter(install.matrix.indexes.has_own_builds, addresses), None)


def takes_torch_from_our_vendor(result: RouteResult) -> bool:
    """Tell whether a route takes torch from an address that this GPU's maker keeps for it, known or not."""
    install = result.install
    required = required_backend(install.target)
    if required is None or not install.target.other_gpus or "torch" not in install.requirements:
        return False
    address = _vendors_address(install, install.prediction.sources.for_package("torch").all)
    if address is None or platform_of_address(address).accelerator != required.name:
        return False
    return any(address_is_for(address, device.architecture) for device in required.devices(install.target) or ())


def _intended_accelerator(result: RouteResult) -> str | None:
    """Return the accelerator in the route's name. One of a file's several routes goes by the build that it names."""
    if named := _hardware(result).accelerator:
        return named
    if not _is_one_of_several(result.route):
        return None
    if variants := _variants_of_earlier_command(result):
        return accelerator(variants[0])
    if result.install.asks_for_cpu:
        return CPU.name
    variants = named_variants(result)
    return accelerator(variants[0]) if variants else None


def _variants_of_earlier_command(result: RouteResult) -> list[str]:
    """Return the variant of the step before `pip install -e .`. Its readers run both, whatever the file pins."""
    route = result.route
    if route.role != "command" or route.root.lines:
        return []
    if any(option.kind not in INCLUDING_OPTIONS for option in route.root.options):
        return []
    return [variant for variant in _variants_before(route, result.install) if backend_of(variant).judges_builds]


def is_specific(result: RouteResult) -> bool:
    """Tell whether a route says which machines it is for, as `requirements-gpu.txt` or a CUDA index does."""
    if result.route.role == "command":
        return names_gpu_build(result)
    return bool(_intended_accelerator(result) or result.route.intended_for.system)


def is_less_specific(result: RouteResult) -> bool:
    """Tell whether a route's name only loosely means this machine, as "gpu" does a Radeon, and "cuda" a Jetson."""
    intended, target = _hardware(result), result.install.target
    if target.jetson:
        return intended.accelerator is not None and not intended.jetson
    return intended.any_gpu and required_backend(target) is not backend_named(intended.accelerator)


def names_gpu_build(result: RouteResult) -> bool:
    return any(backend_of(variant).judges_builds for variant in named_variants(result))


def named_variants(result: RouteResult) -> list[str]:
    """Return the variants that a route names. A command whose lines keep an earlier command's torch names that one.

    So it does where another package's demand replaces that torch, as nobody meant it to.
    """
    install = result.install
    if install.file_variants:
        return install.file_variants
    prediction: Prediction | None = install.prediction
    if install.prediction.replaces_torch:
        prediction = predict_earlier(install.route, install.target, install.matrix)
    elif "torch" not in install.prediction.inherited:
        return []
    torch = prediction.selected.get("torch") if prediction and install.route.role == "command" else None
    if torch and torch.source and torch.source.is_pytorch:
        return [torch.build.variant]
    return []
