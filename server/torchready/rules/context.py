"""What any rule may look at on one machine, and what a route's install adds to that."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from torchready.backends.base import Backend, Compatibility
from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.registry import BACKENDS, backend_of, required_backend
from torchready.backends.target import Target
from torchready.matrix.builds import ANY_VARIANT, EVERY_RELEASE_PLATFORM, PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.contents import LoadFailure, LoadVerdict
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.finding import Advice, Finding, Severity, Topic
from torchready.model.requirement import InstallerOption
from torchready.model.variant import accelerator
from torchready.project.route import Route
from torchready.resolve.anchor import intended_torch
from torchready.resolve.candidates import CandidateFinder
from torchready.resolve.context import CheckContext
from torchready.resolve.others import OtherPackage, installed_in
from torchready.resolve.predict import predict, predict_earlier
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import LocalToolkit, Solution, SolveRequest
from torchready.resolve.solve import held_back, solve
from torchready.resolve.sources import Source, pytorch_source
from torchready.resolve.stack import Stack, StackPackage, predicted_stack
from torchready.rules.registry import RULES, Rule, Stage, rules_in

_NAMED_LAYER = "zluda"


class RuleContext:
    """A torch and the packages beside it on one machine: a `PredictedInstall` or an `InstalledEnvironment`."""

    topic: Topic
    """What its findings are about: "pins" for a predicted install, or "environment"."""
    prediction: Prediction | None = None
    """What the installer will do. None for an environment."""
    environment: Environment | None = None
    """What is on disk. None for a predicted install."""

    def __init__(
        self, check_context: CheckContext, stack: Stack | None, requirements: Mapping[str, MergedRequirement]
    ) -> None:
        self.matrix = check_context.matrix
        self.target = check_context.target
        self.machine = check_context.machine
        self.compiling = check_context.compiling
        self.restored = check_context.restored
        self.sharing = check_context.sharing
        self.is_draft = check_context.is_draft
        self.verification = check_context.verification
        self.stack = stack
        """Torch and its companions. None if there is no torch, or it is not known which."""
        self.requirements = requirements
        """What the files ask of torch and its companions. Empty if they do not bring torch."""
        self._findings: dict[str, tuple[Finding, ...]] = {}

    @property
    def install(self) -> "PredictedInstall | None":
        """The install whose lines the findings stand on: this one, or the one that an environment is compared with."""
        raise NotImplementedError

    @property
    def asks_for_cpu(self) -> bool:
        """Whether the project wants a CPU-only torch."""
        raise NotImplementedError

    @property
    def solve_request(self) -> SolveRequest:
        raise NotImplementedError

    def subject(self, package: str = "torch") -> str:
        """Name a package of the stack as the subject of a sentence, such as "The installed torch 2.5.1+cpu"."""
        raise NotImplementedError

    @property
    def torch(self) -> StackPackage | None:
        return self.stack.torch if self.stack else None

    @property
    def installed_packages(self) -> Mapping[str, InstalledPackage]:
        """The environment's packages. Empty for a predicted install."""
        return self.environment.packages if self.environment else {}

    @cached_property
    def others(self) -> Mapping[str, OtherPackage]:
        """The packages outside torch's family that the matrix follows, as predicted or as installed."""
        if self.prediction:
            return self.prediction.others
        return installed_in(self.environment, self.matrix) if self.environment else {}

    @cached_property
    def required_backend(self) -> Backend | None:
        """The backend that torch must be built for to use the machine's GPU. None if the default build will do."""
        if self.layer:
            return None
        required = required_backend(self.target)
        if required is None or not self.target.other_gpus:
            return required
        # Of two vendors' cards, the one whose build was chosen counts.
        chosen = backend_of(self._variant_and_hint()[0])
        if chosen is required or not chosen.needs_own_index:
            return required
        has_card = any(device.architecture and not device.integrated for device in chosen.devices(self.target) or ())
        return chosen if has_card and not chosen.cards_without_builds(self.target) else required

    @property
    def has_own_accelerator(self) -> bool:
        """Whether a package such as torch-directml brings another vendor's GPU to the CPU build."""
        if self.machine.gpus or not self.target.other_gpus:
            return False
        names = [line.name for line in self.prediction.lines] if self.prediction else self.installed_packages
        return any(self.matrix.packages[name].sits_on_cpu_torch for name in names)

    @cached_property
    def layer(self) -> str | None:
        """The layer through which torch is meant to run on another vendor's GPU, such as "ZLUDA". It is left alone."""
        if self.machine.gpus or not self.target.other_gpus:
            return None
        variant, is_hinted = self._variant_and_hint()
        layers = (backend.layer_for(variant, self.target, self.matrix, is_hinted=is_hinted) for backend in BACKENDS)
        return next(filter(None, layers), None)

    def _variant_and_hint(self) -> tuple[str | None, bool]:
        """Return the variant of torch that was chosen, and whether anything shows that a layer is to run it."""
        raise NotImplementedError

    @cached_property
    def compatibility(self) -> Compatibility:
        """How torch runs on the machine's GPUs and driver."""
        if self.stack is None:
            return Compatibility()
        return self.stack.compatibility(self.target, self.matrix)

    @cached_property
    def solution(self) -> Solution | None:
        """The best set of builds, which every message names and which a fix or an install tries first."""
        return next(self.solutions(), None)

    def solution_for(self, package: str) -> Solution | None:
        """Return the best set of builds in which an add-on has a wheel, or a runtime the CUDA that it needs."""
        for solution in self.solutions(self.request_for(package)):
            if not solution.fits(package):
                return None
            if not self.changes_nothing_for(package, solution):
                return solution
        return None

    def changes_nothing_for(self, package: str, solution: Solution) -> bool:
        """Tell whether a solution is today's torch again, with no other release or wheel for a package at fault."""
        torch, choice = self.torch, solution.others.get(package)
        if torch is None or solution.moves or (choice and choice.wheel):
            return False
        return (torch.release, torch.variant) == (solution.torch.release, solution.torch.variant)

    def request_for(self, package: str) -> SolveRequest:
        """Return the request in which an add-on or a runtime matters more than torch's pin."""
        request = self.solve_request
        return request._replace(must_fit=request.must_fit | {package})

    def solutions(self, request: SolveRequest | None = None, target: Target | None = None) -> Iterator[Solution]:
        """Yield the solver's answers, except a torch with a known issue. One that is pinned is kept all the same.

        A set with an issue between its packages comes after the others that move as little.
        """
        request = request or self.solve_request
        issues, pinned = RULES["known-issue"].module, request.requirements["torch"].exact
        solutions = (
            solution
            for solution in solve(request, target or self._target_to_solve_for(), self.matrix)
            if solution.torch.release == pinned or not issues.rules_out(solution.torch, self)
        )
        if not request.others:
            return solutions
        runs = groupby(solutions, key=lambda one: (one.moves, [one.fits(name) for name in request.must_fit]))
        return (
            solution
            for _, run in runs
            for solution in held_back(run, lambda one: (issues.calls_for_another_torch(one, self),))
        )

    @property
    def torch_is_wrong(self) -> bool:
        """Whether torch is the wrong build for the machine. It must then change, so little is compared with it."""
        return bool(self.faults_of_build)

    @property
    def faults_of_build(self) -> list[Finding]:
        """The failures that call for another build of torch, which a wrong variable on the machine does not."""
        findings = (finding for rule in rules_in(Stage.TORCH) for finding in self.findings_of(rule))
        return [finding for finding in findings if finding.fails and finding.topic != "machine"]

    def load_verdict(self, package: str) -> LoadVerdict:
        """Tell whether a package's compiled parts are known to load beside torch. Only an environment can show that."""
        return "unknown"

    def failure_of(self, package: str) -> LoadFailure | None:
        """Return why the system's loader will refuse an installed add-on."""
        return None

    def findings_of(self, rule: Rule) -> tuple[Finding, ...]:
        """Run a rule on this context, once however often it is asked."""
        if rule.name not in self._findings:
            self._findings[rule.name] = tuple(rule.module.check(self))
        return self._findings[rule.name]

    def finding(
        self,
        rule: str,
        severity: Severity,
        fact: str,
        advice: str | Advice,
        *,
        package: str = "torch",
        topic: Topic | None = None,
    ) -> Finding:
        """Make a finding on the line that asks for `package`, or on torch's if none does."""
        if isinstance(advice, str):
            advice = Advice(advice)
        requirement = self.requirements.get(package, self.requirements.get("torch"))
        span = requirement.span if requirement else None
        return Finding(rule, severity, fact, advice.text, span=span, topic=topic or self.topic, remedy=advice.remedy)

    def _target_to_solve_for(self) -> Target:
        return self.target

    def _request(
        self, requirements: Mapping[str, MergedRequirement], anchor: str | None, variants: Sequence[str | None]
    ) -> SolveRequest:
        preferred = dict.fromkeys(variant for variant in variants if variant and accelerator(variant))
        backend = CPU if self.asks_for_cpu else self.required_backend
        if backend is None and preferred:
            # A build that was chosen for the processor's graphics is not given up for the CPU's.
            chosen = backend_of(next(iter(preferred)))
            backend = chosen if chosen.needs_own_index and chosen.devices(self.target) else None
        return SolveRequest(requirements, backend, anchor, tuple(filter(self._may_stay_on, preferred)))

    def _may_stay_on(self, variant: str) -> bool:
        """Tell whether a variant may be advised. One of AMD's that is never offered stays only where it is in use."""
        if not backend_of(variant).needs_own_index:
            return True
        if self.torch and self.torch.variant == variant and not self.compatibility.devices("none"):
            return True
        builds = self.matrix.builds("torch", self.target.platform).of_variants([variant])
        return all(index is None or index.may_be_offered for index in map(self.matrix.indexes.vendor_index_of, builds))

    def _toolkit_to_match(self) -> LocalToolkit | None:
        if not self.machine.toolkit or not (self.compiling or self.others):
            return None
        toolkit: LocalToolkit | None = RULES["toolkit-mismatch"].module.toolkit_to_match(self)
        return toolkit


