"""What a person reads and types during `install`, and what Ctrl-C leaves."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.sandbox import INDEX, LINUX, MAC, WINDOWS, machine
from tests.support.workshop import CPU, CUDA, MIRROR, TORCH, torch_wheel

PINS = f"torch=={TORCH}\n"
INTACT = f"Stopped. Nothing was changed. Your torch {CPU['torch']} is still installed, as it was."
REPLACED = f"Stopped. What was installed so far stays: the environment has torch {CUDA['torch']}"
# An install that gets Ctrl-C just after its first call of a function of `os` on a path that holds a word.
INTERRUPTED_AT = """
import os, signal, sys
from torchready.cli.main import main
name, word = sys.argv[1:]
original = getattr(os, name)
def interrupting(path, *more, **keywords):
    original(path, *more, **keywords)
    if word in str(path):
        setattr(os, name, original)
        signal.raise_signal(signal.SIGINT)
setattr(os, name, interrupting)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main(["install", "--yes"]))
"""


def plan_of(sandbox, files, on, installed):
    outcome = sandbox.given(files, on, installed).run("install", "--dry-run")
    assert outcome.code == 0, outcome.err
    return outcome.out


def test_the_plan_opens_with_what_changes_and_why(sandbox):
    what, support, why = plan_of(sandbox, "torch==2.5.1\n", WINDOWS, {"torch": "2.5.1+cpu"}).splitlines()[:3]
    assert what == "Plan: Replace torch 2.5.1+cpu with torch 2.5.1+cu124."
    assert support.strip() == "This build has GPU support for your RTX 4090 (CUDA 12.4)."
    assert why.startswith("Why:  The installed torch 2.5.1+cpu is CPU-only")


@pytest.mark.parametrize(
    ("files", "on", "said"),
    [
        ("torch", machine("linux", "RX 7900 XTX", None), "has GPU support for your RX 7900 XTX (ROCm "),
        ("torch", MAC, "has GPU support for your Apple"),
        ("torch", machine("linux", driver=None), "you also need NVIDIA's driver"),
        ("torch", machine("windows", None), "This is a CPU build, as no graphics card"),
        (f"-i {INDEX}/cpu\ntorch", LINUX, "as the project's files ask for one, so your RTX 4090 will go unused"),
        ("-i https://wheels.corp.example/simple\ntorch", LINUX, "can use your GPU is not known"),
    ],
    ids=["amd", "apple", "no driver", "no gpu", "on purpose", "private"],
)
def test_the_plan_says_whether_the_build_uses_the_gpu(sandbox, files, on, said):
    assert said in plan_of(sandbox, files, on, {}).splitlines()[1]


@pytest.mark.parametrize(
    ("on", "size"),
    [
        (LINUX, "usually 2.3 to 4.1 GB"),
        (WINDOWS, "usually 2.0 to 3.5 GB"),
        (MAC, "64 MB"),
        (machine("linux", "RX 7900 XTX", None), None),
    ],
    ids=["linux", "windows", "mac", "unknown"],
)
def test_the_size_counts_the_gpu_libraries_or_is_not_given(sandbox, on, size):
    rows = [row.split(maxsplit=1) for row in plan_of(sandbox, "torch==2.5.1", on, {}).splitlines() if row]
    assert [row[1].partition(" to download")[0] for row in rows if row[0] == "Size"] == ([size] if size else [])


@contextmanager
def started(shop, *flags, **streams):
    with subprocess.Popen(
        [sys.executable, "-m", "torchready", "install", *flags],
        cwd=shop.sandbox.folder,
        env=shop.environ,
        start_new_session=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **({"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | streams),
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def read_until(descriptor, words):
    text = b""
    while words.encode() not in text:
        chunk = os.read(descriptor, 4096)
        assert chunk, text.decode()
        text += chunk
    return text.decode()


def interrupt(process):
    os.killpg(process.pid, signal.SIGINT)
    last_words = process.stdout.read().decode().splitlines()[-1]
    assert process.wait(120) == 130
    return last_words


def test_in_a_terminal_the_edit_stands_above_the_one_question_and_no_work_folder_is_shown(shop):
    import pty
    import termios

    shop.with_cpu_torch().sandbox.given("flask\n" * 30 + PINS + "numpy\n" * 30)
    shop.environ["NO_COLOR"] = "1"
    ours, theirs = pty.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(theirs, (24, 80))
    with started(shop, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        plan = read_until(ours, "[Y/n]")
        os.write(ours, b"\n")
        progress = read_until(ours, "PASSED")
        assert process.wait(120) == 0
    os.close(ours)
    # As many rows as VS Code's panel has at first.
    rows = [line[start : start + 80] for line in plan.splitlines() for start in range(0, len(line) or 1, 80)][-12:]
    assert f"  + -f {INDEX}/cu126/torch/" in rows
    assert rows[-1].strip() == "Install torch with GPU support, and edit requirements.txt? [Y/n]"
    assert "[Y/n]" not in progress
    assert f"> pip install torch=={CUDA['torch']} " in progress
    assert [word for word in ("run_pip", ".torchready", "--prefix") if word in plan + progress] == []


def test_the_exact_commands_are_verbose(shop):
    shop.with_cpu_torch().sandbox.given(PINS)
    assert "run_pip.py" in shop.install("--dry-run", "--verbose").stderr


def test_no_is_no_error_a_stray_line_is_no_answer_and_the_files_can_be_kept(shop):
    shop.with_cpu_torch("uv").sandbox.given(PINS)
    declined = shop.install(answers="source .venv/bin/activate\nn\n")
    assert (declined.returncode, declined.stderr, declined.stdout.count("[Y/n]")) == (0, "", 2)
    assert (declined.stdout.splitlines()[-1], shop.holds()) == ("Nothing was changed.", CPU)

    assert shop.install(answers="k\n").returncode == 0
    assert (shop.holds(), shop.sandbox.text()) == (CUDA, PINS)


def test_ctrl_c_at_the_question_in_the_download_and_in_the_swap_leaves_the_old_torch(shop):
    shop.with_cpu_torch().sandbox.given(PINS)
    with started(shop) as process:
        read_until(process.stdout.fileno(), "[Y/n]")
        assert interrupt(process) == INTACT

    stall = shop.index.stall(torch_wheel(CUDA["torch"]).filename)
    with started(shop, "--yes") as process:
        while not stall.reached.wait(0.1):
            assert process.poll() is None
        assert interrupt(process) == INTACT
    shop.index.mend()

    assert interrupted_at(shop, "rename", "torch") == INTACT
    assert (shop.holds(), shop.sandbox.text()) == (CPU, PINS)


def interrupted_at(shop, function, word):
    command = [sys.executable, "-c", INTERRUPTED_AT, function, word]
    done = subprocess.run(command, cwd=shop.sandbox.folder, env=shop.environ, capture_output=True, text=True)
    assert done.returncode == 130, done.stdout + done.stderr
    return done.stdout.splitlines()[-1]


def test_ctrl_c_just_after_the_swap_says_that_the_new_torch_is_there(shop):
    shop.with_cpu_torch("uv").sandbox.given(PINS)
    assert interrupted_at(shop, "remove", "journal").startswith(f"{REPLACED}, and requirements.txt is edited.")
    assert shop.holds() == CUDA


def test_ctrl_c_in_the_test_says_that_the_new_torch_is_there(shop):
    shop.with_cpu_torch("uv").sandbox.given(PINS)
    hanging = torch_wheel(CUDA["torch"])
    files = {**hanging.files, "torch/__init__.py": "import threading\nthreading.Event().wait()\n"}
    shop.index.add(f"{MIRROR}/cu126", hanging._replace(files=files))
    with started(shop, "--yes") as process:
        read_until(process.stdout.fileno(), "Verifying")
        last_words = interrupt(process)
    assert (last_words.startswith(REPLACED), "`torchready install`" in last_words, shop.holds()) == (True, True, CUDA)
