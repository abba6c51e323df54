"""The comparison that every installer goes through."""

from tests.differential.world import PACKAGES, admits_incomplete_release, anything_fits, depends_on_pip_version, runs_on

INSTALL_FAILS = {"no-such-build", "python-unsupported", "missing-index", "wrong-index", "index-shadows-pypi"}


def _unpredicted(predicted, findings) -> set[str]:
    """Return the packages for which torchready names neither a build nor a failing install."""
    if "unknown-build" in findings or predicted["torch"]:
        return {package for package, build in predicted.items() if build is None}
    return set()


def _may_be_unpredicted(packages, one, picks) -> bool:
    """Tell whether the matrix gives one of the two reasons for making no prediction."""
    if picks is None:
        # The wheel that the installer misses could exist without being listed.
        return any(admits_incomplete_release(one.system, name, one.specifiers.get(name, "")) for name in packages)
    return depends_on_pip_version(one.system, picks["torch"].partition("+")[0])


def _assert_agreement(predicted, findings, picks, shown) -> None:
    if picks is None:
        conflict = "companion-mismatch" in findings and predicted["torch"] is None
        assert conflict or INSTALL_FAILS & findings.keys(), f"the installer fails, unforeseen:\n{shown}"
    else:
        assert not INSTALL_FAILS & findings.keys(), f"the installer picks {picks}:\n{shown}"
        assert predicted == {name: build for name, build in picks.items() if name in PACKAGES}, (
            f"{picks} {predicted}\n{shown}"
        )


def compare(sandbox, one, file, installer_picks) -> str:
    """Assert that torchready foresees the install and that its fix works. Return what happened, for counting."""
    before, picks = sandbox.text(file), installer_picks()
    predicted, findings, shown = sandbox.predicted(), sandbox.findings(), f"{one}\n{before}"
    if packages := _unpredicted(predicted, findings):
        assert _may_be_unpredicted(packages, one, picks), f"no prediction, and the installer picks {picks}:\n{shown}"
        return "unknown"
    _assert_agreement(predicted, findings, picks, shown)
    if not sandbox.faults():
        return "healthy"
    after = sandbox.fix("--change-versions").text(file)
    shown = f"{one}\n{before}--- after fix\n{after}"
    picks = None
    if after != before:
        picks, predicted, findings = installer_picks(), sandbox.predicted(), sandbox.findings()
        assert not _unpredicted(predicted, findings), shown
        _assert_agreement(predicted, findings, picks, shown)
    if "cpu-only-build" in sandbox.findings() and not sandbox.faults():
        assert picks, shown
        return "fixed, on the CPU as asked"
    if not anything_fits(one.system, one.python, one.card, one.driver, one.specifiers):
        return "nothing fits"
    assert not sandbox.faults(), shown
    assert picks, shown
    assert runs_on(one.system, picks["torch"], one.card, one.driver), shown
    return "fixed"
