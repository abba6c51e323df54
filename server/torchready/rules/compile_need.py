"""Whether a project compiles CUDA code, and where. The toolchain's rules say nothing otherwise."""

import re
from typing import NamedTuple

from torchready.matrix.toolchain import compiled_packages, packages_with_nvcc
from torchready.model.compile_site import CompileSite
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.paths import name_of
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span
from torchready.project.route import Route
from torchready.rules.context import InstalledEnvironment, PredictedInstall, RuleContext

# The label of a prebuilt wheel, such as +cu126torch2.7 or +pt24cu121.
_BUILT_FOR = r"\+.*(cu|torch|pt)[0-9]"


class Need(NamedTuple):
    what: str
    """As a noun: "flash-attn", "the CUDA code in setup.py"."""
    span: Span | None
    optional: bool = False
    """Without a toolkit it is left out."""
    prebuilt: bool = False
    """Given a toolkit, it may download a binary and compile nothing."""
    at_run_time: bool = False
    own_targets: bool = False
    sets_targets: bool = False
    """The script sets TORCH_CUDA_ARCH_LIST itself."""
    in_script: bool = False

    @property
    def is_sure(self) -> bool:
        return not (self.optional or self.prebuilt)


def compile_needs(context: RuleContext) -> list[Need]:
    """The surest first."""
    needs = [*filter(None, map(_of_script, context.compiling)), *_of_packages(context)]
    return sorted(needs, key=lambda need: (need.optional, need.prebuilt, need.at_run_time, not need.own_targets))


def brings_toolkit(context: RuleContext) -> bool:
    """Whether the project has a toolkit of its own, so that the machine's does not count."""
    if isinstance(context, InstalledEnvironment):
        installed = context.environment.packages
        if any(name in installed for name in packages_with_nvcc(context.matrix, conda=False)):
            return True
        # conda's toolkit leaves no trace in site-packages.
        return context.environment.kind == "conda" and any(map(brings_toolkit, context.routes))
    assert isinstance(context, PredictedInstall)
    route: Route | None = context.route
    while route:
        names = packages_with_nvcc(context.matrix, conda=_is_conda(route))
        if any(
            line.name in names and not line.constraint and context.target.applies(line.marker) for line in route.lines
        ):
            return True
        route = route.before
    return False


def toolkit_need(context: RuleContext) -> Need | None:
    """Return the surest need that the machine's toolkit has to meet. None if the toolkit is not to be judged."""
    if not context.machine.toolkit or not is_toolchain_judged(context):
        return None
    needs = compile_needs(context)
    if not needs or brings_toolkit(context):
        return None
    return needs[0]


def comparable_toolkit(context: RuleContext) -> Numbers | None:
    """Return the major and minor version of the machine's toolkit, if there is a point in comparing torch with it."""
    toolkit = parse_numbers(context.machine.toolkit or "")
    if toolkit is None or context.stack is None:
        return None
    if context.torch_is_wrong or context.stack.torch.accelerator == "cpu":
        return None
    return toolkit[:2]


def is_toolchain_judged(context: RuleContext) -> bool:
    """Tell whether this is the torch that the machine's CUDA toolkit and libraries have to suit."""
    if context.stack is None or context.target.os == "macos":
        return False
    return context.stack.torch.accelerator not in ("rocm", "xpu") and not _keeps_another_torch(context)


def _keeps_another_torch(context: RuleContext) -> bool:
    """Tell whether the installer would leave an installed CUDA torch, which satisfies the file, in this one's place."""
    if not isinstance(context, PredictedInstall) or not context.requirements:
        return False
    if context.installed is None or context.stack is None:
        return False
    installed, predicted = context.installed.torch, context.stack.torch
    if installed.accelerator != "cuda" or (installed.release, installed.variant) == (
        predicted.release,
        predicted.variant,
    ):
        return False
    requirement = context.requirements["torch"]
    return not requirement.url and requirement.admits(f"{installed.release}+{installed.variant}")


def on_machine(
    context: RuleContext, rule: str, severity: Severity, fact: str, advice: str, span: Span | None
) -> Finding:
    """A route's finding counts as one on its pins, so that an environment that works is believed over it."""
    return Finding(rule, severity, fact, advice, span, "pins" if isinstance(context, PredictedInstall) else "machine")


def _is_conda(route: Route) -> bool:
    return route.installer in ("conda", "pixi")


def _of_script(site: CompileSite) -> Need | None:
    span, traits = site
    if "no-cuda" in traits:
        return None
    return Need(
        f"the CUDA code in {name_of(span.path)}",
        span,
        optional="optional" in traits,
        at_run_time="at-run-time" in traits,
        own_targets="own-targets" in traits,
        sets_targets="sets-targets" in traits,
        in_script=True,
    )


def _of_packages(context: RuleContext) -> list[Need]:
    installed = context.environment.packages if isinstance(context, InstalledEnvironment) else {}
    route = context.route if isinstance(context, InstalledEnvironment) else context
    if isinstance(route, PredictedInstall) and _is_conda(route.route):
        # conda's packages are binaries, and bring nvcc where they need it.
        return []
    listed = route.prediction.lines if isinstance(route, PredictedInstall) else []
    lines = {line.name: line for line in listed if not line.constraint}
    needs = []
    for name, compiles in compiled_packages(context.matrix, context.target.os).items():
        line = lines.get(name)
        if (line and _names_a_binary(line)) or (name in installed and re.search(_BUILT_FOR, installed[name].version)):
            continue
        if compiles == "when-run":
            if name in installed or (line and route is context):
                # One that was only pulled in may never be imported.
                unused = line is None and route is not None
                span = line.span if line else None
                needs.append(Need(f"the CUDA code in {name}", span, optional=unused, at_run_time=True))
        elif line and name not in installed and isinstance(route, PredictedInstall) and _is_from_source(line, route):
            needs.append(Need(name, line.span, compiles == "if-toolkit", compiles == "unless-prebuilt"))
    return needs


def _names_a_binary(line: RequirementLine) -> bool:
    return bool(line.prebuilt or ".whl" in (line.url or "") or re.search(_BUILT_FOR, str(line.specifier)))


def _is_from_source(line: RequirementLine, context: PredictedInstall) -> bool:
    pytorch = {source.option for source in context.prediction.sources.pytorch}
    # Any other page of links, or an index for this package alone, may well be there for its wheels.
    others = (one for one in context.route.options if one.kind == "find-links" or one.package == line.name)
    return bool(line.url) or all(option in pytorch for option in others)
