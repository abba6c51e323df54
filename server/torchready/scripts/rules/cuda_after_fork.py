"""A forked worker uses CUDA after its parent has initialised it.

## What happens

The worker stops with "Cannot re-initialize CUDA in forked subprocess" or "CUDA error: initialization error".

## Why

Up to Python 3.13, Linux starts workers with `fork`, which copies the parent. CUDA's state does not survive the copy.
The parent initialises CUDA with its first CUDA tensor, and even `torch.cuda.is_available()` is enough.

## Example

```python
import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.rand(4).cuda()


if __name__ == "__main__":
    model = torch.nn.Linear(4, 1).cuda()
    for batch in DataLoader(Rows(), num_workers=2):
        model(batch)
```

## What to do

Let a Dataset return CPU tensors, and move each batch in the training loop; `num_workers=0` also works, and the
editor offers it. Where workers must use the GPU, start them from `multiprocessing.get_context("spawn")`.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    ScriptAnalysis,
    Workers,
)
from torchready.scripts.rules.messages import (
    KEEP_DATASET_ON_CPU,
    describe_workers,
    method_clause,
    script_finding,
    worker_severity,
)

NAME = "cuda-after-fork"


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    if context.cuda_available is False:
        return
    source = analysis.source
    for transfer in analysis.transfers:
        site, workers, use = transfer.site, transfer.workers, transfer.worker_cuda
        if use is None and transfer.is_pickled:
            # Unpickling a CUDA tensor is itself a use of CUDA.
            use = transfer.contents.gpu
        if workers.method != "fork" or use is None or transfer.parent_cuda is None:
            continue
        fact = (
            f"CUDA is initialised on {source.place(transfer.parent_cuda)}, and then used in"
            f" {describe_workers(workers)} ({source.place(use)}). {method_clause(workers, context)} a worker is a"
            " copy of the main process, in which CUDA cannot be initialised again, so it will fail."
        )
        severity = worker_severity(site, workers, context)
        yield script_finding(NAME, severity, fact, _advice(workers), source.headline(site.script_node))


def _advice(workers: Workers) -> str:
    if workers.loader:
        return KEEP_DATASET_ON_CPU
    if workers.api == "num_proc":
        return 'Call `multiprocess.set_start_method("spawn")` under `if __name__ == "__main__":`.'
    return 'Start the workers from `multiprocessing.get_context("spawn")`.'
