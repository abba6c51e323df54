"""Tells a virtual environment that has been deleted from a mistyped name, or from a place to keep out of."""

import os
import re

from torchready.model.paths import is_within, name_of, parent
from torchready.system.fs import names_in, project_path

_INTERPRETER = re.compile(r"(?i)(.+)/(?:bin|Scripts)/python[0-9.]*t?(?:\.exe)?")
_USUAL_NAME = re.compile(r"(?i)\.?[\w-]*?v?env(?:[-_.0-9][\w.-]*)?")
_COLLECTIONS = (".virtualenvs", "virtualenvs", ".venvs", "venvs", "Envs")


def deleted_environment(named: str, folder: str) -> str | None:
    """Return the root of a named environment that is gone, and that may be made again for the project in `folder`.

    That is so for `.venv` and `gpu/bin/python` in the project, and for `~/.virtualenvs/gpu`. It is not for `.vnev`,
    nor for `/usr/bin/python3.9`.
    """
    path = project_path(named)
    interpreter = _INTERPRETER.fullmatch(path)
    root = interpreter[1] if interpreter else path
    is_gone = not os.path.lexists(root) or (os.path.isdir(root) and not names_in(root))
    if not is_gone or is_within(folder, root) or not os.path.isdir(parent(root)):
        return None
    if name_of(parent(root)) in _COLLECTIONS:
        return root
    is_near = is_within(root, folder) or (is_within(folder, parent(root)) and parent(parent(root)) != parent(root))
    return root if is_near and (interpreter or _USUAL_NAME.fullmatch(name_of(root))) else None
