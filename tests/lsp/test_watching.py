"""The server follows the disk without being told."""

import os
import shutil
import threading
import time
from contextlib import closing
from queue import SimpleQueue

import pytest
from lsprotocol import types

from tests.support.environments import install, site_packages, write, write_environment
from tests.support.language_client import PATIENCE, editor
from tests.support.libraries import install_package, shared_object
from tests.support.nvml import RTX_5090, stand_in
from tests.support.sandbox import BLACKWELL, LINUX, write_machine
from torchready.session.following import WorkspaceScope, read_update, start_watcher, watched_for
from torchready.session.machines import MachineSource, load_machine
from torchready.session.session import Session

pytestmark = pytest.mark.slow


async def test_an_environment_is_made_filled_deleted_and_made_again(sandbox):
    root = sandbox.given("torch\n").folder / ".venv"
    async with editor(sandbox, detect=stand_in("580.95.05")) as ed:
        await ed.status("not-installed")
        site = site_packages(write_environment(root))
        install(site, "torch", "2.9.1+cpu")
        assert (await ed.status("problem")).environment == str(root)
        shutil.rmtree(root)
        shutil.rmtree(f"{root}-base")
        assert (await ed.status("not-installed")).environment is None
        write_environment(root, {"torch": "2.9.1+cu128"})
        assert (await ed.status("ready")).text == "RTX 4090"


async def test_a_lost_library_is_noticed_and_so_is_its_return(sandbox):
    sandbox.given("torch\n", on=LINUX, installed={"torch": "2.8.0+cu128"})
    site = site_packages(sandbox.environment)
    library = shared_object(needs=["libcudnn.so.9"], rpath="$ORIGIN/../../nvidia/cudnn/lib")
    cudnn = {"nvidia/cudnn/lib/libcudnn.so.9": shared_object("libcudnn.so.9")}
    install_package(site, "nvidia-cudnn-cu12", "9.10", cudnn)
    install_package(site, "onnxruntime-gpu", "1.22.0", {"onnxruntime/capi/runtime.so": library})
    async with editor(sandbox, env=str(sandbox.environment)) as ed:
        await ed.status("ready")
        (site / "onnxruntime/capi/runtime.so").unlink()
        await ed.status("problem")
        write(site / "onnxruntime/capi/runtime.so", library)
        await ed.status("ready")


async def test_an_install_does_not_flicker(sandbox):
    sandbox.given("torch\n", on=LINUX, installed={"torch": "2.8.0+cu128"})
    site = site_packages(sandbox.environment)

    def slow_upgrade():
        shutil.rmtree(site / "torch-2.8.0+cu128.dist-info")
        (site / "torch").rename(site / "~orch")
        for number in range(100):
            write(site / f"torch/lib/part{number}.so", "x")
            time.sleep(0.02)
        install(site, "torch", "2.9.1+cu128")
        shutil.rmtree(site / "~orch")

    async with editor(sandbox, env=str(sandbox.environment)) as ed:
        await ed.status("ready")
        threading.Thread(target=slow_upgrade).start()
        await ed.until(lambda: "2.9.1" in ed.statuses[-1].detail)
        assert {status.status for status in ed.statuses} == {"ready"}


async def test_files_settings_and_the_machine_file_are_followed(sandbox):
    sandbox.machine = LINUX
    async with editor(sandbox) as ed:
        await ed.status("no-torch")
        sandbox.given("torch==2.5.3\n")
        await ed.sees("no-such-build")
        sandbox.given("torch==2.5.1\n")
        await ed.sees()
        write_machine(sandbox.root / "machine.toml", BLACKWELL)
        await ed.sees("gpu-unsupported")
        sandbox.given({"torchready.toml": 'ignore = ["gpu-unsupported"]'})
        await ed.sees()
        sandbox.given({"torchready.toml": "ignore = 1"})
        await ed.sees("gpu-unsupported")
        await ed.until(lambda: "must be a list" in ed.statuses[-1].detail)


