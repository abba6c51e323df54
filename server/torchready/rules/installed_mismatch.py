"""The environment holds another version of torch, torchvision or the like than the files ask for.

What runs is then not what the project describes. A later `pip install` of some other package is the usual cause. With
several ways to install the project, it is enough that the environment matches one. A pinned package that is not
installed at all is `info`.

Run `torchready install`, or change the pin.
"""

from collections.abc import Iterator

from torchready.model.finding import Advice, Finding
from torchready.model.paths import name_of
from torchready.resolve.requirements import MergedRequirement
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.context import PredictedInstall
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.recommendation import recommendation

NAME = "installed-mismatch"


def check(context: InstalledEnvironment) -> Iterator[Finding]:
    install, stack = context.install, context.stack
    if install is None or stack is None or install.route.role != "manifest":
        return
    # Under Rosetta the environment has to be made again, and `install` cannot mend this one.
    if context.target.under_rosetta:
        return
    if install.installer.uses_conda and context.environment.kind != "conda":
        return
    file = name_of(install.route.path)
    if unmet := install.unmet_by(stack):
        installed = listed(str(stack.packages[requirement.name]) for requirement in unmet)
        asked = listed(map(_requirement_name, unmet))
        fact = (
            f"The environment has {installed}, but {file} asks for {asked}, so your code runs with other versions"
            " than the project lists."
        )
        yield context.finding(
            NAME, "warning", fact, _advice(context, install, unmet), package=unmet[0].name, topic="pins"
        )
        return
    absent = [
        name for name, requirement in install.requirements.items() if name not in stack.packages and not requirement.via
    ]
    if absent:
        fact = f"{file} lists {listed(absent)}, which the environment does not have."
        advice = _advice(context, install, [install.requirements[name] for name in absent])
        yield context.finding(NAME, "info", fact, advice, package=absent[0], topic="pins")


def _requirement_name(requirement: MergedRequirement) -> str:
    return f"another {requirement.name} wheel" if requirement.url else str(requirement)


def _advice(context: InstalledEnvironment, install: PredictedInstall, requirements: list[MergedRequirement]) -> Advice:
    adviser = conda_adviser(context)
    if adviser is None or not adviser.owns_any("torch"):
        return Advice("Run `torchready install`.", "install")
    if command := install.installer.update_command:
        return Advice(f"Run `{command.format(file=name_of(install.route.path))}`.")
    if any(requirement.name == "torch" for requirement in requirements):
        return recommendation(context)
    return adviser.requirements(requirements)
