import json
import zipfile

import pytest

from tests.support.environments import write
from tools.release_notes import release_notes


def lay_out_release(root, package="1.2.0", extension="1.2.0", heading="1.2.0 (2027-01-31)"):
    write(root / f"dist/torchready-{package}.tar.gz")
    write(root / f"dist/torchready-{package}-py3-none-any.whl")
    with zipfile.ZipFile(root / "dist/torchready.vsix", "w") as vsix:
        vsix.writestr("extension/package.json", json.dumps({"version": extension}))
    write(root / "CHANGELOG.md", f"# Changelog\n\n## {heading}\n\n### Fixed\n\n- New.\n\n## 1.1.0\n\n- Old.\n")
    return root


def test_the_notes_are_the_releases_own_section(tmp_path):
    assert release_notes("v1.2.0", lay_out_release(tmp_path)) == "### Fixed\n\n- New."


@pytest.mark.parametrize(
    ("difference", "complaint"),
    [
        ({"package": "1.1.0"}, "dist/ has no torchready-1.2.0"),
        ({"extension": "1.1.0"}, "the extension's version is 1.1.0"),
        ({"heading": "Unreleased"}, 'the changelog starts with "Unreleased"'),
    ],
    ids=["package", "extension", "changelog"],
)
def test_a_tag_that_does_not_match_is_refused(tmp_path, difference, complaint):
    with pytest.raises(SystemExit, match=complaint):
        release_notes("v1.2.0", lay_out_release(tmp_path, **difference))
