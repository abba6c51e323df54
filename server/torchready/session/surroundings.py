"""A project's environment, its Python and the configuration of pip and uv, read together."""

from typing import NamedTuple

from torchready.check.context import Context, context_of
from torchready.model.environment import Environment
from torchready.model.machine import Python
from torchready.model.pins import Option, UvConfiguration
from torchready.resolve.target import target_of
from torchready.session.host import Host


class Surroundings(NamedTuple):
    context: Context
    configured: tuple[Option, ...] = ()
    """pip's own configuration."""
    uv: UvConfiguration = UvConfiguration()


def load_surroundings(host: Host, folder: str, named_environment: str | None) -> Surroundings:
    if host.machine_file:
        environment = _read(host, named_environment) if named_environment else None
        python = host.machine.python or (environment and environment.python) or _version_file(folder)
        target = target_of(host.machine, host.matrix, python)
        return Surroundings(context_of(host.matrix, target, host.machine, environment, None))

    from torchready.probe.discovery import find_environment, python_on_path
    from torchready.probe.pip_config import pip_options
    from torchready.probe.uv_config import uv_configuration
    from torchready.probe.verifications import remembered

    path = named_environment or find_environment(folder, host.environ)
    environment = _read(host, path) if path else None
    python = (environment and environment.python) or _version_file(folder) or python_on_path(host.environ)
    target = target_of(host.machine, host.matrix, python, environment.arch if environment else None)
    verification = remembered(environment, host.machine, host.environ) if environment else None
    configured = pip_options(host.environ, environment.root if environment else None)
    context = context_of(host.matrix, target, host.machine, environment, verification)
    return Surroundings(context, configured, uv_configuration(host.environ))


def _read(host: Host, path: str) -> Environment:
    from torchready.probe.environment import read_environment
    from torchready.probe.patches import with_patches

    environment = read_environment(path, files_only=host.machine_file is not None, environ=host.environ)
    return with_patches(environment, host.matrix)


def _version_file(folder: str) -> Python | None:
    from torchready.probe.discovery import python_version_file

    return python_version_file(folder)
