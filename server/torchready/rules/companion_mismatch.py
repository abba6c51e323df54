"""A package that is built for one torch, such as torchvision, xformers or vllm, does not match this torch.

The others are torchaudio, torchtext, torchdata and torchcodec. Where such a package says which torch it needs, pip
refuses the install. Where it does not, as with torchaudio 2.11.0, torchtext 0.18 and torchcodec, pip installs it and
the import fails with an undefined symbol. One that is built for another CUDA version refuses to be imported, and a
CPU-only torchvision has no `nms` for the GPU. A pin on another triton than torch's own is refused too.

An installed package whose libraries all load is not reported for its + suffix, unless its own code refuses the import.
Its version still counts, since a library can load and misbehave. A GPU's vendor numbers and pairs its builds in its own
way, as AMD does torchvision 0.24.0 with torch 2.9.1. They accept any torch, so an unpinned one can be too new.

```
torch==2.4.0
torchvision==0.17.0
```

The fix keeps torch where it can, and moves the other package to the version and build that match it.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.backends.registry import may_require_backend, runtime_version
from torchready.matrix.builds import ANY_VARIANT, Build
from torchready.matrix.releases import PackageRelease
from torchready.matrix.values import is_doubtful, satisfies, version
from torchready.model.finding import Advice, Finding, FindingData, Severity
from torchready.model.numbers import dotted
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.stack import StackPackage
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import describe_unmet
from torchready.rules.recommendation import recommendation
from torchready.rules.symbols import describe_symbols

NAME = "companion-mismatch"

_PATCHES_IN_A_SERIES = 3


class _Mismatch(NamedTuple):
    severity: Severity
    predicate: str
    """The rest of a sentence whose subject is the companion."""


def check(context: RuleContext) -> Iterator[Finding]:
    if isinstance(context, PredictedInstall):
        yield from _check_conflict(context)
    if context.stack is None or not context.stack.torch.official:
        return
    torch = context.stack.torch
    for name, package in context.stack.packages.items():
        if name == "torch" or not package.official:
            continue
        if mismatch := _mismatch(context, package, torch):
            fact = f"{context.subject(name)} {mismatch.predicate}.{_evidence(context, name)}"
            finding = context.finding(NAME, mismatch.severity, fact, _advice(context, name), package=name)
            yield finding._replace(data=FindingData(package=name))


def companions_agree(context: RuleContext, among: Container[str] | None = None) -> bool:
    """Tell whether the release of each companion, or each one `among` some, goes with torch's, in any variant."""
    if context.stack is None:
        return True
    torch = context.stack.torch
    packages = [package for name, package in context.stack.packages.items() if among is None or name in among]
    return all(_goes_with(context, package, torch) for package in packages)


def _goes_with(context: RuleContext, package: StackPackage, torch: StackPackage) -> bool:
    release = _release_of(package, context)
    if release.works_with(torch.release):
        return True
    if not _may_be_vendors(context, torch):
        return False
    if _is_for_series(release, torch) or any(build.for_torch == torch.release for build in release.builds):
        return True
    # An unpinned line may get another release: a newer one than is listed, or an older one if this is only a guess.
    selected = context.prediction.selected.get(package.name) if context.prediction else None
    if selected is None or selected.requirement.specifier or selected.requirement.url:
        return False
    build = selected.build
    return build.is_vendors and (is_doubtful(build.evidence) or version(build.for_torch) < torch.version)


def _may_be_vendors(context: RuleContext, torch: StackPackage) -> bool:
    """Tell whether torch may be a GPU vendor's own build, by where it comes from or by its label."""
    indexes = context.matrix.indexes
    if context.prediction is None:
        return indexes.is_vendors_label(torch.label) or (bool(context.target.jetson) and not torch.label)
    if selected := context.prediction.selected.get("torch"):
        return selected.build.is_vendors
    sources = context.prediction.sources.for_package("torch").all
    addresses = [source.option.value for source in sources if source.option]
    return any(source.vendor for source in sources) or any(map(indexes.has_own_builds, addresses))


def _is_for_series(release: PackageRelease, torch: StackPackage) -> bool:
    series = f"{torch.version.major}.{torch.version.minor}"
    return any(release.works_with(f"{series}.{patch}") for patch in range(_PATCHES_IN_A_SERIES))


def _evidence(context: RuleContext, name: str) -> str:
    """Return a sentence on what the installed companion's libraries lack, or nothing."""
    failure = context.failure_of(name)
    if failure is None or not failure.missing_symbols or failure.provider != "torch":
        return ""
    return f" It needs {describe_symbols(failure)}, which this torch lacks."


def _release_of(package: StackPackage, context: RuleContext) -> PackageRelease:
    return context.matrix.release(package.name, package.release, context.target.platform)


def _check_conflict(install: PredictedInstall) -> Iterator[Finding]:
    """Report the requirements that the installer itself sees to contradict each other."""
    failure, unmet = install.prediction.failure, install.prediction.unmet
    if failure is None or failure.kind != "conflict" or not (failure.builds or unmet):
        return
    refusal = f"so {install.tool} will refuse the install"
    if unmet:
        fact = f"{describe_unmet(unmet, install)}, {refusal}."
        yield install.finding(NAME, "error", fact, f"Use {unmet.dependency}.")
    else:
        name = failure.requirement.name
        fact = f"{_describe_conflict(install, failure)}, {refusal}."
        yield install.finding(NAME, "error", fact, _advice(install, name), package=name)


def _describe_conflict(install: PredictedInstall, failure: ResolutionFailure) -> str:
    clauses = []
    for build in failure.builds:
        release = install.matrix.release(build.package, build.release, install.target.platform)
        clauses.append(f"{build.package} {build.release} needs {_needed_torch(release)}")
    if len(clauses) == 1:
        torch = install.requirements["torch"]
        clauses.append(f"the file asks for {torch if torch.specifier else 'another'}")
    return f"{clauses[0]}, and {clauses[1]}"


