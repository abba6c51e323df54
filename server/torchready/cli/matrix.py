"""`torchready matrix show`."""

from argparse import Namespace

from torchready.cli.opening import open_context, terminal
from torchready.report.fitting_builds import render_fitting_builds
from torchready.system.fs import project_path


def run(options: Namespace) -> int:
    context = open_context(options, project_path("."))
    print(render_fitting_builds(context.target, context.matrix, terminal()))
    return 0
