"""The one name under which the models know what a library offers under several."""

from collections.abc import Sequence

LOADER = "torch.utils.data.DataLoader"
PROCESS = "multiprocessing.Process"
POOL = "multiprocessing.Pool"
EXECUTOR = "concurrent.futures.ProcessPoolExecutor"

_ALIASES = {
    "torch.utils.data.dataloader.DataLoader": LOADER,
    "torch_geometric.loader.DataLoader": LOADER,
    "torch_geometric.data.DataLoader": LOADER,
    "monai.data.DataLoader": LOADER,
    "torchdata.stateful_dataloader.StatefulDataLoader": LOADER,
    "multiprocessing.pool.Pool": POOL,
    "multiprocessing.context.Process": PROCESS,
    "multiprocessing.spawn.spawn": "multiprocessing.spawn",
    "concurrent.futures.process.ProcessPoolExecutor": EXECUTOR,
    "tqdm.auto.tqdm": "tqdm.tqdm",
    "tqdm.autonotebook.tqdm": "tqdm.tqdm",
    "tqdm.notebook.tqdm": "tqdm.tqdm",
    "tqdm.rich.tqdm": "tqdm.tqdm",
    "tqdm.tqdm_notebook": "tqdm.tqdm",
}
_USUAL_HOMES = {"DataLoader": LOADER, "nn": "torch.nn", "transforms": "torchvision.transforms", "tqdm": "tqdm.tqdm"}
_STAR_EXPORTS = {
    "multiprocessing": ("Pool", "Process", "Manager", "Queue", "cpu_count", "get_context", "set_start_method"),
    "concurrent.futures": ("ProcessPoolExecutor",),
}


def canonical(name: str) -> str:
    """Return the name that the models use, such as "multiprocessing.Pool" for "torch.multiprocessing.Pool"."""
    if name.startswith("torch.multiprocessing"):
        name = name.removeprefix("torch.")
    return _ALIASES.get(name, name)


def from_star_import(name: str, modules: Sequence[str]) -> str:
    """Return the dotted name behind a name that the file never binds, given the modules of its `import *`."""
    for module in map(canonical, modules):
        if name in _STAR_EXPORTS.get(module, ()):
            return f"{module}.{name}"
    return _USUAL_HOMES.get(name, name)
