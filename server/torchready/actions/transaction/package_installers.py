"""pip and uv, each made to choose packages and install them into a staging folder inside the environment."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from packaging.requirements import Requirement

from torchready.actions._interpreter import agent_script, child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.transaction.dependencies import combine_requirements, find_unmet, outstanding_requirements
from torchready.actions.transaction.install_request import InstallRequest, expand_variables
from torchready.actions.transaction.location import InstallLocation
from torchready.actions.transaction.package_files import altered_files
from torchready.actions.transaction.placeholders import staged_in, write_placeholders
from torchready.actions.transaction.programs import (
    InstallerFailure,
    capture,
    find_program,
    installer_failure,
    run,
    secrets_in,
    work_folder_variables,
)
from torchready.actions.transaction.requirement_files import constraint_lines, requirement_lines, write_lines
from torchready.actions.transaction.shown_commands import announce, install_line
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.urls import redacted
from torchready.system.dist_info import Distribution, Distributions
from torchready.system.fs import absolute, read_text, search_path
from torchready.system.python.pip_config import pip_config_files, pip_options

_PIP_ROOT_SETTING = re.compile(r"(?im)^root\s*[=:]")
_EDITABLE_REMOTE = re.compile(r"^-e (?!file:)")


class PackageInstaller(ABC):
    """An installer that is given requirements files, and stages what they ask for."""

    name: str

    def __init__(
        self, environment: Environment, location: InstallLocation, request: InstallRequest, environ: Mapping[str, str]
    ) -> None:
        self.python = interpreter_of(environment)
        self.location = location
        self.request = request
        self.environ = child_environ(environment, environ) | work_folder_variables(location.temporary)
        self.inherited_descriptors: tuple[int, ...] = ()
        requested = [*request.addresses, *request.constraint_files]
        requested += [*request.requirements, *request.reinstall, *request.constraints, *request.locations]
        option_values = [value for _, value in request.options]
        configured = [option.value for option in pip_options(environ, environment.root)]
        self._secrets = secrets_in([*requested, *option_values, *configured], environ)

    @abstractmethod
    def command(self, request: InstallRequest) -> list[str]:
        """Return the command that installs the requirements file written for `request`."""

    @abstractmethod
    def _placeholder_folder(self, markers: Mapping[str, str]) -> str:
        """Return the folder in which the installer looks for what is installed."""

    @abstractmethod
    def _environ_for(self, request: InstallRequest) -> dict[str, str]:
        """Return the variables that the command runs with."""

    def stage(self, installed: Distributions, markers: Mapping[str, str], out: TextIO) -> dict[str, Distribution]:
        """Install what the request adds or replaces into the staging folder, and return it."""
        request = self.request._replace(locations=())
        outstanding = outstanding_requirements(request, installed)
        replaced = {*request.remove, *(requirement.name for requirement in outstanding)}
        kept = {name: package for name, package in installed.items() if name not in replaced}
        # A torch that nobody asked for would come from the default index, whatever build is there now.
        held = [f"{name}=={kept[name].version}" for name in {"torch", *request.reinstalled_names} if name in kept]
        request = request._replace(constraints=(*request.constraints, *sorted(held)))
        placeholders = self._placeholder_folder(markers)
        write_placeholders([kept[name] for name in kept.keys() - request.reinstalled_names], placeholders)

        for text in request.reinstall:
            self._reinstall(request, text, out)
        self._install_from_own_indexes(request, replaced, out)
        self._install_bound_dependencies(request, kept, markers, out)
        from_own_indexes = self._staged()
        # pip does not look into the prefix, and must know what is there already.
        unseen = [package for package in from_own_indexes.values() if package.site != placeholders]
        write_placeholders(unseen, placeholders)
        kept |= from_own_indexes

        requirements = [*request.requirements, *request.keep_working]
        if request.checks_hashes:
            self._install_hashed(request, requirements, kept, markers, out)
            self._install_unhashed_locations(request, out)
        elif requirements or self.request.locations:
            self._install(request._replace(locations=self.request.locations), requirements, out)
        self._refuse_conflicts(request, requirements, kept, markers)
        self._install_optional(request, out)

        staged = self._staged()
        misplaced = [name for name in staged if name in request.only_from and name not in from_own_indexes]
        if misplaced:
            raise UserError(
                f"The project takes {min(misplaced)} from an index of its own, which {self.name} cannot do for a "
                "dependency, so nothing was changed. Install it with the project's own tool first."
            )
        return staged

    def _staged(self) -> dict[str, Distribution]:
        return staged_in(self.location.staging)

    def _reinstall(self, request: InstallRequest, text: str, out: TextIO, *flags: str) -> None:
        name = Requirement(text).name
        try:
            self._install(_for_package_alone(request, name), [text], out, "--no-deps", *flags)
        except InstallerFailure as failure:
            raise UserError(
                f"{failure} If no source has the installed build any more, as happens to a nightly, uninstall {name} "
                "first, so that another build may take its place."
            ) from failure

    def _install_from_own_indexes(self, request: InstallRequest, replaced: Collection[str], out: TextIO) -> None:
        """Install each package that is bound to one index by itself, since a requirements file cannot say that."""
        for text in request.requirements:
            name = Requirement(text).name
            if name in request.only_from and name in replaced:
                # A package without a hash of its own must not slip past those of the others.
                bound = _for_package_alone(request, name)._replace(hashes=request.hashes)
                self._install(bound, [text], out, "--no-deps")

    def _install_bound_dependencies(
        self, request: InstallRequest, kept: Distributions, markers: Mapping[str, str], out: TextIO
    ) -> None:
        """Do the same for what those packages require, as a ROCm torch does its triton."""
        attempted: set[str] = set()
        while self._staged():
            unmet = find_unmet(request.requirements, {**kept, **self._staged()}, markers, request.constraints)
            names = sorted(unmet.keys() & request.only_from.keys() - attempted - self._staged().keys())
            if not names:
                return
            for name in names:
                bound = _for_package_alone(request, name)._replace(hashes=request.hashes)
                self._install(bound, [combine_requirements(name, unmet[name])], out, "--no-deps")
            attempted.update(names)

    def _install_hashed(
        self,
        request: InstallRequest,
        requirements: Sequence[str],
        kept: Distributions,
        markers: Mapping[str, str],
        out: TextIO,
    ) -> None:
        """Install each dependency as a requirement, since installers do not reliably check a constraint's hash.

        The project has pinned every version, so there is nothing to choose: each round takes the lines that the last
        one turned out to need. The installer itself judges a dependency that has no such line.
        """
        batch = [text for text in request.requirements if Requirement(text).name not in kept]
        attempted: set[str] = set()
        while True:
            if batch:
                names = {Requirement(text).name for text in batch}
                constraints = tuple(text for text in request.constraints if Requirement(text).name in names)
                self._install(request._replace(constraints=constraints), batch, out, "--no-deps")
                attempted |= names
            unmet = find_unmet(requirements, {**kept, **self._staged()}, markers, request.constraints)
            batch = [combine_requirements(name, needs) for name, needs in unmet.items() if name not in attempted]
            if not batch:
                return

    def _install_unhashed_locations(self, request: InstallRequest, out: TextIO) -> None:
        """Install the folders and repositories, which can have no hash, without dependencies that would need one."""
        if not self.request.locations:
            return
        options = tuple(option for option in request.options if option[0] != "require-hashes")
        alone = request._replace(locations=self.request.locations, hashes={}, options=options, constraints=())
        self._install(alone, [], out, "--no-deps")

    def _install_optional(self, request: InstallRequest, out: TextIO) -> None:
        for text in request.optional:
            if Requirement(text).name in self._staged():
                continue
            try:
                self._install(request, [text], out, "--no-deps")
            except UserError:
                say(out, f"{text} is not in the project's sources, so it is left out.")

    def _refuse_conflicts(
        self, request: InstallRequest, requirements: Sequence[str], kept: Distributions, markers: Mapping[str, str]
    ) -> None:
        """Check the installer's choice. Before 20.3, pip takes the first version it meets, whatever else is asked."""
        packages = {**kept, **self._staged()}
        overridden = {Requirement(text).name for text in request.overrides}
        for name, needs in find_unmet(requirements, packages, markers, request.constraints).items():
            if name in packages and name not in overridden:
                needed = " and ".join(dict.fromkeys(map(str, needs)))
                conflict = f"{needed}, which {name} {packages[name].version} does not meet"
                raise UserError(redacted(f"Nothing was changed, because {conflict}. Pin versions that fit together."))

    def _install(self, request: InstallRequest, requirements: Sequence[str], out: TextIO, *flags: str) -> None:
        os.makedirs(self.location.temporary, exist_ok=True)
        self._write_file("requirements", requirement_lines(request, requirements))
        self._write_file("constraints", constraint_lines(request, requirements))
        self._write_file("overrides", request.overrides)
        command = [*self.command(request), *flags]
        new = [text for text in requirements if Requirement(text).name not in request.keep_working]
        announce(out, install_line(self.name, request, [*new, *request.locations], *flags), command)
        status = run(
            command,
            self._environ_for(request),
            out,
            folder=request.folder,
            inherited_descriptors=self.inherited_descriptors,
            secrets=self._secrets,
        )
        if status:
            names = ", ".join(Requirement(text).name for text in new)
            raise installer_failure(self.name, f"install {names}", status, self.location.work)

    def _write_file(self, name: str, lines: Sequence[str]) -> None:
        write_lines(self._file_path(name), [re.sub(r"\S+://\S+", self._hide_password, line) for line in lines])

    def _hide_password(self, address: re.Match[str]) -> str:
        """Move an address with a password into a variable, since a killed run leaves its files behind."""
        if redacted(address[0]) == address[0]:
            return address[0]
        variable = f"TORCHREADY_ADDRESS_{len(self.environ)}"
        self.environ[variable] = expand_variables(address[0], self.environ)
        return f"${{{variable}}}"

    def _file_path(self, name: str) -> str:
        return f"{self.location.work}/{name}.txt"


