"""`torchready matrix show`."""

from argparse import Namespace

from torchready.cli.opening import open_context, terminal
from torchready.report.as_json import machine_info
from torchready.report.documents import render_document
from torchready.report.fitting_builds import fitting_builds, render_fitting_builds
from torchready.system.fs import project_path


def run(options: Namespace) -> int:
    context = open_context(options, project_path("."))
    target, matrix = context.target, context.matrix
    if options.format == "text":
        print(render_fitting_builds(target, matrix, terminal()))
        return 0
    fields = {
        "machine": machine_info(target),
        "python": str(target.python) if target.python else None,
        "date": matrix.date,
        "complete_through": str(matrix.complete_through("torch")),
        "builds": fitting_builds(target, matrix),
    }
    print(render_document("matrix-show", fields))
    return 0
