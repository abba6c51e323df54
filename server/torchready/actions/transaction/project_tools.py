"""uv and Poetry, each made to lock the project and to install it into a staging environment."""

import csv
import io
import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TextIO

from torchready.actions._interpreter import child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.transaction.location import InstallLocation
from torchready.actions.transaction.package_files import record_of
from torchready.actions.transaction.placeholders import staged_in, write_placeholders
from torchready.actions.transaction.programs import (
    capture,
    installer_failure,
    is_nearly_full,
    run,
    secrets_in,
    work_folder_variables,
)
from torchready.actions.transaction.project_files import FileBackup, back_up, content_of
from torchready.actions.transaction.shown_commands import announce, short_line
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.urls import host_and_path
from torchready.system.dist_info import Distribution, Distributions
from torchready.system.fs import absolute, read_text, resolved
from torchready.system.python.environment import read_environment
from torchready.system.python.installation import is_environment
from torchready.system.python.managed import managed_environments

# Poetry takes any of these for the environment to use.
_ACTIVATION_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV")
_PRINT_PREFIX = "import sys; sys.stdout.buffer.write(sys.prefix.encode())"

_UV_LOCK_REGISTRY = re.compile(r'\bregistry = "([^"]*)"')
_UV_LOCK_OPTIONS = re.compile(r"(?ms)^\[options\]\s*$(.*?)(?=^\[|\Z)")
# The lock's `resolution-mode` is the setting `resolution`, and `exclude-newer-span` comes of `exclude-newer`.
_UV_LOCK_SETTING = re.compile(r"(?m)^([\w-]+?)(?:-mode|-span)? =")
_PYPI = re.compile(r"https://pypi\.\w+/simple/?")


class SyncRequest(NamedTuple):
    """An install of the whole project by the tool that manages it."""

    tool: str
    """The installer's name, a key of `PROJECT_TOOLS`."""
    program: str
    folder: str
    lock_path: str
    """Where the lock file is, or will be."""
    lock_command: Sequence[str]
    install_command: Sequence[str]
    reinstall: Sequence[str] = ()
    """The names of the packages that the tool must not take for installed."""
    addresses: Sequence[str] = ()
    """The addresses that the project's files name, which may hold passwords."""
    remove: Sequence[str] = ()
    """The names of the packages to uninstall. One that the tool takes for installed goes even if the lock has it."""


