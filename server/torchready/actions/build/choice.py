"""The release to build, and the toolkit, compiler and cuDNN to build it with."""

from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.toolchain import Recipe, can_target, limits_of, oldest_gpu_for_cudnn, recipe_for
from torchready.matrix.values import satisfies, version
from torchready.model.machine import Machine
from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.toolchain import Compiler, Cudnn, Toolkit
from torchready.model.variant import cuda_variant, cuda_version
from torchready.resolve.fit import driver_gap
from torchready.rules.compiler_unsupported import suits
from torchready.session.session import Session

# It has every release and every CUDA version, which says what the source supports on any platform.
_FULLEST_PLATFORM = "linux-x86_64"


class BuildTools(NamedTuple):
    matrix: Matrix
    machine: Machine
    target: Target
    release: str
    torchvision: str | None
    recipe: Recipe
    supported: list[Numbers]
    """The CUDA versions that the release was published for."""
    cuda: Numbers | None
    """The toolkit's version, or that of the one to install. None for a build without CUDA."""
    toolkit: Toolkit | None
    """An installed one that will do. Its root is empty where a machine file does not give it."""
    compiler: Compiler | None
    cudnn: Cudnn | None

    @property
    def capabilities(self) -> list[Numbers]:
        return _capabilities(self.target)


def choose(session: Session, machine: Machine) -> BuildTools:
    matrix, target = session.context.matrix, session.context.target
    # A machine with a toolkit and no GPU may well be building for another.
    uses_cuda = target.os != "macos" and (target.gpus != () or machine.toolkit not in (None, "none"))
    releases = _candidates(session)
    release = _best(releases, machine, target, matrix) if uses_cuda else releases[0]
    recipe, supported = recipe_for(matrix, version(release)), _published_cuda(matrix, release)
    toolkit = next(iter(_toolkits(machine, supported, target, matrix)), None) if uses_cuda else None
    to_install = [cuda for cuda in supported if _serves(cuda, target, matrix)] or supported
    cuda = toolkit.version if toolkit else max(to_install, default=None) if uses_cuda else None
    limits = limits_of(matrix, cuda) if cuda else None
    compilers = (one for one in machine.toolchain.compilers or () if suits(one, limits, recipe.gcc))
    cudnns = (one for one in machine.toolchain.cudnn or () if cuda and _cudnn_suits(one, recipe, target, matrix))
    torchvision = _torchvision(matrix, release)
    chosen = (toolkit, next(compilers, None), next(cudnns, None))
    return BuildTools(matrix, machine, target, release, torchvision, recipe, supported, cuda, *chosen)


def _candidates(session: Session) -> list[str]:
    """What the files admit, else what is installed, else anything. Newest first, and never empty."""
    context = session.context
    builds = context.matrix.builds("torch", _FULLEST_PLATFORM)
    requirement = next((route.install.requirements["torch"] for route in session.report.own_routes), None)
    if requirement and requirement.exact:
        return [next((one for one in builds.releases if version(one) == version(requirement.exact)), requirement.exact)]
    if not (requirement and requirement.specifier) and context.installed:
        installed = context.installed.torch.version.base_version
        others = [release for release in builds.releases if release != installed]
        return [installed, *others] if installed in builds.releases else others
    releases = [
        release
        for release in builds.releases
        if satisfies(release, requirement.public_specifier if requirement else "")
    ]
    python = context.target.python
    usable = [one for one in releases if not python or any(build.supports(python) for build in builds.of(one))]
    return usable or releases or list(builds.releases)


def _best(releases: list[str], machine: Machine, target: Target, matrix: Matrix) -> str:
    """One that an installed toolkit can build, else one for which such a toolkit can be had."""
    supported = {release: _published_cuda(matrix, release) for release in releases}
    ready = (release for release in releases if _toolkits(machine, supported[release], target, matrix))
    possible = (release for release in releases if any(_serves(cuda, target, matrix) for cuda in supported[release]))
    return next(ready, None) or next(possible, releases[0])


def _published_cuda(matrix: Matrix, release: str) -> list[Numbers]:
    builds = matrix.builds("torch", _FULLEST_PLATFORM)
    own = builds.of(release) or builds.of(builds.releases[0])
    return sorted({cuda for build in own if (cuda := cuda_version(build.variant))})


def _toolkits(machine: Machine, supported: list[Numbers], target: Target, matrix: Matrix) -> list[Toolkit]:
    """Those that will do, the selected one first. One that is newer within the same major usually does."""
    stated = parse_numbers(machine.toolkit or "")
    installed = machine.toolchain.toolkits or ([Toolkit("", stated[:2])] if stated else [])
    fitting = [
        toolkit
        for toolkit in installed
        if (cuda := toolkit.version)
        and supported
        and supported[0] <= cuda < (supported[-1][0] + 1,)
        and _serves(cuda, target, matrix)
    ]
    return sorted(fitting, key=lambda one: (one.root == machine.toolchain.selected, one.version), reverse=True)


def _serves(cuda: Numbers, target: Target, matrix: Matrix) -> bool:
    compiles = all(can_target(matrix, cuda, capability) is not False for capability in _capabilities(target))
    return compiles and driver_gap(cuda_variant(cuda), target, matrix) is None


def _capabilities(target: Target) -> list[Numbers]:
    return sorted({gpu.capability for gpu in target.gpus or () if gpu.capability})


def _cudnn_suits(cudnn: Cudnn, recipe: Recipe, target: Target, matrix: Matrix) -> bool:
    if cudnn.version is None:
        return True
    oldest = oldest_gpu_for_cudnn(matrix, cudnn.version)
    return cudnn.version >= recipe.cudnn and all(capability >= oldest for capability in _capabilities(target))


def _torchvision(matrix: Matrix, torch: str) -> str | None:
    companions = matrix.companions
    for release in reversed(companions.releases("torchvision")):
        pairing = companions.pairing("torchvision", release, _FULLEST_PLATFORM)
        if pairing and pairing.fits(torch) and not companions.predates_torch_pin("torchvision", release):
            return release
    return None
