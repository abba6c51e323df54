"""The wheels that a route's installer picks on a machine."""

from collections.abc import Mapping

from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.project.route import Route
from torchready.resolve.candidates import Offers, Pick, offers_for
from torchready.resolve.dependencies import Unmet, unmet_dependencies
from torchready.resolve.failures import PRECEDENCE, Failure, Unknown, doubt, explain, lesser_companion_failure
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import Want, active_pins, overridden_away, wants_of
from torchready.resolve.sources import Sources, sources_of
from torchready.resolve.target import Target


def predict(route: Route, target: Target, matrix: Matrix) -> Prediction:
    asked = _asked(route, target, matrix)
    wants = asked.wants
    if route.installer in ("conda", "pixi", "image"):
        from torchready.resolve.conda import predict_conda, predict_image

        if route.installer == "image" and any(pin.name == "torch" for pin in asked.pins):
            return predict_image(asked, route, target, matrix)
        return predict_conda(asked, route, target, matrix) if wants else asked
    if route.root.prefers_oldest and wants and not (wants["torch"].exact or wants["torch"].url or route.locked):
        return asked._replace(unknown=Unknown(wants["torch"], "uv is told to take the lowest versions that it may"))
    earlier = predict(route.before, target, matrix) if route.before else None
    if (
        earlier
        and route.root.replaces != "all"
        and (earlier.failure or earlier.unknown or earlier.cpu_because is not None)
    ):
        torch = wants.get("torch")
        if not (torch and torch.label):
            # Whatever is there may well satisfy the pins.
            reason = earlier.unknown.reason if earlier.unknown else "it depends on what the earlier install leaves"
            return asked._replace(unknown=Unknown(torch or Want("torch"), reason), inherited=frozenset(["torch"]))
    present = earlier.picks if earlier else {}
    kept = {} if route.root.replaces == "all" else present

    def resolve(what: Prediction, settled: Mapping[str, Want], on: Target) -> Prediction:
        return _resolved(what, settled, kept if on is target else {}, route, on, matrix)

    if wants and route.root.locks:
        from torchready.resolve.universal import lock_failure, settled_wants

        found = resolve(asked, settled_wants(asked, route, target, matrix, resolve), target)
        failure = found.failure or (lock_failure(asked, route, target, matrix, resolve) if found.picks else None)
        found = asked._replace(failure=failure, unmet=found.unmet if found.failure else None) if failure else found
    elif wants and route.locked:
        from torchready.resolve.lockfiles import locked_wants

        found = resolve(asked, {**wants, **locked_wants(wants, route.locked, asked.sources, target)}, target)
    else:
        found = resolve(asked, wants, target) if wants else asked
    if found.failure or (found.unknown and not found.picks):
        return found
    picks = {**present, **found.picks}
    return found._replace(picks=picks, inherited=frozenset(name for name in present if picks[name] is present[name]))


def _asked(route: Route, target: Target, matrix: Matrix) -> Prediction:
    pins, sources = active_pins(route.pins, target), sources_of(route, target, matrix)
    pulled = {}
    if route.locked:
        from torchready.resolve.lockfiles import pulled_by_lock

        pulled = pulled_by_lock(pins, route.locked, matrix)
    wants = wants_of(pins, matrix, pulled, follows_dependencies=route.root.with_dependencies)
    dropped = overridden_away(route.pins, target)
    wants = {name: _with_named_wheel(want, sources) for name, want in wants.items() if not dropped & {name, "torch"}}
    newest = matrix.packages.newest_torch_on(route.root.published_before) if route.root.published_before else None
    if newest and (torch := wants.get("torch")) and not (torch.exact or torch.url):
        wants["torch"] = torch._replace(specifier=f"{torch.specifier},<={newest}".lstrip(","))
    return Prediction(pins, wants, sources)


def _with_named_wheel(want: Want, sources: Sources) -> Want:
    """A uv source may be a wheel, a folder or a repository in place of an index."""
    bound = sources.bound.get(want.name)
    if bound is None or bound.option is None or bound.kind != "files" or not want.pins:
        return want
    return want._replace(pins=(want.pins[0]._replace(url=bound.option.value, syntax="fixed"), *want.pins[1:]))


