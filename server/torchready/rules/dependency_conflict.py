"""Another package's requirement on torch, torchvision or the like cannot be met, or silently forces an old version.

Packages such as whisperx, vllm, sglang and unsloth name the torch that they need. Where no version that the file allows
accepts that torch, the installer refuses the install. The same goes for what they require of triton, and of each other.

```
torch==2.9.1
pyannote.audio==4.0.2    # requires torch==2.8.0
```

A package that is not pinned does not fail. The installer falls back to an old version of it that did not yet limit
torch, and that was never tried with so new a torch. That is a warning. An old release beside an old torch is not
reported.

```
torch==2.16.0
whisperx                 # its newest releases require torch~=2.8.0
```

The fix moves torch or the package to the nearest releases that agree. An installed package beside a torch that its
metadata forbids is not reported, since people install it so on purpose, with `--no-deps`.
"""

from collections.abc import Iterator

from torchready.matrix.values import is_doubtful
from torchready.model.finding import Finding, FindingData, Severity
from torchready.model.requirement import RequirementLine
from torchready.resolve.others import Demand, DemandClash, FallBack
from torchready.resolve.requirements import exact_version
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import listed
from torchready.rules.recommendation import recommendation

NAME = "dependency-conflict"


def check(context: RuleContext) -> Iterator[Finding]:
    if not isinstance(context, PredictedInstall):
        return
    for clash in _one_for_each_line(context.prediction.clashes):
        yield _refusal(context, clash)
    for fallback in context.prediction.fallbacks:
        yield _silent_fallback(context, fallback)


def _one_for_each_line(clashes: tuple[DemandClash, ...]) -> list[DemandClash]:
    """Keep one clash of a package that pins both torch and torchaudio: the one on torch, which the other follows."""
    kept: dict[str, DemandClash] = {}
    for clash in sorted(clashes, key=lambda clash: clash.demand.name != "torch"):
        kept.setdefault(_blamed(clash).path[0], clash)
    return list(kept.values())


def _blamed(clash: DemandClash) -> Demand:
    """Return the side that a dependent has, where torch's own pin on triton is the other."""
    sides = [side for side in (clash.demand, *clash.against) if side.path]
    return next((side for side in sides if side.by != "torch"), clash.demand)


def _refusal(install: PredictedInstall, clash: DemandClash) -> Finding:
    blamed = _blamed(clash)
    sides = [blamed, *(side for side in (clash.demand, *clash.against) if side is not blamed)]
    clauses = [_describe(side) for side in sides]
    if len(sides) == 1:
        clauses.append("no such version exists")
    is_certain = not any(is_doubtful(side.evidence) for side in sides) and not install.prediction.sources.unknown
    outcome = "will refuse" if is_certain else "is likely to refuse"
    fact = f"{', and '.join(clauses)}, so {install.tool} {outcome} the install."
    if unpinned := [side.path[0] for side in sides if side.path and not _is_pinned(side.line)]:
        fact += f" No other version of {listed(dict.fromkeys(unpinned))} that the file allows works either."
    return _finding(install, "error" if is_certain else "warning", fact, blamed)


def _silent_fallback(install: PredictedInstall, fallback: FallBack) -> Finding:
    cap = fallback.cap
    if fallback.against:
        reason = " and ".join(map(_describe, fallback.against))
    else:
        reason = f"{install.tool} has already chosen a newer {cap.name}"
    fact = (
        f"{_describe(cap)}, and {reason}, so {install.tool} silently installs a version of {fallback.name} older than"
        f" {fallback.older_than}, which did not yet limit the version of {cap.name}."
    )
    return _finding(install, "warning", fact, cap)


def _describe(demand: Demand) -> str:
    if not demand.path:
        return f"the file asks for {demand}"
    package = f"{demand.by} {demand.release}" if demand.release else demand.by
    if len(demand.path) > 1:
        package += f", which {demand.path[0]} pulls in,"
    return f"{package} requires {demand}"


def _is_pinned(line: RequirementLine | None) -> bool:
    return line is not None and bool(line.url or exact_version(str(line.specifier)))


def _finding(install: PredictedInstall, severity: Severity, fact: str, demand: Demand) -> Finding:
    """Make a finding on the line that leads to a demand."""
    finding = install.finding(NAME, severity, fact, recommendation(install))
    span = demand.line.span if demand.line else finding.span
    return finding._replace(span=span, data=FindingData(package=demand.path[0]))
