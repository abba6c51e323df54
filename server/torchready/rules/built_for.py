"""What an add-on's label, page or release says that it is built for, against the torch and the GPU beside it."""

from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_named, backend_of
from torchready.matrix.add_on_labels import BuildTag
from torchready.matrix.add_ons import AddOnTable, BuiltFor
from torchready.matrix.values import satisfies, series
from torchready.model.finding import Severity
from torchready.model.machine import Gpu
from torchready.model.numbers import dotted, parse_numbers
from torchready.model.variant import cuda_version
from torchready.resolve.stack import StackPackage
from torchready.rules.context import RuleContext
from torchready.rules.messages import gpus_with_capability

_ABI_NAMES = {"old": "the old C++ binary interface (cxx11abiFALSE)", "new": "the C++11 binary interface (cxx11abiTRUE)"}
_UNDEFINED_SYMBOL = 'importing it is likely to fail with "undefined symbol"'


class OtherBuild(NamedTuple):
    """One way in which an add-on does not suit what is beside it."""

    built_for: str
    """Such as "torch 2.4" or "CUDA 11"."""
    effect: str
    """A clause that says what happens, and beside what."""
    severity: Severity = "warning"
    is_of_abi: bool = False
    """The release of torch is right, and only its C++ ABI is not."""


def misfit_of_tag(name: str, tag: BuildTag, torch: StackPackage, context: RuleContext) -> OtherBuild | None:
    """Return the first thing in a label or an address that speaks against a wheel."""
    makers = AddOnTable(context.matrix).makers(name)
    own = series(torch.version)
    is_known_to_load = (dotted(tag.torch), dotted(own)) in makers.also_loads or (tag.or_newer and own > tag.torch)
    if tag.torch and tag.torch != own and not is_known_to_load:
        return OtherBuild(f"torch {dotted(tag.torch)}", f"with {torch} {_UNDEFINED_SYMBOL}")
    if tag.accelerator and torch.accelerator and (misfit := _other_accelerator(name, tag, torch, context)):
        return misfit
    abi = _abi_of(torch, context)
    if tag.abi and abi and tag.abi != abi and _abi_is_as_labelled(tag, context):
        return OtherBuild(_ABI_NAMES[tag.abi], f"with {torch}, which uses the other one, {_UNDEFINED_SYMBOL}")
    if not makers.has_ptx and (gpus := _gpus_newer_than_cuda(tag, torch, context)):
        return OtherBuild(
            f"CUDA {dotted(tag.cuda)}",
            f"it is likely to have no code for the architecture of your {gpus_with_capability(gpus)}",
        )
    return None


def misfit_of_release(name: str, release: str, torch: StackPackage, context: RuleContext) -> OtherBuild | None:
    """Judge one of PyPI's wheels, which may be built for one torch without saying so."""
    row = next((row for row in _rows(name, context) if satisfies(release, row.releases)), None)
    if row is None or not torch.official:
        return None
    if not satisfies(torch.release, row.torch):
        # Where no release suits this torch, the newest is all that there is to try.
        has_cure = row.severity == "error" or release_for(name, torch, context) is not None
        return OtherBuild(_torch_range(row.torch), f"with {torch} {row.effect}", row.severity if has_cure else "info")
    abi = _abi_of(torch, context)
    if row.abi and abi and row.abi != abi:
        return OtherBuild(
            _ABI_NAMES[row.abi], f"with {torch}, which uses the other one, {row.effect}", row.severity, is_of_abi=True
        )
    return None


def release_for(name: str, torch: StackPackage, context: RuleContext) -> str | None:
    """Return a specifier for the newest releases whose wheels on PyPI are built for a torch."""
    rows = [row for row in _rows(name, context) if row.torch and satisfies(torch.release, row.torch)]
    return rows[-1].releases if rows else None


def variant_with_other_abi(torch: StackPackage, context: RuleContext) -> str | None:
    """Return another variant of the same release of torch, for the same accelerator, that has the other C++ ABI."""
    table, target = AddOnTable(context.matrix), context.target
    for build in reversed(context.matrix.builds("torch", target.platform).of(torch.release)):
        is_other = table.cxx_abi(build.release, build.variant, target.platform) != _abi_of(torch, context)
        is_alike = (cuda_version(build.variant) or ())[:1] == (cuda_version(torch.variant) or ())[:1]
        if is_other and is_alike and backend_of(build.variant) is torch.backend:
            return build.variant
    return None