class PipInstaller(PackageInstaller):
    """The environment's own pip, run through an agent that shows it the placeholders."""

    name = "pip"

    def __init__(
        self, environment: Environment, location: InstallLocation, request: InstallRequest, environ: Mapping[str, str]
    ) -> None:
        request = request._replace(constraints=(*request.constraints, *request.overrides))
        super().__init__(environment, location, request, environ)
        # The user's configuration holds, except where it would send the files elsewhere.
        self.environ.pop("PIP_ROOT", None)
        self.environ |= {"PIP_USER": "0", "PIP_DRY_RUN": "0"}
        # Only where it is needed: under any root, an old pip lists the files of `setup.py install` wrongly.
        if any(_PIP_ROOT_SETTING.search(read_text(path)) for path in pip_config_files(environ, environment.root)):
            self.environ["PIP_ROOT"] = Path(location.staging).anchor

    def command(self, request: InstallRequest) -> list[str]:
        pip = [self.python, agent_script("run_pip"), self._placeholder_folder({})]
        # The empty --target cancels one in the user's configuration.
        flags = ["--prefix", self.location.staging, "--target=", "--no-warn-script-location", "--no-warn-conflicts"]
        return [*pip, "install", *flags, "-r", self._file_path("requirements")]

    def _install(self, request: InstallRequest, requirements: Sequence[str], out: TextIO, *flags: str) -> None:
        if request.hashes:
            # To pip, one hash in a file makes them all required.
            request = request._replace(options=(*request.options, ("require-hashes", "")))
        super()._install(request, requirements, out, *flags)

    def _placeholder_folder(self, markers: Mapping[str, str]) -> str:
        return f"{self.location.work}/installed"

    def _environ_for(self, request: InstallRequest) -> dict[str, str]:
        # Without this, pip before 25.3 runs `setup.py develop`, which cannot be staged.
        building = {"PIP_USE_PEP517": "1"} if request.locations else {}
        return self.environ | building | {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}


