"""`torchready check -`."""

import json
import sys
from argparse import Namespace

from torchready.cli.opening import machine_source, places_for, terminal
from torchready.cli.pasted import read_pasted
from torchready.model.errors import UserError
from torchready.report.as_github import render_github
from torchready.report.as_json import check_result
from torchready.report.as_sarif import render_sarif
from torchready.report.pasted import render_pasted, with_commands
from torchready.resolve.context import CheckContext
from torchready.session.machines import load_machine
from torchready.session.pasted import PastedSession, open_pasted, why_nothing_is_checked
from torchready.system.fs import project_path


def check_pasted(options: Namespace) -> int:
    if len(options.paths) > 1 or options.watch:
        raise UserError("- stands for standard input, which is read once and alone; give no path and no --watch")
    if sys.stdin and sys.stdin.isatty():
        end = "Ctrl+Z and Enter" if sys.platform == "win32" else "Ctrl+D"
        print(f"Paste the commands, and end with {end} on a line of its own.", file=sys.stderr, flush=True)
    text, source = read_pasted("-"), machine_source(options)

    def opened(machine: CheckContext) -> PastedSession:
        return open_pasted(text, source, machine, project_path("."), options.env)

    session = opened(load_machine(source))
    if options.online:
        from torchready.cli.online import with_answers

        session = with_answers(session, opened)
    if reason := why_nothing_is_checked(session):
        raise UserError(f"standard input: nothing was checked, as {reason}")
    print(_rendered(session, options))
    return any(finding.fails for finding in session.findings())


def _rendered(session: PastedSession, options: Namespace) -> str:
    findings, locations = session.findings(), places_for(session)
    if options.format == "json":
        return json.dumps(check_result(session, locations).to_json(), indent=1)
    if options.format == "github":
        return render_github(with_commands(session, findings), locations)
    if options.format == "sarif":
        return render_sarif(session, with_commands(session, findings), locations)
    return render_pasted(session, findings, locations, terminal())
