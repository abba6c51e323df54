"""`torchready check`."""

import json
from argparse import Namespace

from torchready.cli.opening import open_session, places_for, places_in_repository, terminal
from torchready.session.session import Session


def run(options: Namespace) -> int:
    if "-" in options.paths:
        from torchready.cli.check_pasted import check_pasted

        return check_pasted(options)
    if options.format == "json" and not options.online and not options.watch:
        return _check_once(options)
    session = open_session(options)
    if options.online:
        from torchready.cli.online import with_answers

        session = with_answers(session, lambda machine: open_session(options, machine))
    if options.watch:
        from torchready.cli.watching import keep_reporting

        keep_reporting(session, options, lambda: _rendered(session, options))
    session.scripts.assume_disk_is_unchanged()
    print(_rendered(session, options))
    return any(finding.fails for finding in session.findings())


def _check_once(options: Namespace) -> int:
    from torchready.api import WhatIf, check

    machine = WhatIf(options.gpu, options.driver, options.os, options.python, options.machine)
    result = check(options.paths or ".", machine=machine, env=options.env or None)
    print(json.dumps(result.to_json(), indent=1))
    return 0 if result.passed else 1


def _rendered(session: Session, options: Namespace) -> str:
    if options.format == "json":
        from torchready.report.as_json import check_result

        return json.dumps(check_result(session, places_for(session)).to_json(), indent=None if options.watch else 1)
    findings = session.all_findings()
    if options.format == "github":
        from torchready.report.as_github import render_github

        return render_github(findings, places_in_repository(session))
    if options.format == "sarif":
        from torchready.report.as_sarif import render_sarif

        return render_sarif(session, findings, places_in_repository(session))
    from torchready.report.as_text import render_text

    return render_text(session, findings, places_for(session), terminal())
