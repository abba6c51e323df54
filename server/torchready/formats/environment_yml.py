"""Conda's environment.yml: what conda installs, and then what pip does."""

import re
from collections.abc import Iterable, Iterator

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from torchready.formats.conda_specs import conda_entries, pinned_version
from torchready.formats.errors import FormatError
from torchready.formats.requirement import Entry, manifest_of
from torchready.formats.requirements_txt import building_of, entries_of
from torchready.formats.source_text import SourceText
from torchready.model.encoding import legible
from torchready.model.paths import name_of
from torchready.model.requirement import InstallerOption, Manifest, RuntimeOverride
from torchready.model.text import Document, Span

_DEEPEST_NESTING = 100
# The library refuses these even in comments, and after a value. A space keeps every position.
_AS_SPACES = re.compile("[\x7f-\x9f\x0c\u2028\u2029]|(?<=[^\n\t])\t")


def parse_environment_yml(document: Document) -> list[Manifest]:
    root = _compose(document)
    conda = manifest_of(document.path, list(_conda_entries(document, root)))
    statements = list(_pip_statements(document, root))
    entries = [entry._replace(syntax="yaml") for statement in statements for entry in entries_of(*statement)]
    pip = manifest_of(document.path, entries)._replace(building=building_of(source for source, _ in statements))
    command = ("conda", "env", "create", "-f", name_of(document.path))
    runtime = RuntimeOverride(pinned_version(conda.lines, "python"))
    return [
        conda._replace(command=command, runtime=runtime, installer="conda"),
        pip._replace(command=command, runtime=runtime, name="pip", follows=True),
    ]


def _conda_entries(document: Document, root: Node | None) -> Iterator[Entry]:
    for source, entry_span in _scalars(document, _items(_child(root, "dependencies"))):
        for entry in conda_entries(source):
            yield entry._replace(entry_span=entry_span, syntax="yaml")
    for source, _ in _scalars(document, _items(_child(root, "channels"))):
        yield InstallerOption("channel", source.text)


def _pip_statements(document: Document, root: Node | None) -> Iterator[tuple[SourceText, Span]]:
    sections = [_child(item, "pip") for item in _items(_child(root, "dependencies"))]
    for section in _each_once(filter(None, sections)):
        yield from _scalars(document, _items(section))


def _compose(document: Document) -> Node | None:
    """Parse the text into nodes. They are not turned into values, so an alias costs nothing whatever it stands for."""
    name = name_of(document.path)
    if _is_nested_too_deeply(document.text):
        raise FormatError(name, f"nested more than {_DEEPEST_NESTING} deep")
    try:
        root: Node | None = YAML(typ="safe", pure=True).compose(_AS_SPACES.sub(" ", legible(document.text)))
    except (YAMLError, RecursionError, ValueError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise FormatError(name, f"not valid YAML{place}") from error
    return root


def _is_nested_too_deeply(text: str) -> bool:
    depth = 0
    for bracket in re.findall(r"[][{}]", text):
        depth = depth + 1 if bracket in "[{" else max(0, depth - 1)
        if depth > _DEEPEST_NESTING:
            return True
    return False


def _child(node: Node | None, key: str) -> Node | None:
    if not isinstance(node, MappingNode):
        return None
    return next((value for name, value in node.value if name.value == key), None)


def _items(node: Node | None) -> list[Node]:
    return _each_once(node.value) if isinstance(node, SequenceNode) else []


def _each_once(nodes: Iterable[Node]) -> list[Node]:
    """Drop repeats, since aliases can name one node any number of times."""
    return list({id(node): node for node in nodes}.values())


def _scalars(document: Document, nodes: Iterable[Node]) -> Iterator[tuple[SourceText, Span]]:
    """Yield the text of each scalar that is written as it reads, and its span with any quotes."""
    for node in nodes:
        if not isinstance(node, ScalarNode) or not node.value:
            continue
        span = Span(document.path, node.start_mark.index, node.end_mark.index)
        start = document.text.find(node.value, span.start, span.end)
        if start >= 0:
            yield SourceText.at(document.path, node.value, start), span
