"""torchvision, torchaudio, torchtext, torchcodec or xformers does not fit torch's version or variant.

Each is compiled against one torch. Where it says so, pip refuses the install. Where it does not, as with torchaudio
2.11.0, torchtext 0.18 and torchcodec, pip installs it and the import fails with an undefined symbol. A companion
for another CUDA version refuses to be imported, and a CPU-only torchvision has no `nms` for the GPU. A pin
on another triton than torch's own is refused too.

```
torch==2.4.0
torchvision==0.17.0
```

The fix keeps torch where it can, and moves the companion to the release and variant that belong to it.
"""

from collections.abc import Iterator

from torchready.matrix.values import is_doubtful, satisfies
from torchready.model.finding import Advice, Finding, Severity
from torchready.model.numbers import dotted
from torchready.model.variant import cuda_version
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.stack import StackPackage
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import finding_on, subject
from torchready.rules.recommendation import recommendation
from torchready.rules.unmet_dependency import unmet_need

NAME = "companion-mismatch"


def check(context: RuleContext) -> Iterator[Finding]:
    variants = not context.torch_is_wrong
    if isinstance(context, PredictedInstall) and (failure := context.prediction.failure) and failure.kind == "conflict":
        if unmet := context.prediction.unmet:
            fact = f"{unmet_need(unmet, context)}, so {context.route.tool} will refuse the install."
            yield finding_on(context, NAME, "error", fact, f"Use {unmet.dependency}, or leave it to torch.")
        else:
            name = failure.requirement.name
            yield finding_on(context, NAME, "error", _conflict(context, failure), _advice(context, name), name)
    if context.stack is None or not context.stack.torch.official:
        return
    torch = context.stack.torch
    for name, package in context.stack.packages.items():
        if name != "torch" and package.official:
            fault = _release_fault(context, package, torch) or (variants and _variant_fault(context, package, torch))
            if fault:
                yield finding_on(
                    context, NAME, fault[0], f"{subject(context, name)} {fault[1]}.", _advice(context, name), name
                )


def companions_agree(context: RuleContext) -> bool:
    """By their releases alone."""
    packages = context.stack.packages if context.stack else {}
    pairings = (
        context.matrix.companions.pairing(name, one.release, context.target.platform) for name, one in packages.items()
    )
    return all(pairing.fits(packages["torch"].release) for pairing in pairings if pairing)


def _needs(works_with: str) -> str:
    return (
        f"torch {works_with.removeprefix('==').replace('.*', '').replace('>=', '')}{' or later' * ('>=' in works_with)}"
    )


def _conflict(context: PredictedInstall, failure: ResolutionFailure) -> str:
    clauses = []
    for build in failure.builds:
        pairing = context.matrix.companions.pairing(build.package, build.release, context.target.platform)
        clauses.append(f"{build.package} {build.release} needs {_needs(pairing.works_with if pairing else '')}")
    if len(clauses) == 1:
        torch = context.requirements["torch"]
        clauses.append(f"the file asks for {torch if torch.specifier else 'another'}")
    return f"{clauses[0]}, and {clauses[1]}, so {context.route.tool} will refuse the install."


def _release_fault(context: RuleContext, package: StackPackage, torch: StackPackage) -> tuple[Severity, str] | None:
    companions, requirement = context.matrix.companions, context.requirements.get(package.name)
    pairing = companions.pairing(package.name, package.release, context.target.platform)
    if pairing is None:
        return None
    if not pairing.fits(torch.release):
        same_series = any(
            satisfies(f"{torch.version.major}.{torch.version.minor}.{n}", pairing.works_with) for n in range(3)
        )
        fact = f"is built for {_needs(pairing.works_with)}, not {torch.release}"
        if same_series or is_doubtful(pairing.evidence):
            return "warning", f"{fact}, so its compiled parts may fail to load"
        return "error", f"{fact}, so its compiled parts will fail to load"
    fell_back = (
        isinstance(context, PredictedInstall)
        and requirement
        and not requirement.specifier
        and package.name in context.matrix.tracked
    )
    if (
        fell_back
        and package.variant == "any"
        and not pairing.works_with
        and context.solution
        and not context.solution.moves
    ):
        return "warning", f"is years older than {torch}, and is all that the sources have for it on this Python"
    return None


def _variant_fault(context: RuleContext, package: StackPackage, torch: StackPackage) -> tuple[Severity, str] | None:
    pairing = context.matrix.companions.pairing(package.name, package.release, context.target.platform)
    if pairing is None or package.accelerator is None or torch.accelerator is None:
        return None
    own, needed = cuda_version(package.variant), cuda_version(torch.variant)
    if pairing.cuda_match is None:
        differs = (
            package.label and package.name not in context.matrix.tracked and own and needed and own[0] != needed[0]
        )
        return (
            ("warning", f"is built for another CUDA than {torch}, so its compiled parts may fail to load")
            if differs
            else None
        )
    if own and needed:
        parts = 2 if pairing.cuda_match == "minor" else 1
        fact = f"is built for CUDA {dotted(own)} and torch for {dotted(needed)}, so importing it will fail"
        return ("error", fact) if own[:parts] != needed[:parts] else None
    if package.accelerator == torch.accelerator:
        return None
    if package.accelerator != "cpu":
        return "error", f"needs GPU libraries that {torch} does not bring, so its compiled parts will fail to load"
    # torchaudio's GPU code is rarely used, whereas most detection models need torchvision's.
    matters = package.name == "torchvision" and context.target.gpus != ()
    return "warning" if matters else "info", f"is CPU-only beside {torch}, so its own operators will fail on the GPU"


def _advice(context: RuleContext, name: str) -> str | Advice:
    solution = context.solution
    build = solution.builds.get(name) if solution else None
    keeps_torch = solution and satisfies(
        solution.torch.release, context.solve_request.requirements["torch"].public_specifier
    )
    own = context.stack.packages.get(name) if context.stack else None
    stays = own and build and own.release == build.release and build.variant in (own.variant, "any")
    stays = stays or (
        own is None and build and name in context.requirements and context.requirements[name].exact == build.release
    )
    if solution is None or build is None or not keeps_torch or stays:
        return recommendation(context)
    wanted = f"{name} {build.release if solution.on_pypi else build.full_version}"
    if isinstance(context, PredictedInstall):
        return f"Use {wanted}, which belongs to torch {solution.torch.release}."
    return Advice(f"Run `torchready install` to get {wanted}.", "install")
