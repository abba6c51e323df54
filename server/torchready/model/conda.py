"""What a conda prefix holds, and the commands that change it. They are printed, never run."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from torchready.model.shell import Shell

CondaTool = Literal["conda", "mamba", "micromamba", "pixi"]


class CondaRecord(NamedTuple):
    """A package that conda has installed, and the path of its record in conda-meta."""

    name: str
    """Conda's own name for it, such as "pytorch"."""
    version: str
    build: str
    path: str

    @property
    def spec(self) -> str:
        """The match spec for this very build."""
        return f"{self.name}={self.version}={self.build}"


class CondaPrefix(NamedTuple):
    """An environment that conda, or a tool like it, looks after."""

    root: str
    tool: CondaTool
    shell: Shell
    """The shell for which commands are quoted."""
    records: Mapping[str, CondaRecord]
    """The packages by normalised name. Conda's `pytorch` is "torch"."""
    torch_channel: str | None = None

    @property
    def has_manifest(self) -> bool:
        """Whether a file lists the channels and the packages, and the tool undoes any change that is not in it."""
        return self.tool == "pixi"

    def install(self, specs: Sequence[str], channels: Sequence[str] = ()) -> str:
        if self.has_manifest:
            return self._pixi("add", specs)
        return self._conda("install", [*_channel_flags(channels), *specs])

    def reinstall(self, names: Sequence[str], channels: Sequence[str] = ()) -> str:
        """Return the command that writes the files of installed packages again, in the same builds."""
        records = [self.records[name] for name in names]
        if self.has_manifest:
            environment = self.root.rpartition("/")[2]
            return self._pixi("reinstall", ["--environment", environment, *(record.name for record in records)])
        return self.install(["--force-reinstall", *(record.spec for record in records)], channels)

    def update(self, names: Sequence[str], channels: Sequence[str] = ()) -> str:
        if self.has_manifest:
            return self._pixi("update", self._conda_names(names))
        return self._conda("update", [*_channel_flags(channels), *self._conda_names(names)])

    def remove(self, names: Sequence[str]) -> str:
        if self.has_manifest:
            return self._pixi("remove", self._conda_names(names))
        # Without --force, whatever depends on these packages goes too, and so does all that only they needed.
        return self._conda("remove", ["--force", *self._conda_names(names)])

    def _conda_names(self, names: Sequence[str]) -> list[str]:
        return [self.records[name].name if name in self.records else name for name in names]

    def _conda(self, command: str, arguments: Sequence[str]) -> str:
        words = [self.tool, command, "--prefix", self.shell.native(self.root), *arguments]
        return " ".join(map(self.shell.quoted, words))

    def _pixi(self, command: str, arguments: Sequence[str]) -> str:
        words = [self.tool, command]
        workspace, is_in_workspace, _ = self.root.rpartition("/.pixi/envs/")
        if is_in_workspace:
            words += ["--manifest-path", self.shell.native(workspace)]
        return " ".join(map(self.shell.quoted, [*words, *arguments]))


def _channel_flags(channels: Sequence[str]) -> list[str]:
    return [word for channel in channels for word in ("-c", channel)]
