"""Compile one line of CUDA, which shows in seconds whether nvcc and the compiler work together."""

import os
import re
import tempfile

from torchready.actions.build.choice import SourceBuild
from torchready.backends.cuda import sm
from torchready.model.note import Note
from torchready.rules.messages import listed
from torchready.system.process import run_bounded
from torchready.system.toolchain.place import SearchScope

_LABEL = "Smoke test"
_SOURCE = "__global__ void fill(float *out) { out[threadIdx.x] = 1.0f; }\n"
_TIMEOUT_SECONDS = 120.0
_LONGEST_QUOTE = 240


def smoke_test(build: SourceBuild, scope: SearchScope) -> Note:
    assert build.toolkit is not None
    nvcc = f"{build.toolkit.root}/bin/{scope.executable('nvcc')}"
    compiler = build.compiler.path if build.compiler else None
    if compiler is None:
        return Note(_LABEL, "-", "skipped until there is a compiler")
    if not (scope.may_run(nvcc) and scope.may_run(compiler)):
        return Note(_LABEL, "-", "skipped, because nvcc or the compiler lies within the project")

    architectures = [sm(capability) for capability in build.capabilities]
    command = [nvcc, "-ccbin", os.path.normpath(compiler), f"-std={build.recipe.standard}"]
    command += [f"-gencode=arch={name.replace('sm_', 'compute_')},code={name}" for name in architectures]
    # nvcc starts its helpers through PATH, so the project's own folders are taken out of it.
    path = os.pathsep.join(entry for entry in scope.path if scope.may_run(f"{entry}/{scope.executable('cc')}"))
    with tempfile.TemporaryDirectory(prefix="torchready-", ignore_cleanup_errors=True) as folder:
        source, output = os.path.join(folder, "smoke.cu"), os.path.join(folder, "smoke.o")
        with open(source, "w", encoding="ascii") as file:
            file.write(_SOURCE)
        outcome = run_bounded([*command, "-c", source, "-o", output], {**scope.environ, "PATH": path}, _TIMEOUT_SECONDS)
        compiled = outcome.status == 0 and os.path.isfile(output)

    if compiled:
        for_gpus = f" for {listed(architectures)}" if architectures else ""
        return Note(_LABEL, "ok", f"nvcc and {build.compiler} compiled a test program{for_gpus}")
    if outcome.failure:
        return Note(_LABEL, "unknown", f"nvcc {outcome.failure}")
    text = f'nvcc and {build.compiler} could not compile one line: "{_error_line(outcome.output)[:_LONGEST_QUOTE]}"'
    return Note(_LABEL, "problem", text, "Repair the toolkit or the compiler as that message says.")


def _error_line(output: str) -> str:
    """Return the first line of a compiler's output that names an error, or else its last line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    for line in lines:
        if re.search("error|fatal", line):
            return line
    return lines[-1] if lines else "no message"
