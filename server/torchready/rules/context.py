"""Everything that a rule may look at: one route, or one environment, on one machine."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.backends.registry import required_backend
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.environment import Environment
from torchready.model.finding import Finding
from torchready.model.requirement import InstallerOption
from torchready.model.variant import accelerator
from torchready.project.route import Route
from torchready.resolve.anchor import intended_torch
from torchready.resolve.candidates import CandidateFinder
from torchready.resolve.context import CheckContext
from torchready.resolve.predict import predict
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, SolveRequest, solve
from torchready.resolve.sources import Source, pytorch_source
from torchready.resolve.stack import Stack, StackPackage, predicted_stack
from torchready.rules.registry import Rule, Stage, rules_in


class RuleContext:
    """What the two kinds of scene share."""

    def __init__(
        self, check_context: CheckContext, stack: Stack | None, requirements: Mapping[str, MergedRequirement]
    ) -> None:
        self.check_context = check_context
        self.matrix = check_context.matrix
        self.target = check_context.target
        self.machine = check_context.machine
        self.compiling = check_context.compiling
        self.stack = stack
        self.requirements = requirements
        self._findings: dict[str, tuple[Finding, ...]] = {}

    def findings_of(self, rule: Rule) -> tuple[Finding, ...]:
        """Run a rule on this context, once however often it is asked."""
        if rule.name not in self._findings:
            self._findings[rule.name] = tuple(rule.module.check(self))
        return self._findings[rule.name]

    @property
    def torch_is_wrong(self) -> bool:
        """Whether torch is the wrong build for the machine. It must then change, so little is compared with it."""
        return any(finding.fails for rule in rules_in(Stage.TORCH) for finding in self.findings_of(rule))

    @property
    def asks_for_cpu(self) -> bool:
        raise NotImplementedError

    @property
    def solve_request(self) -> SolveRequest:
        raise NotImplementedError

    @cached_property
    def solution(self) -> Solution | None:
        return next(solve(self.solve_request, self._free_target, self.matrix), None)

    @property
    def _free_target(self) -> Target:
        """The machine, without what would change along with torch."""
        return self.target

    def _request(
        self, requirements: Mapping[str, MergedRequirement], anchor: str | None, *variants: str | None
    ) -> SolveRequest:
        preferred = tuple(dict.fromkeys(variant for variant in variants if variant and accelerator(variant)))
        if self.asks_for_cpu:
            return SolveRequest(requirements, CPU, anchor, preferred)
        return SolveRequest(requirements, required_backend(self.target), anchor, preferred)


class PredictedInstall(RuleContext):
    """What a fresh install of a route would bring."""

    def __init__(self, check_context: CheckContext, route: Route, installed: Stack | None = None) -> None:
        matrix, target = check_context.matrix, check_context.target
        self.route = route
        self.installed = installed
        self._unmet: tuple[Stack | None, list[MergedRequirement]] = None, []
        self.prediction: Prediction = predict(route, target, matrix)
        super().__init__(check_context, predicted_stack(self.prediction, target, matrix), self.prediction.requirements)

    @property
    def torch_is_wrong(self) -> bool:
        # A step that does not ask for torch takes the one that is there as it is.
        return bool(self.requirements) and super().torch_is_wrong

    @cached_property
    def file_variants(self) -> list[str]:
        """The variants that the file names: by a label, by a wheel's URL, or by its PyTorch sources."""
        torch, sources = self.requirements.get("torch"), self.prediction.sources
        wheel = CandidateFinder(torch, sources, self.target, self.matrix).named_wheel if torch else None
        labels = [requirement.label for requirement in self.requirements.values()]
        directories = [source.directory.rpartition("/")[2] for source in reversed(sources.pytorch)]
        given = self.prediction.selected.get("torch")
        given_variant = given.build.variant if given and given.source and given.source.kind == "preinstalled" else ""
        named = [wheel.build.variant if wheel else "", *labels, *directories, given_variant]
        return [variant for variant in named if accelerator(variant)]

    @property
    def unused_sources(self) -> list[Source]:
        """The CUDA indexes that serve other platforms only, or no package at all."""
        options = [option for option in self.route.options if option.package == "torch"]
        options += [InstallerOption("bound-index", url) for url in self.route.root.explicit_indexes]
        sources = filter(None, (pytorch_source(option, self.matrix) for option in options))
        return [source for source in sources if accelerator(source.directory) == "cuda"]

    @property
    def asks_for_cpu(self) -> bool:
        torch = self.requirements.get("torch")
        if self.prediction.cpu_because == "" or any(
            self.matrix.packages.sits_on_cpu_torch(line.name) for line in self.prediction.lines
        ):
            return True
        if torch and (torch.label or torch.url):
            return accelerator(next(iter(self.file_variants), None)) == "cpu"
        kinds = set(map(accelerator, self.file_variants))
        return kinds == {"cpu"} or (not kinds and self.route.intended_for.accelerator == "cpu")

    @property
    def solve_request(self) -> SolveRequest:
        installed = self.installed.torch.variant if self.installed and self.target.gpus else None
        requirements = {name: self._as_version(requirement) for name, requirement in self.requirements.items()}
        failure = self.prediction.failure
        failed = failure.requirement.exact if failure and failure.requirement.name == "torch" else None
        anchor = (
            self.stack.torch.release if self.stack else requirements["torch"].exact or failed or self._intended_torch()
        )
        if kept := self._earlier_torch():
            requirements["torch"] = MergedRequirement("torch", f"=={kept.release}")
            return self._request(requirements, kept.release, kept.variant)
        requirements |= {name: MergedRequirement(name) for name in self.matrix.tracked if name in self.stranded}
        elsewhere = [source.directory for source in self.unused_sources if self.target.gpus]
        request = self._request(requirements, anchor, *self.file_variants, *elsewhere, self.frozen_variant, installed)
        unavailable = (
            failure.requirement.name
            if failure and failure.kind != "conflict" and not failure.requirement.label
            else None
        )
        return request._replace(locked=self.locked_release, unavailable=unavailable)

    def _earlier_torch(self) -> Build | None:
        """The one that an earlier install left, if this one keeps it, or replaces it only by the way."""
        before, torch = self.route.before, self.requirements["torch"]
        if "torch" in self.prediction.inherited:
            candidate = self.prediction.selected.get("torch")
        else:
            is_by_the_way = torch.via and not any(requirement.specifier for requirement in self.requirements.values())
            candidate = (
                predict(before, self.target, self.matrix).selected.get("torch") if before and is_by_the_way else None
            )
        return candidate.build if candidate else None

    @property
    def _free_target(self) -> Target:
        return self.target._replace(python=None).with_any_libc() if self.route.installer == "image" else self.target

    @property
    def locked_release(self) -> str | None:
        candidate = self.prediction.selected.get("torch")
        return candidate.build.release if candidate and candidate.requirement.locked else None

    @property
    def stranded(self) -> frozenset[str]:
        """The companions of an earlier torch, which this install does not ask for."""
        return self.prediction.inherited.difference(self.requirements)

    @cached_property
    def frozen_variant(self) -> str | None:
        """The variant whose Linux libraries a `pip freeze` has pinned in the file."""
        torch, packages = self.requirements["torch"], self.matrix.packages
        frozen = any(packages.is_pinned_by_torch(line.name, release_changes=False) for line in self.route.lines)
        if not frozen or not torch.exact:
            return None
        builds = self.matrix.builds("torch", "linux-x86_64").all()
        on_pypi = (build.variant for build in builds if PYPI in build.where and build.version == version(torch.exact))
        return torch.label or next(on_pypi, None)

    def unmet_by(self, stack: Stack | None) -> list[MergedRequirement]:
        """Return the requirements that the installed packages contradict. A package that is absent contradicts none."""
        # Every route of a project is asked about the same stack after each edit.
        if stack is not self._unmet[0]:
            packages = stack.packages if stack else {}
            present = [requirement for name, requirement in self.requirements.items() if name in packages]
            self._unmet = (
                stack,
                [requirement for requirement in present if not self._admits(requirement, packages[requirement.name])],
            )
        return self._unmet[1]

    def _admits(self, requirement: MergedRequirement, package: StackPackage) -> bool:
        if requirement.url:
            wheel = CandidateFinder(requirement, self.prediction.sources, self.target, self.matrix).named_wheel
            if wheel is None:
                return True
            return wheel.build.release == package.release and wheel.build.variant in ("", package.variant)
        # PyPI's and conda's builds are the labelled ones in all but name.
        labels = {package.label}
        if package.variant in (None, "any"):
            labels.add(requirement.label)
        elif package.variant and package.accelerator:
            labels.add(package.variant)
        versions = [package.release, *(f"{package.release}+{label}" for label in labels if label)]
        if not package.official:
            versions.append(package.version.base_version)
        return any(map(requirement.admits, versions))

    def _as_version(self, requirement: MergedRequirement) -> MergedRequirement:
        wheel = CandidateFinder(requirement, self.prediction.sources, self.target, self.matrix).named_wheel
        is_official = wheel and self.matrix.builds(requirement.name, self.target.platform).of(wheel.build.release)
        return requirement._replace(specifier=f"=={wheel.build.release}") if wheel and is_official else requirement

    def _intended_torch(self) -> str | None:
        admitted = CandidateFinder(
            self.requirements["torch"], self.prediction.sources, self.target, self.matrix
        ).releases
        return intended_torch(self.requirements, admitted, self.target.platform, self.matrix)


