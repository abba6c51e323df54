"""The one place to ask about a package. It gathers the rows that several data files hold into `PackageRelease`s."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, lru_cache, partial
from typing import Literal, NamedTuple

from packaging.version import Version

from torchready.matrix.builds import ANY_VARIANT, PYPI, Build, Builds
from torchready.matrix.published import Answer, ReleaseGroup, release_groups
from torchready.matrix.releases import BuiltAgainst, Dependency, PackageRelease
from torchready.matrix.values import Json, matches, satisfies, version
from torchready.matrix.vendor_indexes import vendor_indexes
from torchready.model.numbers import Numbers, dotted, numbers

Compiles = Literal["always", "unless-prebuilt", "if-toolkit", "when-run"]
"""When a package compiles CUDA code on the user's machine."""


class ExactName(NamedTuple):
    """How a package names the one build of a library that it opens. The schema describes each field."""

    files: str
    by: Literal["cuda", "torch"]
    releases: str
    modules: str
    variable: str


GPU_LIBRARIES = ("nvidia-cu", "nvidia-nccl-", "nvidia-nv", "cuda-")
"""How the names of NVIDIA's wheels of libraries start."""

_CAP_ON_TORCH = r"torch(?![\w-])[^;]*(<|==|~=)(?!.*\bextra\b)"

DataFiles = Callable[[str], Json]
"""Gives the parsed content of a data file from its name without `.json`."""


