"""Turns a route's lines into what the search is asked, and the search's choices into packages."""

from collections.abc import Mapping, Sequence

from torchready.backends.target import Target
from torchready.installers import InstallerProfile
from torchready.model.requirement import RequirementLine
from torchready.resolve.backtracking import Choices, Wanted, is_capped
from torchready.resolve.offers import Offers, specifiers_of
from torchready.resolve.others import Demand, OtherPackage
from torchready.resolve.requirements import active_lines, overridden_away


def wanted_by(lines: Sequence[RequirementLine], target: Target) -> Wanted:
    """Return what a route's lines, whatever their markers, ask on a machine."""
    active = active_lines(lines, target)
    overridden = frozenset(line.name for line in active if line.override)
    demands = [
        Demand(
            line.name,
            str(line.specifier) if line.override or line.name not in overridden else "",
            line.extras,
            line=line,
            only_limits=line.constraint,
        )
        for line in active
    ]
    return Wanted(demands, overridden, frozenset(overridden_away(lines, target)))


def in_locking_order(wanted: Wanted, profile: InstallerProfile, offers: Offers) -> Wanted:
    """Sort the lines as a tool that locks takes them. Poetry also counts caps on packages that are not followed."""

    def caps(line: Demand) -> int:
        newest = next(offers.admitted(line.name, specifiers_of([line])), None)
        return sum(is_capped([demand]) for demand in offers.demands(line.name, newest, line.extras)) if newest else 0

    if profile.lock_order == "name":
        return wanted._replace(lines=sorted(wanted.lines, key=lambda line: line.name))
    if profile.lock_order == "caps":
        return wanted._replace(lines=sorted(wanted.lines, key=caps, reverse=True))
    return wanted


def others_in(choices: Choices, offers: Offers) -> Mapping[str, OtherPackage]:
    """Return the chosen packages outside torch's family. What only torch requires, such as triton, is left out."""
    others = {}
    for name, demands in choices.demands.items():
        if name in offers.matrix.family or not (name in offers.recorded or offers.matrix.packages.is_followed(name)):
            continue
        if all(demand.by == "torch" for demand in demands):
            continue
        cause = choices.cause(name)
        written = dict.fromkeys(demand.specifier for demand in demands if demand.specifier and not demand.path)
        others[name] = OtherPackage(
            name=name,
            release=choices.chosen[name].release,
            specifier=",".join(written),
            extras=choices.extras(name),
            line=cause.line,
            required_by=cause.path,
            with_dependencies=offers.with_dependencies,
            recorded=offers.recorded.get(name),
            from_index=name not in offers.not_from_index,
            limits=tuple(demand for demand in demands if demand.by and demand.specifier),
        )
    return others
