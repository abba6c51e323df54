"""Predicts the torch that a base image already holds, from the release and variant in the image's tag."""

from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.resolve.candidates import Candidate
from torchready.resolve.failures import Unpredictable
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.sources import Source


def predict_base_image(asked: Prediction, target: Target, matrix: Matrix) -> Prediction:
    requirement = merged_requirement("torch", asked.lines)
    image = Source("preinstalled", title=f"the image {requirement.lines[0].image}")
    builds = matrix.release("torch", requirement.exact, target.platform).builds
    wheel = next((build for build in builds if build.variant == requirement.label), None)
    if wheel is None:
        return asked._replace(unknown=Unpredictable(requirement, f"{image.name} may have a torch of its own"))

    # The image brings a Python that suits its torch, whichever that is.
    torch = wheel._replace(label="", pythons="py3")
    selected = {"torch": Candidate(requirement._replace(specifier=f"=={torch.release}"), torch, image)}
    for name in matrix.packages.companions_with_index_builds:
        if companion := _companion_made_for(torch, name, target, matrix):
            pulled_in = MergedRequirement(name, via=requirement.line)
            selected[name] = Candidate(pulled_in, companion._replace(label=""), image)
    return asked._replace(selected=selected)


def _companion_made_for(torch: Build, name: str, target: Target, matrix: Matrix) -> Build | None:
    """Return a companion's newest build that was made for exactly this release and variant of torch."""
    for version in matrix.builds(name, target.platform).releases:
        release = matrix.release(name, version, target.platform)
        if not release.built_against.pins_torch or not release.works_with(torch.release):
            continue
        for build in release.builds:
            if build.variant == torch.variant:
                return build
    return None
