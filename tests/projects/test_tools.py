"""uv's, Poetry's, PDM's and Pipenv's own rules, their lock files, and fixes in their own forms."""

import pytest

from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, PYPI_ADDRESS, WINDOWS, machine

pytestmark = [pytest.mark.usefixtures("warm_matrix"), pytest.mark.slow]


def project(*dependencies, python=">=3.12"):
    listed = ", ".join(f'"{one}"' for one in dependencies)
    return f'[project]\nname = "a"\nversion = "1"\nrequires-python = "{python}"\ndependencies = [{listed}]\n'


def uv_index(variant, more="explicit = true\n"):
    return f'[[tool.uv.index]]\nname = "pytorch-{variant}"\nurl = "{INDEX}/{variant}"\n{more}'


def bound(variant, marker=""):
    entry = f'index = "pytorch-{variant}"' + (f', marker = "{marker}"' if marker else "")
    return f"[tool.uv.sources]\ntorch = {{ {entry} }}\n{uv_index(variant)}"


def poetry(dependency, priority=None):
    source = (
        f'[[tool.poetry.source]]\nname = "own"\nurl = "{INDEX}/cu124"\npriority = "{priority}"\n' if priority else ""
    )
    return f"[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ntorch = {dependency}\n{source}"


PDM = f'[[tool.pdm.source]]\nname = "own"\nurl = "{INDEX}/cu124"\n'
WHEEL = f"{INDEX}/cu121/torch-2.5.1%2Bcu121-cp312-cp312-win_amd64.whl"
PREDICTIONS = {
    "uv takes the first index": (project("torch") + uv_index("cu124", ""), "2.6.0+cu124"),
    "unless told otherwise": (
        project("torch") + '[tool.uv]\nindex-strategy = "unsafe-best-match"\n' + uv_index("cu124", ""),
        "2.16.0+cpu",
    ),
    "an explicit index needs a source": (project("torch==2.5.1") + uv_index("cu124"), "2.5.1+cpu"),
    "a source needs a direct dependency": (project("timm") + bound("cu124"), "2.16.0+cpu"),
    "an override wins": (
        project("torch==2.4.1") + '[tool.uv]\noverride-dependencies = ["torch==2.5.1"]\n',
        "2.5.1+cpu",
    ),
    "the dev group is installed": (
        project() + '[dependency-groups]\ndev = [{ include-group = "ml" }]\nml = ["torch"]\n' + bound("cu124"),
        "2.6.0+cu124",
    ),
    "a wheel as the source": (
        project("torch") + f'[tool.uv.sources]\ntorch = {{ url = "{WHEEL}" }}\n',
        "2.5.1+cu121",
    ),
    "a caret": (poetry('{ version = "^2.1", source = "own" }', "explicit"), "2.6.0+cu124"),
    "a tilde": (poetry('"~2.4"'), "2.4.1+cpu"),
    "a supplemental source comes last": (poetry('"2.5.1"', "supplemental"), "2.5.1+cpu"),
    "but is asked": (poetry('"2.5.1+cu124"', "supplemental"), "2.5.1+cu124"),
    "a primary source replaces pypi": (poetry('"*"', "primary"), "2.6.0+cu124"),
    "a source beside the standard list": (
        project("torch (>=2.5)") + poetry('{ source = "own" }', "explicit"),
        "2.6.0+cu124",
    ),
    "a cut-off date": (project("torch") + '[tool.uv]\nexclude-newer = "2025-06-01"\n', "2.7.0+cpu"),
    "a flat index": (
        project("torch") + bound("cu124").replace('cu124"\nexp', 'cu124/torch/"\nformat = "flat"\nexp'),
        "2.6.0+cu124",
    ),
    "pdm merges": (project("torch") + PDM, "2.16.0+cpu"),
    "pdm binds": (project("torch") + PDM + 'include_packages = ["torch*"]\n', "2.6.0+cu124"),
}


@pytest.mark.parametrize("name", PREDICTIONS)
def test_prediction(sandbox, name):
    text, build = PREDICTIONS[name]
    assert sandbox.given({"pyproject.toml": text}).predicted()["torch"] == build


