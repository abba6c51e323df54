"""The sentences that a source file can print."""

import ast
from pathlib import Path


def sentences_in(path: Path) -> list[str]:
    """Return each text of several words that is no docstring. "install" stands for what an f-string fills in."""
    return [text for text in _texts(ast.parse(path.read_bytes())) if " " in text]


def _texts(node):
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "install" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)
