"""Asks the system's loader about one add-on, for loader_pairs.py. The Python of the environment under trial runs this.

The arguments are a file for the answer, site-packages, the module to import, and the libraries to load.
"""

import ctypes
import importlib
import json
import os
import sys
from pathlib import Path


def import_error(module: str) -> str:
    try:
        importlib.import_module(module)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""


def load_error(candidates: list[str]) -> str:
    """Return the loader's complaint about the last library, unless one of them loads."""
    complaint = "the package has no library for this torch"
    for candidate in candidates:
        try:
            ctypes.CDLL(candidate, mode=getattr(os, "RTLD_NOW", 0))
        except OSError as error:
            complaint = str(error)
        else:
            return ""
    return complaint


def main() -> None:
    answer, site, module, *libraries = sys.argv[1:]
    cuda = importlib.import_module("torch").version.cuda
    accelerator = f"cuda{cuda.partition('.')[0]}" if cuda else "cpu"
    # The import comes first, as a package may prepare the way for its libraries.
    failed_import = import_error(module)
    load_errors = []
    for library in libraries:
        candidates = [library]
        if "/" in library:
            candidates = sorted(map(str, Path(site).glob(library.format(accelerator=accelerator))))
        load_errors.append(load_error(candidates))
    result = {"import_error": failed_import, "load_errors": [error for error in load_errors if error]}
    Path(answer).write_text(json.dumps(result), "utf-8")


if __name__ == "__main__":
    main()
