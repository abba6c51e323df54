"""The cause of a failure and the next step, from what a check finds in the environment or from the table of errors."""

from collections.abc import Sequence
from typing import NamedTuple

from torchready.actions.verify.packages import LoadablePackage
from torchready.actions.verify.process import Ending
from torchready.matrix.errors import Errors, Explanation, explain_error
from torchready.model.commands import commands_in
from torchready.model.contents import library_path_variable
from torchready.model.environment import Environment
from torchready.model.finding import Finding
from torchready.model.machine import Machine
from torchready.model.verification import AddOnResult
from torchready.rules.messages import listed
from torchready.rules.registry import RULES, Stage, rule_of

_LONGEST_QUOTE = 300
_RUN_INSTALL = "Run `torchready install`, which puts back any file or dependency of torch that is missing or damaged."
_RUN_DOCTOR = "Run `torchready doctor` to see whether this build fits the machine."
_STAGES_OF_FIT = (Stage.EMULATION, Stage.DRIVER, Stage.TORCH)


class Explainer(NamedTuple):
    """What the failures of one run are explained from."""

    errors: Errors
    machine: Machine
    environment: Environment
    findings: Sequence[Finding]
    prefers_findings: bool = False
    """Whether a check's word on the build comes first. One error of ROCm, XPU, MPS or a Jetson has many causes."""

    def torch_failure(self, ending: Ending, step: str | None, *, imported: bool) -> tuple[str, str]:
        """Return the cause of torch's failure at a step, and what to do next."""
        where = f"at `{step}`" if step else "outside any step"
        if ending.kind == "hang":
            return f"Python hung {where}, with {ending.summary}, and was stopped.", _after_hang(imported=imported)
        known, damage = self._known_error(ending), self._damage_to_torch()
        usual_step = _RUN_DOCTOR if imported else _RUN_INSTALL
        misfit = self.misfit(known) if imported else None
        if damage and not (imported and known):
            cause, next_step = damage.fact, damage.advice
        elif misfit:
            cause, next_step = misfit.fact, misfit.advice
        elif known:
            cause, next_step = known.cause, known.next_step
        else:
            cause = f"torch failed {where} for a reason that torchready does not know: {self._quote(ending)}."
            next_step = usual_step
        return cause, _unless_verify(next_step, usual_step)

    def misfit(self, known: Explanation | None = None) -> Finding | None:
        """Return what a check holds against the build on this machine, unless a known error has another cause."""
        if not self.prefers_findings:
            return None
        misfits = [finding for finding in self.findings if finding.fails and rule_of(finding).stage in _STAGES_OF_FIT]
        if known:
            misfits = [finding for finding in misfits if finding.rule in known.rules]
        return min(misfits, key=lambda finding: finding.severity != "error", default=None)

    def add_on_failure(self, package: LoadablePackage, ending: Ending, *, refused_by_loader: bool) -> AddOnResult:
        next_step = _usual_step(package, refused_by_loader=refused_by_loader)
        # The table's rows for crashes and for the loader's errors speak of torch's own libraries.
        known = self._known_error(ending) if ending.kind == "error" and not refused_by_loader else None
        finding = self.finding_about(package.name)
        if finding and finding.fails:
            next_step = _unless_verify(finding.advice, next_step)
        elif package.folders_to_search and any(name in ending.summary for name in package.opened_by_name):
            next_step = f"Add {listed(package.folders_to_search)} to {library_path_variable(self.machine.os)}."
            # Another build of the package would not find the library either.
            refused_by_loader = False
        elif known and "doctor" not in commands_in(known.next_step):
            next_step = _unless_verify(known.next_step, next_step)
            refused_by_loader = "install" in commands_in(known.next_step)
        return AddOnResult(
            name=package.name,
            verdict="fails",
            error=self._quote(ending),
            next_step=next_step,
            refused_by_loader=refused_by_loader,
        )

    def add_on_cause(self, result: AddOnResult) -> str:
        finding = self.finding_about(result.name)
        if finding and finding.fails:
            return finding.fact
        where = " beside this torch" if result.refused_by_loader else ""
        return f"{result.name} does not work{where}: {result.error}."

    def finding_about(self, name: str) -> Finding | None:
        """Return what a check says of a package: a warning or an error, if there is one."""
        findings = [finding for finding in self.findings if finding.data.package == name]
        return min(findings, key=lambda finding: not finding.fails, default=None)

    def blames_driver(self, ending: Ending) -> bool:
        known = explain_error(self.errors, ending.summary, self.machine, self.environment)
        return known is not None and any(RULES[name].stage is Stage.DRIVER for name in known.rules if name in RULES)

    def _known_error(self, ending: Ending) -> Explanation | None:
        texts = [f"{ending.summary}\n{ending.output}"]
        if ending.kind == "error":
            # The error itself comes first, because a warning printed on the way may be about something else.
            texts = [ending.summary, ending.traceback, *texts]
        for text in texts:
            if known := explain_error(self.errors, text, self.machine, self.environment):
                return known
        return None

    def _damage_to_torch(self) -> Finding | None:
        """Return the worst finding about the files of torch or of a package that it needs."""
        findings = [finding for finding in self.findings if finding.fails and self._is_about_torch(finding)]
        return min(findings, key=lambda finding: finding.severity != "error", default=None)

    def _is_about_torch(self, finding: Finding) -> bool:
        if finding.data.package is None:
            return rule_of(finding).stage is Stage.ENVIRONMENT
        return finding.data.package in self.environment.contents.torch_and_needs

    def _quote(self, ending: Ending) -> str:
        first_line = ending.summary.strip().partition("\n")[0]
        for site in self.environment.site_packages:
            first_line = first_line.replace(f"{site}/", "")
        if first_line.endswith(":") and ". " in first_line:
            # The last sentence leads to the lines that are left out, as "Likely causes:" does.
            first_line = first_line.rpartition(". ")[0]
        return first_line[:_LONGEST_QUOTE].rstrip(".: ")


def _unless_verify(next_step: str, otherwise: str) -> str:
    """Keep advice from naming this very command, as that of `check` and of `explain --error` may."""
    return otherwise if "verify" in commands_in(next_step) else next_step


def _after_hang(*, imported: bool) -> str:
    if imported:
        return "Close other programs that use the GPU; if it hangs again, restart the machine."
    return "A network drive or a virus scanner can make torch this slow to start. Move the environment away from them."


def _usual_step(package: LoadablePackage, *, refused_by_loader: bool) -> str:
    if not refused_by_loader:
        return f"Install {package.name} again with its dependencies, or uninstall it if the project does not use it."
    if package.from_index:
        return f"Run `torchready install`, which looks for a build of {package.name} that works with this torch."
    return f"Get a build of {package.name} for this torch, compile it again, or uninstall it."
