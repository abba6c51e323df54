"""NVIDIA's Jetson boards. Their driver and CUDA are part of JetPack, so that decides which builds run.

A CUDA build is judged for each JetPack and board that the target may be. Where the answers differ, it is unknown.
"""

from typing import Literal, NamedTuple

from torchready.backends.base import Compatibility, DeviceVerdict, DriverGap, OsGap, Support, TorchBuild
from torchready.backends.cuda import CudaBackend, device_of, has_code_of_same_major, support_of
from torchready.backends.target import Target
from torchready.matrix.jetson import JetPack, JetsonBuild, jetson_table
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.machine import Driver
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.variant import cuda_variant, cuda_version, parse_variant

_Outcome = Support | Literal["needs-newer-jetpack", "for-older-jetpack"]


class _Setup(NamedTuple):
    """A board, by its compute capability, with one JetPack."""

    jetpack: JetPack
    board: Numbers


class JetsonBackend(CudaBackend):
    """CUDA builds on a Jetson. One with a graphics card in place of its own GPU is judged as any other machine."""

    def judge(self, build: TorchBuild, target: Target, matrix: Matrix) -> Compatibility:
        setups = _setups(target, matrix)
        if not setups:
            return super().judge(build, target, matrix)
        outcomes = {_outcome(build, setup, matrix) for setup in setups}
        present = _name(setups, target)
        if outcomes == {"needs-newer-jetpack"}:
            needed = _needed_jetpack(build, setups[-1], matrix)
            return Compatibility(os_gap=OsGap(str(needed), present, "CUDA is unlikely to start", "", certain=False))

        support = _common_support(outcomes)
        is_certain = support == "none" and all(_surely_lacks_kernels(build, setup.board) for setup in setups)
        verdicts = []
        for device in map(device_of, target.gpus or ()):
            fails = "will fail" if is_certain else "is likely to fail"
            fault = (
                f"has no code for the architecture of your {device} with {present}, so every {self.call_name} {fails}"
            )
            if outcomes == {"for-older-jetpack"}:
                fault = f"needs the CUDA libraries of a JetPack older than your {present}, so it is unlikely to load"
            verdicts.append(DeviceVerdict(device, support, fault if support == "none" else ""))
        return Compatibility(tuple(verdicts), is_certain, driver_works=target.driver.state in ("ok", "unknown"))

    def accepts_wheel(self, release: str, variant: str, target: Target, matrix: Matrix) -> bool:
        setups = _setups(target, matrix)
        if not setups:
            return super().accepts_wheel(release, variant, target, matrix)
        build = self.published(version(release), variant, target, matrix)
        return all(_outcome(build, setup, matrix) == "native" for setup in setups)

    def vouches_for(self, release: str, variant: str, target: Target, matrix: Matrix) -> bool:
        """Vouch only for what owners of such a board have run."""
        setups = _setups(target, matrix)
        if not setups:
            return super().vouches_for(release, variant, target, matrix)
        return all(any(row.offered for row in _reports(release, variant, setup, matrix)) for setup in setups)

    def needs_numpy1(self, release: str, variant: str | None, matrix: Matrix) -> bool:
        rows = (row for row in jetson_table(matrix).builds if row.variant == variant)
        return any(row.numpy1 and satisfies(release, row.numpy1) for row in rows)

    def driver_floor(self, variant: str | None, target: Target, matrix: Matrix) -> str | None:
        return None

    def driver_gap(self, variant: str | None, target: Target, matrix: Matrix) -> DriverGap | None:
        return None

    def why_no_build(self, target: Target, matrix: Matrix) -> str | None:
        setups = _setups(target, matrix)
        if not setups:
            return None
        table, name = jetson_table(matrix), _name(setups, target)
        pages = {table.page_for(setup.jetpack) for setup in setups}
        if len(pages) == 1 and (page := pages.pop()):
            return (
                f"No index has a CUDA build for {name}, and the last wheel on NVIDIA's page ({page.url}) is torch"
                f" {page.last_torch} for Python {dotted(setups[0].jetpack.python)}. With that Python, run"
                f" `sudo apt install {page.needs} &&"
                f" wget {page.download} -O {page.file} && pip3 install {page.file}`."
            )
        if len({setup.jetpack.cuda for setup in setups}) > 1:
            return (
                "Which build fits a Jetson depends on its JetPack, and that is not known here. Run `torchready machine`"
                " on the board, outside any container, and name the saved result with `--machine`."
            )
        return f"No build is known to work on your {target.gpu_names} with {name}. Upgrade to a newer JetPack."


JETSON = JetsonBackend()


# What the target may be


def jetpacks_of(target: Target, matrix: Matrix) -> list[JetPack]:
    """Return the JetPacks that the target may have, the oldest first. Empty if it uses no Jetson's GPU."""
    return list(dict.fromkeys(setup.jetpack for setup in _setups(target, matrix)))


def _setups(target: Target, matrix: Matrix) -> list[_Setup]:
    """Return each board and JetPack that the target may be, the oldest first. Empty if it uses no Jetson's GPU."""
    if target.gpus == ():
        return []
    boards = {gpu.capability for gpu in target.gpus or () if gpu.capability}
    if not all((generation := matrix.gpus.capability(board)) and generation.jetson for board in boards):
        return []
    jetpacks = _jetpacks(target, boards, matrix)
    return [_Setup(jetpack, board) for jetpack in jetpacks for board in sorted(boards or jetpack.boards)]


