"""The row of a companion's new release: the torch and the Python that it needs."""

import re
from collections.abc import Callable

from packaging.version import Version

from torchready.actions.update.client import Client
from torchready.actions.update.draft import FROM_EARLIER, MatrixDraft
from torchready.actions.update.pages import File
from torchready.actions.update.remote_wheel import RemoteWheel
from torchready.actions.update.wheel_names import python_tags
from torchready.matrix.values import Json, version

_MAIN_PLATFORM = "linux-x86_64"
_OPEN_ENDED = re.compile(r">=[^,]+")


class Wheels:
    """One wheel of a release for each platform, opened when it is first needed."""

    def __init__(self, client: Client, files: list[File], say: Callable[[str], None]) -> None:
        self._client = client
        self._say = say
        # The oldest Python's is kept, because a dependency is often left out for the newest.
        newest_first = sorted(files, key=lambda file: file.name.oldest_python or (), reverse=True)
        self._files = {platform: file for file in newest_first for platform in file.name.platforms}
        self._opened: dict[str, RemoteWheel] = {}
        self.platforms = sorted(self._files, key=lambda platform: (platform != _MAIN_PLATFORM, platform))

    def on(self, platform: str) -> RemoteWheel:
        if platform not in self._opened:
            file = self._files[platform]
            self._say(f"      {file.name.package} {file.name.version} for {platform}")
            self._opened[platform] = RemoteWheel(self._client, file)
        return self._opened[platform]


def add_pairing(draft: MatrixDraft, package: str, release: Version, wheels: Wheels, source: str) -> Json:
    """Its row, old or new. None when its needs cannot be read: with no row, it stays unknown to the checker."""
    rows = draft.pairings(package)
    if known := next((row for row in rows if version(row["version"]) == release), None):
        return known
    read = {platform: metadata for platform in wheels.platforms if (metadata := wheels.on(platform).metadata)}
    if not read and (wheels.platforms or package in draft.tracked):
        draft.notes.append(f"{package} {release} was left out, because its requirements cannot be read.")
        return None
    row = {"version": str(release), "evidence": "seen", "source": source}
    needs = {platform: metadata.specifier("torch", platform) for platform, metadata in read.items()}
    if any(specifier is not None for specifier in needs.values()):
        row["requires"] = next(filter(None, needs.values()), "")
    if row.get("requires") and (loose := sorted(platform for platform in needs if not needs[platform])):
        row["any_torch_on"] = " ".join(loose)
    if pythons := next((metadata.requires_python for metadata in read.values()), ""):
        row["requires_python"] = pythons
    earlier = [one for one in rows if version(one["version"]) < release]
    before: Json = max(earlier, key=lambda one: version(one["version"]), default={})
    if "cuda_match" in before:
        row["cuda_match"] = before["cuda_match"]
    if "works_with" in before and not row.get("requires"):
        # It needs a torch and does not say which. Only an open range can be taken to hold for the next release.
        if not _OPEN_ENDED.fullmatch(before["works_with"]):
            draft.notes.append(f"{package} {release} was left out, because it does not say which torch it needs.")
            return None
        row |= {"works_with": before["works_with"], "evidence": "inferred", "source": f"{source} {FROM_EARLIER}"}
    rows.append(row)
    return row


def list_pypi_wheels(row: Json, files: list[File]) -> None:
    """For a companion whose builds have no tables of their own."""
    wheels = row.setdefault("wheels", {})
    for _, name in files:
        for platform in name.platforms:
            if tags := {*wheels.get(platform, "").split(), *name.pythons} - {"py2", "cp27"}:
                wheels[platform] = python_tags(tags)
        if not name.platforms:
            row["sdist"] = True
    row["wheels"] = dict(sorted(wheels.items()))
