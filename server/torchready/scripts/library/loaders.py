"""DataLoader, the datasets and transforms that it carries, and the trainers that iterate it."""

import ast
import re
from collections.abc import Callable, Iterable

from torchready.scripts.events import Reach
from torchready.scripts.interpreter.pickling import inspect
from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    SEVERAL,
    UNKNOWN,
    Call,
    Instance,
    Items,
    Loader,
    Table,
    Value,
    at_least,
    on_gpu,
    string_of,
    unknown,
)
from torchready.scripts.library import cuda
from torchready.scripts.library.names import LOADER
from torchready.scripts.library.workers import cuda_before_start, describe, hand_over, initialise, note_start

_DATA = "torch.utils.data."
_KEEPERS = (_DATA, "torchvision.transforms.", "torchvision.datasets.", "albumentations.", "monai.transforms.")
_WRAPPERS = (f"{_DATA}Subset", f"{_DATA}ConcatDataset", f"{_DATA}ChainDataset")
_TRANSFORM = "<transform>"
_ARGUMENTS = "<arguments>"
_PREPARES = frozenset({"prepare", "prepare_data_loader", "setup_dataloaders"})
_LIGHTNING_LOADERS = {"fit": "train", "validate": "val", "test": "test", "predict": "predict"}
_FACTORY = re.compile(r"(?:get|create|build|make)_\w*loader")
# A foreign function with such a name iterates the loader that it is given.
_ITERATES = re.compile(r"(?:^|_)(?:fit|train|eval|evaluate|test|validate|predict)(?:$|_(?:one|epoch|model|loop|fn))")


def build(run: Run, call: Call) -> Value:
    count = call.get("num_workers", 5)
    if count is None or not at_least(count, 1):
        return UNKNOWN
    context = call.keywords.get("multiprocessing_context")
    loader = Loader(call, count, call.given("multiprocessing_context") if context else None)
    loader.mark = run.mark(call.node)
    return loader


def start(run: Run, loader: Loader, node: ast.expr) -> None:
    workers = describe(run, "DataLoader", loader.context, loader)
    run.aside(lambda: note_start(run, node, workers), Reach.POSSIBLE if loader.is_inferred else Reach.CERTAIN)
    _serve(run, loader)


def let_go(run: Run, values: Iterable[Value]) -> None:
    """Loaders pass to code that cannot be seen. When they start is not known, but what they carry is."""
    for loader in _loaders_in(values):
        _serve(run, loader)


def after_imported_call(run: Run, name: str, call: Call, result: Value) -> None:
    """The project's other module has been followed, but may have hidden the loop from the analysis."""
    _receive(run, name, call)
    if passed := call.keyword_nodes.get("num_workers"):
        for loader in _loaders_in([result]):
            if not run.source.owns(loader.call.node) and loader.count is call.keywords["num_workers"]:
                loader.call.keyword_nodes["num_workers"] = passed


def keeps_arguments(name: str) -> bool:
    return name.startswith(_KEEPERS) and name.rpartition(".")[2][:1].isupper()


def transforms(call: Call) -> list[Value]:
    """Any dataset keeps what it is given as a transform."""
    return [value for keyword, value in call.keywords.items() if keyword.endswith(("transform", "transforms"))]


def call_foreign(run: Run, name: str, call: Call) -> Value:
    if keeps_arguments(name):
        return _keeper(name, call)
    short = name.rpartition(".")[2]
    if short in _PREPARES and call.args:
        return _prepare(call)
    if call.keywords and (loader := _from_factory(run, short, call)):
        return loader
    _receive(run, short, call)
    made = Instance(name, held=transforms(call) if call.keywords and short[:1].isupper() else ())
    if short in cuda.MODEL_LOADERS:
        return cuda.load_pretrained(run, call, made)
    if short.endswith("Trainer"):
        made.attributes[_ARGUMENTS] = Items(call.values())
    elif short.endswith("TrainingArguments"):
        count = call.get("dataloader_num_workers") or UNKNOWN
        made.attributes[_ARGUMENTS] = Loader(Call(call.node, []), count, None) if at_least(count, 1) else UNKNOWN
    return made


def call_foreign_method(run: Run, receiver: Value, name: str, call: Call) -> Value:
    if name in _PREPARES and call.args:
        return _prepare(call)
    if isinstance(receiver, Loader) and name == "__iter__":
        start(run, receiver, call.node)
    if isinstance(receiver, Instance) and name == "__call__" and call.args:
        return _transform(run, receiver, call.args[0], call.node)
    if isinstance(receiver, Instance) and receiver.maker.endswith("Trainer"):
        _train(run, receiver, name, call)
    if isinstance(receiver, Instance) and receiver.maker.startswith("ultralytics.") and name == "train":
        _train_yolo(run, call)
    if isinstance(receiver, Instance) and receiver.maker.startswith("optuna.") and name == "optimize":
        run.invoke(call.get("func", 0) or UNKNOWN, Call(call.node, [UNKNOWN]))
    _receive(run, name, call)
    return unknown(receiver.flags)


def _from_factory(run: Run, name: str, call: Call) -> Loader | None:
    """In a file that uses torch, `get_loader(..., num_workers=4)` from another module makes a DataLoader."""
    count = call.keywords.get("num_workers")
    if count is None or not at_least(count, 1) or not _FACTORY.fullmatch(name):
        return None
    if not any(entry.module == "torch" for entry in run.analysis.imports):
        return None
    # Its other arguments need not mean what they mean to DataLoader.
    known = Call(call.node, [], {"num_workers": count})
    known.keyword_nodes = call.keyword_nodes
    return Loader(known, count, None, is_inferred=True)


