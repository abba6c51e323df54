"""What the rules on an environment's files share: a finding about one package, and the advice that cures it."""

import shlex
from typing import NamedTuple

from torchready.backends.registry import may_require_backend
from torchready.matrix.builds import ANY_VARIANT
from torchready.model.contents import LoadFailure
from torchready.model.finding import Advice, Finding, FindingData, Repair, Severity
from torchready.model.requirement import RequirementLine
from torchready.model.shell import Shell
from torchready.model.urls import file_name, redacted
from torchready.resolve.requirements import merged_requirement
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.context import RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import build_name, listed


class Cure(NamedTuple):
    """Advice, with the changes by which `install` follows it."""

    advice: Advice
    repair: Repair | None = None


def package_finding(
    context: InstalledEnvironment, rule: str, severity: Severity, package: str, fact: str, cure: Cure
) -> Finding:
    """Make a finding about an installed package, on the line that lists it or else on torch's."""
    finding = context.finding(rule, severity, fact, cure.advice, package=package)
    line = line_for(context, package)
    span = line.span if line and package not in context.requirements else finding.span
    return finding._replace(span=span, data=FindingData(package=package, repair=cure.repair))


def line_for(context: InstalledEnvironment, package: str) -> RequirementLine | None:
    """Return the line by which the project asks for a package."""
    if context.install is None:
        return None
    for line in context.install.prediction.lines:
        if line.name == package and not line.constraint:
            return line
    return None


def specifier_for(context: InstalledEnvironment, package: str) -> str:
    """Return all that the project's lines say of a package's version."""
    lines = context.install.prediction.lines if context.install else []
    return merged_requirement(package, lines).specifier


def with_version(context: InstalledEnvironment, name: str) -> str:
    """Name an installed package as "torch 2.5.1+cu124" or "onnxruntime 1.20.0"."""
    if context.stack and name in context.stack.packages:
        return str(context.stack.packages[name])
    package = context.installed_packages.get(name)
    return f"{name} {package.version}" if package else name


def provider_of(context: InstalledEnvironment, failure: LoadFailure) -> str:
    """Name what was to define the symbols that are missing."""
    if failure.provider_path:
        return failure.provider_path
    return with_version(context, failure.provider) if failure.provider else "the library that it links to"


def has_gpu(context: InstalledEnvironment) -> bool:
    """Tell whether the environment may run on a GPU that its libraries are for, here or on a machine that shares it."""
    return any(map(may_require_backend, [context.target, *context.sharing.values()]))


def by_hand(text: str) -> Cure:
    return Cure(Advice(text))


def by_install(context: InstalledEnvironment, purpose: str, repair: Repair) -> Cure:
    """Advise `install`, or conda's command for a package of conda's. `purpose` is like "to install it again"."""
    if advice := advice_for_conda(context, repair):
        return Cure(advice)
    return Cure(Advice(f"Run `torchready install` {purpose}.", "install"), repair)


def by_replacing(context: InstalledEnvironment, name: str, purpose: str, repair: Repair) -> Cure:
    """Advise `install` for another build of a package. A package that it has overwritten must go first."""
    contents = context.environment.contents
    sharing = [other for conflict in contents.conflicts if conflict.on_disk == name for other in conflict.packages]
    rivals = [other for other in sharing if other != name and other not in contents.torch_and_needs]
    if rivals:
        purpose += f", and to remove {listed(rivals)}, which has the same files"
    return by_install(context, purpose, repair._replace(remove=(*repair.remove, *rivals)))


def unless_torch_changes(context: InstalledEnvironment, cure: Cure) -> Cure:
    """Hold back a cure that is made for the installed torch, if another finding asks for a different one."""
    if not context.torch_will_change:
        return cure
    if context.environment.conda_owns("torch"):
        return by_hand("Replace torch first, as that may fix this too.")
    return Cure(Advice("Run `torchready install`, which replaces this torch and may fix this too.", "install"))


def advice_for_conda(context: InstalledEnvironment, repair: Repair) -> Advice | None:
    adviser = conda_adviser(context)
    return adviser.repair(repair) if adviser else None


def another_build(context: InstalledEnvironment, name: str) -> Cure:
    """Advise the build of an add-on that suits the installed torch: the solver's, another wheel, or a compiled one."""
    return unless_torch_changes(context, _another_build(context, name))


def _another_build(context: InstalledEnvironment, name: str) -> Cure:
    repair, adviser = Repair(replace=(name,)), conda_adviser(context)
    if adviser and context.matrix.packages[name].has_index_builds and (advice := adviser.companion(name)):
        return Cure(advice)
    if wanted := _solved_build(context, name):
        return by_replacing(context, name, f"to get {wanted}", repair)
    add_on = context.environment.contents.add_on(name)
    if add_on and not add_on.from_index and not context.environment.conda_owns(name):
        return Cure(rebuild_advice(context, name))
    return by_replacing(context, name, f"to look for a wheel of {name} that fits this torch", repair)


def rebuild_advice(context: InstalledEnvironment, name: str) -> Advice:
    """Advise compiling an add-on against the installed torch, which neither a cached wheel nor an isolated build is."""
    add_on, package = context.environment.contents.add_on(name), context.installed_packages[name]
    origin = redacted(add_on.origin) if add_on else ""
    torch = with_version(context, "torch")
    if context.environment.kind == "embedded":
        # It cannot be activated, and has no headers to compile with.
        python = quoted((context.environment.interpreter or "python").replace("/", "\\"), context)
        command = f"{python} -m pip install --force-reinstall --no-deps WHEEL"
        return Advice(f"Find a wheel of {name} for {torch} and this Python, and install it with `{command}`.")
    if file_name(origin).endswith(".whl"):
        return Advice(f"Install the wheel of {name} that is built for {torch}, instead of {file_name(origin)}.")
    if not origin:
        source = ["--no-binary", name, f"{name}=={package.version.partition('+')[0]}"]
    elif package.editable:
        source = ["-e", quoted(origin, context)]
    else:
        source = [quoted(origin, context)]
    if context.environment.kind == "uv":
        installer = "uv pip install --reinstall --no-cache"
    else:
        installer = "python -m pip install --force-reinstall --no-cache-dir"
    command = f"{installer} --no-build-isolation --no-deps {' '.join(source)}"
    # setuptools keeps the object files of an earlier build in the project's own folder.
    is_folder = bool(origin) and ("://" not in origin or origin.startswith("file:"))
    first = "Delete its build folder, and compile" if is_folder else "Compile"
    return Advice(f"{first} it against this torch, with the environment active: `{command}`.")


def quoted(argument: str, context: RuleContext) -> str:
    """Quote an argument of a command that the user is to run."""
    if context.target.os != "windows":
        return shlex.quote(argument)
    # The user's shell is not known here, and PowerShell takes cmd's quotes too.
    return Shell("cmd").quoted(argument)


def _solved_build(context: InstalledEnvironment, name: str) -> str | None:
    """Name the build of a companion that the matrix pairs with the installed torch, unless it is the installed one."""
    assert context.stack is not None
    torch, installed = context.stack.torch, context.stack.packages.get(name)
    solution = context.solution if installed and torch.official else None
    if installed is None or solution is None or name not in solution.builds:
        return None
    if (solution.torch.release, solution.torch.variant) != (torch.release, torch.variant):
        return None
    build = solution.builds[name]
    if build.release == installed.release and build.variant in (installed.variant, ANY_VARIANT):
        return None
    return build_name(build, on_pypi=solution.on_pypi)
