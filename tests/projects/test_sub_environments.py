"""A sub-project with an environment of its own is judged against that one."""

import json
import os
import sys

import pytest

from tests.support.environments import write, write_environment
from tests.support.sandbox import INDEX, LINUX, WINDOWS
from torchready.cli.arguments import parse_arguments
from torchready.cli.opening import open_session
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.text import Document

pytestmark = pytest.mark.usefixtures("warm_matrix")

PINNED = f"--index-url {INDEX}/cu128\ntorch==2.8.0\n"
FITS = {"torch": "2.8.0+cu128"}
CPU_ONLY = {"torch": "2.8.0+cpu"}
OLDER = {"torch": "2.7.1+cu128"}


@pytest.fixture
def repo(here):
    return here.given({}, on=LINUX)


def with_venv(repo, folder, packages, files=PINNED, name=".venv", **options):
    if files:
        write(repo.folder / folder / "requirements.txt", files)
    # The base Python is written beside the environment, where a check would come upon it.
    made = write_environment(repo.root / "made" / folder / "venv", packages, **options)
    (repo.folder / folder).mkdir(parents=True, exist_ok=True)
    return made.rename(repo.folder / folder / name)


def faults(report):
    failing = [finding for finding in report["findings"] if finding["severity"] != "info"]
    return sorted((finding["rule"], finding.get("environment")) for finding in failing)


def statuses(report):
    return {environment["path"]: environment["status"] for environment in report["environments"]}


def test_the_only_project_is_judged_against_its_own_environment(repo):
    with_venv(repo, "backend", FITS)
    repo.given({"README.md": "```\npip install torch==1.12.0\npip install -r backend/requirements.txt\n```\n"})

    report = repo.check()

    assert (report["status"], report["findings"], report["not_judged"]) == ("ready", [], [])
    assert report["environments"] == [{"path": "backend/.venv", "folder": "backend", "status": "ready"}]
    assert "In backend/.venv: torch 2.8.0+cu128 is installed" in repo.run("check").out


def test_the_same_fault_in_two_environments_is_two_findings_with_their_own_commands(repo):
    with_venv(repo, ".", FITS)
    with_venv(repo, "api", CPU_ONLY)
    with_venv(repo, "my worker", CPU_ONLY, name="venv")

    report = repo.check()

    assert faults(report) == [("cpu-only-build", "api/.venv"), ("cpu-only-build", "my worker/venv")]
    assert statuses(report) == {".venv": "ready", "api/.venv": "problem", "my worker/venv": "problem"}
    assert report["status"] == "problem"
    api, worker = (finding["message"] for finding in report["findings"])
    assert api.startswith("In api/.venv: ")
    assert "`torchready install api`" in api
    assert "`torchready install 'my worker'`" in worker
    assert "my worker/venv: warning[cpu-only-build]" in repo.run("check").out
    results = json.loads(repo.run("check", "--format", "sarif").out)["runs"][0]["results"]
    places = [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in results]
    assert places == ["api/requirements.txt", "my%20worker/requirements.txt"]


def test_ready_is_not_said_while_one_environment_lacks_its_torch(repo):
    with_venv(repo, "api", FITS)
    with_venv(repo, "worker", {})
    assert repo.check()["status"] == "not-installed"


def test_an_environment_without_torch_changes_nothing(repo):
    with_venv(repo, ".", FITS)
    with_venv(repo, "web", {"flask": "3.0.0"}, files="flask\n")
    report = repo.check()
    assert (report["status"], report["findings"], report["not_judged"]) == ("ready", [], [])


def test_pins_go_by_the_python_of_the_nearest_environment(repo):
    old = f"--index-url {INDEX}/cu118\ntorch==2.0.1\nnumpy<2\n"
    with_venv(repo, "services", {}, files=None, python="3.10.4")
    repo.given({"services/legacy/requirements.txt": old, "other/requirements.txt": old})

    (finding,) = [finding for finding in repo.check()["findings"] if finding["severity"] != "info"]

    assert (finding["rule"], finding["path"]) == ("python-unsupported", "other/requirements.txt")


def test_a_project_without_an_environment_keeps_the_tops(repo):
    with_venv(repo, ".", OLDER, files=None)
    with_venv(repo, "api", FITS)
    repo.given({"worker/requirements.txt": PINNED})
    assert faults(repo.check()) == [("installed-mismatch", ".venv")]
    assert repo.faults() == {finding["rule"] for finding in repo.check("worker")["findings"]}


@pytest.mark.parametrize("paths", [["api"], ["api/requirements/gpu.txt"], ["api/requirements/gpu.txt", "worker"]])
def test_naming_a_project_agrees_with_the_top(repo, paths):
    with_venv(repo, "api", OLDER, files=None)
    with_venv(repo, "worker", FITS)
    repo.given({"api/requirements/gpu.txt": PINNED})
    (from_top,), (named,) = repo.check()["findings"], repo.check(*paths)["findings"]
    assert (from_top["rule"], from_top["path"]) == ("installed-mismatch", "api/requirements/gpu.txt")
    assert (named["rule"], named["path"]) == (from_top["rule"], from_top["path"])


