"""The matrix on disk: the one that ships with torchready, and the one that `matrix update` stored."""

import json
import os
from collections.abc import Mapping

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json
from torchready.system.user_folders import user_folder

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def matrix_folder() -> str:
    """Inside the package once it is built, and at the top of the repository before that."""
    packaged = os.path.join(_PACKAGE, "shared-matrix")
    return (
        packaged if os.path.isdir(packaged) else os.path.normpath(os.path.join(_PACKAGE, "..", "..", "shared-matrix"))
    )


def matrix_in(folder: str) -> Matrix:
    def load(name: str) -> Json:
        with open(os.path.join(folder, f"{name}.json"), "rb") as file:
            return json.load(file)

    return Matrix(load)


def bundled_matrix() -> Matrix:
    return matrix_in(matrix_folder())


def current_matrix(environ: Mapping[str, str]) -> Matrix:
    """The newer of the stored and the bundled one. It does not change when an update lands later."""
    bundled, path = bundled_matrix(), stored_matrix_marker(environ)
    if not os.path.isfile(path):
        return bundled
    from torchready.system.matrix_store import read_store

    store = read_store(path)
    return store.over(bundled) if store and store.date >= bundled.date else bundled


def stored_matrix_marker(environ: Mapping[str, str]) -> str:
    """The store, in the user's data folder. It need not exist, and every update replaces it whole."""
    return f"{user_folder('DATA', environ, os.path.expanduser('~'))}/matrix.jsonl".replace(os.sep, "/")
