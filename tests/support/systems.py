"""Marks for tests that only some operating systems can run. Each reason is shown in the summary of skipped tests."""

import multiprocessing
import os
import sys
import tempfile

import pytest


def linux_only(feature: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(sys.platform != "linux", reason=f"only on Linux: {feature}")


def posix_only(feature: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(os.name != "posix", reason=f"not on Windows: {feature}")


def _can_symlink() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        link = os.path.join(folder, "link")
        try:
            os.symlink("target", link)
        except OSError:
            return False
        return os.path.islink(link)


needs_symlinks = pytest.mark.skipif(not _can_symlink(), reason="symbolic links, which need Windows' Developer Mode")
needs_signals = posix_only("signals")
needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="not on Windows: fork")
