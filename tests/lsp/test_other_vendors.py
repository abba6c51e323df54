"""The status bar, hovers and completion on machines with other GPUs than an NVIDIA card."""

import pytest
from lsprotocol import types

from tests.lsp.test_completion import offered
from tests.support.language_client import editor
from tests.support.sandbox import INDEX
from tests.support.vendor_machines import ARC, ORIN, RADEON, RADEON_ON_WINDOWS, VENTURA

pytestmark = pytest.mark.slow

AMD_INDEX = "https://stable.repo.amd.com/rocm/whl-next/"
JETSON_INDEX = "https://pypi.jetson-ai-lab.io/jp6/cu126/"


async def labels(ed, line):
    return [item.label for item in await offered(ed, line)]


async def test_a_radeon_on_windows_is_offered_amds_index_and_its_extra(sandbox):
    async with editor(sandbox.given({}, RADEON_ON_WINDOWS)) as ed:
        ed.open("")
        assert await labels(ed, "-i https://st") == [AMD_INDEX]
        assert await labels(ed, "torch[") == ["device-gfx1201"]
        assert "2.13.0+rocm10.0.0" in await labels(ed, "torch[device-gfx1201]==")
        assert await labels(ed, "torch[device-gfx1201") == await labels(ed, f"-i {AMD_INDEX}") == []


async def test_a_build_that_needs_its_index_is_offered_no_page(sandbox):
    async with editor(sandbox.given({}, ARC)) as ed:
        ed.open("")
        assert await labels(ed, "-i ") == await labels(ed, f"-i {INDEX}/x") == [f"{INDEX}/xpu"]
        assert await labels(ed, "-f ") == []


@pytest.mark.parametrize(
    ("on", "text", "said"),
    [
        (RADEON, f"torch==2.9.1\n-i {INDEX}/rocm6.4\n", "supports your RX 7900 XTX (gfx1100)"),
        (RADEON, "torch==2.9.1\n", "for NVIDIA GPUs, and this machine has none"),
        (RADEON_ON_WINDOWS, f"torch==2.13.0\n-i {AMD_INDEX}\n", "the extra device-gfx1201 adds"),
        (ORIN, f"torch==2.9.1\n-i {JETSON_INDEX}\n", "12.6, provided by JetPack"),
        (VENTURA, "torch==2.9.1\n", "needs macOS 14.0 or newer; this Mac has macOS 13.7.4"),
    ],
)
async def test_a_hover_says_how_the_build_stands_to_this_gpu(sandbox, on, text, said):
    async with editor(sandbox.given({}, on)) as ed:
        ed.open(text)
        hover = await ed.client.text_document_hover_async(types.HoverParams(ed.document(), types.Position(0, 2)))
        assert said in hover.contents.value.replace("\\", "")
        assert "Driver" not in hover.contents.value


async def test_the_status_bar_names_the_gpu(sandbox):
    sandbox.given(f"-i {INDEX}/rocm6.4\ntorch==2.9.1\n", RADEON, {"torch": "2.9.1+rocm6.4"})
    async with editor(sandbox, env=str(sandbox.environment)) as ed:
        status = await ed.status("ready")
        assert status.text == "RX 7900 XTX"
        assert [row.label for row in status.rows][:3] == ["GPU", "Driver", "Python"]