class InstalledEnvironment(RuleContext):
    """What is installed. `routes` are the ways to install the project that are meant for this machine."""

    def __init__(
        self, check_context: CheckContext, environment: Environment, stack: Stack | None, routes: list[PredictedInstall]
    ) -> None:
        self.environment = environment
        self.routes = [route for route in routes if route.requirements]
        self.route = next((route for route in self.routes if not route.unmet_by(stack)), None)
        self.route = self.route or next(iter(self.routes), None)
        super().__init__(check_context, stack, self.route.requirements if self.route else {})

    @property
    def asks_for_cpu(self) -> bool:
        return self.route is not None and self.route.asks_for_cpu

    @property
    def solve_request(self) -> SolveRequest:
        """To keep the installed release where that can be done."""
        assert self.stack is not None
        torch = self.stack.torch
        requirements = {name: MergedRequirement(name) for name in self.stack.packages}
        requirements["torch"] = MergedRequirement("torch", f"=={torch.version.base_version}")
        return self._request(
            requirements, torch.release, *(self.route.file_variants if self.route else ()), torch.variant
        )


class ProjectInstalls(NamedTuple):
    """The routes that install a project on this machine, for the rules that speak once for all of them."""

    installs: Sequence[PredictedInstall]
    matrix: Matrix
    today: str
