"""Fixes that write an add-on's page, URL or build setting, and that move them with torch."""

import json

import pytest

from tests.support.sandbox import INDEX, LINUX, WINDOWS, machine

RTX_5090 = machine("linux", "RTX 5090", "580.95.05", python="3.11.9")
FLASH = (
    "https://github.com/Dao-AILab/flash-attention/releases/download/v{0}/"
    "flash_attn-{0}+cu12torch{1}cxx11abi{2}-{3}-{3}-linux_x86_64.whl"
)
FLASH_FOR_28 = FLASH.format("2.8.3", "2.8", "TRUE", "cp312")
HERE = 'sys_platform == "linux" and platform_machine == "x86_64" and python_version == "3.12"'
ELSEWHERE = 'sys_platform != "linux" or platform_machine != "x86_64" or python_version != "3.12"'
BUILD_SYSTEM = '[build-system]\nrequires = ["setuptools"]\n'


def pyg(build):
    return f"https://data.pyg.org/whl/torch-{build}.html"


def project(*dependencies, rest=""):
    return f'[project]\nname = "app"\nversion = "1"\ndependencies = {json.dumps(dependencies)}\n{rest}'


def fixed(sandbox, files, *flags, on=LINUX):
    """The first file's text after a fix that leaves no fault."""
    assert sandbox.given(files, on=on).faults()
    assert sandbox.fix(*flags).faults() == set(), sandbox.run("check").out
    return sandbox.text(next(iter(files)) if isinstance(files, dict) else "requirements.txt")


def commands(sandbox, rule="extension-needs-wheel"):
    return [fix["command"] for fix in sandbox.finding(rule)["fixes"]]


def single(marker):
    return marker.replace('"', "'")


def test_a_url_is_for_one_platform_and_python_and_the_rest_keep_their_line(sandbox):
    text = fixed(sandbox, "torch==2.8.0\r\nflash-attn==2.8.3  # attention\r\n")
    assert text == (
        f"torch==2.8.0\r\nflash-attn @ {FLASH_FOR_28} ; {HERE}\r\nflash-attn==2.8.3; {ELSEWHERE}  # attention\r\n"
    )


def test_what_a_marker_has_settled_is_not_repeated(sandbox):
    assert fixed(sandbox, f"torch==2.8.0\nflash-attn==2.8.3; {HERE}\n") == (
        f"torch==2.8.0\nflash-attn @ {FLASH_FOR_28} ; {HERE}\n"
    )


def test_one_page_serves_several_packages(sandbox):
    text = fixed(sandbox, "torch==2.8.0\ntorch-scatter\ntorch-sparse\n")
    assert text == f"torch==2.8.0\n-f {pyg('2.8.0+cu128')}\ntorch-scatter\ntorch-sparse\n"


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("install.sh", "pip install torch==2.8.0 {}torch-scatter\n"),
        ("README.md", "```\nuv pip install torch==2.8.0 {}torch-scatter\n```\n"),
        ("Dockerfile", "FROM python:3.12\nRUN pip install torch==2.8.0\nRUN uv pip install {}torch-scatter\n"),
    ],
)
def test_a_page_in_a_command(sandbox, name, form):
    assert fixed(sandbox, {name: form.format("")}) == form.format(f"-f {pyg('2.8.0+cu128')} ")


def test_a_url_in_a_notebook(sandbox):
    cell = {"cell_type": "code", "source": ["%pip install torch==2.8.0 flash-attn==2.8.3"]}
    text = fixed(sandbox, {"train.ipynb": json.dumps({"nbformat": 4, "metadata": {}, "cells": [cell]})})
    assert json.loads(text)["cells"][0]["source"] == [
        f'%pip install torch==2.8.0 "flash-attn @ {FLASH_FOR_28} ; {single(HERE)}" '
        f'"flash-attn==2.8.3; {single(ELSEWHERE)}"'
    ]


def test_condas_pip_section(sandbox):
    start = "dependencies:\n  - python=3.12\n  - pip:\n    - torch==2.8.0\n"
    text = fixed(sandbox, {"environment.yml": f"{start}    - torch-scatter\n"})
    assert text == f"{start}    - -f {pyg('2.8.0+cu128')}\n    - torch-scatter\n"


