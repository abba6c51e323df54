"""What a rule may look at in one environment: its packages, what their files show, and the last `verify`."""

from collections.abc import Sequence
from functools import cached_property

from torchready.backends.registry import backend_named
from torchready.model.contents import LoadFailure, LoadVerdict
from torchready.model.environment import Environment
from torchready.model.finding import Finding
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import SolveRequest
from torchready.resolve.stack import Stack
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.registry import Stage, rule_of, rules_in


class InstalledEnvironment(RuleContext):
    """What is installed."""

    topic = "environment"
    environment: Environment

    def __init__(
        self,
        check_context: CheckContext,
        environment: Environment,
        stack: Stack | None,
        installs: Sequence[PredictedInstall],
    ) -> None:
        """`installs` are the ways to install the project that are meant for this machine, best first."""
        self.environment = environment
        self.installs = [install for install in installs if install.requirements]
        self._install = _closest_install(self.installs, stack)
        super().__init__(check_context, stack, self._install.requirements if self._install else {})

    @property
    def install(self) -> PredictedInstall | None:
        return self._install

    def subject(self, package: str = "torch") -> str:
        assert self.stack is not None
        return f"The installed {self.stack.packages[package]}"

    @property
    def asks_for_cpu(self) -> bool:
        return self.install is not None and self.install.asks_for_cpu

    @property
    def is_unusable(self) -> bool:
        """Whether its Python is gone or an install was left half done, so that its packages cannot be judged."""
        return any(damage.fatal for damage in self.environment.damage)

    @cached_property
    def torch_is_rejected(self) -> bool:
        """Whether torch is the wrong build for the machine, and no run of `verify` has shown otherwise."""
        findings = (finding for rule in rules_in(Stage.TORCH) for finding in self.findings_of(rule))
        return any(finding.fails and not self.disproves(finding) for finding in findings)

    @cached_property
    def torch_will_change(self) -> bool:
        """Whether a finding asks for another torch: one that fits the machine, or the one that the files pin."""
        if self.torch_is_rejected:
            return self.solution is not None
        if not any(finding.fails for rule in rules_in(Stage.PINS) for finding in self.findings_of(rule)):
            return False
        return self.install is not None and any(unmet.name == "torch" for unmet in self.install.unmet_by(self.stack))

    def disproves(self, finding: Finding) -> bool:
        """Tell whether a run of `verify` on the GPU has shown a finding to be wrong."""
        verification = self.verification
        if verification is None or not verification.passed or not backend_named(verification.device).judges_builds:
            return False
        disproved_by = rule_of(finding).disproved_by
        if disproved_by == "kernels":
            return verification.proves_device
        return disproved_by == "start"

    def load_verdict(self, package: str) -> LoadVerdict:
        if self._passed_test(package):
            return "loads"
        add_on = self.environment.contents.add_on(package)
        return add_on.verdict if add_on else "unknown"

    def failure_of(self, package: str) -> LoadFailure | None:
        add_on = self.environment.contents.add_on(package)
        return add_on.failure if add_on and self.load_verdict(package) == "fails" else None

    def _passed_test(self, package: str) -> bool:
        result = self.verification.add_on(package) if self.verification else None
        return result is not None and result.verdict == "loads"

    @property
    def solve_request(self) -> SolveRequest:
        """Ask for the installed packages, keeping the release of torch where that can be done."""
        assert self.stack is not None
        torch = self.stack.torch
        requirements = {name: MergedRequirement(name) for name in self.stack.packages}
        requirements["torch"] = MergedRequirement("torch", f"=={torch.version.base_version}")
        file_variants = self.install.file_variants if self.install else []
        return self._request(requirements, torch.release, [*file_variants, torch.variant])


def _closest_install(installs: Sequence[PredictedInstall], stack: Stack | None) -> PredictedInstall | None:
    """Return the first install that the installed stack satisfies, or else the first of all."""
    for install in installs:
        if not install.unmet_by(stack):
            return install
    return installs[0] if installs else None
