"""The faults of add-ons that show without their binaries: in a label, a URL, a page or a release."""

from collections.abc import Iterable, Iterator

from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_of
from torchready.matrix.add_on_labels import is_version, read_label
from torchready.matrix.add_ons import AddOnTable
from torchready.model.finding import Severity
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.numbers import dotted
from torchready.model.urls import file_name, redacted
from torchready.resolve.add_on_supply import Supply
from torchready.resolve.stack import StackPackage
from torchready.resolve.wheel_files import wheel_file
from torchready.rules.add_on_advice import (
    VersionFault,
    move_to_wheel,
    sentences,
    subject_of,
    supplies,
    take_wheel,
    torch_beside,
    wheel_to_take,
)
from torchready.rules.built_for import (
    OtherBuild,
    misfit_of_release,
    misfit_of_tag,
    release_for,
    unsupported_gpus,
    variant_with_other_abi,
)
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import listed, python_range
from torchready.rules.platform_unsupported_package import misplaced

_DO_WITHOUT = "Leave it out on this machine."


def predicted_faults(install: PredictedInstall) -> Iterator[VersionFault]:
    """Yield a fault for each add-on of an install, and one for all that come from the same wrong page."""
    for_other_systems = misplaced(install)
    wheels = [supply for supply in supplies(install) if supply.line not in for_other_systems]
    pages_reported = set()
    for supply in wheels:
        if supply.kind == "page" and supply.option in pages_reported:
            continue
        fault = _refused_wheel(install, supply) or _predicted_fault(install, supply, wheels)
        if fault is None:
            continue
        if supply.kind == "page":
            pages_reported.add(supply.option)
        yield fault


def installed_faults(context: InstalledEnvironment, names: Iterable[str]) -> Iterator[VersionFault]:
    """Yield the faults of installed packages. What their binaries or `verify` show overrules a label or a release."""
    assert context.torch is not None
    for name in names:
        package = context.installed_packages[name]
        release, _, label = package.version.partition("+")
        if not is_version(package.version):
            continue
        subject = f"The installed {name} {package.version}"
        if fault := _without_kernels(context, name, release, subject):
            yield fault
        elif context.load_verdict(name) != "unknown" or package.editable:
            continue
        elif label and not AddOnTable(context.matrix).checked_series(name, release):
            tag = read_label(name, label, context.matrix)
            if tag.torch and (misfit := misfit_of_tag(name, tag, context.torch, context)):
                yield VersionFault(name, misfit.severity, _fact(subject, misfit), None)
        elif misfit := misfit_of_release(name, release, context.torch, context):
            yield _for_another_torch(context, name, subject, misfit, context.torch)


def torch_that_suits(context: InstalledEnvironment, name: str) -> str | None:
    """Name the releases of torch that an installed wheel of PyPI's is for, such as "torch 2.0 to 2.2.1"."""
    installed = context.installed_packages[name].version
    if context.torch is None or not is_version(installed):
        return None
    misfit = misfit_of_release(name, installed, context.torch, context)
    return misfit.built_for if misfit and not misfit.is_of_abi else None


def _predicted_fault(install: PredictedInstall, supply: Supply, beside: list[Supply]) -> VersionFault | None:
    name, span = supply.name, supply.line.span
    torch = torch_beside(install, name)
    if torch is None or (torch is install.torch and (install.torch_is_wrong or _leaves_torch_to_reader(install))):
        return None
    if supply.kind != "absent" and (misfit := unsupported_gpus(name, supply.release, install)):
        severity: Severity = "info" if supply.required_by else "warning"
        return VersionFault(name, severity, _fact(subject_of(supply), misfit), _DO_WITHOUT, span)
    checked = AddOnTable(install.matrix).checked_series(name, supply.release, supply.specifier)
    if checked and (supply.release or not supply.url):
        return _fault_of_pypi_wheel(install, supply._replace(release=supply.release or checked), torch)
    if supply.kind == "pypi" and supply.release and not supply.option:
        return _fault_of_pypi_wheel(install, supply, torch)
    if supply.is_wheel and supply.option and supply.release and (supply.kind == "pypi" or not supply.tag.torch):
        # Either the page is likely to be empty, or it is one of DGL's older ones, which name only a CUDA and whose
        # wheels are likely to be for the same torch as PyPI's.
        fault = _fault_of_pypi_wheel(install, supply, torch)
        return fault._replace(severity="warning") if fault and fault.severity == "error" else None
    # For a package with a CUDA of its own, a label without a torch is no matter of this rule's.
    is_about_torch = supply.tag.torch or AddOnTable(install.matrix).makers(name).checks_cuda
    if not supply.is_wheel or not is_about_torch or not (misfit := misfit_of_tag(name, supply.tag, torch, install)):
        return None
    subject = f"This wheel of {name}"
    if supply.kind == "page" and supply.option:
        names = [other.name for other in beside if other.kind == "page" and other.option == supply.option]
        each = "The" if len(names) == 1 else "Each"
        subject = f"{each} wheel of {listed(names, most=5)} on {redacted(supply.option.value)}"
        # A step that leaves torch to an earlier one is judged only on its requirements' lines.
        span = supply.option.value_span if install.requirements and supply.option.value_span else span
    return VersionFault(name, misfit.severity, _fact(subject, misfit), _another_wheel(install, supply, torch), span)


