"""The project compiles CUDA code, and the machine has no CUDA toolkit.

A wheel of torch includes the CUDA libraries that it runs on, but no compiler. `nvcc` is needed only by a
`CUDAExtension`, by `cpp_extension.load`, and by packages that are published as source, such as flash-attn. Their build
stops with "CUDA_HOME environment variable is not set".

```
torch==2.7.1
flash-attn==2.8.0.post2    # with no nvcc
```

Install a toolkit of the same major version as torch's CUDA. It is `info` where the code is left out without a
toolkit, and for a script on a machine with no GPU. Nothing is reported once the package is installed.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding, Severity
from torchready.model.machine import Machine
from torchready.model.numbers import dotted, parse_numbers
from torchready.model.variant import cuda_version
from torchready.rules.compile_need import toolchain_finding, toolkit_need
from torchready.rules.context import RuleContext

NAME = "toolkit-missing"


def check(context: RuleContext) -> Iterator[Finding]:
    need, machine = toolkit_need(context), context.machine
    if need is None or parse_numbers(machine.toolkit or "") is not None:
        return
    variable = _toolkit_variable(machine)
    if variable:
        seen = f"{variable} is {machine.env[variable]}, which does not hold the CUDA compiler (nvcc)"
    else:
        seen = "The CUDA toolkit, with its compiler nvcc, is not installed"
    severity: Severity
    if need.optional:
        severity, effect = "info", f"{need.what} will be built without its GPU code"
    elif context.target.gpus == () and (need.in_script or need.at_run_time):
        severity, effect = "info", f"{need.what} cannot be compiled"
    elif need.at_run_time:
        severity, effect = "warning", f"{need.what}, which is compiled when it runs, will fail then"
    else:
        severity, effect = "error", f"building {need.what} will fail"
    advice = _advice(context, variable or "CUDA_HOME")
    yield toolchain_finding(context, NAME, severity, f"{seen}, so {effect}.", advice, span=need.span)


def _toolkit_variable(machine: Machine) -> str | None:
    """Return the name of the variable that tells torch where the toolkit is, if one is set."""
    for name in ("CUDA_HOME", "CUDA_PATH"):
        if machine.env.get(name):
            return name
    return None


def _advice(context: RuleContext, variable: str) -> str:
    # The toolkit has to match the torch that is advised in place of a wrong one.
    torch = context.solution.torch if context.torch_is_wrong and context.solution else context.torch
    cuda = cuda_version(torch.variant) if torch else None
    for toolkit in context.machine.toolchain.toolkits or ():
        if cuda is None or (toolkit.version and toolkit.version[0] == cuda[0]):
            return f"Set {variable} to {toolkit.root}."
    wanted = f"CUDA {dotted(cuda)}" if cuda else "CUDA"
    if context.machine.container:
        return f"Use a `devel` image for {wanted}, which has nvcc."
    return f"Install the {wanted} toolkit, to match torch." if cuda else "Install the CUDA toolkit."
