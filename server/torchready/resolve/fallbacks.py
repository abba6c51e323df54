"""Finds the packages that an installer takes far back, to a release that only seems to suit a new torch.

An old release beside an old torch is no such thing: accelerate 1.0 is right for torch 1.13, whose successors need a
newer one. But whisperx 3.4 admits torch 2.16 only because it dates from before whisperx capped torch at 2.8.
"""

from collections.abc import Iterator
from itertools import takewhile

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, series, version
from torchready.resolve.backtracking import Choices, Search
from torchready.resolve.demands import may_overlap
from torchready.resolve.offers import Offer, specifiers_of
from torchready.resolve.others import Demand, FallBack
from torchready.resolve.requirements import exact_version

_MANY_RELEASES = 5
_LAST_MINOR = 999


def find_fallbacks(search: Search, choices: Choices, matrix: Matrix) -> Iterator[FallBack]:
    """Yield the fall-backs of the packages that the project names."""
    for name in choices.chosen:
        # The rule on companions judges torchvision and torchaudio by their builds.
        if choices.cause(name).path or matrix.packages[name].has_index_builds:
            continue
        if fallback := _fallback_of(name, search, choices, matrix):
            yield fallback


def _fallback_of(name: str, search: Search, choices: Choices, matrix: Matrix) -> FallBack | None:
    taken = choices.chosen[name]
    offers = takewhile(lambda offer: offer.release != taken.release, search.offers_for(name, choices.demands[name]))
    passed_over = [offer for offer in offers if _is_newer(offer, taken)]
    if not passed_over or not _is_far_back(taken, passed_over):
        return None
    own = search.demands_by(name, taken, choices)
    if any(_caps(demand, choices) for demand in own if demand.name == "torch"):
        return None
    requires_torch = any(demand.name == "torch" for demand in own)
    for offer in passed_over:
        demands = search.demands_by(name, offer, choices)
        cap = _cap_in_the_way(demands, choices, matrix)
        if cap is None and not requires_torch:
            cap = _unmet_pin(demands, choices)
        if cap:
            others = [other for other in choices.demands[cap.name] if other.by != name]
            against = () if search.can_meet(cap.name, [*others, cap]) else search.opposing(cap, others)
            return FallBack(name, str(offer.release), cap, str(passed_over[-1].release), against)
    return None


def _cap_in_the_way(demands: list[Demand], choices: Choices, matrix: Matrix) -> Demand | None:
    """Return a release's cap that torch or a companion exceeds, unless the release needs a newer torch anyway."""
    torch = choices.chosen["torch"].release if "torch" in choices.chosen else None
    on_torch = [demand for demand in demands if demand.name == "torch"]
    if torch and not may_overlap((*specifiers_of(on_torch), f"<={torch}")):
        return None
    return next((one for one in demands if one.name in matrix.family and _is_too_new_for(one, choices)), None)


def _unmet_pin(demands: list[Demand], choices: Choices) -> Demand | None:
    """Return a pin on another torch. The release before it may only seem to fit, as sglang 0.5.2 requires no torch."""
    for demand in demands:
        torch = _chosen_release(demand, choices) if demand.name == "torch" else None
        if torch and exact_version(demand.specifier) and not satisfies(torch, demand.specifier):
            return demand
    return None


def _is_newer(offer: Offer, taken: Offer) -> bool:
    if taken.is_before_data:
        return True
    return bool(offer.release and taken.release and version(offer.release) > version(taken.release))


def _is_far_back(taken: Offer, passed_over: list[Offer]) -> bool:
    if taken.is_before_data:
        return True
    newest, old = version(str(passed_over[0].release)), version(str(taken.release))
    return series(newest) != series(old) or len(passed_over) >= _MANY_RELEASES


def _chosen_release(demand: Demand, choices: Choices) -> str | None:
    offer = choices.chosen.get(demand.name)
    return offer.release if offer else None


def _is_too_new_for(demand: Demand, choices: Choices) -> bool:
    release = _chosen_release(demand, choices)
    return release is not None and not may_overlap((*specifiers_of([demand]), f">={release}"))


def _caps(demand: Demand, choices: Choices) -> bool:
    """Tell whether a demand names the last series that was tested, as `<2.9` does and `<3` does not."""
    release = _chosen_release(demand, choices)
    if release is None:
        return False
    return not may_overlap((*specifiers_of([demand]), f">={version(release).major}.{_LAST_MINOR}"))
