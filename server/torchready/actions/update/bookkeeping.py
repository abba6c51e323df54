"""The parts of the data that follow from its rows: directories, sources and known gaps. The lints use these too."""

from collections.abc import Iterator, Mapping

from torchready.actions.update.draft import SOURCES, MatrixDraft, directories_of
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json, version
from torchready.model.numbers import dotted
from torchready.model.variant import cuda_version


def close_books(draft: MatrixDraft, date: str, every_file: Mapping[str, Json]) -> Matrix:
    """`every_file` includes those that an update leaves alone, because they cite sources too."""
    draft.put_in_order()
    files = draft.files
    result = Matrix(lambda name: files[name] if name in files else draft.base.data(name))
    files["meta"] |= {"date": date, "unknown": known_gaps(result)}
    listing = files["indexes"]["directories"]
    listing["names"] = " ".join(sorted(directories_with_builds(result)))
    used = {key for name, data in {**every_file, **files}.items() if shares_sources(name, data) for key in cited(data)}
    defined = {key: {"what": what} for key, what in SOURCES.items()} | files["sources"]
    files["sources"] = {key: defined[key] for key in sorted(defined) if key in used}
    return result


def known_gaps(matrix: Matrix) -> Json:
    """The CUDA builds of torch that have no list of kernels, and the CUDA versions that have no driver floor."""
    kernels: dict[str, set[tuple[str, str]]] = {}
    floors = set()
    for platform in matrix.platforms:
        for build in matrix.builds("torch", platform).all():
            if cuda := cuda_version(build.variant):
                if matrix.kernels(build.version, build.variant, platform, "wheel") is None:
                    kernels.setdefault(platform, set()).add((build.release, build.variant))
                if matrix.driver_floor(cuda, platform.partition("-")[0]) is None:
                    floors.add(cuda)
    return {
        "kernels": {
            platform: " ".join(map("+".join, sorted(builds, key=lambda build: (version(build[0]), build[1]))))
            for platform, builds in kernels.items()
        },
        "driver_floors": " ".join(map(dotted, sorted(floors))),
    }


def directories_with_builds(matrix: Matrix) -> set[str]:
    tables = (rows for platform in ("any", *matrix.platforms) for rows in matrix.data(f"builds/{platform}").values())
    return {directory for rows in tables for row in rows for directory in directories_of(row)}


def shares_sources(name: str, data: Json) -> bool:
    """errors.json cites in free text, and some files have a table of sources of their own."""
    return name != "errors" and "sources" not in data


def cited(data: Json) -> Iterator[str]:
    if isinstance(data, dict) and isinstance(data.get("source"), str):
        yield from data["source"].split()
    for child in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from cited(child)
