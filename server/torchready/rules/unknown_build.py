"""torchready cannot tell whether this build fits, so it gives no verdict. Always `info`.

That is so for a release newer than its data, a nightly, a build from source, conda-forge's builds, a private index
and a GPU whose capability it does not know. An index counts as PyPI only if it is a known public mirror of it, or
this machine's configured default. A mirror of PyTorch's index is recognised by its path.

Once the build is installed, `torchready verify` runs it on the GPU, and the result is remembered.
"""

from collections.abc import Iterator

from torchready.backends.target import short_name
from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import finding_on, subject

NAME = "unknown-build"


def check(context: RuleContext) -> Iterator[Finding]:
    in_file = isinstance(context, PredictedInstall)
    advice = f"Run `torchready verify`{' after installing' if in_file else ''} to find out."
    stack, gpus = context.stack, context.target.gpus or ()
    if isinstance(context, PredictedInstall) and (unknown := context.prediction.unknown):
        fact = f"Whether {unknown.requirement.name} will fit is unknown: {unknown.reason}."
        yield finding_on(context, NAME, "info", fact, advice, unknown.requirement.name)
    elif stack and gpus and stack.torch.accelerator in ("cuda", None) and not (in_file and context.asks_for_cpu):
        if stack.kernels is None:
            fact = (
                f"{subject(context)} may not have kernels for your {context.target.gpu_names}: its list is not known."
            )
            yield finding_on(context, NAME, "info", fact, advice)
        elif strange := next((gpu for gpu in gpus if gpu.capability is None), None):
            fact = (
                f"The compute capability of your {short_name(strange)} is not known, so its kernels were not checked."
            )
            yield finding_on(context, NAME, "info", fact, advice)
