"""`multiprocessing`, `torch.multiprocessing`, `ProcessPoolExecutor`, and `num_proc` in datasets."""

from functools import partial

from torchready.scripts.events import Reachability, Workers
from torchready.scripts.interpreter.run import AbstractRun, FunctionModel, MethodModel
from torchready.scripts.interpreter.values import (
    NONE,
    PLATFORM_UNKNOWN,
    SEVERAL,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    Const,
    DictValue,
    Instance,
    ListValue,
    at_least,
    is_none,
    string_of,
    truth,
)
from torchready.scripts.library.names import EXECUTOR, POOL, PROCESS
from torchready.scripts.library.workers import (
    CONTEXT,
    START_METHOD,
    cuda_before_start,
    describe_workers,
    note_start,
    note_transfer,
    run_initialiser,
)

_QUEUE = "multiprocessing.Queue"
_MANAGER = "multiprocessing.Manager"
_THREAD = "threading.Thread"
_MAPS = frozenset({"map", "map_async", "imap", "imap_unordered"})
_STARMAPS = frozenset({"starmap", "starmap_async"})
_APPLIES = frozenset({"apply", "apply_async"})
_TAKE_NUM_PROC = frozenset({"map", "filter", "load_dataset", "save_to_disk", "cast", "from_generator"})
# The position of `initializer`, which `initargs` follows.
_INITIALISER_POSITIONS = {POOL: 1, EXECUTOR: 2}
# The parameters of Process and Thread that say what to run, with their positions.
_TARGET_PARAMETERS = (("target", 1), ("args", 3), ("kwargs", 4))


class _Pool(Instance):
    """A Pool or a ProcessPoolExecutor."""

    def __init__(self, run: AbstractRun, maker: str, context: AbstractValue | None, call: AbstractCall) -> None:
        super().__init__(maker)
        self.workers = describe_workers(run, maker.rpartition(".")[2], context)
        position = _INITIALISER_POSITIONS[maker]
        self.initialiser = call.given("initializer", position)
        self.initial_arguments = call.given("initargs", position + 1)
        self.parent_cuda = cuda_before_start(run)
        self.is_started = False


class _Process(Instance):
    """A Process. `instance` is the project's own object, where its class inherits from Process."""

    def __init__(self, call: AbstractCall, context: AbstractValue | None, instance: Instance | None = None) -> None:
        super().__init__(PROCESS)
        self.call = call
        self.context = context
        self.instance = instance


def subclassed_process(instance: Instance, call: AbstractCall) -> AbstractValue:
    return _Process(call, None, instance)


def note_num_proc(run: AbstractRun, name: str, call: AbstractCall) -> None:
    """Record the workers of a call such as `rows.map(..., num_proc=4)`, in a file that imports `datasets`."""
    if name not in _TAKE_NUM_PROC or not at_least(call.keywords.get("num_proc"), SEVERAL.minimum):
        return
    imported = {event.package for event in run.analysis.imports if event.project_module is None}
    if "datasets" not in imported:
        return
    # It uses the `multiprocess` package, which pickles lambdas and has a start method of its own.
    method = None
    if run.context.os == "windows":
        method = "spawn"
    elif run.context.start_method == "fork" and "multiprocess" not in imported and run.statement is not None:
        method = "fork"
    workers = Workers("num_proc", method, is_method_chosen=False)
    note_start(run, call.node, workers)
    if method == "fork" and name in ("map", "filter"):
        task = AbstractCall(call.node, [UNKNOWN])
        task.more_args = task.more_keywords = True
        work = partial(run.invoke, call.required("function", 0), task)
        note_transfer(run, call.node, workers, [], work, parent_cuda=cuda_before_start(run))


def _unpacked_call(
    call: AbstractCall, args: AbstractValue | None, keywords: AbstractValue | None = None
) -> AbstractCall:
    """Return the call `function(*args, **keywords)` that a worker makes."""
    unpacked = AbstractCall(call.node, [])
    if isinstance(args, ListValue) and args.exact:
        unpacked.args += args.items
    else:
        unpacked.more_args = args is not None
    if isinstance(keywords, DictValue):
        unpacked.keywords = dict(keywords.entries)
        unpacked.more_keywords = keywords.rest is not None
    else:
        unpacked.more_keywords = keywords is not None
    return unpacked


