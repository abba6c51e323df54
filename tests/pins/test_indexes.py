"""Which addresses count as PyPI or as PyTorch's index, and which are unknown."""

import pytest

from tests.support.sandbox import INDEX, PYPI_ADDRESS, machine
from torchready.model.paths import joined
from torchready.model.urls import host_and_path
from torchready.system.matrix_files import bundled_matrix

COMPANY = "https://repo.example.com/artifactory/api/pypi/ml/simple"
MIRROR = f"https://mirror.{bundled_matrix().data('indexes')['pypi_mirrors']['operators'][0]}.edu.cn"
OWN_BUILDS = [f"{name}.com" for name in bundled_matrix().data("indexes")["own_builds"]["operators"]]


@pytest.mark.parametrize(
    ("address", "torch"),
    [
        (PYPI_ADDRESS, "2.5.1+cpu"),
        (f"{MIRROR}/pypi/simple/", "2.5.1+cpu"),
        (f"{MIRROR}/pytorch-wheels/cu124", "2.5.1+cu124"),
        (f"{MIRROR}/other/simple", None),
        (PYPI_ADDRESS.replace("/simple", ".example.com/simple"), None),
        (PYPI_ADDRESS.replace("//", "//test."), None),
        (f"{MIRROR.replace('mirror', 'packages')}/pypi/simple/", None),
        ("https://pypi.internal/simple", None),
        (COMPANY, None),
        ("https://pypi.example.org/simple", None),
        ("https://nexus.example.com/repository/pypi-all/simple", None),
        ("https://wheels.example.com/cu124/torch2.5/", None),
        ("https://someone.example.io/kernels/whl/cu124", None),
        ("https://wheels.example.com/whl/cu124", None),
        ("https://mirror.example.com/whl/cu124", "2.5.1+cu124"),
        ("http://localhost:8080/whl/cu124", "2.5.1+cu124"),
        ("https://pytorch-addons.example.com/stable/xpu/us/", None),
        *((f"https://pypi.{domain}/pytorch/whl/cu124", None) for domain in OWN_BUILDS),
    ],
)
def test_an_index_holds_only_what_it_is_known_to(sandbox, address, torch):
    sandbox.given(f"--index-url {address}\ntorch==2.5.1\n")
    assert sandbox.predicted() == {"torch": torch}
    assert ("unknown-build" in sandbox.findings()) == (torch is None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", f"--extra-index-url {COMPANY}\ntorch==2.5.1+cu124\n"),
        ("Pipfile", f'[[source]]\nname = "pypi"\nurl = "{COMPANY}"\n[packages]\ntorch = "==2.5.1"\n'),
        (
            "pyproject.toml",
            f'[tool.poetry.dependencies]\ntorch = "2.5.1"\n[[tool.poetry.source]]\nname = "a"\nurl = "{COMPANY}"\n',
        ),
        (
            "pyproject.toml",
            f'[project]\ndependencies = ["torch==2.5.1"]\n[[tool.pdm.source]]\nname = "pypi"\nurl = "{COMPANY}"\n',
        ),
        ("pylock.toml", '[[packages]]\nname = "torch"\nversion = "2.5.1"\nwheels = [{ path = "w/torch.whl" }]\n'),
        ("Dockerfile", f"FROM python:3.12\nENV PIP_INDEX_URL={COMPANY}\nRUN pip install torch==2.5.1+cu124\n"),
    ],
)
def test_a_companys_index_is_unknown_in_every_format(sandbox, name, text):
    assert sandbox.given({name: text}).findings() == {"unknown-build": "info"}


@pytest.mark.parametrize("line", ["", f"--index-url {COMPANY}/\n"])
def test_this_machines_default_index_counts_as_pypi(here, monkeypatch, line):
    monkeypatch.setenv("PIP_INDEX_URL", COMPANY.replace("//", "//user:secret@"))
    assert here.given(f"{line}torch==2.5.1\n").findings() == {"cpu-only-build": "warning"}


@pytest.mark.parametrize(
    ("name", "address"), [("PIP_EXTRA_INDEX_URL", COMPANY), ("PIP_INDEX_URL", f"https://pypi.{OWN_BUILDS[0]}/simple")]
)
def test_a_configured_extra_index_or_a_vendors_does_not(here, monkeypatch, name, address):
    monkeypatch.setenv(name, address)
    assert here.given("torch==2.5.1\n").findings() == {"unknown-build": "info"}


def test_a_choice_that_depends_on_pips_version_is_unknown(sandbox):
    """pip 23.2 takes PyPI's CPU wheel for its manylinux tag, and pip 26.3 the index's CUDA wheel."""
    arm = machine("linux", "H100", arch="aarch64")
    assert sandbox.given(f"--extra-index-url {INDEX}/cu124\ntorch==2.5.1\n", on=arm).findings() == {
        "unknown-build": "info"
    }
    assert sandbox.given(f"--index-url {INDEX}/cu124\ntorch==2.5.1\n").predicted() == {"torch": "2.5.1+cu124"}


@pytest.mark.parametrize(
    ("url", "path"),
    [("file:///C:/x/index", "C:/x/index"), ("file:///d:/x", "d:/x"), ("file:///x/index", "C:/x/index")],
)
def test_a_file_url_leads_to_its_drive(url, path):
    assert joined("C:/work", host_and_path(url)[1]) == path


@pytest.mark.parametrize(("package", "rule"), [("torchdata", "cpu-only-build"), ("torch", "unknown-build")])
def test_an_extra_index_on_disk_is_unknown_only_if_it_has_torch(sandbox, package, rule):
    line = f"--extra-index-url {(sandbox.folder / 'index').as_uri()}"
    sandbox.given({"requirements.txt": f"{line}\ntorch==2.5.1\n", f"index/{package}/index.html": ""})
    assert set(sandbox.findings()) == {rule}
