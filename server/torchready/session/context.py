"""A project's environment, its Python and the configuration of pip and uv, read together."""

import logging

from torchready.backends.target import target_of
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.model.machine import Python
from torchready.model.numbers import dotted
from torchready.resolve.context import CheckContext
from torchready.session.machines import MachineSource

logger = logging.getLogger(__name__)


def load_context(source: MachineSource, base: CheckContext, folder: str, named_environment: str | None) -> CheckContext:
    """Return the context of the project in a folder. Only the matrix and the machine are taken from `base`."""
    if source.machine_file:
        context = _for_machine_file(source, base, folder, named_environment)
    elif not source.is_this_computer(base.machine):
        context = _for_another_kind_of_computer(source, base, folder, named_environment)
    else:
        context = _for_this_computer(source, base, folder, named_environment)
    if source.python and base.machine.python:
        context = _with_typed_python(context, base.machine.python)
    logger.debug("checking for Python %s", _describe_python(context.target.python))
    return context


def _with_typed_python(context: CheckContext, python: Python) -> CheckContext:
    """Keep the environment only if it has that Python. Another Python would need a new one."""
    own = context.environment.python if context.environment else None
    if own and own.free_threaded == python.free_threaded and own.version[: len(python.version)] == python.version:
        return context.with_python(own)
    return context.with_environment(None).with_python(python)


def _for_machine_file(
    source: MachineSource, base: CheckContext, folder: str, named_environment: str | None
) -> CheckContext:
    logger.debug("with a machine file, this computer's environments and pip and uv settings are not looked for")
    environment = _read_environment(named_environment, source, base.matrix)
    python = base.machine.python or _project_python(environment, folder)
    if environment is None:
        return CheckContext(base.matrix, target_of(base.machine, base.matrix, python))
    from torchready.system.python.environment import arch_of_mac_wheel

    # The environment may be another system's, so its interpreter does not show Rosetta.
    arch = arch_of_mac_wheel(environment.packages.get("torch")) if base.machine.os == "macos" else None
    context = CheckContext(base.matrix, target_of(base.machine, base.matrix, python, arch))
    return context.with_environment(_with_contents(environment, context, source))


def _for_another_kind_of_computer(
    source: MachineSource, base: CheckContext, folder: str, named_environment: str | None
) -> CheckContext:
    """Judge the files for another system or GPU than this computer's. Of what is here, only Python's version counts."""
    from torchready.system.python.discovery import find_environment, python_on_path

    environment = _read_environment(named_environment or find_environment(folder, source.environ), source, base.matrix)
    python = _project_python(environment, folder) or python_on_path(source.environ)
    return CheckContext(base.matrix, target_of(base.machine, base.matrix, python))


def _for_this_computer(
    source: MachineSource, base: CheckContext, folder: str, named_environment: str | None
) -> CheckContext:
    from torchready.system.python.discovery import arch_on_path, find_environment, python_on_path
    from torchready.system.python.pip_config import pip_options
    from torchready.system.python.uv_config import uv_configuration
    from torchready.system.python.verifications import remembered

    environ = source.environ
    environment = _read_environment(named_environment or find_environment(folder, environ), source, base.matrix)
    python = _project_python(environment, folder) or python_on_path(environ)
    arch = environment.arch if environment else None
    if environment is None and python and python.assumed_from == "PATH" and base.machine.os == "macos":
        arch = arch_on_path(environ)
    context = CheckContext(
        base.matrix,
        target_of(base.machine, base.matrix, python, arch),
        pip_options=pip_options(environ, environment.root if environment else None),
        uv_configuration=uv_configuration(environ),
    )
    if environment is None:
        return context
    environment = _with_contents(environment, context, source)
    return context.with_environment(environment, remembered(environment, base.machine, environ))


def _read_environment(path: str | None, source: MachineSource, matrix: Matrix) -> Environment | None:
    if not path:
        return None
    from torchready.system.python.environment import read_environment
    from torchready.system.python.patches import with_patches

    environment = read_environment(path, files_only=source.machine_file is not None, environ=source.environ)
    return with_patches(environment, matrix)


def _with_contents(environment: Environment, context: CheckContext, source: MachineSource) -> Environment:
    from torchready.system.contents.cache import with_contents

    files_only = source.machine_file is not None
    return with_contents(environment, context.target, context.matrix, source.environ, files_only=files_only)


def _project_python(environment: Environment | None, folder: str) -> Python | None:
    if environment and environment.python:
        return environment.python
    from torchready.system.python.discovery import python_version_file

    return python_version_file(folder)


def _describe_python(python: Python | None) -> str:
    if python is None:
        return "of any version, as none was found"
    if python.assumed_from:
        return f"{dotted(python.version)}, assumed from {python.assumed_from}"
    return dotted(python.version)
