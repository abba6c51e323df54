"""What a file's name says about its purpose."""

import re

from torchready.model.paths import name_of, parent, suffix_of

REQUIREMENTS_FOLDERS = ("requirements", "constraints", "reqs")

PASTED = "<stdin>"
"""The name of the file, in the current folder, that stands for text from standard input."""

_LAUNCHER = r"(?i)launch|install|setup_|one.?click|start|webui|bootstrap"


def is_script(path: str) -> bool:
    return suffix_of(path) in ("py", "pyw", "ipynb")


def is_launcher(path: str) -> bool:
    """Tell whether a Python script is of the kind that installs torch before it starts the program, as launch.py is."""
    return path.lower().endswith(".py") and re.search(_LAUNCHER, name_of(path)) is not None and not is_test(path)


def is_test(path: str) -> bool:
    """Tell whether a Python script holds tests, whose commands may be wrong on purpose."""
    name = name_of(path).lower()
    return name.startswith("test_") or name.endswith("_test.py") or name == "conftest.py"


def is_constraints_file(path: str) -> bool:
    return "constraint" in name_of(path).lower() or name_of(parent(path)).lower() == "constraints"


def project_folder(path: str) -> str:
    """Return the folder that a file installs: `app` for both app/requirements.txt and app/requirements/gpu.txt."""
    folder = parent(path)
    for candidate in (folder, parent(folder)):
        if name_of(candidate).lower() in REQUIREMENTS_FOLDERS:
            return parent(candidate)
    return folder
