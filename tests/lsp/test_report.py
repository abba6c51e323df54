"""The report as data, and its findings' actions."""

import json

import pytest

from tests.support.language_client import editor
from tests.support.sandbox import BLACKWELL

pytestmark = pytest.mark.slow

IN_VS_CODE = {"editorCommands": True, "trusted": True}


def plain(value):
    """Undo pygls's turning of an unknown answer into named tuples."""
    if hasattr(value, "_asdict"):
        return {key: plain(item) for key, item in value._asdict().items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


async def ask(ed, method, **params):
    params.setdefault("folder", ed.folder.as_uri())
    return plain(await ed.client.protocol.send_request_async(f"torchready/{method}", params))


async def test_it_is_doctors_json_with_a_place_for_each_finding(sandbox):
    printed = json.loads(sandbox.given("tqdm\n  torch==2.5.1\n", BLACKWELL).run("doctor", "--format", "json").out)
    async with editor(sandbox) as ed:
        report = await ask(ed, "report")
        finding = report["findings"][0]
        assert finding["place"] == {"uri": ed.uri(), "line": 1, "character": 2}
        assert (finding["excerpt"], finding["message"]) == ("torch==2.5.1", printed["findings"][0]["message"])
        del printed["findings"]
        assert {key: report[key] for key in printed} == printed


async def test_it_is_outdated_once_by_an_edit_and_then_current(sandbox):
    outdated = []
    async with editor(sandbox.given("torch==2.5.1\n", BLACKWELL), **IN_VS_CODE) as ed:
        ed.client.feature("torchready/reportOutdated")(lambda params: outdated.append(params))
        old = (await ask(ed, "report"))["findings"][0]
        best, *_ = await ask(ed, "findingActions", finding=old["id"])
        assert best["isPreferred"] and best["edit"]["documentChanges"][0]["textDocument"]["uri"] == ed.uri()

        ed.open("torch==2.8.0\n")
        await ed.status("not-installed")
        ed.type("\ntorch==2.5.1\n")
        await ed.status("problem")
        assert len(outdated) == 1
        assert await ask(ed, "findingActions", finding=old["id"]) == []
        assert (await ask(ed, "report"))["findings"][0]["line"] == 2


@pytest.mark.parametrize(("trusted", "commands"), [(True, ["torchready.fixInstall"]), (False, [])])
async def test_a_finding_in_no_file_has_the_install_where_there_is_trust(sandbox, trusted, commands):
    sandbox.given({"train.py": "import torch\n"}, installed={"torch": "2.5.1+cpu"})
    async with editor(sandbox, env=str(sandbox.environment), **IN_VS_CODE | {"trusted": trusted}) as ed:
        finding = (await ask(ed, "report"))["findings"][0]
        assert (finding["place"], '"Fix Torch Install"' in finding["message"]) == (None, True)
        actions = await ask(ed, "findingActions", finding=finding["id"])
        assert [action["command"]["command"] for action in actions] == commands


async def test_many_findings_come_a_part_at_a_time_and_hide_passwords(sandbox):
    line = "torch @ https://me:hunter2@example.org/torch-2.5.1%2Bcpu-cp312-cp312-win_amd64.whl\n"
    async with editor(sandbox.given({f"p{number}/requirements.txt": line for number in range(30)})) as ed:
        report = await ask(ed, "report", limit=4)
        assert (len(report["findings"]), report["finding_count"] >= 30) == (4, True)
        assert report["findings"][0]["excerpt"].startswith("torch @")
        assert "hunter2" not in json.dumps(report)


async def test_a_request_for_no_folder_of_the_workspace_has_no_answer(sandbox):
    async with editor(sandbox.given("torch\n")) as ed:
        for folder in (sandbox.root.as_uri(), "https://example.org", 7, None):
            assert await ask(ed, "report", folder=folder) is None
            assert await ask(ed, "findingActions", folder=folder, finding="0") == []
        assert (await ask(ed, "report", limit="many"))["findings"]
