"""What crosses to workers: CUDA memory, things that cannot be pickled, and things that cannot be imported."""

from textwrap import dedent, indent

import pytest

from tests.scripts.support import LINUX, LINUX_314, MACOS, WINDOWS, failing, findings, marked, script, varied

IPC, FORK = "cuda-ipc-windows", "cuda-after-fork"
PICKLE, IMPORT = "unpicklable-worker", "worker-class-not-importable"


def program(top: str, main: str) -> str:
    return script(f"{dedent(top)}\nif __name__ == '__main__':\n{indent(dedent(main), '    ')}\n")


def dataset(item: str, held: str = "None", more: str = "") -> str:
    return (
        f"class Rows(Dataset):\n    def __init__(self, transform=None):\n        self.held = {held}\n"
        f"        self.transform = transform\n    def __getitem__(self, i): return {item}\n    {more}\n"
    )


def load(data: str = "Rows()", extra: str = "") -> str:
    return f"torch.zeros(1).cuda()\nfor batch in DataLoader({data}, num_workers=2, {extra}): pass"


WORK = "def work(*things): return 1\n"
MODEL = "model = torch.nn.Linear(2, 2).cuda()\n"

CUDA_IN_LOADER = {
    "returned": program(dataset("torch.rand(2).cuda()"), load()),
    "returned in a dictionary": program(dataset("{'x': self.held[i].to(f'cuda:{0}')}"), load()),
    "held": program(dataset("self.held[i]", "torch.rand(4, 2, device='cuda')"), load()),
    "tensor dataset": program("", load("TensorDataset(torch.rand(4).to(torch.device('cuda')).float())")),
    "split": program(
        dataset("torch.rand(2).cuda()"), "a, b = torch.utils.data.random_split(Rows(), [1, 1])\n" + load("a")
    ),
    "collated": program("def join(rows): return torch.stack(rows).to('cuda')", load("[]", "collate_fn=join")),
    "iterable": program("class Rows:\n    def __iter__(self):\n        yield torch.rand(2).cuda()", load()),
    "transform": program(
        "from torchvision import datasets, transforms\ndef move(x): return x.cuda()",
        load("datasets.MNIST('.', transform=transforms.Compose([transforms.ToTensor(), transforms.Lambda(move)]))"),
    ),
    "default device": program("torch.set_default_device('cuda')\n" + dataset("torch.rand(2)"), load()),
}
CUDA_TO_PROCESS = {
    "map": program(WORK, MODEL + "mp.Pool().map(work, [model])"),
    "starmap": program(WORK, MODEL + "mp.Pool().starmap(work, [(model, path) for path in paths])"),
    "partial": program(WORK, MODEL + "mp.Pool().imap(functools.partial(work, model), paths)"),
    "repeat": program(
        WORK, MODEL + "import itertools\nProcessPoolExecutor().map(work, paths, itertools.repeat(model))"
    ),
    "initialiser": program(WORK, MODEL + "mp.Pool(2, work, (model,))"),
    "submit": program(WORK, MODEL + "ProcessPoolExecutor().submit(work, model.state_dict())"),
    "process": program(WORK, MODEL + "mp.Process(target=work, args=(model,)).start()"),
    "spawn": program(WORK, MODEL + "torch.multiprocessing.spawn(work, args=(model,))"),
    "queue": program("", "mp.Queue().put(torch.rand(2).cuda())"),
    "queue in a worker": program(
        "def work(out): out.put(torch.rand(2).cuda())", "mp.Process(target=work, args=(mp.Queue(),)).start()"
    ),
    "result": program("def work(i): return torch.rand(2).cuda() * i", "mp.Pool().map(work, [1])"),
    "moved in place": program(WORK, "from nets import Net\nnet = Net()\nnet.to('cuda')\nmp.Pool().apply(work, (net,))"),
    "bound method": program(
        "class Tool:\n    def __init__(self): self.net = build().cuda()\n    def run(self, path): return 1",
        "mp.Pool().map(Tool().run, paths)",
    ),
}
CUDA_STAYS = {
    "moved back": program(WORK, MODEL + "model.cpu()\nmp.Pool().map(work, [model])"),
    "wrapper moved back": program(
        WORK, "net = torch.nn.Sequential(torch.nn.Linear(2, 2).cuda())\nnet.cpu()\nmp.Pool().map(work, [net])"
    ),
    "each moved back": program(
        WORK, "a, b = build().cuda(), build().cuda()\nfor net in (a, b): net.cpu()\nmp.Pool().map(work, [b])"
    ),
    "deleted": program(WORK, "tool = Tool()\ntool.net = build().cuda()\ndel tool.net\nmp.Pool().map(work, [tool])"),
    "device set only in the parent": program(
        "device = 'cpu'\n" + dataset("x.to(device)"), "device = 'cuda'\n" + load()
    ),
    "a copy was moved": program(WORK, "x = torch.rand(2)\ny = x.cuda()\nmp.Pool().map(work, [x])"),
    "unknown device": program(WORK, "model = build().to(choose())\nmp.Pool().map(work, [model])"),
    "maybe moved": program(WORK, "net = build()\nif undecided(): net.cuda()\nmp.Pool().map(work, [net])"),
    "only a number": program(WORK, MODEL + "mp.Pool().map(work, [model(x).sum().item()])"),
    "only the device": program(WORK, "mp.Pool().map(work, [torch.device('cuda')])"),
    "result on the CPU": program("def work(i): return torch.rand(2).cuda().cpu()", "mp.Pool().map(work, [1])"),
    "own state": program(dataset("1", "build().cuda()", "def __getstate__(self): return {}"), load()),
    "no workers": program(dataset("torch.rand(2).cuda()"), "list(DataLoader(Rows()))"),
    "moved in the loop": program(dataset("torch.rand(2)"), "for x in DataLoader(Rows(), num_workers=2): x.cuda()"),
    "thread queue": program("import queue", "queue.Queue().put(torch.rand(2).cuda())"),
}


