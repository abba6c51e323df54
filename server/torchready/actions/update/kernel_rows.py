"""The rows in kernels.json of new CUDA builds, from the header in each wheel that lists its architectures."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from packaging.version import Version

from torchready.actions.update.client import IndexClient, host_of
from torchready.actions.update.draft import FROM_EARLIER, FROM_WHEEL, MatrixDraft
from torchready.actions.update.listing import IndexListing
from torchready.actions.update.pages import FilesByRelease, ListedFile
from torchready.actions.update.remote_wheel import DamagedWheel, RemoteWheel
from torchready.backends.cuda import measured_kernels
from torchready.matrix.builds import PYPI
from torchready.matrix.hardware import Kernels, kernel_row_key
from torchready.matrix.values import Json, series, version
from torchready.model.errors import UserError
from torchready.model.numbers import dotted
from torchready.model.variant import cuda_version

# A release has about a dozen CUDA builds, and each costs under two megabytes.
_MOST_WHEELS = 60


class _CudaBuild(NamedTuple):
    """The wheels that share a list of kernels, wherever they lie and whichever Pythons they are for."""

    release: Version
    variant: str
    platform: str

    def __str__(self) -> str:
        return f"torch {self.release}+{self.variant} for {self.platform}"


def add_kernel_rows(
    draft: MatrixDraft, on_pypi: FilesByRelease, listing: IndexListing, client: IndexClient, say: Callable[[str], None]
) -> None:
    """Read one wheel of each new CUDA build, newest first. A build whose wheel cannot be read stays as it was."""
    wheels: dict[_CudaBuild, list[ListedFile]] = {}
    for build, file in (*_wheels_on_pypi(draft, on_pypi), *_wheels_on_index(listing)):
        if cuda_version(build.variant) and build.platform in draft.base.platforms:
            wheels.setdefault(build, []).append(file)
    new_builds = sorted((build for build in wheels if _is_unread(build, draft)), reverse=True)
    if len(new_builds) > _MOST_WHEELS:
        draft.notes.append(f"Only the newest {_MOST_WHEELS} builds were read for their kernels. Update again for more.")

    reader = _KernelReader(client, draft.notes)
    for build in new_builds[:_MOST_WHEELS]:
        say(f"  the kernels of {build}")
        if kernels := reader.read_any(wheels[build]):
            _record(draft, build, kernels)


def _wheels_on_pypi(draft: MatrixDraft, on_pypi: FilesByRelease) -> Iterator[tuple[_CudaBuild, ListedFile]]:
    for platform, row in draft.every_row("torch"):
        # A variant that is only a guess would put the kernels in another build's row.
        if row["where"] == PYPI and row["evidence"] == "seen":
            build = _CudaBuild(version(row["version"]), row["variant"], platform)
            if files := [file for file in on_pypi.get(build.release, ()) if platform in file.name.platforms]:
                yield build, files[0]


def _wheels_on_index(listing: IndexListing) -> Iterator[tuple[_CudaBuild, ListedFile]]:
    for directory, files in listing.files.items():
        first_files: dict[_CudaBuild, ListedFile] = {}
        for file in files:
            if file.name.package == "torch":
                first_files.setdefault(_CudaBuild(file.name.version, directory, file.name.platforms[0]), file)
        yield from first_files.items()


def _is_unread(build: _CudaBuild, draft: MatrixDraft) -> bool:
    """Tell whether a build has no list of kernels, or is a new patch release with only that of its series."""
    rows = draft.files["kernels"].get(build.platform, [])
    if _has_row(rows, build.release.base_version, build.variant):
        return False
    is_new_release = not draft.base.builds("torch", build.platform).of(str(build.release))
    return is_new_release or not _has_row(rows, dotted(series(build.release)), build.variant)


def _has_row(rows: list[Json], torch: str, variant: str) -> bool:
    return any(kernel_row_key(row) == (torch, variant, "wheel") for row in rows)


class _KernelReader:
    """Reads wheels, and asks no more of a server that has failed or that would send them whole."""

    def __init__(self, client: IndexClient, notes: list[str]) -> None:
        self._client = client
        self._notes = notes
        self._abandoned_hosts: set[str] = set()

    def read_any(self, files: Iterable[ListedFile]) -> Kernels | None:
        for file in files:
            try:
                if kernels := self._read(file):
                    return kernels
            except UserError as error:
                self._notes.append(f"Some kernels stay unknown: {error}.")
        return None

    def _read(self, file: ListedFile) -> Kernels | None:
        host = host_of(file.link.url, f"the address of {file.link.name}")
        if host in self._abandoned_hosts:
            return None
        wheel = RemoteWheel(self._client, file)
        try:
            architectures = wheel.architectures
        except DamagedWheel:
            raise
        except UserError:
            self._abandoned_hosts.add(host)
            raise
        if wheel.is_too_large:
            self._abandoned_hosts.add(host)
            raise UserError(f"{host} does not answer range requests")
        return measured_kernels(architectures)


def _record(draft: MatrixDraft, build: _CudaBuild, kernels: Kernels) -> None:
    """Add the row of a release, and let the other patch releases of its series be taken to have the same."""
    if not kernels.sass:
        return
    row = {"variant": build.variant, "form": "wheel", "sass": " ".join(map(dotted, kernels.sass))}
    if kernels.exact:
        row["exact"] = " ".join(map(dotted, kernels.exact))
    row["ptx"] = dotted(min(kernels.ptx)) if kernels.ptx else "none"

    rows = draft.files["kernels"].setdefault(build.platform, [])
    torch_series = dotted(series(build.release))
    if not _has_row(rows, torch_series, build.variant):
        rows.append({"torch": torch_series, **row, "evidence": "inferred", "source": f"{FROM_WHEEL} {FROM_EARLIER}"})
    rows.append({"torch": build.release.base_version, **row, "evidence": "seen", "source": FROM_WHEEL})
