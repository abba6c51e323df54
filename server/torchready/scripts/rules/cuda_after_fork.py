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
from torchready.scripts.events import Analysis
from torchready.scripts.rules.messages import method_clause, script_finding, subject, worker_severity

NAME = "cuda-after-fork"


def check(analysis: Analysis, target: ScriptContext) -> Iterator[Finding]:
    if target.cuda_available is False:
        return
    source = analysis.source
    for handover in analysis.handovers:
        site, workers = handover.site, handover.workers
        # Unpickling a CUDA tensor is itself a use of CUDA.
        use = handover.worker_cuda or (handover.cargo.gpu if handover.pickled else None)
        if workers.method != "fork" or use is None or handover.parent_cuda is None:
            continue
        fact = (
            f"CUDA is initialised on {source.place(handover.parent_cuda)}, and then used in {subject(workers)} "
            f"({source.place(use)}). {method_clause(workers, target)} a worker is a copy of its parent, in which "
            "CUDA cannot be initialised again, so it will fail."
        )
        if workers.loader:
            advice = "Keep the Dataset on the CPU, and move each batch to the GPU in the training loop."
        elif workers.what == "num_proc":
            advice = 'Call `multiprocess.set_start_method("spawn")` under a main guard, or leave out `num_proc`.'
        else:
            advice = 'Start the workers from `multiprocessing.get_context("spawn")`.'
        yield script_finding(NAME, worker_severity(site, workers, target), fact, advice, source.headline(site.mark))
