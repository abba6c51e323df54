"""Routes and matrices that are built in memory, for tests of prediction."""

from tests.support.sandbox import INDEX
from torchready.backends.target import platform_target
from torchready.formats.requirements_txt import parse_requirements
from torchready.matrix.matrix import Matrix
from torchready.model.machine import Python
from torchready.model.text import Document
from torchready.project.route import LockEntries, Route
from torchready.resolve.predict import predict
from torchready.system.matrix_files import bundled_matrix

MATRIX = bundled_matrix()
LINUX = platform_target("linux-x86_64", Python((3, 11, 9)))
WINDOWS = platform_target("windows-x86_64", Python((3, 11, 9)))
CU121 = f"--index-url {INDEX}/cu121"


def route_of(*lines, before=None, locked=(), **manifest_fields):
    """Return the route of a requirements file with these lines."""
    manifest = parse_requirements(Document("/project/requirements.txt", "\n".join(lines)))._replace(**manifest_fields)
    return Route(
        manifest,
        "requirements",
        lines=manifest.lines,
        options=manifest.options,
        before=before,
        locked=LockEntries(locked),
    )


def predicted(*lines, target=LINUX, matrix=MATRIX, **route_fields):
    return predict(route_of(*lines, **route_fields), target, matrix)


def versions(prediction):
    return {name: candidate.build.full_version for name, candidate in prediction.selected.items()}


def matrix_with(companions):
    """Add companions, each given as the torch specifiers of its releases 1.0, 2.0 and so on."""
    rows = {
        name: [_row(f"{number}.0", specifier) for number, specifier in enumerate(specifiers, start=1)]
        for name, specifiers in companions.items()
    }
    extended = MATRIX.data("companions") | rows
    return Matrix(lambda name: extended if name == "companions" else MATRIX.data(name))


def _row(version, requires):
    return {"version": version, "requires": requires, "wheels": {"any": "py3"}, "evidence": "seen", "source": "pypi"}


def matrix_publishing(packages):
    """Add packages outside torch's family. Each maps its releases, oldest first, to their requirements.

    In place of a list of requirements there may be a row, as the files in `published/` have them.
    """
    files = {f"published/{name}": {"releases": list(_published_rows(releases))} for name, releases in packages.items()}
    facts = MATRIX.data("packages")
    files["packages"] = facts | {"pulls_in": facts["pulls_in"] | dict.fromkeys(packages, "")}
    return Matrix(lambda name: files[name] if name in files else MATRIX.data(name))


def _published_rows(releases):
    before = []
    for versions, entry in releases.items():
        row = entry if isinstance(entry, dict) else {"adds": entry}
        yield {"versions": versions, "drops": before, "wheels": {"any": "py3"}, "requires_python": ""} | row
        before = row.get("adds", [])
