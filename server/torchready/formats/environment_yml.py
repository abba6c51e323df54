"""Conda's environment.yml: what conda installs, and then what pip does."""

import re
from collections.abc import Iterator
from typing import Any

from torchready.formats.conda_specs import conda_entries, pinned_version
from torchready.formats.requirements_txt import entries_of
from torchready.formats.source_text import SourceText
from torchready.model.encoding import legible
from torchready.model.errors import UserError
from torchready.model.paths import name_of
from torchready.model.requirement import BadLine, InstallerOption, Manifest, RequirementLine, RuntimeOverride
from torchready.model.text import Document, Span

Node = Any
_DEEPEST = 100
# The reader refuses these even in comments, and after a value. A space keeps every position.
_AS_SPACES = re.compile("[\x7f-\x9f\x0c\u2028\u2029]|(?<=[^\n\t])\t")


def parse_environment_yml(document: Document) -> list[Manifest]:
    """Raises UserError for text that is not YAML."""
    root = _compose(document)
    dependencies = _items(_child(root, "dependencies"))
    scalars = _scalars(document, dependencies)
    conda = [
        entry._replace(entry_span=whole, syntax="yaml") for source, whole in scalars for entry in conda_entries(source)
    ]
    conda += [
        InstallerOption("channel", source.text) for source, _ in _scalars(document, _items(_child(root, "channels")))
    ]
    # Aliases can name one list any number of times.
    sections = {id(section): section for item in dependencies if (section := _child(item, "pip"))}
    lines = _scalars(document, [item for section in sections.values() for item in _items(section)])
    pip = [entry._replace(syntax="yaml") for source, whole in lines for entry in entries_of(source, whole)]
    requirement_lines = tuple(entry for entry in conda if isinstance(entry, RequirementLine))
    shared = Manifest(
        document.path,
        command=("conda", "env", "create", "-f", name_of(document.path)),
        runtime=RuntimeOverride(pinned_version(requirement_lines, "python")),
    )
    return [
        shared._replace(
            lines=requirement_lines,
            options=tuple(one for one in conda if isinstance(one, InstallerOption)),
            installer="conda",
        ),
        shared._replace(
            lines=tuple(entry for entry in pip if isinstance(entry, RequirementLine)),
            options=tuple(entry for entry in pip if isinstance(entry, InstallerOption)),
            bad_lines=tuple(entry for entry in pip if isinstance(entry, BadLine)),
            name="pip",
            follows=True,
        ),
    ]


def _compose(document: Document) -> Node:
    """Nodes are not turned into values, so an alias costs nothing however much it stands for."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    name = name_of(document.path)
    if _nesting(document.text) > _DEEPEST:
        raise UserError(f"{name}: nested more than {_DEEPEST} deep")
    try:
        return YAML(typ="safe", pure=True).compose(_AS_SPACES.sub(" ", legible(document.text)))
    except (YAMLError, RecursionError, ValueError, AssertionError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", None)
        raise UserError(f"{name}: not valid YAML{'' if line is None else f' at line {line + 1}'}") from error


def _nesting(text: str) -> int:
    deepest = depth = 0
    for character in text if text.count("[") + text.count("{") > _DEEPEST else "":
        depth = max(0, depth + (character in "[{") - (character in "]}"))
        deepest = max(deepest, depth)
    return deepest


def _child(node: Node, key: str) -> Node:
    pairs = node.value if getattr(node, "id", "") == "mapping" else ()
    return next((value for name, value in pairs if name.value == key), None)


def _items(node: Node) -> list[Node]:
    return list({id(item): item for item in node.value}.values()) if getattr(node, "id", "") == "sequence" else []


def _scalars(document: Document, nodes: list[Node]) -> Iterator[tuple[SourceText, Span]]:
    for node in nodes:
        whole = Span(document.path, node.start_mark.index, node.end_mark.index)
        start = document.text.find(node.value, whole.start, whole.end) if node.id == "scalar" and node.value else -1
        if start >= 0:
            yield SourceText.at(document.path, node.value, start), whole