def _needed_torch(release: PackageRelease) -> str:
    """Word the torch that a release is built for: "torch 2.3" for ==2.3.*, and "torch 2.1 or later" for >=2.1."""
    specifier = release.built_against.torch
    name = "torch " + specifier.removeprefix("==").replace(".*", "").replace(">=", "")
    return f"{name} or later" if ">=" in specifier else name


def _mismatch(context: RuleContext, package: StackPackage, torch: StackPackage) -> _Mismatch | None:
    release = _release_of(package, context)
    if not release.is_paired:
        return None
    if not _goes_with(context, package, torch):
        is_guessed = context.prediction is not None and _may_be_vendors(context, torch)
        return _release_mismatch(release, torch, is_guessed=is_guessed and not _is_pinned(context, package, torch))
    if _is_ancient_fallback(context, package, release):
        return _Mismatch(
            "warning", f"is years older than {torch}, because no newer version is available for this Python"
        )
    if context.torch_is_wrong or package.accelerator is None or torch.accelerator is None:
        return None
    return _variant_mismatch(context, package, release, torch)


def _is_pinned(context: RuleContext, *packages: StackPackage) -> bool:
    requirements = (context.requirements.get(package.name) for package in packages)
    return all(requirement and requirement.is_pinned for requirement in requirements)


def _release_mismatch(release: PackageRelease, torch: StackPackage, *, is_guessed: bool) -> _Mismatch:
    built_for = f"is built for {_needed_torch(release)}, not {torch.release}"
    if is_guessed or _is_for_series(release, torch) or (release.evidence and is_doubtful(release.evidence)):
        return _Mismatch("warning", f"{built_for}, so its compiled parts may fail to load")
    return _Mismatch("error", f"{built_for}, so its compiled parts will fail to load")


def _is_ancient_fallback(context: RuleContext, package: StackPackage, release: PackageRelease) -> bool:
    """Tell whether an unpinned companion fell back to a release from before it had compiled code or pinned torch."""
    requirement = context.requirements.get(package.name)
    if context.prediction is None or requirement is None or requirement.specifier:
        return False
    if package.variant != ANY_VARIANT or release.built_against.torch:
        return False
    if not context.matrix.packages[package.name].has_index_builds:
        return False
    return context.solution is not None and not context.solution.moves


def _variant_mismatch(
    context: RuleContext, package: StackPackage, release: PackageRelease, torch: StackPackage
) -> _Mismatch | None:
    if runtime_version(package.variant) and runtime_version(torch.variant):
        return _runtime_mismatch(context, package, release, torch)
    if release.built_against.cuda_match is None or package.backend is torch.backend:
        return None
    if package.backend is not CPU:
        if context.load_verdict(package.name) == "loads":
            return None
        return _Mismatch(
            "error", f"needs GPU libraries that {torch} does not include, so its compiled parts will fail to load"
        )
    # torchaudio's GPU code is rarely used, whereas most detection models need torchvision's.
    matters = package.name == "torchvision" and may_require_backend(context.target)
    predicate = f"is CPU-only, unlike {torch}, so its own compiled functions will fail on the GPU"
    return _Mismatch("warning" if matters else "info", predicate)


def _runtime_mismatch(
    context: RuleContext, package: StackPackage, release: PackageRelease, torch: StackPackage
) -> _Mismatch | None:
    """Compare the CUDA versions of a companion and of torch."""
    runtime, torch_runtime = runtime_version(package.variant), runtime_version(torch.variant)
    majors_differ = runtime[0] != torch_runtime[0]
    must_match, title = release.built_against.cuda_match, package.backend.title
    if must_match is None:
        if context.load_verdict(package.name) == "loads":
            return None
        # It makes no test of its own, as xformers makes none, so only a label of another major is a sign.
        if majors_differ and package.label and not context.matrix.packages[package.name].has_index_builds:
            return _Mismatch(
                "warning", f"is built for another {title} version than {torch}, so its compiled parts may fail to load"
            )
        return None
    if majors_differ or (must_match == "minor" and runtime != torch_runtime):
        built_for = f"is built for {title} {dotted(runtime)} and torch for {title} {dotted(torch_runtime)}"
        return _Mismatch("error", f"{built_for}, so importing it will fail")
    return None


def _advice(context: RuleContext, name: str) -> Advice:
    """Name the companion's right build if changing that alone is enough. Otherwise recommend a whole set."""
    adviser = conda_adviser(context)
    if adviser and (advice := adviser.companion(name)):
        return advice
    solution = context.solution
    if solution is None or name not in solution.builds:
        return recommendation(context)
    build = solution.builds[name]
    keeps_torch = satisfies(solution.torch.release, context.solve_request.requirements["torch"].public_specifier)
    if context.torch and _may_be_vendors(context, context.torch):
        keeps_torch = keeps_torch and solution.torch.variant == context.torch.variant
    if not keeps_torch or _is_already_chosen(context, name, build):
        return recommendation(context)
    wanted = f"{name} {build.release if solution.on_pypi else build.full_version}"
    if context.environment:
        return Advice(f"Run `torchready install` to get {wanted}.", "install")
    return Advice(f"Use {wanted}, which matches torch {solution.torch.release}.")


def _is_already_chosen(context: RuleContext, name: str, build: Build) -> bool:
    if context.stack and name in context.stack.packages:
        package = context.stack.packages[name]
        return package.release == build.release and build.variant in (package.variant, ANY_VARIANT)
    return name in context.requirements and context.requirements[name].exact == build.release