class Package:
    """What the matrix knows of one package, which may be nothing. Rows become values when they are asked for."""

    def __init__(self, name: str, data: DataFiles) -> None:
        self.name = name
        self._data = data
        self._builds: dict[str, Builds] = {}
        self._releases: dict[tuple[str, str], PackageRelease] = {}
        self.has_index_builds: bool = name in data("meta")["complete_through"]
        """Its builds on PyTorch's index are listed, as torchvision's are. Of xformers only PyPI's files are known."""

    @cached_property
    def _companion_rows(self) -> dict[str, Json]:
        return {row["version"]: row for row in self._data("companions").get(self.name, ())}

    @cached_property
    def paired_versions(self) -> tuple[str, ...]:
        """The releases for which it is known which torch they go with, oldest first."""
        return tuple(self._companion_rows)

    @cached_property
    def _published_file(self) -> Json:
        return self._data(f"published/{self.name}") if self.name in self._data("packages")["pulls_in"] else {}

    @cached_property
    def published(self) -> tuple[ReleaseGroup, ...]:
        """Its final releases on the package index, or else its pre-releases, newest first. Empty where not known."""
        return release_groups(self._published_file.get("releases", ()))

    @cached_property
    def has_only_prereleases(self) -> bool:
        """Whether it has no final release, as torch-directml. Installers then take a pre-release unasked."""
        return all(version(release).is_prerelease for group in self.published for release in group.versions)

    @property
    def omits_old_releases(self) -> bool:
        """Whether the index has releases from before the oldest in `published`."""
        return bool(self._published_file.get("omits_old"))

    def lacks_release(self, specifier: str) -> bool:
        """Tell whether some of its releases are known, but none that a specifier admits and that was read."""
        read = (group for group in self.published if group.requires is not None or not group.wheels)
        admitted = (release for group in read for release in group.versions if satisfies(release, specifier))
        return bool(self.published) and next(admitted, None) is None

    def caps_torch(self, specifier: str) -> bool:
        """Tell whether the newest release that a specifier admits excludes later torches, as whisperx does."""
        for group in self.published:
            if any(satisfies(release, specifier) for release in group.versions):
                return any(re.match(_CAP_ON_TORCH, text) for text in group.requires or ())
        return False

    @property
    def complete_through(self) -> Version:
        """The release up to which a build that is not listed does not exist."""
        if self.has_index_builds:
            return version(self._data("meta")["complete_through"][self.name])
        return version(self.paired_versions[-1])

    @property
    def pins_companions(self) -> bool:
        """Whether it asks for the torchvision and torchaudio that belong to its torch, as vllm does."""
        return self.name in self._data("packages")["pin_companions"]["names"].split()

    @property
    def sits_on_cpu_torch(self) -> bool:
        """Whether it brings an accelerator of its own to the CPU build, as torch-directml does."""
        return self.name in self._data("packages")["on_cpu_torch"]["names"].split()

    def is_pinned_by_torch(self, *, release_changes: bool) -> bool:
        """Tell whether another variant of torch, or also another release, would require another version of it."""
        row = self._data("packages")["pinned_by_torch"]
        return matches(self.name, row["names"]) or (release_changes and matches(self.name, row["by_release"]))

    def only_systems(self, release: str | None = None) -> list[str] | None:
        """Return the only systems that have it, or None if no such limit is known."""
        for row in self._data("packages")["one_system_only"]:
            if not matches(self.name, row["names"]):
                continue
            if "versions" not in row or (release and satisfies(release, row["versions"])):
                return str(row["systems"]).split()
        return None

    def pulls_in(self, extras: Collection[str] = ()) -> list[str]:
        """Return the packages of torch's family that come with it, taking its newest release for all."""
        if self.paired_versions and "requires" in self._companion_rows[self.paired_versions[-1]]:
            return ["torch"]
        pulled = [dependency.name for dependency in self._always_requires]
        for extra in sorted(extras):
            pulled += self._published_file.get("extras_pull_in", {}).get(extra, "").split()
        return list(dict.fromkeys(pulled))

    @cached_property
    def _always_requires(self) -> tuple[Dependency, ...]:
        """What every release is taken to require, in any version. A companion's rows say more."""
        if self.name in self._data("companions"):
            return ()
        return tuple(map(Dependency, self._data("packages")["pulls_in"].get(self.name, "").split()))

    def builds(self, platform: str) -> Builds:
        if platform not in self._builds:
            rows = self._index_rows(platform) if self.has_index_builds else list(self._pypi_rows(platform))
            vendor_rows = [
                row
                for index in vendor_indexes(self._data("indexes")).values()
                for row in index.rows(self.name, platform)
            ]
            self._builds[platform] = Builds(self.name, rows, vendor_rows)
        return self._builds[platform]

    def release(self, release: str | None, platform: str) -> PackageRelease:
        """Return the record of a release, listed or not. With no `release`, it holds what is true of them all."""
        if not release:
            return PackageRelease(self.name, "", self._always_requires)
        if (release, platform) not in self._releases:
            describe = self._torch_release if self.name == "torch" else self._dependent_release
            self._releases[release, platform] = describe(release, platform)
        return self._releases[release, platform]

    def _index_rows(self, platform: str) -> list[Json]:
        rows = list(self._data("builds/any").get(self.name, ()))
        if platform in self._data("meta")["platforms"]:
            rows += self._data(f"builds/{platform}").get(self.name, ())
        return rows

    def _pypi_rows(self, platform: str) -> Iterator[Json]:
        """Yield PyPI's files in the form of the rows in builds/."""
        for release, row in self._companion_rows.items():
            shared = {"version": release, "variant": ANY_VARIANT, "where": PYPI, "evidence": "seen", "source": PYPI}
            shared["yanked"] = row.get("yanked", False)
            pythons = [row["wheels"][key] for key in (platform, "any") if key in row["wheels"]]
            if pythons:
                yield {**shared, "pythons": " ".join(pythons)}
            if row.get("sdist"):
                yield {**shared, "pythons": "py3", "from_source": True}

    def _torch_release(self, release: str, platform: str) -> PackageRelease:
        facts = self._data("packages")
        triton = next((row["version"] for row in facts["triton"] if release in row["torch"].split()), None)
        requires = [
            _torch_dependency(row, triton)._replace(name=name)
            for row in facts["needed_by_torch"]
            if platform in row["platforms"].split() and satisfies(release, row["torch"])
            for name in _with_what_it_brings(row)
        ]
        first_with_numpy2 = facts["numpy2"]["first_torch"][_system(platform)]
        numpy_major = 1 if satisfies(release, f"<{first_with_numpy2}") else 2
        return PackageRelease(
            name=self.name,
            version=release,
            requires=tuple(requires),
            built_against=BuiltAgainst(numpy_major=numpy_major, triton=triton),
            load_builds=lambda: self.builds(platform).of(release),
        )

    def _dependent_release(self, release: str, platform: str) -> PackageRelease:
        row = self._companion_rows.get(release) or self._row_of_renumbered(release, platform)
        requires = list(self._always_requires)
        if platform in row.get("any_torch_on", ""):
            requires.insert(0, Dependency("torch"))
        elif "requires" in row:
            requires.insert(0, Dependency("torch", row["requires"]))
        if self._keeps_numpy1(release, _system(platform)):
            requires.append(Dependency("numpy", "<2"))
        return PackageRelease(
            name=self.name,
            version=release,
            requires=tuple(requires),
            requires_python=row.get("requires_python", ""),
            built_against=_built_against(row),
            load_builds=lambda: self.builds(platform).of(release),
            evidence=row.get("evidence"),
            predates_torch_pin=release in self._releases_before_torch_pin,
        )

    def _row_of_renumbered(self, release: str, platform: str) -> Json:
        """Return a companion's row for a release that only a vendor has, such as torchaudio 2.11.0.2."""
        builds = self.builds(platform).of(release) if self.has_index_builds else ()
        if not builds or not builds[0].for_torch:
            return {}
        # It goes with the torch that its first three numbers go with, unless the vendor shows that they mislead.
        upstream = self._companion_rows.get(dotted(version(release).release[:3]), {})
        works_with = _built_against(upstream).torch
        if not upstream or not satisfies(builds[0].for_torch, works_with):
            works_with = f"=={builds[0].for_torch}"
        return {"works_with": works_with, "evidence": builds[0].evidence}

    def _keeps_numpy1(self, release: str, system: str) -> bool:
        return any(
            row["name"] == self.name and row.get("system", system) == system and satisfies(release, row["versions"])
            for row in self._data("packages")["keep_numpy1"]
        )

    @cached_property
    def _releases_before_torch_pin(self) -> set[str]:
        """The releases that pin no torch, though a later one does."""
        unpinned, later_one_pins = set(), False
        for release, row in reversed(self._companion_rows.items()):
            if _built_against(row).pins_torch:
                later_one_pins = True
            elif later_one_pins:
                unpinned.add(release)
        return unpinned


