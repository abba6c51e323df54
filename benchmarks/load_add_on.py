"""Asks the system's loader about add-ons, for loader_pairs.py. The Python of the environment under trial runs this.

It prints "ready". Each line of input is then a JSON list: a file for the answer, site-packages, the module to import,
and the libraries to load. A new process tries them, and its exit status is printed. On Linux that process
is forked from one that has imported torch.
"""

import ctypes
import importlib
import json
import multiprocessing
import os
import sys
from pathlib import Path

PATIENCE_SECONDS = 600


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


def try_add_on(answer: str, site: str, module: str, *libraries: str) -> None:
    # What the add-on prints must not be taken for an exit status.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    cuda = importlib.import_module("torch").version.cuda
    accelerator = f"cuda{cuda.partition('.')[0]}" if cuda else "cpu"
    importlib.invalidate_caches()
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


def main() -> None:
    if sys.platform == "win32":
        multiprocessing.set_start_method("spawn")
    else:
        multiprocessing.set_start_method("forkserver")
        # Most add-ons import dynamo, which takes longer than torch itself.
        multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])
    # The first process imports torch, which must not see an add-on that a later one is not to have.
    first = multiprocessing.Process()
    first.start()
    first.join()
    print("ready", flush=True)
    for line in sys.stdin:
        process = multiprocessing.Process(target=try_add_on, args=json.loads(line))
        process.start()
        process.join(PATIENCE_SECONDS)
        if process.is_alive():
            process.kill()
            sys.exit(f"no answer to {line}")
        print(process.exitcode, flush=True)


if __name__ == "__main__":
    main()
