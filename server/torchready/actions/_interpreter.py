"""What it takes to start the project's Python."""

import os
import sys
from collections.abc import Mapping

from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.system.python.embedded import path_files

# What `conda activate` puts on PATH. Conda's DLLs, OpenSSL and MKL among them, are found nowhere else.
_CONDA_WINDOWS_FOLDERS = ("", "/Library/mingw-w64/bin", "/Library/usr/bin", "/Library/bin", "/Scripts")
_VARIABLES_OF_ANOTHER_PYTHON = ("PYTHONHOME", "PYTHONPATH", "PYTHONINSPECT", "__PYVENV_LAUNCHER__")


def interpreter_of(environment: Environment) -> str:
    for damage in environment.damage:
        if damage.kind == "base-python-gone":
            raise UserError(f"The Python of {environment.root} cannot start: {damage.detail}. Create it again.")
    if environment.interpreter is None:
        raise UserError(f"{environment.root} has no Python executable, so nothing can run there. Create it again.")
    return environment.interpreter


def cannot_start(program: str, error: OSError) -> UserError:
    return UserError(f"{program} cannot be started ({error.strerror or error}). Repair it, or choose another.")


def agent_script(name: str) -> str:
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "agent", f"{name}.py")


def child_environ(
    environment: Environment, environ: Mapping[str, str], windows: bool = sys.platform == "win32"
) -> dict[str, str]:
    """Return the variables that the project's Python needs when its environment was never activated."""
    child = {name: value for name, value in environ.items() if name not in _VARIABLES_OF_ANOTHER_PYTHON}
    child["PYTHONIOENCODING"] = "utf-8:replace"
    child["PYTHONUNBUFFERED"] = "1"
    if environment.kind == "embedded" and path_files(environment.root):
        # Some releases add the user's site-packages despite the file, which launchers prevent with -s.
        child["PYTHONNOUSERSITE"] = "1"
    if windows and environment.kind == "conda":
        folders = [(environment.root + folder).replace("/", "\\") for folder in _CONDA_WINDOWS_FOLDERS]
        child["PATH"] = ";".join(filter(None, [*folders, child.get("PATH")]))
    return child