def test_the_home_folder_lends_no_environment_to_a_project_that_is_named(repo, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(repo.folder))
    with_venv(repo, ".", OLDER, files=None)
    assert repo.given({"api/requirements.txt": PINNED}).check("api")["status"] == "not-installed"


def test_a_named_environment_or_a_machine_file_leaves_no_other(repo):
    with_venv(repo, "api", CPU_ONLY)
    named = write_environment(repo.root / "named", FITS)
    assert repo.check("--env", named)["status"] == "ready"
    assert repo.check("--machine", repo.root / "machine.toml")["status"] == "not-installed"


def test_an_active_environment_is_reported_once(repo, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(with_venv(repo, "api", CPU_ONLY)))
    assert [finding["rule"] for finding in repo.check()["findings"]] == ["cpu-only-build"]


def test_an_active_environment_that_no_project_uses_is_left_out(repo, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(write_environment(repo.root / "other", CPU_ONLY)))
    with_venv(repo, "api", FITS)
    report = repo.check()
    assert (faults(report), statuses(report)) == ([], {"api/.venv": "ready"})


def test_the_active_environment_stays_the_tops_beside_one_without_torch(repo, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(write_environment(repo.root / "active", CPU_ONLY)))
    with_venv(repo, "web", {}, files="flask\n")
    assert faults(repo.check()) == [("cpu-only-build", "../active")]


def test_members_of_a_uv_workspace_share_its_environment(repo):
    with_venv(repo, ".", FITS, files=None, kind="uv")
    with_venv(repo, "member", CPU_ONLY, files=None, kind="uv")
    member = '[project]\nname = "member"\nversion = "1"\ndependencies = ["torch==2.8.0"]\n'
    repo.given({"pyproject.toml": '[tool.uv.workspace]\nmembers = ["member"]\n', "member/pyproject.toml": member})
    assert repo.check()["status"] == repo.check("member")["status"] == "ready"


def test_pipenvs_environment_outside_the_project_is_found(repo, monkeypatch):
    monkeypatch.setenv("WORKON_HOME", str(repo.root / "pipenv"))
    write(write_environment(repo.root / "pipenv/api-x", OLDER) / ".project", str(repo.folder / "api"))
    repo.given({"api/Pipfile": '[packages]\ntorch = "==2.8.0"\n'})
    assert faults(repo.check()) == [("installed-mismatch", "../pipenv/api-x")]


def test_faults_of_the_machine_and_of_a_shared_file_are_said_once(repo):
    repo.given({"common.txt": "pytorch\n"}, on=LINUX | {"driver": "none"})
    for folder in ("api", "worker"):
        with_venv(repo, folder, FITS, files=f"-r ../common.txt\n{PINNED}")
    assert [rule for rule, _ in faults(repo.check())] == ["driver-missing", "wrong-package-name"]


def test_each_projects_file_is_fixed_for_its_own_python(repo):
    with_venv(repo, "api", {}, files="torch==2.0.1\n", python="3.13.1")
    with_venv(repo, "worker", {}, files="torch==2.0.1\n", python="3.12.4")

    repo.fix("--change-versions")

    assert "torch==2.5" in repo.text("api/requirements.txt")
    assert "torch==2.2" in repo.text("worker/requirements.txt")


def test_scripts_go_by_their_own_projects_python(repo):
    script = "from torch.utils.data import DataLoader\nfor batch in DataLoader([1], num_workers=2):\n    pass\n"
    with_venv(repo, "forks", {}, python="3.12.4")
    with_venv(repo, "spawns", {}, files=f"--index-url {INDEX}/cu128\ntorch==2.9.0\n", python="3.14.0")
    repo.given({"forks/train.py": script, "spawns/train.py": script})
    assert faults(repo.check()) == [("missing-main-guard", "spawns/.venv")]


def session_at_top(repo, monkeypatch):
    monkeypatch.chdir(repo.folder)
    session = open_session(parse_arguments(["check"]))
    session.all_findings()
    return session


def test_an_edit_to_a_shared_file_reaches_each_project_that_includes_it(repo, monkeypatch):
    repo.given({"common.txt": PINNED})
    for folder in ("api", "worker"):
        with_venv(repo, folder, FITS, files="-r ../common.txt\n")
    session, path = session_at_top(repo, monkeypatch), f"{repo.folder.as_posix()}/common.txt"

    session.set_buffer(path, Document(path, PINNED.replace("2.8.0", "2.7.1")))

    assert [finding.fact.partition(":")[0] for finding in session.findings_in(path)] == [
        "In api/.venv",
        "In worker/.venv",
    ]
    assert session.findings_in(path) == session.findings()


