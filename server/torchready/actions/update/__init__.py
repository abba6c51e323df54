"""`matrix update`: the builds on PyTorch's index, the package index and the GPU vendors' indexes, merged into the data.

Everything is read before anything is written, so a failure leaves the old data in use.
"""

from collections.abc import Callable, Mapping
from contextlib import closing

from torchready.actions.update import access
from torchready.actions.update.bookkeeping import finalize
from torchready.actions.update.changes import MatrixUpdate, changes_between
from torchready.actions.update.client import IndexClient, host_of
from torchready.actions.update.completeness import advance_completeness
from torchready.actions.update.draft import MatrixDraft
from torchready.actions.update.folder import read_folder, write_folder
from torchready.actions.update.index_rows import IndexCoverage, add_index_rows
from torchready.actions.update.kernel_rows import add_kernel_rows
from torchready.actions.update.listing import read_pytorch_index
from torchready.actions.update.published import refresh_published
from torchready.actions.update.pypi import read_pypi
from torchready.actions.update.vendor_rows import add_vendor_rows, carry_over_vendor_rows
from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.system.matrix_files import bundled_matrix, matrix_folder, released_matrix, stored_matrix_marker
from torchready.system.matrix_store import write_store

_GENERATED_PARTS = {"packages": "triton", "indexes": "directories"}
"""The rest of these two files is maintained by people, so it is best taken from the running release."""


def update_store(environ: Mapping[str, str], today: str, say: Callable[[str], None]) -> MatrixUpdate:
    """Update the user's stored data. `say` is given the lines of the progress."""
    bundled = bundled_matrix()
    before = released_matrix(environ)
    draft = MatrixDraft(bundled)
    draft.carry_over(before)
    carry_over_vendor_rows(draft, before.data("indexes")["vendors"])
    _read_indexes(draft, environ, today, say)
    # With a clock that is behind, the result would lose to the data that it was made from.
    after = finalize(draft, max(today, bundled.date), read_folder(matrix_folder()))

    files = draft.files | {name: {part: draft.files[name][part]} for name, part in _GENERATED_PARTS.items()}
    vendors = draft.files["indexes"]["vendors"]
    changed = [key for key, vendor in bundled.data("indexes")["vendors"].items() if vendor != vendors[key]]
    files["indexes"]["vendors"] = {key: {"builds": vendors[key]["builds"]} for key in changed}
    pulls_in = draft.files["packages"]["pulls_in"]
    files["packages"]["pulls_in"] = {name: pulls_in[name] for name in pulls_in if f"published/{name}" in files}
    path = stored_matrix_marker(environ)
    try:
        write_store(path, files, bundled)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; the old data stays in use") from error
    return MatrixUpdate(changes_between(before, after), list(dict.fromkeys(draft.notes)), [path])


def update_folder(folder: str, environ: Mapping[str, str], today: str, say: Callable[[str], None]) -> MatrixUpdate:
    """Update a maintainer's shared-matrix folder, as `update_store` does the store."""
    files = read_folder(folder)
    # A package that was just added to packages.json has no file yet.
    before = Matrix(lambda name: files.get(name, {}) if name.startswith("published/") else files[name])
    try:
        draft = MatrixDraft(before)
    except KeyError as error:
        raise UserError(f"{folder} is not a whole shared-matrix folder: it lacks {error.args[0]}") from error
    _read_indexes(draft, environ, today, say)
    after = finalize(draft, max(today, before.date), files)

    changed = {name: data for name, data in draft.files.items() if data != files.get(name)}
    write_folder(folder, changed)
    paths = [f"{name}.json" for name in changed]
    return MatrixUpdate(changes_between(before, after), list(dict.fromkeys(draft.notes)), paths)


def _read_indexes(draft: MatrixDraft, environ: Mapping[str, str], today: str, say: Callable[[str], None]) -> None:
    pytorch_url = access.pytorch_index(environ, draft.base)
    pypi_url = access.package_index(environ, draft.base)
    pypi_host = host_of(pypi_url, "pip's package index")
    pytorch_host = host_of(pytorch_url, access.MIRROR_VARIABLE)
    with closing(IndexClient(access.network_settings(environ), environ, say)) as client:
        try:
            say(f"Reading the package index at {pypi_host}")
            on_pypi = read_pypi(client, pypi_url, draft, say)
            refresh_published(client, pypi_url, draft, today, say)
            say(f"Reading PyTorch's index at {pytorch_host}")
            listing = read_pytorch_index(client, pytorch_url, draft, say)
            coverage = IndexCoverage(listing, draft)
            add_index_rows(draft, listing, coverage, client, say)
        except UserError as error:
            raise UserError(f"{error}; the old data stays in use") from None
        add_kernel_rows(draft, on_pypi["torch"], listing, client, say)
    _read_vendors(draft, environ, say)
    advance_completeness(draft, listing, coverage, on_pypi, today)
    newest = draft.releases("torch")[-1]
    if newest > coverage.newest["torch"]:
        draft.notes.append(f"The index does not list torch {newest}, so its builds there are guesses.")


def _read_vendors(draft: MatrixDraft, environ: Mapping[str, str], say: Callable[[str], None]) -> None:
    if not access.reads_vendors(environ):
        say(f"Not reading the GPU vendors' indexes: name their mirror in {access.VENDOR_MIRROR_VARIABLE}")
        return
    # Most users need none of them, so one that is down is not waited for again and again.
    settings = access.network_settings(environ)
    with closing(IndexClient(settings._replace(retries=min(settings.retries, 1)), environ, say)) as client:
        add_vendor_rows(draft, client, access.vendor_mirror(environ), say)
