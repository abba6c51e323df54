"""What a finished fix says: what it does and whom it costs something, and a title that fits an editor's menu."""

from collections.abc import Iterator, Sequence

from torchready.backends.base import Backend, LostSupport
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.foreign_builds import exposures
from torchready.fixes.regression import PlatformOutcome, RegressionCheck
from torchready.fixes.relock import outdated_locks
from torchready.fixes.sources.addresses import needs_own_index
from torchready.fixes.sources.base import FOR_ALL_PACKAGES
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.values import satisfies
from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.resolve.context import CheckContext
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import build_name, listed

_LONGEST_TITLE = 80


def worded_fix(
    start: Draft,
    step: DraftEdit,
    other_machines: Sequence[CheckContext],
    *,
    changes_version: bool,
    is_about_build: bool,
    as_index: bool,
) -> Fix:
    """Return the fix for a series of edits. What a menu has no room for is left to its description.

    `as_index` is for the second fix of a pair, which writes --extra-index-url where the first writes -f.
    """
    text = ". ".join([step.title, *_consequences(start, step, other_machines)])
    end, edits = step.draft.with_context(start.context), step.draft.edits()
    is_second = as_index and _adds_option("--extra-index-url", start, edits)
    # A pair is shortened together, so that its titles differ in one place.
    may_be_paired = is_about_build and (is_second or adds_find_links(start, edits))
    is_long = len(text if is_about_build else step.title) > _LONGEST_TITLE
    is_shortened = may_be_paired or is_long or _is_about_a_vendor(start, end)
    title = _short_title(start, end, changes_version, FOR_ALL_PACKAGES if is_second else "") if is_shortened else None
    if title is None:
        title = text if len(text) <= _LONGEST_TITLE else step.title
    return Fix(title, edits, changes_version, description="" if title == text else text)


def adds_find_links(start: Draft, edits: Sequence[Edit]) -> bool:
    return _adds_option("-f ", start, edits)


def _adds_option(flag: str, start: Draft, edits: Sequence[Edit]) -> bool:
    return any(edit.text.count(flag) > start.text(edit.span).count(flag) for edit in edits)


def _is_about_a_vendor(start: Draft, end: Draft) -> bool:
    return _has_vendors_torch(start) or _has_vendors_torch(end)


def _has_vendors_torch(draft: Draft) -> bool:
    torch = draft.install.prediction.selected.get("torch")
    return torch is not None and needs_own_index(torch.build)


def _short_title(start: Draft, end: Draft, changes_version: bool, how: str) -> str | None:
    """Return words such as "Move to torch 2.11.0+rocm7.14.0 from AMD's index (drops NVIDIA on Linux)".

    Return None unless the fix takes another build.
    """
    before, after = start.install, end.install
    old = {name: candidate.build for name, candidate in before.prediction.selected.items()}
    builds = (candidate.build for candidate in after.prediction.selected.values())
    changed = [build for build in builds if build.package not in old or old[build.package].identity != build.identity]
    if not changed:
        return None
    build = min(changed, key=lambda build: (not _moves(before, build), build.package != "torch"))
    what = f"{build.package} {build.full_version}" if build.is_vendors else build_name(build)
    notes = []
    if _moves(before, build):
        title = f"Move to {what}"
    elif changes_version and _is_narrowed(before, after, build.package):
        title = f"Pin {what}" if after.requirements[build.package].exact else f"Go no higher than {what}"
    else:
        title = f"Use {what}"
        notes += ["changes other versions"] if changes_version else []
    title += f" from {_index_of(build, after)}{how}"
    notes += _short_losses(PlatformOutcome(before, after))
    return f"{title} ({'; '.join(notes)})" if notes else title


def _short_losses(outcome: PlatformOutcome) -> list[str]:
    if dropped := _dropped_backend(outcome):
        return [f"drops {dropped.vendor} on {outcome.before.target.platform_name}"]
    lost = _lost_support(outcome)
    if lost and lost.devices:
        return ["drops some other GPUs"]
    return ["drops older drivers"] if lost and lost.driver else []


def _is_narrowed(before: PredictedInstall, after: PredictedInstall, name: str) -> bool:
    old, new = before.requirements.get(name), after.requirements.get(name)
    return new is not None and (old is None or old.public_specifier != new.public_specifier)


def _moves(before: PredictedInstall, build: Build) -> bool:
    if old := before.prediction.selected.get(build.package):
        return old.build.release != build.release
    requirement = before.requirements.get(build.package)
    return requirement is not None and not satisfies(build.release, requirement.public_specifier)


def _index_of(build: Build, install: PredictedInstall) -> str:
    if build.is_vendors:
        return install.matrix.indexes.name_of(build)
    return "PyPI" if PYPI in build.where and not build.label else "PyTorch's index"


