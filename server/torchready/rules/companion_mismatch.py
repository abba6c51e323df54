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
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import dotted
from torchready.model.variant import cuda_version
from torchready.resolve.failures import Failure
from torchready.resolve.stack import Member
from torchready.rules.context import RouteScene, Scene
from torchready.rules.messages import about, subject
from torchready.rules.recommendation import way_out
from torchready.rules.unmet_dependency import unmet_need

NAME = "companion-mismatch"


def check(scene: Scene, *, variants: bool = True) -> Iterator[Finding]:
    """With `variants` false only releases are compared, because torch's own variant must change anyway."""
    if isinstance(scene, RouteScene) and (failure := scene.prediction.failure) and failure.kind == "conflict":
        if unmet := scene.prediction.unmet:
            fact = f"{unmet_need(unmet, scene)}, so {scene.route.tool} will refuse the install."
            yield about(scene, NAME, "error", fact, f"Use {unmet.dependency}, or leave it to torch.")
        else:
            name = failure.want.name
            yield about(scene, NAME, "error", _conflict(scene, failure), _advice(scene, name), name)
    if scene.stack is None or not scene.stack.torch.official:
        return
    torch = scene.stack.torch
    for name, member in scene.stack.members.items():
        if name != "torch" and member.official:
            fault = _release_fault(scene, member, torch) or (variants and _variant_fault(scene, member, torch))
            if fault:
                yield about(scene, NAME, fault[0], f"{subject(scene, name)} {fault[1]}.", _advice(scene, name), name)


def companions_agree(scene: Scene) -> bool:
    """By their releases alone."""
    members = scene.stack.members if scene.stack else {}
    pairings = (
        scene.matrix.companions.pairing(name, one.release, scene.target.platform) for name, one in members.items()
    )
    return all(pairing.fits(members["torch"].release) for pairing in pairings if pairing)


def _needs(works_with: str) -> str:
    return (
        f"torch {works_with.removeprefix('==').replace('.*', '').replace('>=', '')}{' or later' * ('>=' in works_with)}"
    )


def _conflict(scene: RouteScene, failure: Failure) -> str:
    clauses = []
    for build in failure.builds:
        pairing = scene.matrix.companions.pairing(build.package, build.release, scene.target.platform)
        clauses.append(f"{build.package} {build.release} needs {_needs(pairing.works_with if pairing else '')}")
    if len(clauses) == 1:
        torch = scene.wants["torch"]
        clauses.append(f"the file asks for {torch if torch.specifier else 'another'}")
    return f"{clauses[0]}, and {clauses[1]}, so {scene.route.tool} will refuse the install."


def _release_fault(scene: Scene, member: Member, torch: Member) -> tuple[Severity, str] | None:
    companions, want = scene.matrix.companions, scene.wants.get(member.name)
    pairing = companions.pairing(member.name, member.release, scene.target.platform)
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
    fell_back = isinstance(scene, RouteScene) and want and not want.specifier and member.name in scene.matrix.tracked
    if fell_back and member.variant == "any" and not pairing.works_with and scene.solution and not scene.solution.moves:
        return "warning", f"is years older than {torch}, and is all that the sources have for it on this Python"
    return None


def _variant_fault(scene: Scene, member: Member, torch: Member) -> tuple[Severity, str] | None:
    pairing = scene.matrix.companions.pairing(member.name, member.release, scene.target.platform)
    if pairing is None or member.accelerator is None or torch.accelerator is None:
        return None
    own, needed = cuda_version(member.variant), cuda_version(torch.variant)
    if pairing.cuda_match is None:
        differs = member.label and member.name not in scene.matrix.tracked and own and needed and own[0] != needed[0]
        return (
            ("warning", f"is built for another CUDA than {torch}, so its compiled parts may fail to load")
            if differs
            else None
        )
    if own and needed:
        parts = 2 if pairing.cuda_match == "minor" else 1
        fact = f"is built for CUDA {dotted(own)} and torch for {dotted(needed)}, so importing it will fail"
        return ("error", fact) if own[:parts] != needed[:parts] else None
    if member.accelerator == torch.accelerator:
        return None
    if member.accelerator != "cpu":
        return "error", f"needs GPU libraries that {torch} does not bring, so its compiled parts will fail to load"
    # torchaudio's GPU code is rarely used, whereas most detection models need torchvision's.
    matters = member.name == "torchvision" and scene.target.gpus != ()
    return "warning" if matters else "info", f"is CPU-only beside {torch}, so its own operators will fail on the GPU"


def _advice(scene: Scene, name: str) -> str:
    solution = scene.solution
    build = solution.builds.get(name) if solution else None
    keeps_torch = solution and satisfies(solution.torch.release, scene.wish.wants["torch"].public_specifier)
    own = scene.stack.members.get(name) if scene.stack else None
    stays = own and build and own.release == build.release and build.variant in (own.variant, "any")
    stays = stays or (own is None and build and name in scene.wants and scene.wants[name].exact == build.release)
    if solution is None or build is None or not keeps_torch or stays:
        return way_out(scene)
    wanted = f"{name} {build.release if solution.on_pypi else build.full_version}"
    if isinstance(scene, RouteScene):
        return f"Use {wanted}, which belongs to torch {solution.torch.release}."
    return f"Run `torchready install` to get {wanted}."
