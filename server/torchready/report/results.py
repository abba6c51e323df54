"""The result of a check, as the Python API returns it. Its fields are the keys of the JSON."""

from typing import Any, Literal, NamedTuple

from torchready.checker.status import Status
from torchready.checker.unjudged import Reason
from torchready.model.finding import Severity
from torchready.model.machine import System

SCHEMA = 1

JsonObject = dict[str, Any]


class GpuInfo(NamedTuple):
    """A GPU that torch could use."""

    vendor: Literal["nvidia", "amd", "intel"]
    name: str | None
    architecture: str | None
    """The name under which builds list its kernels, such as "sm_89" or "gfx1100"."""


class MachineInfo(NamedTuple):
    """A machine as it was judged. What is not known is None."""

    os: System
    arch: str | None
    gpus: tuple[GpuInfo, ...] | None
    """None if they could not be listed. Apple's is not among them: every Mac with the `arch` "arm64" has one."""
    jetpack: str | None
    os_version: str | None


class TorchInfo(NamedTuple):
    """An installed torch."""

    version: str
    variant: str | None
    """What it is compiled for, such as "cpu", "cu124" or "rocm6.2"."""


class FixInfo(NamedTuple):
    """An edit, or a command, that would make a finding go away."""

    title: str
    changes_version: bool
    changes_behaviour: bool
    command: str | None
    """What to run in place of an edit."""
    description: str | None = None
    """All that it does and costs, where the title is cut short."""


class FindingInfo(NamedTuple):
    """One thing that a rule has to say. A finding about the environment alone has no path and no position."""

    rule: str
    severity: Severity
    message: str
    path: str | None
    line: int | None
    column: int | None
    end_line: int | None
    end_column: int | None
    target: str | None
    """The name of the machine that it holds on, where several are checked."""
    fixes: tuple[FixInfo, ...]
    environment: str | None = None
    """The path of the environment that it was judged against, where there are several."""


class PredictionInfo(NamedTuple):
    """The build that a line would install. `version` is None where there is none, or the answer is not known."""

    path: str
    line: int
    package: str
    version: str | None
    variant: str | None
    route: str | None
    """Tells apart the installs of one file."""
    target: str | None


class UnjudgedInfo(NamedTuple):
    """Something that could not be judged."""

    reason: Reason
    path: str | None
    target: str | None
    package: str | None = None
    detail: str | None = None
    environment: str | None = None


class EnvironmentInfo(NamedTuple):
    """One of a workspace's several environments, with the folder that it serves."""

    path: str | None
    folder: str
    status: Status


def as_object(result: NamedTuple) -> JsonObject:
    """Return a result as JSON has it, where a field with a default is left out unless it has another value."""
    defaults = result._field_defaults
    return {
        key: _as_value(value)
        for key, value in zip(result._fields, result, strict=True)
        if key not in defaults or value != defaults[key]
    }


def _as_value(value: Any) -> object:
    if hasattr(value, "_fields"):
        return as_object(value)
    return [_as_value(item) for item in value] if isinstance(value, tuple) else value


class CheckResult(NamedTuple):
    """What a check found."""

    status: Status
    machine: MachineInfo
    torch: TorchInfo | None
    """None if none is installed."""
    findings: tuple[FindingInfo, ...]
    predictions: tuple[PredictionInfo, ...]
    not_judged: tuple[UnjudgedInfo, ...]
    environments: tuple[EnvironmentInfo, ...] = ()
    """Empty unless a sub-project has an environment of its own."""

    @property
    def passed(self) -> bool:
        """Whether there is no warning and no error, so that `torchready check` exits with 0."""
        return all(finding.severity == "info" for finding in self.findings)

    def to_json(self) -> JsonObject:
        """Return what `torchready check --format json` prints, as a new dict."""
        document: JsonObject = {"schema": SCHEMA, "kind": "check", **as_object(self)}
        if self.environments:
            for finding in document["findings"]:
                finding.setdefault("environment", None)
        return document
