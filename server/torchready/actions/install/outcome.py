"""What `install` says about the faults that it leaves. None of it sends the user back to `install`."""

from collections.abc import Iterable, Iterator, Mapping

from torchready.actions.install.repairs import installed_by
from torchready.model.commands import commands_in
from torchready.model.finding import Finding
from torchready.model.verification import Verification

_NO_CURE = "No install here cures that. Make a new environment for the project."
_PINS_STAND = "Change the file, as no build that it asks for could be installed."
_TORCH_IS_WHOLE = (
    "Installing again would not help, as torch's files are whole and no other build is known to fit better. "
    "Search PyTorch's forum and issues for the error that the test quotes."
)
_ADD_ON_IS_WHOLE = "No other wheel of {name} is known to help. Search its issues for this error."


def faults_left(findings: Iterable[Finding], obstacles: Mapping[str, str]) -> Iterator[str]:
    """Yield a message for each fault of a package's files, and each other one that `install` was said to cure.

    `obstacles` has, for each package that could not be mended, sentences that say why and what to do.
    """
    for finding in findings:
        if not finding.fails:
            continue
        if finding.remedy:
            yield f"{finding.fact} {_instead_of_install(finding, obstacles)}"
        elif finding.data.package:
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
