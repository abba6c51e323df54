"""Compiles one line of CUDA, which shows in seconds whether nvcc and the compiler work together."""

import os
import re
import tempfile

from torchready.actions.build.choice import BuildTools
from torchready.model.note import Note
from torchready.rules.messages import listed, sm
from torchready.system.process import run_bounded
from torchready.system.toolchain.place import SearchScope

_LABEL = "Smoke test"
_SOURCE = "__global__ void fill(float *out) { out[threadIdx.x] = 1.0f; }\n"
_TIMEOUT = 120.0


def smoke_test(choice: BuildTools, place: SearchScope) -> Note:
    assert choice.toolkit is not None
    nvcc = f"{choice.toolkit.root}/bin/{place.executable('nvcc')}"
    compiler = choice.compiler.path if choice.compiler else None
    if compiler is None:
        return Note(_LABEL, "-", "skipped until there is a compiler")
    if not (place.may_run(nvcc) and place.may_run(compiler)):
        return Note(_LABEL, "-", "skipped, because nvcc or the compiler lies within the project")
    targets = list(map(sm, choice.capabilities))
    with tempfile.TemporaryDirectory(prefix="torchready-", ignore_cleanup_errors=True) as folder:
        source, output = os.path.join(folder, "smoke.cu"), os.path.join(folder, "smoke.o")
        with open(source, "w", encoding="ascii") as file:
            file.write(_SOURCE)
        flags = [f"-gencode=arch=compute_{target[3:]},code={target}" for target in targets]
        command = [nvcc, "-ccbin", os.path.normpath(compiler), f"-std={choice.recipe.standard}", *flags]
        # nvcc starts its helpers through PATH.
        path = os.pathsep.join(entry for entry in place.path if place.may_run(f"{entry}/{place.executable('cc')}"))
        outcome = run_bounded([*command, "-c", source, "-o", output], {**place.environ, "PATH": path}, _TIMEOUT)
        compiled = outcome.status == 0 and os.path.isfile(output)
    if compiled:
        return Note(
            _LABEL, "ok", f"nvcc and {choice.compiler} compiled a kernel{f' for {listed(targets)}' * bool(targets)}"
        )
    if outcome.failure:
        return Note(_LABEL, "unknown", f"nvcc {outcome.failure}")
    lines = [line.strip() for line in outcome.output.splitlines() if line.strip()]
    reason = next((line for line in lines if re.search("error|fatal", line)), lines[-1] if lines else "no message")
    text = f'nvcc and {choice.compiler} could not compile one line: "{reason[:240]}"'
    return Note(_LABEL, "problem", text, "Repair the toolkit or the compiler as that message says.")
