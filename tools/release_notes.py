"""Prints a release's section of the changelog, or fails if the tag is wrong: `python tools/release_notes.py v1.2.3`.

The tag must name the version of the changelog's first section, and of the sdist, the wheel and the .vsix in dist/.
"""

import json
import re
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def release_notes(tag: str, root: Path) -> str:
    version = tag.removeprefix("v")
    for name in (f"torchready-{version}.tar.gz", f"torchready-{version}-py3-none-any.whl"):
        if not (root / "dist" / name).exists():
            sys.exit(f"The tag is {tag}, but dist/ has no {name}.")

    with zipfile.ZipFile(root / "dist/torchready.vsix") as vsix:
        extension_version = json.loads(vsix.read("extension/package.json"))["version"]
    if extension_version != version:
        sys.exit(f"The tag is {tag}, but the extension's version is {extension_version}.")

    sections = re.split(r"(?m)^## ", (root / "CHANGELOG.md").read_text("utf-8"))
    heading, _, notes = sections[1].partition("\n")
    if heading.split()[0] != version:
        sys.exit(f'The tag is {tag}, but the changelog starts with "{heading}".')
    return notes.strip()


if __name__ == "__main__":
    print(release_notes(sys.argv[1], ROOT))
