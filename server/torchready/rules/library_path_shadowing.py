"""`LD_LIBRARY_PATH` holds an older CUDA library, or another oneAPI, which hides the one that came with torch.

A wheel includes its own CUDA libraries, and Linux can look in `LD_LIBRARY_PATH` first. An older nvJitLink there ends
`import torch` with "undefined symbol: __nvJitLinkComplete_12_4", and an older cuDNN ends the first convolution. A
toolkit that is newer, or of another major version, does no harm. The toolkit's `stubs` folder can hide the driver.

```
export LD_LIBRARY_PATH=/usr/local/cuda-12.2/lib64    # with torch 2.5.1+cu124
```

Remove the folder from the variable: torch does not need it, and neither does nvcc. Where a machine file does not list
the libraries, their version is taken from the folder's name.

An XPU build includes its own oneAPI runtime too. After oneAPI's `setvars.sh`, a runtime of another version, older or
newer, hides it, and `import torch` may end with "version LIBUR_LOADER_0.11 not found".
"""

import re
from collections.abc import Iterator, Sequence

from torchready.matrix.toolchain import bundled_cudnn
from torchready.matrix.values import Json, satisfies
from torchready.model.finding import Finding, Severity
from torchready.model.machine import Machine
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.paths import name_of, parent
from torchready.model.toolchain import Library
from torchready.model.variant import cuda_version
from torchready.resolve.stack import StackPackage
from torchready.rules.compile_need import is_toolchain_judged, toolchain_finding
from torchready.rules.context import RuleContext
from torchready.rules.symbols import describe_symbols

NAME = "library-path-shadowing"

_DRIVER_LIBRARY = "cuda"
# Also as the module systems of clusters name them: CUDA/12.1.1, cudatoolkit-12.1, cuda12.1/toolkit/12.1.1.
_PRODUCT_FOLDER = (
    r"/(?:cuda|(?P<cudnn>cudnn))(?:-?toolkit)?(?:[-_/]?v?(?P<version>[0-9]{1,2}(?:\.[0-9]{1,2})?)[^/]*)?"
    r"(?:/toolkit/[^/]+)?(?:/targets/[^/]+)?/lib(?:64)?/?$"
)
_WHEEL_FOLDER = r"/(?:site|dist)-packages/nvidia/(?P<library>\w+)/lib/?$"


def check(context: RuleContext) -> Iterator[Finding]:
    torch, target = context.torch, context.target
    if torch is None or not context.machine.env.get("LD_LIBRARY_PATH") or target.os != "linux" or target.jetson:
        return
    if shown := _shown_by_binaries(context):
        yield shown
        return
    if "oneapi" in context.machine.env["LD_LIBRARY_PATH"].lower():
        yield from _hidden_oneapi(context, torch)
    cuda = cuda_version(torch.variant)
    if cuda is None or not torch.official or context.torch_is_wrong or not is_toolchain_judged(context):
        return
    libraries = _libraries_on_path(context)
    drivers = [library for library in libraries if library.name == _DRIVER_LIBRARY]
    if drivers and drivers[0].folder.rstrip("/").endswith("/stubs") and target.gpus != ():
        fact = (
            f"The placeholder (stub) libcuda in {drivers[0].folder} is loaded instead of the driver's, so torch"
            " will find no GPU."
        )
        yield _finding(context, "error", fact, drivers[0])
        return
    # conda's libraries are found through its packages' own search path, which comes first.
    if torch.channel:
        return
    if findings := list(_hidden_libraries(context, torch, cuda, libraries)):
        yield max(findings, key=lambda finding: finding.fails)


def _shown_by_binaries(context: RuleContext) -> Finding | None:
    """Report a library on the path that the installed torch will load, and that lacks symbols which it needs."""
    if context.environment is None:
        return None
    contents = context.environment.contents
    torch = contents.torch
    if torch is None or torch.failure is None or torch.failure.provider_path is None:
        return None
    # The library may be all that there is, and then it hides none.
    if contents.damaged or any(unmet.installed is None for unmet in contents.unmet):
        return None
    path = torch.failure.provider_path
    on_path = [folder.rstrip("/") for folder in context.machine.env["LD_LIBRARY_PATH"].split(":")]
    if parent(path) not in on_path:
        return None
    fact = (
        f"LD_LIBRARY_PATH has {path}, which lacks {describe_symbols(torch.failure)} that {context.torch} needs,"
        " so `import torch` will fail."
    )
    return _finding(context, "error", fact, Library(name_of(path), parent(path)))