def test_a_library_gets_a_uv_source_and_no_url_in_its_metadata(sandbox):
    before = project("torch==2.8.0", "flash-attn==2.8.3", rest=BUILD_SYSTEM)
    source = f'flash-attn = {{ url = "{FLASH_FOR_28}", marker = "{single(HERE)}" }}'
    assert fixed(sandbox, {"pyproject.toml": before}) == f"{before}\n[tool.uv.sources]\n{source}\n"


def test_setup_py_gets_a_command(sandbox):
    before = 'from setuptools import setup\nsetup(install_requires=["torch==2.8.0", "flash-attn==2.8.3"])\n'
    assert sandbox.given({"setup.py": before}, on=LINUX).fix().text("setup.py") == before
    assert commands(sandbox)[0] == f"pip install torch==2.8.0 && pip install {FLASH_FOR_28}"


def test_uv_gets_a_flat_index_and_can_still_lock_for_the_other_platforms(sandbox):
    text = fixed(sandbox, {"pyproject.toml": project("torch==2.8.0", "torch-scatter", rest="[tool.uv]\n")})
    assert f'name = "pyg"\nurl = "{pyg("2.8.0+cu128")}"\nformat = "flat"\nexplicit = true\n' in text
    assert """torch-scatter = [{ index = "pyg", marker = "sys_platform == 'linux'" }]""" in text
    assert '[tool.uv.extra-build-dependencies]\ntorch-scatter = ["torch==2.8.0"]' in text


def test_a_scripts_block(sandbox):
    block = '# /// script\n# dependencies = ["torch==2.8.0", "flash-attn==2.8.3"]\n{}# ///\nimport torch\n'
    source = f'#\n# [tool.uv.sources]\n# flash-attn = {{ url = "{FLASH_FOR_28}", marker = "{single(HERE)}" }}\n'
    assert fixed(sandbox, {"train.py": block.format("")}) == block.format(source)


POETRY = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "~3.12"\ntorch = "2.8.0"\n'


def test_poetry_gets_a_source_for_a_page(sandbox):
    text = fixed(sandbox, {"pyproject.toml": POETRY + 'torch-scatter = "2.1.2"\n'})
    assert """{ version = "2.1.2", source = "pyg", markers = "sys_platform == 'linux'" }""" in text
    assert f'name = "pyg"\nurl = "{pyg("2.8.0+cu128")}"\npriority = "explicit"' in text


def test_poetry_gets_a_second_entry_for_a_url(sandbox):
    text = fixed(sandbox, {"pyproject.toml": POETRY + 'flash-attn = "2.8.3"\n'})
    assert f'{{ url = "{FLASH_FOR_28}", markers = "sys_platform == \'linux\' and' in text
    assert '{ version = "2.8.3", markers = "sys_platform != \'linux\' or' in text


def test_pdm_gets_a_source_of_links(sandbox):
    before = project("torch==2.8.0", "torch-scatter", rest="[tool.pdm]\ndistribution = false\n")
    source = f'[[tool.pdm.source]]\nname = "pyg"\nurl = "{pyg("2.8.0+cu128")}"\ntype = "find_links"\n'
    assert fixed(sandbox, {"pyproject.toml": before}) == f"{before}\n{source}"


def test_a_pipfile_takes_a_url_only_where_nobody_else_reads_the_entry(sandbox):
    start = '[requires]\npython_version = "3.12"\n[packages]\ntorch = "==2.8.0"\nflash-attn = '
    assert sandbox.given({"Pipfile": start + '"==2.8.3"\n'}, on=LINUX).fix().text("Pipfile") == start + '"==2.8.3"\n'
    markers = f'markers = "{single(HERE)}"'
    text = fixed(sandbox, {"Pipfile": f'{start}{{ version = "==2.8.3", {markers} }}\n'})
    assert text == f'{start}{{ file = "{FLASH_FOR_28}", {markers} }}\n'


