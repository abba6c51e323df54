"""What an install will bring."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchready.model.requirement import RequirementLine
from torchready.resolve.candidates import Candidate
from torchready.resolve.dependencies import Unmet
from torchready.resolve.failures import ResolutionFailure, Unpredictable
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Sources


class Prediction(NamedTuple):
    lines: list[RequirementLine]
    """Those whose markers hold."""
    requirements: Mapping[str, MergedRequirement]
    sources: Sources
    selected: Mapping[str, Candidate] = MappingProxyType({})
    """With those that an earlier install left."""
    failure: ResolutionFailure | None = None
    unknown: Unpredictable | None = None
    inherited: frozenset[str] = frozenset()
    """The packages that an earlier install left, and that this one keeps."""
    channel: str | None = None
    """The conda channel that torch comes from."""
    cpu_because: str | None = None
    """Set when torch is CPU-only though its release is not known: why, or empty if the file asks for that."""
    unmet: Unmet | None = None
    """Why the installer gives up the torch that it tries first, to fail or to take another."""
