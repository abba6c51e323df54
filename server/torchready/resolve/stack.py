"""A torch with its companions, whether a fresh install would bring them or an environment holds them."""

from collections.abc import Mapping
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from torchready.backends.base import Backend, Compatibility, TorchBuild
from torchready.backends.registry import backend_of, running_backend
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.hardware import Kernels
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, series, version
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.numbers import parse_numbers
from torchready.model.variant import Accelerator, accelerator, cuda_variant
from torchready.model.verification import Verification
from torchready.resolve.prediction import Prediction


class StackPackage(NamedTuple):
    name: str
    release: str
    variant: str | None
    """None when it is unknown; "any" when it has no GPU code."""
    label: str = ""
    official: bool = True
    """False for a nightly or a build from source, of which the matrix knows nothing."""
    channel: str | None = None
    """The conda channel that it comes from. None for a wheel."""

    @property
    def version(self) -> Version:
        return version(self.release)

    @property
    def accelerator(self) -> Accelerator | None:
        return accelerator(self.variant)

    @property
    def backend(self) -> Backend:
        return backend_of(self.variant)

    def __str__(self) -> str:
        if self.label:
            return f"{self.name} {self.release}+{self.label}"
        return f"{self.name} {self.release}" + (f" ({self.variant})" if self.accelerator == "cuda" else "")


class Stack(NamedTuple):
    packages: Mapping[str, StackPackage]
    kernels: Kernels | None

    @property
    def torch(self) -> StackPackage:
        return self.packages["torch"]

    @property
    def build(self) -> TorchBuild:
        return TorchBuild(self.torch.version, self.torch.variant, self.kernels)

    def compatibility(self, target: Target, matrix: Matrix) -> Compatibility:
        """Judge the stack's torch on a machine, by the backend that it would use there."""
        return running_backend(self.torch.variant, target).judge(self.build, target, matrix)


def package_of(build: Build) -> StackPackage:
    channel = next((place.removeprefix("conda:") for place in build.where if place.startswith("conda:")), None)
    return StackPackage(build.package, build.release, build.variant, build.label, not build.from_source, channel)


def predicted_stack(prediction: Prediction, target: Target, matrix: Matrix) -> Stack | None:
    # Whatever an unknown source holds, exact pins still say which releases meet.
    unpicked = prediction.requirements.items() if prediction.unknown or prediction.channel else ()
    packages = {
        name: StackPackage(
            name, requirement.exact, None, "", not version(requirement.exact).is_prerelease, prediction.channel
        )
        for name, requirement in unpicked
        if requirement.exact and not prediction.failure and not requirement.url
    }
    packages |= {name: package_of(candidate.build) for name, candidate in prediction.selected.items()}
    if "torch" not in packages and prediction.channel and not prediction.failure:
        packages = _with_series(packages, prediction, matrix)
    if "torch" not in packages:
        return None
    torch = packages["torch"]
    return Stack({"torch": torch, **packages}, _kernels(torch, target, matrix) if torch.variant else None)


def _with_series(packages: dict[str, StackPackage], prediction: Prediction, matrix: Matrix) -> dict[str, StackPackage]:
    """`pytorch=1.13` is nearly exact, though its patch release cannot be compared with a companion's."""
    specifier = prediction.requirements["torch"].specifier
    releases = [one for one in matrix.builds("torch", "linux-x86_64").releases if satisfies(one, specifier)]
    is_series = specifier.startswith("==") and len({series(version(release)) for release in releases}) == 1
    return {"torch": StackPackage("torch", releases[0], None, channel=prediction.channel)} if is_series else packages


def _kernels(torch: StackPackage, target: Target, matrix: Matrix) -> Kernels | None:
    """Conda's builds were opened only for Linux. Elsewhere they came from the same scripts as the wheels."""
    wheel = matrix.kernels(torch.version, torch.variant or "", target.platform, "wheel")
    if torch.channel is None:
        return wheel
    own = matrix.kernels(torch.version, torch.variant or "", target.platform, "conda")
    return own or (wheel and wheel._replace(evidence="inferred"))


def installed_stack(
    environment: Environment, verification: Verification | None, target: Target, matrix: Matrix
) -> Stack | None:
    packages = [environment.packages[name] for name in matrix.family if name in environment.packages]
    stack_packages = {
        package.name: stack_package for package in packages if (stack_package := _installed(package, target, matrix))
    }
    if "torch" not in stack_packages:
        return None
    torch, package = stack_packages["torch"], environment.packages["torch"]
    kernels = _measured_kernels(verification) if verification else None
    if kernels is None and torch.official and torch.variant:
        if package.installer == "conda" and package.channel == "pytorch":
            kernels = matrix.kernels(torch.version, torch.variant, target.platform, "conda")
        elif package.installer != "conda" and _is_listed(torch, target, matrix):
            kernels = matrix.kernels(torch.version, torch.variant, target.platform, "wheel")
    return Stack(stack_packages, kernels)


def _installed(package: InstalledPackage, target: Target, matrix: Matrix) -> StackPackage | None:
    try:
        recorded, running = version(package.version), version(package.runtime_version or package.version)
    except InvalidVersion:
        return None
    label = running.local or recorded.local or ""
    cuda = parse_numbers(package.cuda or "")
    variant: str | None = None
    if accelerator(label):
        variant = label
    elif package.hip or package.xpu:
        variant = f"rocm{'.'.join(package.hip.split('.')[:2])}" if package.hip else "xpu"
    elif cuda:
        variant = cuda_variant(cuda)
    elif package.name == "torch" and package.runtime_version:
        variant = "cpu"
    official = not (recorded.is_prerelease or running.is_prerelease) or _is_conda_release(package, recorded)
    official = official and (accelerator(recorded.local) is not None or not recorded.local)
    if variant is None and official and package.installer != "conda" and package.name in matrix.tracked:
        listed = matrix.builds(package.name, target.platform).of(recorded.public)
        variant = next((build.variant for build in listed if PYPI in build.where), None)
    shown_label = label if accelerator(label) or not official else ""
    channel = (package.channel or "defaults") if package.installer == "conda" else None
    return StackPackage(package.name, recorded.public, variant, shown_label, official, channel)


def _is_conda_release(package: InstalledPackage, recorded: Version) -> bool:
    return package.installer == "conda" and not recorded.is_prerelease


def _is_listed(torch: StackPackage, target: Target, matrix: Matrix) -> bool:
    """NVIDIA's builds for Jetson carry plain version numbers, and have kernels of their own."""
    listed = matrix.builds("torch", target.platform).of(torch.release)
    return any(build.variant == torch.variant for build in listed) and bool(torch.label or not target.jetson)


def _measured_kernels(verification: Verification) -> Kernels | None:
    found: dict[str, list[tuple[int, int]]] = {"sm": [], "compute": []}
    for entry in verification.arch_list:
        kind, _, digits = entry.rstrip("af").partition("_")
        if kind in found and len(digits) > 1 and digits.isdecimal():
            found[kind].append((int(digits[:-1]), int(digits[-1])))
    return Kernels(tuple(found["sm"]), min(found["compute"], default=None), True, "seen", "") if found["sm"] else None
