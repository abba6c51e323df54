"""Reading a library on Windows."""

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


def test_an_installer_can_remove_a_library_that_is_being_read(wine, project):
    path = write(project.folder / "lib/ops.dll", dll(exports=["a"]))
    assert wine.succeed(TOOL_PYTHON, "-c", UNINSTALL_WHILE_READING, wine.path(path)) == "True"
    assert not path.parent.exists()