def _hidden_oneapi(context: RuleContext, torch: StackPackage) -> Iterator[Finding]:
    from torchready.backends.xpu_runtime import hiding_runtime

    if not torch.official or torch.channel or context.torch_is_wrong:
        return
    other = hiding_runtime(torch.version, torch.variant, context.installed_packages, context.target, context.matrix)
    if other is None:
        return
    fact = (
        f"LD_LIBRARY_PATH has oneAPI {other.version} in {other.folder}, which hides the {other.bundled} that comes"
        f" with {torch}, so `import torch` may fail."
    )
    span = context.requirements["torch"].span if "torch" in context.requirements else None
    yield toolchain_finding(
        context,
        NAME,
        "warning",
        fact,
        "Run your program in a terminal in which oneAPI's setvars.sh has not been run.",
        span=span,
    )


def _finding(context: RuleContext, severity: Severity, fact: str, library: Library) -> Finding:
    requirement = context.requirements.get("torch")
    advice = f"Remove {library.folder} from LD_LIBRARY_PATH."
    return toolchain_finding(context, NAME, severity, fact, advice, span=requirement.span if requirement else None)


def _hidden_libraries(
    context: RuleContext, torch: StackPackage, cuda: Numbers, libraries: Sequence[Library]
) -> Iterator[Finding]:
    for name, row in _rows_for(context, torch, cuda).items():
        bundled = _bundled_cudnn(context, torch) if name == "cudnn" else cuda
        if not bundled:
            continue
        loaded = _first_of_major(libraries, name, bundled[0])
        # A major version alone does not say that the library is older.
        if loaded is None or loaded.version is None or len(loaded.version) < 2:
            continue
        if loaded.version[:2] < bundled[:2]:
            fact = (
                f"LD_LIBRARY_PATH has {name} {dotted(loaded.version[:2])} in {loaded.folder}, which hides the"
                f" {dotted(bundled[:2])} that comes with {torch}, so {row['effect']}."
            )
            yield _finding(context, row["severity"], fact, loaded)


def _rows_for(context: RuleContext, torch: StackPackage, cuda: Numbers) -> dict[str, Json]:
    """Return, for each library, the first row of the matrix that says what hiding it does to this torch."""
    rows: dict[str, Json] = {}
    for row in context.matrix.data("toolchain")["shadowed"]:
        if not satisfies(dotted(cuda), row["cuda"]) or not satisfies(torch.release, row["torch"]):
            continue
        if "package" not in row or _comes_with(context, torch, row["package"]):
            rows.setdefault(row["library"], row)
    return rows


def _first_of_major(libraries: Sequence[Library], name: str, major: int) -> Library | None:
    """Return the file that the loader takes: the first with that name whose major version is not known to differ."""
    for library in libraries:
        if library.name == name and (not library.version or library.version[0] == major):
            return library
    return None


def _comes_with(context: RuleContext, torch: StackPackage, package: str) -> bool:
    """Tell whether torch has one of NVIDIA's wheels beside it. PyPI's torch, which has no label, always does."""
    if context.environment is None:
        return not torch.label
    installed = context.installed_packages
    return package in installed or "+" not in installed["torch"].version


def _bundled_cudnn(context: RuleContext, torch: StackPackage) -> Numbers | None:
    """Return the version of the cuDNN that torch brings. None without a GPU, since it is then never loaded."""
    if context.target.gpus == ():
        return None
    wheels = [package for name, package in context.installed_packages.items() if name.startswith("nvidia-cudnn-cu")]
    if wheels and (installed := parse_numbers(wheels[0].version)):
        return installed
    return bundled_cudnn(context.matrix, torch.version, torch.variant)


def _libraries_on_path(context: RuleContext) -> Sequence[Library]:
    machine = context.machine
    if machine.libraries is not None:
        return machine.libraries
    names = {row["library"] for row in context.matrix.data("toolchain")["shadowed"]}
    folders = machine.env["LD_LIBRARY_PATH"].split(":")
    return [library for folder in folders for library in _guess_libraries(folder, names, machine)]


def _guess_libraries(folder: str, names: set[str], machine: Machine) -> list[Library]:
    """Guess from a folder's name which of the named libraries it holds: /usr/local/cuda-12.2/lib64 has CUDA 12.2's."""
    if wheel := re.search(_WHEEL_FOLDER, folder):
        return [Library(name, folder) for name in names if name.lower().startswith(wheel["library"])]
    product = re.search(_PRODUCT_FOLDER, folder.lower())
    if product is None:
        return []
    version = parse_numbers(product["version"] or "") or ()
    if product["cudnn"]:
        return [Library("cudnn", folder, version or None)]
    # `cuda` and `cuda-12` are links to the toolkit in use.
    toolkit = parse_numbers(machine.toolkit or "") or ()
    if len(version) < 2 and toolkit[: len(version)] == version:
        version = toolkit
    return [Library(name, folder, version or None) for name in names - {"cudnn"}]