def _dropped_backend(outcome: PlatformOutcome) -> Backend | None:
    """Return the backend whose GPUs on this platform get no build any more. A Jetson has a marker, and drops none."""
    old, new = outcome.before.torch, outcome.after.torch
    if old is None or new is None or outcome.before.target.jetson or _turns_to_its_own_vendor(outcome):
        return None
    return old.backend if old.backend.vendor and new.backend is not old.backend else None


def _turns_to_its_own_vendor(outcome: PlatformOutcome) -> bool:
    """Tell whether a file such as `requirements-rocm.txt`, which no other vendor's users take, now gets its build."""
    old, new = outcome.before.torch, outcome.after.torch
    if old is None or new is None or new.backend is old.backend:
        return False
    return outcome.before.route.intended_for.accelerator == new.backend.name


def _consequences(start: Draft, step: DraftEdit, other_machines: Sequence[CheckContext]) -> list[str]:
    """Return the sentences that a fix must add: a release that moves, hardware that is lost, a lock to renew."""
    sentences = []
    old, new = start.install.stack, step.draft.install.stack
    if old and new and old.torch.release != new.torch.release and not step.changes_version:
        sentences.append(f"This installs torch {new.torch.release} in place of {old.torch.release}")
    for context in (start.context, *other_machines):
        sentences += _losses(
            PlatformOutcome(start.with_context(context).install, step.draft.with_context(context).install)
        )
    if _drops_triton(start, step.draft):
        sentences.append("PyPI's triton is left out, as the new build brings its own")
    exposed = exposures(step.draft, RegressionCheck(start, (), keep_releases=False))
    if platforms := listed(exposure.install.target.platform_name for exposure in exposed):
        sentences.append(
            f"An index holds on every platform, so the lines for {platforms} keep out the builds that are for "
            "other GPUs. Change them too when you change torch"
        )
    if _lists_more_than_pip_finds(start, step.draft):
        sentences.append("pip cannot install the dependencies that this lists, as it does not read the sources")
    sentences += [f"Then run `{lock.command}`" for lock in outdated_locks(start.project, step.draft.originals)]
    return list(dict.fromkeys(sentences))


def _losses(outcome: PlatformOutcome) -> Iterator[str]:
    """Say what the other machines of one machine's platform lose."""
    platform, lost = outcome.before.target.platform_name, _lost_support(outcome)
    if lost is None:
        return
    if dropped := _dropped_backend(outcome):
        yield (
            f"No marker tells GPUs apart, so everyone on {platform} then gets this build, which cannot use "
            f"{dropped.vendor}'s GPUs. If a teammate has one, give each vendor a file or an extra of its own"
        )
    elif lost.devices or lost.driver:
        yield f"On {platform} the new build does not run on {_describe_loss(lost)}"


def _lost_support(outcome: PlatformOutcome) -> LostSupport | None:
    """Return None where no other machine of the platform can lose anything."""
    before, after = outcome
    if before.stack is None or after.stack is None or before.target.jetson:
        # The regression check has seen to it that the other machines of a Jetson's platform keep their build.
        return None
    if _turns_to_its_own_vendor(outcome):
        return None
    return before.stack.torch.backend.lost_support(before.stack.build, after.stack.build, before.target, before.matrix)


def _drops_triton(start: Draft, end: Draft) -> bool:
    had, has = (any(line.name == "triton" for line in draft.install.prediction.lines) for draft in (start, end))
    return had and not has and _has_vendors_torch(end) and not _has_vendors_torch(start)


def _lists_more_than_pip_finds(start: Draft, end: Draft) -> bool:
    """Tell whether a project that pip may install has gained a dependency that only its index has."""
    torch, listed_before = end.install.prediction.selected.get("torch"), {line.name for line in start.route.lines}
    new_lines = [line for line in end.route.lines if line.name not in listed_before and line.syntax == "array"]
    if torch is None or not any(line.published or not start.route.root.locks for line in new_lines):
        return False
    needs = end.matrix.packages.dependencies_of(torch.build, end.install.target.platform, None)
    return start.route.role == "manifest" and any(dependency.index_only for dependency in needs)


def _describe_loss(lost: LostSupport) -> str:
    """Return words such as "Maxwell (sm_50, sm_52) or Pascal (sm_61) GPUs, nor on drivers older than 525.60.13"."""
    architectures: dict[str, list[str]] = {}
    for device in lost.devices:
        architectures.setdefault(device.name, []).append(str(device.architecture))
    parts = []
    if architectures:
        generations = [f"{name} ({', '.join(codes)})" for name, codes in architectures.items()]
        parts.append(f"{listed(generations, 'or')} GPUs")
    if lost.driver:
        parts.append(f"drivers older than {lost.driver}")
    return ", nor on ".join(parts)
