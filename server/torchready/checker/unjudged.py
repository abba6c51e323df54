"""What a check could not judge, or found not to work without calling it a fault."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_named, gpus_are_unknown, required_backend, unjudged_backends
from torchready.matrix.packages import Packages
from torchready.model.finding import Finding
from torchready.model.requirement import InstallerOption, RequirementLine
from torchready.model.verification import Verification
from torchready.resolve.context import CheckContext
from torchready.resolve.lockfiles import is_stale
from torchready.rules import unknown_build, unreadable_file
from torchready.rules.context import PredictedInstall

Reason = Literal[
    "unreadable",
    "include",
    "unknown-build",
    "open-range",
    "instructions",
    "no-route",
    "stale-lock",
    "gpu",
    "driver",
    "binaries",
    "record",
    "unknown-package",
    "untold-package",
]


class Unjudged(NamedTuple):
    """One thing that the last line of a report names, so that "no problems" is not said of it."""

    reason: Reason
    path: str | None = None
    """None for the environment and the machine."""
    target: str | None = None
    """The machine's name, where several are checked."""
    package: str | None = None
    """The installed package whose files could not be judged, or the listed one whose requirements are not known."""
    detail: str = ""
    """Why they could not, as a clause."""
    environment: str | None = None
    """The name of the sub-project's own environment that it is about."""


def unjudged_in_findings(findings: Iterable[Finding]) -> Iterator[Unjudged]:
    """Yield an entry for each finding which says that something is unknown or could not be read."""
    for finding in findings:
        path = finding.location.path if finding.location else None
        if finding.rule == unknown_build.NAME or finding.data.is_unjudged:
            yield Unjudged("unknown-build", path)
        # With the topic "pins" the file was read here, and it is the installer that would refuse it.
        elif finding.rule == unreadable_file.NAME and finding.topic in ("file", "script"):
            is_on_an_include = finding.route is not None and finding.span is not None and finding.span.end > 0
            yield Unjudged("include" if is_on_an_include else "unreadable", path)


def has_stale_lock(install: PredictedInstall) -> bool:
    """Tell whether the installer would keep or refuse an outdated lock, while what was judged is a new one."""
    route = install.route
    if not route.locked or not route.profile.keeps_stale_lock:
        return False
    sources = install.prediction.sources
    return any(is_stale(requirement, route, sources) for requirement in install.requirements.values())


def unknown_lines(install: PredictedInstall) -> list[RequirementLine]:
    """Return the lines whose packages could change which torch comes, or bring one, for all that the data knows."""
    route, packages = install.route, install.matrix.packages
    torch = install.requirements.get("torch")
    # A lock, and a file that a tool compiled, name every package that comes.
    is_settled = bool(route.locked or route.root.generator) or (torch is not None and torch.is_pinned)
    if is_settled or not route.profile.uses_wheels or not route.root.with_dependencies:
        return []
    if "torch" in install.prediction.inherited or (
        torch is None and route.role != "manifest" and route.kind != "pasted"
    ):
        return []
    return [line for line in install.prediction.lines if not line.constraint and _is_unknown(line, packages)]


def _is_unknown(line: RequirementLine, packages: Packages) -> bool:
    if not packages.is_examined(line.name):
        return True
    if line.url or not line.specifier:
        return False
    if not packages.is_followed(line.name):
        answer = None if packages.is_plainly_apart(line.name) else packages.answer_on(line.name)
        return answer is not None and not answer.is_apart(str(line.specifier))
    package = packages[line.name]
    return bool(package.pulls_in(line.extras)) and package.lacks_release(str(line.specifier))


def unjudged_packages(install: PredictedInstall, context: CheckContext) -> Iterator[Unjudged]:
    """Yield an entry for each unknown package. An installed one is not unknown, as its metadata was read."""
    installed = context.environment.packages if context.environment else {}
    bound = {option.package for option in install.route.options if _is_no_index(option)}
    for line in unknown_lines(install):
        if line.name in installed:
            continue
        answer = context.matrix.packages.answer_on(line.name)
        was_asked = answer is not None and not answer.apart_in and not context.matrix.packages.is_followed(line.name)
        if not (line.url or line.name in bound or was_asked):
            yield Unjudged("unknown-package", line.span.path, package=line.name)
        elif "torch" in install.requirements:
            yield Unjudged("untold-package", line.span.path, package=line.name)


def _is_no_index(option: InstallerOption) -> bool:
    """Tell whether an option takes a package from a folder or a repository."""
    return option.kind == "bound-index" and (not option.value.startswith("http") or option.value.endswith(".git"))


def unjudged_in_environment(context: CheckContext) -> list[Unjudged]:
    """Return the packages whose libraries or lists of files could not be read, unless `verify` has loaded them."""
    if context.environment is None or context.installed is None:
        return []
    contents = context.environment.contents
    unjudged = [Unjudged("record", package=package.name, detail=package.reason) for package in contents.unexamined]
    accounted_for = {package.name for package in contents.unexamined}
    accounted_for.update(package.name for package in contents.damaged if package.loses_library)
    compiled = [contents.torch] if contents.torch else []
    # No add-on can be judged against a torch that is not known to load.
    if contents.torch is None or contents.torch.verdict == "loads":
        compiled += contents.add_ons
    for package in compiled:
        if package.verdict == "unknown" and package.name not in accounted_for:
            unjudged.append(Unjudged("binaries", package=package.name, detail=package.why_unknown))
    return [entry for entry in unjudged if not _was_tested(entry, context.verification)]


def _was_tested(entry: Unjudged, verification: Verification | None) -> bool:
    if verification is None or entry.package is None:
        return False
    if entry.package == "torch" or entry.reason == "record":
        return verification.passed
    result = verification.add_on(entry.package)
    return result is not None and result.verdict != "unknown"


def unjudged_in_machine(context: CheckContext) -> list[Unjudged]:
    """Return what is unknown of the GPU or its driver, unless a run of `verify` on the GPU has settled that."""
    target, verification = context.target, context.verification
    if verification and verification.proves_device and backend_named(verification.device) is not CPU:
        return []
    if gpus_are_unknown(target):
        return [Unjudged("gpu")]
    if backend := required_backend(target):
        # A Jetson's builds are judged by its JetPack, which holds the driver.
        goes_by_driver = backend is CUDA and not target.jetson
        return [Unjudged("driver")] if goes_by_driver and target.driver.state == "unknown" else []
    if unjudged_backends(target) and not target.gpus_hidden:
        return [Unjudged("gpu")]
    return []
