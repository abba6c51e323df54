"""Files that tell how to get torch without giving a command for this machine."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchready.formats.file_names import is_launcher, is_script
from torchready.model.text import Document
from torchready.project.files import try_read
from torchready.project.includes import expanded
from torchready.project.reading import ReaderContext
from torchready.project.route import Route

_CUDA_INDEX = r"https?://[^\s\"'<>()]{1,200}/whl/(?:nightly/)?cu[0-9]+"
_INSTALL_PAGE = r"(?i)pytorch\.org/?(?:get-started|[)>\s\"'])"
_EXACT_PIN = r"\btorch==[0-9][0-9.]{0,12}[0-9]"
_MOST_OF_EACH = 4


class Mention(NamedTuple):
    path: str
    project: str
    installs: bool
    """A program that names a CUDA index, rather than text that tells the reader to install torch first."""
    routes: tuple[Route, ...]
    """The installs that it stands for. There are none for a link to PyTorch's own instructions."""


def find_mentions(
    blanks: Iterable[Route], routes_by_file: Mapping[str, Sequence[Route]], context: ReaderContext
) -> Iterator[Mention]:
    for blank in blanks:
        if is_script(blank.path) and not is_launcher(blank.path):
            continue
        document = try_read(context.files, blank.path)
        if document is None or ("/whl/" not in document.text and "pytorch.org" not in document.text):
            continue
        commands = tuple(route for route in routes_by_file[blank.path] if route.role == "command")
        if blank.kind in ("shell", "launcher", "inline-script"):
            if not any(route.root.options for route in commands) and (
                implied := _implied(blank, document.text, context)
            ):
                yield Mention(blank.path, blank.project, True, implied)
            continue
        prose = _prose(blank, document.text)
        with_cuda = tuple(route for route in commands if any("/cu" in option.value for option in route.root.options))
        implied = with_cuda or _implied(blank, prose, context)
        if implied or re.search(_INSTALL_PAGE, prose):
            yield Mention(blank.path, blank.project, False, implied)


def _prose(blank: Route, text: str) -> str:
    if blank.kind == "requirements":
        return "\n".join(re.findall("#.*", text))
    return text if blank.kind == "prose" else ""


def _implied(blank: Route, text: str, context: ReaderContext) -> tuple[Route, ...]:
    """An install from each CUDA index that the text names, of each torch that it pins."""
    indexes = list(dict.fromkeys(re.findall(_CUDA_INDEX, text)))[:_MOST_OF_EACH]
    if not indexes:
        return ()
    from torchready.formats.command_files import parse_prose

    lines = list(dict.fromkeys(re.findall(_EXACT_PIN, text)))[:_MOST_OF_EACH] or ["torch"]
    # Which companions come with it is not said, so each choice is allowed for.
    companions = context.matrix.tracked[1:]
    packages = [" ".join([line, *companions[:count]]) for line in lines for count in range(len(companions) + 1)]
    commands = "".join(f"pip install {one} --index-url {index}\n" for index in indexes for one in packages)
    manifests = parse_prose(Document(blank.path, commands))
    return tuple(expanded(blank._replace(root=manifest, kind="prose", named=False), context) for manifest in manifests)