def _jetpacks(target: Target, boards: set[Numbers], matrix: Matrix) -> list[JetPack]:
    """Return the JetPacks that agree with the machine's word, its board and its driver."""
    table = jetson_table(matrix)
    named = table.named(target.machine.jetpack or "")
    jetpacks = named or list(table.jetpacks)
    jetpacks = [jetpack for jetpack in jetpacks if boards <= set(jetpack.boards)] or jetpacks
    jetpacks = _with_driver(jetpacks, target.driver) or jetpacks
    # A major version alone stands for its newest release, as a driver's branch does.
    return jetpacks[-1:] if named else jetpacks


def _with_driver(jetpacks: list[JetPack], driver: Driver) -> list[JetPack]:
    """Return the JetPacks that bring a driver: 6.0 for 540.3.0, and all of JetPack 6 for a bare 540.

    Its version comes before the CUDA that it reports, which a compatibility package can raise.
    """
    present = parse_numbers(driver.version or "") or ()
    floors = {jetpack.driver for jetpack in jetpacks if jetpack.driver and jetpack.driver[:1] == present[:1]}
    reached = {floor for floor in floors if floor <= present}
    if len(present) > 1 and reached:
        return [jetpack for jetpack in jetpacks if jetpack.driver == max(reached)]
    jetpacks = [jetpack for jetpack in jetpacks if not floors or jetpack.driver in floors]
    if driver.cuda is None:
        return jetpacks
    cuda = max((jetpack.cuda for jetpack in jetpacks if jetpack.cuda <= driver.cuda), default=None)
    return [jetpack for jetpack in jetpacks if jetpack.cuda == cuda]


def _name(setups: list[_Setup], target: Target) -> str:
    """Name the JetPack as closely as it is known: "JetPack 6.2", "JetPack 6" or "JetPack 5 to 7"."""
    oldest, newest = setups[0].jetpack, setups[-1].jetpack
    if oldest == newest:
        return f"JetPack {target.machine.jetpack or dotted(oldest.version)}"
    return f"JetPack {' to '.join(dict.fromkeys(str(jetpack.version[0]) for jetpack in (oldest, newest)))}"


# One build on one board and JetPack


def _outcome(build: TorchBuild, setup: _Setup, matrix: Matrix) -> _Outcome:
    support = _kernel_support(build, setup, matrix)
    made_for = _jetpacks_made_for(build.variant, matrix)
    if made_for is None:
        cuda = cuda_version(build.variant)
        is_too_new = cuda is not None and setup.jetpack.is_listed and cuda[0] > setup.jetpack.cuda[0]
        if is_too_new and build.kernels and setup.board in build.kernels.sass:
            # It was made for this board, whose owner may have added NVIDIA's compatibility package.
            return "unknown"
    elif setup.jetpack.is_within(made_for):
        return support
    else:
        is_too_new = _needed_jetpack(build, setup, matrix) is not None
        if not is_too_new and support != "none":
            return "for-older-jetpack"
    if not is_too_new:
        return support
    return "needs-newer-jetpack" if _needed_jetpack(build, setup, matrix) else "none"


def _common_support(outcomes: set[_Outcome]) -> Support:
    if outcomes == {"native"}:
        return "native"
    if outcomes == {"compiled-by-driver"}:
        return "compiled-by-driver"
    return "none" if outcomes.isdisjoint({"native", "compiled-by-driver", "unknown"}) else "unknown"


def _needed_jetpack(build: TorchBuild, setup: _Setup, matrix: Matrix) -> JetPack | None:
    """Return the first later JetPack for the board on which a build may run."""
    made_for, cuda = _jetpacks_made_for(build.variant, matrix), cuda_version(build.variant) or (0,)
    for jetpack in jetson_table(matrix).jetpacks:
        is_later = jetpack.version > setup.jetpack.version and setup.board in jetpack.boards
        is_enough = jetpack.is_within(made_for) if made_for else jetpack.cuda[0] >= cuda[0]
        if is_later and is_enough and _kernel_support(build, setup._replace(jetpack=jetpack), matrix) != "none":
            return jetpack
    return None


def _kernel_support(build: TorchBuild, setup: _Setup, matrix: Matrix) -> Support:
    """Tell how a build's kernels run. Whether an Orin takes those for sm_80 depends on the JetPack too."""
    support = support_of(build, setup.board, matrix)
    if support != "none" or build.kernels is None or not has_code_of_same_major(build.kernels, setup.board):
        return support
    if _reports(build.version.public, build.variant, setup, matrix):
        return "native"
    cuda, own_cuda = cuda_version(build.variant) or (0,), setup.jetpack.cuda
    with_own_cuda = support_of(build._replace(variant=cuda_variant(own_cuda)), setup.board, matrix)
    return "unknown" if cuda[0] == own_cuda[0] and with_own_cuda == "native" else "none"


def _reports(release: str, variant: str | None, setup: _Setup, matrix: Matrix) -> list[JetsonBuild]:
    """Return the rows which say that a build works on a board and JetPack."""
    return [
        row
        for row in jetson_table(matrix).builds
        if row.variant == variant
        and setup.board in row.boards
        and setup.jetpack.is_within(row.jetpack)
        and satisfies(release, row.torch)
    ]


def _jetpacks_made_for(variant: str | None, matrix: Matrix) -> str | None:
    """Return the JetPacks whose libraries one of NVIDIA's builds links to. None for a build that brings its own."""
    parsed = parse_variant(variant)
    if parsed is None or not parsed.is_special:
        return None
    return next((row.jetpack for row in jetson_table(matrix).builds if row.variant == variant), None)


def _surely_lacks_kernels(build: TorchBuild, board: Numbers) -> bool:
    """Tell whether a list that was seen has nothing for the board. All else about Jetsons is only reported."""
    kernels = build.kernels
    if kernels is None or kernels.evidence != "seen" or not kernels.ptx_known:
        return False
    return not has_code_of_same_major(kernels, board)
