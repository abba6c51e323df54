"""`check --online` against loopback indexes, and what an offline check says of the packages that it does not know."""

import os
from pathlib import Path

import pytest

from tests.support.index import PYPI, LoopbackIndex, Wheel
from tests.support.sandbox import machine
from torchready.actions.online import walk
from torchready.cli.arguments import parse_arguments
from torchready.cli.opening import open_session
from torchready.session.following import WorkspaceScope, apply_update, read_update, watched_for
from torchready.system.matrix_files import answers_path, current_matrix

LINUX = machine(os="linux")
PRIVATE = "/private/simple"
PROJECT = '[project]\nname = "demo"\nversion = "1"\ndependencies = ["torch", "capper"]\n'


def wheel(name, version, *requires):
    return Wheel(f"{name.replace('-', '_')}-{version}-py3-none-any.whl", requires)


@pytest.fixture
def index(sandbox, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    sandbox.machine = LINUX
    with LoopbackIndex() as index:
        variables = {"no_proxy": "*", "NETRC": os.devnull, "PIP_RETRIES": "0", "PIP_INDEX_URL": index.url + PYPI}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        index.add(PYPI, wheel("capper", "1.0", "torch<2.5"), wheel("capper", "2.0", "torch<2.7", "requests"))
        index.add(PYPI, wheel("harmless", "1.0", "torch"), wheel("harmless", "2.0", "leaf"), wheel("leaf", "1.0"))
        yield index


def unknown(sandbox):
    entries = sandbox.check()["not_judged"]
    return {entry["package"]: entry["reason"] for entry in entries if entry["reason"].endswith("-package")}


def pages(index):
    return {path for path in index.requests if path.endswith("/")}


def test_a_hidden_cap_is_learnt_and_remembered(sandbox, index):
    sandbox.given("torch\ncapper\nharmless\nnumpy\ntimm\n")
    offline = sandbox.run("check")
    assert "which torch capper and harmless may need (run `torchready check --online`)" in offline.out
    assert (offline.code, index.requests) == (0, [])

    online = sandbox.run("check", "--online")
    assert "Read 3 packages. Of those, these need torch or GPU libraries: capper." in online.err
    assert "2.6.0" in online.out
    assert pages(index) == {f"{PYPI}/{name}/" for name in ("capper", "harmless", "leaf")}
    index.requests.clear()
    assert (sandbox.predicted()["torch"], unknown(sandbox), index.requests) == ("2.6.0+cu124", {}, [])
    assert sandbox.given("torch\ncapper<2\n").predicted()["torch"] == "2.4.1+cu121"


def test_a_second_run_reads_only_what_may_have_changed(sandbox, index):
    sandbox.given("capper\nharmless\n").run("check", "--online")
    index.add(PYPI, wheel("capper", "3.0", "torch==2.8.0"))
    index.requests.clear()
    sandbox.run("check", "--online")
    assert (pages(index), set(index.downloads)) == ({f"{PYPI}/capper/"}, {"capper-3.0-py3-none-any.whl"})
    assert sandbox.predicted()["torch"] == "2.8.0+cu128"


def test_torch_is_found_through_other_packages_and_extras(sandbox, index):
    index.add(PYPI, wheel("outer", "1", "inner[gpu]", "outer[cycle]"), wheel("inner", "1", "capper; extra == 'gpu'"))
    assert "The files that could be read do not use torch" in sandbox.given("outer\n").run("check").out
    sandbox.run("check", "--online")
    assert sandbox.predicted() == {"torch": "2.6.0+cu124"}
    assert "This project does not use torch" in sandbox.given("inner\n").run("check").out


def test_an_answer_on_one_release_does_not_clear_another(sandbox, index):
    sandbox.given("harmless\n").run("check", "--online")
    assert unknown(sandbox.given("harmless==1.0\n")) == {"harmless": "unknown-package"}
    sandbox.run("check", "--online")
    assert "torch" in sandbox.predicted()


def test_a_release_newer_than_the_data_is_added_to_it(sandbox, index):
    index.add(PYPI, wheel("whisperx", "90.0", "torch==2.5.1"))
    assert unknown(sandbox.given("whisperx>=90\n")) == {"whisperx": "unknown-package"}
    sandbox.run("check", "--online")
    assert (sandbox.predicted()["torch"], unknown(sandbox)) == ("2.5.1+cu124", {})
    assert sandbox.given("whisperx==3.7.4\n").predicted()["torch"] == "2.8.0+cu128"


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "--index-url {url}\ncapper\n"},
        {
            "requirements.txt": "capper\n",
            "Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install -i {url} -r requirements.txt\n",
        },
        {"pyproject.toml": PROJECT + '[[tool.uv.index]]\nname = "own"\nurl = "{url}"\n'},
        {
            "pyproject.toml": PROJECT + '[tool.uv.sources]\ncapper = { index = "own" }\n'
            '[[tool.uv.index]]\nname = "own"\nurl = "{url}"\nexplicit = true\n'
        },
    ],
)
def test_a_private_name_and_its_credentials_stay_with_their_index(sandbox, index, files):
    with LoopbackIndex() as private:
        private.add(PRIVATE, wheel("capper", "7.0", "torch<2.6"))
        url = private.url.replace("://", "://me:s3cret@") + PRIVATE
        sandbox.given({name: text.replace("{url}", url) for name, text in files.items()})
        outcome = sandbox.run("check", "--online")
    assert (private.credentials, index.requests) == ({"me:s3cret"}, [])
    assert current_matrix(os.environ).packages["capper"].published[0].requires == ("torch<2.6",)
    assert "s3cret" not in outcome.out + outcome.err + Path(answers_path(os.environ)).read_text()


