"""A package needs another CUDA or cuDNN than is there, or two packages overwrote each other's files.

Torch includes the libraries of one CUDA version. A package that is built for another does not find its own, and fails
or runs on the CPU. The project's files are checked against torchready's data, and an environment by reading its
libraries. Nothing is reported where a toolkit, the image or a listed wheel supplies the library.

```
torch==2.14.1     # CUDA 13
faster-whisper    # brings ctranslate2, which needs CUDA 12
```

The fix and `torchready install` pick the package's build for torch's CUDA, or a release that needs no cuDNN, if one is
known. Otherwise they add the wheel that holds the missing library, if this torch loads that. Otherwise the fix picks
another build of torch. A pin on one of NVIDIA's wheels that contradicts torch's is reported too.

Some packages install the same files, and the last one wins: `nvidia-nccl-cu12` and `nvidia-nccl-cu13`, `onnxruntime`
and `onnxruntime-gpu`, two builds of CuPy. No installer notices. The one to keep is the one that torch requires, or
else the one for the GPU and for torch's CUDA. It is an error if `import torch` will fail, a warning if a package is
left with the wrong files, and `info` if the right files are on disk or another package's newer NCCL serves torch too.

Uninstalling the other package deletes the files that they share. `torchready install` removes it, and restores the one
to keep.
"""

from collections.abc import Iterator

from torchready.backends.registry import runtime_version
from torchready.matrix.libraries import LibraryTable
from torchready.matrix.runtimes import runtime_of, torch_libraries
from torchready.model.contents import CompiledPackage, FileConflict, LoadFailure, library_path_variable
from torchready.model.finding import Finding, FindingData, Repair, Severity
from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.paths import name_of
from torchready.resolve.others import OtherPackage
from torchready.resolve.runtimes import Misfit, RuntimeCure, RuntimeJudge, releases_with_library
from torchready.rules import driver_too_old
from torchready.rules.add_ons import (
    NO_NEED_TO_ACT,
    can_judge_add_ons,
    consequence,
    failing_add_ons,
    lacks_only_gpu_runtime,
)
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import count_more, listed
from torchready.rules.registry import RULES
from torchready.rules.repairs import (
    Cure,
    another_build,
    by_hand,
    by_install,
    has_gpu,
    line_for,
    package_finding,
    unless_torch_changes,
    with_version,
)
from torchready.rules.runtime_advice import advice_for_files, cure_for_fault, cure_in_environment
from torchready.rules.runtime_cures import plan_for
from torchready.rules.runtime_faults import RuntimeFault, runtime_faults
from torchready.rules.runtime_uses import cuda_in_name
from torchready.rules.symbols import describe_missing
from torchready.rules.torch_import import (
    describe_import_failure,
    import_causes,
    is_for_torch,
    is_known_to_load,
    is_known_to_work,
)

NAME = "runtime-library-conflict"

_MOST_NAMED = 3


def check(context: RuleContext) -> Iterator[Finding]:
    if isinstance(context, PredictedInstall):
        yield from (_predicted(context, fault) for fault in runtime_faults(context) if _adds_news(context, fault))
    elif isinstance(context, InstalledEnvironment):
        yield from _check_installed(context)


def _adds_news(install: PredictedInstall, fault: RuntimeFault) -> bool:
    """Tell whether a fault is more than a second notice on an add-on that is built for another torch too."""
    mismatches = install.findings_of(RULES["extension-mismatch"])
    return fault.severity != "info" or all(finding.data.package != fault.package.name for finding in mismatches)


def _rule_of(fault: RuntimeFault) -> str:
    return driver_too_old.NAME if fault.is_driver else NAME


def _predicted(install: PredictedInstall, fault: RuntimeFault) -> Finding:
    package = fault.package
    finding = install.finding(_rule_of(fault), fault.severity, fault.fact, advice_for_files(install, fault))
    span = package.line.span if package.line and not package.inherited else finding.span
    return finding._replace(span=span, data=FindingData(package=package.name))


