"""Runs the environment's pip so that it sees only the packages in one folder as installed.

pip uninstalls whatever it replaces, even when it installs to another prefix. It finds packages through sys.path, so
that holds only the folder. Modules, such as pip's own and a keyring, are still imported from where they are.

Usage: python run_pip.py FOLDER PIP_ARGUMENT...
"""

import logging
import os
import re
import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, Optional


class OriginalPathFinder:
    """Imports modules from the folders that were on sys.path at the start."""

    def __init__(self, folders: "list[str]") -> None:
        self.folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> Optional[ModuleSpec]:
        return PathFinder.find_spec(name, self.folders) if path is None else None


def hide_work_folder(name: str) -> None:
    """Keep the work folder out of pip's progress, as in "Collecting torch (from -r .../requirements.txt (line 4))"."""
    path = r"[^\n]*?[\\/]" + re.escape(name) + r"[\\/]"
    origin = r"-[rc] " + path + r"\w+\.txt \(line \d+\)"
    mention = re.compile(r" \(from " + origin + r"\)|->" + origin + r"| in " + path + r"installed\b")
    make_record = logging.getLogRecordFactory()

    def without_mention(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        # Errors are left whole. pip draws some from the objects in `args`.
        if record.levelno == logging.INFO and mention.search(record.getMessage()):
            record.msg, record.args = mention.sub("", record.getMessage()), ()
        return record

    logging.setLogRecordFactory(without_mention)


if __name__ == "__main__":
    # This script's folder comes first, except in an embedded or otherwise isolated Python.
    own_folder = os.path.dirname(os.path.realpath(__file__))
    folders = [folder for folder in sys.path if os.path.realpath(folder) != own_folder]
    sys.meta_path.append(OriginalPathFinder(folders))
    sys.path[:] = [sys.argv.pop(1)]
    hide_work_folder(os.path.basename(os.path.dirname(sys.path[0])))
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
