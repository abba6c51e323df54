"""pip and uv, each made to choose packages and install them into a staging folder inside the environment."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

from packaging.requirements import Requirement

from torchready.actions._interpreter import agent_script, child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.transaction.dependencies import merged, outstanding, unmet, usable
from torchready.actions.transaction.distributions import Distribution, Packages
from torchready.actions.transaction.install_request import InstallRequest, expanded
from torchready.actions.transaction.place import InstallLocation
from torchready.actions.transaction.placeholders import staged_in, write_placeholders
from torchready.actions.transaction.programs import answer_of, command_line, failure, run, secrets_in
from torchready.actions.transaction.requirement_files import constraint_lines, requirement_lines, write_lines
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.urls import redacted
from torchready.system.fs import absolute, read_text, search_path
from torchready.system.python.pip_config import pip_config_files, pip_options


class Installer(ABC):
    name: str

    def __init__(
        self, environment: Environment, place: InstallLocation, order: InstallRequest, environ: Mapping[str, str]
    ) -> None:
        self.python = interpreter_of(environment)
        self.place = place
        self.order = order
        # The system's temporary folder is often a small one in memory, and a CUDA wheel passes through it.
        self.environ = child_environ(environment, environ) | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), place.temporary)
        self.held: tuple[int, ...] = ()
        configured = [option.value for option in pip_options(environ, environment.root)]
        named = [*order.addresses, *order.requirements, *order.constraints, *order.constraint_files]
        self._secrets = secrets_in([*named, *(value for _, value in order.options), *configured], environ)

    @abstractmethod
    def command(self, order: InstallRequest) -> list[str]:
        """What installs the requirements file that was written for `order`."""

    @abstractmethod
    def _placeholders(self, markers: Mapping[str, str]) -> str:
        """The folder in which the installer looks for what is installed."""

    def stage(self, present: Packages, markers: Mapping[str, str], out: TextIO) -> dict[str, Distribution]:
        """Install what the order adds or replaces into the staging folder, and return it."""
        going = {*self.order.remove, *(each.name for each in outstanding(self.order, present))}
        kept = usable({name: each for name, each in present.items() if name not in going})
        order = self.order
        # A torch that nobody ordered would come from the default index, whatever build is there now.
        if "torch" in kept:
            order = order._replace(constraints=(*order.constraints, f"torch=={kept['torch'].version}"))
        placeholders = self._placeholders(markers)
        write_placeholders(kept.values(), placeholders)

        for text in order.requirements:
            name = Requirement(text).name
            if name in order.only_from and name in going:
                alone = InstallRequest(index_url=order.only_from[name], options=order.options, hashes=order.hashes)
                self._install(alone._replace(folder=order.folder), [text], out, "--no-deps")
        # pip does not look into the prefix, and must know what is there already.
        early = staged_in(self.place.staging)
        write_placeholders([each for each in early.values() if each.site != placeholders], placeholders)
        kept |= early

        wanted = [*order.requirements, *order.working]
        if order.hashes or order.has_option("require-hashes"):
            self._install_hashed(order, wanted, kept, markers, out)
        elif wanted:
            self._install(order, wanted, out)
        self._refuse_conflicts(order, wanted, kept, markers)
        for text in order.optional:
            if Requirement(text).name not in staged_in(self.place.staging):
                self._try_to_install(order, text, out)
        staged = staged_in(self.place.staging)
        if misplaced := sorted(staged.keys() & order.only_from.keys() - early.keys()):
            raise UserError(
                f"The project takes {misplaced[0]} from an index of its own, which {self.name} cannot do for a "
                "dependency, so nothing was changed. Install it with the project's own tool first."
            )
        return staged

    def _install_hashed(
        self, order: InstallRequest, wanted: Sequence[str], kept: Packages, markers: Mapping[str, str], out: TextIO
    ) -> None:
        """Installers check the hash of a requirement, and not reliably that of a constraint.

        The project has pinned every version, so there is nothing to choose: each round takes the lines that the last
        one turned out to need. The installer itself judges a dependency that has no such line.
        """
        due = [text for text in order.requirements if Requirement(text).name not in kept]
        asked: set[str] = set()
        while True:
            if due:
                names = {Requirement(text).name for text in due}
                lines = tuple(text for text in order.constraints if Requirement(text).name in names)
                self._install(order._replace(constraints=lines), due, out, "--no-deps")
                asked |= names
            lacking = unmet(wanted, {**kept, **staged_in(self.place.staging)}, markers, order.constraints)
            due = [merged(name, demands) for name, demands in lacking.items() if name not in asked]
            if not due:
                return

    def _try_to_install(self, order: InstallRequest, text: str, out: TextIO) -> None:
        try:
            self._install(order, [text], out, "--no-deps")
        except UserError:
            say(out, f"{text} could not be had from the project's sources, so it is left out.")

    def _refuse_conflicts(
        self, order: InstallRequest, wanted: Sequence[str], kept: Packages, markers: Mapping[str, str]
    ) -> None:
        """Before 20.3, pip installs the first version that it meets, whatever else is asked."""
        after = {**kept, **staged_in(self.place.staging)}
        overridden = {Requirement(text).name for text in order.overrides}
        for name, demands in unmet(wanted, after, markers, order.constraints).items():
            if name in after and name not in overridden:
                claims = " and ".join(dict.fromkeys(map(str, demands)))
                found = f"which {name} {after[name].version} does not meet"
                raise UserError(
                    redacted(f"Nothing was changed, because {claims}, {found}. Pin versions that fit together.")
                )

    def _install(self, order: InstallRequest, wanted: Sequence[str], out: TextIO, *flags: str) -> None:
        os.makedirs(self.place.temporary, exist_ok=True)
        self._write("requirements", requirement_lines(order, wanted))
        self._write("constraints", constraint_lines(order, wanted))
        self._write("overrides", order.overrides)
        command = [*self.command(order), *flags]
        say(out, f"> {command_line(command)}")
        status = run(command, self._variables(order), out, folder=order.folder, held=self.held, secrets=self._secrets)
        if status:
            names = [name for text in wanted if (name := Requirement(text).name) not in order.working]
            raise failure(self.name, f"install {', '.join(names)}", status, self.place.work)

    def _variables(self, order: InstallRequest) -> dict[str, str]:
        return self.environ

    def _write(self, name: str, lines: Sequence[str]) -> None:
        """An address with a password is handed over in a variable, since a killed run leaves its files behind."""

        def as_variable(found: re.Match[str]) -> str:
            if redacted(found[0]) == found[0]:
                return found[0]
            variable = f"TORCHREADY_ADDRESS_{len(self.environ)}"
            self.environ[variable] = expanded(found[0], self.environ)
            return f"${{{variable}}}"

        write_lines(self._file(name), [re.sub(r"\S+://\S+", as_variable, line) for line in lines])

    def _file(self, name: str) -> str:
        return f"{self.place.work}/{name}.txt"


class Pip(Installer):
    name = "pip"

    def __init__(
        self, environment: Environment, place: InstallLocation, order: InstallRequest, environ: Mapping[str, str]
    ) -> None:
        # To pip, one hash in a file makes them all required.
        options = (*order.options, ("require-hashes", "")) if order.hashes else order.options
        order = order._replace(options=options, constraints=(*order.constraints, *order.overrides))
        super().__init__(environment, place, order, environ)
        # The user's configuration holds, except where it would send the files elsewhere.
        self.environ.pop("PIP_ROOT", None)
        self.environ |= {"PIP_USER": "0", "PIP_DRY_RUN": "0"}
        # Only where it is needed: under any root, an old pip lists the files of `setup.py install` wrongly.
        if any(
            re.search(r"(?im)^root\s*[=:]", read_text(path)) for path in pip_config_files(environ, environment.root)
        ):
            self.environ["PIP_ROOT"] = Path(place.staging).anchor

    def command(self, order: InstallRequest) -> list[str]:
        pip = [self.python, agent_script("run_pip"), self._placeholders({})]
        # The empty --target cancels one in the user's configuration.
        target = ["--prefix", self.place.staging, "--target=", "--no-warn-script-location", "--no-warn-conflicts"]
        return [*pip, "install", *target, "-r", self._file("requirements")]

    def _placeholders(self, markers: Mapping[str, str]) -> str:
        return f"{self.place.work}/installed"

    def _variables(self, order: InstallRequest) -> dict[str, str]:
        return self.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}


class Uv(Installer):
    name = "uv"

    def __init__(
        self,
        program: str,
        environment: Environment,
        place: InstallLocation,
        order: InstallRequest,
        environ: Mapping[str, str],
    ) -> None:
        super().__init__(environment, place, order, environ)
        self.program = program
        self._free_threaded = bool(environment.python and environment.python.free_threaded)

    def command(self, order: InstallRequest) -> list[str]:
        flags = ["--python", self.python, "--prefix", self.place.staging]
        if order.extra_index_urls and order.merges_indexes:
            # As pip does. Otherwise uv stops at PyTorch's index, which has stale copies of some dependencies.
            flags += ["--index-strategy", "unsafe-best-match"]
        if order.overrides:
            flags += ["--override", self._file("overrides")]
        # uv ignores these in a file.
        flags += [f"--{name}" for name in ("pre", "require-hashes") if order.has_option(name)]
        return [self.program, "pip", "install", *flags, "-r", self._file("requirements")]

    def stage(self, present: Packages, markers: Mapping[str, str], out: TextIO) -> dict[str, Distribution]:
        # A page that is missing stops uv, where pip goes on.
        self.order = self.order._replace(mirror_links=self._readable(self.order.mirror_links, out))
        return super().stage(present, markers, out)

    def _readable(self, pages: Sequence[str], out: TextIO) -> tuple[str, ...]:
        os.makedirs(self.place.temporary, exist_ok=True)
        command = [self.program, "pip", "compile", "--python", self.python, "--no-index", self._file("page")]
        readable = []
        for page in pages:
            self._write("page", [f"--find-links {page}"])
            if answer_of(command, self._variables(self.order), self.place.temporary)[0] == 0:
                readable.append(page)
        if pages and not readable:
            say(out, f"uv can read none of {', '.join(map(redacted, pages))}.")
        return tuple(readable)

    def _placeholders(self, markers: Mapping[str, str]) -> str:
        if sys.platform == "win32":
            return f"{self.place.staging}/Lib/site-packages"
        python = "pypy" if markers["implementation_name"] == "pypy" else "python"
        suffix = "t" if self._free_threaded else ""
        return f"{self.place.staging}/lib/{python}{markers['python_version']}{suffix}/site-packages"

    def _variables(self, order: InstallRequest) -> dict[str, str]:
        # These would overrule the order's sources.
        dropped = ("UV_TORCH_BACKEND", *(("UV_DEFAULT_INDEX", "UV_INDEX_URL") if order.index_url else ()))
        variables = {name: value for name, value in self.environ.items() if name not in dropped}
        if hosts := [expanded(value, variables) for name, value in order.options if name == "trusted-host"]:
            variables["UV_INSECURE_HOST"] = " ".join([*variables.get("UV_INSECURE_HOST", "").split(), *hosts])
        return variables


def installer_for(
    environment: Environment, place: InstallLocation, order: InstallRequest, environ: Mapping[str, str]
) -> Installer:
    """uv where it made the environment, else the environment's pip; and the other one where that is missing."""
    has_pip = any(os.path.isfile(f"{site}/pip/__main__.py") for site in place.sites)
    uv = _find_uv(environment, environ) if environment.kind == "uv" or not has_pip else None
    if uv:
        return Uv(uv, environment, place, order, environ)
    if has_pip:
        return Pip(environment, place, order, environ)
    remedy = "Put uv on PATH." if environment.kind == "uv" else f"Run `{interpreter_of(environment)} -m ensurepip`."
    raise UserError(f"{environment.root} has no pip and uv is not on PATH, so nothing can be installed. {remedy}")


def _find_uv(environment: Environment, environ: Mapping[str, str]) -> str | None:
    """Not shutil.which, which on Windows looks in the current folder first."""
    folders = [*search_path(environ.get("PATH", "")), os.path.dirname(interpreter_of(environment))]
    if home := environ.get("HOME") or environ.get("USERPROFILE"):
        # An editor's PATH often lacks the folders that uv's installer uses.
        folders += [absolute(f"{home}/.local/bin"), absolute(f"{home}/.cargo/bin")]
    programs = (f"{folder}/{'uv.exe' if os.name == 'nt' else 'uv'}" for folder in folders)
    return next((path for path in programs if os.path.isfile(path) and os.access(path, os.X_OK)), None)
