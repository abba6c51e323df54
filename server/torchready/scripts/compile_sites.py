"""Find the uses of torch.utils.cpp_extension that need nvcc, or else its import."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from torchready.formats.notebook import read_notebook
from torchready.model.compile_site import CompileSite, CompileTrait
from torchready.model.paths import is_notebook
from torchready.model.text import Document
from torchready.scripts.source import ScriptSource, parse_cells, parse_with_magics
from torchready.scripts.syntax import dotted_name, imported_names, keyword_value, string_constants, walk_all

_MODULE = "torch.utils.cpp_extension"
_CUDA_EXTENSION = f"{_MODULE}.CUDAExtension"
_LOAD = f"{_MODULE}.load"
_LOAD_INLINE = f"{_MODULE}.load_inline"
_CUDA_FILE = re.compile(r"\.cuh?\b")
_ARCHITECTURE_FLAG = re.compile(r"-gencode|arch=|-arch\b")
# These hold on any machine with a GPU, so code under them is not optional there.
_USUALLY_TRUE = re.compile(r"__name__ == '__main__'|(torch\.)?cuda\.is_available\(\)( or .*)?|[\w.]+ is None")

_Traits = frozenset[CompileTrait]


def find_compile_sites(document: Document) -> tuple[CompileSite, ...]:
    notebook = read_notebook(document) if is_notebook(document.path) else None
    source = parse_cells(notebook.cells, skip_broken=True) if notebook else parse_with_magics(document)
    if source is None:
        return ()
    try:
        sites = _SiteFinder(source).find()
    except RecursionError:
        return ()
    if notebook:
        return tuple(site._replace(span=notebook.file_span(site.span)) for site in sites)
    return tuple(sites)


class _SiteFinder:
    """A search of one script's syntax."""

    def __init__(self, source: ScriptSource) -> None:
        self._source = source
        self._nodes = list(walk_all(source.body))
        self._strings = string_constants(self._nodes)
        self._imports = {name: dotted for node in self._nodes for name, dotted in _imported(node)}
        results = [node.value for node in self._nodes if isinstance(node, ast.Return)]
        self._returned_in_tuples = {item for result in results if isinstance(result, ast.Tuple) for item in result.elts}

    def find(self) -> list[CompileSite]:
        traits = self._traits_of_script()
        sites = [site for statement in self._source.body for site in self._sites_in(statement, traits)]
        if sites:
            return sites
        for statement in self._source.body:
            if any(dotted.startswith(_MODULE) for _, dotted in _imported(statement)):
                return [CompileSite(self._source.headline(statement), frozenset(["no-cuda"]))]
        return []

    def _traits_of_script(self) -> _Traits:
        traits: set[CompileTrait] = set()
        if self._targets_own_gpu():
            traits.add("own-targets")
        if any(_gives_up_without_toolkit(node) for node in self._nodes):
            traits.add("optional")
        if "TORCH_CUDA_ARCH_LIST" in self._strings:
            traits.add("sets-targets")
        return frozenset(traits)

    def _targets_own_gpu(self) -> bool:
        if any("arch=native" in text for text in self._strings):
            return True
        asks_gpu = any(isinstance(node, ast.Attribute) and node.attr == "get_device_capability" for node in self._nodes)
        return asks_gpu and any(_ARCHITECTURE_FLAG.search(text) for text in self._strings)

    def _sites_in(self, node: ast.AST, traits: _Traits) -> Iterator[CompileSite]:
        if isinstance(node, ast.Call) and self._loads_cuda(node):
            yield CompileSite(self._source.headline(node.func), traits | {"at-run-time"})
        elif isinstance(node, (ast.Name, ast.Attribute)) and dotted_name(node, self._imports) == _CUDA_EXTENSION:
            # Not only calls count: many projects choose between it and CppExtension, and call the choice.
            # `return CppExtension, CUDAExtension` chooses nothing.
            if isinstance(node.ctx, ast.Load) and node not in self._returned_in_tuples:
                yield CompileSite(self._source.headline(node), traits)
        else:
            if _can_be_skipped(node):
                traits |= {"optional"}
            for child in ast.iter_child_nodes(node):
                yield from self._sites_in(child, traits)

    def _loads_cuda(self, call: ast.Call) -> bool:
        """Tell whether this is a call of `load` or `load_inline` with CUDA sources."""
        callee = dotted_name(call.func, self._imports)
        if callee not in (_LOAD, _LOAD_INLINE):
            return False
        with_cuda = keyword_value(call, "with_cuda")
        if isinstance(with_cuda, ast.Constant) and with_cuda.value is False:
            return False
        if callee == _LOAD_INLINE:
            sources = _argument(call, "cuda_sources", position=2)
            return sources is not None and ast.unparse(sources) not in ("None", "[]", "''")
        sources = _argument(call, "sources", position=1)
        if isinstance(sources, (ast.List, ast.Tuple)) and all(isinstance(item, ast.Constant) for item in sources.elts):
            return bool(_CUDA_FILE.search(ast.unparse(sources)))
        has_cuda_flags = keyword_value(call, "extra_cuda_cflags") is not None
        return has_cuda_flags or self._names_cuda_files

    @cached_property
    def _names_cuda_files(self) -> bool:
        return any(_CUDA_FILE.search(text) for text in self._strings)


def _argument(call: ast.Call, keyword: str, *, position: int) -> ast.expr | None:
    if value := keyword_value(call, keyword):
        return value
    return call.args[position] if position < len(call.args) else None


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield what `imported_names` does, and the names that matter of a `*` from torch's module."""
    for name, dotted in imported_names(node):
        if dotted == f"{_MODULE}.*":
            yield from ((each.rpartition(".")[2], each) for each in (_CUDA_EXTENSION, _LOAD, _LOAD_INLINE))
        else:
            yield name, dotted


def _gives_up_without_toolkit(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return) and "CUDA_HOME" in ast.unparse(node.test)


def _can_be_skipped(node: ast.AST) -> bool:
    """Tell whether the code in a node may not run on a machine with a GPU, or may fail without ending the script."""
    if isinstance(node, (ast.If, ast.IfExp)):
        test = ast.unparse(node.test)
        return "CUDA_HOME" in test or not _USUALLY_TRUE.fullmatch(test)
    if isinstance(node, ast.Try):
        return any(not isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
    return False
