"""The probe, through the real nvidia-ml-py, against the stand-in library and a made-up /sys and /proc."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pynvml
import pytest

import torchready
from tests.support import nvml
from tests.support.environments import write
from tests.support.nvml import H100_MIG, RTX_4090, RTX_5090, stand_in
from tests.support.systems import linux_only
from torchready.formats.machine_file import format_machine, parse_machine
from torchready.model.machine import Driver, Gpu, Machine
from torchready.system.machine.detect import driver_files, probe_machine

pytestmark = [linux_only("the stand-in for NVIDIA's driver"), pytest.mark.slow]

UNNAMED = Gpu("NVIDIA GPU (PCI 10de:2684)")
PROBE = (
    "import os; from torchready.system.machine.detect import probe_machine;"
    "print(probe_machine(os.environ).driver.version)"
)


class System:
    """A Linux system's files, under a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def card(self, vendor: str = "10de", kind: str = "0300", driver: str | None = None) -> None:
        bus = self.root / "sys/bus/pci/devices"
        folder = bus / f"0000:0{len(list(bus.glob('*')))}:00.0"
        for name, value in {"vendor": vendor, "class": f"{kind}00", "device": "2684"}.items():
            write(folder / name, f"0x{value}\n")
        if driver:
            (folder / "driver").symlink_to(f"../../drivers/{driver}")

    def kernel_driver(self) -> None:
        self.card(driver="nvidia")
        self.file("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.183.01  Sun May\n")
        self.file("proc/driver/nvidia/gpus/0000:00:00.0/information", "Model: \t\t Tesla T4\nIRQ:   \t\t 40\n")

    def file(self, path: str, text: str = "") -> Path:
        return write(self.root / path, text)

    def smi(self, script: str, folder: str = "usr/bin") -> Path:
        program = self.file(f"{folder}/nvidia-smi", f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        program.chmod(0o755)
        return program

    def probe(self, environ: dict[str, str], timeout: float = 60) -> Machine:
        machine = probe_machine(environ, root=str(self.root), timeout=timeout)
        assert parse_machine(format_machine(machine), "probed.toml") == machine
        return machine


@pytest.fixture
def system(tmp_path: Path) -> System:
    return System(tmp_path)


def failing(code: int | str) -> dict[str, str]:
    return stand_in(faults={"init": code})


def no_library() -> dict[str, str]:
    """Said by the stand-in, so that a real driver on the test machine stays hidden."""
    return failing(nvml.LIBRARY_NOT_FOUND)


def has_ended(pid: int) -> bool:
    """Polls, since a killed process closes its pipes a moment before it is gone."""
    for _ in range(100):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


def test_a_healthy_machine(system):
    system.card("8086")
    system.card("1002", kind="0403")
    environ = stand_in("570.86.15", [RTX_4090, H100_MIG], cuda=(12, 8))
    machine = system.probe({**environ, "CUDA_VISIBLE_DEVICES": "1", "HF_TOKEN": "secret"})
    assert machine.driver == Driver("ok", "570.86.15", (12, 8))
    assert machine.gpus == (RTX_4090, H100_MIG)
    assert machine.other_vendors == ("intel",)
    assert set(machine.env) == {"CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"}
    assert (machine.os, machine.arch, machine.python, machine.toolkit) == ("linux", os.uname().machine, None, None)
    assert machine.glibc == os.confstr("CS_GNU_LIBC_VERSION").split()[1]


def test_musl(system, monkeypatch):
    monkeypatch.setattr(os, "confstr", lambda name: None)
    assert system.probe(no_library()).glibc is None
    system.file("lib/ld-musl-x86_64.so.1")
    assert system.probe(no_library()).glibc == "musl"


def test_each_field_can_fail_alone(system):
    faults = {
        "capability_0": nvml.FUNCTION_NOT_FOUND,
        "memory_1": nvml.NOT_SUPPORTED,
        "cuda_v2": nvml.LIBRARY_NOT_FOUND,
    }
    machine = system.probe(stand_in(gpus=[RTX_4090, RTX_5090._replace(name="\udcff")], cuda=(13, 0), faults=faults))
    assert machine.gpus == (RTX_4090._replace(capability=None), RTX_5090._replace(name="NVIDIA GPU", memory_mib=None))
    assert machine.driver.cuda == (13, 0)


def test_what_the_library_prints_or_does_on_the_way_out_is_ignored(system):
    assert system.probe(stand_in(noise="WARNING: {", faults={"shutdown": "hang"})).gpus == (RTX_4090,)


@pytest.mark.parametrize("code", [nvml.LIBRARY_NOT_FOUND, nvml.DRIVER_NOT_LOADED])
def test_no_gpu_with_or_without_the_drivers_libraries(system, code):
    system.card("8086", kind="0600")
    system.card(kind="0403")
    system.card(driver="vfio-pci")
    machine = system.probe(failing(code))
    assert (machine.driver, machine.gpus, machine.other_gpus) == (Driver("none"), (), ())


def test_an_unseen_bus_is_not_no_gpu(system):
    assert system.probe(no_library()).gpus is None


def test_a_gpu_with_no_driver(system):
    system.card(driver="nouveau")
    machine = system.probe(no_library())
    assert (machine.driver.state, machine.gpus) == ("none", (UNNAMED,))
    assert "nouveau" in machine.driver.detail
    system.file("usr/share/misc/pci.ids", "10dd  X\n\t2684  [Y]\n10de  NVIDIA\n\t2684  AD102 [GeForce RTX 4090]\n")
    assert system.probe(no_library()).gpus == (Gpu("NVIDIA GeForce RTX 4090"),)


def test_a_driver_that_is_installed_but_not_loaded(system):
    system.card(kind="0302")
    machine = system.probe(failing(nvml.DRIVER_NOT_LOADED))
    assert (machine.driver.state, machine.gpus) == ("broken", (UNNAMED,))


def test_a_driver_updated_without_a_restart(system):
    system.kernel_driver()
    machine = system.probe(failing(nvml.VERSION_MISMATCH))
    assert (machine.driver.state, machine.gpus) == ("broken", (Gpu("Tesla T4"),))
    assert "535.183.01" in machine.driver.detail
    assert machine.driver.remedy.startswith("Restart the machine")


@pytest.mark.parametrize(("code", "state"), [(nvml.GPU_IS_LOST, "broken"), (nvml.NO_PERMISSION, "ok")])
def test_one_gpu_out_of_reach(system, code, state):
    machine = system.probe(stand_in(gpus=[RTX_4090, RTX_5090], faults={"handle_0": code}))
    assert (machine.driver.state, machine.gpus) == (state, (RTX_5090,))


def test_a_driver_that_finds_no_gpu_is_broken_unless_a_scheduler_hides_it(system):
    system.card()
    assert system.probe(stand_in(gpus=[])).driver.state == "broken"
    machine = system.probe({**stand_in(gpus=[]), "SLURM_JOB_ID": "7"})
    assert (machine.driver.state, machine.gpus) == ("ok", ())


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({"init": "crash"}, "crashed"),
        ({"name": "crash"}, "crashed"),
        ({"init": nvml.BLOCKED}, "blocked"),
        ({"init": nvml.NO_PERMISSION}, "Permissions"),
        ({"handle": nvml.NO_PERMISSION}, "Permissions"),
        ({"init": nvml.UNKNOWN_ERROR}, "Unknown Error"),
        ({"count": 777}, "777"),
    ],
)
def test_a_failed_probe_is_no_verdict(system, faults, words):
    system.card("8086", kind="0600")
    machine = system.probe(stand_in(faults=faults))
    assert (machine.driver.state, machine.gpus) == ("unknown", None)
    assert words in machine.driver.detail


