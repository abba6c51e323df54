"""The package index's part of an update: its builds of torch and the companions, and what each release needs."""

from collections.abc import Callable

from packaging.version import Version

from torchready.actions.update.client import IndexClient, host_of
from torchready.actions.update.companion_rows import ReleaseWheels, add_companion_row, list_pypi_wheels
from torchready.actions.update.draft import FROM_EARLIER, FROM_PYPI, MatrixDraft
from torchready.actions.update.pages import FilesByRelease, ListedFile, by_release, read_files
from torchready.actions.update.remote_wheel import RemoteWheel, WheelMetadata
from torchready.actions.update.wheel_names import ANY_PLATFORM
from torchready.matrix.builds import ANY_VARIANT, EVERY_RELEASE_PLATFORM, PYPI
from torchready.matrix.values import Json, satisfies, version
from torchready.model.errors import UserError
from torchready.model.numbers import parse_numbers
from torchready.model.variant import accelerator, cuda_variant
from torchready.resolve.requirements import exact_version

_CUDA_RUNTIMES = ("cuda-toolkit", "nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime-cu11")
"""The dependencies whose version is that of CUDA."""
_BYTES_PER_MB = 1_000_000


def read_pypi(
    client: IndexClient, url: str, draft: MatrixDraft, say: Callable[[str], None]
) -> dict[str, FilesByRelease]:
    """Put what is new into the draft, and return what the index lists of each package."""
    listed = {}
    family = draft.base.family
    for number, package in enumerate(family, start=1):
        say(f"  [{number}/{len(family)}] {package}")
        files = _read_page(client, url, package, draft)
        # PyPI allows no labels, so a file with one is the index owner's own build.
        listed[package] = by_release(file for file in files if not file.name.label)
        rows = _PackageRows(draft, package, page_marks_yanks=any(file.link.yanked for file in files))
        oldest = rows.oldest_release()
        for release, release_files in listed[package].items():
            if release >= oldest:
                rows.add_release(release, release_files, ReleaseWheels(client, release_files, say))
    return listed


def _read_page(client: IndexClient, url: str, package: str, draft: MatrixDraft) -> list[ListedFile]:
    files = read_files(client, f"{url}/{package}/", f"the page of {package}", package, expected=True)
    if files is not None:
        return files
    if package == "torch":
        raise UserError(f"pip's package index at {host_of(url)} has no page for torch, or refuses to show it")
    draft.notes.append(f"The package index has no page for {package}, so its data stays as it was.")
    return []


class _PackageRows:
    """Writes what PyPI has of one package into the draft."""

    def __init__(self, draft: MatrixDraft, package: str, *, page_marks_yanks: bool) -> None:
        self._draft = draft
        self._package = package
        self._is_torch = package == "torch"
        self._page_marks_yanks = page_marks_yanks

    def oldest_release(self) -> Version:
        """Return the release at which the data starts."""
        if self._is_torch:
            return self._draft.releases("torch")[0]
        return version(self._draft.companion_rows(self._package)[0]["version"])

    def add_release(self, release: Version, files: list[ListedFile], wheels: ReleaseWheels) -> None:
        if self._is_torch:
            self._add_builds(release, files, wheels, similar_torch=f"<={release}")
            return
        row = add_companion_row(self._draft, self._package, release, wheels, FROM_PYPI)
        if row is None:
            return
        if self._package in self._draft.index_packages:
            self._add_builds(release, files, wheels, similar_torch=row.get("works_with", row.get("requires", "")))
        else:
            list_pypi_wheels(row, files)
            self._mark_yanked(row, files)

    def _add_builds(self, release: Version, files: list[ListedFile], wheels: ReleaseWheels, similar_torch: str) -> None:
        """Add or update a row for each platform. `similar_torch` admits the torches from which to guess a variant."""
        for platform in wheels.platforms:
            platform_files = [file for file in files if platform in file.name.platforms]
            rows = self._draft.rows(self._package, platform)
            row = next((row for row in rows if row["where"] == PYPI and version(row["version"]) == release), None)
            if row is None and release < self._draft.complete_through(self._package):
                # Old files that are missing were left out on purpose: those of torch 1.7.0 for Windows are malformed.
                continue
            if row is not None and row["source"] == FROM_EARLIER:
                rows.remove(row)
                row = None
            if row is None:
                row = self._new_row(platform_files, platform, wheels.on(platform), similar_torch)
                rows.append(row)
            self._draft.add_pythons(row, platform_files)
            self._mark_yanked(row, platform_files)

    def _new_row(self, files: list[ListedFile], platform: str, wheel: RemoteWheel, similar_torch: str) -> Json:
        row = {**self._draft.fields_from_names(files), "where": PYPI}
        if self._is_torch and (size := max(file.link.size or 0 for file in files)):
            row["size_mb"] = max(1, round(size / _BYTES_PER_MB))
        if self._is_torch and platform == EVERY_RELEASE_PLATFORM and (triton := _required_triton(wheel, platform)):
            self._draft.pair_triton(triton, row["version"])
        if variant := _read_variant(wheel, platform, is_torch=self._is_torch):
            return {**row, "variant": variant, "evidence": "seen", "source": FROM_PYPI}
        variant = self._variant_of_torch(similar_torch, platform)
        return {**row, "variant": variant, "evidence": "inferred", "source": FROM_EARLIER}

    def _variant_of_torch(self, specifier: str, platform: str) -> str:
        """Return PyPI's variant of the newest torch that a specifier admits, or else of the newest of all."""
        rows = [row for row in self._draft.rows("torch", platform) if row["where"] == PYPI]
        if not rows:
            return "cpu"
        nearest = max(rows, key=lambda row: (satisfies(row["version"], specifier), version(row["version"])))
        return str(nearest["variant"])

    def _mark_yanked(self, row: Json, files: list[ListedFile]) -> None:
        if all(file.link.yanked for file in files):
            row["yanked"] = True
        elif self._page_marks_yanks:
            # Some mirrors leave the mark out, so its absence counts only on a page that has one.
            row.pop("yanked", None)


def _required_triton(wheel: RemoteWheel, platform: str) -> str | None:
    """Return the release that a torch wheel pins, with `==` or with `~=`."""
    specifier = wheel.metadata.specifier("triton", platform) if wheel.metadata else None
    return exact_version(specifier.replace("~=", "==")) if specifier else None


def _read_variant(wheel: RemoteWheel, platform: str, *, is_torch: bool) -> str | None:
    """Read what a wheel was built for from its contents, since PyPI's file names do not say."""
    if platform == ANY_PLATFORM:
        return ANY_VARIANT
    if platform.startswith("macos"):
        return "cpu"
    version_file = wheel.version_file
    if version_file and version_file.version:
        if cuda := parse_numbers(version_file.cuda or ""):
            return cuda_variant(cuda)
        label = version_file.version.partition("+")[2]
        if accelerator(label) and label.isalnum():
            return label
        if accelerator(label) or is_torch:
            return "cpu"
    return _variant_from_dependencies(wheel.metadata, platform) if wheel.metadata else None


def _variant_from_dependencies(metadata: WheelMetadata, platform: str) -> str | None:
    for name in _CUDA_RUNTIMES:
        specifier = metadata.specifier(name, platform)
        cuda = parse_numbers(specifier.lstrip("=~")) if specifier else None
        if cuda and len(cuda) > 1:
            return cuda_variant(cuda)
    return None
