"""A place where a script compiles CUDA code."""

from typing import Literal, NamedTuple

from torchready.model.text import Span

CompileTrait = Literal["optional", "at-run-time", "own-targets", "sets-targets", "no-cuda"]


class CompileSite(NamedTuple):
    """A use of `torch.utils.cpp_extension`, with what is known about how it compiles."""

    span: Span
    traits: frozenset[CompileTrait] = frozenset()
    """Any of these:

    - "optional": the script can do without the compiled code.
    - "at-run-time": it uses `load`, which does not compare CUDA versions.
    - "own-targets": it asks for this machine's GPU itself, where torch would choose one that nvcc knows.
    - "sets-targets": it sets TORCH_CUDA_ARCH_LIST.
    - "no-cuda": it imports the module, but compiles only C++.
    """