def _keeper(name: str, call: Call) -> Value:
    # ImageFolder uses its filter once, and keeps all the rest.
    used_once = call.keywords.get("is_valid_file")
    keeper = Instance(name, held=(value for value in call.values() if value is not used_once))
    if name.startswith("torchvision.datasets.") and (transform := call.keywords.get("transform")):
        keeper.attributes[_TRANSFORM] = transform
    return keeper


def _transform(run: Run, transform: Instance, sample: Value, node: ast.expr) -> Value:
    """Follow torchvision's Compose and Lambda into the file's own code."""
    inner = transform.held[0] if transform.held and transform.maker.startswith("torchvision.transforms.") else None
    if inner is not None and transform.maker.endswith(".Lambda"):
        return run.invoke(inner, Call(node, [sample]))
    if not isinstance(inner, Items) or not transform.maker.endswith(".Compose"):
        return UNKNOWN
    for step in inner.items:
        sample = run.invoke(step, Call(node, [sample]))
    return sample


def _prepare(call: Call) -> Value:
    """Accelerate and Fabric give back a wrapper of each argument, with the same workers."""
    prepared: list[Value] = [value if isinstance(value, Loader) else UNKNOWN for value in call.args]
    return prepared[0] if len(prepared) == 1 else Items(prepared)


def _receive(run: Run, name: str, call: Call) -> None:
    for loader in _loaders_in(call.values()):
        if _ITERATES.search(name):
            _start_in_foreign_code(run, loader, call.node)
        else:
            _serve(run, loader)


def _start_in_foreign_code(run: Run, loader: Loader, node: ast.expr) -> None:
    _serve(run, loader)
    run.aside(lambda: start(run, loader, node), Reach.POSSIBLE)


def _train(run: Run, trainer: Instance, name: str, call: Call) -> None:
    """A trainer iterates the loaders that it was built with, or that a Lightning module makes for it."""
    if not _ITERATES.search(name):
        return
    given = trainer.attributes.get(_ARGUMENTS)
    sources: list[Value] = list(given.items) if isinstance(given, Items) else []
    sources += [source.attributes.get(_ARGUMENTS, UNKNOWN) for source in sources if isinstance(source, Instance)]
    factory = f"{_LIGHTNING_LOADERS.get(name)}_dataloader"
    for module in call.values():
        if isinstance(module, Instance) and module.cls and module.cls.member(factory):
            run.invoke_method(module, "setup", Call(call.node, [UNKNOWN]))
            sources.append(run.invoke_method(module, factory, Call(call.node, [])))
    for loader in _loaders_in(sources):
        _start_in_foreign_code(run, loader, call.node)


def _train_yolo(run: Run, call: Call) -> None:
    """Ultralytics loads with workers unless it is told otherwise, or trains without a GPU."""
    count, device = call.get("workers") or SEVERAL, call.given("device")
    uses_gpu = run.target.cuda_available and (device is None or cuda.is_gpu(device) or string_of(device) == "0")
    if uses_gpu and at_least(count, 1) and call.get("cfg") is None and call.get("resume") is None:
        start(run, Loader(Call(call.node, []), count, None, is_inferred=True), call.node)


def _loaders_in(values: Iterable[Value]) -> list[Loader]:
    found = []
    for value in values:
        if isinstance(value, Loader):
            found.append(value)
        elif isinstance(value, (Items, Table)):
            inner = value.items if isinstance(value, Items) else [*value.entries.values(), value.rest]
            found += [item for item in inner if isinstance(item, Loader)]
    return found


def _serve(run: Run, loader: Loader) -> None:
    if loader in run.served or not run.records:
        return
    run.served.add(loader)
    call = loader.call
    dataset = call.args[0] if call.args else call.keywords.get("dataset")
    collate, initialiser = call.given("collate_fn", 6), call.given("worker_init_fn", 10)

    def work() -> Value | None:
        initialise(run, initialiser, Call(call.node, [UNKNOWN]))
        item = _fetch(run, dataset, call.node)
        return run.invoke(collate, Call(call.node, [Items([item], exact=False)])) if collate else item

    workers = describe(run, "DataLoader", loader.context, loader)
    hand_over(run, call.node, workers, [dataset, collate, initialiser], work, parent_cuda=cuda_before_start(run))


def _fetch(run: Run, dataset: Value | None, node: ast.expr, depth: int = 4) -> Value:
    """One item, as a worker gets it."""
    if isinstance(dataset, Items) and depth:
        first = dataset.items[0] if dataset.items else UNKNOWN
        return _fetch(run, first, node, depth - 1) if isinstance(first, Instance) else first
    if not isinstance(dataset, Instance):
        return UNKNOWN
    if dataset.cls and dataset.cls.member("__iter__"):
        return run.iterate(dataset, node)
    if dataset.cls and dataset.cls.member("__getitem__"):
        return run.invoke_method(dataset, "__getitem__", Call(node, [UNKNOWN]))
    if dataset.maker in _WRAPPERS and dataset.held and depth:
        return _fetch(run, dataset.held[0], node, depth - 1)
    if (dataset.maker == f"{_DATA}TensorDataset" or dataset.kind == "tensor") and (place := inspect([dataset]).gpu):
        cuda.note_use(run, place)
        return on_gpu(place)
    if transform := dataset.attributes.get(_TRANSFORM):
        return run.invoke(transform, Call(node, [UNKNOWN]))
    return UNKNOWN


def _random_split(run: Run, call: Call) -> Value:
    return Items([Instance(f"{_DATA}Subset", held=[call.get("dataset", 0) or UNKNOWN])], exact=False)


FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {LOADER: build, f"{_DATA}random_split": _random_split}
