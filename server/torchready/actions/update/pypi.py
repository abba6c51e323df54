"""The package index's part of an update: its builds of torch and the companions, and what each release needs."""

from collections.abc import Callable, Iterable, Mapping

from packaging.version import Version

from torchready.actions.update.client import Client, host_of
from torchready.actions.update.draft import FROM_EARLIER, FROM_PYPI, MatrixDraft
from torchready.actions.update.pages import File, read_files
from torchready.actions.update.pairings import Wheels, add_pairing, list_pypi_wheels
from torchready.actions.update.remote_wheel import Metadata, RemoteWheel
from torchready.actions.update.wheel_names import ANY
from torchready.matrix.builds import PYPI
from torchready.matrix.values import Json, satisfies, version
from torchready.model.errors import UserError
from torchready.model.numbers import parse_numbers
from torchready.model.variant import accelerator, cuda_variant
from torchready.resolve.requirements import exact_version

Releases = Mapping[Version, list[File]]

_NAME_THE_CUDA = ("cuda-toolkit", "nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime-cu11")


def read_pypi(client: Client, url: str, draft: MatrixDraft, say: Callable[[str], None]) -> dict[str, Releases]:
    """Puts what is new into the draft, and returns what the index lists."""
    listed, family = {}, draft.base.family
    for number, package in enumerate(family, 1):
        say(f"  [{number}/{len(family)}] {package}")
        files = read_files(client, f"{url}/{package}/", f"the page of {package}", package, expected=True)
        if files is None and package == "torch":
            raise UserError(f"pip's package index at {host_of(url)} has no page for torch, or refuses to show it")
        if files is None:
            draft.notes.append(f"The package index has no page for {package}, so its data stays as it was.")
        # PyPI allows no labels, so a file with one is the index owner's own build.
        releases = listed[package] = by_release(file for file in files or () if not file.name.label)
        tells_yanks = any(file.link.yanked for file in files or ())
        oldest = draft.releases(package)[0] if package == "torch" else version(draft.pairings(package)[0]["version"])
        for release, own in releases.items():
            if release >= oldest:
                _add_release(draft, package, release, own, Wheels(client, own, say), tells_yanks)
    return listed


def by_release(files: Iterable[File]) -> Releases:
    """Oldest first."""
    releases: dict[Version, list[File]] = {}
    for file in sorted(files, key=lambda file: file.name.version):
        releases.setdefault(file.name.version, []).append(file)
    return releases


def _add_release(
    draft: MatrixDraft, package: str, release: Version, files: list[File], wheels: Wheels, tells_yanks: bool
) -> None:
    pairing = None if package == "torch" else add_pairing(draft, package, release, wheels, FROM_PYPI)
    if package != "torch" and pairing is None:
        return
    if package not in draft.tracked:
        list_pypi_wheels(pairing, files)
        _mark_yanked(pairing, files, tells_yanks)
        return
    for platform in wheels.platforms:
        own, rows = [file for file in files if platform in file.name.platforms], draft.rows(package, platform)
        row = next((row for row in rows if row["where"] == PYPI and version(row["version"]) == release), None)
        if row is None and release < draft.complete_through(package):
            # Old files that are missing were left out on purpose: those of torch 1.7.0 for Windows are malformed.
            continue
        if row is None or row["source"] == FROM_EARLIER:
            if row:
                rows.remove(row)
            row = _new_row(draft, own, platform, wheels.on(platform), pairing)
            rows.append(row)
        draft.add_pythons(row, own)
        _mark_yanked(row, own, tells_yanks)


def _new_row(draft: MatrixDraft, files: list[File], platform: str, wheel: RemoteWheel, pairing: Json) -> Json:
    row = {**draft.described(files), "where": PYPI, "evidence": "seen", "source": FROM_PYPI}
    if pairing is None:
        if size := max(file.link.size or 0 for file in files):
            row["size_mb"] = max(1, round(size / 1e6))
        triton = wheel.metadata.specifier("triton", platform) if platform == "linux-x86_64" and wheel.metadata else None
        if pinned := exact_version((triton or "").replace("~=", "==")):
            draft.pair_triton(pinned, row["version"])
    if variant := _variant(wheel, platform, is_torch=pairing is None):
        return {**row, "variant": variant}
    guess = _guessed_variant(draft, platform, row["version"], pairing)
    return {**row, "variant": guess, "evidence": "inferred", "source": FROM_EARLIER}


def _variant(wheel: RemoteWheel, platform: str, *, is_torch: bool) -> str | None:
    """PyPI's file names do not say what a wheel was built for, but its contents do."""
    if platform == ANY or platform.startswith("macos"):
        return ANY if platform == ANY else "cpu"
    if (inside := wheel.version_file) and inside.version:
        label = inside.version.partition("+")[2]
        if cuda := parse_numbers(inside.cuda or ""):
            return cuda_variant(cuda)
        if accelerator(label) or is_torch:
            return label if accelerator(label) and label.isalnum() else "cpu"
    return _required_cuda(wheel.metadata, platform) if wheel.metadata else None


def _required_cuda(metadata: Metadata, platform: str) -> str | None:
    pinned = (parse_numbers((metadata.specifier(name, platform) or "").lstrip("=~")) for name in _NAME_THE_CUDA)
    return next((cuda_variant(cuda) for cuda in pinned if cuda and len(cuda) > 1), None)


def _guessed_variant(draft: MatrixDraft, platform: str, release: str, pairing: Json) -> str:
    """That of the torch before it, or for a companion, of the newest torch that it suits."""
    suits = pairing.get("works_with", pairing.get("requires", "")) if pairing else f"<={release}"
    rows = [row for row in draft.rows("torch", platform) if row["where"] == PYPI]
    nearest = max(rows, key=lambda row: (satisfies(row["version"], suits), version(row["version"])), default=None)
    return str(nearest["variant"]) if nearest else "cpu"


def _mark_yanked(row: Json, files: list[File], tells_yanks: bool) -> None:
    if all(file.link.yanked for file in files):
        row["yanked"] = True
    elif tells_yanks:
        # Some mirrors leave the mark out, so its absence counts only on a page that has one.
        row.pop("yanked", None)
