"""`LD_LIBRARY_PATH` holds an older CUDA library, which hides the one that came with torch.

A wheel brings its own CUDA libraries, and Linux can look in `LD_LIBRARY_PATH` first. An older nvJitLink there ends
`import torch` with "undefined symbol: __nvJitLinkComplete_12_4", and an older cuDNN ends the first convolution. A
toolkit that is newer, or of another major version, does no harm. The toolkit's `stubs` folder can hide the driver.

```
export LD_LIBRARY_PATH=/usr/local/cuda-12.2/lib64    # with torch 2.5.1+cu124
```

Take the folder out of the variable: torch does not need it, and neither does nvcc. Where a machine file does not list
the libraries, their version is taken from the folder's name.
"""

import re
from collections.abc import Iterator

from torchready.matrix.toolchain import bundled_cudnn
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding, Severity
from torchready.model.machine import Machine
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.toolchain import Library
from torchready.model.variant import cuda_version
from torchready.resolve.stack import StackPackage
from torchready.rules.compile_need import is_toolchain_judged, on_machine
from torchready.rules.context import InstalledEnvironment, RuleContext

NAME = "library-path-shadowing"

# Also as the module systems of clusters name them: CUDA/12.1.1, cudatoolkit-12.1, cuda12.1/toolkit/12.1.1.
_NAMED_FOLDER = re.compile(
    r"/(cuda|cudnn)(?:-?toolkit)?(?:[-_/]?v?([0-9]{1,2}(?:\.[0-9]{1,2})?)[^/]*)?"
    r"(?:/toolkit/[^/]+)?(?:/targets/[^/]+)?/lib(?:64)?/?$"
)
_OWN_FOLDER = re.compile(r"/(?:site|dist)-packages/nvidia/(\w+)/lib/?$")


def check(context: RuleContext) -> Iterator[Finding]:
    if not context.machine.env.get("LD_LIBRARY_PATH") or context.torch_is_wrong or not is_toolchain_judged(context):
        return
    torch = context.stack.torch if context.stack else None
    cuda = cuda_version(torch.variant) if torch else None
    if torch is None or cuda is None or context.target.os != "linux" or not torch.official or context.target.jetson:
        return
    rows = context.matrix.data("toolchain")["shadowed"]
    libraries = context.machine.libraries
    if libraries is None:
        libraries = tuple(_by_folder_name(context.machine, {row["library"] for row in rows}))
    driver = next((library for library in libraries if library.name == "cuda"), None)
    if driver and driver.folder.rstrip("/").endswith("/stubs") and context.target.gpus != ():
        fact = f"The stub libcuda in {driver.folder} hides the driver's, so torch will find no GPU."
        yield _finding(context, "error", fact, driver)
        return
    # conda's libraries are found through its packages' own search path, which comes first.
    if torch.channel:
        return
    judged, found = set(), []
    for row in rows:
        name = row["library"]
        applies = satisfies(dotted(cuda), row["cuda"]) and satisfies(torch.release, row["torch"])
        if name in judged or not applies or not _has_package(context, torch, row.get("package")):
            continue
        judged.add(name)
        own = _own_cudnn(context, torch) if name == "cudnn" else cuda
        if own and (other := _hiding(libraries, name, own)):
            fact = (
                f"LD_LIBRARY_PATH has {name} {dotted((other.version or ())[:2])} in {other.folder}, which hides the"
                f" {dotted(own[:2])} that comes with {torch}, so {row['effect']}."
            )
            found.append(_finding(context, row["severity"], fact, other))
    yield from sorted(found, key=lambda finding: not finding.fails)[:1]


def _finding(context: RuleContext, severity: Severity, fact: str, library: Library) -> Finding:
    requirement = context.requirements.get("torch")
    advice = f"Take {library.folder} out of LD_LIBRARY_PATH."
    return on_machine(context, NAME, severity, fact, advice, requirement.span if requirement else None)


def _hiding(libraries: tuple[Library, ...], name: str, own: Numbers) -> Library | None:
    """The loader takes the first file of the same major version."""
    same = (one for one in libraries if one.name == name and (one.version or own)[0] == own[0])
    first = next(same, None)
    return first if first and first.version and len(first.version) > 1 and first.version[:2] < own[:2] else None


def _has_package(context: RuleContext, torch: StackPackage, package: str | None) -> bool:
    if package is None:
        return True
    if isinstance(context, InstalledEnvironment):
        # PyPI's torch, whose metadata has no label, depends on it.
        return package in context.environment.packages or "+" not in context.environment.packages["torch"].version
    return not torch.label


def _own_cudnn(context: RuleContext, torch: StackPackage) -> Numbers | None:
    if context.target.gpus == ():
        return None
    packages = context.environment.packages if isinstance(context, InstalledEnvironment) else {}
    installed = next((one.version for name, one in packages.items() if name.startswith("nvidia-cudnn-cu")), "")
    return parse_numbers(installed) or bundled_cudnn(context.matrix, torch.version, torch.variant)


def _by_folder_name(machine: Machine, names: set[str]) -> Iterator[Library]:
    for folder in machine.env.get("LD_LIBRARY_PATH", "").split(":"):
        if own := _OWN_FOLDER.search(folder):
            yield from (Library(name, folder) for name in names if name.lower().startswith(own[1]))
        elif named := _NAMED_FOLDER.search(folder.lower()):
            version, toolkit = parse_numbers(named[2] or "") or (), parse_numbers(machine.toolkit or "") or ()
            # `cuda` and `cuda-12` are links to the toolkit in use.
            if named[1] == "cuda" and len(version) < 2 and toolkit[: len(version)] == version:
                version = toolkit
            held = {"cudnn"} if named[1] == "cudnn" else names - {"cudnn"}
            yield from (Library(name, folder, version or None) for name in held)
