"""Whether the yes to a plan also holds for a repair that only its outcome has shown."""

from collections.abc import Sequence

from torchready.actions.install.plan import InstallPlan


def is_covered_by(repair: InstallPlan, agreed: Sequence[InstallPlan]) -> bool:
    """Tell whether a further repair can do no harm that calls for another question.

    A torch for CUDA 12 overwrites the cuDNN of one for CUDA 13, for example. To remove that leftover is part of
    replacing torch. To remove any other package, or to overwrite files that the user may have edited, is not.
    """
    if all(plan.is_empty for plan in agreed) or repair.diagnosis.altered or repair.searches:
        return False
    leftovers = {name for plan in agreed for name in _needed_by_replaced_torch(plan)}
    environment = repair.context.environment
    still_required = {name for name, _ in environment.contents.required_by} if environment else set()
    listed = {line.name for line in repair.route.install.prediction.lines} if repair.route else set()
    return set(repair.lost) <= leftovers - still_required - listed


def _needed_by_replaced_torch(plan: InstallPlan) -> Sequence[str]:
    environment = plan.context.environment
    return list(environment.contents.needed_by_torch) if environment and "torch" in plan.changed else []