def _pool(run: AbstractRun, call: AbstractCall, context: AbstractValue | None = None) -> AbstractValue:
    pool = _Pool(run, POOL, context or call.keywords.get("context"), call)
    _start_pool(run, pool, call)
    return pool


def _executor(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    # Unlike a Pool, it starts its workers with its first task.
    return _Pool(run, EXECUTOR, call.given("mp_context", 1), call)


def _process_map(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    executor = _Pool(run, EXECUTOR, None, AbstractCall(call.node, []))
    return _call_on_pool(run, executor, "map", call)


def _start_pool(run: AbstractRun, pool: _Pool, call: AbstractCall) -> None:
    pool.is_started, pool.parent_cuda = True, cuda_before_start(run)
    note_start(run, call.node, pool.workers)
    if pool.initialiser:
        sent = [pool.initialiser, pool.initial_arguments]
        work = partial(_initialise_worker, run, pool, call)
        note_transfer(run, call.node, pool.workers, sent, work, parent_cuda=pool.parent_cuda)


def _initialise_worker(run: AbstractRun, pool: _Pool, call: AbstractCall) -> None:
    run_initialiser(run, pool.initialiser, _unpacked_call(call, pool.initial_arguments))


def _call_on_pool(run: AbstractRun, pool: Instance, name: str, call: AbstractCall) -> AbstractValue:
    if not isinstance(pool, _Pool):
        return UNKNOWN
    if name == "submit":
        task = AbstractCall(call.node, call.args[1:], call.keywords)
        task.more_args, task.more_keywords = call.more_args, call.more_keywords
        _run_task(run, pool, call, task, task.values())
    elif name in _APPLIES:
        task = _unpacked_call(call, call.given("args", 1), call.given("kwds", 2))
        _run_task(run, pool, call, task, task.values())
    elif name in _MAPS or name in _STARMAPS:
        iterables = call.args[1:] if pool.maker == EXECUTOR else [call.required("iterable", 1)]
        items = [run.iterate(iterable, call.node) for iterable in iterables]
        task = _unpacked_call(call, items[0]) if name in _STARMAPS and items else AbstractCall(call.node, items)
        lists = [iterable for iterable in iterables if isinstance(iterable, ListValue)]
        _run_task(run, pool, call, task, [*items, *lists])
    return UNKNOWN


def _run_task(run: AbstractRun, pool: _Pool, call: AbstractCall, task: AbstractCall, data: list[AbstractValue]) -> None:
    """Send a pool the function of `call` with `data`, and follow `task`, the call that a worker makes."""
    if not pool.is_started:
        _start_pool(run, pool, call)
    function = call.required("func", 0)

    def work() -> AbstractValue:
        _initialise_worker(run, pool, call)
        return run.invoke(function, task)

    note_transfer(run, call.node, pool.workers, [function, *data], work, is_queued=True, parent_cuda=pool.parent_cuda)


def _call_on_process(run: AbstractRun, process: Instance, name: str, call: AbstractCall) -> AbstractValue:
    if not isinstance(process, _Process) or name != "start":
        return UNKNOWN
    constructor, instance = process.call, process.instance
    function, args, keywords = (constructor.given(*parameter) for parameter in _TARGET_PARAMETERS)

    def work() -> None:
        if instance and instance.defines("run"):
            run.invoke_method(instance, "run", AbstractCall(call.node, []))
        elif function:
            run.invoke(function, _unpacked_call(constructor, args, keywords))

    workers = describe_workers(run, "Process", process.context)
    note_start(run, call.node, workers)
    node = constructor.node if instance is None and run.source.owns(constructor.node) else call.node
    note_transfer(run, node, workers, [instance, function, args, keywords], work, parent_cuda=cuda_before_start(run))
    return NONE


def _spawn(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    function, args = call.required("fn", 0), call.given("args", 1)
    workers = describe_workers(run, "mp.spawn", call.keywords.get("start_method", Const("spawn")))

    def work() -> None:
        task = _unpacked_call(call, args)
        # Each worker gets its rank first.
        task.args.insert(0, UNKNOWN)
        run.invoke(function, task)

    note_start(run, call.node, workers)
    note_transfer(run, call.node, workers, [function, args], work, parent_cuda=cuda_before_start(run))
    return UNKNOWN


def _manager(run: AbstractRun, call: AbstractCall, context: AbstractValue | None = None) -> AbstractValue:
    note_start(run, call.node, describe_workers(run, "Manager", context))
    return Instance(_MANAGER)


def _call_on_manager(run: AbstractRun, manager: Instance, name: str, call: AbstractCall) -> AbstractValue:
    return Instance(_QUEUE) if name.endswith("Queue") else UNKNOWN


def _thread(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return Instance(_THREAD, held=[call.get(*parameter) or NONE for parameter in _TARGET_PARAMETERS])


def _call_on_thread(run: AbstractRun, thread: Instance, name: str, call: AbstractCall) -> AbstractValue:
    # A thread runs in the process that starts it, so a worker's import starts it too.
    if name == "start":
        function, args, keywords = thread.held
        task = _unpacked_call(call, None if is_none(args) else args, None if is_none(keywords) else keywords)
        run.run_and_undo(partial(run.invoke, function, task), Reachability.CERTAIN)
    return UNKNOWN


def _call_on_queue(run: AbstractRun, queue: Instance, name: str, call: AbstractCall) -> AbstractValue:
    if name in ("put", "put_nowait", "send") and call.args:
        workers = describe_workers(run, "Queue", None)
        note_transfer(run, call.node, workers, [call.first], lambda: None, is_queued=True)
    return UNKNOWN


def _set_start_method(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    force, method = call.get("force", 1), call.required("method", 0)
    if run.is_recording_at(call.node) and (force is None or truth(force) is False) and not run.is_caught:
        run.analysis.start_method_calls.append(run.site(call.node))
    run.store(run.process, START_METHOD, method if string_of(method) else UNKNOWN)
    return NONE


def _get_context(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    context = Instance(CONTEXT)
    if method := call.given("method", 0):
        context.attributes[START_METHOD] = method
    return context


def _call_on_context(run: AbstractRun, context: Instance, name: str, call: AbstractCall) -> AbstractValue:
    if name == "Pool":
        return _pool(run, call, context)
    if name == "Process":
        return _Process(call, context)
    if name == "Manager":
        return _manager(run, call, context)
    if name == "cpu_count":
        return SEVERAL
    return Instance(_QUEUE) if name.endswith("Queue") else UNKNOWN


FUNCTIONS: dict[str, FunctionModel] = {
    POOL: _pool,
    EXECUTOR: _executor,
    PROCESS: lambda run, call: _Process(call, None),
    CONTEXT: _get_context,
    _MANAGER: _manager,
    _THREAD: _thread,
    "multiprocessing.Pipe": lambda run, call: ListValue([Instance(_QUEUE), Instance(_QUEUE)]),
    "multiprocessing.set_start_method": _set_start_method,
    "multiprocessing.get_start_method": lambda run, call: PLATFORM_UNKNOWN,
    "tqdm.contrib.concurrent.process_map": _process_map,
    **dict.fromkeys(("multiprocessing.spawn", "multiprocessing.start_processes"), _spawn),
    **dict.fromkeys(
        (_QUEUE, "multiprocessing.SimpleQueue", "multiprocessing.JoinableQueue"), lambda run, call: Instance(_QUEUE)
    ),
}
METHODS: dict[str, MethodModel] = {
    POOL: _call_on_pool,
    EXECUTOR: _call_on_pool,
    PROCESS: _call_on_process,
    CONTEXT: _call_on_context,
    _QUEUE: _call_on_queue,
    _MANAGER: _call_on_manager,
    _THREAD: _call_on_thread,
}
