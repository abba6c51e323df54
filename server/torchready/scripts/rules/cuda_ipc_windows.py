"""A CUDA tensor or module is sent from one process to another on Windows.

## What happens

The script stops with "cuda runtime error (801): operation not supported", raised from `StorageSharing.cpp`. Builds
from 2018 give it the number 63.

## Why

torch does not copy a CUDA tensor to another process. It shares the GPU's memory through CUDA IPC, which torch does
not support on Windows. This covers the arguments and results of a `Pool` or a `Process`, what is put on a queue,
and a Dataset that holds or returns CUDA tensors in a DataLoader with workers. A model inside another object counts.

It is a warning, because newer CUDA releases allow IPC on some Windows machines, though NVIDIA discourages it.
Nothing is known of ROCm on Windows, so nothing is reported there.

## Example

```python
from multiprocessing import Pool

import torch


def score(model):
    return model.weight.sum().item()


if __name__ == "__main__":
    with Pool(2) as pool:
        print(pool.map(score, [torch.nn.Linear(4, 4).cuda()]))
```

## What to do

Send only CPU tensors or file names, and build the model inside each worker, for example in the pool's
`initializer`. Let a Dataset return CPU tensors, and move each batch in the training loop. For a DataLoader,
`num_workers=0` also works, and the editor offers it.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding, Severity
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    ScriptAnalysis,
)
from torchready.scripts.rules.messages import (
    KEEP_DATASET_ON_CPU,
    describe_workers,
    script_finding,
)

NAME = "cuda-ipc-windows"


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    if context.os != "windows" or context.cuda_available is False or context.is_rocm_build:
        return
    source = analysis.source
    for transfer in analysis.transfers:
        site, workers = transfer.site, transfer.workers
        if gpu_node := transfer.contents.gpu:
            direction, advice = "sent to", "Keep it on the CPU, and move it to the GPU inside the worker."
        elif gpu_node := transfer.returned_gpu:
            direction, advice = "sent back by", "Call `.cpu()` on the result before returning it."
        else:
            continue
        if workers.loader:
            advice = KEEP_DATASET_ON_CPU
        fact = (
            f"What {source.place(gpu_node)} puts on the GPU is {direction} {describe_workers(workers)}. torch cannot "
            'share CUDA memory between processes on Windows, so expect CUDA error 801, "operation not supported".'
        )
        severity: Severity = "info" if site.is_unlikely else "warning"
        yield script_finding(NAME, severity, fact, advice, source.headline(site.script_node))
