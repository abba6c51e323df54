"""Packages that list the same file with different contents, so that installing one overwrote the other."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from torchready.model.contents import FileConflict
from torchready.system.contents.packages import Reading, RecordedPackage
from torchready.system.contents.records import RecordedFile

_LARGEST_FILE_TO_HASH = 50_000_000
_MOST_CLAIMS = 8
"""The most packages that are compared over one file, which keeps the number of pairs small."""

_Pair = tuple[str, str]
_SharedFile = tuple[RecordedFile, RecordedFile]


def find_conflicts(reading: Reading, on_gpu: Collection[str]) -> tuple[FileConflict, ...]:
    """Return the conflicts in which a package of `on_gpu` takes part, or two that the matrix knows as alternatives."""
    groups = [sorted(reading.packages.keys() & group) for group in reading.matrix.packages.alternatives]
    alternatives = {pair for group in groups for pair in combinations(group, 2)}
    sharing_library = {pair for pair in _sharing_a_library(reading) if pair[0] in on_gpu or pair[1] in on_gpu}
    conflicts = []
    for pair in sorted(sharing_library.union(alternatives)):
        first, second = (reading.packages[name] for name in pair)
        if first.site != second.site or (first.is_repackaged and second.is_repackaged):
            continue
        differing = _differing_files(first, second)
        if differing and (pair in alternatives or differing[0][0].is_library):
            on_disk = _owner_on_disk(pair, differing, first.site, reading)
            conflicts.append(FileConflict(pair, differing[0][0].path, len(differing), on_disk))
        elif pair in alternatives and not _lists_contents(first) and not _lists_contents(second):
            conflicts.append(FileConflict(pair, example="", file_count=0, on_disk=None))
    return tuple(conflicts)


def _sharing_a_library(reading: Reading) -> Iterator[_Pair]:
    """Yield the pairs that list one library. Stray files that many packages ship, such as tests/, harm nobody."""
    owners = defaultdict(set)
    for package in reading.packages.values():
        for library in package.libraries:
            owners[package.site, library.path].add(package.name)
    for names in owners.values():
        yield from combinations(sorted(names)[:_MOST_CLAIMS], 2)


def _lists_contents(package: RecordedPackage) -> bool:
    return any(file.digest or file.size is not None for file in package.files)


def _differing_files(first: RecordedPackage, second: RecordedPackage) -> list[_SharedFile]:
    """Return both rows of each file that two packages disagree on: libraries first, and of those the largest."""
    of_second = {file.path: file for file in second.files}
    shared = [(file, of_second[file.path]) for file in first.files if file.path in of_second]
    differing = [rows for rows in shared if _differ(*rows)]
    return sorted(differing, key=lambda rows: (not rows[0].is_library, -(rows[0].size or 0)))


def _differ(first: RecordedFile, second: RecordedFile) -> bool:
    if first.size is not None and second.size is not None and first.size != second.size:
        return True
    # Digests of other lengths are of another algorithm or encoding.
    return len(first.digest) == len(second.digest) and first.digest != second.digest


def _owner_on_disk(pair: _Pair, differing: Sequence[_SharedFile], site: str, reading: Reading) -> str | None:
    """Name the package that all the files came from. Their sizes mostly tell, and else the smallest one's digest."""
    owners: set[str] = set()
    for rows in differing:
        size = reading.files.size(f"{site}/{rows[0].path}")
        if size is not None and rows[0].size != rows[1].size:
            owners.update(name for name, row in zip(pair, rows, strict=True) if row.size == size)
    if not owners:
        rows = min(differing, key=lambda rows: rows[0].size or 0)
        path = f"{site}/{rows[0].path}"
        if (reading.files.size(path) or 0) <= _LARGEST_FILE_TO_HASH:
            owners.update(name for name, row in zip(pair, rows, strict=True) if row.matches(path))
    return owners.pop() if len(owners) == 1 else None
