"""Finds the uses of torch.utils.cpp_extension that need nvcc, or else its import."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from torchready.formats.notebook import read_notebook
from torchready.model.compile_site import CompileSite, CompileTrait
from torchready.model.paths import is_notebook
from torchready.model.text import Document
from torchready.scripts.source import ScriptSource, parse_cells, parse_script

_MODULE = "torch.utils.cpp_extension"
_LOADERS = (f"{_MODULE}.load", f"{_MODULE}.load_inline")
_CUDA_FILE = re.compile(r"\.cuh?\b")
# These hold on any machine with a GPU, so code under them is not optional there.
_USUALLY_TRUE = re.compile(r"__name__ == '__main__'|(torch\.)?cuda\.is_available\(\)( or .*)?|[\w.]+ is None")


def find_compile_sites(document: Document) -> tuple[CompileSite, ...]:
    notebook = read_notebook(document) if is_notebook(document.path) else None
    if notebook:
        source = parse_cells(notebook.cells, skip_broken=True)
    else:
        source = parse_script(document) or parse_cells([document])
    if source is None:
        return ()
    try:
        found = _Script(source).sites()
    except RecursionError:
        return ()
    spans = ((source.headline(node), traits) for node, traits in found)
    return tuple(CompileSite(notebook.file_span(span) if notebook else span, traits) for span, traits in spans)


class _Script:
    def __init__(self, source: ScriptSource) -> None:
        self._body = source.body
        nodes = [node for statement in source.body for node in ast.walk(statement)]
        self._imports = dict(pair for node in nodes for pair in _imported(node))
        strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        self._names_cuda_files = any(map(_CUDA_FILE.search, strings))
        asks = any(isinstance(node, ast.Attribute) and node.attr == "get_device_capability" for node in nodes)
        passes = any(re.search(r"-gencode|arch=|-arch\b", text) for text in strings)
        self._own_targets = (asks and passes) or any("arch=native" in text for text in strings)
        self._sets_targets = "TORCH_CUDA_ARCH_LIST" in strings
        returned = (node.value for node in nodes if isinstance(node, ast.Return))
        self._passed_on = {item for value in returned if isinstance(value, ast.Tuple) for item in value.elts}
        self._may_give_up = any(map(_gives_up_without_toolkit, nodes))

    def sites(self) -> list[tuple[ast.expr | ast.stmt, frozenset[CompileTrait]]]:
        traits: frozenset[CompileTrait] = frozenset(["own-targets"] if self._own_targets else [])
        if self._may_give_up:
            traits |= {"optional"}
        if self._sets_targets:
            traits |= {"sets-targets"}
        if found := [site for statement in self._body for site in self._within(statement, traits)]:
            return list(found)
        imports = (node for node in self._body if any(name.startswith(_MODULE) for _, name in _imported(node)))
        return [(node, frozenset(["no-cuda"])) for node in islice(imports, 1)]

    def _within(
        self, node: ast.AST, traits: frozenset[CompileTrait]
    ) -> Iterator[tuple[ast.expr, frozenset[CompileTrait]]]:
        if isinstance(node, ast.Call) and self._name(node.func) in _LOADERS and self._loads_cuda(node):
            yield node.func, traits | {"at-run-time"}
        elif isinstance(node, ast.Name | ast.Attribute) and self._name(node) == f"{_MODULE}.CUDAExtension":
            # Not only calls: many projects choose between it and CppExtension, and call the choice.
            # `return CppExtension, CUDAExtension` chooses nothing.
            if isinstance(node.ctx, ast.Load) and node not in self._passed_on:
                yield node, traits
        else:
            inner: frozenset[CompileTrait] = traits | {"optional"} if _can_be_skipped(node) else traits
            for child in ast.iter_child_nodes(node):
                yield from self._within(child, inner)

    def _name(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name):
            return self._imports.get(node.id)
        owner = self._name(node.value) if isinstance(node, ast.Attribute) else None
        return f"{owner}.{node.attr}" if owner and isinstance(node, ast.Attribute) else None

    def _loads_cuda(self, call: ast.Call) -> bool:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if isinstance(flag := keywords.get("with_cuda"), ast.Constant) and flag.value is False:
            return False
        if self._name(call.func) == _LOADERS[1]:
            sources = keywords.get("cuda_sources") or next(iter(call.args[2:]), None)
            return sources is not None and ast.unparse(sources) not in ("None", "[]", "''")
        sources = keywords.get("sources") or next(iter(call.args[1:]), None)
        if isinstance(sources, ast.List | ast.Tuple) and all(isinstance(one, ast.Constant) for one in sources.elts):
            return bool(_CUDA_FILE.search(ast.unparse(sources)))
        return self._names_cuda_files or "extra_cuda_cflags" in keywords


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            names = ("CUDAExtension", "load", "load_inline") if alias.name == "*" and node.module == _MODULE else ()
            yield from ((alias.asname or name, f"{node.module}.{name}") for name in names or [alias.name])


def _gives_up_without_toolkit(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return) and "CUDA_HOME" in ast.unparse(node.test)


def _can_be_skipped(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.IfExp):
        return not _USUALLY_TRUE.fullmatch(ast.unparse(node.test)) or "CUDA_HOME" in ast.unparse(node.test)
    handlers = node.handlers if isinstance(node, ast.Try) else []
    return any(not isinstance(handler.body[-1], ast.Raise) for handler in handlers)
