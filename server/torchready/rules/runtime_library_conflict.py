"""A package needs another CUDA or cuDNN than is there, or two packages overwrote each other's files.

Torch brings the libraries of one CUDA. A package that is built for another does not find its own, and fails or runs
on the CPU. Where a small wheel holds the missing library and this torch loads it, `torchready install` adds that wheel.
Otherwise it looks for the package's build for torch's CUDA.

Some packages install the same files, and the last one wins: `nvidia-nccl-cu12` and `nvidia-nccl-cu13`, `onnxruntime`
and `onnxruntime-gpu`, two builds of CuPy. No installer notices. The one to keep is the one that torch requires, or
else the one for the GPU and for torch's CUDA. It is an error if `import torch` will fail, a warning if a package is
left with the wrong files, and `info` if the right files are on disk.

Uninstalling the other package deletes the files that they share. `torchready install` removes it, and leaves the one
to keep whole.
"""

import re
from collections.abc import Iterator

from torchready.backends.registry import may_require_backend, runtime_version
from torchready.matrix.libraries import LibraryTable
from torchready.model.contents import CompiledPackage, FileConflict, LoadFailure
from torchready.model.finding import Finding, Repair, Severity
from torchready.model.numbers import Numbers
from torchready.model.paths import name_of
from torchready.rules.add_ons import can_judge_add_ons, consequence, failing_add_ons, lacks_only_gpu_runtime
from torchready.rules.context import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.repairs import (
    Cure,
    another_build,
    by_hand,
    by_install,
    is_pinned,
    line_for,
    package_finding,
    unless_torch_changes,
    with_version,
)
from torchready.rules.symbols import describe_missing
from torchready.rules.torch_import import describe_import_failure, import_causes, is_for_torch, is_known_to_load

NAME = "runtime-library-conflict"

# As in nvidia-nccl-cu12 and cupy-cuda12x.
_CUDA_IN_NAME = r"-cu(?:da)?([0-9]{2})x?$"
_MOST_NAMED = 3


def check(context: InstalledEnvironment) -> Iterator[Finding]:
    overwrites = [_Overwrite(context, conflict) for conflict in context.environment.contents.conflicts]
    losers = {overwrite.loser for overwrite in overwrites}
    # Of three packages with the same files, two that must both go are no conflict of their own.
    yield from (overwrite.finding() for overwrite in overwrites if overwrite.winner not in losers)
    if not can_judge_add_ons(context):
        return
    for add_on, failure in failing_add_ons(context):
        if add_on.name not in losers and lacks_only_gpu_runtime(context, add_on, failure):
            yield _lacks_runtime(context, add_on, failure)


def _cuda_of_torch(context: InstalledEnvironment) -> Numbers:
    """Return the CUDA version of the torch that the environment is to have, or () if that has none."""
    assert context.torch is not None
    if context.torch_is_rejected and context.solution:
        return runtime_version(context.solution.torch.variant)
    return runtime_version(context.torch.variant)


# A CUDA or a cuDNN that is not there


