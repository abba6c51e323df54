"""The installed torch lacks a requirement, a file or a library, or the environment's base Python is gone.

Torch's requirements are followed through the installed packages, and their libraries and modules are compared with what
the installer recorded. It is an error where `import torch` will fail, as when cuDNN was uninstalled or
`libtorch_cuda.so` was deleted. It is a warning where something may fail later: cuDNN opens most of its libraries only
at the first convolution. A compiled package that has lost files is reported too.

What people do on purpose is `info` while torch loads: a newer NCCL or sympy than torch asks for, no triton, or the
system's CUDA libraries in place of NVIDIA's wheels. Another cuDNN or cuBLAS, or a library that was stripped or
replaced, is a warning until `torchready verify` has passed.

A venv only points to the Python that made it, and stops working when that is removed or upgraded. An install that is
interrupted, or that meets a file in use on Windows, leaves folders such as `~orch` and a torch that does not import. A
`torchready install` that is killed while it replaces files leaves a journal, from which the next one undoes it.
Leftovers beside a complete torch are `info`. A failure of `torchready verify` that no other rule explains is reported
here too, until a package, the GPU, the driver or `LD_LIBRARY_PATH` changes or the test passes.

Make the environment again if its Python is gone. Otherwise run `torchready install`, which adds what is missing and
installs a damaged package again in the same build.
"""

from collections.abc import Iterator

from torchready.matrix.libraries import LibraryTable
from torchready.model.contents import LoadFailure
from torchready.model.finding import Advice, Finding, Repair
from torchready.model.paths import name_of, parent
from torchready.rules import known_issue, library_path_shadowing
from torchready.rules.damaged_files import check_files
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.registry import RULES
from torchready.rules.repairs import (
    Cure,
    advice_for_conda,
    by_hand,
    by_install,
    package_finding,
    provider_of,
    unless_torch_changes,
)
from torchready.rules.symbols import describe_missing
from torchready.rules.torch_import import import_causes, load_failure
from torchready.rules.unmet_requirements import check_requirements, check_requirements_of_companions

NAME = "broken-environment"


def check(context: InstalledEnvironment) -> Iterator[Finding]:
    if context.environment.damage:
        yield _interrupted_or_orphaned(context)
    if context.stack is None or context.is_unusable:
        return
    causes = import_causes(context)
    yield from check_requirements(context, NAME, causes.unmet)
    yield from check_requirements_of_companions(context, NAME)
    yield from check_files(context, NAME, causes.damaged)
    failure = load_failure(context)
    if failure and not any(causes) and not _another_rule_explains(context, failure):
        yield _cannot_load(context, failure)


def _interrupted_or_orphaned(context: InstalledEnvironment) -> Finding:
    damage = max(context.environment.damage, key=lambda damage: damage.fatal)
    name = name_of(context.environment.root)
    if damage.kind == "base-python-gone":
        fact = f"The environment {name} cannot start: {damage.detail}."
        advice = "Delete that folder, and run `torchready install` to make a new one."
    elif damage.kind == "half-swapped":
        fact = f"In {name}, {damage.detail}, so packages may be missing or mixed."
        advice = "Run `torchready install`, which first undoes the unfinished install."
    elif damage.fatal:
        fact = f"An install in {name} was left half done: {damage.detail}. Importing that package will probably fail."
        for_conda = advice_for_conda(context, Repair(reinstall=("torch",)))
        return context.finding(NAME, "error", fact, for_conda or Advice("Run `torchready install`.", "install"))
    else:
        fact = f"An earlier install left something behind in {name}: {damage.detail}."
        return context.finding(NAME, "info", fact, "You can delete that.")
    return context.finding(NAME, "error", fact, Advice(advice, "install"))


def _another_rule_explains(context: InstalledEnvironment, failure: LoadFailure) -> bool:
    """Tell whether LD_LIBRARY_PATH or a known issue of torch and its libraries is reported as the cause."""
    table = LibraryTable(context.matrix)
    if any(finding.severity == "error" for finding in context.findings_of(RULES[library_path_shadowing.NAME])):
        return True
    return any(
        finding.severity == "error"
        and all(name == "torch" or table.role_of(name) == "library" for name in issue.packages)
        for issue, finding in known_issue.matches(context)
    )


def _cannot_load(context: InstalledEnvironment, failure: LoadFailure) -> Finding:
    if failure.missing_libraries:
        cause = "which cannot be found"
    elif failure.provider == "torch":
        cause = "which none of its own libraries has"
    else:
        cause = f"which {provider_of(context, failure)} lacks"
    fact = f"{context.subject()} needs {describe_missing(failure)}, {cause}, so `import torch` will fail."
    cure = unless_torch_changes(context, _cure_for_failure(context, failure))
    return package_finding(context, NAME, "error", "torch", fact, cure)


def _cure_for_failure(context: InstalledEnvironment, failure: LoadFailure) -> Cure:
    table = LibraryTable(context.matrix)
    if failure.provider_path:
        return by_hand(f"Update that library in {parent(failure.provider_path)}.")
    # No package has lost the others, so installing one again would not bring them.
    if not all(map(table.belongs_to_torch, failure.missing_libraries)):
        return by_hand(f"Install the system package that provides {failure.missing_libraries[0]}.")
    package = failure.provider or "torch"
    return by_install(context, f"to install {package} again", Repair(reinstall=(package,)))
