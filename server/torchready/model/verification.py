"""What running torch for real has shown."""

from typing import Literal, NamedTuple

from torchready.model.contents import LoadVerdict

DeviceKind = Literal["cuda", "rocm", "xpu", "mps", "cpu"]


class AddOnResult(NamedTuple):
    """What came of loading one add-on or runtime after torch."""

    name: str
    verdict: LoadVerdict
    """It is "unknown" where the run shows nothing about the package, as when the machine lacks the driver."""
    error: str = ""
    """The loader's or Python's own message, or why the verdict is unknown. One line with no full stop."""
    next_step: str = ""
    refused_by_loader: bool = False
    """A library of it could not be linked, or its error is known to mean that. Another build may then cure it."""
    is_harmless: bool = False
    """It can be imported, and what fails does not matter on this machine, as CUDA code does not without a GPU."""


class Verification(NamedTuple):
    """The result of one run of `torchready verify`."""

    passed: bool
    """Whether torch itself passed, whatever its add-ons did."""
    device: DeviceKind | None = None
    """What torch computes on. None when it failed before that was known."""
    device_names: tuple[str, ...] = ()
    arch_list: tuple[str, ...] = ()
    """The build's kernels as `torch.cuda.get_arch_list()` gives them: "sm_86", "compute_90", "gfx1100"."""
    cudnn: str | None = None
    """The version of cuDNN, such as "9.1.0"."""
    cause: str = ""
    """Why it failed, on one line."""
    next_step: str = ""
    ran_kernels: bool = False
    """Whether torch's own kernels ran. A stored pass may have run only those of cuBLAS and cuDNN."""
    add_ons: tuple[AddOnResult, ...] = ()

    def add_on(self, name: str) -> AddOnResult | None:
        return next((result for result in self.add_ons if result.name == name), None)

    @property
    def failed_add_ons(self) -> list[AddOnResult]:
        return [result for result in self.add_ons if result.verdict == "fails" and not result.is_harmless]

    @property
    def is_all_well(self) -> bool:
        return self.passed and not self.failed_add_ons

    @property
    def first_step(self) -> str:
        """What to do about the first failure. Torch's comes first, as another torch changes what its add-ons need."""
        if self.passed and self.failed_add_ons:
            return self.failed_add_ons[0].next_step
        return self.next_step

    @property
    def proves_device(self) -> bool:
        """Whether torch is known to compute on `device`. Any pass shows that the driver and the libraries work."""
        return self.passed and (self.ran_kernels or self.device == "cpu")
