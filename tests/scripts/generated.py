"""Seeded projects for the guard fix: an unguarded script with effects and randomness, a helper module, importers.

A script prints whether each worker saw what the parent had when it started that worker. That holds under fork even
for a random value, so the output of two runs can be compared.
"""

import random
from typing import NamedTuple

HEAD = """\
import argparse, collections, functools, glob, itertools, json, multiprocessing, os, random, shutil, sys
import tempfile, time, uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
import helper
from helper import fresh_dir, note
"""
HELPER = """\
import os, random, shutil
SCALE = 1
NAMES = []
DRAWN = random.random()
def fresh_dir(path):
    shutil.rmtree(path, ignore_errors=True)
    os.makedirs(path)
def note(text):
    with open("notes.log", "a") as file:
        file.write(text + "\\n")
def set_scale(value):
    global SCALE
    SCALE = value
def scaled(value):
    return value * SCALE
def mix(items):
    random.shuffle(items)
def doubled(items):
    return [item * 2 for item in items]
"""


class Value(NamedTuple):
    """In all three, `$` stands for a name of its own."""

    setup: str
    seen: str = "$"
    change: str = "$ = 'changed'"


STEADY = [
    Value("$ = 3"),
    Value("$ = [1, 2, 3]", change="$.append(4)"),
    Value("$ = {'a': [1]}", change="inner$ = $['a']\ninner$ += [2]"),
    Value("$ = []\nalias$ = $\nalias$.append(5)", change="alias$.clear()"),
    Value("$ = {}\ndef fill$(table):\n    table[len(table)] = 1\nfill$($)", change="fill$($)"),
    Value("$ = 0\ndef bump$():\n    global $\n    $ += 1\nbump$()", change="bump$()"),
    Value("$ = {}\nfor word$ in 'a b c'.split():\n    $[word$] = len($)", change="$.pop('a')"),
    Value("$ = sorted(set('the quick brown fox'))", change="$.reverse()"),
    Value("$ = {'x', 'y', 'z'}", "'x' in $", "$.discard('x')"),
    Value("random.seed(4)\n$ = list(range(9))\nrandom.shuffle($)", change="helper.mix($)"),
    Value("rng$ = random.Random(1)\n$ = [rng$.random() for _ in range(2)]"),
    Value("class $:\n    size = 2\n$.size = 8", "$.size", "$.size += 1"),
    Value("class Box$:\n    def __init__(self):\n        self.v = []\n$ = Box$()\n$.v.append(1)", "$.v", "$.v.pop()"),
    Value(
        "parser$ = argparse.ArgumentParser()\nparser$.add_argument('--n', type=int, default=2)\n"
        "$ = parser$.parse_known_args()[0]",
        "$.n",
        "$.n = 7",
    ),
    Value("with open('data/rows.json') as file$:\n    $ = json.load(file$)", change="$.append(0)"),
    Value("$ = sorted(os.listdir('data'))", change="Path('data/more$').touch()"),
    Value("$ = os.environ.get('SET$', 'no')", change="os.environ['SET$'] = 'yes'"),
    Value("os.environ['SET$'] = 'a'", "os.environ['SET$']", "os.environ['SET$'] = 'b'"),
    Value("$ = helper.doubled([1, 2])", change="$.sort(reverse=True)"),
    Value("os.environ['SET$'] = os.environ.get('SET$', '') + 'x'", "os.environ['SET$']", "del os.environ['SET$']"),
    Value("helper.set_scale(3)", "helper.scaled(2)", "helper.SCALE = 5"),
    Value("helper.NAMES.append('$')", "helper.NAMES", "helper.NAMES.pop()"),
    Value("$ = {}\ndef enter$(f):\n    $[f.__name__] = 1\n    return f\n@enter$\ndef one$(): pass", change="$.clear()"),
    Value("try:\n    import no_such_module as $\nexcept ImportError:\n    $ = None"),
    Value("$ = iter([1, 2, 3])\nnext($)", "$.__length_hint__()", "next($)"),
    Value("def $(x, kept=[]):\n    kept += x\n    return len(kept)\n$([1])", "$([])", "$([2])"),
    Value(
        "def make$():\n    n = 0\n    def add(by):\n        nonlocal n\n        n += by\n        return n\n"
        "    return add\n$ = make$()\n$(2)",
        "$(0)",
        "$(1)",
    ),
]
UNSTEADY = [
    Value("random.seed()\n$ = random.random()"),
    Value("random.seed(None)\nall$ = list(range(50))\nrandom.shuffle(all$)\n$ = all$[:40]"),
    Value("random.seed(time.time())\n$ = list(range(50))\nhelper.mix($)"),
    Value("random.seed(1)\nnote(str(random.random()))\n$ = random.random()"),
    Value("$ = list(range(50))\nsame$ = $\nrandom.Random().shuffle(same$)"),
    Value("$ = []\nholder$ = {'it': $}\nholder$['it'].append(os.getpid())"),
    Value("$ = []\nlist(map($.append, [os.getpid()]))"),
    Value("$ = []\nadd$ = $.append\nadd$(time.time())"),
    Value("$ = {}\nput$ = functools.partial($.setdefault, 'k')\nput$(os.getpid())"),
    Value("$ = time.time_ns()"),
    Value("clock$ = time.time_ns\n$ = clock$()"),
    Value("$ = uuid.uuid4().hex"),
    Value("$ = tempfile.mktemp()"),
    Value("$ = hash('word')"),
    Value("$ = __name__"),
    Value("$ = list(set('the quick brown fox'))"),
    Value("$ = {c: i for i, c in enumerate({'a', 'b', 'c', 'd', 'e', 'f'})}"),
    Value("$ = set('the quick brown fox')", "''.join($)"),
    Value("def $(at=time.time_ns()):\n    return at", "$()"),
    Value("class $:\n    pid = os.getpid()", "$.pid"),
    Value("$ = collections.defaultdict(os.getpid)\n$['k']", "dict($)"),
    Value("", "helper.DRAWN"),
    Value("helper.set_scale(os.getpid())", "helper.scaled(1)"),
    Value("setattr(helper, 'SCALE', os.getpid())", "helper.SCALE"),
    Value("$ = 1\nglobals()['$'] = os.getpid()"),
    Value("$ = os.path.exists('flag$')\nopen('flag$', 'w').close()"),
    Value("$ = glob.glob('*.$')\nPath('a.$').write_text('')"),
    Value("Path('n$').write_text('1')\n$ = Path('n$').read_text()\nPath('n$').write_text('2')"),
    Value("$ = os.getenv('SET$')\nos.environ.setdefault('SET$', 'x')"),
    Value("$ = len(sys.argv)\nsys.argv.append('more')"),
    Value("sys.setrecursionlimit(2000 + os.getpid() % 999)", "sys.getrecursionlimit()"),
]
EFFECTS = [
    "fresh_dir('out')",
    "print('starting')",
    "note('plain')",
    "result$ = note('assigned')",
    "log$ = open('log$', 'w')\nlog$.write('once')\nlog$.close()",
    "os.mkdir('made$')",
    "def noted$(f):\n    note('decorator')\n    return f\n@noted$\ndef unused$(): pass",
    "def unused$(a=note('default')): pass",
    "class Unused$:\n    note('class body')",
    "class Noisy$:\n    def __init__(self):\n        note('built')\nNoisy$()",
    "class Sized$:\n    def __len__(self):\n        note('len')\n        return 1\nsize$ = len(Sized$())",
    "class Lazy$:\n    @property\n    def it(self):\n        note('property')\nit$ = Lazy$().it",
    "try:\n    import no_such_module\nexcept ImportError:\n    note('fallback')",
    "if sys.platform:\n    import math\n    note('beside an import')",
    "done$ = [note(word) for word in 'ab']",
    "order$ = sorted('ab', key=lambda word: note(word) or word)",
    "def steps$():\n    yield note('generator')\nlist(steps$())",
    "plain$ = 2 ** 5",
]
STARTS = [
    "with multiprocessing.Pool(1) as pool:\n    seen = pool.map(work, [0])[0]",
    "with multiprocessing.Pool(1) as pool:\n    seen = pool.apply(Job().run)",
    "with ProcessPoolExecutor(1) as pool:\n    seen = pool.submit(functools.partial(work, 0)).result()",
    "def go():\n    with multiprocessing.Pool(1) as pool:\n        return pool.apply(Job())\nseen = go()",
]
IMPORTERS = [
    ("report.py", "from train import {0}\nprint(type({0}))"),
    ("tools/report.py", "import train\nprint(type(train.{0}))"),
    ("tools/deep/report.py", "import train as t\nprint(type(getattr(t, '{0}')))"),
    ("report.py", "from train import *\nprint(type({0}))"),
    ("tools/report.py", "import importlib\nprint(type(importlib.import_module('train').{0}))"),
]