def test_another_release_needs_the_flag(sandbox):
    before = "torch==2.8.0\nflash-attn==2.7.4.post1\n"
    assert sandbox.given(before, on=LINUX).fix().text() == before
    assert "+cu12torch2.8cxx11abiTRUE" in fixed(sandbox, before, "--change-versions")


def test_a_page_for_every_torch_needs_the_label(sandbox):
    text = fixed(sandbox, "torch==2.7.1\nnatten\n", "--change-versions")
    assert "-f https://whl.natten.org\nnatten==0.21.0+torch270cu126; sys_platform" in text


def test_private_sources_get_no_public_address(sandbox):
    before = "--no-index\n-f wheels\ntorch==2.8.0\nflash-attn==2.8.3\n"
    assert sandbox.given(before, on=LINUX).fix("--change-versions").text() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"-f {pyg('2.4.0+cu121')}\ntorch-scatter", f"-f {pyg('2.8.0+cu128')}\ntorch-scatter"),
        (
            f"--find-links={pyg('2.4.0%2Bcu121')} # PyG\ntorch_scatter==2.1.2+pt24cu121",
            f"--find-links={pyg('2.8.0+cu128')} # PyG\ntorch_scatter==2.1.2+pt28cu128",
        ),
        (FLASH.format("2.8.3", "2.7", "TRUE", "cp312"), FLASH_FOR_28),
        (f"flash-attn @ {FLASH.format('2.8.3', '2.6', 'FALSE', 'cp312')}", f"flash-attn @ {FLASH_FOR_28}"),
    ],
)
def test_what_is_for_another_torch_is_corrected(sandbox, before, after):
    assert fixed(sandbox, f"torch==2.8.0\n{before}\n") == f"torch==2.8.0\n{after}\n"


def test_a_page_that_is_right_for_linux_stays_when_windows_gets_its_own(sandbox):
    before = f"-f {pyg('2.8.0+cu128')}\ntorch==2.8.0\ntorch-scatter\n"
    text = fixed(sandbox, before, on=machine("windows", gpu=None))
    assert f"-f {pyg('2.8.0+cu128')}\n-f {pyg('2.8.0+cpu')}\n" in text
    assert 'torch-scatter==2.1.2+pt28cpu; sys_platform == "win32"' in text
    assert sandbox.faults(on=LINUX) == set()


def moved(sandbox, files, on=RTX_5090):
    text = fixed(sandbox, files, "--change-versions", on=on)
    release, _, variant = sandbox.predicted()["torch"].partition("+")
    return text, release.rpartition(".")[0], variant


def test_a_page_moves_once_with_torch_and_its_labels(sandbox):
    old = f"-f {pyg('2.4.0+cu121')}\n"
    text, series, variant = moved(sandbox, f"{old}torch==2.4.0\ntorch-scatter==2.1.2+pt24cu121\n{old}torch-sparse\n")
    assert text.count("data.pyg.org") == 1
    assert f"-f {pyg(f'{series}.0+{variant}')}\n" in text
    assert f"torch-scatter==2.1.2+pt{series.replace('.', '')}{variant}\n" in text


def test_a_page_in_a_later_command_moves(sandbox):
    script = f"pip install torch==2.4.0\npip install torch-scatter -f {pyg('2.4.0+cu121')}\n"
    text, series, variant = moved(sandbox, {"install.sh": script})
    assert text.endswith(f"pip install torch-scatter -f {pyg(f'{series}.0+{variant}')}\n")


def test_the_urls_for_every_python_move(sandbox):
    lines = [
        f'flash-attn @ {FLASH.format("2.8.3", "2.6", "FALSE", f"cp3{minor}")} ; python_version == "3.{minor}"\n'
        for minor in (11, 12)
    ]
    text, series, _ = moved(sandbox, "".join(["torch==2.6.0\n", *lines]))
    assert [FLASH.format("2.8.3", series, "TRUE", tag) in text for tag in ("cp311", "cp312")] == [True, True]


def test_a_page_moves_with_the_variant(sandbox):
    text = fixed(sandbox, f"-f {pyg('2.6.0+cpu')}\ntorch==2.6.0\ntorch-scatter\n", on=WINDOWS)
    assert f"-f {pyg(sandbox.predicted()['torch'])}\n" in text
    # Macs still take their wheel from the CPU's page.
    assert f"-f {pyg('2.6.0+cpu')}\n" in text


