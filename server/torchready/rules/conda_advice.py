"""Advice for a package that conda owns: the commands of the tool that made the prefix.

`install` never replaces such a package, since that would leave conda's records wrong.
"""

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_of, runtime_version
from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.values import version
from torchready.model.conda import CondaPrefix
from torchready.model.finding import Advice, Repair
from torchready.model.numbers import dotted
from torchready.resolve.conda_builds import CONDA_FORGE, PYTORCH_CHANNEL, CondaBuild, fitting_conda_build, has_release
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution, SolveRequest
from torchready.resolve.solve import solve
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import package_with_extras

_CHANNELS = {PYTORCH_CHANNEL: (PYTORCH_CHANNEL, "nvidia"), CONDA_FORGE: (CONDA_FORGE,), "defaults": ("defaults",)}
"""The channels to name for a torch from each. Any other is left to the user's configuration, as its address is lost."""
_HOLD_TO_CPU = ("cpuonly", "pytorch-cpu")
_CHOOSE_A_BUILD = (*_HOLD_TO_CPU, "pytorch-gpu", "pytorch-cuda", "pytorch-mutex")
_TORCH_LIBRARIES = "libtorch"
"""conda-forge keeps torch's libraries in a package of their own."""
_REPLACED_BY_WHEELS = (_TORCH_LIBRARIES, "triton", "torchtriton")


