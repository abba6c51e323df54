"""NumPy 2 is used with a torch that was compiled for NumPy 1.

torch then warns "Failed to initialize NumPy: _ARRAY_API not found", and `tensor.numpy()` fails with "Numpy is not
available". This holds before torch 2.3, and on Windows before 2.4.1. Those releases do not limit NumPy's version, so
pip picks the newest.

```
torch==2.2.2
numpy
```

The fix writes `numpy<2`. Where NumPy is not listed and is only pulled in, this is `info`. Where another pinned package
is known to limit it, nothing is reported.

NVIDIA's builds for JetPack 6 are reported to need NumPy 1 up to torch 2.8. That is a warning.
"""

from collections.abc import Iterator

from torchready.backends.registry import running_backend
from torchready.model.finding import Advice, Finding
from torchready.model.numbers import parse_numbers
from torchready.model.variant import parse_variant
from torchready.project.route import Route
from torchready.resolve.lockfiles import locked_requirements
from torchready.resolve.requirements import MergedRequirement, active_lines, merged_requirement
from torchready.resolve.stack import StackPackage
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.context import PredictedInstall, RuleContext

NAME = "numpy-abi"

_EFFECT = 'so converting between tensors and arrays will fail with "Numpy is not available"'
# The versions that are tried against a range. 1.26.4 is the last NumPy 1.
_MINORS = range(27)
_PATCHES = (0, 4)


def check(context: RuleContext) -> Iterator[Finding]:
    torch = context.torch
    if torch is None:
        return
    is_certain = torch.official and _predates_numpy2(context, torch.release)
    if not is_certain and not _is_vendors_with_numpy1(context, torch.release, torch.variant):
        return
    if not isinstance(context, PredictedInstall):
        finding = _check_installed(context, torch)
    elif torch.channel:
        finding = _check_conda_file(context, torch)
    else:
        finding = _check_wheels(context, torch)
    if finding:
        yield finding if is_certain or not finding.fails else finding._replace(severity="warning")


def needs_numpy1(context: RuleContext, torch_release: str, variant: str | None = None) -> bool:
    return _predates_numpy2(context, torch_release) or _is_vendors_with_numpy1(context, torch_release, variant)


def _is_vendors_with_numpy1(context: RuleContext, torch_release: str, variant: str | None) -> bool:
    return running_backend(variant, context.target).needs_numpy1(torch_release, variant, context.matrix)


def _predates_numpy2(context: RuleContext, torch_release: str) -> bool:
    return context.matrix.release("torch", torch_release, context.target.platform).built_against.numpy_major == 1


def admits_major(numpy: MergedRequirement, major: int) -> bool:
    if numpy.exact:
        return numpy.exact.startswith(f"{major}.")
    return any(numpy.admits(f"{major}.{minor}.{patch}") for minor in _MINORS for patch in _PATCHES)


def _check_installed(context: RuleContext, torch: StackPackage) -> Finding | None:
    numpy, package = context.installed_packages.get("numpy"), context.installed_packages["torch"]
    if not torch.variant or numpy is None or (parse_numbers(numpy.version) or ()) < (2,):
        return None
    # conda-forge compiles its own torch, against the NumPy that its solver then keeps.
    if package.installer == "conda" and package.channel != "pytorch":
        return None
    fact = f"The installed torch {package.version} needs NumPy 1, and NumPy {numpy.version} is installed, {_EFFECT}."
    advice = Advice("Run `torchready install`, which installs NumPy 1.", "install")
    adviser = conda_adviser(context)
    if adviser and adviser.owns_any("torch", "numpy"):
        advice = adviser.requirements([MergedRequirement("numpy", "<2")])
    return context.finding(NAME, "error", fact, advice)


def _check_conda_file(install: PredictedInstall, torch: StackPackage) -> Finding | None:
    """Report only a demand for NumPy 2, since it is not known what conda's solver picks from a range."""
    numpy = merged_requirement("numpy", install.prediction.lines)
    if torch.channel == "pytorch" and _demands_numpy2(numpy):
        return _demanded(numpy, torch)
    return None


def _check_wheels(install: PredictedInstall, torch: StackPackage) -> Finding | None:
    python = install.target.python
    if not torch.variant or python is None or python.version < install.matrix.packages.first_python_with_numpy2:
        return None
    numpy = merged_requirement("numpy", install.prediction.lines)
    if install.route.before and not numpy.lines:
        earlier = merged_requirement("numpy", active_lines(install.route.before.lines, install.target))
        if _demands_numpy2(earlier):
            return _demanded(earlier, torch)

    numpy = _as_locked(install, numpy)
    if numpy.url or not admits_major(numpy, 2):
        return None
    if _demands_numpy2(numpy):
        return _demanded(numpy, torch)
    if _is_capped_by_another(install) or _keeps_earlier_numpy(install):
        return None
    need = f"{_name(torch)} needs NumPy 1"
    if numpy.line and install.prediction.sources.has_pypi:
        fact = f"{need}, and {install.tool} will pick NumPy 2 here, {_EFFECT}."
        return Finding(NAME, "warning", fact, "Write `numpy<2`.", span=numpy.span)
    return install.finding(NAME, "info", f"{need}, and another package may install NumPy 2.", "Add `numpy<2`.")


def _name(torch: StackPackage) -> str:
    """Name the release, or the build where it is a special one, as other builds of the release may take NumPy 2."""
    variant = parse_variant(torch.variant)
    return str(torch) if variant and variant.is_special else f"torch {torch.release}"


def _demands_numpy2(numpy: MergedRequirement) -> bool:
    return numpy.line is not None and admits_major(numpy, 2) and not admits_major(numpy, 1)


def _demanded(numpy: MergedRequirement, torch: StackPackage) -> Finding:
    fact = f"{_name(torch)} needs NumPy 1, and the file asks for {numpy}, {_EFFECT}."
    return Finding(NAME, "error", fact, "Write `numpy<2`.", span=numpy.span)


def _as_locked(install: PredictedInstall, numpy: MergedRequirement) -> MergedRequirement:
    if not install.route.locked:
        return numpy
    locked = locked_requirements({"numpy": numpy}, install.route.locked, install.prediction.sources, install.target)
    return locked.get("numpy", numpy)


def _is_capped_by_another(install: PredictedInstall) -> bool:
    """Tell whether the route installs a release of another package that itself requires NumPy 1."""
    prediction, matrix = install.prediction, install.matrix
    for name in matrix.packages.capping_numpy:
        if name in prediction.selected:
            release: str | None = prediction.selected[name].build.release
        else:
            release = merged_requirement(name, prediction.lines).exact
        if release and matrix.release(name, release, install.target.platform).specifier_for("numpy"):
            return True
    return False


def _keeps_earlier_numpy(install: PredictedInstall) -> bool:
    """Tell whether NumPy came with an image or an earlier step, and this step leaves it as it is."""
    if install.installer.is_image:
        return True
    route = install.route
    if "torch" not in install.prediction.inherited or route.root.replaces != "unsatisfied":
        return False
    return _brings_numpy(route.before)


def _brings_numpy(route: Route | None) -> bool:
    while route is not None:
        if route.profile.is_image or any(line.name == "numpy" for line in route.lines):
            return True
        route = route.before
    return False