def _lacks_runtime(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> Finding:
    table = LibraryTable(context.matrix)
    severity, effect = consequence(context, add_on)
    products = listed(filter(None, map(table.product_of, failure.missing_libraries)))
    needed = f"{describe_missing(failure)} of {products}" if products else describe_missing(failure)
    fact = (
        f"The installed {with_version(context, add_on.name)} needs {needed}, which {context.torch} does not bring,"
        f" so {effect}."
    )
    if severity == "info":
        cure = by_hand("Nothing needs to change unless you miss that.")
    else:
        cure = unless_torch_changes(context, _cure_for_runtime(context, add_on, failure))
    return package_finding(context, NAME, severity, add_on.name, fact, cure)


def _cure_for_runtime(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> Cure:
    """Advise the cheapest cure: the runtime's own build for torch's CUDA, a wheel of the library, or another build."""
    if cure := _build_for_cuda_of_torch(context, add_on.name):
        return cure
    if wheels := _preloaded_wheels(context, failure):
        condition = "" if add_on.links_torch else f", and import torch before {add_on.name}"
        return by_install(context, f"to add {listed(wheels)}{condition}", Repair(add=wheels))
    if add_on.links_torch:
        return another_build(context, add_on.name)
    variable = "PATH" if context.target.os == "windows" else "LD_LIBRARY_PATH"
    library = failure.missing_libraries[0]
    return by_hand(f"Install {library} outside the environment, and add its folder to {variable}.")


def _build_for_cuda_of_torch(context: InstalledEnvironment, name: str) -> Cure | None:
    cuda = _cuda_of_torch(context)
    build = LibraryTable(context.matrix).build_for_cuda(name, cuda[0]) if cuda else None
    if build is None or build.is_met_by(context.installed_packages[name]):
        return None
    is_other_package = build.name != name
    if is_pinned(context, name) or (is_other_package and line_for(context, name)):
        return by_hand(f"Ask for {build} in the project's files, then run `torchready install`.")
    repair = Repair(remove=(name,) if is_other_package else (), add=(str(build),))
    return by_install(context, f"to get {build}, which is built for torch's CUDA", repair)


def _preloaded_wheels(context: InstalledEnvironment, failure: LoadFailure) -> tuple[str, ...]:
    """Return the wheels that would supply all the missing libraries, or () if there are none for some."""
    assert context.torch is not None
    table, cuda = LibraryTable(context.matrix), _cuda_of_torch(context)
    if not cuda or context.torch.channel:
        return ()
    wheels = []
    for library in failure.missing_libraries:
        wheel = table.preloaded_wheel(library, context.torch.release, cuda)
        if wheel is None or wheel in context.installed_packages:
            return ()
        wheels.append(wheel)
    return tuple(dict.fromkeys(wheels))


# Two packages with the same files


class _Overwrite:
    """A conflict between two packages, with the choice of the one to keep."""

    def __init__(self, context: InstalledEnvironment, conflict: FileConflict) -> None:
        self._context = context
        self._conflict = conflict
        self.winner, self.loser = sorted(conflict.packages, key=self._claim, reverse=True)
        self._is_for_torch = is_for_torch(context, self.winner)
        self._winner_is_on_disk = conflict.on_disk == self.winner
        self._dependents = [
            dependent
            for name, dependent in context.environment.contents.required_by
            if name == self.loser and not is_for_torch(context, dependent)
        ]

    def finding(self) -> Finding:
        severity, effect = self._consequence()
        fact = f"{self._describe()}, {effect}.{self._why_loser_returns()}"
        return package_finding(self._context, NAME, severity, self.winner, fact, self._cure())

    def _claim(self, name: str) -> tuple[bool, ...]:
        """Return a sort key that is greater for the package to keep."""
        context, cuda = self._context, re.search(_CUDA_IN_NAME, name)
        other = self._conflict.packages[0] if name == self._conflict.packages[1] else self._conflict.packages[1]
        return (
            is_for_torch(context, name),
            cuda is not None and (int(cuda[1]),) == _cuda_of_torch(context)[:1],
            name.endswith("-gpu") and may_require_backend(context.target),
            # onnxruntime-directml is onnxruntime and more.
            name.startswith(f"{other}-") and not name.endswith("-gpu"),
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
            files += f" and {others} more file{'s' if others > 1 else ''}"
        if self._winner_is_on_disk:
            return f"The installed {winner} overwrote {files} of {loser}"
        if conflict.on_disk == self.loser:
            return f"The installed {loser} overwrote {files} of {winner}"
        return f"The installed {winner} and {loser} overwrote each other in {files}"

    def _consequence(self) -> tuple[Severity, str]:
        context = self._context
        if self._conflict in import_causes(context).conflicts:
            return "error", describe_import_failure(context)
        if self._winner_is_damaged():
            return "warning", f"and {self.winner} has lost files since, so parts of it may fail"
        severity: Severity = "warning" if may_require_backend(context.target) else "info"
        if self._winner_is_on_disk:
            if self._starves_dependents():
                return severity, f"so {listed(self._dependents, most=_MOST_NAMED)} may fail on the GPU"
            return "info", f"which works until {self.loser} is upgraded or uninstalled"
        if not self._conflict.example:
            return severity, "so one of them runs with the other's"
        if self._is_for_torch:
            if not is_known_to_load(context):
                return "warning", "so torch may fail to load or to run"
            return severity, "so torch runs with files that it was not built for, and may fail"
        if self.winner == f"{self.loser}-gpu" and self._conflict.on_disk:
            return severity, "so it will run on the CPU"
        return "warning", f"so {self.winner} may fail"

    def _winner_is_damaged(self) -> bool:
        damaged = self._context.environment.contents.damaged
        return any(package.name == self.winner and not package.example.is_replaced for package in damaged)

    def _starves_dependents(self) -> bool:
        """Tell whether a package needs the loser's own files. A build for another CUDA cannot stand in for them."""
        return bool(self._dependents) and re.search(_CUDA_IN_NAME, self.loser) is not None

    def _why_loser_returns(self) -> str:
        if self._winner_is_on_disk:
            return ""
        if line := line_for(self._context, self.loser):
            return f" {self.loser} will come back unless it is taken out of {name_of(line.span.path)}."
        if self._dependents:
            dependents = listed(self._dependents, "or", most=_MOST_NAMED)
            return f" {self.loser} will come back whenever {dependents} is installed again."
        return ""

    def _cure(self) -> Cure:
        context = self._context
        is_whole = self._winner_is_on_disk and not self._winner_is_damaged()
        if is_whole and self._starves_dependents():
            dependents = listed(self._dependents, most=_MOST_NAMED)
            return by_hand(f"Take a build of {dependents} for torch's CUDA, or use a separate environment.")
        if is_whole and (self._dependents or line_for(context, self.loser)):
            return by_hand(f"After either, install {self.winner} again.")
        if is_whole:
            cure = by_install(context, f"to remove {self.loser} safely", Repair(remove=(self.loser,)))
        else:
            repair = Repair(remove=(self.loser,), reinstall=(self.winner,))
            cure = by_install(context, f"to remove {self.loser} and install {self.winner} again", repair)
        return unless_torch_changes(context, cure) if self._is_for_torch else cure
