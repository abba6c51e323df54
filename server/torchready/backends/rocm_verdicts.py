"""How one ROCm build runs on each AMD GPU, and whether a variable is at fault rather than the build."""

from torchready.backends.base import (
    Compatibility,
    Device,
    DeviceCode,
    DeviceVerdict,
    SettingFault,
    TorchBuild,
    other_device,
)
from torchready.backends.rocm_code import device_extra
from torchready.backends.rocm_gpus import (
    FILTER_SIGN,
    OVERRIDE,
    OverrideSetting,
    generation,
    gfx_target,
    gpus_in_use,
    has_override_by_node,
    hidden_cards,
    is_filtered,
    override_on,
    visible_amd_gpus,
)
from torchready.backends.target import ScriptSign, Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.rocm import GfxOverride, RocmTable
from torchready.model.machine import OtherGpu
from torchready.model.variant import parse_variant

_SEVERITIES = ("error", "warning", "info")
_UNSET = "Unset that variable."
_NO_KERNELS = "for which this build has no code, so every GPU operation is likely to fail"


def judge(build: TorchBuild, target: Target, matrix: Matrix) -> Compatibility:
    judging = _Judging(build, target, RocmTable(matrix))
    devices = list(map(other_device, gpus_in_use(target)))
    verdicts = tuple(map(judging.verdict, devices))
    faults = filter(None, [*map(judging.override_fault, devices), judging.graphics_fault(devices)])
    failing = [verdict for verdict in verdicts if verdict.support == "none"]
    # Only a list that was read gives an error. What users report, of a target or of an override, does not.
    is_read = build.code is not None and build.code.evidence == "seen"
    return Compatibility(
        verdicts=verdicts,
        certain=is_read and not any(verdict.fault for verdict in failing),
        setting_fault=min(faults, key=lambda fault: _SEVERITIES.index(fault.severity), default=None),
    )


def signs_to_look_for(target: Target, matrix: Matrix) -> list[ScriptSign]:
    """Return the override that each GPU may need, and the choice of a GPU where there are several."""
    table, gpus = RocmTable(matrix), visible_amd_gpus(target)
    overrides = [table.override_for(gpu.architecture or "") for gpu in gpus_in_use(target) if target.os == "linux"]
    signs: list[ScriptSign] = [(OVERRIDE, override.value) for override in overrides if override]
    return [*signs, FILTER_SIGN] if len(gpus) > 1 else signs


def why_no_build(gpus: list[OtherGpu], target: Target, matrix: Matrix) -> str | None:
    """Name a GPU that no build serves. None if something else is in the way, such as the Python."""
    table = RocmTable(matrix)
    for gpu in gpus:
        if gpu.architecture is None or gpu.wants_gpu_build is None:
            continue
        if table.fault_of(gpu.architecture):
            return f"No ROCm build is known to work on your {gpu.title}: use the CPU build."
        if not any(table.has_builds_for(other.architecture or "", target.platform) for other in gpus):
            return f"No published ROCm build for {target.platform_name} supports your {gpu.title}: use the CPU build."
    return None


