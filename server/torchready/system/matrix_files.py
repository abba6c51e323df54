"""The matrix on disk: the one that ships with torchready, and the one that `matrix update` stored."""

import json
import logging
import os
from collections.abc import Mapping

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json
from torchready.system.user_folders import user_folder

logger = logging.getLogger(__name__)

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def matrix_folder() -> str:
    """Return the bundled matrix's folder: in the package once it is built, and at the repository's top before."""
    packaged = os.path.join(_PACKAGE, "shared-matrix")
    if os.path.isdir(packaged):
        return packaged
    return os.path.normpath(os.path.join(_PACKAGE, "..", "..", "shared-matrix"))


def matrix_in(folder: str) -> Matrix:
    def load(name: str) -> Json:
        with open(os.path.join(folder, f"{name}.json"), "rb") as file:
            return json.load(file)

    return Matrix(load)


def bundled_matrix() -> Matrix:
    return matrix_in(matrix_folder())


def current_matrix(environ: Mapping[str, str]) -> Matrix:
    """Return the newer of the stored matrix and the bundled one. It does not change when an update lands later."""
    bundled, path = bundled_matrix(), stored_matrix_marker(environ)
    if not os.path.isfile(path):
        logger.debug("using the bundled matrix of %s, as there is none at %s", bundled.date, path)
        return bundled
    from torchready.system.matrix_store import read_store

    store = read_store(path)
    if store is None or store.date < bundled.date:
        why = "is older" if store else "is damaged, or in a later format"
        logger.debug("using the bundled matrix of %s, as %s %s", bundled.date, path, why)
        return bundled
    logger.debug("using the matrix of %s in %s", store.date, path)
    return store.over(bundled)


def stored_matrix_marker(environ: Mapping[str, str]) -> str:
    """Return the path of the stored matrix. It need not exist, and every update replaces it whole."""
    return f"{user_folder('DATA', environ, os.path.expanduser('~'))}/matrix.jsonl".replace(os.sep, "/")
