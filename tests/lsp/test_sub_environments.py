"""The server follows the environments that sub-projects have for themselves."""

import shutil

import pytest

from tests.support.environments import install, site_packages, write_environment
from tests.support.language_client import editor
from tests.support.nvml import stand_in
from tests.support.sandbox import INDEX

pytestmark = pytest.mark.slow

PINNED = f"--index-url {INDEX}/cu128\ntorch==2.8.0\n"
API = "services/api/requirements.txt"


async def test_a_sub_projects_environment_appears_changes_and_goes(sandbox):
    sandbox.given({"requirements.txt": PINNED, API: PINNED})
    selected = write_environment(sandbox.root / "selected", {"torch": "2.8.0+cu128"})
    made = write_environment(sandbox.root / "made", {"torch": "2.8.0+cpu"})
    options = {"env": str(selected), "trusted": True, "editorCommands": True}
    async with editor(sandbox, detect=stand_in("580.95.05"), **options) as ed:
        assert (await ed.status("ready")).environment == selected.as_posix()

        venv = made.rename(sandbox.folder / "services/.venv")
        (diagnostic,) = await ed.sees("cpu-only-build", name=API)
        assert diagnostic.message.startswith("In services/.venv: ")
        assert '"Fix Torch Install"' in diagnostic.message
        status = await ed.status("problem")
        assert status.environment == venv.as_posix()
        assert status.text.endswith("(services)")
        assert [environment.status for environment in status.environments] == ["ready", "problem"]
        # This client leaves an action's command as the text of its JSON.
        assert repr(venv.as_posix()) in str((await ed.actions(diagnostic.range, name=API))[0].command)

        shutil.rmtree(site_packages(venv) / "torch-2.8.0+cpu.dist-info")
        install(site_packages(venv), "torch", "2.7.1+cu128")
        await ed.sees("installed-mismatch", name=API)
        ed.open(PINNED, name=API)
        ed.type(PINNED.replace("2.8.0", "2.7.1"), name=API)
        await ed.sees(name=API)
        await ed.status("ready")

        shutil.rmtree(venv)
        await ed.until(lambda: len(ed.statuses[-1].environments) == 1)