async def test_each_folder_has_its_own_environment(sandbox):
    first, second = sandbox.given(
        {"a/requirements.txt": "torch\n", "b/requirements.txt": "torch\n"}, on=LINUX
    ).folder.iterdir()
    good = write_environment(sandbox.root / "good", {"torch": "2.9.1+cu128"})
    bad = write_environment(sandbox.root / "bad", {"torch": "2.9.1+cpu"})
    async with editor(sandbox, folders=[first, second], environments={first.as_uri(): str(good)}) as ed:
        await ed.status("ready", first)
        await ed.status("not-installed", second)
        ed.client.protocol.notify("torchready/setEnvironment", {"folder": second.as_uri(), "env": str(bad)})
        await ed.status("problem", second)
        await ed.status("ready", first)

        event = types.WorkspaceFoldersChangeEvent([], [types.WorkspaceFolder(second.as_uri(), "")])
        ed.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))
        assert await ed.sees(name=f"{second.name}/requirements.txt") == []


async def test_the_driver_is_asked_once_and_again_only_on_command(sandbox):
    log = sandbox.root / "probes"
    async with editor(
        sandbox.given({".python-version": "3.12"}), detect=stand_in("580.95.05", [RTX_5090], log=log)
    ) as ed:
        sandbox.given("torch==2.5.1\n")
        await ed.sees("gpu-unsupported")
        write_environment(sandbox.folder / ".venv", {"torch": "2.5.1+cu124"})
        await ed.until(lambda: any(status.environment for status in ed.statuses))
        assert len(log.read_text().split()) == 1
        await ed.client.workspace_execute_command_async(types.ExecuteCommandParams("torchready.refresh"))
        assert len(log.read_text().split()) == 2


async def test_a_deleted_workspace_is_survived(sandbox):
    async with editor(sandbox.given("torch==2.5.1\n")) as ed:
        await ed.sees("cpu-only-build")
        shutil.rmtree(sandbox.folder)
        await ed.status("no-torch")
        sandbox.given("torch==2.5.3\n")
        assert await ed.sees("no-such-build")


async def test_broken_settings_above_the_workspace_are_followed_until_mended(sandbox):
    sandbox.given({".git/HEAD": "", "torchready.toml": "ignore = 1", "app/requirements.txt": "torch==2.5.1\n"})
    async with editor(sandbox, folders=[sandbox.folder / "app"]) as ed:
        await ed.status("problem", sandbox.folder / "app")
        await ed.sees("cpu-only-build", name="app/requirements.txt")
        # The second edit comes after any listing that the server repeats as it starts.
        sandbox.given({"torchready.toml": "exclude = 1"})
        await ed.until(lambda: "'exclude' must be a list" in ed.statuses[-1].detail)
        sandbox.given({"torchready.toml": 'ignore = ["cpu-only-build"]'})
        assert await ed.sees(name="app/requirements.txt") == []


@pytest.mark.parametrize("name", ["torchready.toml", ".gitignore"])
def test_an_edit_between_reading_and_watching_is_noticed(sandbox, name):
    folder = sandbox.given({name: "", "requirements.txt": "torch\n"}).folder.as_posix()
    # A folder that changed lately is listed again in any case.
    os.utime(folder, (0, 0))
    scope = WorkspaceScope(folder, [folder])
    source = MachineSource({}, [str(write_machine(sandbox.root / "machine.toml", LINUX))])
    update = read_update(scope, source, load_machine(source), {"files", "environment"})
    watched = watched_for(Session(folder, source, update.context, update.workspace), scope)

    (sandbox.folder / name).write_text("# edited in place\n")
    changes = SimpleQueue()
    with closing(start_watcher(changes.put)) as watcher:
        watcher.watch(watched)
        assert "files" in changes.get(timeout=PATIENCE)
