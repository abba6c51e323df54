"""What torch requires, directly or not, and whether that is installed."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from torchready.model.contents import UnmetRequirement, VersionLimit
from torchready.system.contents.packages import Reading, RecordedPackage, declared_requirements


class TorchRequirements(NamedTuple):
    """The outcome of following torch's requirements through the installed packages."""

    installed: tuple[str, ...]
    unmet: tuple[UnmetRequirement, ...]
    """One for each package, from the requirement that is nearest to torch."""


def follow_requirements(reading: Reading) -> TorchRequirements:
    torch = reading.packages.get("torch")
    if torch is None or torch.is_repackaged:
        return TorchRequirements((), ())
    unmet: dict[str, UnmetRequirement] = {}
    extras_followed = {"torch": {""}}
    queue = deque([(torch, {""})])
    while queue:
        package, extras = queue.popleft()
        for requirement in _applying(package, extras, reading):
            name, dependency = requirement.name, reading.packages.get(requirement.name)
            if dependency is None or not _admits(requirement, dependency.version):
                installed = dependency.version if dependency else None
                unmet.setdefault(name, UnmetRequirement(name, str(requirement.specifier), package.name, installed))
            if dependency is None:
                continue
            followed = extras_followed.setdefault(name, set())
            if (new_extras := {"", *requirement.extras} - followed) and not dependency.is_repackaged:
                followed |= new_extras
                queue.append((dependency, new_extras))
    return TorchRequirements(tuple(name for name in extras_followed if name != "torch"), tuple(unmet.values()))


def missing_for_companions(reading: Reading, of_torch: TorchRequirements) -> Iterator[UnmetRequirement]:
    """Yield what torchvision and torchaudio require and is absent, such as pillow. Their torch has its own rule."""
    reported = {*reading.matrix.family, *(unmet.name for unmet in of_torch.unmet)}
    for name in reading.matrix.packages.companions_with_index_builds:
        package = reading.packages.get(name)
        if package is None or package.is_repackaged:
            continue
        for requirement in _applying(package, [""], reading):
            if requirement.name not in reading.packages and requirement.name not in reported:
                reported.add(requirement.name)
                yield UnmetRequirement(requirement.name, str(requirement.specifier), name, installed=None)


def required_by(names: Collection[str], reading: Reading) -> tuple[tuple[str, str], ...]:
    """Pair each of the names with each installed package that requires it."""
    pairs = []
    for package, requirement in _requirements_on(names, reading):
        # Nothing records which extras were installed. NVIDIA's libraries mostly come by one, as in jax[cuda].
        may_be_of_extra = requirement.name.startswith("nvidia-")
        if may_be_of_extra or reading.target.applies(requirement.marker):
            pairs.append((requirement.name, package.name))
    return tuple(dict.fromkeys(pairs))


def limits_on(names: Collection[str], reading: Reading) -> Iterator[VersionLimit]:
    """Yield the specifiers that installed packages put on the names, such as WhisperX's `<4.5` on ctranslate2."""
    for _, requirement in _requirements_on(names, reading):
        if requirement.specifier and reading.target.applies(requirement.marker):
            yield VersionLimit(requirement.name, str(requirement.specifier))


def _requirements_on(names: Collection[str], reading: Reading) -> Iterator[tuple[RecordedPackage, Requirement]]:
    if not names:
        return
    for package in reading.packages.values():
        for requirement in declared_requirements(package, reading.files, only=names):
            yield package, requirement


def _applying(package: RecordedPackage, extras: Collection[str], reading: Reading) -> Iterator[Requirement]:
    target = reading.target._replace(python=reading.environment.python or reading.target.python)
    for requirement in declared_requirements(package, reading.files):
        # A repair by the name alone could fetch a stranger's package in place of the one at that address.
        if requirement.url and requirement.name not in reading.packages:
            continue
        if any(target.applies(requirement.marker, extra) for extra in extras):
            yield requirement


def _admits(requirement: Requirement, version: str) -> bool:
    """Tell whether a version meets a requirement. One that cannot be compared is given the benefit of the doubt."""
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True
