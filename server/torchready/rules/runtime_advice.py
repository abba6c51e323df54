"""Words the cure for a runtime's fault, for the files and for an environment."""

from torchready.model.finding import Advice, Finding, Repair
from torchready.rules.add_ons import NO_NEED_TO_ACT
from torchready.rules.context import PredictedInstall
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.recommendation import move_for
from torchready.rules.repairs import Cure, by_hand, by_install, by_replacing, line_for, specifier_for
from torchready.rules.runtime_cures import RuntimePlan
from torchready.rules.runtime_faults import RuntimeFault, runtime_faults


def advice_for_files(install: PredictedInstall, fault: RuntimeFault) -> Advice:
    if fault.severity == "info":
        return NO_NEED_TO_ACT.advice
    if plan := _plan_in_files(install, fault):
        return Advice(f"{plan.title}{plan.remark}.")
    names_a_move = _may_move_torch(install, fault) and not install.is_draft
    move = move_for(install, fault.package.name) if names_a_move else None
    return Advice(_sentence(move or fault.by_hand))


def plan_for_finding(install: PredictedInstall, finding: Finding) -> tuple[RuntimeFault, RuntimePlan] | None:
    """Return the edit that a finding advises, unless that is another torch or no edit at all."""
    for fault in runtime_faults(install):
        if fault.package.name == finding.data.package and (plan := _plan_in_files(install, fault)):
            return fault, plan
    return None


def _plan_in_files(install: PredictedInstall, fault: RuntimeFault) -> RuntimePlan | None:
    """Return the plan, unless it breaks a pin that another torch would let stand, and none is installed yet."""
    if fault.plan is None or fault.package.inherited:
        return None
    if fault.plan.breaks_pin and install.installed is None and _may_move_torch(install, fault):
        solution = install.solution_for(fault.package.name)
        if solution and not solution.moves:
            return None
    return fault.plan


def _may_move_torch(install: PredictedInstall, fault: RuntimeFault) -> bool:
    is_own_torch = bool(install.requirements) and "torch" not in install.prediction.inherited
    return fault.torch_may_cure and fault.severity != "info" and is_own_torch


def cure_in_environment(context: InstalledEnvironment, name: str, plan: RuntimePlan, merit: str) -> Cure:
    """Advise `install`, after an edit if the project's lines forbid the plan. `merit` is like "needs no cuDNN"."""
    if plan.change is None:
        return by_install(context, f"to add {listed(plan.wheels)}{plan.remark}", Repair(add=plan.wheels))
    build = plan.change.releases
    if plan.change.package.name != name:
        return by_hand(f"{plan.title}{plan.remark}. Then run `torchready install`.")
    is_other_package = build.name != name
    if not build.is_allowed_by(specifier_for(context, build.name)) or (is_other_package and line_for(context, name)):
        return by_hand(f"Write {build} in the project's requirements, then run `torchready install`.")
    repair = Repair(remove=(name,) if is_other_package else (), add=(str(build), *plan.wheels))
    purpose = f"to get {build}, which {merit}" + (f", and to add {listed(plan.wheels)}" if plan.wheels else "")
    return by_replacing(context, name, purpose, repair)


def cure_for_fault(context: InstalledEnvironment, fault: RuntimeFault) -> Cure:
    if fault.plan is None:
        return by_hand(_sentence(fault.by_hand))
    merit = "runs on this driver" if fault.is_driver else "fits this torch"
    return cure_in_environment(context, fault.package.name, fault.plan, merit)


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