@pytest.mark.parametrize("text", CUDA_IN_LOADER.values(), ids=CUDA_IN_LOADER)
def test_cuda_in_a_loader_depends_on_the_start_method(text: str) -> None:
    assert failing(text, WINDOWS) == [IPC]
    assert failing(text, LINUX) == [FORK]
    assert failing(text, LINUX_314) == []
    assert failing(text, varied(WINDOWS, gpus=())) == []


@pytest.mark.parametrize("text", CUDA_TO_PROCESS.values(), ids=CUDA_TO_PROCESS)
def test_cuda_sent_between_processes_on_windows(text: str) -> None:
    assert [(finding.rule, finding.severity) for finding in findings(text)] == [(IPC, "warning")]


@pytest.mark.parametrize("text", CUDA_STAYS.values(), ids=CUDA_STAYS)
def test_cuda_that_stays_in_its_process(text: str) -> None:
    assert findings(text) == ()


@pytest.mark.parametrize(
    ("main", "rules"),
    [
        (MODEL + "mp.Pool().map(work, [1])", [FORK]),
        ("torch.cuda.is_available()\nmp.Process(target=work).start()", [FORK]),
        ("mp.Pool().map(work, [1])", []),
        ("pool = mp.Pool()\n" + MODEL + "pool.map(work, [1])", []),
        (MODEL + "mp.get_context('spawn').Pool().map(work, [1])", []),
        (MODEL + "mp.set_start_method('spawn')\nmp.Pool().map(work, [1])", []),
        (MODEL + "mp.set_start_method(choose())\nmp.Pool().map(work, [1])", []),
        ("os.environ['PYTORCH_NVML_BASED_CUDA_CHECK'] = '1'\ntorch.cuda.is_available()\nmp.Pool().map(work, [1])", []),
    ],
)
def test_fork_fails_only_after_the_parent_initialised_cuda(main: str, rules: list[str]) -> None:
    assert failing(program("def work(i=0): return torch.rand(2).cuda().sum().item()", main), LINUX) == rules


def test_a_forked_worker_that_calls_an_inherited_model() -> None:
    text = program("model = build().cuda()\ndef work(x): return float(model(x))", "mp.Pool().map(work, [1])")
    assert failing(text, LINUX) == [FORK]