class Generated(NamedTuple):
    files: dict[str, str]
    importer: str | None
    """The module to run."""
    is_ordinary: bool
    """Whether workers read only steady values that stay as they are, and no file imports what moves."""


def generate(seed: int) -> Generated:
    rng = random.Random(seed)
    values = rng.sample(STEADY, rng.randint(1, 2))
    twist = rng.choice(["none", "none", "none", "unsteady", "unsteady", "change", "importer"])
    values += [rng.choice(UNSTEADY)] if twist == "unsteady" else []
    unread = rng.sample(UNSTEADY[9:20], rng.randint(0, 1))
    effects = [Value(effect) for effect in rng.sample(EFFECTS, rng.randint(1, 3))]
    named = [
        Value(*(part.replace("$", f"v{number}") for part in value))
        for number, value in enumerate(values + unread + effects)
    ]
    read = named[: len(values)]
    pieces = [value.setup for value in named]
    pieces.append(f"def work(_):\n    return repr([{', '.join(value.seen for value in read)}])")
    pieces.append(
        "class Job:\n    def run(self):\n        return work(0)\n    def __call__(self):\n        return self.run()"
    )
    pieces.append("LABELS = ('cat', 'dog')")
    rng.shuffle(pieces)
    start = f"expected = work(0)\n{rng.choice(STARTS)}\nprint(seen == expected)"
    pieces += ["os.makedirs('out', exist_ok=True)\nPath('out/first.pt').touch()", start]
    if twist == "change":
        pieces += [read[0].change, start]
    elif rng.random() < 0.3:
        pieces.append(read[0].change if read[0].change.startswith("v") else "")
    files = {"train.py": HEAD + "\n".join(pieces) + "\n", "helper.py": HELPER, "data/rows.json": "[1, 2]"}
    if twist != "importer" and rng.random() < 0.75:
        return Generated(files, None, twist == "none")
    path, text = rng.choice(IMPORTERS if twist == "importer" else IMPORTERS[:2])
    files[path] = text.format(rng.choice(["seen", "expected"]) if twist == "importer" else "LABELS") + "\n"
    return Generated(files, path.removesuffix(".py").replace("/", "."), twist == "none")
