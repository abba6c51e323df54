"""The wheels that a route's installer picks on a machine."""

from collections.abc import Mapping

from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.project.route import Route
from torchready.resolve.candidates import Candidate, CandidateFinder, finder_for
from torchready.resolve.dependencies import Unmet, unmet_dependencies
from torchready.resolve.failures import (
    PRECEDENCE,
    ResolutionFailure,
    Unpredictable,
    doubt,
    explain,
    lesser_companion_failure,
)
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement, active_lines, merge_requirements, overridden_away
from torchready.resolve.sources import Sources, sources_of


def predict(route: Route, target: Target, matrix: Matrix) -> Prediction:
    asked = _asked(route, target, matrix)
    requirements = asked.requirements
    if route.installer in ("conda", "pixi", "image"):
        from torchready.resolve.conda import predict_conda, predict_image

        if route.installer == "image" and any(line.name == "torch" for line in asked.lines):
            return predict_image(asked, route, target, matrix)
        return predict_conda(asked, route, target, matrix) if requirements else asked
    if (
        route.root.prefers_oldest
        and requirements
        and not (requirements["torch"].exact or requirements["torch"].url or route.locked)
    ):
        return asked._replace(
            unknown=Unpredictable(requirements["torch"], "uv is told to take the lowest versions that it may")
        )
    earlier = predict(route.before, target, matrix) if route.before else None
    if earlier and route.root.replaces != "all" and (earlier.failure or earlier.unknown or earlier.is_cpu_only):
        torch = requirements.get("torch")
        if not (torch and torch.label):
            # Whatever is there may well satisfy the pins.
            reason = earlier.unknown.reason if earlier.unknown else "it depends on what the earlier install leaves"
            return asked._replace(
                unknown=Unpredictable(torch or MergedRequirement("torch"), reason), inherited=frozenset(["torch"])
            )
    present = earlier.selected if earlier else {}
    kept = {} if route.root.replaces == "all" else present

    def resolve(what: Prediction, settled: Mapping[str, MergedRequirement], on: Target) -> Prediction:
        return _resolved(what, settled, kept if on is target else {}, route, on, matrix)

    if requirements and route.root.locks:
        from torchready.resolve.universal import lock_failure, universal_requirements

        found = resolve(asked, universal_requirements(asked, route, target, matrix, resolve), target)
        failure = found.failure or (lock_failure(asked, route, target, matrix, resolve) if found.selected else None)
        found = asked._replace(failure=failure, unmet=found.unmet if found.failure else None) if failure else found
    elif requirements and route.locked:
        from torchready.resolve.lockfiles import locked_requirements

        found = resolve(
            asked, {**requirements, **locked_requirements(requirements, route.locked, asked.sources, target)}, target
        )
    else:
        found = resolve(asked, requirements, target) if requirements else asked
    if found.failure or (found.unknown and not found.selected):
        return found
    selected = {**present, **found.selected}
    return found._replace(
        selected=selected, inherited=frozenset(name for name in present if selected[name] is present[name])
    )


def _asked(route: Route, target: Target, matrix: Matrix) -> Prediction:
    lines, sources = active_lines(route.lines, target), sources_of(route, target, matrix)
    pulled = {}
    if route.locked:
        from torchready.resolve.lockfiles import pulled_by_lock

        pulled = pulled_by_lock(lines, route.locked, matrix)
    requirements = merge_requirements(lines, matrix, pulled, follows_dependencies=route.root.with_dependencies)
    dropped = overridden_away(route.lines, target)
    requirements = {
        name: _with_named_wheel(requirement, sources)
        for name, requirement in requirements.items()
        if not dropped & {name, "torch"}
    }
    newest = matrix.packages.newest_torch_on(route.root.published_before) if route.root.published_before else None
    if newest and (torch := requirements.get("torch")) and not (torch.exact or torch.url):
        requirements["torch"] = torch._replace(specifier=f"{torch.specifier},<={newest}".lstrip(","))
    return Prediction(lines, requirements, sources)


def _with_named_wheel(requirement: MergedRequirement, sources: Sources) -> MergedRequirement:
    """A uv source may be a wheel, a folder or a repository in place of an index."""
    bound = sources.bound.get(requirement.name)
    if bound is None or bound.option is None or bound.kind != "files" or not requirement.lines:
        return requirement
    return requirement._replace(
        lines=(requirement.lines[0]._replace(url=bound.option.value, syntax="fixed"), *requirement.lines[1:])
    )


