"""`matrix update`: the builds on PyTorch's index and on the package index, merged into the data.

Everything is read before anything is written, so a failure leaves the old data in use.
"""

from collections.abc import Callable, Mapping
from contextlib import closing

from torchready.actions.update import access
from torchready.actions.update.bookkeeping import close_books
from torchready.actions.update.changes import describe_changes
from torchready.actions.update.client import Client, host_of
from torchready.actions.update.completeness import advance_completeness
from torchready.actions.update.draft import MatrixDraft
from torchready.actions.update.folder import read_folder, write_folder
from torchready.actions.update.index_rows import IndexCoverage, add_index_rows
from torchready.actions.update.pypi import read_pypi
from torchready.actions.update.survey import survey_index
from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.system.matrix_files import bundled_matrix, current_matrix, matrix_folder, stored_matrix_marker
from torchready.system.matrix_store import write_store


def update_store(environ: Mapping[str, str], today: str, say: Callable[[str], None]) -> list[str]:
    """For users. Returns the lines of a report, and gives `say` those of its progress."""
    bundled, before, path = bundled_matrix(), current_matrix(environ), stored_matrix_marker(environ)
    draft = MatrixDraft(bundled)
    draft.carry_over(before)
    _read_indexes(draft, environ, today, say)
    # With a clock that is behind, the result would lose to the data that it was made from.
    after = close_books(draft, max(today, bundled.date), read_folder(matrix_folder()))
    # The other parts of these two files are written by hand, so they are best taken from the running release.
    parts = {"packages": "triton", "indexes": "directories"}
    files = draft.files | {name: {part: draft.files[name][part]} for name, part in parts.items()}
    try:
        write_store(path, files, bundled)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; the old data stays in use") from error
    return [*describe_changes(before, after), *dict.fromkeys(draft.notes), f"Stored in {path}"]


def update_folder(folder: str, environ: Mapping[str, str], today: str, say: Callable[[str], None]) -> list[str]:
    """For maintainers: the same, into a shared-matrix folder."""
    files = read_folder(folder)
    before = Matrix(files.__getitem__)
    try:
        draft = MatrixDraft(before)
    except KeyError as error:
        raise UserError(f"{folder} is not a whole shared-matrix folder: it lacks {error.args[0]}") from error
    _read_indexes(draft, environ, today, say)
    after = close_books(draft, max(today, before.date), files)
    changed = {name: data for name, data in draft.files.items() if data != files[name]}
    write_folder(folder, changed)
    written = ", ".join(f"{name}.json" for name in changed) or "nothing"
    return [*describe_changes(before, after), *dict.fromkeys(draft.notes), f"Rewrote {written}"]


def _read_indexes(draft: MatrixDraft, environ: Mapping[str, str], today: str, say: Callable[[str], None]) -> None:
    pytorch, packages = access.pytorch_index(environ, draft.base), access.package_index(environ, draft.base)
    hosts = host_of(packages, "pip's package index"), host_of(pytorch, "TORCHREADY_MIRROR")
    with closing(Client(access.connection(environ), environ, say)) as client:
        try:
            say(f"Reading the package index at {hosts[0]}")
            pypi = read_pypi(client, packages, draft, say)
            say(f"Reading PyTorch's index at {hosts[1]}")
            survey = survey_index(client, pytorch, draft, say)
            reach = IndexCoverage(survey, draft)
            add_index_rows(draft, survey, reach, client, say)
        except UserError as error:
            raise UserError(f"{error}; the old data stays in use") from None
    advance_completeness(draft, survey, reach, pypi, today)
    if (newest := draft.releases("torch")[-1]) > reach.newest["torch"]:
        draft.notes.append(f"The index does not list torch {newest}, so its builds there are guesses.")
