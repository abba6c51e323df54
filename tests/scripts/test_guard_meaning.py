"""Which scripts get a guard, which are left alone, and what the finding then says."""

import json
from pathlib import Path

import pytest

from tests.scripts.support import WINDOWS
from tests.scripts.test_modules import Project
from torchready.model.text import Document
from torchready.session.scripts import ScriptCache

pytestmark = pytest.mark.slow

HEAD = """\
import argparse, glob, json, logging, multiprocessing, os, random, sys, time
from dataclasses import dataclass, field
from pathlib import Path
import cv2, numpy as np, pandas as pd, torch, wandb
from PIL import Image, ImageFile
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from transformers import AutoTokenizer
"""
OPTIONS = """\
parser = argparse.ArgumentParser()
parser.add_argument('--size', type=int, default=64)
parser.add_argument('--lr', type=float, default=0.1)
parser.add_argument('--data', default='data')
parser.add_argument('--out', default='out')
parser.add_argument('--seed', type=int)
args = parser.parse_args()
"""
TRAINING = """\
class Rows(Dataset):
    def __init__(self, rows):
        self.rows = rows
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, i):
        return {item}
class Net(nn.Module):
    def __init__(self, options=None):
        super().__init__()
        self.options = options
        self.layer = nn.Linear(2, 2)
    def forward(self, x):
        return self.layer(x)
loader = DataLoader(Rows([1, 2]), shuffle=True, num_workers=2)
model = Net({options}).cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    model.train()
    for x in loader:
        loss = model(x.cuda()).sum()
        loss.backward()
        optimiser.step()
        print(loss.item())
    optimiser.param_groups[0]['lr'] /= 2
    torch.save(model.state_dict(), f'checkpoints/{{epoch}}.pt')
"""
SEEDER = "def set_seed(seed):\n    random.seed(seed)\n    np.random.seed(seed)\n    torch.manual_seed(seed)\n"
POOL = "with multiprocessing.Pool(2) as pool:\n    out = pool.map({}, [1, 2])\n"


def training(setup: str, item: str) -> str:
    return HEAD + setup + "\n" + TRAINING.format(item=item, options="args" if "args" in setup else "")


def advice(folder: Path, text: str, files: dict[str, str] | None = None) -> str:
    """Empty where the script gets its guard."""
    (folder / ".git").mkdir(exist_ok=True)
    project = Project(folder, text, files or {})
    finding = project.findings()[0]
    automatic = [fix for fix in project.scripts.fixes(finding) if not fix.changes_behaviour]
    assert (finding.rule, bool(automatic)) == ("missing-main-guard", "not safe" not in finding.advice)
    return "" if automatic else finding.advice


@pytest.mark.parametrize(
    ("setup", "item"),
    [
        ("SIZE = 64\nROOT = os.path.join(os.path.dirname(__file__), 'data')", "cv2.imread(f'{ROOT}/{i}')[:SIZE]"),
        (OPTIONS + "print(args)\nos.makedirs(args.out, exist_ok=True)\nwandb.init(config=args)", "i * args.size"),
        (OPTIONS + "args.seed = random.randint(1, 9)\ntorch.manual_seed(args.seed)", "i * args.size"),
        (OPTIONS + "files = sorted(os.listdir(args.data))\nopen(args.out + '/log', 'w')", "Image.open(files[i])"),
        ("device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')\nprint(device)", "(i, device.type)"),
        ("t = transforms.Compose([transforms.RandomCrop(32), transforms.ToTensor()])\nt(Image.open('a'))", "t(i)"),
        ("class CFG:\n    size = 3\n    name = 'a'\nprepare(CFG.name)", "CFG.size"),
        ("CONFIG = {'size': 3, 'layers': [1]}\nprepare(CONFIG['size'])", "CONFIG['size']"),
        ("@dataclass\nclass C:\n    size: int = 3\n    more: list = field(default_factory=list)\nc = C()", "c.size"),
        ("frame = pd.read_csv('train.csv')\nprint(frame.head(), frame.describe())", "frame.iloc[i]"),
        ("text = open('in.txt').read()\nids = {c: n for n, c in enumerate(sorted(list(set(text))))}", "ids[text[i]]"),
        ("files = glob.glob('images/*.png')\nprint(len(files))", "files[i]"),
        ("files = sorted(Path('images').glob('*.png'))", "files[i].name"),
        ("tok = AutoTokenizer.from_pretrained('gpt2')\ntok.pad_token = tok.eos_token\nprint(tok('a'))", "tok(str(i))"),
        (SEEDER + "set_seed(1)\nprint('seeded')\nids = np.random.permutation(9)", "ids[i]"),
        (SEEDER + "set_seed(int(time.time()))", "random.random() + np.random.rand()"),
        ("a, b = train_test_split(list(range(9)), random_state=0)", "a[i]"),
        ("MEAN = torch.tensor([0.5]).view(1, 1)\nshown = MEAN.to('cuda') * 2", "i - MEAN"),
        ("MEAN = np.array([0.5])\nprint(np.clip(MEAN * 2, 0, 1))", "i - MEAN"),
        ("cache = {}", "cache.setdefault(i, i)"),
        ("logging.basicConfig(level=logging.INFO)\nlog = logging.getLogger(__name__)\nlog.info('a')", "log.info(i)"),
        ("ImageFile.LOAD_TRUNCATED_IMAGES = True\ncv2.setNumThreads(0)", "Image.open(i)"),
        ("def load(p):\n    rows = []\n    for line in open(p):\n        rows.append(line)\n    return rows\n"
         "known = load('a.txt')\nprint(load('b.txt'))", "known[i]"),
        ("ids = list(range(9))\nrandom.shuffle(ids)\nkept = DataLoader(ids)", "self.rows[i]"),
    ],
)  # fmt: skip
def test_an_ordinary_script_gets_its_guard(tmp_path: Path, setup: str, item: str) -> None:
    assert advice(tmp_path, training(setup, item)) == ""


