"""The comparison that every installer goes through."""

from tests.differential.world import PACKAGES, anything_fits, runs_on

INSTALL_FAILS = {"no-such-build", "python-unsupported", "missing-index", "wrong-index", "index-shadows-pypi"}


def _agrees(sandbox, picks, shown) -> bool:
    """False where torchready says that it does not know."""
    predicted, findings = sandbox.predicted(), sandbox.findings()
    if None in predicted.values() and ("unknown-build" in findings or predicted["torch"]):
        return False
    if picks is None:
        conflict = "companion-mismatch" in findings and predicted["torch"] is None
        assert conflict or INSTALL_FAILS & findings.keys(), f"the installer fails, unforeseen:\n{shown}"
    else:
        assert not INSTALL_FAILS & findings.keys(), f"the installer picks {picks}:\n{shown}"
        assert predicted == {name: build for name, build in picks.items() if name in PACKAGES}, (
            f"{picks} {predicted}\n{shown}"
        )
    return True


def compare(sandbox, one, file, installer_picks) -> str:
    """What happened, for counting."""
    before = sandbox.text(file)
    if not _agrees(sandbox, installer_picks(), f"{one}\n{before}"):
        return "unknown"
    if not sandbox.faults():
        return "healthy"
    after = sandbox.fix("--change-versions").text(file)
    shown = f"{one}\n{before}--- after fix\n{after}"
    picks = installer_picks() if after != before else None
    assert after == before or _agrees(sandbox, picks, shown), shown
    if "cpu-only-build" in sandbox.findings() and not sandbox.faults():
        assert picks, shown
        return "fixed, on the CPU as asked"
    if not anything_fits(one.system, one.python, one.card, one.driver, one.lines):
        return "nothing fits"
    assert not sandbox.faults(), shown
    assert picks, shown
    assert runs_on(one.system, picks["torch"], one.card, one.driver), shown
    return "fixed"
