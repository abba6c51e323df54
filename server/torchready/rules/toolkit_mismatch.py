"""The project compiles CUDA code, and the toolkit is of another CUDA version than torch.

torch refuses to build an extension with another major version: "The detected CUDA version mismatches the version
that was used to compile PyTorch". With another minor version it only warns, so that is `info`. In a project that
compiles nothing, the toolkit's version does not matter at all.

```
CUDAExtension("ops", ["ops.cu"])    # with nvcc 11.8 and torch 2.3.1+cu121
```

Point `CUDA_HOME` at a toolkit that fits, or take the build of torch for the toolkit that you have. It is a warning
where the code may not be compiled after all, and for `cpp_extension.load`, which does not compare the versions.
"""

from collections.abc import Iterator

from torchready.matrix.toolchain import can_target
from torchready.matrix.values import is_doubtful, satisfies
from torchready.model.finding import Finding
from torchready.model.numbers import Numbers, dotted
from torchready.model.variant import cuda_version
from torchready.resolve.candidates import installable
from torchready.resolve.fit import wheel_runs
from torchready.resolve.stack import StackPackage
from torchready.rules.compile_need import comparable_toolkit, on_machine, toolkit_need
from torchready.rules.context import RuleContext

NAME = "toolkit-mismatch"


def check(context: RuleContext) -> Iterator[Finding]:
    need, toolkit = toolkit_need(context), comparable_toolkit(context)
    if need is None or toolkit is None:
        return
    torch = context.stack.torch if context.stack else None
    cuda = cuda_version(torch.variant) if torch else None
    if torch is None or cuda is None or cuda == toolkit:
        return
    seen = f"The CUDA toolkit is {dotted(toolkit)} and {torch} is built for CUDA {dotted(cuda)}"
    if cuda[0] == toolkit[0]:
        fact = f"{seen}, so torch will warn as it builds {need.what}."
        yield on_machine(context, NAME, "info", fact, "That is usually harmless.", need.span)
        return
    sure = need.is_sure and not need.at_run_time
    fact = f"{seen}, so building {need.what} {'will' if sure else 'is likely to'} fail."
    advice = _advice(context, torch, cuda, toolkit)
    yield on_machine(context, NAME, "error" if sure else "warning", fact, advice, need.span)


def _advice(context: RuleContext, torch: StackPackage, cuda: Numbers, toolkit: Numbers) -> str:
    installed = [one for one in context.machine.toolchain.toolkits or () if one.version and one.version[0] == cuda[0]]
    if installed:
        best = min(installed, key=lambda one: one.version != cuda)
        return f"Set CUDA_HOME to {best.root}."
    other = _build_for(context, torch, toolkit)
    return f"Install the CUDA {dotted(cuda)} toolkit{f', or take torch {other}' if other else ''}."


def _build_for(context: RuleContext, torch: StackPackage, toolkit: Numbers) -> str | None:
    """A build for this toolkit, if both suit the machine: of the same release, or the newest that the pins admit."""
    matrix, target, requirement = context.matrix, context.target, context.requirements.get("torch")
    if any(can_target(matrix, toolkit, gpu.capability) is False for gpu in target.gpus or () if gpu.capability):
        return None
    builds = matrix.builds("torch", target.platform)
    admitted = (
        release for release in builds.releases if requirement and satisfies(release, requirement.public_specifier)
    )
    for release in (torch.release, *admitted):
        fitting = [
            build
            for build in builds.of(release)
            if (cuda_version(build.variant) or ())[:1] == toolkit[:1]
            and (release == torch.release or not is_doubtful(build.evidence))
            and installable(build, target, matrix)
            and wheel_runs(build.release, build.variant, target, matrix)
        ]
        if fitting:
            best = min(fitting, key=lambda build: cuda_version(build.variant) != toolkit)
            return f"{best.release}+{best.variant}"
    return None
