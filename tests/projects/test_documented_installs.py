"""A document's install, with the variables that it exports, the files that a build reads, and the step before it."""

import pytest

from tests.support.sandbox import INDEX, LINUX
from tests.support.vendor_machines import RADEON

PIN = "torch==2.5.1+cu121\n"
EXPORT = f"export PIP_EXTRA_INDEX_URL={INDEX}/cu121"
INSTALL = "pip install torch==2.5.1+cu121"
DYNAMIC = '[project]\nname = "demo"\nversion = "1"\ndynamic = ["dependencies", "optional-dependencies"]\n'
HATCH = f'{DYNAMIC}[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["requirements.txt"]\n'
SETUPTOOLS = f'{DYNAMIC}[tool.setuptools.dynamic]\ndependencies = {{ file = "requirements.txt" }}\n'


def block(*lines):
    return "```\n" + "".join(f"{line}\n" for line in lines) + "```\n"


@pytest.mark.parametrize(
    "text",
    [
        block(EXPORT, "", "# now install", INSTALL),
        block(EXPORT) + "Then:\n" + block(INSTALL),
        block(f'$env:PIP_EXTRA_INDEX_URL = "{INDEX}/cu121"', INSTALL),
        block(f"set PIP_EXTRA_INDEX_URL={INDEX}/cu121", INSTALL),
        block(f"export UV_INDEX={INDEX}/cu121", f"uv {INSTALL}"),
        block(EXPORT, "pip install wheel", INSTALL),
        block(EXPORT.replace("cu121", "cu118"), "pip install wheel", EXPORT, INSTALL),
    ],
)
def test_a_command_gets_the_index_that_the_document_has_exported(sandbox, text):
    sandbox.given({"README.md": text}, LINUX)
    assert sandbox.faults() == set()
    assert sandbox.predicted()["torch"] == "2.5.1+cu121"


@pytest.mark.parametrize(
    "text",
    [
        block(INSTALL, EXPORT),
        block(EXPORT) + "## Another way\n" + block(INSTALL),
        block(EXPORT, "pip install wheel") + "Or:\n" + block(INSTALL),
        block(EXPORT, "unset PIP_EXTRA_INDEX_URL", INSTALL),
    ],
)
def test_an_export_does_not_reach_another_way_to_install(sandbox, text):
    assert sandbox.given({"README.md": text}, LINUX).faults() == {"missing-index"}


def test_a_choice_between_two_exports_is_not_guessed(sandbox):
    sandbox.given({"README.md": block(EXPORT, EXPORT.replace("cu121", "cu118"), INSTALL)}, LINUX)
    assert sandbox.findings() == {"unknown-build": "info"}


@pytest.mark.parametrize("pyproject", [HATCH, SETUPTOOLS])
def test_installing_a_project_installs_the_files_that_its_build_reads(sandbox, pyproject):
    files = {"pyproject.toml": pyproject, "requirements.txt": PIN, "README.md": block("pip install -e .")}
    assert sandbox.given(files, LINUX).faults() == {"missing-index"}
    assert sandbox.given({"README.md": block(EXPORT, "pip install -e .")}).faults() == set()


@pytest.mark.parametrize(("argument", "faults"), [("'.[gpu]'", set()), (".", {"missing-index"})])
def test_the_file_of_an_extra_is_installed_only_with_that_extra(sandbox, argument, faults):
    extras = '[tool.hatch.metadata.hooks.requirements_txt.optional-dependencies]\ngpu = ["requirements-gpu.txt"]\n'
    files = {"pyproject.toml": HATCH + extras, "requirements.txt": "rich\n", "requirements-gpu.txt": PIN}
    sandbox.given(files | {"README.md": block(EXPORT, f"pip install -e {argument}")}, LINUX)
    assert sandbox.faults() == faults


@pytest.mark.parametrize(("index", "faults"), [("cu121", set()), ("cu118", {"missing-index"})])
def test_a_private_index_beside_the_one_for_a_pin_leaves_only_the_build_unknown(sandbox, index, faults):
    export = f'export PIP_EXTRA_INDEX_URL="https://wheels.example.org {INDEX}/{index}"'
    files = {"pyproject.toml": HATCH, "README.md": block(export, "pip install -e .")}
    assert sandbox.given(files | {"requirements.txt": "torchaudio==2.5.1+cu121\n"}, LINUX).faults() == faults
    assert faults or "Not checked" in sandbox.run("check").out


def test_a_step_after_the_command_for_this_gpu_counts_whatever_its_file_pins(sandbox):
    files = {
        "pyproject.toml": '[project]\nname = "demo"\nversion = "1"\ndependencies = ["torch==2.8.0+cu128"]\n',
        "README.md": block(f"pip install torch --index-url {INDEX}/rocm6.4", "pip install -e ."),
        "requirements-rocm.txt": "# First: pip install https://repo.radeon.com/rocm/manylinux/torch.whl\naccelerate\n",
    }
    assert sandbox.given(files, RADEON).faults() == {"missing-index"}
    working = f"--extra-index-url {INDEX}/rocm6.4\ntorch==2.8.0+rocm6.4\n"
    assert sandbox.given({"requirements-rocm.txt": working}).faults() == set()
