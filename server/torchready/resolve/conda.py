"""Predicts the torch that conda or pixi installs.

Conda's solver is not imitated, so only what the file makes certain is predicted. That is mostly on the pytorch channel,
which had the same releases, variants and Pythons as the wheels until it ended.
"""

from torchready.backends.target import Target
from torchready.formats.conda_specs import pinned_version
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.numbers import dotted
from torchready.model.requirement import DRIVER_CUDA
from torchready.model.variant import cuda_variant
from torchready.project.route import Route
from torchready.resolve.candidates import Candidate
from torchready.resolve.failures import ResolutionFailure, Unpredictable
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Source

_PYTORCH_CHANNEL = Source("preinstalled", title="the pytorch conda channel")


def predict_conda(asked: Prediction, route: Route, target: Target, matrix: Matrix) -> Prediction:
    return _CondaInstall(asked, route, target, matrix).predict()


def with_companions(prediction: Prediction, target: Target, matrix: Matrix) -> Prediction:
    """Add the torchvision and torchaudio that conda brings with its torch, which a later `pip install` keeps."""
    torch = prediction.selected.get("torch")
    if torch is None:
        return prediction
    selected = dict(prediction.selected)
    for name in matrix.packages.companions_with_index_builds:
        requirement = prediction.requirements.get(name)
        if requirement is None:
            continue
        for build in matrix.builds(name, target.platform).all():
            release = matrix.release(name, build.release, target.platform)
            goes_with_torch = release.is_paired and release.works_with(torch.build.release)
            if build.variant == torch.build.variant and goes_with_torch and requirement.admits(build.release):
                selected[name] = Candidate(requirement, _from_channel(build), _PYTORCH_CHANNEL)
                break
    return prediction._replace(selected=selected)


def _from_channel(build: Build) -> Build:
    return build._replace(label="", where=("conda:pytorch",), size_mb=None)