class CondaAdviser:
    """Words the cures for an environment that is a conda prefix. Each method returns None where conda has no say."""

    def __init__(self, context: InstalledEnvironment, prefix: CondaPrefix) -> None:
        self._context = context
        self._environment = context.environment
        self._matrix = context.matrix
        self._prefix = prefix
        self._channels = _CHANNELS.get(prefix.torch_channel or "", ())

    def owns_any(self, *names: str) -> bool:
        return any(map(self._environment.conda_owns, names))

    def another_build(self, request: SolveRequest, target: Target) -> Advice | None:
        """Advise a torch that fits: conda's if its channel has one, else the wheels. None also if nothing fits."""
        stack = self._context.stack
        if stack is None or not self._environment.conda_owns("torch"):
            return None
        pinned = request._replace(requirements={**request.requirements, **self._pins()})
        wheels = next(solve(pinned, target, self._matrix), None)
        keeps_pin = wheels is not None and not wheels.moves and "torch" in self._pins()
        specifier = pinned.requirements["torch"].public_specifier if keeps_pin else ""
        channel, release = stack.torch.channel or "", stack.torch.version.base_version
        if request.backend is CUDA:
            if build := fitting_conda_build(channel, release, specifier, target, self._matrix):
                return self._take_build(build)
        elif (
            (request.backend is None or request.backend.vendor is None)
            and specifier
            and has_release(channel, specifier, self._matrix)
        ):
            return self.requirements(self._pins().values())
        return self._take_wheels(wheels) if wheels else None

    def companion(self, name: str) -> Advice | None:
        """Advise the release and the build of a companion that go with conda's torch."""
        stack = self._context.stack
        if stack is None or not self._environment.conda_owns("torch"):
            return None
        torch = stack.torch
        release = self._paired_release(name, torch.release)
        if not self._comes_from_conda(name):
            if release is None:
                return self._run(self._without_wheels([name]))
            return self.requirements([MergedRequirement(name, f"=={release}")])
        spec = _companion_spec(name, release, torch.channel, torch.variant)
        command = self._prefix.install([self._prefix.records["torch"].spec, spec], self._channels)
        return self._run([*self._without_wheels([name]), command])

    def requirements(self, requirements: Iterable[MergedRequirement]) -> Advice:
        """Advise installing packages as they are required: with conda, unless they are pip's to change."""
        specifiers = {requirement.name: requirement.public_specifier for requirement in requirements}
        for_conda = list(filter(self._comes_from_conda, specifiers))
        commands = self._without_wheels(name for name in for_conda if name in self._environment.packages)
        if for_conda:
            specs = [_conda_name(name) + specifiers[name] for name in for_conda]
            commands.append(self._prefix.install(specs, self._channels))
        if for_pip := [name + specifier for name, specifier in specifiers.items() if name not in for_conda]:
            # With its dependencies, pip might replace conda's torch.
            commands.append(self._pip("install", "--no-deps", *for_pip))
        return self._run(commands)

    def repair(self, repair: Repair) -> Advice | None:
        """Advise the commands for a repair that touches a package of conda's. `install` makes any other itself."""
        owns, prefix = self._environment.conda_owns, self._prefix
        added = {str(canonicalize_name(need.name)): need for need in map(Requirement, repair.add)}
        if not self.owns_any(*repair.remove, *repair.reinstall, *repair.replace, *added):
            return None
        commands = []
        if wheels := [name for name in repair.remove if not owns(name)]:
            commands.append(self._pip("uninstall", *wheels))
        if removed := list(filter(owns, repair.remove)):
            commands.append(prefix.remove(removed))
        # Conda takes a package for installed as long as it has its record.
        deleted = [name for name in added if name not in self._environment.packages]
        if damaged := list(filter(owns, [*repair.reinstall, *deleted])):
            commands.append(prefix.reinstall(self._with_libraries(damaged), self._channels))
        if outdated := [name for name in added if owns(name) and name not in deleted]:
            specs = [prefix.records[name].name + str(added[name].specifier) for name in outdated]
            commands.append(prefix.install(specs, self._channels))
        if replaced := list(filter(owns, repair.replace)):
            commands.append(prefix.update(replaced, self._channels))
        if not all(map(owns, [*repair.reinstall, *repair.replace, *added])):
            commands.append("torchready install")
        return self._run(commands)

    def _take_build(self, build: CondaBuild) -> Advice:
        prefix, cuda = self._prefix, runtime_version(build.variant)
        companions = [name for name in self._companions() if self._comes_from_conda(name)]
        specs = self._torch_specs(build)
        for name in companions:
            release = self._paired_release(name, build.release)
            specs.append(_companion_spec(name, release, build.channel, build.variant))
        commands = self._without_wheels(companions)
        if blockers := self._installed(_HOLD_TO_CPU):
            commands.append(prefix.remove(blockers))
        # conda-forge's CUDA builds are installed only where conda is sure of a driver.
        needs_driver = build.channel == CONDA_FORGE
        may_lack_driver = bool(self._context.sharing) or self._context.target.driver.state != "ok"
        if needs_driver and may_lack_driver and not prefix.has_manifest:
            commands.append(prefix.shell.set("CONDA_OVERRIDE_CUDA", dotted(cuda)))
        commands.append(prefix.install(specs, _CHANNELS[build.channel]))
        if needs_driver and prefix.has_manifest:
            return self._run(
                commands, first=f'Put `cuda = "{cuda[0]}"` under [system-requirements] in the pixi manifest'
            )
        return self._run(commands)

    def _torch_specs(self, build: CondaBuild) -> list[str]:
        """Return the specs for a build. Without its build string, conda is content with the torch that is there."""
        cuda = runtime_version(build.variant)
        if build.channel == CONDA_FORGE:
            return [f"pytorch={build.release}=cuda{cuda[0]}{cuda[1]}*", f"cuda-version={cuda[0]}"]
        first_with_pytorch_cuda = version(self._matrix.data("conda")["pytorch_cuda"]["first_torch"])
        runtime = "pytorch-cuda" if version(build.release) >= first_with_pytorch_cuda else "cudatoolkit"
        return [f"pytorch={build.release}=*cuda{dotted(cuda)}*", f"{runtime}={dotted(cuda)}"]

    def _take_wheels(self, wheels: Solution) -> Advice:
        prefix = self._prefix
        packages = list(filter(self._environment.conda_owns, ["torch", *self._companions()]))
        pins = list(map(self._pin, wheels.builds.values()))
        index = self._matrix.indexes.address_of(wheels.torch)
        needs_index = not wheels.on_pypi and not self._url_of(wheels.torch)
        cause = (
            f"No build on {prefix.torch_channel or 'its channel'} is known to fit, so conda's torch must be removed."
        )
        if prefix.has_manifest:
            removal = prefix.remove([*packages, *self._installed(_HOLD_TO_CPU)])
            source = f", with the index {index}" if needs_index else ""
            return Advice(f"{cause} Run `{removal}`, then list {', '.join(pins)} under [pypi-dependencies]{source}.")
        removal = prefix.remove([*packages, *self._installed([*_CHOOSE_A_BUILD, *_REPLACED_BY_WHEELS])])
        source_flags = ["--index-url", index] if needs_index else []
        return Advice(f"{cause} Run `{removal}`, then `{self._pip('install', *pins, *source_flags)}`.")

    def _pin(self, build: Build) -> str:
        name = package_with_extras(build, self._context.target, self._matrix)
        url = self._url_of(build)
        return f"{name} @ {url}" if url else f"{name}=={build.release}"

    def _url_of(self, build: Build) -> str | None:
        """Return the address of a wheel that no index lists."""
        vendor = self._matrix.indexes.vendor_index_of(build)
        return self._matrix.indexes.file_address_of(build) if vendor and vendor.form == "files" else None

    def _run(self, commands: Sequence[str], first: str = "") -> Advice:
        steps = ", then ".join(f"`{command}`" for command in commands)
        start = f"{first}, then run" if first else "Run"
        return Advice(f"This environment is managed by {self._prefix.tool}. {start} {steps}.")

    def _pip(self, *arguments: str) -> str:
        shell, interpreter = self._prefix.shell, self._environment.interpreter
        return " ".join([shell.program(interpreter or "python"), "-m", "pip", *map(shell.quoted, arguments)])

    def _without_wheels(self, names: Iterable[str]) -> list[str]:
        """Return the command that removes pip's copies of these packages, if there are any."""
        wheels = [name for name in names if not self._environment.conda_owns(name)]
        return [self._pip("uninstall", *wheels)] if wheels else []

    def _pins(self) -> dict[str, MergedRequirement]:
        """Return the versions that the project's files ask for, without labels and sources."""
        return {
            name: MergedRequirement(name, requirement.public_specifier)
            for name, requirement in self._context.requirements.items()
            if requirement.public_specifier
        }

    def _companions(self) -> list[str]:
        stack = self._context.stack
        return [name for name in stack.packages if name != "torch"] if stack else []

    def _comes_from_conda(self, name: str) -> bool:
        """Tell whether a package is conda's, or one of those that every channel builds along with its torch."""
        return self._environment.conda_owns(name) or self._matrix.packages[name].has_index_builds

    def _installed(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._prefix.records]

    def _with_libraries(self, names: list[str]) -> list[str]:
        return [*names, *self._installed([_TORCH_LIBRARIES])] if "torch" in names else names

    def _paired_release(self, name: str, torch_release: str) -> str | None:
        for release in reversed(self._matrix.packages[name].paired_versions):
            known = self._matrix.release(name, release, self._context.target.platform)
            if known.works_with(torch_release) and not known.predates_torch_pin:
                return release
        return None


def _conda_name(name: str) -> str:
    return "pytorch" if name == "torch" else name


def _companion_spec(name: str, release: str | None, channel: str | None, variant: str | None) -> str:
    """Return a companion's spec, such as "torchvision=0.20.1=*cu124" or, on conda-forge, "torchvision=0.20=cuda*"."""
    if release is None:
        return name
    if channel == PYTORCH_CHANNEL:
        return f"{name}={release}=*{variant}" if name == "torchvision" and variant else f"{name}={release}"
    # Other channels skip patch releases, and build a series for every torch of the matching series.
    series = dotted(version(release).release[:2])
    if channel == CONDA_FORGE and name == "torchvision" and variant:
        return f"{name}={series}.*={backend_of(variant).name}*"
    return f"{name}={series}"