def _leaves_torch_to_reader(install: PredictedInstall) -> bool:
    """Tell whether a command only pulls torch in, so that it is meant to run beside one that is there already."""
    torch = install.requirements.get("torch")
    return install.route.role == "command" and install.route.before is None and bool(torch and torch.via)


def _fault_of_pypi_wheel(install: PredictedInstall, supply: Supply, torch: StackPackage) -> VersionFault | None:
    assert supply.release is not None
    subject = f"{supply.name} {supply.release}"
    if supply.required_by:
        subject += f", which {supply.required_by[-1]} requires,"
    fault = _without_kernels(install, supply.name, supply.release, subject)
    if fault is None and (misfit := misfit_of_release(supply.name, supply.release, torch, install)):
        fault = _for_another_torch(install, supply.name, subject, misfit, torch)
        if wheel := wheel_to_take(install, supply):
            fault = fault._replace(advice=take_wheel(wheel, install))
    if fault is None or (fault.severity == "info" and supply.required_by):
        return None
    return fault._replace(span=supply.line.span)


def _refused_wheel(install: PredictedInstall, supply: Supply) -> VersionFault | None:
    """Judge the tags of a wheel that is named by its URL. The installer refuses one for another platform or Python."""
    target = install.target
    wheel = wheel_file(supply.url, target, install.matrix) if supply.kind == "url" and supply.url else None
    if wheel is None or supply.name in install.matrix.family:
        return None
    # An image for another processor is built on another machine.
    is_for_an_image = install.route.role == "image" and "linux" in wheel.platform_tag
    if not wheel.for_this_platform and not is_for_an_image:
        built_for, here = wheel.platform_tag, f"{SYSTEM_NAMES[target.os]} for {target.arch}"
    elif target.python and not target.python_takes(wheel.build) and wheel.build.supported_pythons():
        built_for, here = f"Python {python_range([wheel.build])}", f"Python {dotted(target.python.version[:2])}"
    else:
        return None
    fact = f"{file_name(supply.url or '')} is built for {built_for}, so on {here} the install will fail."
    better = wheel_to_take(install, supply)
    advice = take_wheel(better, install) if better else f"Use the wheel that is built for {here}."
    return VersionFault(supply.name, "error", fact, advice, supply.line.span)


def _another_wheel(install: PredictedInstall, supply: Supply, torch: StackPackage) -> str:
    if wheel := wheel_to_take(install, supply):
        return take_wheel(wheel, install)
    if move := move_to_wheel(install, supply.name):
        return sentences(f"{move}.")
    return f"Use a wheel that is built for {torch}."


def _for_another_torch(
    context: RuleContext, name: str, subject: str, misfit: OtherBuild, torch: StackPackage
) -> VersionFault:
    if releases := release_for(name, torch, context):
        advice = f"Use {name}{releases}, which is built for this torch."
    elif move := move_to_wheel(context, name):
        advice = sentences(f"{move}.")
    elif misfit.is_of_abi and (variant := variant_with_other_abi(torch, context)):
        advice = f"Use the {variant} build of torch {torch.release}, which has the same C++ settings (ABI)."
    else:
        advice = "You can leave it as it is." if misfit.severity == "info" else f"Use {misfit.built_for}."
    return VersionFault(name, misfit.severity, _fact(subject, misfit), advice)


def _without_kernels(context: RuleContext, name: str, release: str, subject: str) -> VersionFault | None:
    """Judge a package such as xformers 0.0.36, whose kernels are in a package that is empty on PyPI."""
    row = AddOnTable(context.matrix).kernels_elsewhere(name, release)
    if row is None or context.torch is None or context.torch.backend is not CUDA:
        return None
    if isinstance(context, PredictedInstall):
        is_empty = not _may_get_from_elsewhere(context, row.package)
    else:
        package = context.installed_packages.get(row.package)
        is_empty = package is not None and package.version == row.empty_release
    if not is_empty:
        return None
    fact = (
        f"{subject} gets its GPU code from {row.package}, and PyPI's {row.package} is an empty placeholder, so"
        f" {row.effect}."
    )
    index = f"{context.matrix.indexes.url}/{context.torch.variant}"
    advice = f"Use {name}{row.instead}. To keep {name} {release}, install {row.package} from {index}."
    return VersionFault(name, "warning", fact, advice)


def _may_get_from_elsewhere(install: PredictedInstall, name: str) -> bool:
    """Tell whether an install has another source for a package than PyPI, such as a CUDA index of PyTorch's."""
    sources = install.prediction.sources
    if sources.unknown or any(backend_of(source.directory) is CUDA for source in sources.all):
        return True
    if any(line.name == name and line.url for line in install.prediction.lines):
        return True
    return any(option.package == name for option in install.route.options)


def _fact(subject: str, misfit: OtherBuild) -> str:
    return f"{subject} is built for {misfit.built_for}, so {misfit.effect}."
