"""This build of torch was not compiled for your GPU, because the GPU is too new for it or too old.

`torch.cuda.is_available()` is still true, and the first real operation fails with "no kernel image is available". A
build holds GPU code ("kernels") for a list of GPU architectures, which NVIDIA numbers as in sm_86. Code for one also
runs on later ones of the same major version, so an RTX 4090 (sm_89) works with sm_86 code. RTX 50 cards need cu128 or
later. No CUDA 13 build runs on a GTX 10 card or a V100, even though their last driver shows "CUDA Version: 13.0".

```
torch==2.5.1+cu121    # with an RTX 5090
```

The fix moves to the nearest build that has the kernels. It is a warning where the kernel list is inferred, where
another GPU still works, or where the driver can compile the kernels itself.

Where a package such as chatterbox-tts holds torch to such a build, the finding is on that package's line, and names
the ways to install it against its requirement.

A ROCm build runs only on the AMD architectures that it lists, such as gfx1100, and fails with "invalid device function"
on any other. On AMD's index the kernels come with an extra, as in `torch[device-gfx1100]`, which the fix adds. The rule
also reports an `HSA_OVERRIDE_GFX_VERSION` that is wrong for the GPU, and integrated graphics that torch would use
before the card. No file is at fault then, and the advice is what to set. [AMD](gpus/amd.md) has more.
"""

from collections.abc import Iterable, Iterator

from torchready.backends.base import Backend, BuildOrigin, DeviceVerdict, TorchBuild
from torchready.backends.cuda import gpu_newer_than
from torchready.backends.registry import runtime_version
from torchready.model.finding import Advice, Finding, FindingData, Severity
from torchready.model.numbers import Numbers, dotted
from torchready.resolve.stack import Stack
from torchready.rules.context import RuleContext
from torchready.rules.messages import device_names, listed, name_with_extras
from torchready.rules.recommendation import recommendation
from torchready.rules.registry import RULES

NAME = "gpu-unsupported"
_REPLACING_RULES = ("cpu-only-build", "wrong-accelerator")


def check(context: RuleContext) -> Iterator[Finding]:
    stack, compatibility = context.stack, context.compatibility
    if stack is None:
        return
    if context.required_backend not in (None, stack.torch.backend):
        replacing = (finding for name in _REPLACING_RULES for finding in context.findings_of(RULES[name]))
        yield from _check_settings_for_next_build(context, replacing)
        return
    unsupported = [verdict for verdict in compatibility.verdicts if verdict.support == "none"]
    if lacking := _lacking_extras(context, stack):
        yield _no_extras(context, lacking)
    elif unsupported:
        finding = _no_kernels(context, stack.torch.backend, unsupported)
        yield finding
        if compatibility.setting_fault is None:
            yield from _check_settings_for_next_build(context, [finding])
    elif compiled := compatibility.devices("compiled-by-driver"):
        fact = (
            f"{context.subject()} has no ready-made code for the architecture of your {device_names(compiled)}, so the"
            " driver must compile it at the first start, and some GPU operations (cuDNN, cuBLAS) may still fail."
        )
        yield context.finding(NAME, "warning", fact, recommendation(context))
    elif unsure := [verdict for verdict in compatibility.verdicts if verdict.support == "unknown" and verdict.fault]:
        finding = context.finding(NAME, "info", f"{context.subject()} {unsure[0].fault}.", "Run `torchready verify`.")
        yield finding._replace(data=FindingData(is_unjudged=True))
    elif stack.kernels:
        yield from _check_age_of_cuda(context, runtime_version(stack.torch.variant))
    # No edit cures a variable, so it must not count against one.
    if (fault := compatibility.setting_fault) and not context.is_draft:
        yield context.finding(NAME, fault.severity, fault.fact, fault.advice, topic="machine")


def _check_settings_for_next_build(context: RuleContext, replacing: Iterable[Finding]) -> Iterator[Finding]:
    """Report a fault of the machine's settings that the build which is to replace this torch would meet."""
    backend, target, matrix = context.required_backend, context.target, context.matrix
    if backend is None or not backend.needs_own_index or context.is_draft:
        return
    if not any(finding.fails for finding in replacing) or context.solution is None:
        return
    torch = context.solution.torch
    origin = BuildOrigin(backend.extras_for(torch, target, matrix))
    code = backend.device_code("torch", torch.version, torch.variant, origin, target, matrix)
    build = TorchBuild(torch.version, torch.variant, None, code)
    fault = backend.judge(build, target, matrix).setting_fault
    if fault is None or fault.severity == "info":
        return
    fact = f"One problem will remain with {name_with_extras(torch, target, matrix)}. {fault.fact}"
    finding = context.finding(NAME, "warning", fact, fault.advice, topic="machine")
    yield finding._replace(data=FindingData(is_foreseen=True))


