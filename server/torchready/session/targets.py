"""The other machines that a project is checked for: from the command line, and from its settings."""

from torchready.backends.target import target_of
from torchready.model.paths import joined, name_of
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.session.host import Host, read_machine
from torchready.system.fs import project_path


def target_files(host: Host, settings: Settings) -> list[str]:
    listed = [*map(project_path, host.choice.files[1:]), *(joined(settings.folder, path) for path in settings.machines)]
    return [path for path in dict.fromkeys(listed) if path != host.machine_file]


def machine_name(path: str) -> str:
    return name_of(path).removesuffix(".toml")


def load_targets(host: Host, settings: Settings) -> tuple[CheckContext, ...]:
    contexts = []
    for path in target_files(host, settings):
        machine = read_machine(path)
        target = target_of(machine, host.matrix, machine.python)
        contexts.append(CheckContext(host.matrix, target, name=machine_name(path)))
    return tuple(contexts)