def test_a_hung_library_is_given_up_on_and_its_process_ended(system, tmp_path):
    machine = system.probe(stand_in(faults={"init": "hang"}, log=tmp_path / "pid"), timeout=4)
    assert (machine.driver, machine.gpus) == (Driver("unknown", detail="NVML did not answer in time"), None)
    assert has_ended(int((tmp_path / "pid").read_text()))


def test_a_hung_child_ends_itself_when_nobody_else_does():
    script = Path(torchready.__file__).parent / "system/machine/nvml_child.py"
    command = [sys.executable, "-I", "-S", script, Path(pynvml.__file__).parent, "0.5"]
    assert subprocess.run(command, env=failing("hang"), capture_output=True, timeout=60).returncode == 1


def test_a_hung_nvidia_smi_is_ended_with_its_children(system, tmp_path):
    system.smi(f"sleep 600 &\necho $! > '{tmp_path}/pid'\nwait")
    assert system.probe(no_library(), timeout=4).driver == Driver("unknown", detail="nvidia-smi did not answer in time")
    assert has_ended(int((tmp_path / "pid").read_text()))


OLD_SMI = """case "$1" in
  "") echo "| NVIDIA-SMI 390.77     Driver Version: 390.77 |" ;;
  *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
  *mig.mode*) echo 'Field "mig.mode.current" is not a valid field to query.'; exit 2 ;;
  *) printf 'name, uuid, memory.total [MiB], driver_version\\nTesla K80, GPU-80, 11441 MiB, 390.77\\n' ;;
esac"""

