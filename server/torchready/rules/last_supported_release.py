"""This is the last series of torch that supports your GPU or your platform. Always `info`.

It works, and an upgrade would not. torch 2.14 with cu126 is the last for Maxwell, Pascal and Volta cards such as the
GTX 1080 and the V100, and torch 2.2 is the last for Intel Macs.

Keep the pin or the cap when you upgrade the rest.
"""

from collections.abc import Iterator

from torchready.matrix.values import series, version
from torchready.model.finding import Finding
from torchready.model.machine import Driver
from torchready.model.numbers import dotted
from torchready.resolve.fit import wheel_runs
from torchready.rules.context import RuleContext
from torchready.rules.messages import finding_on, gpus_with_capability

NAME = "last-supported-release"


def check(context: RuleContext) -> Iterator[Finding]:
    stack, matrix, target = context.stack, context.matrix, context.target
    if stack is None or not stack.torch.official or stack.torch.variant is None:
        return
    own = series(stack.torch.version)
    builds = matrix.builds("torch", target.platform)
    later = [release for release in reversed(builds.releases) if series(version(release)) > own]
    if not later:
        ended = own < series(matrix.complete_through("torch"))
        what = target.platform_name if ended and builds.releases else None
    else:
        judged = (
            stack.kernels and stack.torch.accelerator == "cuda" and any(gpu.capability for gpu in target.gpus or ())
        )
        what = (
            f"your {gpus_with_capability(target.gpus or ())}" if judged and not _any_may_run(context, later) else None
        )
    if what:
        fact = f"torch {dotted(own)} is the last series with a build for {what}."
        yield finding_on(context, NAME, "info", fact, f"Stay below {own[0]}.{own[1] + 1} when you upgrade.")


def _any_may_run(context: RuleContext, releases: list[str]) -> bool:
    matrix, target = context.matrix, context.target.with_driver(Driver("unknown"))
    builds = (build for release in releases for build in matrix.builds("torch", target.platform).of(release))
    return any(
        wheel_runs(build.release, build.variant, target, matrix)
        or matrix.kernels(build.version, build.variant, target.platform, "wheel") is None
        for build in builds
        if build.variant.startswith("cu")
    )