class ProjectTool(ABC):
    """A tool that locks and installs a whole project, pointed at a staging environment."""

    run_arguments: Sequence[str]
    """The arguments that run a command in the project's environment, and install nothing."""
    locks_given_release = False
    """Whether `lock_arguments` takes a pin, such as torch==2.5.1, in place of a name."""
    makes_environment_in_project = False

    def __init__(
        self, environment: Environment, location: InstallLocation, request: SyncRequest, environ: Mapping[str, str]
    ) -> None:
        self.python = interpreter_of(environment)
        self.location = location
        self.request = request
        self.inherited_descriptors: tuple[int, ...] = ()
        self.environ = _deactivated(child_environ(environment, environ))
        self.environ |= work_folder_variables(location.temporary)
        self.environ |= self._staging_variables()

    @staticmethod
    @abstractmethod
    def environment_places(request: SyncRequest, environ: Mapping[str, str]) -> list[str]:
        """Return where the tool keeps the project's environment, the likeliest place first."""

    @staticmethod
    @abstractmethod
    def lock_arguments(upgrade: Sequence[str]) -> list[str]:
        """Return the arguments that lock the project, and choose anew for the packages in `upgrade`."""

    @staticmethod
    @abstractmethod
    def install_arguments(selection: Sequence[str]) -> list[str]:
        """Return the arguments after the tool's verb for installing. `selection` names an extra or a group."""

    @abstractmethod
    def _staging_variables(self) -> dict[str, str]:
        """Return the variables that make the tool use the staging environment."""

    @abstractmethod
    def _venv_command(self) -> list[str]:
        """Return the command that makes an empty environment at the path that is appended to it."""

    @abstractmethod
    def _sync(self, staging_site: str, markers: Mapping[str, str], out: TextIO) -> None:
        """Lock the project and install it. The staging environment is ready."""

    def stage(self, installed: Distributions, markers: Mapping[str, str], out: TextIO) -> dict[str, Distribution]:
        """Lock, install what the lock adds or replaces into the staging environment, and return that."""
        staging_site = self._create_staging_environment()
        kept = {
            name: package
            for name, package in installed.items()
            if package.site in self.location.own_sites and name not in self.request.reinstall
        }
        write_placeholders(kept.values(), staging_site)
        self._sync(staging_site, markers, out)
        staged = staged_in(self.location.staging)
        for package in staged.values():
            self._relocate(package)
        return staged

    def _create_staging_environment(self) -> str:
        """Create it, and return its site-packages folder."""
        os.makedirs(self.location.temporary, exist_ok=True)
        environ = {name: value for name, value in self.environ.items() if name != "UV_VENV_SEED"}
        result = capture([*self._venv_command(), self.location.staging], environ, self.location.temporary)
        if result.status:
            raise UserError(
                f"No temporary environment could be made for the download, so nothing was changed. {result.stderr}"
            )
        return read_environment(self.location.staging).site_packages[0]

    def _lock(self, out: TextIO) -> FileBackup:
        path = self.request.lock_path
        old_content = content_of(path)
        backup = back_up(self.location, path, old_content, old_content)
        try:
            self._run(self.request.lock_command, "lock the project", out)
        except BaseException:
            # A tool that fails writes no lock, unless it fails at writing it.
            content = content_of(path)
            if not content or is_nearly_full(os.path.dirname(path)):
                backup.record_written(content)
            raise
        backup.record_written(content_of(path))
        return backup

    def _install(self, out: TextIO) -> None:
        self._run(self.request.install_command, "install the project", out)

    def _run(self, command: Sequence[str], task: str, out: TextIO) -> None:
        announce(out, short_line(command), command)
        status = run(
            command,
            self.environ,
            out,
            folder=self.request.folder,
            inherited_descriptors=self.inherited_descriptors,
            secrets=secrets_in(self.request.addresses, self.environ),
        )
        if status:
            raise installer_failure(self.request.tool, task, status, self.location.work)

    def _relocate(self, package: Distribution) -> None:
        """Make a staged package's scripts start the environment's own Python, and its RECORD hold after the swap."""
        staging_folder = os.path.relpath(self.location.staging, self.location.prefix)
        if staging_folder in read_text(f"{package.path}/direct_url.json"):
            raise UserError(
                f"{package.name} is installed from a checkout inside the environment, which cannot be moved safely, so "
                f"nothing was changed. Run `{short_line(self.request.install_command)}` first."
            )
        new_record = io.StringIO()
        writer = csv.writer(new_record, lineterminator="\n")
        for file in record_of(package):
            path = absolute(os.path.join(package.site, file.path))
            is_script = os.path.basename(os.path.dirname(path)) in ("bin", "Scripts") and package.site not in path
            if is_script and self._rewrite_shebang(path):
                file = file._replace(digest="", size=None)
            writer.writerow([os.path.relpath(path, package.site).replace("\\", "/"), file.digest, file.size])
        _replace_file(f"{package.path}/RECORD", new_record.getvalue().encode("utf-8", "surrogateescape"))

    def _rewrite_shebang(self, script: str) -> bool:
        """Point a script or a Windows launcher at the environment's own Python, and return whether it changed."""
        old_content = content_of(script) or b""
        new_content = old_content.replace(_folder_prefix(script), _folder_prefix(self.python))
        if new_content == old_content:
            return False
        _replace_file(script, new_content)
        return True


class UvProjectTool(ProjectTool):
    """`uv lock` and `uv sync`."""

    run_arguments = ("run", "--no-sync")
    locks_given_release = True
    makes_environment_in_project = True

    @staticmethod
    def environment_places(request: SyncRequest, environ: Mapping[str, str]) -> list[str]:
        name = environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
        return [absolute(os.path.join(os.path.dirname(request.lock_path), name))]

    @staticmethod
    def lock_arguments(upgrade: Sequence[str]) -> list[str]:
        return ["lock", *(f"--upgrade-package={name}" for name in upgrade)]

    @staticmethod
    def install_arguments(selection: Sequence[str]) -> list[str]:
        return ["--inexact", *selection, "--frozen"]

    def _staging_variables(self) -> dict[str, str]:
        return {"UV_PROJECT_ENVIRONMENT": self.location.staging}

    def _venv_command(self) -> list[str]:
        command = [self.request.program, "venv", "--no-config", "--python", self.python]
        if sys.platform == "win32":
            # There uv's launchers cannot be given another Python afterwards.
            command.append("--relocatable")
        return command

    def _sync(self, staging_site: str, markers: Mapping[str, str], out: TextIO) -> None:
        # uv would make the environment anew for the Python of .python-version.
        self.environ["UV_PYTHON"] = markers["python_full_version"]
        # A build without isolation imports the real packages. uv does not follow this to find what is installed.
        with open(f"{staging_site}/environment.pth", "w", encoding="ascii") as file:
            file.write(f"import sys; sys.path.extend({list(self.location.own_sites)!a})\n")
        lock = self._lock(out)
        self._install(out)
        if self._holds_user_settings(lock) and lock.restore():
            say(out, "The new uv.lock is not kept, as it holds your own index or settings. `uv lock` writes it again.")

    def _holds_user_settings(self, lock: FileBackup) -> bool:
        """Tell whether the new lock names an index or a setting that neither the old one nor the project does."""
        project_texts = [_lock_text(lock.old_content)]
        for folder in dict.fromkeys([self.request.folder, os.path.dirname(lock.path)]):
            project_texts += [read_text(f"{folder}/pyproject.toml"), read_text(f"{folder}/uv.toml")]
        known = "\n".join(project_texts).lower()
        return any(name.lower() not in known for name in _indexes_and_settings(_lock_text(content_of(lock.path))))