def test_uvs_index_and_build_pin_move(sandbox):
    sandbox.given({"pyproject.toml": project("torch==2.4.0", "torch-scatter", rest="[tool.uv]\n")}, on=LINUX).fix()
    text, series, variant = moved(sandbox, {"pyproject.toml": sandbox.text("pyproject.toml")})
    assert "2.4.0" not in text
    assert pyg(f"{series}.0+{variant}") in text


def test_a_build_in_a_later_command_loses_its_isolation(sandbox):
    script = "pip install torch==2.6.0\npip install grouped-gemm==0.1.6{}\n"
    with_toolkit = LINUX | {"toolkit": "12.4"}
    assert fixed(sandbox, {"install.sh": script.format("")}, on=with_toolkit) == script.format(" --no-build-isolation")


@pytest.mark.parametrize(
    ("torch", "add_on", "setting"),
    [
        ("2.6.0", "grouped-gemm==0.1.6", 'grouped-gemm = ["torch==2.6.0"]'),
        ("2.13.0", "flash-attn==2.8.3", 'flash-attn = [{ requirement = "torch", match-runtime = true }]'),
    ],
)
def test_uv_matches_the_runtime_only_where_it_can_lock_without_a_build(sandbox, torch, add_on, setting):
    before = project(f"torch=={torch}", add_on, rest="[tool.uv]\n")
    text = fixed(sandbox, {"pyproject.toml": before}, on=LINUX | {"toolkit": "12.4" if torch == "2.6.0" else "13.0"})
    assert text == f"{before}\n[tool.uv.extra-build-dependencies]\n{setting}\n"


def test_the_commands_of_a_build_are_in_order_and_a_vendors_index_comes_second(sandbox):
    sandbox.given(f"--extra-index-url {INDEX}/cu126\ntorch==2.13.0+cu126\ndetectron2\n", on=LINUX | {"toolkit": "12.6"})
    build, vendor = commands(sandbox)
    assert build.split(" && ") == [
        f"pip install torch==2.13.0 --index-url {INDEX}/cu126",
        "pip install setuptools wheel packaging psutil ninja",
        "pip install --no-build-isolation --no-cache-dir git+https://github.com/facebookresearch/detectron2.git",
    ]
    assert vendor.endswith("--only-binary detectron2 --extra-index-url https://wheels.astral.sh/simple/cu126/")


def test_the_projects_own_build_in_an_image(sandbox):
    image = "FROM python:3.12\nCOPY . .\nRUN pip install torch==2.8.0\nRUN uv pip install -e .{}\n"
    setup = "import torch\nfrom setuptools import setup\nsetup(name='app')\n"
    assert fixed(sandbox, {"Dockerfile": image.format(""), "setup.py": setup}) == image.format(" --no-build-isolation")


def test_a_newer_sdist_is_kept_from_winning(sandbox):
    before = "torch==1.13.1\nnumpy<2\ntorch-scatter\n"
    on = machine("linux", "RTX 3090", "580.95.05", python="3.10")
    assert sandbox.given(before, on=on).fix().text() == before
    assert fixed(sandbox, before, "--change-versions", on=on).endswith(
        f"-f {pyg('1.13.0+cu117')}\ntorch-scatter==2.1.1\n"
    )


def test_an_open_torch_is_capped_at_one_that_has_a_wheel(sandbox):
    text = fixed(sandbox, "torch\nflash-attn\n", "--change-versions")
    assert f"torch<={sandbox.predicted()['torch'].partition('+')[0]}" in text
    assert "flash-attn @ https://github.com/Dao-AILab/" in text


def test_no_wheel_is_written_for_a_torch_that_has_to_move(sandbox):
    before = "torch==2.4.0\nflash-attn==2.6.3\n"
    assert sandbox.given(before, on=RTX_5090).fix().text() == before