def _resolved(
    asked: Prediction,
    wants: Mapping[str, Want],
    present: Mapping[str, Pick],
    route: Route,
    target: Target,
    matrix: Matrix,
) -> Prediction:
    def keeps(want: Want) -> bool:
        """Whether the installer is content with what is there, if that satisfies the pins."""
        root = route.root
        return root.replaces == "unsatisfied" or (want.via is not None and not root.upgrades_dependencies)

    offers = {
        name: offers_for(want, asked.sources, target, matrix).holding(present.get(name), first=keeps(want))
        for name, want in wants.items()
    }
    verdicts = {name: _verdict(one, wants["torch"]) for name, one in offers.items()}
    if failures := [verdict for verdict in verdicts.values() if isinstance(verdict, Failure)]:
        return asked._replace(failure=min(failures, key=lambda failure: PRECEDENCE.index(failure.kind)))
    unknown = next((verdict for verdict in verdicts.values() if isinstance(verdict, Unknown)), None)
    torch = offers.pop("torch")
    if unknown and (verdicts["torch"] or not (torch.want.exact or torch.want.url)):
        return asked._replace(unknown=unknown)
    companions = [one for name, one in offers.items() if verdicts[name] is None and _is_predictable(one)]
    # pip settles pinned packages first, then bounded ones, then the rest in the order of the file.
    companions.sort(key=lambda one: (not one.want.exact, "<" not in one.want.specifier, not one.want.specifier))
    picks = _choose(torch, torch.releases, companions)
    if picks is None:
        return asked._replace(failure=_conflict(torch, companions))

    def unmet(build: Build) -> list[Unmet]:
        is_there = "torch" in present and build == present["torch"].build
        if is_there or not route.root.with_dependencies:
            return []
        return unmet_dependencies(build, route.pins, asked.sources, target, matrix)

    if first := next(iter(unmet(picks["torch"].build)), None):
        asked = asked._replace(unmet=first)
        rest = torch.without(unmet).holding(present.get("torch"), first=keeps(torch.want))
        picks = _choose(rest, rest.releases, companions)
        if picks is None:
            return asked._replace(failure=Failure("conflict" if first.clash else "missing-index", torch.want))
    # With no GPU either of the two will do.
    if route.installer == "pip" and target.gpus and (twin := torch.twin_of(picks["torch"])):
        places = " and ".join(pick.source.name for pick in (picks["torch"], twin) if pick.source)
        reason = f"{places} have different builds of one version, and which is taken depends on pip's version"
        return asked._replace(unknown=Unknown(torch.want, reason))
    return asked._replace(picks={name: picks[name] for name in wants if name in picks}, unknown=unknown)


def _verdict(offers: Offers, torch: Want) -> Failure | Unknown | None:
    want, sources = offers.want, offers.sources
    if not offers.is_tracked:
        needs_index = want.label and not any(source.kind != "pypi" for source in sources.all)
        return Failure("missing-index", want) if needs_index else lesser_companion_failure(offers)
    if offers.keeps_what_is_there:
        return None
    verdict = doubt(offers) or explain(offers)
    # A companion's release comes out with its torch, so one for a torch that is fully known would be known too.
    torch_is_known = torch.exact and version(torch.exact) <= offers.matrix.complete_through("torch")
    if isinstance(verdict, Unknown) and verdict.newer_than_matrix and want.name != "torch" and torch_is_known:
        return Failure("no-such-build", want, certain=False)
    return verdict


def _is_predictable(offers: Offers) -> bool:
    if offers.is_tracked:
        return True
    from_elsewhere = offers.want.url or offers.sources.unknown or not (offers.sources.has_pypi or offers.want.exact)
    return not from_elsewhere and any(offers.picks())


def _choose(
    torch: Offers, allowed: list[str], companions: list[Offers], paired: bool = False
) -> dict[str, Pick] | None:
    """Each companion's newest release that leaves some torch in `allowed`, then the newest torch that is left."""
    if not companions:
        pick = next(filter(None, map(torch.best, allowed)), None)
        return {"torch": pick} if pick else None
    first, *others = companions
    pins_companions = [one.want.name in torch.matrix.packages.pin_companions for one in companions]
    paired = paired or any(pins_companions)
    for release in first.releases:
        pairing, pick = first.pairing(release), first.best(release)
        if pick is None:
            continue
        needs = "" if pairing is None or pick.build.from_source else pairing.requires or ""
        if pairing and paired and first.is_tracked:
            needs = pairing.works_with
        needs = "" if any(pin.override for pin in torch.want.pins) else needs
        left = [candidate for candidate in allowed if satisfies(candidate, needs)] if needs else allowed
        if any(map(torch.best, left)) and (rest := _choose(torch, left, others, paired)):
            return {**rest, first.want.name: pick}
        if left == allowed:
            # No older release could leave more.
            break
    return None


def _conflict(torch: Offers, companions: list[Offers]) -> Failure:
    alone = [one for one in companions if _choose(torch, torch.releases, [one]) is None]
    if not alone:
        clashing = next(n for n in range(len(companions)) if not _choose(torch, torch.releases, companions[: n + 1]))
        newest = [next(one.picks()).build for one in companions[: clashing + 1]]
        return Failure("conflict", companions[clashing].want, (newest[-1], newest[0]))
    build = next(alone[0].picks()).build
    pairing = alone[0].pairing(build.release)
    needed = torch.want._replace(specifier=",".join(filter(None, (torch.want.specifier, pairing and pairing.requires))))
    narrowed = Offers(needed, torch.sources, torch.target, torch.matrix)
    # The two agree on a release, so the fault is that this torch cannot be had.
    if narrowed.releases and not needed.url and isinstance(cause := explain(narrowed), Failure):
        return cause
    return Failure("conflict", alone[0].want, (build,))