class Packages:
    """Every package by its normalised name, and the lists of those that have something in common."""

    def __init__(self, data: DataFiles) -> None:
        self._data = data
        self._known: dict[str, Package] = {}
        # Only the latest of the other names are kept, since an editor asks about every one that is half typed.
        self._other = lru_cache(maxsize=512)(partial(Package, data=data))

    def __getitem__(self, name: str) -> Package:
        if name in self._known:
            return self._known[name]
        if name in self.family or name in self._data("packages")["pulls_in"]:
            self._known[name] = Package(name, self._data)
            return self._known[name]
        return self._other(name)

    @cached_property
    def family(self) -> tuple[str, ...]:
        """Torch and its companions, which are the packages whose releases are each paired with a torch."""
        return ("torch", *self._data("companions"))

    @cached_property
    def with_index_builds(self) -> tuple[str, ...]:
        """The packages whose builds on PyTorch's index are listed, torch first."""
        return tuple(self._data("meta")["complete_through"])

    @property
    def companions_with_index_builds(self) -> tuple[str, ...]:
        return self.with_index_builds[1:]

    @cached_property
    def needed_by_torch(self) -> frozenset[str]:
        """The packages that some build of torch requires, and that can keep an installer from taking it."""
        names = {name for row in self._data("packages")["needed_by_torch"] for name in _with_what_it_brings(row)}
        return frozenset(names.union(*(index.all_needed for index in vendor_indexes(self._data("indexes")).values())))

    @cached_property
    def capping_numpy(self) -> frozenset[str]:
        """The packages of which some release requires NumPy 1."""
        return frozenset(row["name"] for row in self._data("packages")["keep_numpy1"])

    @cached_property
    def misnamed(self) -> dict[str, str]:
        """The package that is meant by each wrong name, such as torch by "pytorch"."""
        return {row["name"]: row["meant"] for row in self._data("packages")["misnamed"]}

    @cached_property
    def alternatives(self) -> tuple[tuple[str, ...], ...]:
        """The groups of packages that install the same files, such as onnxruntime and onnxruntime-gpu."""
        return tuple(tuple(row["names"].split()) for row in self._data("packages")["alternatives"])

    def is_followed(self, name: str) -> bool:
        """Tell whether a package outside torch's family bears on the GPU stack, by its requirements or its code."""
        is_published = name in self._data("packages")["pulls_in"]
        return name not in self.family and (is_published or self.has_gpu_code(name))

    def is_examined(self, name: str) -> bool:
        """Tell whether it is known what a package asks of torch, if anything. Any other could hide a cap."""
        if name in self.family or self.is_plainly_apart(name) or self.is_followed(name):
            return True
        if name.startswith(GPU_LIBRARIES) or name in self.needed_by_torch or name in self.misnamed:
            return True
        answer = self.answer_on(name)
        return answer is not None and bool(answer.apart_in)

    def is_plainly_apart(self, name: str) -> bool:
        """Tell whether a package is among the common ones, such as requests, that have nothing to do with torch."""
        return name in self._apart_from_torch

    def answer_on(self, name: str) -> Answer | None:
        row = self._data("packages").get("answers", {}).get(name)
        return Answer(row["date"], tuple(row.get("apart_in", "").split())) if row else None

    @cached_property
    def _apart_from_torch(self) -> frozenset[str]:
        return frozenset(self._data("packages")["apart_from_torch"]["names"].split())

    def has_gpu_code(self, name: str) -> bool:
        """Tell whether a package is compiled against torch or against CUDA, so that the rules on add-ons judge it."""
        return name in self.with_gpu_code

    @cached_property
    def with_gpu_code(self) -> frozenset[str]:
        return frozenset(self._data("packages")["with_gpu_code"]["names"].split())

    def runs_without_own_kernels(self, name: str) -> bool:
        """Tell whether a package works on a GPU for which its libraries hold no code, as by compiling some."""
        return matches(name, self._data("packages")["run_without_own_kernels"]["names"])

    def skips_unfit_libraries(self, name: str) -> bool:
        """Tell whether a package loses nothing when none of its libraries is for the installed torch."""
        row = self._data("packages").get("skip_unfit_libraries")
        return row is not None and matches(name, row["names"])

    def opened_by_name(self, name: str) -> str:
        """Return patterns for the libraries that a package opens when it first uses a GPU. Empty if none is known."""
        rows = self._data("packages")["opened_by_name"]
        return next((row["files"] for row in rows if matches(name, row["names"])), "")

    def exact_name(self, name: str) -> ExactName | None:
        for row in self._data("packages")["exact_names"]:
            if row["name"] == name:
                return ExactName(row["files"], row["by"], row["releases"], row["modules"], row.get("variable", ""))
        return None

    def preloaded_wheel(self, library: str, torch_release: str, cuda: Numbers) -> str | None:
        """Return a wheel with this library that is safe beside a torch, and that importing that torch would load."""
        rows = self._data("libraries")["preloaded"]
        row = next((row for row in rows if matches(library.lower(), row["files"])), None)
        if row and satisfies(torch_release, row["torch"]) and satisfies(dotted(cuda), row["cuda"]):
            return str(row["wheel"])
        return None

    @property
    def first_python_with_numpy2(self) -> Numbers:
        return numbers(self._data("packages")["numpy2"]["first_python"])

    def compiled_on(self, system: str) -> dict[str, Compiles]:
        """Return the packages that compile CUDA code on a system, and when each does."""
        rows = [row for row in self._data("toolchain")["compiled_packages"] if row.get("os", system) == system]
        return {name: row["compiles"] for row in rows for name in row["names"].split()}

    def newest_torch_on(self, date: str) -> str | None:
        """Return the newest release on a date, or None if one may have been out that is not listed."""
        dates: dict[str, str] = self._data("packages")["torch_released"]["dates"]
        earlier = [release for release, released in dates.items() if released <= date]
        return earlier[-1] if 0 < len(earlier) < len(dates) else None

    def dependencies_of(
        self, build: Build, platform: str, python: Numbers | None, extras: Collection[str] = ()
    ) -> list[Dependency]:
        """Return what one build requires. With no `python`, return only what it requires on every Python."""
        if build.is_vendors:
            index = vendor_indexes(self._data("indexes"))[build.where[0].split("/")[1]]
            names = index.needed_by(build.package, _system(platform), build.vendor_folder, extras)
            torch = [Dependency("torch", f"=={build.for_torch}")] if build.for_torch else []
            return [*torch, *(Dependency(name, index_only=True) for name in names)]
        release = self[build.package].release(build.release, platform)
        return release.dependencies(variant=build.variant, python=python)


def _with_what_it_brings(row: Json) -> list[str]:
    return [row["name"], *row.get("brings", "").split()]


def _torch_dependency(row: Json, triton: str | None) -> Dependency:
    specifier = ""
    if row["name"] == "triton" and triton:
        specifier = f"~={triton}" if row.get("any_patch") else f"=={triton}"
    return Dependency(
        name=row["name"],
        specifier=specifier,
        index_only=row.get("index_only", False),
        variants=row["variants"],
        python=row.get("python"),
    )


def _built_against(row: Json) -> BuiltAgainst:
    """Read a companion's row, which has `works_with` only where that differs from what installers see."""
    return BuiltAgainst(torch=row.get("works_with", row.get("requires", "")), cuda_match=row.get("cuda_match"))


def _system(platform: str) -> str:
    return platform.partition("-")[0]
