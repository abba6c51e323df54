"""What `install` says in place of changing a torch that conda owns."""

from torchready.checker.environment import check_environment
from torchready.model.finding import Repair
from torchready.resolve.context import CheckContext
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.installed import InstalledEnvironment


def conda_cure(installed: InstalledEnvironment, context: CheckContext) -> str | None:
    """Say what is wrong with conda's torch, and which commands mend it. None if it is not conda's, or is in order."""
    adviser, environment = conda_adviser(installed), installed.environment
    if adviser is None or not adviser.owns_any("torch"):
        return None
    for finding in check_environment(installed, context):
        if not finding.fails or finding.topic == "machine":
            continue
        if finding.remedy != "install":
            return finding.message
        if advice := adviser.repair(Repair(reinstall=("torch",))):
            return f"{finding.fact} {advice.text}"
    if installed.stack is None:
        # pip has removed it, and only conda's record is left.
        return None
    absent = [
        requirement
        for name, requirement in installed.requirements.items()
        if not requirement.via and name not in environment.packages
    ]
    if not absent:
        return None
    return f"{absent[0].name} is not installed. {adviser.requirements(absent).text}"
