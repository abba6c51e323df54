"""The machine and the packages that an error is taken to come from, and what the matrix adds to its facts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from torchready.actions.explain.pairs import direction_facts
from torchready.backends.cpu import CPU
from torchready.backends.target import Target, target_of
from torchready.checker.environment import check_environment
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.error_facts import known_facts, other_facts, suspect_facts, yes_or_no
from torchready.matrix.errors import Sighting
from torchready.matrix.libraries import LibraryTable
from torchready.matrix.matrix import Matrix
from torchready.matrix.runtimes import TorchLibraries, torch_libraries
from torchready.matrix.suspects import Suspect
from torchready.matrix.values import satisfies
from torchready.model.environment import Environment
from torchready.model.finding import Finding
from torchready.model.machine import Machine, System
from torchready.resolve.stack import Stack, StackPackage
from torchready.rules.context import RuleContext
from torchready.rules.messages import listed
from torchready.rules.registry import Stage, rule_of
from torchready.session.session import Session

_WORDS_OF_ONE_SYSTEM: dict[System, str] = {
    "windows": r"WinError|DLL load|\.dll\b|LoadLibrary|Visual C|cl\.exe",
    "linux": r"shared object|undefined symbol|GLIBC|executable stack|\.so\.\d",
    "macos": r"\bMPS\b|[Ss]ymbol not found|Library not loaded|load command|built for [Mm]ac",
}
_NEWEST = "9999"


class Scene(NamedTuple):
    """Where an error happened, as far as that is known."""

    matrix: Matrix
    target: Target
    environment: Environment | None = None
    installs: Sequence[RuleContext] = ()
    """The environment, then the project's routes."""
    findings: Sequence[Finding] = ()
    faults: Sequence[Finding] | None = None
    """What the environment fails. None if too little is known to clear it of the rest."""
    is_elsewhere: bool = False
    """The error is another system's, so nothing of this machine bears on it."""

    @property
    def torch(self) -> StackPackage | None:
        return next((install.torch for install in self.installs if install.torch), None)

    @property
    def torch_libraries(self) -> TorchLibraries | None:
        torch = self.torch
        return torch_libraries(torch.release, torch.variant, self.target.platform, self.matrix) if torch else None

    def release_of(self, name: str) -> str | None:
        """Return the release that is installed, or else the one that the project would get."""
        for install in self.installs:
            if package := install.installed_packages.get(name):
                return package.version.partition("+")[0]
            if install.stack and name in install.stack.packages:
                return install.stack.packages[name].release
            if name in install.others:
                return install.others[name].release
        return None

    def are_related(self, one: str, other: str) -> bool:
        """Tell whether two packages are the same, or one brings the other, as faster-whisper does ctranslate2."""
        brought = [
            (name, by) for install in self.installs for name, o in install.others.items() for by in o.required_by
        ]
        return one == other or (one, other) in brought or (other, one) in brought

    def facts(self, sighting: Sighting) -> dict[str, str]:
        """Return all that an error's templates can name."""
        target = self.target
        machine = target.machine._replace(
            python=target.python,
            gpus=target.gpus or target.machine.gpus,
            jetson=target.jetson,
            arch=target.arch,
            other_gpus=target.other_gpus,
        )
        facts = known_facts(machine, self.environment) | self._torch_facts() | dict(sighting.captured)
        named = [name for install in self.installs for name in install.others]
        if suspect := sighting.suspect or self._lacking(facts.get("library")) or self._failing_build(sighting):
            facts |= suspect_facts(suspect, self.environment, named)
        if package := facts.get("package"):
            facts["has_gpu_code"] = yes_or_no(self.matrix.packages.has_gpu_code(package))
            if moved := AddOnTable(self.matrix).kernels_elsewhere(package, self.release_of(package) or _NEWEST):
                facts["with_own_kernels"] = moved.instead
        if sighting.other:
            facts |= other_facts(sighting.other, self.environment, named)
            facts |= self._pair_facts(package or "", facts["other"])
        facts |= self._device_facts()
        if self.faults is not None and sighting.error.rules:
            facts["seen_here"] = yes_or_no(any(fault.rule in sighting.error.rules for fault in self.faults))
        return facts | self._library_facts(facts.get("library")) | self._driver_facts()

    def _device_facts(self) -> dict[str, str]:
        """Describe what the backend finds between this torch and the GPU."""
        facts = {"rosetta": yes_or_no(self.target.under_rosetta)}
        if layer := next((install.layer for install in self.installs if install.stack), None):
            facts["layer"] = layer
        stack = next((install.stack for install in self.installs if install.stack), None)
        if stack is None:
            return facts
        compatibility = stack.compatibility(self.target, self.matrix)
        if self.target.macos and (compatibility.os_gap or compatibility.is_judged):
            facts["mps_floor_met"] = yes_or_no(compatibility.os_gap is None)
        if extras := listed(verdict.extra for verdict in compatibility.verdicts if verdict.extra):
            facts["device_extras"] = extras
        return facts

    def _pair_facts(self, package: str, other: str) -> dict[str, str]:
        release = self.release_of(other)
        if release is None:
            return {}
        facts = direction_facts(package, self.release_of(package), other, release, self.matrix)
        missing = AddOnTable(self.matrix).not_on_pypi(other, self.target.platform)
        if missing and missing.pypi_has in ("placeholder", "another-project"):
            facts["other_not_on_pypi"] = "yes"
        is_installed = self.environment is not None and other in self.environment.packages
        return facts if is_installed else facts | {"other_version": release}

    def _lacking(self, library: str | None) -> Suspect | None:
        """Return the installed package whose files show that it lacks a library."""
        if self.environment is None or library is None:
            return None
        contents = self.environment.contents
        for package in filter(None, [contents.torch, *contents.add_ons]):
            if package.failure and library in package.failure.missing_libraries:
                return Suspect((package.name,))
        return None

    def _failing_build(self, sighting: Sighting) -> Suspect | None:
        """Return the package whose build is known to fail, for an error that no frame of a program leads to."""
        if sighting.callers or "build" not in sighting.error.blame:
            return None
        for finding in self.findings:
            is_of_build = finding.rule in sighting.error.rules and rule_of(finding).stage is Stage.BUILDS
            if is_of_build and finding.severity == "error" and finding.data.package:
                return Suspect((finding.data.package,))
        return None

    def _torch_facts(self) -> dict[str, str]:
        torch = self.torch
        if torch is None:
            return {}
        is_installed = self.environment is not None and "torch" in self.environment.packages
        facts = {} if is_installed else {"torch": str(torch).removeprefix("torch ")}
        if self.matrix.release("torch", torch.release, self.target.platform).built_against.numpy_major == 1:
            facts["numpy_for_torch"] = "numpy<2"
        if triton := self._triton_for(torch):
            name, versions = triton
            facts["triton_for_torch"] = f"{name}{versions}"
            if self.environment and name in self.environment.packages:
                facts["triton"] = self.environment.packages[name].version
                facts["triton_fits"] = yes_or_no(satisfies(facts["triton"], versions))
        return facts

    def _triton_for(self, torch: StackPackage) -> tuple[str, str] | None:
        platform = self.target.platform
        if self.target.os == "windows":
            rows = AddOnTable(self.matrix).built_for("triton-windows", platform)
            return next((("triton-windows", r.releases) for r in rows if satisfies(torch.release, r.torch)), None)
        triton = self.matrix.release("torch", torch.release, platform).built_against.triton
        return ("triton", f"=={triton}") if triton and self.torch_libraries else None

    def _library_facts(self, library: str | None) -> dict[str, str]:
        product = LibraryTable(self.matrix).product_of(library) if library else None
        if product is None:
            return {}
        facts, torch = {"product": product}, self.torch_libraries
        kind = product.split()[0]
        if torch and (major := torch.cudnn if kind == "cuDNN" else torch.cuda[0]):
            facts |= {"torch_product": f"{kind} {major}", "same_product": yes_or_no(product == f"{kind} {major}")}
        return facts

    def _driver_facts(self) -> dict[str, str]:
        generations = [self.matrix.gpus.capability(gpu.capability) for gpu in self.target.gpus or ()]
        branches = [generation.last_driver for generation in generations if generation and generation.last_driver]
        return {"last_driver": str(min(branches))} if branches else {}