@pytest.mark.parametrize(
    ("setup", "item", "reason"),
    [
        ("a, b = train_test_split(list(range(9)))", "a[i]", "without a fixed seed"),
        ("frame = pd.read_csv('a.csv').sample(frac=1)", "frame.iloc[i]", "without a fixed seed"),
        ("ids = np.arange(9)\nnp.random.shuffle(ids[:5])", "ids[i]", "without a fixed seed"),
        ("torch.manual_seed(0)\nids = np.random.permutation(9)", "ids[i]", "without a fixed seed"),
        (OPTIONS + "random.seed(args.seed)\nk = random.random()", "k", "without a fixed seed"),
        (OPTIONS + "if args.seed:\n    torch.manual_seed(args.seed)\nk = torch.rand(1)", "k", "without a fixed seed"),
        ("torch.manual_seed(0)\nprepare()\nk = torch.rand(1)", "k", "not known"),
        (OPTIONS + "args.size = random.randint(1, 9)", "args.size", "without a fixed seed"),
        (OPTIONS + "import other\nother.adjust(args)", "args.size", "`other.adjust`"),
        ("done = os.listdir('checkpoints')", "done[i]", "reads files"),
        ("old = torch.load('checkpoints/0.pt')", "old[i]", "reads files"),
        ("here = os.getcwd()\nos.chdir('data')", "here", "folder"),
        ("name = time.strftime('%H%M%S')", "name", "`time.strftime`"),
        ("count = multiprocessing.Value('i')", "count.value", "`multiprocessing.Value`"),
        ("logging.basicConfig(filename='log')", "logging.info(i)", "opens a file for writing"),
        ("ImageFile.LOAD_TRUNCATED_IMAGES = bool(input())", "i", "`input`"),
        ("k = 1\nif __name__ == '__main__':\n    k = 2", "k", "under the guard"),
        ("k = time.time()\nclass Add:\n    def on(self, x):\n        return x + k\nadd = Add()", "add.on(i)", "`k`"),
        ("k = []\nk += set('ab')", "k", "order of a set"),
        ("k = list({'a': 1}.keys() | {'b': 1}.keys())", "k", "order of a set"),
        ("k = np.load('a.npy')\nnp.save('a', [1])", "k", "reads files"),
        (OPTIONS + "args.__dict__['size'] = time.time()", "args.size", "`time.time`"),
        ("import other\ndone = other.configure(1)", "other.get(i)", "set-up of `other`"),
        ("from functools import cache\n@cache\ndef k():\n    return random.random()\nk()", "k()", "fixed seed"),
        ("w = torch.zeros(1)\ntorch.optim.SGD([w]).step()", "w", "`torch.optim.SGD`"),
    ],
)
def test_a_value_that_could_differ_gets_no_edit(tmp_path: Path, setup: str, item: str, reason: str) -> None:
    assert reason in advice(tmp_path, training(setup, item))