NEW_SMI = """case "$1" in
  "") echo "| NVIDIA-SMI 620.11.02    KMD Version: 621.50    CUDA UMD Version: 13.5 |" ;;
  *driver_version*) echo 'Field "driver_version" is not a valid field to query.'; exit 2 ;;
  *kmd_version*) printf 'name, compute_cap, kmd_version\\nNVIDIA GB10, 12.1, 621.50\\n' ;;
esac"""


@pytest.mark.parametrize("fault", [nvml.LIBRARY_NOT_FOUND, nvml.FUNCTION_NOT_FOUND, "crash"])
def test_an_old_nvidia_smi_stands_in_for_nvml(system, fault):
    program = system.smi(OLD_SMI, "opt/nvidia")
    machine = system.probe({**failing(fault), "PATH": str(program.parent)})
    assert (machine.driver, machine.gpus) == (Driver("ok", "390.77"), (Gpu("Tesla K80", None, "GPU-80", 11441),))


@pytest.mark.parametrize(("name", "frozen"), [("python-tutor", True), ("uwsgi", False), ("", False)])
def test_a_program_that_holds_python_is_not_started_again(system, monkeypatch, name, frozen):
    host = system.file(f"app/{name or 'host'}", "#!/bin/sh\n: > started\n")
    host.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(host) if name else "")
    monkeypatch.setattr(sys, "frozen", frozen, raising=False)
    system.card("8086")
    assert system.probe({}).gpus == ()
    system.kernel_driver()
    assert system.probe({}).driver.state == "unknown"
    program = system.smi(OLD_SMI, "opt/nvidia")
    assert system.probe({"PATH": str(program.parent)}).driver == Driver("ok", "390.77")
    assert not (host.parent / "started").exists()


def test_an_nvidia_smi_that_answers_no_query_still_lists_names(system):
    system.smi('case "$1" in "") echo "Driver Version: 340.108";; -L) echo "GPU 0: GeForce 210 (UUID: N/A)";; esac')
    machine = system.probe(no_library())
    assert (machine.driver, machine.gpus) == (Driver("ok", "340.108"), (Gpu("GeForce 210"),))


def test_an_nvidia_smi_that_makes_no_sense(system):
    system.smi("echo mumble; exit 3")
    machine = system.probe(no_library())
    assert (machine.driver.state, machine.gpus) == ("unknown", None)


