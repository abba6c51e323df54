"""The row in companions.json of a companion's new release: the torch and the Python that it needs."""

import re
from collections.abc import Callable, Mapping

from packaging.version import Version

from torchready.actions.update.client import IndexClient
from torchready.actions.update.draft import FROM_EARLIER, MatrixDraft
from torchready.actions.update.pages import ListedFile
from torchready.actions.update.remote_wheel import RemoteWheel, WheelMetadata
from torchready.actions.update.wheel_names import python_tags
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM
from torchready.matrix.values import Json, version

_OPEN_ENDED = re.compile(r">=[^,]+")
_PYTHON_2 = {"py2", "cp27"}


class ReleaseWheels:
    """One wheel of a release for each platform, opened when it is first needed."""

    def __init__(self, client: IndexClient, files: list[ListedFile], say: Callable[[str], None]) -> None:
        self._client = client
        self._say = say
        # The oldest Python's is kept, because a dependency is often left out for the newest.
        newest_first = sorted(files, key=lambda file: file.name.oldest_python or (), reverse=True)
        self._files = {platform: file for file in newest_first for platform in file.name.platforms}
        self._opened: dict[str, RemoteWheel] = {}
        self.platforms = sorted(self._files, key=lambda platform: (platform != EVERY_RELEASE_PLATFORM, platform))

    def on(self, platform: str) -> RemoteWheel:
        if platform not in self._opened:
            file = self._files[platform]
            self._say(f"      {file.name.package} {file.name.version} for {platform}")
            self._opened[platform] = RemoteWheel(self._client, file)
        return self._opened[platform]

    def metadata(self) -> dict[str, WheelMetadata]:
        """Return the metadata of each platform's wheel, where it can be read."""
        return {platform: metadata for platform in self.platforms if (metadata := self.on(platform).metadata)}


def add_companion_row(
    draft: MatrixDraft, package: str, release: Version, wheels: ReleaseWheels, source: str
) -> Json | None:
    """Return a release's row, old or new. Return None if its needs cannot be read, so that it stays unknown."""
    rows = draft.companion_rows(package)
    for row in rows:
        if version(row["version"]) == release:
            return row

    metadata = wheels.metadata()
    if not metadata and (wheels.platforms or package in draft.index_packages):
        draft.notes.append(f"{package} {release} was left out, because its requirements cannot be read.")
        return None
    row = {"version": str(release), "evidence": "seen", "source": source, **_fields_from_metadata(metadata)}

    earlier = [other for other in rows if version(other["version"]) < release]
    previous: Json = max(earlier, key=lambda other: version(other["version"]), default={})
    if "cuda_match" in previous:
        row["cuda_match"] = previous["cuda_match"]
    if "works_with" in previous and not row.get("requires"):
        # It needs a torch and does not say which. Only an open range can be taken to hold for the next release.
        if not _OPEN_ENDED.fullmatch(previous["works_with"]):
            draft.notes.append(f"{package} {release} was left out, because it does not say which torch it needs.")
            return None
        row |= {"works_with": previous["works_with"], "evidence": "inferred", "source": f"{source} {FROM_EARLIER}"}
    rows.append(row)
    return row


def _fields_from_metadata(by_platform: Mapping[str, WheelMetadata]) -> dict[str, str]:
    fields = {}
    required = {platform: metadata.specifier("torch", platform) for platform, metadata in by_platform.items()}
    if specifiers := [specifier for specifier in required.values() if specifier]:
        fields["requires"] = specifiers[0]
        if unlimited := sorted(platform for platform, specifier in required.items() if not specifier):
            fields["any_torch_on"] = " ".join(unlimited)
    elif "" in required.values():
        fields["requires"] = ""

    first = next(iter(by_platform.values()), None)
    if first and first.requires_python:
        fields["requires_python"] = first.requires_python
    return fields


def list_pypi_wheels(row: Json, files: list[ListedFile]) -> None:
    """Record PyPI's files in the row of a companion that has no tables in builds/."""
    wheels = row.get("wheels", {})
    for file in files:
        if not file.name.platforms:
            row["sdist"] = True
        for platform in file.name.platforms:
            if tags := {*wheels.get(platform, "").split(), *file.name.pythons} - _PYTHON_2:
                wheels[platform] = python_tags(tags)
    row["wheels"] = dict(sorted(wheels.items()))
