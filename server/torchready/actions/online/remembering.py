"""Adds a walk's answers to those in the user's data folder."""

import json
from collections.abc import Mapping

from torchready.actions.online.walk import Found
from torchready.actions.update.published_rows import published_files
from torchready.matrix.values import Json
from torchready.model.errors import UserError
from torchready.system.matrix_files import answers_path, current_matrix, released_matrix
from torchready.system.matrix_store import read_store, write_sealed


def remember(found: Found, environ: Mapping[str, str], today: str) -> None:
    if not (found.leading or found.apart or found.untold):
        return
    # The file is read again, as another run may have added to it during the walk.
    path = answers_path(environ)
    store = read_store(path)
    files: dict[str, Json] = {name: json.loads(line) for name, line in store.lines.items()} if store else {}
    tables = files.setdefault("packages", {"pulls_in": {}, "answers": {}})

    published, pulls_in = published_files(found.leading, found.omitting, current_matrix(environ))
    files |= published
    tables["pulls_in"] |= pulls_in
    released = released_matrix(environ).packages
    # A package that the matrix follows by itself only gains releases.
    tables["answers"] |= {name: {"date": today} for name in found.leading if not released.is_followed(name)}
    for name in sorted({*found.apart, *found.untold}):
        # Another project may have asked for another release.
        earlier = tables["answers"].get(name, {}).get("apart_in", "")
        releases = dict.fromkeys(f"{earlier} {found.apart.get(name, '')}".split())
        tables["answers"][name] = {"date": today, "apart_in": " ".join(releases)}
    try:
        write_sealed(path, today, files)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