def test_the_wheel_for_the_installed_torch_comes_with_its_pin(sandbox):
    sandbox.given("torch\nflash-attn==2.8.3\n", on=LINUX, installed={"torch": "2.7.1+cu126"}).fix("--change-versions")
    assert "torch==2.7.1" in sandbox.text()
    assert FLASH.format("2.8.3", "2.7", "TRUE", "cp312") in sandbox.text()


def test_only_the_readmes_page_for_the_old_torch_moves(sandbox):
    readme = "```\npip install torch-sparse -f {}\npip install torch-sparse -f {}\n```\n"
    files = {"README.md": readme.format(pyg("2.4.0+cu121"), pyg("2.1.0+cu118")), "requirements.txt": "torch==2.4.0\n"}
    text, series, variant = moved(sandbox, files)
    assert text == readme.format(pyg(f"{series}.0+{variant}"), pyg("2.1.0+cu118"))


def test_a_readmes_page_moves_with_the_command_above_it(sandbox):
    readme = "```\npip install torch=={} --index-url {}\npip install torch-scatter -f {}\n```\n"
    text, series, variant = moved(sandbox, {"README.md": readme.format("2.4.0", f"{INDEX}/cu118", pyg("2.4.0+cu118"))})
    assert f"-f {pyg(f'{series}.0+{variant}')}" in text
    assert f"torch-scatter==2.1.2+pt{series.replace('.', '')}{variant}; sys_platform == 'linux'" in text


def test_a_page_moves_though_the_old_torch_has_no_wheel_for_this_python(sandbox):
    readme = f"```\npip install torch==2.1.0 --index-url {INDEX}/cu118\n"
    readme += f"pip install torch-scatter -f {pyg('2.1.0+cu118')}\n```\n"
    text, series, variant = moved(sandbox, {"README.md": readme}, on=WINDOWS)
    assert text.endswith(f"pip install torch-scatter -f {pyg(f'{series}.0+{variant}')}\n```\n")


def test_no_build_is_set_up_where_the_message_names_a_wheel(sandbox):
    before = project("torch==2.8.0", "flash-attn", rest="[tool.uv]\n")
    sandbox.given({"pyproject.toml": before}, on=LINUX | {"toolkit": "12.8"}).fix().fix("--change-versions")
    assert "extra-build-dependencies" not in sandbox.text("pyproject.toml")
    assert "[tool.uv.sources]\nflash-attn = { url" in sandbox.text("pyproject.toml")


def test_labels_and_pages_part_with_a_torch_that_moves_for_one_platform(sandbox):
    old = f"--extra-index-url {INDEX}/cu118\n-f {pyg('2.4.0+cu118')}\n"
    old += "torch==2.4.0+cu118\ntorch-scatter==2.1.2+pt24cu118\n"
    text, series, variant = moved(sandbox, old, on=machine("windows", "RTX 5090"))
    assert f'torch-scatter==2.1.2+pt{series.replace(".", "")}{variant}; sys_platform == "win32"\n' in text
    assert 'torch-scatter==2.1.2+pt24cu118; sys_platform != "win32"\n' in text
    assert sandbox.faults(on=machine("linux", "GTX 1080", "580.95.05")) == set()


def test_a_repository_is_built_and_never_swapped_for_a_wheel(sandbox):
    line = "git+https://github.com/Dao-AILab/flash-attention.git"
    sandbox.given(f"torch==2.8.0\n{line}\n", on=LINUX | {"toolkit": "12.8"}).fix("--change-versions")
    assert sandbox.text() == f"torch==2.8.0\n{line}\n"
    assert [command.rpartition(" && ")[2] for command in commands(sandbox)] == [
        f"pip install --no-build-isolation --no-cache-dir {line}"
    ]


def test_a_page_is_never_moved_to_an_address_that_only_has_the_right_form(sandbox):
    page = "-f https://data.dgl.ai/wheels/torch-2.4/cu121/repo.html\n"
    sandbox.given(f"{page}torch==2.8.0\ndgl\n", on=LINUX)
    assert sandbox.fix().faults() == {"extension-mismatch"}
    assert sandbox.fix("--change-versions").faults() == set()
    assert sandbox.text("requirements.txt") == f"{page}torch==2.4.0\ndgl\n"
