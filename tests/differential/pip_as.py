"""Runs pip with the markers of another system: `pip_as.py SYSTEM PYTHON ARGUMENTS...`.

pip's --platform and --python-version choose wheels, but markers are still evaluated for the running Python.
MARKER_VALUES may hold further values, as JSON. With WHEEL_PLATFORMS, it installs those platforms' wheels for real.
"""

import json
import os
import sys

from pip._internal.cli.main import main
from pip._internal.models.target_python import TargetPython
from pip._vendor.packaging import markers

_, system, python, *arguments = sys.argv
values = {**markers.default_environment(), "python_version": python, "python_full_version": f"{python}.4"}
if system == "windows":
    values |= {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"}
else:
    values |= {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
if any("aarch64" in word for word in arguments):
    values["platform_machine"] = "aarch64"
values |= json.loads(os.environ.get("MARKER_VALUES", "{}"))
markers.default_environment = lambda: dict(values)
if platforms := os.environ.get("WHEEL_PLATFORMS"):
    # pip's own flags for this need --target, with which it ignores what is installed.
    initialise, version = TargetPython.__init__, (*map(int, python.split(".")), 4)
    TargetPython.__init__ = lambda self, *_, **__: initialise(self, platforms.split(), version)
sys.exit(main(arguments))