def _check_installed(context: InstalledEnvironment) -> Iterator[Finding]:
    overwrites = [_Overwrite(context, conflict) for conflict in context.environment.contents.conflicts]
    losers = {overwrite.loser for overwrite in overwrites}
    # Of three packages with the same files, two that must both go are no conflict of their own.
    yield from (overwrite.finding() for overwrite in overwrites if overwrite.winner not in losers)
    if not can_judge_add_ons(context):
        return
    for add_on, failure in failing_add_ons(context):
        if add_on.name not in losers and lacks_only_gpu_runtime(context, add_on, failure):
            yield _lacks_runtime(context, add_on, failure)
    for fault in runtime_faults(context):
        name = fault.package.name
        if name not in losers and _rests_with_matrix(context, fault):
            cure = NO_NEED_TO_ACT if fault.severity == "info" else cure_for_fault(context, fault)
            cure = unless_torch_changes(context, cure)
            yield package_finding(context, _rule_of(fault), fault.severity, name, fault.fact, cure)


def _rests_with_matrix(context: InstalledEnvironment, fault: RuntimeFault) -> bool:
    """Tell whether neither a test nor the binaries overrule the matrix. No binary shows what it needs of the driver."""
    name, contents = fault.package.name, context.environment.contents
    if context.failure_of(name) or (context.verification and context.verification.add_on(name)):
        return False
    if fault.is_driver and cuda_in_name(name):
        return True
    return contents.torch is None and contents.add_on(name) is None


def packages_to_remove(context: InstalledEnvironment) -> set[str]:
    """Name the loser of each conflict. It is to go, so whether it loads does not matter."""
    return {_Overwrite(context, conflict).loser for conflict in context.environment.contents.conflicts}


def _cuda_of_torch(context: InstalledEnvironment) -> Numbers:
    """Return the CUDA version of the torch that the environment is to have, or () if that has none."""
    assert context.torch is not None
    if context.torch_is_rejected and context.solution:
        return runtime_version(context.solution.torch.variant)
    return runtime_version(context.torch.variant)


# A CUDA or a cuDNN that is not there