class UvInstaller(PackageInstaller):
    """`uv pip install`, which finds the placeholders in the prefix that it installs into."""

    name = "uv"

    def __init__(
        self,
        program: str,
        environment: Environment,
        location: InstallLocation,
        request: InstallRequest,
        environ: Mapping[str, str],
    ) -> None:
        super().__init__(environment, location, request, environ)
        self._program = program
        # uv cannot make a repository editable.
        self.request = request._replace(locations=tuple(_EDITABLE_REMOTE.sub("", text) for text in request.locations))
        self._free_threaded = environment.python is not None and environment.python.free_threaded

    def command(self, request: InstallRequest) -> list[str]:
        flags = ["--python", self.python, "--prefix", self.location.staging]
        if request.extra_index_urls and request.merges_indexes:
            # As pip does. Otherwise uv stops at PyTorch's index, which has stale copies of some dependencies.
            flags += ["--index-strategy", "unsafe-best-match"]
        if request.overrides:
            flags += ["--override", self._file_path("overrides")]
        # uv ignores these in a file.
        flags += [f"--{name}" for name in ("pre", "require-hashes") if request.has_option(name)]
        return [self._program, "pip", "install", *flags, "-r", self._file_path("requirements")]

    def stage(self, installed: Distributions, markers: Mapping[str, str], out: TextIO) -> dict[str, Distribution]:
        # A page that is missing stops uv, where pip goes on.
        os.makedirs(self.location.temporary, exist_ok=True)
        pages = self.request.mirror_links
        readable = tuple(page for page in pages if self._can_read(page))
        if pages and not readable:
            say(out, f"uv can read none of {', '.join(map(redacted, pages))}.")
        self.request = self.request._replace(mirror_links=readable)
        return super().stage(installed, markers, out)

    def _reinstall(self, request: InstallRequest, text: str, out: TextIO, *flags: str) -> None:
        super()._reinstall(request, text, out, *flags)
        name = Requirement(text).name
        staged = self._staged().get(name)
        # uv links files from its cache, so whatever wrote into an installed file has damaged that copy too.
        if staged and any(altered_files(staged)):
            say(out, f"uv's cache holds the same damage, so it is bypassed. `uv cache clean {name}` deletes that copy.")
            super()._reinstall(request, text, out, *flags, "--no-cache", f"--reinstall-package={name}")

    def _can_read(self, page: str) -> bool:
        self._write_file("page", [f"--find-links {page}"])
        command = [self._program, "pip", "compile", "--python", self.python, "--no-index", self._file_path("page")]
        return capture(command, self._environ_for(self.request), self.location.temporary).status == 0

    def _placeholder_folder(self, markers: Mapping[str, str]) -> str:
        if sys.platform == "win32":
            return f"{self.location.staging}/Lib/site-packages"
        python = "pypy" if markers["implementation_name"] == "pypy" else "python"
        suffix = "t" if self._free_threaded else ""
        return f"{self.location.staging}/lib/{python}{markers['python_version']}{suffix}/site-packages"

    def _environ_for(self, request: InstallRequest) -> dict[str, str]:
        # These would overrule the request's sources.
        dropped = ["UV_TORCH_BACKEND"]
        if request.index_url:
            dropped += ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        environ = {name: value for name, value in self.environ.items() if name not in dropped}
        if request.has_one_index and request.index_url:
            # Of all that name an index, this variable comes first. To pip, a file's --index-url says as much.
            first = expand_variables(request.index_url, environ)
            environ |= {
                "UV_INDEX": f"{first} {environ.get('UV_INDEX', '')}".strip(),
                "UV_INDEX_STRATEGY": "first-index",
            }
        if hosts := [expand_variables(value, environ) for name, value in request.options if name == "trusted-host"]:
            environ["UV_INSECURE_HOST"] = " ".join([*environ.get("UV_INSECURE_HOST", "").split(), *hosts])
        return environ