def test_uv_toml_and_a_workspace_are_read(sandbox):
    files = {"pyproject.toml": project("torch"), "uv.toml": f'[[index]]\nurl = "{INDEX}/cu121"\n'}
    assert sandbox.given(files).predicted() == {"torch": "2.5.1+cu121"}
    (sandbox.folder / "uv.toml").unlink()
    files = {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n' + bound("cu124"),
        "libs/a/pyproject.toml": project("torch"),
    }
    assert sandbox.given(files).predicted() == {"torch": "2.6.0+cu124"}


@pytest.mark.parametrize(
    ("top", "exclude", "build"),
    [("", [], "2.6.0+cu124"), ("[2024] work/", [], "2.6.0+cu124"), ("", ["./libs/a/"], "2.16.0+cpu")],
    ids=["member", "brackets in the path", "excluded"],
)
def test_only_a_workspace_member_takes_its_sources(sandbox, top, exclude, build):
    files = {
        f"{top}pyproject.toml": f'[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = {exclude}\n' + bound("cu124"),
        f"{top}libs/a/pyproject.toml": project("torch"),
    }
    assert sandbox.given(files).predicted() == {"torch": build}


def test_pipenv_takes_a_package_from_the_source_that_it_names(sandbox):
    sources = f'[[source]]\nname = "a"\nurl = "{PYPI_ADDRESS}"\n'
    sources += f'[[source]]\nname = "b"\nurl = "{INDEX}/cu124"\n'
    assert sandbox.given({"Pipfile": sources + '[packages]\ntorch = "*"\n'}).predicted() == {"torch": "2.16.0+cpu"}
    sandbox.given({"Pipfile": sources + '[packages]\ntorch = { version = "*", index = "b" }\n'})
    assert sandbox.predicted() == {"torch": "2.6.0+cu124"}


@pytest.mark.parametrize(
    ("on", "text", "rule", "words"),
    [
        (machine("macos", None, arch="x86_64"), project("torch") + "[tool.uv]\n", "no-such-build", "Intel Mac"),
        (
            LINUX,
            project("torch==2.5.1+cu124") + bound("cu124", "sys_platform == 'linux'"),
            "missing-index",
            "locks for Windows",
        ),
        (LINUX, project("torch==2.15.0", python=">=3.10") + "[tool.uv]\n", "python-unsupported", "also allows 3.10"),
        (LINUX, project("torch", "flask") + uv_index("cu124", "default = true\n"), "index-shadows-pypi", "flask"),
    ],
    ids=range(4),
)
def test_a_tool_that_locks_fails_where_pip_would_not(sandbox, on, text, rule, words):
    assert sandbox.given({"pyproject.toml": text}, on=on).faults() == {rule}
    assert words in sandbox.finding(rule)["message"]


def lock(*packages):
    entries = [
        f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ registry = "{index}" }}\n'
        f'dependencies = [{", ".join(f"{{ name = {one!r} }}" for one in needs)}]\nwheels = [\n    {{ url = "x" }},\n]\n'
        for name, version, index, needs in packages
    ]
    return "version = 1\n" + "".join(entries)


def test_a_lock_says_what_is_installed_and_is_not_edited(sandbox):
    pypi = "https://pypi.example.org/simple"
    locked = lock(
        ("speech", "1", pypi, ["torch"]), ("torch", "2.5.1", pypi, []), ("torch", "2.7.1+cpu", f"{INDEX}/cpu", [])
    )
    sandbox.given({"pyproject.toml": project("speech"), "uv.lock": locked}, on=machine("linux", "RTX 5090"))
    assert sandbox.predicted() == {"torch": "2.5.1+cu124"}
    assert sandbox.finding("gpu-unsupported")["fixes"][0]["command"] == "uv lock --upgrade-package torch"
    assert sandbox.fix("--change-versions").text("uv.lock") == locked
    assert sandbox.given({"pyproject.toml": project("torch>=2.8")}).predicted() == {"torch": "2.16.0+cu132"}