def _lacks_runtime(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> Finding:
    severity, effect = consequence(context, add_on)
    fact = (
        f"The installed {with_version(context, add_on.name)} {_describe_lack(context, add_on, failure)}, so {effect}."
    )
    if severity == "info":
        cure = NO_NEED_TO_ACT
    elif add_on.chosen_by:
        cure = by_hand(f"Unset {add_on.chosen_by}, so that {add_on.name} loads its library for torch's CUDA.")
    else:
        cure = unless_torch_changes(context, _cure_for_runtime(context, add_on, failure))
    return package_finding(context, NAME, severity, add_on.name, fact, cure)


def _describe_lack(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> str:
    """Return the rest of a sentence about the add-on."""
    if add_on.lacks_own_library and add_on.chosen_by:
        return f"has no {describe_missing(failure)}, which {add_on.chosen_by} makes it open"
    if add_on.lacks_own_library:
        return f"has no library for the CUDA of {context.torch}"
    products = listed(filter(None, map(LibraryTable(context.matrix).product_of, failure.missing_libraries)))
    needed = f"{describe_missing(failure)} of {products}" if products else describe_missing(failure)
    return f"needs {needed}, which {context.torch} does not include"


def _cure_for_runtime(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> Cure:
    """Advise the cheapest cure: the runtime's own build for torch's CUDA, a wheel of the library, or another build."""
    if cure := _another_release(context, add_on.name, failure):
        return cure
    if wheels := _preloaded_wheels(context, failure):
        condition = "" if add_on.links_torch else f", and import torch before {add_on.name}"
        return by_install(context, f"to add {listed(wheels)}{condition}", Repair(add=wheels))
    if add_on.links_torch or add_on.lacks_own_library:
        return another_build(context, add_on.name)
    variable = library_path_variable(context.target.os)
    folders = "its folder" if len(failure.missing_libraries) == 1 else "their folders"
    return by_hand(f"Install {describe_missing(failure)} outside the environment, and add {folders} to {variable}.")


def _another_release(context: InstalledEnvironment, name: str, failure: LoadFailure) -> Cure | None:
    """Advise the release, or the package of another name, that does without the missing libraries."""
    cudnn = ["cudnn" in library for library in failure.missing_libraries]
    misfit = Misfit("missing", lacks_cuda=not cudnn or not all(cudnn), lacks_cudnn=any(cudnn))
    package = OtherPackage(name, context.installed_packages[name].version.partition("+")[0])
    plan = plan_for(context, package, _builds_that_fit(context, package, misfit))
    if plan is None or plan.change is None:
        return None
    return cure_in_environment(
        context, name, plan, "is built for torch's CUDA" if misfit.lacks_cuda else "does not need that cuDNN"
    )


def _builds_that_fit(context: InstalledEnvironment, package: OtherPackage, misfit: Misfit) -> Iterator[RuntimeCure]:
    assert context.torch and package.release
    target, matrix = context.target, context.matrix
    torch = torch_libraries(context.torch.release, context.torch.variant, target.platform, matrix)
    if torch is None:
        return
    if exact := releases_with_library(package.name, package.release, torch.cuda, target, matrix):
        yield RuntimeCure(exact)
    if runtime := runtime_of(package.name, package.release, (), matrix):
        # The binaries have shown which of its libraries are there.
        judge = RuntimeJudge(torch, target, matrix, other_cuda=() if misfit.lacks_cuda else (runtime.cuda,))
        yield from judge.cures(runtime, misfit)


def _preloaded_wheels(context: InstalledEnvironment, failure: LoadFailure) -> tuple[str, ...]:
    """Return the wheels that would supply all the missing libraries, or () if there are none for some."""
    assert context.torch is not None
    cuda = _cuda_of_torch(context)
    if not cuda or context.torch.channel:
        return ()
    wheels = []
    for library in failure.missing_libraries:
        wheel = context.matrix.packages.preloaded_wheel(library, context.torch.release, cuda)
        if wheel is None or wheel in context.installed_packages:
            return ()
        wheels.append(wheel)
    return tuple(dict.fromkeys(wheels))


# Two packages with the same files


class _Overwrite:
    """A conflict between two packages, with the choice of the one to keep."""

    def __init__(self, context: InstalledEnvironment, conflict: FileConflict) -> None:
        contents = context.environment.contents
        self._context = context
        self._conflict = conflict
        self.winner, self.loser = sorted(conflict.packages, key=self._claim, reverse=True)
        self._is_for_torch = is_for_torch(context, self.winner)
        self._serves_any_cuda = LibraryTable(context.matrix).serves_any_cuda(self.loser)
        self._winner_is_damaged = any(
            package.name == self.winner and not package.example.is_replaced for package in contents.damaged
        )
        self._winner_is_whole = conflict.on_disk == self.winner and not self._winner_is_damaged
        self._dependents = [
            dependent
            for name, dependent in contents.required_by
            if name == self.loser and not is_for_torch(context, dependent)
        ]

    def finding(self) -> Finding:
        severity, effect = self._consequence()
        fact = f"{self._describe()}, {effect}."
        if severity == "info" and not self._is_leftover():
            cure = by_hand(
                f"If you uninstall {self.loser}, install {self.winner} again, because that deletes its files too."
            )
        elif self._winner_is_whole and self._starves_dependents():
            dependents = listed(self._dependents, most=_MOST_NAMED)
            cure = by_hand(
                f"Use a build of {dependents} for the same CUDA version as torch. If there is none, install it in a"
                " separate environment."
            )
        else:
            fact += self._why_loser_returns()
            cure = self._remove_loser()
        return package_finding(self._context, NAME, severity, self.winner, fact, cure)

    def _claim(self, name: str) -> tuple[bool, ...]:
        """Return a sort key that is greater for the package to keep."""
        context, cuda = self._context, cuda_in_name(name)
        extends_other = any(name.startswith(f"{other}-") for other in self._conflict.packages)
        return (
            is_for_torch(context, name),
            cuda is not None and (cuda,) == _cuda_of_torch(context)[:1],
            name.endswith("-gpu") and has_gpu(context),
            # onnxruntime-directml is onnxruntime and more.
            extends_other and not name.endswith("-gpu"),
            name == self._conflict.on_disk,
            line_for(context, name) is not None,
        )

    def _describe(self) -> str:
        conflict = self._conflict
        winner, loser = with_version(self._context, self.winner), with_version(self._context, self.loser)
        if not conflict.example:
            return f"The installed {winner} and {loser} put their files in the same place"
        others = conflict.file_count - 1
        files = name_of(conflict.example)
        if others:
            files += f" and {count_more(others, 'file')}"
        if conflict.on_disk == self.winner:
            return f"The installed {winner} overwrote {files} of {loser}"
        if conflict.on_disk == self.loser:
            return f"The installed {loser} overwrote {files} of {winner}"
        return f"The installed {winner} and {loser} overwrote each other in {files}"

    def _consequence(self) -> tuple[Severity, str]:
        context = self._context
        if self._conflict in import_causes(context).conflicts:
            return "error", describe_import_failure(context)
        if self._winner_is_damaged:
            return "warning", f"and {self.winner} has lost files since, so parts of it may fail"
        on_gpu: Severity = "warning" if has_gpu(context) else "info"
        if self._winner_is_whole and self._starves_dependents():
            return on_gpu, f"so {listed(self._dependents, most=_MOST_NAMED)} may fail on a GPU"
        if self._winner_is_whole:
            return "info", f"which works until {self.loser} is upgraded or uninstalled"
        if not self._conflict.example:
            return on_gpu, "so one of them runs with the other's files"
        if self._is_for_torch:
            return self._consequence_for_torch(on_gpu)
        if self.winner == f"{self.loser}-gpu" and self._conflict.on_disk:
            return on_gpu, "so its models will run on the CPU"
        return "warning", f"so {self.winner} may fail"

    def _consequence_for_torch(self, on_gpu: Severity) -> tuple[Severity, str]:
        if not is_known_to_load(self._context):
            return "warning", "so torch may fail to load or to run"
        # A loser that another package requires would only come back.
        may_stay = bool(self._dependents) or is_known_to_work(self._context)
        if may_stay and self._conflict.on_disk and self._serves_any_cuda and self._loser_is_as_new():
            return "info", "but torch will still load"
        return on_gpu, "so torch runs with files that it was not built for, and may fail on a GPU"

    def _loser_is_as_new(self) -> bool:
        packages = self._context.installed_packages
        winner, loser = (parse_numbers(packages[name].version) for name in (self.winner, self.loser))
        return winner is not None and loser is not None and loser >= winner

    def _starves_dependents(self) -> bool:
        """Tell whether a package needs the loser's own files, as a build for another CUDA cannot stand in for them."""
        is_for_one_cuda = cuda_in_name(self.loser) is not None and not self._serves_any_cuda
        return is_for_one_cuda and bool(self._dependents)

    def _is_leftover(self) -> bool:
        """Tell whether the loser has no files left and no use, as NVIDIA's wheels for an earlier torch have none."""
        if self._dependents or line_for(self._context, self.loser) or not has_gpu(self._context):
            return False
        return self._winner_is_whole

    def _why_loser_returns(self) -> str:
        if self._winner_is_whole:
            return ""
        if line := line_for(self._context, self.loser):
            return f" {self.loser} will come back unless it is removed from {name_of(line.span.path)}."
        if self._dependents:
            dependents = listed(self._dependents, "or", most=_MOST_NAMED)
            return f" {self.loser} will come back whenever {dependents} is installed again."
        return ""

    def _remove_loser(self) -> Cure:
        if self._winner_is_whole:
            purpose, repair = f"to remove {self.loser} safely", Repair(remove=(self.loser,))
        else:
            purpose = f"to remove {self.loser} and install {self.winner} again"
            repair = Repair(remove=(self.loser,), reinstall=(self.winner,))
        cure = by_install(self._context, purpose, repair)
        return unless_torch_changes(self._context, cure) if self._is_for_torch else cure