def test_pips_variables_in_an_address_are_filled_in(sandbox, index, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    sandbox.given(f"-i {index.url.replace('://', '://me:${TOKEN}@')}{PYPI}\nleaf\n").run("check", "--online")
    assert index.credentials == {"me:s3cret"}


@pytest.mark.parametrize(
    "files",
    [
        "--no-index\ncapper\n",
        "capper @ git+https://example.org/capper.git\n",
        "torch\nnumpy\nwhisperx\n",
        {"pyproject.toml": PROJECT + '[tool.uv.sources]\ncapper = { path = "../capper" }\n'},
    ],
)
def test_no_index_is_asked_where_the_installer_or_the_data_needs_none(sandbox, index, files):
    sandbox.given(files).run("check", "--online")
    assert index.requests == []


def test_a_failing_index_is_named_and_the_check_goes_on(sandbox, index):
    index.fail("leaf-1.0-py3-none-any.whl", 503)
    outcome = sandbox.given("torch\ncapper\nharmless\n").run("check", "--online")
    assert "Some packages stay unknown: cannot read leaf-1.0-py3-none-any.whl from 127.0.0.1" in outcome.err
    assert (outcome.code, unknown(sandbox)) == (0, {"harmless": "unknown-package"})


def test_a_run_is_bounded_and_the_next_goes_on(sandbox, index, monkeypatch):
    monkeypatch.setattr(walk, "MOST_PACKAGES", 2)
    index.add(PYPI, *(wheel(name, "1") for name in "abc"))
    assert "at most 2 packages" in sandbox.given("a\nb\nc\n").run("check", "--online").err
    assert list(unknown(sandbox)) == ["c"]
    sandbox.run("check", "--online")
    assert unknown(sandbox) == {}


def test_a_package_that_no_index_has_is_not_sent_online_again(sandbox, index):
    assert (
        "No package index lists the requirements of absent"
        in sandbox.given("torch\nabsent\n").run("check", "--online").err
    )
    assert unknown(sandbox) == {"absent": "untold-package"}


def test_damaged_answers_are_ignored_and_replaced(sandbox, index):
    sandbox.given("capper\n").run("check", "--online")
    path = Path(answers_path(os.environ))
    path.write_bytes(path.read_bytes()[:-9])
    assert unknown(sandbox) == {"capper": "unknown-package"}
    sandbox.run("check", "--online")
    assert unknown(sandbox) == {}


@pytest.mark.parametrize(
    "files",
    [
        "torch==2.5.1\ncapper\n",
        "torch\nrequests\nscikit-learn\nopencv-python\nnvidia-cublas-cu12\n",
        "torch\ncapper; sys_platform == 'darwin'\n",
        "# This file is autogenerated by pip-compile with Python 3.12\ncapper==1.0\n",
        {"README.md": "```sh\npip install capper\n```\n"},
    ],
)
def test_nothing_is_said_where_no_unknown_package_could_change_the_verdict(sandbox, files):
    assert unknown(sandbox.given(files, on=LINUX)) == {}


def test_a_running_session_takes_up_the_answers(sandbox, index):
    sandbox.given("torch\ncapper\n").check()
    arguments = ["check", str(sandbox.folder), "--machine", str(sandbox.root / "machine.toml")]
    session = open_session(parse_arguments(arguments))
    scope = WorkspaceScope(session.folder, [session.folder], None)
    assert [entry.package for entry in session.unjudged()] == ["capper"]
    assert answers_path(os.environ) in watched_for(session, scope).machine

    sandbox.run("check", "--online")
    apply_update(session, read_update(scope, session.source, session.base_context, ["machine"]))
    assert (session.unjudged(), session.report.routes[0].selected["torch"].build.release) == ([], "2.6.0")
