"""A diagnostic links to its rule's page."""

from pathlib import Path

import pytest
from pygls.uris import to_fs_path

from tests.support.language_client import editor

pytestmark = pytest.mark.slow


async def test_the_link_leads_to_the_rules_section_in_a_file_that_is_there(sandbox):
    async with editor(sandbox) as ed:
        ed.open("torch==2.5.1\n")
        (found,) = await ed.sees("cpu-only-build")
        page, _, section = found.code_description.href.partition("#")
        assert section == "cpu-only-build"
        assert f"\n## {section}\n" in Path(to_fs_path(page)).read_text(encoding="utf-8")
