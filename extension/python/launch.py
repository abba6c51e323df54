"""Runs the bundled torchready. It is started with -I -S, so the host Python's own packages play no part."""

import io
import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "libs"))

if __name__ == "__main__":
    # The extension speaks UTF-8, and a pipe on Windows would be cp1252.
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8")
    if "TORCHREADY_PROGRESS_FILE" in os.environ:
        from torchready.cli.editor_terminal import run_in_terminal

        run_in_terminal()
    else:
        from torchready.cli.main import run

        run()
