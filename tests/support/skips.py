"""A pytest plugin that sums up why tests were skipped, and that can forbid skipping for lack of a tool."""

from collections import Counter

import pytest

from tests.support.tools import MISSING


def pytest_addoption(parser):
    parser.addoption("--require-tools", action="store_true", help="fail a test whose outside tool is missing")
    parser.addoption(
        "--optional-tool", action="append", default=[], metavar="NAME", help="exempt a tool from --require-tools"
    )


def skip_reason(report) -> str:
    _path, _line, reason = report.longrepr
    return reason.removeprefix("Skipped: ")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not report.skipped or hasattr(report, "wasxfail") or not item.config.getoption("require_tools"):
        return report
    reason = skip_reason(report)
    if reason.startswith(MISSING) and reason.removeprefix(MISSING) not in item.config.getoption("optional_tool"):
        report.outcome = "failed"
        report.longrepr = f"{reason}, and --require-tools allows no skip"
    return report


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(skip_reason(report) for report in terminalreporter.stats.get("skipped", ()))
    if not reasons:
        return
    terminalreporter.section("skipped tests")
    for reason, count in sorted(reasons.items()):
        terminalreporter.line(f"{count:5}  {reason}")
    if any(reason.startswith(MISSING) for reason in reasons):
        terminalreporter.line("docs/development/testing.md says how to provide each tool.")