class _Judging:
    """One build on one machine."""

    def __init__(self, build: TorchBuild, target: Target, table: RocmTable) -> None:
        self._code = build.code
        self._target = target
        self._table = table
        self._setting = override_on(target)
        parsed = parse_variant(build.variant)
        self._rocm = parsed.version[:2] if parsed else ()

    def verdict(self, device: Device) -> DeviceVerdict:
        """Judge a GPU. An override that is wrong counts as mended, and is left to `override_fault`."""
        own, code = device.architecture, self._code
        if own and (fault := self._table.fault_of(own)):
            return DeviceVerdict(device, "none", f"is reported to {fault} on your {device}")
        if own is None or code is None:
            return DeviceVerdict(device, "unknown")
        if _works(own, code):
            return DeviceVerdict(device, "native")
        if has_override_by_node(self._target) and own not in code.on_request:
            return DeviceVerdict(
                device, "unknown", f"runs on your {device} only if the {OVERRIDE} that is set for this GPU fits"
            )
        override = self._override_for(own)
        if override and self._setting:
            if override.unreliable:
                return DeviceVerdict(device, "unknown", f"runs on your {device} with {OVERRIDE} only for some users")
            is_right = self._setting.target == gfx_target(override.value)
            return DeviceVerdict(device, "native", cure="" if is_right else _set(override))
        if own in code.unconfirmed and (own in code.architectures or not code.on_request):
            return DeviceVerdict(device, "unknown", f"is not known to run on your {device}")
        if own in code.architectures:
            return DeviceVerdict(device, "none", f"lists your {device}, but is reported to fail on it")
        if own in code.on_request:
            return DeviceVerdict(device, "none", extra=device_extra(own))
        if hidden := hidden_cards(self._target):
            return DeviceVerdict(device, "none", cure=f"select your {hidden[0].title} with HIP_VISIBLE_DEVICES")
        if override is None or override.unreliable:
            return DeviceVerdict(device, "none")
        return DeviceVerdict(device, "none", cure=_set(override), lacks_variable=True)

    def _override_for(self, own: str) -> GfxOverride | None:
        """Return the override with which a GPU is reported to run this build."""
        override = self._table.override_for(own)
        if override is None or self._target.os != "linux" or (override.last_rocm and self._rocm > override.last_rocm):
            return None
        return override if self._code is None or _works(gfx_target(override.value), self._code) else None

    def override_fault(self, device: Device) -> SettingFault | None:
        setting, own, code = self._setting, device.architecture, self._code
        if setting is None or setting.in_script or has_override_by_node(self._target):
            return None
        if setting.target is None:
            fact = f"{setting} is not three numbers such as 10.3.0, so ROCm will find no GPU."
            return SettingFault(fact, self._mending(own), "error")
        if own is None:
            return None
        if setting.target == own:
            if (advice := self._mending(own)) == _UNSET:
                return None
            return SettingFault(f"{setting} names your {device} itself, {_NO_KERNELS}.", advice, "warning")
        start = f"{setting} makes ROCm treat your {device} as a {setting.target}"
        if generation(setting.target) != generation(own):
            fact = f"{start}, which is of another generation, so torch is likely to fail, and may crash the desktop."
            return SettingFault(fact, self._mending(own), "warning")
        return self._fault_within_generation(setting, own, code, start) if code else None

    def _fault_within_generation(
        self, setting: OverrideSetting, own: str, code: DeviceCode, start: str
    ) -> SettingFault | None:
        override = self._override_for(own)
        if override and gfx_target(override.value) == setting.target:
            if not _works(own, code):
                return None
            return SettingFault(f"{start}, though this build supports the GPU directly.", _UNSET, "info")
        if not _works(own, code) and override is None:
            # No value would help, so the build is at fault.
            return None
        if setting.target not in code.architectures:
            return SettingFault(f"{start}, {_NO_KERNELS}.", self._mending(own), "warning")
        fact = f"{start}, whose code is not known to run on your GPU."
        return SettingFault(fact, self._mending(own), "info" if own[:-1] == (setting.target or "")[:-1] else "warning")

    def _mending(self, own: str | None) -> str:
        """Advise the value that a GPU needs with this build, or none."""
        override = self._override_for(own) if own and self._code and not _works(own, self._code) else None
        return f"Set that variable to {override.value}." if override and not override.unreliable else _UNSET

    def graphics_fault(self, cards: list[Device]) -> SettingFault | None:
        """Judge a processor's graphics beside a card. Torch takes whichever comes first."""
        visible = list(map(other_device, visible_amd_gpus(self._target)))
        graphics = next((device for device in visible if device not in cards and device.integrated), None)
        # A container is given its devices and variables when it is started.
        if graphics is None or is_filtered(self._target) or self._target.machine.container:
            return None
        on_linux = self._target.os == "linux"
        if on_linux and visible[0] != graphics:
            return None
        setting, code = self._setting, self._code
        seen_as = setting.target if setting else graphics.architecture
        fails = code is not None and _lacks_kernels_for_graphics(code, seen_as, cards)
        place = "come" if on_linux else "often come"
        effect = "this build does not support them" if fails else "they are far slower"
        fact = f"The integrated graphics, {graphics}, {place} before your {cards[0].name} as device 0, and {effect}."
        advice = (
            f"Set HIP_VISIBLE_DEVICES to the number for which torch.cuda.get_device_name gives the {cards[0].name}."
        )
        return SettingFault(fact, advice, "warning" if fails else "info")


def _lacks_kernels_for_graphics(code: DeviceCode, architecture: str | None, cards: list[Device]) -> bool:
    if architecture:
        return architecture not in code.architectures
    # Whichever graphics these are, they do not share a card's target.
    return set(code.architectures) <= {card.architecture for card in cards}


def _set(override: GfxOverride) -> str:
    return f"set {OVERRIDE}={override.value}"


def _works(architecture: str | None, code: DeviceCode) -> bool:
    return architecture in code.architectures and architecture not in (*code.doubtful, *code.unconfirmed)