def unsupported_gpus(name: str, release: str | None, context: RuleContext) -> OtherBuild | None:
    limit, gpus = AddOnTable(context.matrix).gpu_limit(name, release), context.target.gpus
    if limit is None or not gpus:
        return None
    if any(gpu.capability is None or satisfies(dotted(gpu.capability), limit.capability) for gpu in gpus):
        return None
    return OtherBuild(f"GPUs of {limit.kind}", f"its GPU code will not run on your {gpus_with_capability(gpus)}")


def _other_accelerator(name: str, tag: BuildTag, torch: StackPackage, context: RuleContext) -> OtherBuild | None:
    assert tag.accelerator is not None
    backend = backend_named(tag.accelerator)
    if backend is CPU:
        uses_gpu = torch.backend is not CPU and torch.backend is context.required_backend
        return OtherBuild("the CPU", f"with {torch} its functions will fail on the GPU") if uses_gpu else None
    wanted = f"CUDA {dotted(tag.cuda)}" if tag.cuda else backend.title
    if backend is not torch.backend:
        return (
            OtherBuild(wanted, f"with {torch} importing it will fail because a library is missing")
            if tag.torch
            else None
        )
    cuda = cuda_version(torch.variant)
    if not tag.cuda or not cuda or tag.cuda[0] == cuda[0]:
        return None
    if AddOnTable(context.matrix).makers(name).checks_cuda:
        return OtherBuild(wanted, f"it refuses to be imported with {torch}")
    if _system_has_cuda(tag.cuda[0], context):
        return None
    return OtherBuild(
        wanted, f"with {torch} importing it is likely to fail because CUDA {tag.cuda[0]}'s libraries are missing"
    )


def _system_has_cuda(major: int, context: RuleContext) -> bool:
    toolkit = parse_numbers(context.machine.toolkit or "")
    if toolkit and toolkit[0] == major:
        return True
    lines = context.install.prediction.lines if context.install else []
    return f"nvidia-cuda-runtime-cu{major}" in {*context.installed_packages, *(line.name for line in lines)}


def _abi_of(torch: StackPackage, context: RuleContext) -> str | None:
    if not torch.official or torch.channel or not torch.variant:
        return None
    return AddOnTable(context.matrix).cxx_abi(torch.release, torch.variant, context.target.platform)


def _abi_is_as_labelled(tag: BuildTag, context: RuleContext) -> bool:
    """Tell whether a label's ABI can be believed. A wheel for a torch that has only the new ABI has it too."""
    return AddOnTable(context.matrix).cxx_abi(dotted(tag.torch or (0,)), "", context.target.platform) != "new"


def _gpus_newer_than_cuda(tag: BuildTag, torch: StackPackage, context: RuleContext) -> list[Gpu]:
    """Return the GPUs of a generation that the wheel's CUDA could not compile for, though torch's could."""
    cuda, found = cuda_version(torch.variant), []
    if len(tag.cuda) < 2 or cuda is None:
        return []
    for gpu in context.target.gpus or ():
        generation = context.matrix.gpus.capability((gpu.capability[0], 0)) if gpu.capability else None
        if generation and tag.cuda < generation.first_cuda <= cuda:
            found.append(gpu)
    return found


def _rows(name: str, context: RuleContext) -> list[BuiltFor]:
    return AddOnTable(context.matrix).built_for(name, context.target.platform)


def _torch_range(specifier: str) -> str:
    """Word ">=2.1,<=2.3.0" as "torch 2.1 to 2.3.0", and "==2.6.*" as "torch 2.6"."""
    first, _, last = specifier.partition(",")
    start = first.lstrip("=>").removesuffix(".*")
    if last.startswith("<="):
        return f"torch {start} to {last[2:]}"
    if last:
        major, minor = (parse_numbers(last[1:]) or ())[:2]
        return f"torch {start} to {major}.{minor - 1}"
    return f"torch {start}" if first.startswith("==") else f"torch {start} or newer"
