"""What `install` says about the faults that it leaves. None of it sends the user back to `install`."""

from collections.abc import Iterable, Iterator, Mapping

from torchready.actions.install.add_ons import WheelSearch
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.repairs import installed_by
from torchready.actions.transaction.inspection import broken_since, importable_packages
from torchready.model.commands import commands_in
from torchready.model.environment import Environment
from torchready.model.finding import Finding
from torchready.model.verification import Verification
from torchready.system.dist_info import Distributions

_NO_CURE = "No install can fix that here. Make a new environment for the project."
_PINS_STAND = "Change the file, as no build that it asks for could be installed."
_TORCH_IS_WHOLE = (
    "Installing again would not help, as torch's files are undamaged and no other build is known to work better. "
    "Search PyTorch's forum and issues for the error that the test quotes."
)
_ADD_ON_IS_WHOLE = "No other wheel of {name} is known to help. Search its issues for this error."


class Losses:
    """What one run of `install` leaves broken, and a check may not see.

    A check takes an unmet requirement for deliberate, as after --no-deps, so only the run that breaks it can tell.
    """

    def __init__(self) -> None:
        self._before: Distributions | None = None
        self._made_way: set[str] = set()
        self._left_behind: dict[str, str] = {}
        self.failed_others: list[str] = []
        """For each of the project's other requirements that could not be installed, why not, and what to do."""

    def note(self, plan: InstallPlan) -> None:
        """Take note of a plan that is about to be carried out."""
        environment = plan.context.environment
        if environment is None or plan.is_empty:
            return
        if self._before is None:
            self._before = importable_packages(environment.site_packages)
        # Another package brings the files of these, so what requires them still works.
        colliding = [name for conflict in environment.contents.conflicts for name in conflict.packages]
        self._made_way.update(name for name in plan.lost if name in (*colliding, *plan.repair.remove, *plan.superseded))

    def note_failure(self, search: WheelSearch) -> None:
        if search.is_paired:
            self._left_behind[search.name] = search.otherwise

    def messages(self, environment: Environment | None, findings: Iterable[Finding]) -> Iterator[str]:
        """Yield a message for each, unless one of the `findings` is about the same package."""
        yield from self.failed_others
        reported = {finding.data.package for finding in findings if finding.fails}
        yield from (message for name, message in self._left_behind.items() if name not in reported)
        if self._before is None or environment is None:
            return
        reported |= self._left_behind.keys()
        for need in broken_since(self._before, environment):
            dependent, needed = need.required_by.partition(" ")[0], need.requirement.name
            if dependent in reported or needed in self._made_way:
                continue
            installed = environment.packages.get(needed)
            state = f"{needed} {installed.version} is installed now" if installed else f"{needed} is gone"
            yield f"{need}, and {state}, so it may stop working. Install a version of {dependent} that works with that."


def faults_left(findings: Iterable[Finding], obstacles: Mapping[str, str]) -> Iterator[str]:
    """Yield a message for each fault of the environment, and each other one that `install` was said to cure.

    `obstacles` has, for each package that could not be mended, sentences that say why and what to do.
    """
    for finding in findings:
        if not finding.fails:
            continue
        if finding.remedy:
            yield f"{finding.fact} {_instead_of_install(finding, obstacles)}"
        elif finding.data.package or finding.topic == "environment":
            yield finding.message


def _instead_of_install(finding: Finding, obstacles: Mapping[str, str]) -> str:
    repair = finding.data.repair
    names = installed_by(repair) if repair else []
    for name in (*names, finding.data.package):
        if name and name in obstacles:
            return obstacles[name]
    if repair and repair.replace:
        return _ADD_ON_IS_WHOLE.format(name=repair.replace[0])
    return _PINS_STAND if finding.topic == "pins" else _NO_CURE


def after_install(verification: Verification, obstacles: Mapping[str, str]) -> Verification:
    """Return a test's result with other next steps in place of those that say to run `install`."""
    add_ons = []
    for result in verification.add_ons:
        if "install" in commands_in(result.next_step):
            result = result._replace(next_step=obstacles.get(result.name, _ADD_ON_IS_WHOLE.format(name=result.name)))
        add_ons.append(result)
    next_step = verification.next_step
    if "install" in commands_in(next_step):
        of_torch = [text for name, text in obstacles.items() if verification.add_on(name) is None]
        next_step = of_torch[0] if of_torch else _TORCH_IS_WHOLE
    return verification._replace(next_step=next_step, add_ons=tuple(add_ons))