def _resolved(
    asked: Prediction,
    requirements: Mapping[str, MergedRequirement],
    present: Mapping[str, Candidate],
    route: Route,
    target: Target,
    matrix: Matrix,
) -> Prediction:
    def keeps(requirement: MergedRequirement) -> bool:
        """Whether the installer is content with what is there, if that satisfies the pins."""
        root = route.root
        return root.replaces == "unsatisfied" or (requirement.via is not None and not root.upgrades_dependencies)

    finder = {
        name: finder_for(requirement, asked.sources, target, matrix).prefer_installed(
            present.get(name), first=keeps(requirement)
        )
        for name, requirement in requirements.items()
    }
    verdicts = {name: _verdict(one, requirements["torch"]) for name, one in finder.items()}
    if failures := [verdict for verdict in verdicts.values() if isinstance(verdict, ResolutionFailure)]:
        return asked._replace(failure=min(failures, key=lambda failure: PRECEDENCE.index(failure.kind)))
    unknown = next((verdict for verdict in verdicts.values() if isinstance(verdict, Unpredictable)), None)
    torch = finder.pop("torch")
    if unknown and (verdicts["torch"] or not (torch.requirement.exact or torch.requirement.url)):
        return asked._replace(unknown=unknown)
    companions = [one for name, one in finder.items() if verdicts[name] is None and _is_predictable(one)]
    # pip settles pinned packages first, then bounded ones, then the rest in the order of the file.
    companions.sort(
        key=lambda one: (not one.requirement.exact, "<" not in one.requirement.specifier, not one.requirement.specifier)
    )
    selected = _choose(torch, torch.releases, companions)
    if selected is None:
        return asked._replace(failure=_conflict(torch, companions))

    def unmet(build: Build) -> list[Unmet]:
        is_there = "torch" in present and build == present["torch"].build
        if is_there or not route.root.with_dependencies:
            return []
        return unmet_dependencies(build, route.lines, asked.sources, target, matrix)

    if first := next(iter(unmet(selected["torch"].build)), None):
        asked = asked._replace(unmet=first)
        rest = torch.without(unmet).prefer_installed(present.get("torch"), first=keeps(torch.requirement))
        selected = _choose(rest, rest.releases, companions)
        if selected is None:
            return asked._replace(
                failure=ResolutionFailure("conflict" if first.clash else "missing-index", torch.requirement)
            )
    # With no GPU either of the two will do.
    if route.installer == "pip" and target.gpus and (twin := torch.twin_of(selected["torch"])):
        places = " and ".join(candidate.source.name for candidate in (selected["torch"], twin) if candidate.source)
        reason = f"{places} have different builds of one version, and which is taken depends on pip's version"
        return asked._replace(unknown=Unpredictable(torch.requirement, reason))
    return asked._replace(selected={name: selected[name] for name in requirements if name in selected}, unknown=unknown)


def _verdict(finder: CandidateFinder, torch: MergedRequirement) -> ResolutionFailure | Unpredictable | None:
    requirement, sources = finder.requirement, finder.sources
    if not finder.is_tracked:
        needs_index = requirement.label and not any(source.kind != "pypi" for source in sources.all)
        return ResolutionFailure("missing-index", requirement) if needs_index else lesser_companion_failure(finder)
    if finder.keeps_what_is_there:
        return None
    verdict = doubt(finder) or explain(finder)
    # A companion's release comes out with its torch, so one for a torch that is fully known would be known too.
    torch_is_known = torch.exact and version(torch.exact) <= finder.matrix.complete_through("torch")
    if (
        isinstance(verdict, Unpredictable)
        and verdict.newer_than_matrix
        and requirement.name != "torch"
        and torch_is_known
    ):
        return ResolutionFailure("no-such-build", requirement, certain=False)
    return verdict


def _is_predictable(finder: CandidateFinder) -> bool:
    if finder.is_tracked:
        return True
    from_elsewhere = (
        finder.requirement.url or finder.sources.unknown or not (finder.sources.has_pypi or finder.requirement.exact)
    )
    return not from_elsewhere and any(finder.candidates())


def _choose(
    torch: CandidateFinder, allowed: list[str], companions: list[CandidateFinder], paired: bool = False
) -> dict[str, Candidate] | None:
    """Each companion's newest release that leaves some torch in `allowed`, then the newest torch that is left."""
    if not companions:
        chosen = next(filter(None, map(torch.best, allowed)), None)
        return {"torch": chosen} if chosen else None
    first, *others = companions
    pins_companions = [one.requirement.name in torch.matrix.packages.pin_companions for one in companions]
    paired = paired or any(pins_companions)
    for release in first.releases:
        pairing, chosen = first.pairing(release), first.best(release)
        if chosen is None:
            continue
        needs = "" if pairing is None or chosen.build.from_source else pairing.requires or ""
        if pairing and paired and first.is_tracked:
            needs = pairing.works_with
        needs = "" if any(line.override for line in torch.requirement.lines) else needs
        left = [candidate for candidate in allowed if satisfies(candidate, needs)] if needs else allowed
        if any(map(torch.best, left)) and (rest := _choose(torch, left, others, paired)):
            return {**rest, first.requirement.name: chosen}
        if left == allowed:
            # No older release could leave more.
            break
    return None


def _conflict(torch: CandidateFinder, companions: list[CandidateFinder]) -> ResolutionFailure:
    alone = [one for one in companions if _choose(torch, torch.releases, [one]) is None]
    if not alone:
        clashing = next(n for n in range(len(companions)) if not _choose(torch, torch.releases, companions[: n + 1]))
        newest = [next(one.candidates()).build for one in companions[: clashing + 1]]
        return ResolutionFailure("conflict", companions[clashing].requirement, (newest[-1], newest[0]))
    build = next(alone[0].candidates()).build
    pairing = alone[0].pairing(build.release)
    needed = torch.requirement._replace(
        specifier=",".join(filter(None, (torch.requirement.specifier, pairing and pairing.requires)))
    )
    narrowed = CandidateFinder(needed, torch.sources, torch.target, torch.matrix)
    # The two agree on a release, so the fault is that this torch cannot be had.
    if narrowed.releases and not needed.url and isinstance(cause := explain(narrowed), ResolutionFailure):
        return cause
    return ResolutionFailure("conflict", alone[0].requirement, (build,))