def _lacking_extras(context: RuleContext, stack: Stack) -> dict[str, list[DeviceVerdict]]:
    """Return the packages that lack only an extra, each with the devices that it has no kernels for."""
    lacking = {}
    for name, code in stack.device_code.items():
        if not code.on_request:
            continue
        verdicts = stack.torch.backend.judge(stack.build._replace(code=code), context.target, context.matrix).verdicts
        failing = [verdict for verdict in verdicts if verdict.support == "none"]
        if not all(verdict.extra for verdict in failing):
            return {}
        if failing:
            lacking[name] = failing
    return lacking


def _no_extras(context: RuleContext, lacking: dict[str, list[DeviceVerdict]]) -> Finding:
    package, verdicts = next(iter(lacking.items()))
    devices = device_names([verdict.device for verdict in verdicts])
    severity: Severity = "warning"
    if package != "torch":
        effect = "its GPU functions, such as nms, will fail"
        requirement = context.requirements.get(package)
        # Most packages that only pull it in use none of those.
        if requirement and requirement.via:
            severity = "info"
    elif context.compatibility.devices("native"):
        effect = "every operation on that GPU will fail"
    else:
        severity, effect = "error", "every GPU operation will fail"
    fact = (
        f"{context.subject(package)} has no code for the architecture of your {devices} unless it is installed with an"
        f" extra, so {effect}."
    )
    wanted = listed(f"{name}[{','.join(dict.fromkeys(one.extra for one in lacking[name]))}]" for name in lacking)
    advice = Advice(f"Write {wanted} in the requirements.")
    if context.environment:
        advice = Advice(f"Run `torchready install` to add {wanted}.", "install")
    return context.finding(NAME, severity, fact, advice, package=package)


def _no_kernels(context: RuleContext, backend: Backend, verdicts: list[DeviceVerdict]) -> Finding:
    is_certain, others_work = context.compatibility.certain, bool(context.compatibility.devices("native"))
    where = " on that GPU" if others_work else ""
    fault = verdicts[0].fault or (
        f"has no code for the architecture of your {device_names([verdict.device for verdict in verdicts])}, so every"
        f" {backend.call_name}{where} {'will fail' if is_certain else 'is likely to fail'}"
    )
    instead = f"hide that GPU with {backend.hiding_variable}" if others_work else verdicts[0].cure
    severity: Severity = "error" if is_certain and not others_work else "warning"
    if all(verdict.lacks_variable for verdict in verdicts):
        # An image gets its variables from `docker run -e`.
        is_image = context.install is not None and context.install.route.role == "image"
        severity = "info" if is_image or _cannot_be_imported(context) else "warning"
    advice = recommendation(context)
    if verdicts[0].lacks_variable and not others_work and context.solution is None:
        advice = Advice(f"To keep this build, {instead}.")
    elif instead and context.solution:
        advice = advice._replace(text=f"{advice.text} To leave torch unchanged, {instead}.")
    return context.finding(NAME, severity, f"{context.subject()} {fault}.", advice)


def _cannot_be_imported(context: RuleContext) -> bool:
    """Tell whether a known issue of this very build stops it sooner than a missing variable would."""
    issues = RULES["known-issue"].module.matches(context)
    return any(list(issue.packages) == ["torch"] and finding.fails for issue, finding in issues)


def _check_age_of_cuda(context: RuleContext, cuda: Numbers) -> Iterator[Finding]:
    newer_gpu = gpu_newer_than(cuda, context.target, context.matrix)
    if newer_gpu is None:
        return
    device, first_cuda = newer_gpu
    fact = (
        f"{context.subject()} runs on your {device}, but its CUDA {dotted(cuda)} is older"
        " than that GPU, so code that is compiled at run time may fail."
    )
    yield context.finding(
        NAME, "info", fact, f"If such code fails, use a build of torch for CUDA {dotted(first_cuda)} or later."
    )
