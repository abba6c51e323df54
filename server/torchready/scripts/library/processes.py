"""`multiprocessing`, `torch.multiprocessing`, `ProcessPoolExecutor`, and `num_proc` in datasets."""

from collections.abc import Callable
from functools import partial

from torchready.scripts.events import Reach, Workers
from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    NONE,
    PLATFORM_UNKNOWN,
    SEVERAL,
    UNKNOWN,
    Call,
    Const,
    Instance,
    Items,
    Table,
    Value,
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
    describe,
    hand_over,
    initialise,
    note_start,
)

_QUEUE = "multiprocessing.Queue"
_MANAGER = "multiprocessing.Manager"
_THREAD = "threading.Thread"
_MAPS = frozenset({"map", "map_async", "imap", "imap_unordered"})
_STARMAPS = frozenset({"starmap", "starmap_async"})
_APPLIES = frozenset({"apply", "apply_async"})
_TAKE_NUM_PROC = frozenset({"map", "filter", "load_dataset", "save_to_disk", "cast", "from_generator"})


class _Pool(Instance):
    """A Pool or a ProcessPoolExecutor."""

    def __init__(self, run: Run, maker: str, context: Value | None, call: Call, first_position: int) -> None:
        super().__init__(maker)
        self.workers = describe(run, maker.rpartition(".")[2], context)
        self.initialiser = call.given("initializer", first_position)
        self.initial_arguments = call.given("initargs", first_position + 1)
        self.parent_cuda = cuda_before_start(run)
        self.started = False


class _Process(Instance):
    def __init__(self, call: Call, context: Value | None, instance: Instance | None = None) -> None:
        super().__init__(PROCESS)
        self.call = call
        self.context = context
        self.instance = instance


def subclassed_process(instance: Instance, call: Call) -> Value:
    return _Process(call, None, instance)


def watch_datasets_call(run: Run, name: str, call: Call) -> None:
    if name not in _TAKE_NUM_PROC or not at_least(call.keywords.get("num_proc"), 2):
        return
    imported = {entry.module for entry in run.analysis.imports if entry.own is None}
    if "datasets" not in imported:
        return
    # It uses the `multiprocess` package, which pickles lambdas and has a start method of its own.
    forks = run.target.start_method == "fork" and "multiprocess" not in imported and run.statement is not None
    workers = Workers("num_proc", "spawn" if run.target.os == "windows" else "fork" if forks else None, False)
    note_start(run, call.node, workers)
    if forks and name in ("map", "filter"):
        task = Call(call.node, [UNKNOWN])
        task.more_args = task.more_keywords = True
        work = partial(run.invoke, call.get("function", 0) or UNKNOWN, task)
        hand_over(run, call.node, workers, [], work, parent_cuda=cuda_before_start(run))


def _spread(call: Call, args: Value | None, keywords: Value | None = None, first: Value | None = None) -> Call:
    """The call that a worker makes with a tuple and a dictionary of arguments."""
    spread = Call(call.node, [] if first is None else [first])
    if isinstance(args, Items) and args.exact:
        spread.args += args.items
    else:
        spread.more_args = args is not None
    if isinstance(keywords, Table):
        spread.keywords = dict(keywords.entries)
    spread.more_keywords = keywords is not None and (not isinstance(keywords, Table) or keywords.rest is not None)
    return spread


def _initialise(run: Run, pool: _Pool, call: Call) -> None:
    initialise(run, pool.initialiser, _spread(call, pool.initial_arguments))


def _start_pool(run: Run, pool: _Pool, call: Call) -> _Pool:
    pool.started, pool.parent_cuda = True, cuda_before_start(run)
    note_start(run, call.node, pool.workers)
    if pool.initialiser:
        sent = [pool.initialiser, pool.initial_arguments]
        work = partial(_initialise, run, pool, call)
        hand_over(run, call.node, pool.workers, sent, work, parent_cuda=pool.parent_cuda)
    return pool


def _pool(run: Run, call: Call, context: Value | None = None) -> Value:
    pool = _Pool(run, POOL, context or call.keywords.get("context"), call, 1)
    return _start_pool(run, pool, call)


def _executor(run: Run, call: Call) -> Value:
    return _Pool(run, EXECUTOR, call.given("mp_context", 1), call, 2)


def _task(run: Run, pool: _Pool, name: str, call: Call) -> tuple[Call, list[Value]] | None:
    """The call that a worker will make, and all that is sent for it."""
    if name == "submit":
        task = Call(call.node, call.args[1:], call.keywords)
        task.more_args, task.more_keywords = call.more_args, call.more_keywords
        return task, task.values()
    if name in _APPLIES:
        task = _spread(call, call.given("args", 1), call.given("kwds", 2))
        return task, task.values()
    if name not in _MAPS and name not in _STARMAPS:
        return None
    iterables = call.args[1:] if pool.maker == EXECUTOR else [call.get("iterable", 1) or UNKNOWN]
    items = [run.iterate(iterable, call.node) for iterable in iterables]
    task = _spread(call, items[0]) if name in _STARMAPS and items else Call(call.node, items)
    return task, [*items, *(iterable for iterable in iterables if isinstance(iterable, Items))]


