"""Requirement files that a library's build reads as its dependencies."""

import re

from torchready.formats.file_names import project_folder
from torchready.model.paths import name_of
from torchready.model.requirement import Manifest
from torchready.project.files import is_listed, try_read
from torchready.project.reading import ReaderContext

_READS = {
    "setup.py": r"""(?s)\A(?=.*install_requires).*["'/]{name}["']""",
    "setup.cfg": r"install.requires\s*=\s*file:[^\n]*\b{name}",
    "pyproject.toml": r"""(?s)\A(?!.*package\s*=\s*false).*\bfiles?\s*=[^\]}}=]{{0,500}}["'/]{name}["']""",
}


def build_files(path: str, context: ReaderContext) -> list[str]:
    folder = project_folder(path)
    return [f"{folder}/{name}" for name in sorted(_READS) if is_listed(context.files, folder, name)]


def is_published(manifest: Manifest, context: ReaderContext) -> bool:
    """A build refuses options, so a file that has one is an application's, or is sifted first."""
    if any(option.kind != "requirement" for option in manifest.options):
        return False
    name = name_of(manifest.path)
    documents = filter(None, (try_read(context.files, path) for path in build_files(manifest.path, context)))
    return any(
        name in one.text and re.search(_READS[name_of(one.path)].format(name=re.escape(name)), one.text)
        for one in documents
    )
