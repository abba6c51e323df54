"""What an install will bring."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchready.model.requirement import Pin
from torchready.resolve.candidates import Pick
from torchready.resolve.dependencies import Unmet
from torchready.resolve.failures import Failure, Unknown
from torchready.resolve.requirements import Want
from torchready.resolve.sources import Sources


class Prediction(NamedTuple):
    pins: list[Pin]
    """Those whose markers hold."""
    wants: Mapping[str, Want]
    sources: Sources
    picks: Mapping[str, Pick] = MappingProxyType({})
    """With those that an earlier install left."""
    failure: Failure | None = None
    unknown: Unknown | None = None
    inherited: frozenset[str] = frozenset()
    """The packages that an earlier install left, and that this one keeps."""
    channel: str | None = None
    """The conda channel that torch comes from."""
    cpu_because: str | None = None
    """Set when torch is CPU-only though its release is not known: why, or empty if the file asks for that."""
    unmet: Unmet | None = None
    """Why the installer gives up the torch that it tries first, to fail or to take another."""
