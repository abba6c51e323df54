"""torchready cannot tell whether this build fits, so it gives no verdict. Always `info`.

Before the install, that is so for a release newer than its data, a nightly, a build from source, conda-forge's builds
and a private index. An index counts as PyPI only if it is a known public mirror of it, or this machine's configured
default. A mirror of PyTorch's index, or of a GPU vendor's, is recognised by its path. The lists of the vendors' builds
are not complete, so a pin that they lack is unknown too.

An installed build of any origin is checked by the GPU code in its own files, and that verdict stands for the files that
it satisfies. It stays unknown only if its kernels cannot be read, if the GPU's capability is not known, or if nothing
says which driver its CUDA needs. `torchready verify` then runs it on the GPU, and a pass settles it.
"""

from collections.abc import Iterator

from torchready.backends.registry import UNKNOWN, gpu_devices
from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall, RuleContext

NAME = "unknown-build"


def check(context: RuleContext) -> Iterator[Finding]:
    if isinstance(context, PredictedInstall) and _is_settled_by_installed(context):
        return
    when = "" if context.environment else " after installing"
    advice = f"Run `torchready verify`{when} to find out."
    if context.prediction and (unknown := context.prediction.unknown):
        name = unknown.requirement.name
        fact = f"torchready cannot tell whether {name} will work here: {unknown.reason}."
        yield context.finding(NAME, "info", fact, advice, package=name)
        return

    stack = context.stack
    if stack is None or context.required_backend is None:
        return
    if stack.torch.backend not in (context.required_backend, UNKNOWN):
        return
    if context.prediction and context.asks_for_cpu:
        return
    if not stack.knows_kernels:
        fact = (
            f"{context.subject()} may not support your {context.target.gpu_names}: torchready does not know which"
            " GPUs it was compiled for."
        )
        yield context.finding(NAME, "info", fact, advice)
    elif unknown_gpus := [device for device in gpu_devices(context.target) if device.architecture is None]:
        term = context.required_backend.architecture_term
        fact = (
            f"The {term} of your {unknown_gpus[0].name} is not known, so torchready could not check that torch"
            " supports it."
        )
        yield context.finding(NAME, "info", fact, advice)
    elif context.compatibility.driver_need_unknown:
        fact = (
            f"{context.subject()} may need a newer driver: torchready does not know which driver its CUDA version"
            " needs."
        )
        yield context.finding(NAME, "info", fact, advice)
    elif undecided := context.compatibility.devices("unknown"):
        fact = f"{context.subject()} may or may not run on your {undecided[0].name}."
        if context.target.jetson and not context.target.machine.jetpack:
            fact += " That depends on its JetPack, which was not found."
        yield context.finding(NAME, "info", fact, advice)


def _is_settled_by_installed(install: PredictedInstall) -> bool:
    """Tell whether the environment satisfies the route with a build that has a verdict of its own."""
    installed = install.installed
    if installed is None or install.unmet_by(installed):
        return False
    if not all(name in installed.packages for name in install.requirements):
        return False
    if install.verification and install.verification.proves_device:
        return True
    compatibility = installed.compatibility(install.target, install.matrix)
    has_no_gpu_to_fit = compatibility.cpu_only and install.required_backend is None
    return compatibility.is_judged or has_no_gpu_to_fit
