"""How much the new torch is to download, as far as the matrix knows."""

from typing import NamedTuple

from torchready.actions.install.plan import InstallPlan
from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of
from torchready.matrix.builds import Build
from torchready.matrix.values import version

_MB_IN_GB = 1000


class DownloadSize(NamedTuple):
    """The size of torch with its GPU libraries, in millions of bytes. An installer's cache may spare the download."""

    least_mb: int
    most_mb: int
    is_estimate: bool
    """Whether it is the range of other builds of this kind, and not this build's own size."""

    def __str__(self) -> str:
        if not self.is_estimate:
            return f"{self.most_mb} MB to download for torch itself"
        span = f"{self.least_mb / _MB_IN_GB:.1f} to {self.most_mb / _MB_IN_GB:.1f} GB"
        return f"usually {span} to download for torch with its GPU libraries"


def download_size(plan: InstallPlan) -> DownloadSize | None:
    """Return None where the plan brings no torch, or its size is not known."""
    torch = plan.builds.get("torch")
    if torch is None or not plan.brings_torch or torch.is_vendors:
        return None
    # A GPU build's own file may be a fifth of what it downloads.
    return _size_of_file(torch, plan) if backend_of(torch.variant) is CPU else _usual_size(torch, plan)


def _size_of_file(torch: Build, plan: InstallPlan) -> DownloadSize | None:
    context = plan.context
    for build in context.matrix.builds("torch", context.target.platform).of(torch.release):
        if build.variant == torch.variant and build.size_mb:
            return DownloadSize(build.size_mb, build.size_mb, is_estimate=False)
    return None


def _usual_size(torch: Build, plan: InstallPlan) -> DownloadSize | None:
    kind = (plan.context.target.platform, backend_of(torch.variant).name)
    for row in plan.context.matrix.data("downloads")["usual_sizes"]:
        if (row["platform"], row["backend"]) == kind and torch.version >= version(row["torch_from"]):
            return DownloadSize(row["least_mb"], row["most_mb"], is_estimate=True)
    return None
