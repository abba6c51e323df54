"""Unpacks the server's locked libraries into a folder that works on every system and every supported Python.

    python vendor.py LOCK FOLDER

pip evaluates markers for the Python that runs it, whatever --python-version says. So it gets the lock's pins without
their markers, and the folder holds every library that any target needs.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

OLDEST_PYTHON = "3.10"
NATIVE_SUFFIXES = (".so", ".pyd", ".dll", ".dylib", ".exe")
# watchdog has no wheel for "any". Its Linux one is pure Python, and has every system's observer.
PURE_WHEELS = ["--platform=any", "--platform=manylinux2014_x86_64", "--implementation=py", "--abi=none"]
# nvidia-ml-py installs its example as a module.
UNWANTED_FILES = ("example.py",)


def pins_without_markers(lock: str) -> list[str]:
    """Return a hashed pin for each library. Of several versions take the first, which is the oldest Python's."""
    pins: dict[str, str] = {}
    for line in lock.replace("\\\n", " ").splitlines():
        if pin := re.match(r"([\w.-]+)==\S+", line):
            pins.setdefault(pin[1], " ".join([pin[0], *re.findall(r"--hash=\S+", line)]))
    return list(pins.values())


def download(pins: list[str], folder: Path) -> list[Path]:
    requirements = folder / "requirements.txt"
    requirements.write_text("\n".join(pins), encoding="utf-8")
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", str(folder)]
    command += [*PURE_WHEELS, f"--python-version={OLDEST_PYTHON}", "--only-binary=:all:"]
    command += ["--no-deps", "--require-hashes", "--requirement", str(requirements)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"pip could not fetch the server's libraries:\n{result.stderr}")
    return sorted(folder.glob("*.whl"))


def unpack(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        if native := [name for name in names if name.endswith(NATIVE_SUFFIXES)]:
            raise SystemExit(f"{wheel.name} has native code ({native[0]}), so it would not run on every platform")
        archive.extractall(folder, [name for name in names if name not in UNWANTED_FILES and ".data/" not in name])


def main(lock: Path, folder: Path) -> None:
    pins = pins_without_markers(lock.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as downloads:
        for wheel in download(pins, Path(downloads)):
            print("Bundling", " ".join(wheel.name.split("-")[:2]))
            unpack(wheel, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
