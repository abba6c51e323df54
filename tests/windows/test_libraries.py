"""Reading an environment's files on Windows."""

import pytest

from tests.support.environments import write
from tests.support.libraries import dll
from tests.windows.wine import TOOL_PYTHON

UNINSTALL_WHILE_READING = """
import os, sys
from torchready.system.binaries.library import open_library
path = sys.argv[1]
with open_library(path) as library:
    os.rename(path, path + ".old")
    os.remove(path + ".old")
    print(library.defines("a"))
os.rmdir(os.path.dirname(path))
"""
UNINSTALL_AT_FIRST_READ = """
import os, sys
from torchready.system.contents.records import RecordedFile
from torchready.system.fs import read_text
path = sys.argv[1]
def uninstall(frame, event, function):
    if event == "c_call" and function.__name__ == "read" and getattr(function.__self__, "name", None) == path:
        sys.setprofile(None)
        os.rename(path, path + ".old")
        os.remove(path + ".old")
sys.setprofile(uninstall)
print({read})
"""
SHA256_OF_TEXT = "982d9e3eb996f559e633f4d194def3761d909f5a3b647d1a851fead67c32c9d1"


def test_an_installer_can_remove_a_library_that_is_being_read(wine, project):
    path = write(project.folder / "lib/ops.dll", dll(exports=["a"]))
    assert wine.succeed(TOOL_PYTHON, "-c", UNINSTALL_WHILE_READING, wine.path(path)) == "True"
    assert not path.parent.exists()


@pytest.mark.parametrize(
    "read",
    ["read_text(path) == 'text'", f"RecordedFile(path='', digest='sha256={SHA256_OF_TEXT}', size=4).matches(path)"],
    ids=["as-text", "for-its-hash"],
)
def test_an_installer_can_remove_any_other_file_that_is_being_read(wine, project, read):
    path = write(project.folder / "torch/version.py", "text")
    assert wine.succeed(TOOL_PYTHON, "-c", UNINSTALL_AT_FIRST_READ.format(read=read), wine.path(path)) == "True"
    assert not path.exists()
