"""A project's environment, its Python and the configuration of pip and uv, read together."""

from torchready.backends.target import target_of
from torchready.model.environment import Environment
from torchready.model.machine import Python
from torchready.resolve.context import CheckContext
from torchready.session.host import Host


def load_context(host: Host, folder: str, named_environment: str | None) -> CheckContext:
    if host.machine_file:
        environment = _read(host, named_environment) if named_environment else None
        python = host.machine.python or (environment and environment.python) or _version_file(folder)
        target = target_of(host.machine, host.matrix, python)
        return CheckContext(host.matrix, target).with_environment(environment)

    from torchready.system.python.discovery import find_environment, python_on_path
    from torchready.system.python.pip_config import pip_options
    from torchready.system.python.uv_config import uv_configuration
    from torchready.system.python.verifications import remembered

    path = named_environment or find_environment(folder, host.environ)
    environment = _read(host, path) if path else None
    python = (environment and environment.python) or _version_file(folder) or python_on_path(host.environ)
    target = target_of(host.machine, host.matrix, python, environment.arch if environment else None)
    verification = remembered(environment, host.machine, host.environ) if environment else None
    configured = pip_options(host.environ, environment.root if environment else None)
    context = CheckContext(host.matrix, target, pip_options=configured, uv_configuration=uv_configuration(host.environ))
    return context.with_environment(environment, verification)


def _read(host: Host, path: str) -> Environment:
    from torchready.system.python.environment import read_environment
    from torchready.system.python.patches import with_patches

    environment = read_environment(path, files_only=host.machine_file is not None, environ=host.environ)
    return with_patches(environment, host.matrix)


def _version_file(folder: str) -> Python | None:
    from torchready.system.python.discovery import python_version_file

    return python_version_file(folder)
