"""The user or the container cannot open the device files of an AMD or Intel GPU, so torch finds no GPU.

ROCm needs `/dev/kfd` and a `/dev/dri/renderD*` file, and XPU needs the second. On most systems they belong to the group
`render`, and on older ones to `video`. Torch says only "No HIP GPUs are available" or "No XPU devices are available".
What is tested is whether the files can be opened, so access through an ACL counts.

In a container that was not given the GPU, this is reported only if the project picks a ROCm or XPU build.

Join both groups and log in again. A container needs the devices from its host, and a group that may open them:

```
docker run --device /dev/kfd --device /dev/dri --group-add "$(stat -c %g /dev/kfd)" ...
```
"""

from collections.abc import Iterator, Sequence

from torchready.backends.base import Backend
from torchready.model.finding import Finding
from torchready.model.shell import shell_of
from torchready.rules.context import RuleContext
from torchready.rules.driver_missing import backend_in_need
from torchready.rules.messages import listed

NAME = "gpu-not-accessible"


def check(context: RuleContext) -> Iterator[Finding]:
    machine, target = context.machine, context.target
    if not (machine.denied_devices or machine.missing_devices) or machine.wsl:
        return
    backend = backend_in_need(context)
    if backend is None or not (devices := backend.devices(target)) or backend.driver(target).state == "none":
        return
    effect = f"so torch cannot use your {devices[0].name}"
    if missing := _needed(machine.missing_devices, backend):
        fact = f"This {'container' if machine.container else 'system'} lacks {listed(missing)}, {effect}."
        yield context.finding(NAME, "error", fact, _how_to_get(backend, machine.container), topic="machine")
    elif denied := _needed(machine.denied_devices, backend):
        fact = f"Your user has no permission to open {listed(denied)}, {effect}."
        yield context.finding(NAME, "error", fact, _how_to_open(denied[0], machine.container), topic="machine")


def _needed(paths: Sequence[str], backend: Backend) -> list[str]:
    return [path for path in paths if path.startswith(backend.device_files)]


def _how_to_get(backend: Backend, in_container: bool) -> str:
    if in_container:
        return f"Start the container with `{' '.join(f'--device {path}' for path in backend.device_files)}`."
    return (
        f"Use a Linux kernel whose driver knows this GPU: `sudo dmesg` shows why {backend.vendor}'s did not set it up."
    )


def _how_to_open(path: str, in_container: bool) -> str:
    if in_container:
        return f"Start the container with `--group-add $(stat -c %g {shell_of('linux', {}).quoted(path)})`."
    return "Run `sudo usermod -aG render,video $USER`, and log in again."