def _call_on_pool(run: Run, pool: Instance, name: str, call: Call) -> Value:
    if not isinstance(pool, _Pool) or (found := _task(run, pool, name, call)) is None:
        return UNKNOWN
    if not pool.started:
        _start_pool(run, pool, call)
    (task, sent), function = found, call.get("func", 0) or UNKNOWN

    def work() -> Value:
        _initialise(run, pool, call)
        return run.invoke(function, task)

    hand_over(run, call.node, pool.workers, [function, *sent], work, queued=True, parent_cuda=pool.parent_cuda)
    return UNKNOWN


def _process_map(run: Run, call: Call) -> Value:
    return _call_on_pool(run, _Pool(run, EXECUTOR, None, Call(call.node, []), 2), "map", call)


def _call_on_process(run: Run, process: Instance, name: str, call: Call) -> Value:
    if not isinstance(process, _Process) or name != "start":
        return UNKNOWN
    made, instance = process.call, process.instance
    function, args, keywords = made.given("target", 1), made.given("args", 3), made.given("kwargs", 4)

    def work() -> None:
        if instance and instance.cls and instance.cls.member("run"):
            run.invoke_method(instance, "run", Call(call.node, []))
        elif function:
            run.invoke(function, _spread(made, args, keywords))

    workers = describe(run, "Process", process.context)
    note_start(run, call.node, workers)
    place = call.node if instance or not run.source.owns(made.node) else made.node
    sent = [instance, function, args, keywords]
    hand_over(run, place, workers, sent, work, parent_cuda=cuda_before_start(run))
    return NONE


def _spawn(run: Run, call: Call) -> Value:
    function, args = call.get("fn", 0) or UNKNOWN, call.given("args", 1)
    workers = describe(run, "mp.spawn", call.keywords.get("start_method") or Const("spawn"))

    def work() -> None:
        run.invoke(function, _spread(call, args, first=UNKNOWN))

    note_start(run, call.node, workers)
    hand_over(run, call.node, workers, [function, args], work, parent_cuda=cuda_before_start(run))
    return UNKNOWN


def _manager(run: Run, call: Call, context: Value | None = None) -> Value:
    note_start(run, call.node, describe(run, "Manager", context))
    return Instance(_MANAGER)


def _call_on_thread(run: Run, thread: Instance, name: str, call: Call) -> Value:
    """A thread runs in the process that starts it, so a worker's import starts it too."""
    if name == "start":
        function, args, keywords = thread.held
        task = _spread(call, None if is_none(args) else args, None if is_none(keywords) else keywords)
        run.aside(partial(run.invoke, function, task), Reach.CERTAIN)
    return UNKNOWN


def _thread(run: Run, call: Call) -> Value:
    return Instance(_THREAD, held=[call.get(*place) or NONE for place in (("target", 1), ("args", 3), ("kwargs", 4))])


def _call_on_queue(run: Run, queue: Instance, name: str, call: Call) -> Value:
    if name in ("put", "put_nowait", "send") and call.args:
        hand_over(run, call.node, describe(run, "Queue", None), call.args[:1], lambda: None, queued=True)
    return UNKNOWN


def _set_start_method(run: Run, call: Call) -> Value:
    force = call.get("force", 1)
    if run.records_own(call.node) and (force is None or truth(force) is False) and not run.caught:
        run.analysis.start_method_calls.append(run.site(call.node))
    method = call.get("method", 0)
    run.store(run.process, START_METHOD, method if method and string_of(method) else UNKNOWN)
    return NONE


def _get_context(run: Run, call: Call) -> Value:
    context = Instance(CONTEXT)
    if method := call.given("method", 0):
        context.attributes[START_METHOD] = method
    return context


def _call_on_context(run: Run, context: Instance, name: str, call: Call) -> Value:
    if name == "Pool":
        return _pool(run, call, context)
    if name == "Process":
        return _Process(call, context)
    if name == "Manager":
        return _manager(run, call, context)
    if name == "cpu_count":
        return SEVERAL
    return Instance(_QUEUE) if name.endswith("Queue") else UNKNOWN


FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {
    POOL: _pool,
    EXECUTOR: _executor,
    PROCESS: lambda run, call: _Process(call, None),
    CONTEXT: _get_context,
    _MANAGER: _manager,
    _THREAD: _thread,
    "multiprocessing.Pipe": lambda run, call: Items([Instance(_QUEUE), Instance(_QUEUE)]),
    "multiprocessing.set_start_method": _set_start_method,
    "multiprocessing.get_start_method": lambda run, call: PLATFORM_UNKNOWN,
    "tqdm.contrib.concurrent.process_map": _process_map,
    **dict.fromkeys(("multiprocessing.spawn", "multiprocessing.start_processes"), _spawn),
    **dict.fromkeys(
        (_QUEUE, "multiprocessing.SimpleQueue", "multiprocessing.JoinableQueue"), lambda run, call: Instance(_QUEUE)
    ),
}
METHODS: dict[str, Callable[[Run, Instance, str, Call], Value]] = {
    POOL: _call_on_pool,
    EXECUTOR: _call_on_pool,
    PROCESS: _call_on_process,
    CONTEXT: _call_on_context,
    _QUEUE: _call_on_queue,
    _MANAGER: lambda run, manager, name, call: Instance(_QUEUE) if name.endswith("Queue") else UNKNOWN,
    _THREAD: _call_on_thread,
}
