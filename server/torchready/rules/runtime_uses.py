"""The packages with a CUDA of their own that the matrix can judge, and the torch and libraries that they will meet."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from torchready.backends.cuda import CUDA
from torchready.matrix.builds import PYPI
from torchready.matrix.libraries import LibraryTable
from torchready.matrix.runtimes import Runtime, runtime_of, runtimes_named, torch_libraries
from torchready.model.numbers import parse_numbers
from torchready.model.requirement import RequirementLine
from torchready.project.route import Route
from torchready.project.routes import is_library_wheel
from torchready.resolve.demands import may_overlap
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import active_lines
from torchready.resolve.runtimes import RuntimeJudge
from torchready.resolve.stack import StackPackage, package_of
from torchready.rules.context import PredictedInstall, RuleContext

# As in nvidia-nccl-cu12 and cupy-cuda12x.
_CUDA_IN_NAME = r"-cu(?:da)?([0-9]{2})x?$"
# As in cudatoolkit, cuda-version, cudnn and libcublas.
_CONDA_LIBRARY = r"cuda|cudnn|^libcu(?!rl)"


def cuda_in_name(name: str) -> int | None:
    match = re.search(_CUDA_IN_NAME, name)
    return int(match[1]) if match else None


def _is_for_cuda(wheel: str, specifier: str, cuda: int) -> bool:
    """Tell a wheel's CUDA by its name, as of nvidia-cublas-cu12, or else by its version, as of nvidia-cublas==13.1."""
    if named := cuda_in_name(wheel):
        return named == cuda
    return bool(specifier) and may_overlap((specifier, f"=={cuda}.*"))


class RuntimeUse(NamedTuple):
    """A package that is predicted or installed, with what its release needs."""

    package: OtherPackage
    runtime: Runtime

    def __str__(self) -> str:
        extras = sorted(self.package.extras) if self.runtime.extras else ()
        name = f"{self.package.name}[{','.join(extras)}]" if extras else self.package.name
        return f"{name} {self.package.release}" if self.package.release else name