LAMBDA = "from torchvision import datasets, transforms\nsteps = transforms.Compose([transforms.Lambda(lambda x: x)])\n"
UNPICKLABLE = {
    "collate": program("", load("[]", "collate_fn=lambda rows: rows")),
    "named lambda": program("seed = lambda i: i", load("[]", "worker_init_fn=seed")),
    "transform": program(LAMBDA, load("datasets.MNIST('.', transform=steps)")),
    "own dataset": program(LAMBDA + dataset("1"), load("Rows(steps)")),
    "imported dataset": program(LAMBDA + "from data import Photos", load("Photos(transform=steps)")),
    "default dictionary": program("import collections\n" + dataset("1", "collections.defaultdict(lambda: 0)"), load()),
    "closure": program("def pad(n):\n    def join(rows): return n\n    return join", load("[]", "collate_fn=pad(2)")),
    "local class": program("def make():\n    class Rows(Dataset): pass\n    return Rows()", load("make()")),
    "process": program("", "mp.Process(target=lambda: 1).start()"),
}
PICKLABLE = {
    "function": program(WORK, load("[]", "collate_fn=functools.partial(work, 1)")),
    "no workers": program("", "list(DataLoader([], collate_fn=lambda rows: rows))"),
    "never iterated": program("", "DataLoader([], num_workers=2, collate_fn=lambda rows: rows)"),
    "used once": program(dataset("1", "sorted(rows, key=lambda row: row)"), load()),
    "file filter": program(
        "import torchvision", load("torchvision.datasets.ImageFolder('.', is_valid_file=lambda p: 1)")
    ),
    "sampler stays behind": program("", load("[]", "sampler=Sampler(lambda: 1)")),
    "maybe added": program(
        dataset("1"), "steps = []\nif undecided(): steps.append(lambda x: x)\n" + load("Rows(steps)")
    ),
    "dill": program("import datasets", "datasets.load_dataset('x').map(lambda row: row, num_proc=2)"),
    "for another platform": program(
        "def fast(): mp.Pool().map(lambda x: x, [])", "if os.name == 'posix' and 0: fast()"
    ),
}


@pytest.mark.parametrize("text", UNPICKLABLE.values(), ids=UNPICKLABLE)
def test_unpicklable_except_under_fork(text: str) -> None:
    assert [failing(text, target) for target in (WINDOWS, MACOS, LINUX_314, LINUX)] == [[PICKLE]] * 3 + [[]]


@pytest.mark.parametrize("text", PICKLABLE.values(), ids=PICKLABLE)
def test_picklable(text: str) -> None:
    assert findings(text) == ()


def test_a_pools_function_is_pickled_under_fork_too() -> None:
    text = program("", "mp.Pool().map(lambda x: x, [1])")
    [finding] = findings(text, LINUX)
    assert (finding.rule, marked(text, finding)) == (PICKLE, "lambda x: x")


def test_a_factory_that_other_modules_call_is_judged_only_where_the_method_is_fixed() -> None:
    text = script("def make(data):\n    return DataLoader(data, num_workers=2, collate_fn=lambda rows: rows)")
    assert (failing(text, WINDOWS), failing(text, MACOS)) == ([PICKLE], [])


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (program("", dataset("1") + load()), "class Rows(Dataset):"),
        (program("", WORK + "mp.Pool().map(work, [1])"), WORK.strip()),
        (program(dataset("helper(i)"), "def helper(i): return i\n" + load()), "helper"),
        (program(dataset("i * scale"), "scale = 2\n" + load()), "scale"),
    ],
)
def test_needed_but_defined_under_the_guard(text: str, place: str) -> None:
    [finding] = findings(text)
    assert (finding.rule, marked(text, finding)) == (IMPORT, place)
    assert findings(text, LINUX) == ()


@pytest.mark.parametrize(
    "text",
    [
        program(
            "def start():\n    global n\n    n = 1\ndef work(i): return n", "n = 2\nmp.Pool(2, start).map(work, [1])"
        ),
        program("start = choose()[0]\ndef work(i): return n", "n = 2\nmp.Pool(2, start).map(work, [1])"),
        program("scale = 1\n" + dataset("i * scale"), "scale = 2\n" + load()),
        program(dataset("i * scale"), "scale = 2\n" + load()) + "else:\n    scale = 2\n",
        program(dataset("1", "table"), "table = [1]\n" + load()),
        program("from settings import *\n" + dataset("i * scale"), "scale = 2\n" + load()),
        program(dataset("scale if undecided() else 1"), "scale = 2\n" + load()),
        program("", "class Net(torch.nn.Module): pass\nNet()\n" + load("[]")),
    ],
)
def test_names_that_a_worker_has_or_may_not_need(text: str) -> None:
    assert findings(text) == ()