class PoetryProjectTool(ProjectTool):
    """`poetry lock` and `poetry install`."""

    run_arguments = ("run",)

    @staticmethod
    def environment_places(request: SyncRequest, environ: Mapping[str, str]) -> list[str]:
        return [f"{request.folder}/.venv", *managed_environments(request.folder, environ)]

    @staticmethod
    def lock_arguments(upgrade: Sequence[str]) -> list[str]:
        return ["update", "--lock", *upgrade] if upgrade else ["lock"]

    @staticmethod
    def install_arguments(selection: Sequence[str]) -> list[str]:
        return list(selection)

    def _staging_variables(self) -> dict[str, str]:
        # The choice of `poetry env use`, which is noted in the second folder, would beat the first.
        return {"VIRTUAL_ENV": self.location.staging, "POETRY_VIRTUALENVS_PATH": self.location.temporary}

    def _venv_command(self) -> list[str]:
        return [self.python, "-I", "-m", "venv", "--without-pip"]

    def _sync(self, staging_site: str, markers: Mapping[str, str], out: TextIO) -> None:
        answer = capture([self.request.program, "env", "info", "--path"], self.environ, self.request.folder)
        if not answer.stdout or resolved(answer.stdout.splitlines()[-1]) != resolved(self.location.staging):
            raise UserError(f"Poetry would not use the temporary environment, so nothing was changed. {answer.stderr}")
        self._lock(out)
        self._install(out)


PROJECT_TOOLS: Mapping[str, type[ProjectTool]] = {"uv": UvProjectTool, "poetry": PoetryProjectTool}


def project_tool_for(
    environment: Environment, location: InstallLocation, request: SyncRequest, environ: Mapping[str, str]
) -> ProjectTool:
    return PROJECT_TOOLS[request.tool](environment, location, request, environ)


def existing_environment(request: SyncRequest, environ: Mapping[str, str]) -> str | None:
    """Find the tool's environment on disk. If the tool were asked, it would delete one that it takes for broken."""
    return next(filter(is_environment, PROJECT_TOOLS[request.tool].environment_places(request, environ)), None)


def is_default_environment(root: str, request: SyncRequest, environ: Mapping[str, str]) -> bool:
    """Tell whether the tool would make its environment at `root` by itself."""
    tool = PROJECT_TOOLS[request.tool]
    return tool.makes_environment_in_project and root == tool.environment_places(request, environ)[0]


def managed_environment(request: SyncRequest, environ: Mapping[str, str]) -> Environment:
    """Return the environment that the tool keeps for the project. The tool creates it, empty, if there is none."""
    command = [request.program, *PROJECT_TOOLS[request.tool].run_arguments, "python", "-I", "-c", _PRINT_PREFIX]
    answer = capture(command, _deactivated(environ), request.folder)
    if answer.status or not answer.stdout:
        raise UserError(f"{request.tool} could not make an environment, so nothing was changed. {answer.stderr}")
    return read_environment(answer.stdout.splitlines()[-1], environ=environ)


def _indexes_and_settings(uv_lock: str) -> list[str]:
    """Return the indexes other than PyPI that a uv.lock names, and the names of its settings."""
    # uv writes an address without its password, and a folder relative to the lock.
    indexes = [address for address in set(_UV_LOCK_REGISTRY.findall(uv_lock)) if not _PYPI.fullmatch(address)]
    names = ["".join(host_and_path(address)).rstrip("/") for address in indexes]
    if options := _UV_LOCK_OPTIONS.search(uv_lock):
        names += _UV_LOCK_SETTING.findall(options[1])
    return names


def _lock_text(content: bytes | None) -> str:
    return "" if content is None else content.decode("utf-8", "replace")


def _folder_prefix(path: str) -> bytes:
    """Return the folder of `path` as a script spells it, with a separator at the end."""
    return os.fsencode(os.path.join(os.path.normpath(os.path.dirname(path)), ""))


def _replace_file(path: str, content: bytes) -> None:
    """Write a new file over the old one, which may be a hard link into uv's cache."""
    with open(f"{path}.new", "wb") as file:
        file.write(content)
    shutil.copymode(path, f"{path}.new")
    os.replace(f"{path}.new", path)


def _deactivated(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in _ACTIVATION_VARIABLES}
