"""The project compiles CUDA code, and the toolkit is of another CUDA version than torch.

torch refuses to build an extension with another major version: "The detected CUDA version mismatches the version
that was used to compile PyTorch". With another minor version it only warns, so that is `info`. In a project that
compiles nothing, the toolkit's version does not matter at all.

```
CUDAExtension("ops", ["ops.cu"])    # with nvcc 11.8 and torch 2.3.1+cu121
```

Point `CUDA_HOME` at a toolkit that fits, or install the build of torch for the toolkit that you have. It is a warning
where the code may not be compiled after all, and for `cpp_extension.load`, which does not compare the versions.
"""

from collections.abc import Iterator

from torchready.backends.cuda import CUDA
from torchready.matrix.builds import Build
from torchready.matrix.toolchain import can_target
from torchready.matrix.values import is_doubtful, satisfies
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.variant import cuda_version
from torchready.resolve.candidates import installable
from torchready.resolve.solution import LocalToolkit
from torchready.resolve.stack import StackPackage
from torchready.rules.compile_need import (
    brings_toolkit,
    comparable_toolkit,
    compile_needs,
    toolchain_finding,
    toolkit_need,
)
from torchready.rules.context import RuleContext
from torchready.rules.messages import build_name

NAME = "toolkit-mismatch"


def check(context: RuleContext) -> Iterator[Finding]:
    need, toolkit, torch = toolkit_need(context), comparable_toolkit(context), context.torch
    if need is None or toolkit is None or torch is None:
        return
    cuda = cuda_version(torch.variant)
    if cuda is None or cuda == toolkit:
        return
    severity: Severity
    if cuda[0] == toolkit[0]:
        severity, effect = "info", f"torch will warn as it builds {need.what}"
    elif need.is_sure and not need.at_run_time:
        severity, effect = "error", f"building {need.what} will fail"
    else:
        severity, effect = "warning", f"building {need.what} is likely to fail"
    fact = f"The CUDA toolkit is {dotted(toolkit)} and {torch} is built for CUDA {dotted(cuda)}, so {effect}."
    advice = "That is usually harmless." if severity == "info" else _advice(context, torch, cuda, toolkit)
    yield toolchain_finding(context, NAME, severity, fact, advice, span=need.span)


def toolkit_to_match(context: RuleContext) -> LocalToolkit | None:
    """Return the machine's toolkit, if that is to compile code. The solver prefers a torch of its major version."""
    toolkit, needs = parse_numbers(context.machine.toolkit or ""), compile_needs(context)
    if toolkit is None or not needs or brings_toolkit(context):
        return None
    return LocalToolkit(toolkit[0], frozenset(need.what for need in needs))


def _advice(context: RuleContext, torch: StackPackage, cuda: Numbers, toolkit: Numbers) -> str:
    toolkits = context.machine.toolchain.toolkits or ()
    of_same_major = [other for other in toolkits if other.version and other.version[0] == cuda[0]]
    if of_same_major:
        best = max(of_same_major, key=lambda other: other.version == cuda)
        return f"Set CUDA_HOME to {best.root}."
    if build := _build_for_toolkit(context, torch, toolkit):
        name = build_name(build) if build.is_vendors else f"torch {build.release}+{build.variant}"
        return f"Install the CUDA {dotted(cuda)} toolkit. To keep your toolkit, use {name}."
    return f"Install the CUDA {dotted(cuda)} toolkit."


def _build_for_toolkit(context: RuleContext, torch: StackPackage, toolkit: Numbers) -> Build | None:
    """Return a build for this toolkit, if both suit the machine: of the same release, or the newest admitted."""
    matrix, target = context.matrix, context.target
    if any(can_target(matrix, toolkit, gpu.capability) is False for gpu in target.gpus or () if gpu.capability):
        return None
    builds = matrix.builds("torch", target.platform)
    releases = [torch.release]
    if requirement := context.requirements.get("torch"):
        releases += [release for release in builds.releases if satisfies(release, requirement.public_specifier)]
    for release in releases:
        fitting = [
            build
            for build in builds.of(release)
            if CUDA.runtime_version(build.variant)[:1] == toolkit[:1]
            and (release == torch.release or not is_doubtful(build.evidence))
            and installable(build, target, matrix)
            and CUDA.accepts_wheel(build.release, build.variant, target, matrix)
        ]
        if fitting:
            return max(fitting, key=lambda build: cuda_version(build.variant) == toolkit)
    return None