def test_a_keystroke_does_no_work_for_each_environment(repo, monkeypatch):
    def calls_among(folders):
        for folder in folders:
            with_venv(repo, folder, FITS)
        session, path = session_at_top(repo, monkeypatch), f"{repo.folder.as_posix()}/p0/requirements.txt"
        calls = []
        for text in (f"{PINNED}first\n", f"{PINNED}second\n"):
            calls.clear()
            sys.setprofile(lambda *_: calls.append(None))
            try:
                session.set_buffer(path, Document(path, text))
                session.findings_in(path)
            finally:
                sys.setprofile(None)
        return len(calls)

    among_few = calls_among(["p0", "p1"])
    assert calls_among([f"p{number}" for number in range(2, 22)]) < among_few + 20


def test_a_project_without_an_environment_is_not_searched_for_one(repo, monkeypatch):
    repo.given({"api/requirements.txt": PINNED, "api/.env": "KEY=1\n", "api/pyproject.toml": ""})
    asked, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: asked.append(str(path)) or stat(path, **options))
    repo.check()
    assert [path for path in asked if "/project/api/" in path and path.endswith("pyvenv.cfg")] == []


def plan(repo, *arguments):
    outcome = repo.run("install", "--dry-run", *arguments)
    assert outcome.code == 0, outcome.err
    return outcome.out


def test_commands_at_the_top_use_the_only_projects_environment(repo):
    with_venv(repo, "backend", CPU_ONLY, kind="uv")
    with_venv(repo, "web", {}, files="flask\n")
    repo.given({"README.md": "```\npip install torch\n```\n", "pyproject.toml": "[tool.ruff]\n"})

    assert plan(repo) == f"Using the project in backend.\n\n{plan(repo, 'backend')}"
    assert plan(repo, "backend") == plan(repo, "backend/requirements.txt")
    assert "backend/.venv" in plan(repo)
    doctor = repo.run("doctor").out
    assert "backend/.venv (uv venv)" in doctor
    assert "`torchready install backend`" in doctor


@pytest.mark.parametrize("command", ["install", "verify"])
def test_several_projects_are_named_and_none_is_chosen(repo, command):
    with_venv(repo, "api", FITS)
    repo.given({"worker/requirements.txt": PINNED})
    outcome = repo.run(command)
    assert outcome.code == 2
    assert f"api and worker. To choose one, run `torchready {command} api`" in outcome.err


def test_the_tops_install_names_the_projects_that_it_leaves_out(repo):
    with_venv(repo, ".", FITS)
    with_venv(repo, "api", CPU_ONLY)
    shown = plan(repo)
    assert "`torchready install api`" in shown
    assert "Nothing needs to be installed." in shown


def test_an_editors_install_takes_the_pins_of_the_environment_that_it_names(repo, monkeypatch):
    top = with_venv(repo, ".", FITS)
    api = with_venv(repo, "api", CPU_ONLY, files=PINNED.replace("2.8.0", "2.7.1"), kind="uv")
    monkeypatch.setenv(EDITOR_VARIABLE, "1")
    assert "2.7.1+cu128" in plan(repo, repo.folder, "--env", api)
    assert "Nothing needs to be installed." in plan(repo, repo.folder, "--env", top)


@pytest.mark.parametrize(("script", "venv"), [("api/main.py", "api/.venv"), ("main.py", ".venv")])
def test_a_new_environment_is_made_beside_the_code(repo, script, venv):
    repo.given({"api/requirements.txt": "torch\n", script: "import torch\n"})
    assert f"  {venv} " in plan(repo)


@pytest.mark.parametrize(("script", "venv"), [("api/main.py", "api/.venv"), ("main.py", ".venv")])
def test_torch_that_no_file_lists_goes_where_the_script_that_imports_it_runs(repo, script, venv):
    with_venv(repo, "api", {}, files="flask\n", kind="uv")
    repo.given({script: "import torch\n"})
    assert repo.check()["status"] == "not-installed"
    assert f"  {venv} " in plan(repo)
    assert ("api/.venv" in repo.run("doctor").out) == script.startswith("api")


def test_doctor_names_the_faulty_project_of_several(repo):
    repo.given({"api/requirements.txt": PINNED, "worker/requirements.txt": "torch==2.5.1\n"}, on=WINDOWS)
    doctor = repo.run("doctor").out
    assert "worker/requirements.txt installs" in doctor
    assert "In worker/requirements.txt: " in doctor
    assert "Next: Run `torchready install worker`." in doctor


def test_doctor_gives_each_other_environment_a_row(repo):
    with_venv(repo, "api", FITS)
    with_venv(repo, "worker", CPU_ONLY)
    rows = [line.split()[:3] for line in repo.run("doctor").out.splitlines()]
    assert ["Environment", "ok", "worker/.venv"] in rows
    assert ["Also", "ok", "api/.venv:"] in rows
