"""Hovers and completion take a file's dependents, add-ons and runtimes into account."""

import pytest
from lsprotocol import types

from tests.support.language_client import editor
from tests.support.sandbox import LINUX, WINDOWS

pytestmark = pytest.mark.slow

PYG_PAGE = "https://data.pyg.org/whl/torch-2.8.0+cu128.html"
HOVERS = [
    ("whisperx==3.8.6", ["whisperx 3.8.6", "torch~=2.8.0", "ctranslate2", "How sure: confirmed"]),
    ("whisperx\ntorch==2.16.0", ["Version: older than 3.", "requires torch~=2.8.0"]),
    ("whisperx==3.8.6\ntorch==2.16.0", ["cannot be met"]),
    ("flash-attn\ntorch==2.8.0", ["built from the source code", "+cu12torch2.8cxx11abiTRUE fits torch 2.8.0"]),
    ("flash-attn\ntorch==2.16.0", ["no official one is known for torch 2.16.0", "there is one for torch 2."]),
    (f"torch-scatter\ntorch==2.8.0\n-f {PYG_PAGE}", ["a wheel for torch 2.8 and CUDA 12.8", "2.1.2+pt28cu128 fits"]),
    ("faster-whisper\ntorch==2.14.1", ["ctranslate2", "is built for CUDA 12; torch includes CUDA 13.0"]),
]


async def test_a_hover_says_which_release_comes_and_what_ties_it_to_torch(sandbox):
    async with editor(sandbox.given("", on=LINUX)) as ed:
        ed.open("")
        for text, phrases in HOVERS:
            ed.type(text)
            hover = await ed.client.text_document_hover_async(types.HoverParams(ed.document(), types.Position(0, 2)))
            shown = hover.contents.value.replace("\\", "")
            assert [phrase for phrase in phrases if phrase not in shown] == [], shown


async def offered(ed, text):
    ed.type(text)
    items = await ed.completions(types.Position(text.count("\n"), len(text.rpartition("\n")[2])))
    return {item.label: item.detail for item in sorted(items, key=lambda item: item.sort_text)}


async def test_the_builds_that_suit_the_other_packages_come_first(sandbox):
    advice = sandbox.given("whisperx==3.8.6\n", on=WINDOWS).finding("cpu-only-build")["message"]
    async with editor(sandbox) as ed:
        ed.open("")
        versions = await offered(ed, "whisperx==3.8.6\ntorch==")
        release, build, *_ = versions
        assert (release, f"torch {build} " in advice) == ("2.8.0", True)
        assert ["not for the file" in detail for detail in versions.values()] == [
            not version.startswith("2.8.") for version in versions
        ]
        assert next(iter(await offered(ed, "whisperx==3.8.6\ntorchaudio=="))) == "2.8.0"
        assert next(iter(await offered(ed, "torchvision==0.20.1\ntorch=="))) == "2.5.1"
        assert next(iter(await offered(ed, "whisperx==3.8.6\n-i "))).endswith(build.partition("+")[2])


async def test_an_add_on_draws_torch_to_its_wheels_and_is_offered_its_page(sandbox):
    async with editor(sandbox.given("", on=LINUX)) as ed:
        ed.open("")
        assert next(iter(await offered(ed, "torch-cluster\ntorch=="))).startswith("2.11.")
        assert next(iter(await offered(ed, "torch==2.8.0\ntorch-scatter\n-f "))).replace("%2B", "+") == PYG_PAGE
        assert "2.1.2" in await offered(ed, "torch==2.8.0\ntorch-scatter==")


async def test_a_dependent_is_offered_in_the_releases_that_admit_the_pinned_torch(sandbox):
    async with editor(sandbox.given("", on=LINUX)) as ed:
        ed.open("")
        assert (await offered(ed, "torch==2.8.0\nwhisperx=="))["3.8.6"] == "requires torch~=2.8.0"
        assert "3.8.6" not in await offered(ed, "torch==2.5.1\nwhisperx==")
        assert not await offered(ed, "torch==2.5.1\nrequests==")
