"""What the script rules are told about the machine and the project's torch."""

from collections.abc import Mapping

from torchready.check.project import Report
from torchready.model.script_target import ScriptFacts, ScriptTarget
from torchready.model.variant import accelerator
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import exact_version


def script_target(report: Report, context: CheckContext, facts: ScriptFacts) -> ScriptTarget:
    """An environment that has torch says more than the files do."""
    target, route = context.target, next(iter(report.own_routes), None)
    stack = context.installed or (route.install.stack if route and (route.selected or target.python) else None)
    packages: Mapping[str, str | None] | None = None
    if context.installed and context.environment:
        packages = {name: package.version for name, package in context.environment.packages.items()}
    elif route:
        lines = [
            line for result in report.own_routes for line in result.install.prediction.lines if not line.constraint
        ]
        packages = {line.name: exact_version(str(line.specifier)) for line in lines}
    release, kind = (stack.torch.version.release, stack.torch.accelerator) if stack else (None, None)
    install = report.environment if context.installed else route.install if route else None
    if install and kind == "cpu" and target.gpus and not install.asks_for_cpu and (solution := install.solution):
        # That build is a fault of its own, and scripts will run with the one that its fix brings.
        release, kind = solution.torch.version.release, accelerator(solution.torch.variant)
    return ScriptTarget(
        context.machine.os,
        facts,
        target.python.version if target.python else None,
        target.python.assumed_from if target.python else None,
        None if target.gpus is None else tuple(gpu.capability for gpu in target.gpus),
        release,
        None if kind is None else kind == "cuda",
        packages,
        context.machine.env,
    )
