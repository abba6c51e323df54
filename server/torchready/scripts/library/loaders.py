"""DataLoader, the datasets and transforms that it carries, and the trainers that iterate it."""

import ast
import re
from collections.abc import Iterable

from torchready.scripts.events import Reachability
from torchready.scripts.interpreter.pickling import pickled_contents
from torchready.scripts.interpreter.run import AbstractRun, FunctionModel
from torchready.scripts.interpreter.values import (
    SEVERAL,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    DictValue,
    Instance,
    ListValue,
    LoaderValue,
    at_least,
    on_gpu,
    string_of,
    unknown,
)
from torchready.scripts.library import cuda
from torchready.scripts.library.names import LOADER
from torchready.scripts.library.workers import (
    cuda_before_start,
    describe_workers,
    note_start,
    note_transfer,
    run_initialiser,
)

# Positions among DataLoader's parameters.
NUM_WORKERS_POSITION = 5
_COLLATE_POSITION = 6
_INITIALISER_POSITION = 10

_DATA = "torch.utils.data."
_KEEP_ARGUMENTS = (_DATA, "torchvision.transforms.", "torchvision.datasets.", "albumentations.", "monai.transforms.")
_DATASET_WRAPPERS = (f"{_DATA}Subset", f"{_DATA}ConcatDataset", f"{_DATA}ChainDataset")
_MAX_WRAPPERS = 4
_TRANSFORM = "<transform>"
_ARGUMENTS = "<arguments>"
_PREPARE_NAMES = frozenset({"prepare", "prepare_data_loader", "setup_dataloaders"})
_LIGHTNING_STAGES = {"fit": "train", "validate": "val", "test": "test", "predict": "predict"}
_FACTORY = re.compile(r"(?:get|create|build|make)_\w*loader")
# A library's function with such a name iterates the loader that it is given.
_ITERATES = re.compile(r"(?:^|_)(?:fit|train|eval|evaluate|test|validate|predict)(?:$|_(?:one|epoch|model|loop|fn))")