def scene_of(sighting: Sighting | None, session: Session) -> Scene:
    context, report = session.context, session.report
    words = sighting.words if sighting else ""
    systems = [system for system, pattern in _WORDS_OF_ONE_SYSTEM.items() if re.search(pattern, words)]
    if systems and context.target.os not in systems:
        return Scene(context.matrix, target_of(Machine(systems[0]), context.matrix, None), is_elsewhere=True)
    installs: list[RuleContext] = [result.install for result in report.own_routes]
    if report.environment:
        installs.insert(0, report.environment)
    faults = _installed_faults(session)
    return Scene(context.matrix, context.target, context.environment, installs, session.findings(), faults)


def _installed_faults(session: Session) -> list[Finding] | None:
    context, environment = session.context, session.report.environment
    stack, target = context.installed, context.target
    if environment is None or stack is None or not all(package.official for package in stack.packages.values()):
        return None
    if not _can_be_cleared(stack, target, context.matrix):
        return None
    return [finding for finding in check_environment(environment, context) if finding.fails]


def _can_be_cleared(stack: Stack, target: Target, matrix: Matrix) -> bool:
    """Tell whether enough is known of a torch and the machine that finding no fault means there is none."""
    if stack.torch.backend is CPU:
        return True
    if target.jetson or not target.gpus:
        return stack.compatibility(target, matrix).is_judged
    return bool(stack.kernels and all(gpu.capability for gpu in target.gpus) and target.driver.version)