WINDOWS_SOURCE = """[{ index = "pytorch-cu124", marker = "sys_platform == 'win32'" }]"""
FIXES = {
    "an index is renamed with its address": (
        BLACKWELL,
        project("torch==2.7.1") + bound("cu118", "sys_platform == 'linux'"),
        project("torch==2.7.1") + bound("cu128", "sys_platform == 'linux'"),
    ),
    "what is only pulled in is listed": (
        WINDOWS,
        project("torchvision==0.20.1"),
        project("torch", "torchvision==0.20.1")
        + f"\n[tool.uv.sources]\ntorch = {WINDOWS_SOURCE}\ntorchvision = {WINDOWS_SOURCE}\n\n{uv_index('cu124')}",
    ),
    "an idle source gets its package": (
        WINDOWS,
        project("timm")
        + bound("cu132", "sys_platform == 'win32'").replace(
            "torch = ", 'torchvision = { index = "pytorch-cu132", marker = "sys_platform == \'win32\'" }\ntorch = '
        ),
        project("torch", "torchvision", "timm")
        + bound("cu132", "sys_platform == 'win32'").replace(
            "torch = ", 'torchvision = { index = "pytorch-cu132", marker = "sys_platform == \'win32\'" }\ntorch = '
        ),
    ),
    "markers are kept apart": (
        WINDOWS,
        project("torch<2.7") + bound("cu124", "platform_machine == 'x86_64'"),
        project("torch<2.7")
        + f"""[tool.uv.sources]
torch = [
    {WINDOWS_SOURCE[1:-1]},
    {{ index = "pytorch-cu124", marker = "platform_machine == 'x86_64' and sys_platform != 'win32'" }},
]
{uv_index("cu124")}""",
    ),
    "dotted keys": (
        WINDOWS,
        project("torch==2.5.1") + '[tool.uv]\nsources.b = { path = "b" }\n',
        project("torch==2.5.1")
        + f'[tool.uv]\nsources.b = {{ path = "b" }}\nsources.torch = {WINDOWS_SOURCE}\n\n{uv_index("cu124")}',
    ),
    "a default index becomes explicit": (
        WINDOWS,
        project("torch", "flask") + uv_index("cu124", "default = true\n"),
        project("torch", "flask") + uv_index("cu124") + '\n[tool.uv.sources]\ntorch = { index = "pytorch-cu124" }\n',
    ),
    "an index with old packages becomes explicit": (
        WINDOWS,
        project("torch", "requests>=2.31") + uv_index("cu124", ""),
        project("torch", "requests>=2.31")
        + uv_index("cu124")
        + '\n[tool.uv.sources]\ntorch = { index = "pytorch-cu124" }\n',
    ),
    "a primary source becomes explicit": (
        WINDOWS,
        poetry('"2.5.1"\nflask = "*"', "primary"),
        poetry('{ version = "2.5.1", source = "own" }\nflask = "*"', "explicit"),
    ),
    "pdm gets no tables for uv": (WINDOWS, *[project("torch==2.5.1") + "[tool.pdm]\ndistribution = false\n"] * 2),
    "a mac is freed": (
        MAC,
        project("torch==2.5.1") + bound("cu124"),
        project("torch==2.5.1") + bound("cu124", "sys_platform != 'darwin'"),
    ),
    "a poetry source": (
        WINDOWS,
        poetry('"2.5.1"  # model'),
        poetry(
            """[
    { version = "2.5.1", source = "pytorch-cu124", markers = "sys_platform == 'win32'" },
    { version = "2.5.1", markers = "sys_platform != 'win32'" },
]  # model"""
        )
        + f'\n[[tool.poetry.source]]\nname = "pytorch-cu124"\nurl = "{INDEX}/cu124"\npriority = "explicit"\n',
    ),
}


@pytest.mark.parametrize("name", FIXES)
def test_fix(sandbox, name):
    on, before, after = FIXES[name]
    assert sandbox.given({"pyproject.toml": before}, on=on).fix().text("pyproject.toml") == after


def test_a_scripts_block_gets_its_source_in_comments(sandbox):
    sandbox.given({"a.py": '# /// script\n# dependencies = ["torch==2.5.1"]\n# ///\nprint(1)\n'}).fix()
    index = uv_index("cu124").replace("\n", "\n# ")
    block = f'# dependencies = ["torch==2.5.1"]\n#\n# [tool.uv.sources]\n# torch = {WINDOWS_SOURCE}\n#\n# {index}'
    assert sandbox.text("a.py") == f"# /// script\n{block}///\nprint(1)\n"


@pytest.mark.parametrize(("release", "flags"), [("2.6.0", ()), ("2.8.0", ("--change-versions",))])
def test_a_new_source_keeps_the_locked_release(sandbox, release, flags):
    files = {
        "pyproject.toml": project("torch"),
        "uv.lock": lock(("torch", release, "https://pypi.example.org/simple", [])),
    }
    assert bool(sandbox.given(files).fix().faults()) == bool(flags)
    assert sandbox.fix(*flags).predicted()["torch"].startswith(f"{release}+cu")


