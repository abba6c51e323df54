"""Which torch a build from source sees, and what goes wrong if that is not the project's."""

from typing import Literal, NamedTuple

from torchready.installers import PROFILES, InstallerProfile
from torchready.matrix.add_ons import AddOnTable, BuildRecipe
from torchready.matrix.values import is_doubtful, series
from torchready.model.finding import Severity
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.variant import cuda_version
from torchready.resolve.candidates import finder_for
from torchready.resolve.predict import predict_earlier
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.specifiers import joined_specifiers
from torchready.resolve.stack import StackPackage, package_of
from torchready.rules.add_on_advice import supplies, torch_beside, wheel_for
from torchready.rules.context import PredictedInstall
from torchready.rules.platform_unsupported_package import misplaced

_NO_TORCH = "will fail with \"No module named 'torch'\""


class BuildFault(NamedTuple):
    """What is wrong with one build."""

    severity: Severity
    clause: str
    """The cause and its consequence, to follow "X is built from source, and"."""


class SourceBuilder:
    """An installer as it builds packages from source during one install."""

    def __init__(self, install: PredictedInstall, profile: InstallerProfile | None = None) -> None:
        """`profile` is that of another installer than the route's own, which a command runs on the route's file."""
        self._install = install
        self._building = install.route.building
        self._profile = profile or install.installer

    def fault_of(self, name: str, recipe: BuildRecipe) -> BuildFault | None:
        isolation = self._building.isolation(name)
        if isolation == "match-runtime":
            return None
        if isolation == "torch-added":
            specifiers = filter(None, [self._building.added_torch(name), recipe.requires])
            return self._with_own_torch(name, joined_specifiers(*specifiers))
        if isolation == "off" or self._skips_isolation(recipe):
            return self._in_environment()
        if recipe.torch == "declared":
            return self._with_own_torch(name, recipe.requires)
        return self._without_torch(recipe)

    def advice(self, name: str, argument: str) -> str:
        """Say in a clause how to build against the project's torch. `argument` names the package in a command."""
        if self._install.route.root.locks and self._profile.syncs_on_every_run:
            torch = torch_beside(self._install, name)
            requirement = f"torch=={torch.release}" if torch else "torch"
            return f'build it against this torch: add {name} = ["{requirement}"] to [tool.uv.extra-build-dependencies]'
        command = f"`{self._profile.pip_command} install --no-build-isolation {argument}`"
        if self._has_torch_first():
            return f"build it against the installed torch, with {command}"
        return f"install torch, setuptools and wheel first, and then run {command}"

    def _without_torch(self, recipe: BuildRecipe) -> BuildFault:
        tool, is_optional = self._profile.display_name, recipe.torch == "optional"
        effect = "will fail, or leave out its compiled parts" if is_optional else _NO_TORCH
        severity: Severity = "warning" if is_optional or is_doubtful(recipe.evidence) else "error"
        if self._may_skip_isolation(recipe) and self._has_torch_first() and self._installer_version() is None:
            # An image keeps the pip that it was made with, which is often an old one.
            severity = "info" if self._install.route.role == "image" else "warning"
            tool += f" {dotted(self._profile.always_isolates_from or ())} or newer"
        elif not self._install.requirements and not self._install.destination:
            severity = "warning"
        clause = f"{tool} builds it in a temporary, isolated environment that has no torch, so the build {effect}"
        if self._building.has_inverted_variable:
            clause += ". PIP_NO_BUILD_ISOLATION turns isolation off only if it is set to 0"
        return BuildFault(severity, clause)

    def _with_own_torch(self, name: str, specifier: str) -> BuildFault | None:
        install, torch = self._install, torch_beside(self._install, name)
        if torch is None or self._building.has_constraints or install.prediction.sources.unknown:
            return None
        finder = finder_for(
            MergedRequirement("torch", specifier), install.prediction.sources, install.target, install.matrix
        )
        candidate = next(finder.candidates(), None)
        if candidate is None or _are_alike(package_of(candidate.build), torch):
            return None
        clause = (
            f"{self._profile.display_name} builds it in a temporary, isolated environment with"
            f' {package_of(candidate.build)}, so importing it with {torch} will fail with "undefined symbol"'
        )
        return BuildFault("warning", clause)

    def _in_environment(self) -> BuildFault | None:
        """Judge a build that is not isolated. It runs before anything of the same install is in place."""
        install = self._install
        torch = install.requirements.get("torch")
        # `uv sync` installs all else first. And a file that leaves torch open may well follow a step that is not read.
        if install.route.root.locks or torch is None or torch.via:
            return None
        if not self._has_torch_first():
            clause = f"torch is not yet installed when {self._profile.display_name} builds it, so the build {_NO_TORCH}"
            is_on_its_own = install.route.role != "command"
            return BuildFault("warning" if is_on_its_own or install.destination else "info", clause)
        earlier = predict_earlier(install.route, install.target, install.matrix)
        before = package_of(earlier.selected["torch"].build) if earlier and "torch" in earlier.selected else None
        if before is None or install.torch is None or _are_alike(before, install.torch):
            return None
        clause = f"it is compiled against {before}, which {install.torch} then replaces, so importing it will fail"
        return BuildFault("warning", clause)

    def _has_torch_first(self) -> bool:
        install = self._install
        if install.installed:
            return True
        earlier = predict_earlier(install.route, install.target, install.matrix)
        return earlier is not None and bool(earlier.requirements or earlier.selected)

    def _may_skip_isolation(self, recipe: BuildRecipe) -> bool:
        return self._profile.always_isolates_from is not None and not recipe.has_pyproject

    def _skips_isolation(self, recipe: BuildRecipe) -> bool:
        """Tell whether the environment's pip is known to run setup.py in the environment itself."""
        installed, first = self._installer_version(), self._profile.always_isolates_from
        if not self._may_skip_isolation(recipe) or installed is None or first is None or installed >= first:
            return False
        assert self._install.destination is not None
        packages = self._install.destination.packages
        has_wheel_package = "wheel" in packages or installed < self._profile.needs_wheel_package_from
        return self._has_torch_first() and "setuptools" in packages and has_wheel_package

    def _installer_version(self) -> Numbers | None:
        environment = self._install.destination
        package = environment.packages.get(self._profile.name) if environment else None
        return parse_numbers(package.version) if package else None


