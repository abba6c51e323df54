"""A machine from what someone pasted: the output of nvidia-smi, nvcc or torch's collect_env, or several of them."""

import re

from torchready.model.errors import UserError
from torchready.model.machine import Driver, Gpu, Machine, System
from torchready.model.numbers import dotted
from torchready.system.machine.collect_env import parse_collect_env, stated_system
from torchready.system.machine.diagnosis import diagnose
from torchready.system.machine.nvcc_output import nvcc_system, parse_nvcc
from torchready.system.machine.operating_system import OperatingSystem
from torchready.system.machine.smi_output import (
    parse_fault,
    parse_list,
    parse_log,
    parse_query,
    parse_table,
    parse_versions,
    rejected_field,
)

_LONGEST_LINE = 500


def unquoted(text: str) -> str:
    """Without the quoting, the odd spaces and the line ends that a paste picks up."""
    lines = (line[:_LONGEST_LINE].replace("\xa0", " ") for line in text.splitlines())
    return "\n".join(re.sub(r"^(> ?)+", "", line).rstrip() for line in lines)


def machine_from(pasted: str) -> Machine:
    """What the text does not show is unknown. Raises UserError with the reason where it gives no machine."""
    text = unquoted(pasted)
    base = parse_collect_env(text)
    version, cuda = parse_versions(text)
    query, fault, toolkit = parse_query(text), parse_fault(text), parse_nvcc(text)
    version = version or (query.version if query else None)
    # The table comes last, since it cuts names short.
    lists = (query and query.gpus, base and base.gpus, parse_log(text), parse_list(text), parse_table(text))
    gpus = next(filter(None, lists), None)
    if not (base or version or gpus or fault or toolkit):
        raise UserError(_why_not(text))
    is_wsl = _is_wsl(text, version)
    system = (base.os if base else None) or stated_system(text) or ("linux" if is_wsl else _system(text, version))
    if system is None:
        seen = [f"driver {version}" if version else "", gpus[0].name if gpus else "", fault.detail if fault else ""]
        raise UserError(
            f"the text does not show the operating system ({'; '.join(filter(None, seen)) or 'only nvcc answers'})."
            ' Add a line "OS: Linux" or "OS: Windows" to it'
        )
    machine = base or Machine(system)
    if version or cuda:
        machine = machine._replace(driver=Driver("ok" if version else "unknown", version, cuda))
    if fault and not (fault.fault == "not-loaded" and version):
        machine = machine._replace(driver=diagnose(fault, OperatingSystem(system, gpus=gpus))[0])
    jetson = any("(nvgpu)" in gpu.name for gpu in gpus or ())
    return machine._replace(
        arch=machine.arch or ("aarch64" if jetson or any(map(_is_on_arm, gpus or ())) else None),
        gpus=gpus or machine.gpus,
        toolkit=dotted(toolkit) if toolkit else machine.toolkit,
        wsl=machine.wsl or is_wsl,
        jetson=machine.jetson or jetson,
    )


def _why_not(text: str) -> str:
    if field := rejected_field(text):
        return f"nvidia-smi refused the field {field} and listed nothing; paste the output of plain `nvidia-smi`"
    return "this is not the output of nvidia-smi, `nvcc --version` or `python -m torch.utils.collect_env`"


def _is_wsl(text: str, driver: str | None) -> bool:
    """There a Linux tool reports a Windows driver, whose version has two parts and is not the tool's own."""
    tool = re.search(r"NVIDIA-SMI +([0-9]+\.[0-9]+\.[0-9]+)", text)
    if not (tool and driver and driver.count(".") == 1):
        return False
    # Windows' drivers have two digits after the dot, and are numbered close after the tool that they bring.
    branch, _, rest = driver.partition(".")
    return len(rest) == 2 and 0 <= int(branch) - int(tool[1].partition(".")[0]) < 10


def _system(text: str, driver: str | None) -> System | None:
    if re.search(r"TCC/WDDM|Driver-Model| (WDDM|TCC|MCDM) +\||: (WDDM|TCC)$", text, re.MULTILINE):
        return "windows"
    # Only Linux has persistence mode, versions like 570.86.15 and 570.144, and a library apart from its driver.
    numbered_so = driver is not None and not re.fullmatch(r"[0-9]+(\.[0-9]{1,2})?", driver)
    if numbered_so or re.search("Persistence-M|Driver/library version mismatch", text):
        return "linux"
    return nvcc_system(text)


def _is_on_arm(gpu: Gpu) -> bool:
    """These come only on one board with an Arm processor."""
    return re.search(r"\b(GB10|GH200|GB[23]00)\b", gpu.name) is not None
