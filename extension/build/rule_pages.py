"""Writes a page for each rule, in which torchready's commands have their names in the editor.

python rule_pages.py LIBS FOLDER
"""

import sys
from pathlib import Path


def main(libs: str, folder: Path) -> None:
    sys.path.insert(0, libs)
    from torchready.model.commands import for_editor
    from torchready.report.rule_pages import rule_page
    from torchready.rules.registry import RULES

    for name in RULES:
        # "x", so that no rule takes the place of a page of the manual.
        with (folder / f"{name}.md").open("x", encoding="utf-8") as page:
            page.write(f"{for_editor(rule_page(name))}\n\n[All rules](rules.md)\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
