"""A folder whose scripts only import torch has a status too."""

import pytest

from tests.support.environments import write
from tests.support.language_client import editor


@pytest.mark.slow
async def test_the_status_follows_the_imports(sandbox):
    sandbox.given({"plot.py": "import math\n"})
    async with editor(sandbox) as ed:
        await ed.status("no-torch")
        script = write(sandbox.folder / "train.py", "import torch\n")
        await ed.status("not-installed")
        script.unlink()
        await ed.status("no-torch")