class PredictedInstall(RuleContext):
    """What a fresh install of a route would bring."""

    topic = "pins"
    prediction: Prediction

    def __init__(self, check_context: CheckContext, route: Route, installed: Stack | None = None) -> None:
        """`installed` is what the environment that the route installs into holds today."""
        matrix, target = check_context.matrix, check_context.target
        self.route = route
        self.installer = route.profile
        self.installed = installed
        self.destination = check_context.environment if route.role in ("manifest", "command") else None
        """The environment that the route installs into, as it is today."""
        self._declared = check_context.declared_for(route)
        self.prediction = predict(route, target, matrix, self._declared)
        self._compared_with: Stack | None = None
        self._unmet: list[MergedRequirement] = []
        super().__init__(check_context, predicted_stack(self.prediction, target, matrix), self.prediction.requirements)

    @property
    def install(self) -> "PredictedInstall":
        return self

    @property
    def tool(self) -> str:
        """The installer's name in a sentence."""
        return self.installer.display_name

    @property
    def torch_is_wrong(self) -> bool:
        # A step that does not ask for torch takes the one that is there as it is.
        return bool(self.requirements) and super().torch_is_wrong

    def subject(self, package: str = "torch") -> str:
        assert self.stack is not None
        name = str(self.stack.packages[package])
        if package in self.prediction.inherited:
            return f"The {name} that was installed earlier"
        candidate = self.prediction.selected.get(package)
        if candidate is None:
            return name
        requirement = candidate.requirement
        if requirement.locked:
            return f"The locked {name}"
        if candidate.source is None or (requirement.label and not requirement.settled):
            return name
        if self.requirements.get(package, requirement).exact and not requirement.via:
            return f"{name} from {candidate.source.name}"
        chooser = f"{requirement.via.name} pulls in" if requirement.via else f"{self.tool} picks here"
        return f"The {package} that {chooser}, {name.removeprefix(f'{package} ')} from {candidate.source.name},"

    def finder_for(self, requirement: MergedRequirement) -> CandidateFinder:
        """Return what searches this route's sources for the builds that a requirement admits."""
        return CandidateFinder(requirement, self.prediction.sources, self.target, self.matrix)

    def unmet_by(self, stack: Stack | None) -> list[MergedRequirement]:
        """Return the requirements that the installed packages contradict. A package that is absent contradicts none."""
        if stack is None:
            return []
        # Every route of a project is asked about the same stack after each edit.
        if stack is not self._compared_with:
            self._unmet = [
                requirement
                for name, requirement in self.requirements.items()
                if name in stack.packages and not _meets(stack.packages[name], requirement, self)
            ]
            self._compared_with = stack
        return self._unmet

    # What the files say about the variant

    @cached_property
    def file_variants(self) -> list[str]:
        """The variants that the files name, the most telling first: by a wheel's URL, a label, a source or an image."""
        names = []
        torch = self.requirements.get("torch")
        if torch and (wheel := self.finder_for(torch).named_wheel):
            names.append(wheel.build.variant)
        names += [requirement.label for requirement in self.requirements.values()]
        names += [source.directory.rpartition("/")[2] for source in reversed(self.prediction.sources.pytorch)]
        selected = self.prediction.selected.get("torch")
        if selected and (selected.build.is_vendors or (selected.source and selected.source.kind == "preinstalled")):
            names.append(selected.build.variant)
        return [name for name in names if accelerator(name)]

    @property
    def unused_sources(self) -> list[Source]:
        """The indexes of GPU builds that the project defines, though they may serve other platforms or no package."""
        options = [option for option in self.route.options if option.package == "torch"]
        options += [InstallerOption("bound-index", url) for url in self.route.root.explicit_indexes]
        sources = [pytorch_source(option, self.matrix) for option in options]
        wanted = self.required_backend or CUDA
        return [source for source in sources if source and backend_of(source.directory) is wanted]

    @cached_property
    def frozen_variant(self) -> str | None:
        """The variant whose Linux libraries, such as nvidia-cublas-cu12, a `pip freeze` has pinned in the file."""
        torch, packages = self.requirements["torch"], self.matrix.packages
        is_frozen = any(packages[line.name].is_pinned_by_torch(release_changes=False) for line in self.route.lines)
        if not is_frozen or not torch.exact:
            return None
        if torch.label:
            return torch.label
        for build in self.matrix.builds("torch", EVERY_RELEASE_PLATFORM).all():
            if PYPI in build.where and build.version == version(torch.exact):
                return build.variant
        return None

    def findings_of(self, rule: Rule) -> tuple[Finding, ...]:
        # Beside torch-directml the default build only has to load, whichever GPU it is for.
        if rule.stage is Stage.TORCH and self._lists_own_accelerator and not self.file_variants:
            return ()
        return super().findings_of(rule)

    @cached_property
    def _lists_own_accelerator(self) -> bool:
        lines = (line for line in self.prediction.lines if not line.constraint)
        return any(self.matrix.packages[line.name].sits_on_cpu_torch for line in lines)

    @property
    def asks_for_cpu(self) -> bool:
        if self.prediction.asks_for_cpu or self._lists_own_accelerator:
            return True
        torch = self.requirements.get("torch")
        backends = [backend_of(variant) for variant in self.file_variants]
        if torch and (torch.label or torch.url):
            return backends[:1] == [CPU]
        if backends:
            return all(backend is CPU for backend in backends)
        return self.route.intended_for.accelerator == CPU.name

    def _variant_and_hint(self) -> tuple[str | None, bool]:
        return next(iter(self.file_variants), None), self.route.intended_for.accelerator == _NAMED_LAYER

    # What the solver is asked

    @property
    def locked_release(self) -> str | None:
        candidate = self.prediction.selected.get("torch")
        return candidate.build.release if candidate and candidate.requirement.locked else None

    @property
    def stranded(self) -> frozenset[str]:
        """The packages that an earlier step installed with its torch, and that this one does not ask for."""
        return self.prediction.inherited.difference(self.requirements)

    @cached_property
    def solve_request(self) -> SolveRequest:
        """Ask for the files' requirements, near the release and in the variant that the files suggest."""
        requirements = {name: self._without_url(requirement) for name, requirement in self.requirements.items()}
        if earlier := self._earlier_torch():
            requirements["torch"] = MergedRequirement("torch", f"=={earlier.release}")
            return self._with_others(self._request(requirements, earlier.release, [earlier.variant]))
        anchor = self._anchor(requirements["torch"])
        for name in self.matrix.packages.with_index_builds:
            if name in self.stranded:
                requirements[name] = MergedRequirement(name)
        request = self._with_others(self._request(requirements, anchor, self._preferred_variants()))
        return request._replace(locked=self.locked_release, unavailable=self._unavailable_package())

    def _with_others(self, request: SolveRequest) -> SolveRequest:
        others = dict(self.others_to_solve_for)
        for fallback in self.prediction.fallbacks:
            if fallback.name in others:
                others[fallback.name] = others[fallback.name]._replace(release=fallback.newest)
        return request._replace(others=others, route=self.route, toolkit=self._toolkit_to_match())

    @cached_property
    def others_to_solve_for(self) -> Mapping[str, OtherPackage]:
        """The other packages, and the companions that have GPU code of their own."""
        others = dict(self.others)
        for name, requirement in self.requirements.items():
            if self.matrix.packages.has_gpu_code(name):
                others[name] = self._companion_as_other(requirement)
        return others

    def _companion_as_other(self, requirement: MergedRequirement) -> OtherPackage:
        """Describe a companion with GPU code. xformers follows torch, but vllm is listed for its own sake."""
        name = requirement.name
        is_listed = self.matrix.packages[name].pins_companions and requirement.via is None
        candidate = self.prediction.selected.get(name) if is_listed else None
        release = candidate.build.release if candidate else None
        return OtherPackage(name, release, requirement.specifier, line=requirement.line)

    def _without_url(self, requirement: MergedRequirement) -> MergedRequirement:
        """Turn a requirement for the URL of an official wheel into one for that wheel's release."""
        wheel = self.finder_for(requirement).named_wheel
        if wheel and self.matrix.builds(requirement.name, self.target.platform).of(wheel.build.release):
            return requirement._replace(specifier=f"=={wheel.build.release}")
        return requirement

    def _earlier_torch(self) -> Build | None:
        """Return the previous step's torch, if this step keeps it or pulls torch in only as an unpinned dependency."""
        is_unpinned = not any(requirement.specifier for requirement in self.requirements.values())
        prediction: Prediction | None = None
        if "torch" in self.prediction.inherited:
            prediction = self.prediction
        elif self.requirements["torch"].via and is_unpinned:
            prediction = predict_earlier(self.route, self.target, self.matrix, self._declared)
        candidate = prediction.selected.get("torch") if prediction else None
        return candidate.build if candidate else None

    def _anchor(self, torch: MergedRequirement) -> str | None:
        """Return the release of torch to stay near: the one that comes, or else the one that was meant."""
        if self.stack:
            return self.stack.torch.release
        if torch.exact:
            return torch.exact
        failure = self.prediction.failure
        if failure and failure.requirement.name == "torch" and failure.requirement.exact:
            return failure.requirement.exact
        admitted = self.finder_for(self.requirements["torch"]).releases
        return intended_torch(self.requirements, admitted, self.target.platform, self.matrix)

    def _preferred_variants(self) -> list[str | None]:
        if self.required_backend is None:
            return [*self.file_variants, self.frozen_variant]
        unused = [source.directory for source in self.unused_sources]
        installed = self.installed.torch.variant if self.installed else None
        return [*self.file_variants, *unused, self.frozen_variant, installed]

    def _unavailable_package(self) -> str | None:
        """Return the package whose pinned release cannot be installed, whatever its label."""
        failure = self.prediction.failure
        if failure is None or failure.kind == "conflict" or failure.requirement.label:
            return None
        return failure.requirement.name

    def _target_to_solve_for(self) -> Target:
        if self.installer.is_image:
            # Another torch means another image, which brings its own Python and C library.
            return self.target._replace(python=None).with_any_libc()
        return self.target


class ProjectInstalls(NamedTuple):
    """The routes that install a project on this machine, for the rules that speak once for all of them."""

    installs: Sequence[PredictedInstall]
    matrix: Matrix
    today: str


def _meets(package: StackPackage, requirement: MergedRequirement, install: PredictedInstall) -> bool:
    if requirement.url:
        wheel = install.finder_for(requirement).named_wheel
        if wheel is None:
            return True
        return wheel.build.release == package.release and wheel.build.variant in ("", package.variant)
    if requirement.admits(package.release):
        return True
    # PyPI's and conda's builds are the labelled ones in all but name: PyPI's 2.5.1 satisfies ==2.5.1+cu124.
    labels = [package.label]
    if package.accelerator:
        labels.append(package.variant or "")
    elif package.variant in (None, ANY_VARIANT):
        labels.append(requirement.label)
    if any(requirement.admits(f"{package.release}+{label}") for label in labels if label):
        return True
    return not package.official and requirement.admits(package.version.base_version)