def how_it_comes(install: PredictedInstall, name: str) -> Literal["not-built", "built", "better-as-wheel", "unknown"]:
    """Tell whether a listed add-on is compiled, and if so whether that fails anyway and a wheel is what is advised.

    The solver asks this, so it may not ask the solver.
    """
    if any(line.name == name for line in misplaced(install)):
        return "not-built"
    supply = next((supply for supply in supplies(install) if supply.line.name == name and not supply.required_by), None)
    if supply is None or supply.kind == "unknown":
        return "unknown"
    if supply.recipe is None:
        return "not-built"
    is_on_purpose = supply.url or supply.line.published or supply.name in install.route.supplied_elsewhere
    fault = None if is_on_purpose else SourceBuilder(install).fault_of(supply.name, supply.recipe)
    if fault is None or fault.severity == "info":
        return "built"
    torch = install.requirements.get("torch")
    may_move = torch and not torch.is_pinned and AddOnTable(install.matrix).wheel_groups(name, install.target.platform)
    return "better-as-wheel" if may_move or wheel_for(install, supply, torch_beside(install, name)) else "built"


def builders_of_own_project(install: PredictedInstall) -> list[SourceBuilder]:
    """Return the installers that are known to build the project of a route's own setup.py or pyproject.toml."""
    if install.route.root.locks:
        return [SourceBuilder(install)]
    return [SourceBuilder(install, PROFILES[name]) for name in sorted(install.route.built_by)]


def _are_alike(one: StackPackage, other: StackPackage) -> bool:
    """Tell whether code that is compiled against one torch loads with the other."""
    majors = {cuda[0] for torch in (one, other) if (cuda := cuda_version(torch.variant))}
    return series(one.version) == series(other.version) and len(majors) < 2
