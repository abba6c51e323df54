"""Which two indexes to read and how to reach them, from TORCHREADY_MIRROR and pip's configuration."""

import configparser
import glob
import math
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.model.requirement import InstallerOption
from torchready.model.variant import accelerator
from torchready.resolve.sources import pytorch_source
from torchready.system.fs import read_text
from torchready.system.process import run_bounded
from torchready.system.python.pip_config import pip_config_files, pip_options

_MIRROR_VARIABLE = "TORCHREADY_MIRROR"
_DEFAULT_IN_HELP = re.compile(r"--index-url\b[^(]*\(default\s+(https?://\S+?)\)")
_PIP_SECONDS = 60


class Connection(NamedTuple):
    """pip's settings for the network. They serve both indexes, as they would in an install."""

    proxy: str | None = None
    cert: str | None = None
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    timeout: float = 15
    retries: int = 4


def pytorch_index(environ: Mapping[str, str], matrix: Matrix) -> str:
    return (environ.get(_MIRROR_VARIABLE, "").strip() or matrix.indexes.url).rstrip("/")


def package_index(environ: Mapping[str, str], matrix: Matrix) -> str:
    """The first of pip's indexes that is not PyTorch's or a vendor's, which many people put in PyPI's place."""
    options = pip_options(environ, _environment_root(environ))
    if refusal := next((option for option in options if option.kind == "no-index"), None):
        raise UserError(f"pip is told to use no package index ({refusal.origin}), so there is none to read")
    main = [option for option in options if option.kind == "index-url"]
    extras = [option for option in options if option.kind == "extra-index-url"] if main else []
    # With PyTorch's index as the default, one of these must stand in for PyPI, so the likeliest is taken.
    extras.sort(key=lambda option: (not matrix.indexes.is_pypi(option.value), "pypi" not in option.value.lower()))
    general = [option for option in (*main, *extras) if not matrix.indexes.has_own_builds(option.value)]
    own = next((option for option in general if not _is_pytorchs(option, environ, matrix)), None)
    return (own.value if own else pips_default_index(environ)).rstrip("/")


def pips_default_index(environ: Mapping[str, str]) -> str:
    unconfigured = {name: value for name, value in environ.items() if not name.startswith("PIP_")}
    unconfigured |= {"PIP_CONFIG_FILE": os.devnull, "COLUMNS": "1000", "NO_COLOR": "1"}
    for pip in _pips(environ):
        if found := _DEFAULT_IN_HELP.search(
            run_bounded([*pip, "install", "--help"], unconfigured, _PIP_SECONDS).output
        ):
            return found[1]
    raise UserError("there is no pip to ask for its package index; name one in PIP_INDEX_URL")


def connection(environ: Mapping[str, str]) -> Connection:
    settings, usual = _pip_settings(environ), Connection()
    cert = settings.get("cert") or environ.get("REQUESTS_CA_BUNDLE") or environ.get("CURL_CA_BUNDLE")
    return Connection(
        settings.get("proxy"),
        cert and os.path.expanduser(cert),
        os.path.expanduser(settings.get("client-cert", "")) or None,
        tuple(settings.get("trusted-host", "").lower().split()),
        _number(settings, "timeout", usual.timeout) or usual.timeout,
        int(_number(settings, "retries", usual.retries)),
    )


def _is_pytorchs(option: InstallerOption, environ: Mapping[str, str], matrix: Matrix) -> bool:
    above, _, directory = option.value.rstrip("/").rpartition("/")
    in_mirror = above == pytorch_index(environ, matrix) and accelerator(directory)
    return bool(in_mirror or pytorch_source(option, matrix))


def _environment_root(environ: Mapping[str, str]) -> str:
    return environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX") or sys.prefix


def _pips(environ: Mapping[str, str]) -> Iterator[list[str]]:
    """pipx and uv install tools without pip, but most Pythons carry its wheel."""
    yield [sys.executable, "-m", "pip"]
    for wheel in glob.glob(os.path.join(glob.escape(sysconfig.get_path("stdlib")), "ensurepip", "_bundled", "pip-*")):
        yield [sys.executable, os.path.join(wheel, "pip")]
    for name in ("pip3", "pip"):
        # Windows looks in the current folder too, and what it finds there is not absolute.
        if (program := shutil.which(name, path=environ.get("PATH"))) and os.path.isabs(program):
            yield [program]


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser()
    for path in pip_config_files(environ, _environment_root(environ)):
        # pip itself reports a file that cannot be parsed.
        with suppress(configparser.Error, AttributeError):
            parser.read_string((read_text(path) or "").replace("\r\n", "\n"))
    written = [item for name in ("global", "install") if parser.has_section(name) for item in parser.items(name)]
    written += [(name[4:], value) for name, value in environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-").removeprefix("default-"): value for name, value in written if value}


def _number(settings: Mapping[str, str], name: str, default: float) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(settings.get(name, default))) and number >= 0:
            return number
    raise UserError(f"pip's setting `{name}` must be a number, zero or more")
