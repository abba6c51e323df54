"""The project compiles CUDA code, and there is no C++ compiler that the toolkit and torch accept.

nvcc refuses a compiler that is newer than itself: "unsupported GNU version" or "unsupported Microsoft Visual Studio
version". CUDA 12.1 supports GCC up to 12, and Visual Studio 2022 only up to 17.9. From 2.3, torch's headers refuse a
GCC older than 9.

```
CUDAExtension("ops", ["ops.cu"])    # with nvcc 11.8 and GCC 13
```

Where a compiler that fits is installed too, the message says how to choose it. It is a warning where the toolkit's
limits are inferred, or where the code may not be compiled after all. Clang is not checked.
"""

from collections.abc import Iterator

from torchready.matrix.toolchain import Limits, limits_of, oldest_gcc_for_headers
from torchready.matrix.values import is_doubtful
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import Numbers, dotted
from torchready.model.toolchain import Compiler
from torchready.rules.compile_need import CompileNeed, comparable_toolkit, toolchain_finding, toolkit_need
from torchready.rules.context import RuleContext

NAME = "compiler-unsupported"

_CXX_NAMES = {"clang": "clang++", "gcc": "g++", "cc": "c++"}


def check(context: RuleContext) -> Iterator[Finding]:
    need, toolkit = toolkit_need(context), comparable_toolkit(context)
    compilers = context.machine.toolchain.compilers
    if need is None or toolkit is None or compilers is None or context.torch is None:
        return
    limits = limits_of(context.matrix, toolkit)
    oldest_gcc = (oldest_gcc_for_headers(context.matrix, context.torch.version),)
    if not compilers:
        seen = "No C++ compiler was found"
        # One may come with an environment that is not activated.
        is_certain = False
    elif limits and limits.accepts(compilers[0]) is False:
        seen = (
            f"CUDA {dotted(toolkit)} supports {accepted(limits, context.target.os)}, but the compiler here is"
            f" {compilers[0]}"
        )
        is_certain = not is_doubtful(limits.evidence)
    elif not suits(compilers[0], None, oldest_gcc):
        seen = f"{context.torch} needs GCC {dotted(oldest_gcc)} or later, but the compiler here is {compilers[0]}"
        is_certain = True
    else:
        return
    severity = _severity(need, is_certain=is_certain)
    fact = f"{seen}, so compiling {need.what} {'will' if severity == 'error' else 'is likely to'} fail."
    usable = [other for other in compilers if other.version and other.path and suits(other, limits, oldest_gcc)]
    advice = _how_to_choose(usable[0]) if usable else install_compiler(limits, context.target.os)
    yield toolchain_finding(context, NAME, severity, fact, advice, span=need.span)


def suits(compiler: Compiler, limits: Limits | None, oldest_gcc: Numbers) -> bool:
    """Tell whether nothing is known against a compiler. A version such as 9 stands for the last GCC 9."""
    version = compiler.version
    if compiler.kind == "gcc" and version is not None and version < oldest_gcc[: len(version)]:
        return False
    return limits is None or limits.accepts(compiler) is not False


def accepted(limits: Limits, system: str) -> str:
    """Name the compilers that a toolkit takes."""
    return f"Visual Studio {limits.visual_studio}" if system == "windows" else f"GCC up to {limits.newest_gcc}"


def install_compiler(limits: Limits | None, system: str) -> str:
    """Advise installing the newest compiler that a toolkit takes."""
    if system == "windows":
        release = f" {limits.visual_studio.rpartition(' to ')[2]}" if limits else ""
        return f"Install the C++ build tools of Visual Studio{release}."
    if limits:
        return f"Install GCC {limits.newest_gcc} with g++, and set CC and CXX to it."
    return "Install GCC with g++."


def cxx_of(compiler: Compiler) -> str:
    """Return the path of the C++ compiler beside a C compiler: /usr/bin/g++-12 for /usr/bin/gcc-12."""
    folder, slash, name = (compiler.path or "").rpartition("/")
    for c_name, cxx_name in _CXX_NAMES.items():
        before, match, after = name.rpartition(c_name)
        if match:
            return f"{folder}{slash}{before}{cxx_name}{after}"
    return f"{folder}{slash}{name}"


def _severity(need: CompileNeed, *, is_certain: bool) -> Severity:
    if need.prebuilt:
        return "info"
    return "error" if is_certain and not need.optional else "warning"


def _how_to_choose(compiler: Compiler) -> str:
    if compiler.kind == "msvc":
        toolset = dotted((compiler.version or ())[:2])
        return f"Before you build, run `vcvarsall.bat x64 -vcvars_ver={toolset}` and set DISTUTILS_USE_SDK to 1."
    return f"Set CC to {compiler.path} and CXX to {cxx_of(compiler)}."
