"""`torchready matrix show`."""

from argparse import Namespace

from torchready.cli.opening import open_host, terminal
from torchready.report.fitting_builds import render_fitting_builds
from torchready.session.context import load_context
from torchready.system.fs import project_path


def run(options: Namespace) -> int:
    host = open_host(options)
    target = load_context(host, project_path("."), options.env).target
    print(render_fitting_builds(target, host.matrix, terminal()))
    return 0
