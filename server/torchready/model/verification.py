"""What running torch for real has shown."""

from typing import Literal, NamedTuple

DeviceKind = Literal["cuda", "rocm", "xpu", "mps", "cpu"]


class Verification(NamedTuple):
    """The result of one run of `torchready verify`."""

    passed: bool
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

    @property
    def proves_device(self) -> bool:
        """Whether torch is known to compute on `device`. Any pass shows that the driver and the libraries work."""
        return self.passed and (self.ran_kernels or self.device == "cpu")
