"""The rules that say that torch itself is the wrong build. `rules.registry` replaces this."""

from torchready.rules import cpu_only_build, driver_too_old, gpu_unsupported, wrong_accelerator
from torchready.rules.stages import check_stack as check_stack

BUILD_RULES = (cpu_only_build, wrong_accelerator, driver_too_old, gpu_unsupported)