class _CondaInstall:
    """What a conda file says about torch."""

    def __init__(self, asked: Prediction, route: Route, target: Target, matrix: Matrix) -> None:
        self._asked = asked
        self._profile = route.profile
        self._target = target
        self._matrix = matrix
        self._facts = matrix.data("conda")
        self._torch = asked.requirements["torch"]
        self._names = {line.name for line in asked.lines}
        self._build_strings = " ".join(line.conda_build for line in self._torch.lines)
        self._channels = _channels_for_torch(route)

        specifier, last = self._torch.public_specifier, version(self._facts["pytorch_channel"]["last_torch"])
        every_release = matrix.builds("torch", EVERY_RELEASE_PLATFORM).releases
        self._admitted = [release for release in every_release if satisfies(release, specifier)]
        self._on_pytorch_channel = [release for release in self._admitted if version(release) <= last]

    def predict(self) -> Prediction:
        asked = self._asked._replace(channel=self._channel)
        if failure := self._failure():
            return asked._replace(failure=failure)
        if "cpuonly" in self._names or "cpu" in self._build_strings:
            return asked._replace(asks_for_cpu=True)
        if self._lacks_declared_driver():
            reason = "without `cuda` under [system-requirements], pixi picks only CPU builds"
            return asked._replace(cpu_only_reason=reason)

        build = self._cuda_build()
        if build and not self._lacks_runtime_package(build):
            return asked._replace(selected={"torch": Candidate(self._torch, build, _PYTORCH_CHANNEL)})
        if build and self._only_pytorch_channel_serves and "nvidia" not in self._channels:
            first = self._facts["pytorch_cuda"]["first_torch"]
            reason = f"from {first} on, a CUDA build needs `pytorch-cuda` and the nvidia channel"
            return asked._replace(cpu_only_reason=reason)
        return asked._replace(unknown=Unpredictable(self._torch, "conda's solver chooses the build"))

    @property
    def _only_pytorch_channel_serves(self) -> bool:
        """Whether torch must come from the pytorch channel."""
        if "pytorch" not in self._channels:
            return False
        rivals = set(self._channels) & set(self._facts["channels_with_own_torch"]["names"].split())
        # Only the pytorch channel's builds answer to pytorch-cuda, and conda-forge's do not mind it.
        return not rivals or ("pytorch-cuda" in self._names and "conda-forge" not in rivals)

    @property
    def _channel(self) -> str:
        if self._only_pytorch_channel_serves:
            return "pytorch"
        return self._channels[0] if self._channels else "defaults"

    def _failure(self) -> ResolutionFailure | None:
        if not self._only_pytorch_channel_serves:
            return None
        names_a_release = self._torch.specifier and (self._admitted or self._torch.exact)
        if names_a_release and not self._on_pytorch_channel:
            cause = f"the pytorch conda channel ends at {self._facts['pytorch_channel']['last_torch']}"
            return ResolutionFailure("no-such-build", self._torch, cause=cause)
        # pytorch-nightly and pytorch-test hold builds that the matrix does not know.
        if any(channel.startswith("pytorch-") for channel in self._channels):
            return None
        return self._missing_runtime() or self._companion_conflict()

    def _missing_runtime(self) -> ResolutionFailure | None:
        cuda = pinned_version(self._asked.lines, "pytorch-cuda")
        known = self._facts["pytorch_cuda"]["versions"].split()
        if cuda is None or dotted(cuda) in known:
            return None
        requirement = MergedRequirement("pytorch-cuda", f"=={dotted(cuda)}")
        cause = f"the pytorch conda channel has only {', '.join(known)}"
        return ResolutionFailure("no-such-build", requirement, cause=cause)

    def _companion_conflict(self) -> ResolutionFailure | None:
        """Find a companion that is held to a series, such as `torchvision=0.21`, of which no release suits torch."""
        if not self._on_pytorch_channel:
            return None
        for name in self._matrix.packages.companions_with_index_builds:
            requirement = self._asked.requirements.get(name)
            if requirement is None or not requirement.specifier.endswith("*"):
                continue
            builds = self._matrix.builds(name, EVERY_RELEASE_PLATFORM)
            in_series = [release for release in builds.releases if satisfies(release, requirement.specifier)]
            if in_series and not any(self._suits_some_torch(name, release) for release in in_series):
                return ResolutionFailure("conflict", requirement, builds.of(in_series[0])[:1])
        return None

    def _suits_some_torch(self, name: str, release: str) -> bool:
        companion = self._matrix.release(name, release, self._target.platform)
        return companion.is_paired and any(map(companion.works_with, self._on_pytorch_channel))

    def _lacks_declared_driver(self) -> bool:
        if not self._profile.needs_declared_driver or self._channels != ["conda-forge"]:
            return False
        return DRIVER_CUDA not in self._names and not self._build_strings

    def _lacks_runtime_package(self, build: Build) -> bool:
        """Tell whether the build needs the libraries of `pytorch-cuda`, which the file does not ask for."""
        if "pytorch-cuda" in self._names or self._build_strings:
            return False
        return build.version >= version(self._facts["pytorch_cuda"]["first_torch"])

    def _cuda_build(self) -> Build | None:
        """Return the pytorch channel's build for the CUDA that the file pins, where that channel is sure to serve."""
        cuda = pinned_version(self._asked.lines, "pytorch-cuda", "cudatoolkit")
        has_all_it_admits = self._torch.specifier and self._admitted == self._on_pytorch_channel
        is_certain = self._only_pytorch_channel_serves or (self._channel == "pytorch" and has_all_it_admits)
        if cuda is None or not is_certain:
            return None
        variant, builds = cuda_variant(cuda), self._matrix.builds("torch", self._target.platform)
        for release in sorted(self._on_pytorch_channel, key=self._breaks_a_pinned_companion):
            for build in builds.of(release):
                if build.variant == variant and self._target.python_takes(build):
                    return _from_channel(build)
        return None

    def _breaks_a_pinned_companion(self, torch_release: str) -> bool:
        return any(
            not self._matrix.release(name, requirement.exact, self._target.platform).works_with(torch_release)
            for name, requirement in self._asked.requirements.items()
            if name != "torch"
        )


def _channels_for_torch(route: Route) -> list[str]:
    """Return the names of the channels that torch is looked for in. `pytorch::pytorch` names one for torch alone."""
    addresses = [option.value for option in route.options if option.package == "torch"]
    if not addresses:
        addresses = [option.value for option in route.options if not option.package]
    return [address.rstrip("/").rpartition("/")[2] for address in addresses]