def test_pipenvs_lock_is_read(sandbox):
    files = {"Pipfile": '[packages]\ntorch = "*"\n', "Pipfile.lock": '{"default": {"torch": {"version": "==2.5.1"}}}'}
    assert sandbox.given(files, on=BLACKWELL).predicted() == {"torch": "2.5.1+cu124"}
    assert sandbox.given({"Pipfile.lock": '{"default": ["torch"]}'}).predicted() == {"torch": "2.16.0+cu132"}


@pytest.mark.parametrize("package", ["triton", "torch"])
def test_an_override_can_take_a_package_out(sandbox, package):
    override = f"[tool.uv]\noverride-dependencies = [\"{package}; sys_platform == 'linux'\"]\n"
    assert (
        sandbox.given({"pyproject.toml": project("triton" if package == "triton" else "timm") + override}).faults()
        == set()
    )


def test_uv_toml_may_name_a_backend(sandbox):
    files = {"requirements.txt": "torch==2.5.1\n", "uv.toml": '[pip]\ntorch-backend = "cu121"\n'}
    assert sandbox.given(files).predicted() == {"torch": "2.5.1+cu121"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (project("timm") + bound("cu124"), "only to a package that the project lists itself"),
        (poetry('"2.5.1"', "explicit"), "defines the cu124 index, but torch does not come from it"),
        (poetry('"2.5.1"', "supplemental"), "only for what PyPI lacks"),
    ],
    ids=range(3),
)
def test_the_message_says_why_a_source_does_not_help(sandbox, text, cause):
    assert cause in sandbox.given({"pyproject.toml": text}).finding("cpu-only-build")["message"]


@pytest.mark.parametrize("text", [poetry('"^2.1"'), project("torch") + "[tool.uv]\n"], ids=["poetry", "uv"])
def test_only_an_intel_mac_is_capped(sandbox, text):
    sandbox.given({"pyproject.toml": text}, on=machine("macos", None, arch="x86_64")).fix("--change-versions")
    assert sandbox.predicted() == {"torch": "2.2.2+cpu"}
    assert sandbox.predicted(on=MAC) == {"torch": "2.16.0+cpu"}


def test_poetry_locks_a_label_that_a_mac_lacks(sandbox):
    text = poetry('{ version = "2.5.1", source = "own" }', "explicit").replace("cu124", "cpu")
    assert sandbox.given({"pyproject.toml": text}, on=MAC).faults() == {"no-such-build"}
    assert sandbox.fix().faults() == set()
    assert sandbox.predicted(on=LINUX) == {"torch": "2.5.1+cpu"}


def test_an_inline_table_of_sources_is_added_to(sandbox):
    text = project("torch==2.5.1") + '[tool.uv]\nsources = { b = { path = "b" } }\n'
    assert f"sources = {{ torch = {WINDOWS_SOURCE}, b = {{" in sandbox.given({"pyproject.toml": text}).fix().text(
        "pyproject.toml"
    )


def test_a_version_that_is_wrong_everywhere_moves_before_it_is_split(sandbox):
    sandbox.given({"pyproject.toml": poetry('"2.5.1"\ntorchaudio = "2.4.1"')}).fix("--change-versions")
    assert "2.4.1" not in sandbox.text("pyproject.toml")
    assert sandbox.faults() == sandbox.faults(on=MAC) == set()


def test_a_conflict_on_another_platform_stops_the_lock(sandbox):
    text = project("torch==2.5.1", "torchaudio==2.4.1; sys_platform == 'win32'", "torchaudio") + "[tool.uv]\n"
    assert (
        "locks for Windows too" in sandbox.given({"pyproject.toml": text}, on=LINUX).finding("missing-index")["message"]
    )


@pytest.mark.parametrize(
    "text",
    [
        poetry('"2.14.0+cu130"', "supplemental").replace("cu124", "cu130"),
        project("torch==2.14.0+cu130") + uv_index("cu130", ""),
    ],
    ids=["poetry", "uv"],
)
def test_other_platforms_keep_their_labelled_build(sandbox, text):
    sandbox.given({"pyproject.toml": text}, on=machine("linux", "Tesla K80", "470.256.02")).fix("--change-versions")
    assert sandbox.faults() == set()
    assert sandbox.predicted(on=WINDOWS) == {"torch": "2.14.0+cu130"}
