"""The project compiles CUDA code, and there is no C++ compiler that the toolkit and torch accept.

nvcc refuses a compiler that is newer than itself: "unsupported GNU version" or "unsupported Microsoft Visual Studio
version". CUDA 12.1 takes GCC up to 12, and Visual Studio 2022 only up to 17.9. From 2.3, torch's headers refuse a
GCC older than 9.

```
CUDAExtension("ops", ["ops.cu"])    # with nvcc 11.8 and GCC 13
```

Where a compiler that fits is installed too, the message says how to choose it. It is a warning where the toolkit's
limits are inferred, or where the code may not be compiled after all. Clang is not judged.
"""

from collections.abc import Iterator

from torchready.matrix.toolchain import Limits, limits_of, oldest_gcc_for_headers
from torchready.matrix.values import is_doubtful
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import Numbers, dotted
from torchready.model.toolchain import Compiler
from torchready.rules.compile_need import comparable_toolkit, on_machine, toolkit_need
from torchready.rules.context import RuleContext

NAME = "compiler-unsupported"


def check(context: RuleContext) -> Iterator[Finding]:
    need, toolkit = toolkit_need(context), comparable_toolkit(context)
    if need is None or toolkit is None:
        return
    compilers, limits = context.machine.toolchain.compilers, limits_of(context.matrix, toolkit)
    if compilers is None or context.stack is None:
        return
    oldest = (oldest_gcc_for_headers(context.matrix, context.stack.torch.version),)
    doubtful = False
    if not compilers:
        seen = "No C++ compiler was found"
        # One may come with an environment that is not activated.
        doubtful = True
    elif limits and limits.accepts(compilers[0]) is False:
        seen = f"CUDA {dotted(toolkit)} takes {accepted(limits, context.target.os)} and the compiler is {compilers[0]}"
        doubtful = is_doubtful(limits.evidence)
    elif not suits(compilers[0], None, oldest):
        seen = f"{context.stack.torch} needs GCC {oldest[0]} or later and the compiler is {compilers[0]}"
    else:
        return
    severity: Severity = "info" if need.prebuilt else "warning" if doubtful or need.optional else "error"
    fact = f"{seen}, so compiling {need.what} {'will' if severity == 'error' else 'is likely to'} fail."
    other = next((one for one in compilers if one.version and one.path and suits(one, limits, oldest)), None)
    advice = _choose(other) if other else install_compiler(limits, context.target.os)
    yield on_machine(context, NAME, severity, fact, advice, need.span)


def suits(compiler: Compiler, limits: Limits | None, oldest_gcc: Numbers) -> bool:
    """As far as is known. A version that names only its major stands for the last of that major."""
    version = compiler.version
    too_old = compiler.kind == "gcc" and version is not None and version < oldest_gcc[: len(version)]
    return not too_old and (limits is None or limits.accepts(compiler) is not False)


def accepted(limits: Limits, system: str) -> str:
    return f"Visual Studio {limits.visual_studio}" if system == "windows" else f"GCC up to {limits.newest_gcc}"


def install_compiler(limits: Limits | None, system: str) -> str:
    if system == "windows":
        release = f" {limits.visual_studio.rpartition(' to ')[2]}" if limits else ""
        return f"Install the C++ build tools of Visual Studio{release}."
    return f"Install GCC {limits.newest_gcc} with g++, and set CC and CXX to it." if limits else "Install GCC with g++."


def _choose(compiler: Compiler) -> str:
    if compiler.kind == "msvc":
        toolset = dotted((compiler.version or ())[:2])
        return f"Build after `vcvarsall.bat x64 -vcvars_ver={toolset}`, with DISTUTILS_USE_SDK set to 1."
    return f"Set CC to {compiler.path} and CXX to {cxx_of(compiler)}."


def cxx_of(compiler: Compiler) -> str:
    folder, slash, name = (compiler.path or "").rpartition("/")
    for c, cxx in (("clang", "clang++"), ("gcc", "g++"), ("cc", "c++")):
        if c in name:
            return folder + slash + cxx.join(name.rsplit(c, 1))
    return folder + slash + name
