"""A torch that no wheel installer picks: conda's, and one that a base image already has.

Conda's solver is not imitated, so only what the file makes certain is predicted.
"""

from collections.abc import Iterator

from torchready.backends.target import Target
from torchready.formats.conda_specs import pinned_version
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.numbers import dotted
from torchready.model.requirement import DRIVER_CUDA
from torchready.model.variant import cuda_variant
from torchready.project.route import Route
from torchready.resolve.candidates import Candidate
from torchready.resolve.failures import ResolutionFailure, Unpredictable
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.sources import Source

CONDA = "conda:"
"""Before the channel's name in a build's `where`."""


def predict_image(asked: Prediction, route: Route, target: Target, matrix: Matrix) -> Prediction:
    requirement = merged_requirement("torch", asked.lines)
    image = Source("preinstalled", note=f"the image {requirement.lines[0].image}")
    rows = matrix.builds("torch", target.platform).of(requirement.exact or "")
    row = next((build for build in rows if build.variant == requirement.label), None)
    if row is None:
        return asked._replace(unknown=Unpredictable(requirement, f"{image.note} may have a torch of its own"))
    torch = row._replace(label="", pythons="py3")
    selected = {"torch": Candidate(requirement._replace(specifier=f"=={torch.release}"), torch, image)}
    for name in matrix.tracked[1:]:
        for build in list(_companions(MergedRequirement(name), torch, target, matrix))[:1]:
            selected[name] = Candidate(MergedRequirement(name, via=requirement.line), build._replace(label=""), image)
    return asked._replace(selected=selected)


def _companions(requirement: MergedRequirement, torch: Build, target: Target, matrix: Matrix) -> Iterator[Build]:
    for build in matrix.builds(requirement.name, target.platform).all():
        pairing = matrix.companions.pairing(requirement.name, build.release, target.platform)
        if pairing and "==" in pairing.works_with and pairing.fits(torch.release) and build.variant == torch.variant:
            yield build


def predict_conda(asked: Prediction, route: Route, target: Target, matrix: Matrix) -> Prediction:
    requirement, names, facts = asked.requirements["torch"], {line.name for line in asked.lines}, matrix.data("conda")
    builds = " ".join(line.conda_build for line in requirement.lines)
    own = [option.value for option in route.options if option.package == "torch"]
    channels = [
        name.rstrip("/").rpartition("/")[2] for name in own or [o.value for o in route.options if not o.package]
    ]
    rivals = set(channels) & set(facts["channels_with_own_torch"]["names"].split())
    # Only the pytorch channel's builds answer to pytorch-cuda, and conda-forge's do not mind it.
    from_pytorch = "pytorch" in channels and (not rivals or ("pytorch-cuda" in names and "conda-forge" not in rivals))
    channel = "pytorch" if from_pytorch else next(iter(channels), "defaults")
    asked = asked._replace(channel=channel)
    last = facts["pytorch_channel"]["last_torch"]
    releases = [
        one for one in matrix.builds("torch", "linux-x86_64").releases if satisfies(one, requirement.public_specifier)
    ]
    old_enough = [release for release in releases if version(release) <= version(last)]
    if from_pytorch and requirement.specifier and not old_enough and (releases or requirement.exact):
        return asked._replace(
            failure=ResolutionFailure("no-such-build", requirement, cause=f"the pytorch conda channel ends at {last}")
        )
    is_stable = from_pytorch and not any(name.startswith("pytorch-") for name in channels)
    if is_stable and (failure := _missing_runtime(asked, matrix) or _clash(asked, old_enough, target, matrix)):
        return asked._replace(failure=failure)
    if "cpuonly" in names or "cpu" in builds:
        return asked._replace(asks_for_cpu=True)
    if route.installer == "pixi" and channels == ["conda-forge"] and DRIVER_CUDA not in names and not builds:
        return asked._replace(cpu_only_reason="without `cuda` under [system-requirements], pixi takes only CPU builds")
    cuda = pinned_version(asked.lines, "pytorch-cuda", "cudatoolkit")
    is_decided = from_pytorch or (channel == "pytorch" and requirement.specifier and releases == old_enough)
    torch = _conda_torch(asked, old_enough, cuda_variant(cuda), target, matrix) if cuda and is_decided else None
    first = facts["pytorch_cuda"]["first_torch"]
    if torch and "pytorch-cuda" not in names and not builds and torch.version >= version(first):
        # Those builds need libraries that only NVIDIA's channel has.
        if from_pytorch and "nvidia" not in channels:
            return asked._replace(
                cpu_only_reason=f"from {first} on, a CUDA build needs `pytorch-cuda` and the nvidia channel"
            )
        torch = None
    if torch is None:
        return asked._replace(unknown=Unpredictable(requirement, "conda's solver chooses the build"))
    return asked._replace(
        selected={"torch": Candidate(requirement, torch, Source("preinstalled", note="the pytorch conda channel"))}
    )


def _missing_runtime(asked: Prediction, matrix: Matrix) -> ResolutionFailure | None:
    cuda, known = pinned_version(asked.lines, "pytorch-cuda"), matrix.data("conda")["pytorch_cuda"]["versions"].split()
    if cuda is None or dotted(cuda) in known:
        return None
    requirement = MergedRequirement("pytorch-cuda", f"=={dotted(cuda)}")
    return ResolutionFailure(
        "no-such-build", requirement, cause=f"the pytorch conda channel has only {', '.join(known)}"
    )


def _clash(asked: Prediction, releases: list[str], target: Target, matrix: Matrix) -> ResolutionFailure | None:
    """A companion that is held to a series, such as `torchvision=0.21`, none of which suits torch."""
    for name in matrix.tracked[1:]:
        requirement = asked.requirements.get(name, MergedRequirement(name))
        builds = [
            one
            for one in matrix.builds(name, "linux-x86_64").all()
            if requirement.specifier.endswith("*") and satisfies(one.release, requirement.specifier)
        ]
        pairings = filter(None, (matrix.companions.pairing(name, build.release, target.platform) for build in builds))
        if builds and releases and not any(pairing.fits(release) for pairing in pairings for release in releases):
            return ResolutionFailure("conflict", requirement, (builds[0],))
    return None


def _conda_torch(asked: Prediction, releases: list[str], variant: str, target: Target, matrix: Matrix) -> Build | None:
    """The channel had the variants and Pythons of the wheels."""
    exact = [
        (name, requirement.exact)
        for name, requirement in asked.requirements.items()
        if requirement.exact and name != "torch"
    ]
    pairings = [pairing for name, one in exact if (pairing := matrix.companions.pairing(name, one, target.platform))]
    for release in sorted(releases, key=lambda release: not all(pairing.fits(release) for pairing in pairings)):
        rows = matrix.builds("torch", target.platform).of(release)
        if row := next((build for build in rows if build.variant == variant and target.python_takes(build)), None):
            return row._replace(label="", where=(f"{CONDA}pytorch",), size_mb=None)
    return None