class RuntimeSetting:
    """What a context's runtimes will find: its torch, or the one that must replace it, and the machine's libraries."""

    def __init__(self, context: RuleContext) -> None:
        self.context = context
        self._matrix = context.matrix
        self._install = context if isinstance(context, PredictedInstall) else None

    @property
    def can_be_judged(self) -> bool:
        """Whether there is an NVIDIA GPU, and the packages are PyPI's wheels. Conda and JetPack have their own."""
        context = self.context
        if not context.target.gpus or context.target.jetson or context.torch is None or context.torch.channel:
            return False
        if context.environment:
            return context.environment.kind != "conda"
        of_conda = [line.name for route in self._routes if route.profile.uses_conda for line in route.lines]
        return not any(re.search(_CONDA_LIBRARY, name) or self._matrix.packages.has_gpu_code(name) for name in of_conda)

    @cached_property
    def torch(self) -> StackPackage | None:
        """The torch that the project is to have. None if the present one must go, and no other fits."""
        context = self.context
        if self._install is None or not context.torch_is_wrong:
            return context.torch
        return package_of(context.solution.torch) if context.solution else None

    @cached_property
    def torch_is_from_pypi(self) -> bool:
        installed = self.context.installed_packages.get("torch")
        # PyPI's wheel has a label only in its version.py.
        if self.torch is None or ("+" in installed.version if installed else self.torch.label):
            return False
        builds = self._matrix.builds("torch", self.context.target.platform).of(self.torch.release)
        return any(build.variant == self.torch.variant and PYPI in build.where for build in builds)

    @cached_property
    def judge(self) -> RuntimeJudge:
        torch, target = self.torch, self.context.target
        libraries = None
        if torch and torch.backend is CUDA:
            from_pypi = self.torch_is_from_pypi
            libraries = torch_libraries(
                torch.release, torch.variant, target.platform, self._matrix, from_pypi=from_pypi
            )
        if libraries and self._install and not self._install.route.root.with_dependencies:
            libraries = libraries._replace(wheels={})
        return RuntimeJudge(libraries, target, self._matrix, self._supplied("CUDA"), self._supplied("cuDNN"))

    @property
    def may_have_any_library(self) -> bool:
        """Whether the install goes into an image of which it is not known what it holds."""
        image = self._install.route.root.runtime if self._install else None
        return image is not None and image.is_image and image.runtimes is None

    @cached_property
    def packages(self) -> Mapping[str, OtherPackage]:
        """The other packages, and those of torch's companions that have a CUDA of their own."""
        context = self.context
        packages = dict(context.others)
        for name, package in (context.stack.packages if context.stack else {}).items():
            if not runtimes_named(name, self._matrix) or package.label or not package.official:
                continue
            requirement = context.requirements.get(name)
            packages[name] = OtherPackage(
                name,
                package.release,
                requirement.specifier if requirement else "",
                line=requirement.line if requirement else None,
                inherited=self._install is not None and name in self._install.prediction.inherited,
            )
        return packages

    @cached_property
    def uses(self) -> list[RuntimeUse]:
        return [use for use in map(self._use_of, self.packages.values()) if use]

    def is_new(self, package: OtherPackage) -> bool:
        """Tell whether this install brings a package or its torch. Otherwise an earlier one has answered for it."""
        return not package.inherited or (
            self._install is not None and "torch" not in self._install.prediction.inherited
        )

    def moves_with_torch(self, use: RuntimeUse) -> bool:
        """Tell whether torch must change, and the advice for that also chooses this package's build."""
        if self._install is None or not self.context.torch_is_wrong:
            return False
        return use.runtime.on_pytorch_index or self.is_chosen_with_torch(use)

    def is_chosen_with_torch(self, use: RuntimeUse) -> bool:
        """Tell whether the solver moves a package, or finds nothing. One that it leaves gets a finding of its own."""
        solution = self.context.solution
        if solution is None:
            return True
        moving = {*solution.builds, *(choice.name for choice in solution.moved_others)}
        return not moving.isdisjoint((use.package.name, *use.package.required_by))

    def is_pypi_wheel(self, package: OtherPackage, *, on_pytorch_index: bool = False) -> bool:
        """Tell whether nothing suggests another build of a package than PyPI's, for which the matrix speaks."""
        if self._install is None:
            installed = self.context.installed_packages[package.name]
            is_plain = "+" not in installed.version and not installed.editable
            return is_plain and (self.torch_is_from_pypi or not on_pytorch_index)
        sources, line = self._install.prediction.sources, package.line
        if not package.from_index or "+" in package.specifier or (line and line.name == package.name and line.url):
            return False
        if package.name in sources.bound:
            return sources.bound[package.name].kind == "pypi"
        for source in sources.all:
            if source.is_pytorch and on_pytorch_index and source.lists(package.name):
                return False
            names_package = source.option is not None and package.name in source.option.value
            if source.kind in ("unknown", "files") and (source.is_index or names_package):
                return False
        return True

    def _use_of(self, package: OtherPackage) -> RuntimeUse | None:
        if not runtimes_named(package.name, self._matrix) or not self.is_new(package):
            return None
        runtime = self._runtime_of(package)
        if runtime is None:
            return None
        # Where the name, the extra or the index says which CUDA, every build of it is for that one.
        states_cuda = runtime.index_address or runtime.extras or (runtime.family and runtime.family != runtime.name)
        if states_cuda or self.is_pypi_wheel(package, on_pytorch_index=runtime.on_pytorch_index):
            return RuntimeUse(package, runtime)
        return None

    def _runtime_of(self, package: OtherPackage) -> Runtime | None:
        options = self._install.route.options if self._install else ()
        indexes = [option.value for option in options if option.package in ("", package.name)]
        if package.release:
            return runtime_of(package.name, package.release, package.extras, self._matrix, indexes)
        rows = [
            row
            for row in runtimes_named(package.name, self._matrix)
            if row.applies_with(package.extras) and row.is_offered_by(indexes)
            if may_overlap((row.build.specifier, package.specifier))
        ]
        # Which release comes may depend on the Python. That matters little to one which brings its own libraries.
        return rows[-1] if len(rows) == 1 or (rows and rows[-1].finds in ("wheels", "itself")) else None

    # Libraries besides torch's

    @cached_property
    def _routes(self) -> list[Route]:
        """The install, and those before it in the same environment."""
        routes, route = [], self._install.route if self._install else None
        while route:
            routes.append(route)
            route = route.before
        return routes

    @cached_property
    def listed_wheels(self) -> list[RequirementLine]:
        """The lines for NVIDIA's wheels, in this install and in those before it."""
        lines = [line for route in self._routes for line in active_lines(route.lines, self.context.target)]
        return [line for line in lines if is_library_wheel(line.name)]

    def _supplied(self, product: str) -> frozenset[int]:
        """Return the major versions of CUDA or of cuDNN that do not come from torch."""
        image = self._install.route.root.runtime if self._install else None
        named = [name.partition(" ") for name in (*self.context.machine.runtimes, *((image and image.runtimes) or ()))]
        majors = {int(major) for name, _, major in named if name == product}
        return frozenset(majors.union(self._in_toolchain(product), self._in_wheels(product)))

    def _in_toolchain(self, product: str) -> Iterator[int]:
        machine = self.context.machine
        if product == "CUDA":
            versions = [
                parse_numbers(machine.toolkit or ""),
                *(kit.version for kit in machine.toolchain.toolkits or ()),
            ]
        else:
            versions = [cudnn.version for cudnn in machine.toolchain.cudnn or ()]
        name = "cublasLt" if product == "CUDA" else "cudnn"
        versions += [library.version for library in machine.libraries or () if library.name == name]
        return (version[0] for version in versions if version)

    def _in_wheels(self, product: str) -> Iterator[int]:
        """Count the wheels that the project has chosen. How its programs find them is then its own affair."""
        versions = {name: f"=={package.version}" for name, package in self.context.installed_packages.items()}
        versions |= {line.name: str(line.specifier) for line in self.listed_wheels if not line.constraint}
        for name in self._install.route.supplied_elsewhere if self._install else ():
            # Another command adds it, in a version that is not kept.
            versions.setdefault(name, ">0")
        locked = self._install.route.locked if self._install else ()
        versions |= {entry.name: f"=={entry.version}" for entry in locked if entry.version}
        wheels = {name: wanted for name, wanted in versions.items() if is_library_wheel(name)}
        table = LibraryTable(self._matrix)
        for runtime in (use.runtime for use in self.uses):
            if product == "cuDNN" and runtime.cudnn:
                copies = [wanted for name, wanted in wheels.items() if table.wheel_holds(name, "libcudnn.so")]
                if any(wanted and may_overlap((wanted, f"=={runtime.cudnn}.*")) for wanted in copies):
                    yield runtime.cudnn
            elif product == "CUDA" and runtime.files:
                library = runtime.files.split()[0]
                holding = [name for name in wheels if table.wheel_holds(name, library)]
                if any(_is_for_cuda(name, wheels[name], runtime.cuda) for name in holding):
                    yield runtime.cuda
