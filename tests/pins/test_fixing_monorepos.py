"""`fix` in a workspace of many sub-projects: the order of its fixes, and the work that each one takes."""

import sys

import pytest

from tests.support.sandbox import INDEX, Sandbox
from torchready.fixes import propose
from torchready.scripts.fixes import importers
from torchready.session import fixing

CPU_ONLY = "torch==2.5.1\n"
FITS = f"--extra-index-url {INDEX}/cu124\ntorch==2.5.1\n"
FOR_ANOTHER_SYSTEM = "nvidia-nccl-cu12\n"
UNGUARDED = """from torch.utils.data import DataLoader

for batch in DataLoader(range(8), num_workers=2):
    print(batch)
"""


def fixed_files(sandbox):
    outcome = sandbox.run("fix")
    assert outcome.code != 2, outcome.err
    return [line.split()[1].rstrip(":") for line in outcome.out.splitlines() if line.startswith("Fixed ")]


def test_fixes_come_in_the_order_of_the_report(sandbox):
    sandbox.given(
        {
            "a/requirements.txt": CPU_ONLY + FOR_ANOTHER_SYSTEM,
            "a/extras/requirements.txt": CPU_ONLY,
            "a/train.py": UNGUARDED,
            "b/requirements.txt": CPU_ONLY + FOR_ANOTHER_SYSTEM,
        }
    )
    assert fixed_files(sandbox) == [
        "a/requirements.txt",
        "a/requirements.txt",
        "b/requirements.txt",
        "b/requirements.txt",
        "a/extras/requirements.txt",
        "a/train.py",
    ]
    assert sandbox.faults() == set()


def test_the_limit_on_fixes_holds_for_each_file_and_not_for_the_workspace(sandbox, monkeypatch):
    monkeypatch.setattr(fixing, "_MAX_FIXES_PER_FILE", 2)
    sandbox.given({f"p{number}/requirements.txt": CPU_ONLY for number in range(5)})
    assert len(fixed_files(sandbox)) == 5
    assert sandbox.faults() == set()


def searches_for_an_unfixable_shared_file(sandbox, sharers, monkeypatch):
    files = {f"p{number}/requirements.txt": "-r ../shared/torch.txt\n" for number in range(sharers)}
    # Without --change-versions, the cap on NumPy is not applied. The other fault is, and has every sharer rechecked.
    sandbox.given({**files, "shared/torch.txt": f"-f {INDEX}/cu121/torch/\ntorch==2.2.2\nnumpy\n{FOR_ANOTHER_SYSTEM}"})
    searched = []
    relock_fix = propose.relock_fix
    with monkeypatch.context() as patch:
        patch.setattr(propose, "relock_fix", lambda draft, finding: searched.append(1) or relock_fix(draft, finding))
        assert fixed_files(sandbox) == ["shared/torch.txt"]
    assert sandbox.faults() == {"numpy-abi"}
    return len(searched)


def test_a_fault_in_a_shared_file_is_not_tried_once_for_each_sharer(tmp_path, monkeypatch):
    few = searches_for_an_unfixable_shared_file(Sandbox(tmp_path / "few"), 2, monkeypatch)
    many = searches_for_an_unfixable_shared_file(Sandbox(tmp_path / "many"), 8, monkeypatch)
    assert many == few


def test_a_fixed_script_is_parsed_as_an_importer_only_if_it_imports_the_name(sandbox, monkeypatch):
    scripts = {f"p{number}/train.py": f"{UNGUARDED}print('train')\n" for number in range(3)}
    sandbox.given({**scripts, "p0/eval.py": f"import train\n{UNGUARDED}", "requirements.txt": FITS})
    parsed = set()
    parse = importers._parse_importer
    monkeypatch.setattr(importers, "_parse_importer", lambda path, *rest: parsed.add(path) or parse(path, *rest))
    assert {"p0/eval.py", "p1/train.py", "p2/train.py"} <= set(fixed_files(sandbox))
    assert parsed == {"p0/eval.py"}


def lines_run(sandbox, *arguments):
    """Count the lines of torchready's code that a command runs, each turn of a loop or comprehension included."""
    count = 0

    def on_line(frame, event, argument):
        nonlocal count
        count += 1
        return on_line

    def on_call(frame, event, argument):
        return on_line if frame.f_globals.get("__name__", "").startswith("torchready.") else None

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        outcome = sandbox.run(*arguments)
    finally:
        sys.settrace(earlier)
    assert outcome.code == 1, outcome.err
    return count


def lines_for_more_faults(root, neighbours, command, file_name, faulty):
    """Return how many more lines a command runs for three faulty sub-projects than for one, beside healthy ones."""
    counts = []
    for faults in (1, 3):
        files = {f"p{number:03}/requirements.txt": FITS for number in range(3 + neighbours)}
        files |= {f"p{number:03}/{file_name}": faulty for number in range(faults)}
        files[".git/HEAD"] = "ref: refs/heads/main\n"
        sandbox = Sandbox(root / f"{neighbours:03}-{faults}").given(files)
        # The first run fills the caches of parsed versions and paths.
        sandbox.run(*command)
        counts.append(lines_run(sandbox, *command))
    return counts[1] - counts[0]


@pytest.mark.slow
@pytest.mark.parametrize("command", [("check", "--format", "json"), ("fix", "--diff")], ids=["check", "fix"])
@pytest.mark.parametrize(
    ("file_name", "faulty"), [("requirements.txt", CPU_ONLY), ("train.py", UNGUARDED)], ids=["pins", "script"]
)
def test_a_fix_takes_no_work_for_each_other_sub_project(tmp_path, command, file_name, faulty):
    neighbours = 40
    alone = lines_for_more_faults(tmp_path, 0, command, file_name, faulty)
    among_others = lines_for_more_faults(tmp_path, neighbours, command, file_name, faulty)
    assert among_others - alone < neighbours
