"""Requirement files are read as pip reads them."""

import pytest

from tests.support.sandbox import INDEX, LINUX, PYPI_ADDRESS
from torchready.formats.requirements_txt import parse_requirements
from torchready.model.text import Document

CU124 = f"{INDEX}/cu124"


def test_each_part_of_a_pin_has_its_position():
    text = '# note\n  Torch[opt] >= 2.1 , \\\n<3 ; os_name == "nt"  # why\n'
    (pin,) = parse_requirements(Document("/r.txt", text)).lines
    spans = (pin.name_span, pin.version_span, pin.marker_span, pin.entry_span)
    assert [text[span.start : span.end] for span in spans] == [
        "Torch",
        ">= 2.1 , \\\n<3",
        ' ; os_name == "nt"',
        text[7:-1],
    ]
    assert (pin.name, str(pin.specifier), pin.extras) == ("torch", "<3,>=2.1", {"opt"})


@pytest.mark.parametrize(
    ("text", "build"),
    [
        (f"--extra-index-url={CU124}\ntorch==2.5.1", "2.5.1+cu124"),
        (f"--extra-index {CU124}\ntorch==2.5.1", "2.5.1+cu124"),
        (f"-i{CU124}\ntorch", "2.6.0+cu124"),
        (f'torch==2.5.1\n--extra-index-url "{CU124}"', "2.5.1+cu124"),
        (f"--pre --extra-index-url {CU124}\ntorch==2.5.1", "2.5.1+cu124"),
        (f"--extra-index-url \\\n  {CU124}\ntorch==2.5.1", "2.5.1+cu124"),
        (f"--extra-index-url {CU124}\n--index-url {PYPI_ADDRESS}\ntorch==2.5.1", "2.5.1+cpu"),
        (f"-f {INDEX}/cu118/torchvision/ -f {CU124}/torch/\ntorch==2.5.1", "2.5.1+cpu"),
        (f"# --extra-index-url {CU124} \\\ntorch==2.5.1", "2.5.1+cpu"),
        (f"--extra-index-url {CU124}\ntorch===2.5.1", "2.5.1+cpu"),
        (f"--extra-index-url {CU124}\ntorch", "2.16.0+cpu"),
        (f"--extra-index-url {CU124}\n--extra-index-url {INDEX}/cu118\ntorch==2.5.1", "2.5.1+cu124"),
        (f"-f {INDEX}/torch/\ntorch==2.7.1", "2.7.1+cu128"),
        (f"-f {CU124}\ntorch==2.5.1", "2.5.1+cpu"),
        ("--extra-index-url https://download-r2.pytorch.org/whl/cu124/\ntorch==2.5.1", "2.5.1+cu124"),
        ("--extra-index-url https://mirror.example.edu/pytorch/whl/cu121\ntorch==2.5.1", "2.5.1+cu121"),
        ("-f https://data.pyg.org/whl/torch-2.5.1+cu124.html\ntorch==2.5.1", "2.5.1+cpu"),
        (f"torch @ {CU124}/torch-2.5.1%2Bcu124-cp312-cp312-win_amd64.whl#sha256=00", "2.5.1+cu124"),
        (f"--extra-index-url {CU124}\ntorch==2.5.1 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11", "2.5.1+cu124"),
        ('torch==2.4.1; python_version < "3.12"\ntorch==2.5.1; platform_machine == "AMD64"', "2.5.1+cpu"),
        ("not a requirement!\n--no-such-option\ntorch==2.5.1", "2.5.1+cpu"),
        ("torch==${TORCH_VERSION}", None),
        ("torch @ git+https://example.org/pytorch.git", None),
        (f"--pre --index-url {INDEX}/nightly/cu130\ntorch", None),
        ("--no-index\ntorch==2.5.1", None),
    ],
)
def test_prediction(sandbox, text, build):
    assert sandbox.given(text).predicted() == {"torch": build}


def test_includes_and_constraints_are_followed(sandbox):
    files = {
        "requirements.txt": "-r deps/base.txt\n-c deps/limits.txt\n",
        "deps/base.txt": "torch\n-r ../sources.txt\n",
        "deps/limits.txt": "torch<2.6\ntorchaudio==2.1.0\n",
        "sources.txt": f"--extra-index-url {CU124}\n",
    }
    assert sandbox.given(files).predicted() == {"torch": "2.5.1+cu124"}


def test_a_folder_of_wheels_is_a_source(sandbox):
    wheel = "wheels/torch-2.5.1+cu121-cp312-cp312-win_amd64.whl"
    assert sandbox.given({"requirements.txt": "-f wheels\ntorch==2.5.1\n", wheel: ""}).predicted() == {
        "torch": "2.5.1+cu121"
    }


def test_a_conda_export_is_not_for_pip(sandbox):
    export = "# $ conda create --name <env> --file <this file>\n# platform: linux-64\npytorch=1.7.1=py3.8_cuda10.2\n"
    assert sandbox.given(export, on=LINUX).findings() == {}


def test_pips_own_configuration_counts_only_without_a_machine_file(sandbox, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", CU124)
    sandbox.given({"requirements.txt": "torch==2.5.1+cu124\n", ".python-version": "3.12\n"}, on=LINUX)
    assert sandbox.faults() == {"missing-index"}
    assert "missing-index" not in sandbox.bare("check").out


def test_a_wheel_of_pypi_is_known_by_its_path(sandbox):
    url = "https://files.example.org/packages/ab/12/0f/torch-2.5.1-cp312-cp312-win_amd64.whl"
    assert sandbox.given(url).predicted() == {"torch": "2.5.1+cpu"}
