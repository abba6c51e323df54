"""uv and Poetry, each made to lock the project and to install it into a staging environment."""

import csv
import io
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TextIO

from torchready.actions._interpreter import child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.transaction.dependencies import usable
from torchready.actions.transaction.distributions import Distribution, Packages
from torchready.actions.transaction.locks import users_settings_in
from torchready.actions.transaction.place import InstallLocation
from torchready.actions.transaction.placeholders import staged_in, write_placeholders
from torchready.actions.transaction.programs import answer_of, command_line, failure, is_nearly_full, run, secrets_in
from torchready.actions.transaction.project_files import KeptFile, content_of, keep
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.system.fs import absolute, read_text, resolved
from torchready.system.python.environment import read_environment

# Poetry takes any of these for the environment to use.
_ACTIVATION = ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV")


class Sync(NamedTuple):
    tool: str
    """"uv" or "poetry"."""
    folder: str
    lock: str
    """The lock file's path, whether or not it exists."""
    lock_command: Sequence[str]
    install_command: Sequence[str]
    reinstall: Sequence[str] = ()
    addresses: Sequence[str] = ()
    """Those that the project's files name, which may hold passwords."""


class ProjectTool:
    def __init__(
        self, environment: Environment, place: InstallLocation, sync: Sync, environ: Mapping[str, str]
    ) -> None:
        self.python = interpreter_of(environment)
        self.place = place
        self.sync = sync
        self.held: tuple[int, ...] = ()
        self.environ = _deactivated(child_environ(environment, environ))
        self.environ |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), place.temporary)
        if sync.tool == "uv":
            self.environ["UV_PROJECT_ENVIRONMENT"] = place.staging
        else:
            # The choice of `poetry env use`, which is noted in the second folder, would beat the first.
            self.environ |= {"VIRTUAL_ENV": place.staging, "POETRY_VIRTUALENVS_PATH": place.temporary}

    def stage(self, present: Packages, markers: Mapping[str, str], out: TextIO) -> dict[str, Distribution]:
        """Lock, install what the lock adds or replaces into the staging environment, and return that."""
        site = self._create_staging_environment()
        own = {name: each for name, each in present.items() if each.site in self.place.own_sites}
        kept = usable({name: each for name, each in own.items() if name not in self.sync.reinstall})
        write_placeholders(kept.values(), site)
        if self.sync.tool == "uv":
            # uv would make the environment anew for the Python of .python-version.
            self.environ["UV_PYTHON"] = markers["python_full_version"]
            # A build without isolation imports the real packages. uv does not follow this to find what is installed.
            with open(f"{site}/environment.pth", "w", encoding="ascii") as file:
                file.write(f"import sys; sys.path.extend({list(self.place.own_sites)!a})\n")
        else:
            self._require_staging_is_used()

        lock = self._lock(out)
        self._run(self.sync.install_command, "install the project", out)
        if self.sync.tool == "uv" and users_settings_in(lock.path, lock.old, self.sync.folder) and lock.restore():
            say(out, "The new uv.lock is not kept, as it holds your own index or settings. `uv lock` writes it again.")
        staged = staged_in(self.place.staging)
        for each in staged.values():
            self._relocate(each)
        return staged

    def _create_staging_environment(self) -> str:
        """Return its site-packages."""
        os.makedirs(self.place.temporary, exist_ok=True)
        command = [self.python, "-I", "-m", "venv", "--without-pip"]
        if self.sync.tool == "uv":
            # On Windows, uv's launchers cannot be given another Python afterwards.
            relocatable = ["--relocatable"] if sys.platform == "win32" else []
            command = [self.sync.lock_command[0], "venv", "--no-config", "--python", self.python, *relocatable]
        environ = {name: value for name, value in self.environ.items() if name != "UV_VENV_SEED"}
        status, _, errors = answer_of([*command, self.place.staging], environ, self.place.temporary)
        if status:
            raise UserError(f"No staging environment could be made, so nothing was changed. {errors}")
        return read_environment(self.place.staging).site_packages[0]

    def _require_staging_is_used(self) -> None:
        asking = [self.sync.lock_command[0], "env", "info", "--path"]
        _, path, errors = answer_of(asking, self.environ, self.sync.folder)
        if not path or resolved(path.splitlines()[-1]) != resolved(self.place.staging):
            raise UserError(f"Poetry would not use the staging environment, so nothing was changed. {errors}")

    def _lock(self, out: TextIO) -> KeptFile:
        old = content_of(self.sync.lock)
        lock = keep(self.place, self.sync.lock, old, old)
        try:
            self._run(self.sync.lock_command, "lock the project", out)
        except BaseException:
            # A tool that fails writes no lock, unless it fails at writing it.
            now = content_of(lock.path)
            if not now or is_nearly_full(os.path.dirname(lock.path)):
                lock.expect(now)
            raise
        lock.expect(content_of(lock.path))
        return lock

    def _run(self, command: Sequence[str], task: str, out: TextIO) -> None:
        say(out, f"> {command_line(command)}")
        secrets = secrets_in(self.sync.addresses, self.environ)
        if status := run(command, self.environ, out, folder=self.sync.folder, held=self.held, secrets=secrets):
            raise failure(self.sync.tool, task, status, self.place.work)

    def _relocate(self, package: Distribution) -> None:
        """Make its scripts start the environment's own Python, and its RECORD hold wherever it is moved."""
        if os.path.relpath(self.place.staging, self.place.prefix) in read_text(f"{package.path}/direct_url.json"):
            raise UserError(
                f"{package.name} is installed from a checkout inside the environment, which cannot be staged, so "
                f"nothing was changed. Run `{command_line(self.sync.install_command)}` first."
            )
        rows = []
        for row in filter(None, csv.reader(io.StringIO(read_text(f"{package.path}/RECORD", 1 << 28), newline=""))):
            path = absolute(os.path.join(package.site, row[0]))
            is_script = os.path.basename(os.path.dirname(path)) in ("bin", "Scripts") and package.site not in path
            rewritten = is_script and self._repoint(path)
            rows.append([os.path.relpath(path, package.site).replace("\\", "/"), *(["", ""] if rewritten else row[1:])])
        record = io.StringIO()
        csv.writer(record, lineterminator="\n").writerows(rows)
        _replace_file(f"{package.path}/RECORD", record.getvalue().encode("utf-8", "surrogateescape"))

    def _repoint(self, script: str) -> bool:
        """Return whether it named the staging environment's Python. A Windows launcher holds such a line too."""
        old = content_of(script) or b""
        staged_folder = os.path.join(os.path.normpath(os.path.dirname(script)), "")
        own_folder = os.path.join(os.path.normpath(os.path.dirname(self.python)), "")
        new = old.replace(os.fsencode(staged_folder), os.fsencode(own_folder))
        if new != old:
            _replace_file(script, new)
        return new != old


def _replace_file(path: str, content: bytes) -> None:
    """Not in place, as the file may be a hard link into uv's cache."""
    with open(f"{path}.new", "wb") as file:
        file.write(content)
    shutil.copymode(path, f"{path}.new")
    os.replace(f"{path}.new", path)


def _deactivated(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in _ACTIVATION}


def tools_environment(sync: Sync, environ: Mapping[str, str]) -> Environment:
    """The environment that the tool keeps for the project. The tool creates it, empty, if there is none."""
    code = "import sys; sys.stdout.buffer.write(sys.prefix.encode())"
    command = [sync.lock_command[0], "run", *(["--no-sync"] if sync.tool == "uv" else []), "python", "-I", "-c", code]
    status, output, errors = answer_of(command, _deactivated(environ), sync.folder)
    if status or not output:
        raise UserError(f"{sync.tool} could not make an environment, so nothing was changed. {errors}")
    return read_environment(output.splitlines()[-1], environ=environ)