def make_loader(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    """Model `DataLoader(...)`. One that is not known to have workers is of no interest."""
    count = call.required("num_workers", NUM_WORKERS_POSITION)
    if not at_least(count, 1):
        return UNKNOWN
    context = call.given("multiprocessing_context") if "multiprocessing_context" in call.keywords else None
    loader = LoaderValue(call, count, context)
    loader.script_node = run.script_node(call.node)
    return loader


def start(run: AbstractRun, loader: LoaderValue, node: ast.expr) -> None:
    """Start a loader's workers, as iterating it does."""
    workers = describe_workers(run, "DataLoader", loader.context, loader)
    reachability = Reachability.POSSIBLE if loader.is_inferred else Reachability.CERTAIN
    run.run_and_undo(lambda: note_start(run, node, workers), reachability)
    _follow_workers(run, loader)


def note_escape(run: AbstractRun, value: AbstractValue) -> None:
    """Note that a value passes to code that cannot be seen. What its loaders carry is known, but not their start."""
    for loader in _loaders_in([value]):
        _follow_workers(run, loader)


def after_imported_call(run: AbstractRun, name: str, call: AbstractCall, result: AbstractValue) -> None:
    """Finish a call into another module of the project, which may have hidden its loop from the interpreter."""
    _pass_loaders(run, name, call)
    count_node = call.keyword_nodes.get("num_workers")
    if count_node is None:
        return
    # A fix edits only the script, so have it edit the count that the script passes.
    for loader in _loaders_in([result]):
        if not run.source.owns(loader.call.node) and loader.count is call.keywords["num_workers"]:
            loader.call.keyword_nodes["num_workers"] = count_node


def keeps_arguments(name: str) -> bool:
    """Tell whether a dotted name is that of a dataset's or a transform's class, which keeps what it is given."""
    return name.startswith(_KEEP_ARGUMENTS) and name.rpartition(".")[2][:1].isupper()


def transforms(call: AbstractCall) -> list[AbstractValue]:
    """Return the arguments that are passed as transforms, which any dataset keeps."""
    return [value for keyword, value in call.keywords.items() if keyword.endswith(("transform", "transforms"))]


def call_foreign(run: AbstractRun, name: str, call: AbstractCall) -> AbstractValue:
    """Model a call of a library's function that has no model of its own, going by its name."""
    if keeps_arguments(name):
        return _dataset_or_transform(name, call)
    short_name = name.rpartition(".")[2]
    if short_name in _PREPARE_NAMES and call.args:
        return _prepare(call)
    if loader := _from_factory(run, short_name, call):
        return loader
    _pass_loaders(run, short_name, call)
    result = Instance(name)
    if call.keywords and short_name[:1].isupper():
        result.held = transforms(call)
    if short_name in cuda.MODEL_LOADERS:
        return cuda.load_pretrained(run, call, result)
    if short_name.endswith("Trainer"):
        result.attributes[_ARGUMENTS] = ListValue(call.values())
    elif short_name.endswith("TrainingArguments"):
        count = call.required("dataloader_num_workers")
        loader = LoaderValue(AbstractCall(call.node, []), count, None)
        result.attributes[_ARGUMENTS] = loader if at_least(count, 1) else UNKNOWN
    return result


def call_foreign_method(run: AbstractRun, receiver: AbstractValue, name: str, call: AbstractCall) -> AbstractValue:
    """Model a call of a method that has no model of its own, going by its name."""
    if name in _PREPARE_NAMES and call.args:
        return _prepare(call)
    if isinstance(receiver, LoaderValue) and name == "__iter__":
        start(run, receiver, call.node)
    if isinstance(receiver, Instance):
        if name == "__call__" and call.args:
            return _apply_transform(run, receiver, call.args[0], call.node)
        if receiver.maker.endswith("Trainer") and _ITERATES.search(name):
            _run_trainer(run, receiver, name, call)
        if receiver.maker.startswith("ultralytics.") and name == "train":
            _train_yolo(run, call)
        if receiver.maker.startswith("optuna.") and name == "optimize":
            run.invoke(call.required("func", 0), AbstractCall(call.node, [UNKNOWN]))
    _pass_loaders(run, name, call)
    return unknown(receiver.flags)


def _from_factory(run: AbstractRun, name: str, call: AbstractCall) -> LoaderValue | None:
    """Infer a DataLoader from a call such as `get_loader(..., num_workers=4)`, in a file that imports torch."""
    count = call.keywords.get("num_workers")
    if count is None or not at_least(count, 1) or not _FACTORY.fullmatch(name):
        return None
    if not any(event.package == "torch" for event in run.analysis.imports):
        return None
    # Its other arguments need not mean what they mean to DataLoader.
    count_only = AbstractCall(call.node, [], {"num_workers": count})
    count_only.keyword_nodes = call.keyword_nodes
    return LoaderValue(count_only, count, None, is_inferred=True)


def _dataset_or_transform(name: str, call: AbstractCall) -> AbstractValue:
    # ImageFolder uses its filter once, and keeps all the rest.
    used_once = call.keywords.get("is_valid_file")
    result = Instance(name, held=(value for value in call.values() if value is not used_once))
    if name.startswith("torchvision.datasets.") and "transform" in call.keywords:
        result.attributes[_TRANSFORM] = call.keywords["transform"]
    return result


def _apply_transform(run: AbstractRun, transform: Instance, sample: AbstractValue, node: ast.expr) -> AbstractValue:
    """Follow torchvision's Compose and Lambda into the project's own code."""
    if not transform.held or not transform.maker.startswith("torchvision.transforms."):
        return UNKNOWN
    wrapped = transform.held[0]
    if transform.maker.endswith(".Lambda"):
        return run.invoke(wrapped, AbstractCall(node, [sample]))
    if not isinstance(wrapped, ListValue) or not transform.maker.endswith(".Compose"):
        return UNKNOWN
    for step in wrapped.items:
        sample = run.invoke(step, AbstractCall(node, [sample]))
    return sample


def _prepare(call: AbstractCall) -> AbstractValue:
    """Model Accelerate's and Fabric's set-up, which returns a wrapper of each argument with the same workers."""
    prepared: list[AbstractValue] = [value if isinstance(value, LoaderValue) else UNKNOWN for value in call.args]
    return prepared[0] if len(prepared) == 1 else ListValue(prepared)


def _pass_loaders(run: AbstractRun, callee: str, call: AbstractCall) -> None:
    """Note the loaders that are passed to code which is not followed."""
    for loader in _loaders_in(call.values()):
        if _ITERATES.search(callee):
            _start_in_foreign_code(run, loader, call.node)
        else:
            _follow_workers(run, loader)


def _start_in_foreign_code(run: AbstractRun, loader: LoaderValue, node: ast.expr) -> None:
    _follow_workers(run, loader)
    run.run_and_undo(lambda: start(run, loader, node), Reachability.POSSIBLE)


def _run_trainer(run: AbstractRun, trainer: Instance, method: str, call: AbstractCall) -> None:
    """Start the loaders that a trainer was built with, or that a Lightning module makes for it."""
    arguments = trainer.attributes.get(_ARGUMENTS)
    sources = list(arguments.items) if isinstance(arguments, ListValue) else []
    sources += [source.attributes.get(_ARGUMENTS, UNKNOWN) for source in sources if isinstance(source, Instance)]
    factory = f"{_LIGHTNING_STAGES.get(method)}_dataloader"
    for module in call.values():
        if isinstance(module, Instance) and module.defines(factory):
            run.invoke_method(module, "setup", AbstractCall(call.node, [UNKNOWN]))
            sources.append(run.invoke_method(module, factory, AbstractCall(call.node, [])))
    for loader in _loaders_in(sources):
        _start_in_foreign_code(run, loader, call.node)


def _train_yolo(run: AbstractRun, call: AbstractCall) -> None:
    """Model Ultralytics' `train`, which loads with workers unless it is told otherwise or has no GPU."""
    count, device = call.get("workers") or SEVERAL, call.given("device")
    uses_gpu = run.context.cuda_available and (device is None or cuda.is_gpu(device) or string_of(device) == "0")
    if uses_gpu and at_least(count, 1) and call.get("cfg") is None and call.get("resume") is None:
        start(run, LoaderValue(AbstractCall(call.node, []), count, None, is_inferred=True), call.node)


def _loaders_in(values: Iterable[AbstractValue]) -> list[LoaderValue]:
    """Return the loaders among these values, and directly inside their lists and dictionaries."""
    loaders = []
    for value in values:
        if isinstance(value, LoaderValue):
            loaders.append(value)
        elif isinstance(value, (ListValue, DictValue)):
            items = value.items if isinstance(value, ListValue) else value.values()
            loaders += [item for item in items if isinstance(item, LoaderValue)]
    return loaders


def _follow_workers(run: AbstractRun, loader: LoaderValue) -> None:
    """Record, once for each loader, what it sends to its workers and what they do with it."""
    if loader in run.followed_loaders or not run.is_recording:
        return
    run.followed_loaders.add(loader)
    call = loader.call
    dataset = call.args[0] if call.args else call.keywords.get("dataset")
    collate = call.given("collate_fn", _COLLATE_POSITION)
    initialiser = call.given("worker_init_fn", _INITIALISER_POSITION)

    def load_batch() -> AbstractValue:
        run_initialiser(run, initialiser, AbstractCall(call.node, [UNKNOWN]))
        item = _fetch_item(run, dataset, call.node)
        if collate is None:
            return item
        return run.invoke(collate, AbstractCall(call.node, [ListValue([item], exact=False)]))

    workers = describe_workers(run, "DataLoader", loader.context, loader)
    sent = [dataset, collate, initialiser]
    note_transfer(run, call.node, workers, sent, load_batch, parent_cuda=cuda_before_start(run))


def _fetch_item(
    run: AbstractRun, dataset: AbstractValue | None, node: ast.expr, depth: int = _MAX_WRAPPERS
) -> AbstractValue:
    """Return one item of a dataset, as a worker gets it."""
    if isinstance(dataset, ListValue) and depth:
        first = dataset.items[0] if dataset.items else UNKNOWN
        return _fetch_item(run, first, node, depth - 1) if isinstance(first, Instance) else first
    if not isinstance(dataset, Instance):
        return UNKNOWN
    if dataset.defines("__iter__"):
        return run.iterate(dataset, node)
    if dataset.defines("__getitem__"):
        return run.invoke_method(dataset, "__getitem__", AbstractCall(node, [UNKNOWN]))
    if dataset.maker in _DATASET_WRAPPERS and dataset.held and depth:
        return _fetch_item(run, dataset.held[0], node, depth - 1)
    holds_tensors = dataset.maker == f"{_DATA}TensorDataset" or dataset.kind == "tensor"
    if holds_tensors and (gpu_node := pickled_contents([dataset]).gpu):
        cuda.note_use(run, gpu_node)
        return on_gpu(gpu_node)
    if transform := dataset.attributes.get(_TRANSFORM):
        return run.invoke(transform, AbstractCall(node, [UNKNOWN]))
    return UNKNOWN


def _random_split(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return ListValue([Instance(f"{_DATA}Subset", held=[call.required("dataset", 0)])], exact=False)


FUNCTIONS: dict[str, FunctionModel] = {LOADER: make_loader, f"{_DATA}random_split": _random_split}
