"""What an install will bring."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchready.model.requirement import RequirementLine
from torchready.resolve.candidates import Candidate
from torchready.resolve.dependencies import Unmet
from torchready.resolve.failures import ResolutionFailure, Unpredictable
from torchready.resolve.others import Demand, DemandClash, FallBack, OtherPackage
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Sources


class Prediction(NamedTuple):
    """What one install asks for on a machine, and what it gets: the selected builds, a failure, or an unknown."""

    lines: list[RequirementLine]
    """The lines whose markers hold."""
    requirements: Mapping[str, MergedRequirement]
    """Those of torch and its companions, torch first. Empty if the install brings no torch."""
    sources: Sources
    selected: Mapping[str, Candidate] = MappingProxyType({})
    """The builds that are there afterwards, including those that an earlier install left."""
    failure: ResolutionFailure | None = None
    unknown: Unpredictable | None = None
    inherited: frozenset[str] = frozenset()
    """The packages that an earlier install left, and that this one keeps."""
    channel: str | None = None
    """The conda channel that torch comes from."""
    asks_for_cpu: bool = False
    """A conda file asks for a CPU-only torch, whichever release that will be."""
    cpu_only_reason: str | None = None
    """Why conda will take a CPU-only torch though the file does not ask for one, as a clause."""
    unmet: Unmet | None = None
    """Why the installer gives up the torch that it tries first, to fail or to take another."""
    others: Mapping[str, OtherPackage] = MappingProxyType({})
    """The packages outside torch's family that the matrix follows, whether named or pulled in."""
    demands: tuple[Demand, ...] = ()
    """The limits that those packages put on torch and its companions. `requirements` does not include them."""
    clashes: tuple[DemandClash, ...] = ()
    """The demands that cannot be met. With any, `failure` is set."""
    fallbacks: tuple[FallBack, ...] = ()
    replaces_torch: Demand | None = None
    """The demand for which an earlier install's torch is replaced, though the lines would keep it."""

    @property
    def is_cpu_only(self) -> bool:
        """Whether torch is known to be CPU-only, though its release is not known."""
        return self.asks_for_cpu or self.cpu_only_reason is not None
