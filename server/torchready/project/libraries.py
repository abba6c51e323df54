"""Requirement files that a library's build reads as its dependencies."""

import re

from torchready.formats.file_names import project_folder
from torchready.model.paths import name_of
from torchready.model.requirement import Manifest
from torchready.project.files import Files, is_listed, try_read

_READS_REQUIREMENTS = {
    "pyproject.toml": r"""(?s)\A(?!.*package\s*=\s*false).*\bfiles?\s*=[^\]}}=]{{0,500}}["'/]{name}["']""",
    "setup.cfg": r"install.requires\s*=\s*file:[^\n]*\b{name}",
    "setup.py": r"""(?s)\A(?=.*install_requires).*["'/]{name}["']""",
}
"""For each build file, a pattern that shows it to read the requirements file `{name}`."""


def is_published(manifest: Manifest, files: Files) -> bool:
    """Tell whether a build file takes its dependencies from this one, as with `install_requires = file: deps.txt`."""
    # A build refuses options, so a file that has one is an application's, or is filtered first.
    if any(option.kind != "requirement" for option in manifest.options):
        return False
    folder, name = project_folder(manifest.path), name_of(manifest.path)
    for build_file, pattern in _READS_REQUIREMENTS.items():
        if not is_listed(files, folder, build_file):
            continue
        document = try_read(files, f"{folder}/{build_file}")
        if document and name in document.text and re.search(pattern.format(name=re.escape(name)), document.text):
            return True
    return False
