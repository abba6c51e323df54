"""Each row of the registry of formats works, and the lists of files outside Python agree with it."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from torchready.formats.file_names import PASTED, is_script
from torchready.formats.pyproject_folder import PyprojectFolder
from torchready.formats.registry import FORMATS, kind_of
from torchready.model.text import Document
from torchready.system.matrix_files import bundled_matrix

TOP = Path(__file__).parents[2]
OF_FILES = {kind: row for kind, row in FORMATS.items() if row.example != PASTED}
ROWS = pytest.mark.parametrize("row", OF_FILES.values(), ids=OF_FILES)


def paths_of(row):
    """Return a path for each way in which a file can be of this format."""
    stem = row.example.rpartition(".")[0]
    paths = [row.example, *row.names, *(f"{stem}.{suffix}" for suffix in row.suffixes)]
    return paths + [f"{folder}/base.{suffix}" for folder in row.folders for suffix in row.suffixes]


@ROWS
def test_a_format_has_a_reader_and_its_files_are_not_taken_for_another(row):
    empty = Document(f"/project/{row.example}", "")
    second_argument = {"matrix": [bundled_matrix()], "folder": [PyprojectFolder()], None: []}[row.reader_takes]
    assert not any(manifest.lines for manifest in row.read(empty, *second_argument))
    is_known_by_name = row.names or row.suffixes or row.pattern
    for path in paths_of(row):
        assert kind_of(f"/project/{path}") == (row.kind if is_known_by_name else None), path
        assert is_known_by_name or is_script(path)


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("requirements/gpu/cuda.txt", "requirements"),
        ("requirements/README.txt", "requirements"),
        ("requirements/a/b/cuda.txt", None),
        ("envs/gpu/base.yml", None),
        ("frequencies.txt", None),
        ("Dockerfile.gpu", "dockerfile"),
        ("Dockerfile.in", "dockerfile"),
        ("build_dockerfile.sh", "shell"),
        ("Dockerfile.dockerignore", None),
        ("dockerfile.md", None),
        ("write_dockerfile.py", None),
        ("write_dockerfile.pyw", None),
        ("Dockerfile_tutorial.ipynb", None),
    ],
)
def test_a_name_tells_the_format(path, kind):
    assert kind_of(f"/project/{path}") == kind


@ROWS
def test_the_pre_commit_hook_runs_for_it(row):
    (hook,) = YAML(typ="safe", pure=True).load(TOP / ".pre-commit-hooks.yaml")
    missing = [path for path in paths_of(row) if not re.search(hook["files"], path)]
    assert not missing, f"Make `files` in .pre-commit-hooks.yaml match {missing}."


def without_braces(glob):
    braces = re.search(r"\{(.*?)\}", glob)
    if braces is None:
        return [glob]
    choices = [glob[: braces.start()] + choice + glob[braces.end() :] for choice in braces[1].split(",")]
    return [plain for choice in choices for plain in without_braces(choice)]


@ROWS
def test_the_extension_sends_it_to_the_server(row):
    source = (TOP / "extension/src/files.ts").read_text(encoding="utf-8")
    globs = [plain for glob in re.findall(r'(?m)^  "(.+)",$', source) for plain in without_braces(glob)]
    # A notebook is sent as one, by its cells.
    paths = [path.lower() for path in paths_of(row) if not path.endswith(".ipynb")]
    missing = [path for path in paths if not any(fnmatchcase(path, glob) for glob in globs)]
    assert not missing, f"Add a glob for {missing} to SYNCED_GLOBS in extension/src/files.ts."


@ROWS
def test_the_extension_starts_the_server_for_it(row):
    source = (TOP / "extension/src/detectProject.ts").read_text(encoding="utf-8")
    patterns = re.findall(r"const (?:PYTHON_FILE|INSTRUCTIONS) =\s+/(.+)/i;", source)
    assert any(re.search(pattern, row.example, re.IGNORECASE) for pattern in patterns), (
        f"Make PYTHON_FILE (or, for a file of any language, INSTRUCTIONS) in detectProject.ts match {row.example}."
    )
