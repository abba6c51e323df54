"""The report marks what the user has to change, and nothing that is healthy."""

import pytest

from tests.support.cases import CASES, set_up_case
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, machine

pytestmark = pytest.mark.usefixtures("warm_matrix")

OLD_DRIVER = machine("linux", driver="535.104.05")
KEPLER = machine("linux", "GTX 680", "580.95.05")


def marked(sandbox) -> dict[str, str]:
    table = sandbox.run("doctor").out.partition("\n\n")[0]
    rows = [(line[:12].strip(), *line[12:].split(maxsplit=1)) for line in table.splitlines() if line[0] != " "]
    return {label: text for label, verdict, text in rows if verdict == "problem"}


@pytest.mark.parametrize(
    ("files", "on", "installed", "labels"),
    [
        ("torch==2.5.1\n", BLACKWELL, None, ["Files"]),
        ("torch==2.5.1\n", BLACKWELL, {"torch": "2.5.1+cu124"}, ["Files", "torch"]),
        ("torch==2.5.1\n", BLACKWELL, {"torch": "2.7.0+cu128"}, ["Files"]),
        (f"-i {INDEX}/cu128\ntorch\n", BLACKWELL, {"torch": "2.5.1+cu124"}, ["torch"]),
        ("torch==2.7.0\n", BLACKWELL | {"driver": "575.57.08"}, {"torch": "2.8.0+cu128"}, ["Files"]),
        ("torch==2.5.1\n", LINUX, {"torch": "2.6.0+cu124"}, ["torch"]),
        (f"-i {INDEX}/cu130\ntorch==2.9.1\n", OLD_DRIVER, None, ["Files"]),
        ("torch==2.5.1\n", machine("linux", driver="390.157"), None, ["Driver"]),
        ("torch==2.5.1\n", KEPLER, None, ["GPU"]),
        ("torch==2.5.1\n", LINUX | {"glibc": "musl"}, None, ["System"]),
    ],
)
def test_the_machine_is_marked_only_where_no_other_build_would_work(sandbox, files, on, installed, labels):
    assert list(marked(sandbox.given(files, on, installed))) == labels


@pytest.mark.parametrize(
    ("case", "label"),
    [
        ("chatterbox-forces-torch26", "Files"),
        ("python-32-bit", "Python"),
        ("python314-on-cu124-index", "Files"),
        ("amd-linux-override-from-another-generation", "Variables"),
        ("ld-library-path-shadows-wheel", "Library path"),
        ("flash-attn-without-nvcc", "Toolkit"),
        ("cuda-build-no-driver", "Driver"),
    ],
)
def test_one_fault_marks_one_link(sandbox, case, label):
    set_up_case(sandbox, next(name for name in CASES if name.endswith(f"/{case}")))
    assert list(marked(sandbox)) == [label]


def test_the_marked_row_names_the_faulty_file_and_not_a_healthy_one(sandbox):
    files = {"requirements.txt": "torch==2.8.0\n", "old/requirements.txt": "torch==2.5.1\n"}
    assert marked(sandbox.given(files, BLACKWELL))["Files"].startswith("old/requirements.txt")


@pytest.mark.parametrize("name", CASES)
def test_a_link_is_marked_exactly_when_there_is_a_problem(sandbox, name):
    set_up_case(sandbox, name)
    assert bool(marked(sandbox)) == bool(sandbox.run("doctor").code)