def _for_package_alone(request: InstallRequest, name: str) -> InstallRequest:
    """Return the sources, the options and the hashes that hold for one package without its dependencies."""
    hashes = {name: request.hashes[name]} if name in request.hashes else {}
    if name not in request.only_from:
        return request._replace(constraints=(), constraint_files=(), overrides=(), hashes=hashes)
    return InstallRequest(
        index_url=request.only_from[name],
        options=request.options,
        hashes=hashes,
        folder=request.folder,
        has_one_index=True,
    )


def installer_for(
    environment: Environment, location: InstallLocation, request: InstallRequest, environ: Mapping[str, str]
) -> PackageInstaller:
    """Choose uv where it made the environment and else the environment's pip, or the other where that is missing."""
    has_pip = any(os.path.isfile(f"{site}/pip/__main__.py") for site in location.sites)
    is_made_by_uv = environment.kind == "uv"
    if (is_made_by_uv or not has_pip) and (uv := _find_uv(environment, environ)):
        return UvInstaller(uv, environment, location, request, environ)
    if has_pip:
        return PipInstaller(environment, location, request, environ)
    if is_made_by_uv:
        remedy = "Put uv on PATH."
    elif environment.kind == "embedded":
        remedy = f"Put uv on PATH, or run get-pip.py from pip's site with {interpreter_of(environment)}."
    else:
        remedy = f"Run `{interpreter_of(environment)} -m ensurepip`."
    raise UserError(f"{environment.root} has no pip and uv is not on PATH, so nothing can be installed. {remedy}")


def _find_uv(environment: Environment, environ: Mapping[str, str]) -> str | None:
    folders = [*search_path(environ.get("PATH", "")), os.path.dirname(interpreter_of(environment))]
    if home := environ.get("HOME") or environ.get("USERPROFILE"):
        # An editor's PATH often lacks the folders that uv's installer uses.
        folders += [absolute(f"{home}/.local/bin"), absolute(f"{home}/.cargo/bin")]
    return find_program("uv", folders)
