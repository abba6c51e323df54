"""This is the last version of torch that supports your GPU or your platform. Always `info`.

It works, and an upgrade would not. torch 2.14 with cu126 is the last for Maxwell, Pascal and Volta cards such as the
GTX 1080 and the V100, and torch 2.2 is the last for Intel Macs.

Keep the pin or the upper limit when you upgrade the rest.
"""

from collections.abc import Iterator

from torchready.backends.base import Backend
from torchready.backends.registry import backend_of, gpu_devices
from torchready.matrix.values import series, version
from torchready.model.finding import Finding
from torchready.resolve.stack import Stack
from torchready.rules.context import RuleContext
from torchready.rules.messages import device_names

NAME = "last-supported-release"


def check(context: RuleContext) -> Iterator[Finding]:
    stack = context.stack
    if stack is None or not stack.torch.official or stack.torch.variant is None or context.target.under_rosetta:
        return
    if dropped := _dropped_hardware(context, stack):
        major, minor = series(stack.torch.version)
        fact = f"torch {major}.{minor} is the last version with a build for {dropped}."
        yield context.finding(NAME, "info", fact, f"Stay below {major}.{minor + 1} when you upgrade.")


def _dropped_hardware(context: RuleContext, stack: Stack) -> str | None:
    """Name the platform or the GPUs, if no later series of torch has a build for them."""
    matrix, target, backend = context.matrix, context.target, stack.torch.backend
    current = series(stack.torch.version)
    releases = matrix.builds("torch", target.platform).releases
    later = [release for release in reversed(releases) if series(version(release)) > current]
    if not later:
        goes_on_elsewhere = current < series(matrix.complete_through("torch"))
        return target.platform_name if releases and goes_on_elsewhere else None
    if not stack.knows_kernels or backend is not context.required_backend:
        return None
    # What is listed of a vendor's index is never all that it holds.
    own = matrix.builds("torch", target.platform).of(stack.torch.release)
    if any(build.is_vendors and build.variant == stack.torch.variant for build in own):
        return None
    devices = gpu_devices(target)
    if not any(device.architecture for device in devices) or _any_may_run(context, backend, later):
        return None
    return f"your {device_names(devices)}"


def _any_may_run(context: RuleContext, backend: Backend, releases: list[str]) -> bool:
    """Tell whether a build of any of these releases may run on the GPUs, given a new enough driver."""
    matrix, target = context.matrix, context.target
    builds = matrix.builds("torch", target.platform)
    later = (build for release in releases for build in builds.of(release) if backend_of(build.variant) is backend)
    has_any = False
    for build in later:
        has_any = True
        published = backend.published(build.version, build.variant, target, matrix)
        verdicts = backend.judge(published, target, matrix).verdicts
        if all(verdict.support in ("native", "unknown") for verdict in verdicts):
            return True
    # A vendor's builds may follow a release by weeks.
    return not has_any