def test_a_seed_is_not_repeated_in_the_workers_of_a_pool(tmp_path: Path) -> None:
    work = "def work(_):\n    return random.random() + {}\n"
    plain = Project(tmp_path, f"{HEAD}random.seed(0)\n{work.format(1)}{POOL.format('work')}", {})
    assert "    random.seed(0)" in next(iter(plain.fixes().values()))
    seeded = f"{HEAD}random.seed(0)\nk = random.random()\n{work.format('k')}{POOL.format('work')}"
    assert "every worker the same random numbers" in advice(tmp_path, seeded)


def test_the_method_of_an_argument_runs_in_the_worker(tmp_path: Path) -> None:
    code = "k = time.time()\nclass Job:\n    def go(self):\n        return k\ndef work(job):\n    return job.go()\n"
    assert "`k`" in advice(tmp_path, f"{HEAD}{code}multiprocessing.Pool().map(work, [Job()])\n")


@pytest.mark.parametrize("call", ["shutil.rmtree('out')", "open('log', 'w')", "os.mkdir('out')", "os.chdir('..')"])
def test_a_module_that_cannot_be_imported_twice(tmp_path: Path, call: str) -> None:
    files = {"setup_run.py": f"import os, shutil\n{call}\n"}
    assert "line 2 of setup_run.py calls" in advice(tmp_path, f"import setup_run\n{HEAD}{POOL.format('abs')}", files)


@pytest.mark.parametrize(("used", "is_safe"), [("self.rows[i]", True), ("layers.Scale()(i)", False)])
def test_an_imported_model_counts_where_workers_run_it(tmp_path: Path, used: str, is_safe: bool) -> None:
    module = "import torch\nK = 1\nclass Scale(torch.nn.Module):\n    def forward(self, x):\n        return x * K\n"
    text = training("import layers\nlayers.K = time.time()\nlayers.Scale()(1)", used)
    assert (advice(tmp_path, text, {"layers.py": module}) == "") == is_safe


def notebook(code: str) -> str:
    return json.dumps({"cells": [{"cell_type": "code", "source": ["%matplotlib inline\n", code]}]})


@pytest.mark.parametrize(
    "files",
    [
        {"tools/report.py": "from app.main import out"},
        {"report.py": "import app.main\nprint(app.main.out)"},
        {"report.py": "from app import (\n    main,\n)\nprint(main.out)"},
        {"app/sub/report.py": "from ..main import out"},
        {"app/report.py": "from . import main as m\nprint(vars(m))"},
        {"app/report.py": "def show():\n    from main import out"},
        {"app/__init__.py": "from .main import *", "report.py": "from app import out"},
        {"app/run.py": "import main"},
        {"app/run.py": "import importlib\nimportlib.import_module('main')"},
        {"app/look.ipynb": notebook("from main import out")},
        {"app/report.py": "from main import out\ndef ("},
        {"app/report.py": "from main import last"},
        {"scratch/mine.py": "from app.main import out", ".gitignore": "scratch"},
    ],
    ids=str,
)
def test_another_file_needs_what_would_move(tmp_path: Path, files: dict[str, str]) -> None:
    (tmp_path / ".git").mkdir()
    (tmp_path / "app").mkdir()
    text = f"{HEAD}{POOL.format('abs')}def last():\n    return out[-1]\n"
    project = Project(tmp_path / "app", text, {f"../{name}": content for name, content in files.items()})
    assert "not safe" in project.findings()[0].advice
    assert project.fixes() == {}


def test_a_module_of_the_same_name_elsewhere_is_another(tmp_path: Path) -> None:
    (tmp_path / ".git").mkdir()
    (tmp_path / "one").mkdir()
    files = {"../two/main.py": "out = 1", "../two/report.py": "from main import out"}
    assert Project(tmp_path / "one", HEAD + POOL.format("abs"), files).fixes()


def test_an_importer_that_is_not_saved_yet(tmp_path: Path) -> None:
    project, path = Project(tmp_path, HEAD + POOL.format("abs"), {}), (tmp_path / "new.py").as_posix()
    scripts = ScriptCache(tmp_path.as_posix(), lambda: {path: [Document(path, "from main import out")]})
    scripts.check(project.document.path, (project.document,), WINDOWS)
    assert "new.py needs `out`" in scripts.results[project.document.path].findings[0].advice
