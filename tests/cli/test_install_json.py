"""`install --format json`."""

import json
import sys

from tests.cli.test_install_all_or_nothing import NEW, project_of
from tests.support.sandbox import BLACKWELL, INDEX, WINDOWS
from tests.support.schema import validated
from tests.support.workshop import CPU, CUDA, TORCH, VISION


def dry_run(sandbox):
    outcome = sandbox.run("install", "--dry-run", "--format", "json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def test_a_dry_run_gives_the_plan_as_data(sandbox):
    installed = {"torch": "2.5.1+cpu", "numpy": "2.0.0"}
    answer = dry_run(sandbox.given("torch==2.5.1\ntqdm\n", WINDOWS, installed))
    plan, page = answer["plan"], f"{INDEX}/cu124/torch/"
    assert (answer["outcome"], answer["changed_packages"], answer["edited"]) == ("planned", [], [])
    assert plan["into"] == {"path": "../venv", "python": "3.12.4", "is_new": False}
    assert (plan["torch"]["variant"], plan["torch"]["uses_gpu"]) == ("cu124", True)
    assert plan["removals"] == [{"name": "torch", "version": "2.5.1+cpu"}]
    assert [(new["requirement"], new["role"]) for new in plan["additions"]] == [
        ("torch==2.5.1+cu124", "main"),
        ("tqdm", "other"),
    ]
    assert (plan["sources"], plan["uses_default_index"], plan["other_hosts"]) == ([page], True, [])
    assert plan["download"]["least_mb"] <= 2511 <= plan["download"]["most_mb"]
    assert plan["commands"][0].endswith(f"pip install torch==2.5.1+cu124 -f {page}")
    assert plan["files"][0]["edits"] == [{"line": 1, "removed": [], "added": [f"-f {page}"]}]
    assert sandbox.text() == "torch==2.5.1\ntqdm\n"


def test_a_plan_names_other_hosts_and_hides_passwords(sandbox):
    files = "--extra-index-url https://me:hunter2@wheels.corp.example/simple\ntorch==2.7.0\n"
    answer = dry_run(sandbox.given(f"-f {INDEX}/cu128/torch/\n{files}", BLACKWELL, {"torch": "2.3.1+cu121"}))
    assert answer["plan"]["other_hosts"] == ["wheels.corp.example"]
    assert "hunter2" not in json.dumps(answer)


def test_a_plan_names_what_may_break(sandbox):
    installed = {"torch": "2.3.1+cu121", "torchtext": "0.18.0"}
    answer = dry_run(sandbox.given("torch==2.5.1\n", BLACKWELL, installed))
    assert answer["plan"]["may_break"] == [{"name": "torchtext", "version": "0.18.0"}]


def test_an_install_gives_its_outcome_and_never_asks(shop):
    shop.with_cpu_torch().sandbox.given(f"torch=={TORCH}\n")
    unasked = shop.install("--format", "json", answers="y\n")
    assert (unasked.returncode, shop.holds()) == (2, CPU)
    assert "--yes" in validated(unasked.stdout)["error"]["message"]

    done = shop.install("--yes", "--format", "json")
    answer = validated(done.stdout)
    assert (done.returncode, answer["outcome"], answer["environment"]) == (0, "installed", ".venv")
    assert {"name": "torch", "before": CPU["torch"], "after": CUDA["torch"]} in answer["changed_packages"]
    assert (answer["edited"], answer["left_to_do"]) == ([{"path": "requirements.txt"}], [])
    assert answer["verification"]["passed"]
    assert "Successfully installed" in done.stderr

    again = validated(shop.install("--format", "json").stdout)
    assert (again["outcome"], again["plan"]["summary"], again["plan"]["additions"]) == ("nothing-to-do", None, [])


def test_a_failed_download_gives_the_error_document(shop):
    shop.with_cpu_torch("uv").sandbox.given(f"torch=={TORCH}\n")
    shop.index.fail(f"torchvision-{VISION}+cu126-py3-none-any.whl")
    done = shop.install("--yes", "--format", "json")
    assert (done.returncode, validated(done.stdout)["error"]["reason"], shop.holds()) == (2, "failed", CPU)


def test_a_new_environment_is_named(shop):
    shop.sandbox.given({"requirements.txt": f"torch=={TORCH}\n", ".python-version": "{}.{}".format(*sys.version_info)})
    answer = validated(shop.install("--yes", "--format", "json").stdout)
    assert (answer["plan"]["into"]["is_new"], answer["environment"]) == (True, ".venv")
    assert {"name": "torch", "before": None, "after": CUDA["torch"]} in answer["changed_packages"]


def test_a_uv_project_has_its_own_commands(shop):
    answer = validated(project_of(shop, "uv").install("--yes", "--format", "json").stdout)
    assert [command.split()[:2] for command in answer["plan"]["commands"]] == [["uv", "lock"], ["uv", "sync"]]
    assert (answer["edited"], shop.holds()) == ([{"path": "pyproject.toml"}], {"torch": NEW})
