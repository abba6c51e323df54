"""The environment holds another version of torch or a companion than the files ask for.

What runs is then not what the project describes. A later `pip install` of some other package is the usual cause. With
several ways to install the project, it is enough that the environment matches one. A pinned companion that is not
installed at all is `info`.

Run `torchready install`, or change the pin.
"""

from collections.abc import Iterator

from torchready.model.finding import Advice, Finding
from torchready.model.paths import name_of
from torchready.rules.context import InstalledEnvironment
from torchready.rules.messages import finding_on, listed

NAME = "installed-mismatch"


def check(context: InstalledEnvironment) -> Iterator[Finding]:
    route, stack = context.route, context.stack
    if route is None or stack is None or route.route.role != "manifest":
        return
    if route.route.installer in ("conda", "pixi") and context.environment.kind != "conda":
        return
    file, advice = name_of(route.route.path), Advice("Run `torchready install`.", "install")
    if context.environment.packages["torch"].installer == "conda":
        # `install` never replaces what conda owns.
        update = {"conda": f"Run `conda env update -f {file}`.", "pixi": "Run `pixi install`."}
        advice = Advice(
            update.get(route.route.installer, "Install the pinned version with conda, which owns this torch.")
        )
    if unmet := route.unmet_by(stack):
        installed = listed(str(stack.packages[requirement.name]) for requirement in unmet)
        asked = listed(
            f"another {requirement.name} wheel" if requirement.url else str(requirement) for requirement in unmet
        )
        fact = f"The environment has {installed}, and {file} asks for {asked}, so what runs is not what is pinned."
        yield finding_on(context, NAME, "warning", fact, advice, unmet[0].name)._replace(topic="pins")
    elif absent := [
        name for name, requirement in route.requirements.items() if name not in stack.packages and not requirement.via
    ]:
        fact = f"{file} lists {listed(absent)}, which the environment does not have."
        yield finding_on(context, NAME, "info", fact, advice, absent[0])._replace(topic="pins")