def test_wsl_has_the_windows_driver_in_a_folder_off_the_path(system):
    system.file("proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n")
    system.card("1414")
    machine = system.probe(no_library())
    assert (machine.wsl, machine.driver.state, machine.gpus) == (True, "none", None)
    assert "in Windows" in machine.driver.remedy

    program = system.smi(NEW_SMI, "usr/lib/wsl/lib")
    machine = system.probe(no_library())
    assert (machine.driver, machine.gpus) == (Driver("ok", "621.50", (13, 5)), (Gpu("NVIDIA GB10", (12, 1)),))

    shutil.copy(nvml.library_folder() / "libnvidia-ml.so.1", program.parent)
    machine = system.probe({**stand_in("591.86"), "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")})
    assert machine.driver.version == "591.86"


def test_containers(system):
    system.file(".dockerenv")
    machine = system.probe(no_library())
    assert (machine.container, machine.driver, machine.gpus) == (True, Driver("none"), ())

    system.kernel_driver()
    machine = system.probe(no_library())
    assert (machine.driver.state, machine.gpus) == ("unknown", None)
    assert "--gpus" in machine.driver.remedy

    system.file("dev/nvidiactl")
    system.file("usr/lib64/libcuda.so.1")
    machine = system.probe(no_library())
    assert (machine.driver, machine.gpus) == (Driver("ok", "535.183.01"), (Gpu("Tesla T4"),))

    assert system.probe(failing(nvml.UNKNOWN_ERROR)).driver.state == "broken"


def test_a_loaded_driver_whose_library_is_out_of_sight_is_not_missing(system):
    system.kernel_driver()
    assert system.probe(no_library()).driver.state == "unknown"


def test_jetson(system):
    system.file("proc/device-tree/model", "NVIDIA Jetson Xavier NX\0")
    system.card("10de", kind="0604")
    machine = system.probe(no_library())
    assert (machine.jetson, machine.driver.state, machine.gpus) == (True, "unknown", (Gpu("NVIDIA Jetson Xavier NX"),))
    orin = Gpu("Orin (nvgpu)", (8, 7))
    machine = system.probe(stand_in("N/A", [orin], cuda=(12, 2)))
    assert (machine.driver.state, machine.driver.cuda, machine.gpus) == ("unknown", (12, 2), (orin,))


def test_nothing_is_taken_from_the_current_folder(system, tmp_path, monkeypatch):
    project = system.smi(OLD_SMI, "project").parent
    for module in ("pynvml", "json", "ctypes"):
        write(project / f"{module}.py", "raise SystemExit")
    shutil.copy(nvml.library_folder() / "libnvidia-ml.so.1", project)
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, "path", ["", str(project), *sys.path])
    paths = {"PATH": f":.:{project}", "PYTHONPATH": str(project)}

    assert system.probe({**stand_in(), **paths}).gpus == (RTX_4090,)
    assert system.probe({**no_library(), **paths}).driver.state == "none"
    system.probe(
        {**stand_in(log=tmp_path / "loaded"), "LD_LIBRARY_PATH": f":.:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    )
    assert not (tmp_path / "loaded").exists()


def test_works_when_vendored(tmp_path):
    shutil.copytree(Path(torchready.__file__).parent, tmp_path / "torchready")
    shutil.copy(pynvml.__file__, tmp_path)
    command = [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {PROBE}"]
    assert subprocess.check_output(command, env=stand_in("580.95.05"), cwd=tmp_path, text=True) == "580.95.05\n"


def test_children_leave_stdin_alone(system):
    program = system.smi(f"cat > /dev/null\n{OLD_SMI}")
    command = [sys.executable, "-c", f"{PROBE}; print(input())"]
    environ = {**no_library(), "PATH": str(program.parent)}
    assert subprocess.check_output(command, env=environ, input="request\n", text=True) == "390.77\nrequest\n"


def test_driver_files_include_the_library_that_would_be_loaded(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml.library_folder()))
    assert driver_files()[0] == f"{nvml.library_folder()}/libnvidia-ml.so.1"
