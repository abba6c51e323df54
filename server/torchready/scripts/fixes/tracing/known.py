"""What is known of libraries' callables, by dotted name, and of methods. What is not listed may do anything."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile regular expressions, which are separated by spaces, into one that matches any of them."""
    return re.compile("|".join(" ".join(patterns).split()))


# Functions that are harmless, and give the same in every process. Each table is named for what they return.
NUMBERS = _any_of(
    r"len int float bool abs round ord pow divmod range any all isinstance issubclass hasattr callable math\.\w+",
    r"(?:os|multiprocessing)\.cpu_count torch\.(?:cuda|xpu|mps|backends\.\w+|accelerator)\.(?:is_\w+|device_count)",
)
SCALARS = _any_of(
    r"repr format chr bytes slice complex [A-Z]\w*(?:Error|Warning) Exception platform\.\w+ typing\.\w+ enum\.auto",
    r"os\.path\.(?:basename|dirname|splitext|split|isabs) re\.\w+ json\.dumps textwrap\.\w+ unicodedata\.\w+",
    r"torch\.(?:device|Size|accelerator\.current_accelerator) datetime\.timedelta fractions\.Fraction",
)
SAME_TEXT = _any_of(r"str os\.fspath os\.path\.(?:normpath|expanduser)")
JOINED_TEXT = _any_of(r"os\.path\.join pathlib\.\w*Path")
CONTAINERS = _any_of(r"list tuple sorted dict dict\.fromkeys copy\.copy collections\.(?:OrderedDict|Counter|deque)")
ITERATORS = _any_of(r"iter reversed enumerate zip map filter itertools\.[\w.]+ csv\.(?:reader|DictReader)")
ELEMENTS = _any_of(r"next min max sum functools\.reduce")
VIEWS = _any_of(
    r"vars (?:numpy|torch)\.(?:as\w+|from_numpy|reshape|ravel|flatten|(?:un)?squeeze|transpose|\w*split|chunk)"
)
KEEPERS = _any_of(
    r"functools\.(?:partial|wraps) operator\.\w+getter dataclasses\.(?:field|make_dataclass)",
    r"types\.SimpleNamespace argparse\.Namespace",
    r"collections\.(?:defaultdict|namedtuple) enum\.\w*Enum easydict\.EasyDict argparse\.ArgumentParser",
    r"torchvision\.transforms\.(?:v2\.)?[A-Z]\w+ albumentations\.(?:\w+\.)*[A-Z]\w+ torchaudio\.transforms\.\w+",
    r"torch\.utils\.data\.(?:\w+\.)?(?:\w*Dataset|Subset|\w*Sampler) torch\.nn\.(?:\w+Loss|Module|Sequential)",
    r"torchvision\.datasets\.[A-Z]\w+",
    r"sklearn\.preprocessing\.[A-Z]\w+ logging\.(?:getLogger|Formatter|StreamHandler)",
)
"""Callables that keep the functions that they are given, and do not call them yet."""
COMPUTED = _any_of(
    r"(?:numpy(?:\.linalg|\.fft)?|torch(?:\.linalg|\.fft|\.nn\.functional)?)\."
    r"(?!save|load|set|use_|empty|memmap|fromfile|compile|\w*seed|\w*dropout|\w*rng|gumbel|rrelu|copyto|put|place|fill_|ndarray)\w*[^\W_]",
    r"pandas\.(?:DataFrame|Series|concat|merge|get_dummies|unique) copy\.deepcopy json\.loads? yaml\.\w*load",
    r"pickle\.loads? tomllib\.loads? ast\.literal_eval hashlib\.\w+ statistics\.\w+",
    r"torchtext\.data\.(?:utils\.)?get_tokenizer",
)
DECORATORS = _any_of(
    r"staticmethod classmethod property functools\.\w+ contextlib\.\w+ dataclasses\.dataclass abc\.\w+ typing\.\w+",
    r"torch\.(?:no_grad|enable_grad|inference_mode|jit\.\w+|(?:cuda\.)?(?:amp\.)?autocast) numba\.\w+ click\.\w+",
    r"enum\.unique attrs?\.\w+",
)
CONSTANTS = _any_of(
    r".*\.[A-Z][A-Z\d_]* .*\.__version__ (?:string|typing|torch\.version)\..* os\.(?:name|sep|pathsep|linesep|path)",
    r"sys\.(?:platform|version\w*|maxsize|executable|argv|path) os\.environ object type torch\.cuda\.\w+Tensor",
    r"__file__ __doc__ NotImplemented Ellipsis argparse\.\w+(?:Formatter|Action|Error) [\w.]+Error set frozenset",
)

# Functions that read files.
FILE_READERS = _any_of(
    r"numpy\.(?:load|loadtxt|genfromtxt|fromfile) torch\.load pandas\.read_(?!sql|clip)\w+ PIL\.Image\.open",
    r"cv2\.imread scipy\.io\.loadmat joblib\.load os\.path\.(?:exists|isfile|isdir|getsize) glob\.i?glob",
)
TREE_READERS = _any_of(
    r"os\.(?:listdir|walk|scandir) transformers\.\w*(?:Tokenizer|Processor|Extractor)\w*\.from_pretrained"
)
OPENERS = _any_of(r"open (?:io|codecs|gzip|bz2|lzma)\.open")
STATELESS = _any_of(
    r"(?:torchvision|torchaudio)\.(?:transforms|datasets)\..* (?:albumentations|transformers|torchtext\.data)\..*"
)
"""Callables whose results are not changed by being used."""

# Functions that seed, make or draw from random generators.
SEEDS = {
    "random.seed": ("random",),
    "numpy.random.seed": ("numpy",),
    "torch.manual_seed": ("torch",),
    "torch.random.manual_seed": ("torch",),
    "torch.cuda.manual_seed": (),
    "torch.cuda.manual_seed_all": (),
    "transformers.set_seed": ("random", "numpy", "torch"),
    "lightning.seed_everything": ("random", "numpy", "torch"),
    "pytorch_lightning.seed_everything": ("random", "numpy", "torch"),
}
OWN_GENERATORS = _any_of(r"random\.Random numpy\.random\.(?:default_rng|RandomState)")
DRAWS = {
    "random": _any_of(r"random\.(?!.etstate)[a-z_]+"),
    "numpy": _any_of(r"numpy\.random\.(?!.et_state)[a-z_]+ sklearn\.(?:\w+\.train_test_split|utils\.shuffle)"),
    "torch": _any_of(
        r"torch\.(?:rand\w*|normal|bernoulli|multinomial|poisson|utils\.data\.random_split|nn\.[A-Z]\w+|nn\.init\.\w+)"
    ),
}
DIFFERING = _any_of(r"(?:time|datetime|uuid|tempfile|secrets)\..* os\.(?:getp?pid|urandom) id hash input getpass\..*")

# Functions that set a library up.
SETTINGS = _any_of(
    r"torch\.(?:set_default_\w+|set_flush_denormal) multiprocessing\.set_sharing_strategy numpy\.seterr",
    r"torchvision\.set_\w+_backend sys\.setrecursionlimit csv\.field_size_limit",
)
"""Settings that change what a worker computes, and that a new process does not inherit."""
INDIFFERENT_SETTINGS = _any_of(
    r"torch\.backends\..* torch\.(?:set_num_\w+|set_printoptions|use_deterministic_algorithms|set_float32_\w+)",
    r"torch\.set_grad_enabled",
    r"warnings\.(?:filterwarnings|simplefilter) cv2\.(?:setNumThreads|ocl\.setUseOpenCL) numpy\.set_printoptions",
    r"matplotlib\.(?:use|(?:pyplot\.)?(?:rcParams|style\.use|switch_backend).*) pandas\.set_option sys\.std(?:out|err)",
)
SETS_UP = _any_of(r"(?:set|register|enable|disable|add_|install|config|load_dotenv|basicConfig|\w+Config)\w* use init")
PASSES_TO_WORKERS = _any_of(r"multiprocessing\.set_start_method torch\.(?:cuda|distributed|autograd)\..*")
"""Settings that workers inherit, or have no use for."""

# What to assume of a call that is in no table above, by its package or the last part of its name.
TRUSTED = _any_of("torch torchvision torchaudio numpy pandas matplotlib tqdm PIL cv2 sklearn scipy wandb tensorboardX")
"""Packages that, like the standard library, change an argument only where `CHANGES_ARGUMENT` says so."""
CHANGES_ARGUMENT = _any_of(r"shuffle heap\w+ insort\w* copyto put\w* place fill_diagonal \w*[^\W_]_ readinto setitem")
WRITES_FILES = _any_of(
    r"\w*(?:save|write|dump|export|download|extract|retrieve|unpack)\w* to_(?:csv|json|pickle|parquet|excel|hdf)",
    r"touch truncate symlink\w* copy copy2 copyfile SummaryWriter \w*FileHandler File ZipFile memmap connect open",
)
REMOVES_FILES = _any_of(r"remove removedirs unlink rmdir rmtree rename renames replace move copytree")
COMMANDS = _any_of(r"os\.(?:system|popen|exec\w+|spawn\w+) subprocess\.\w+")
PRINTS = _any_of(r"print pprint\.pprint warnings\.warn logging\.(?:debug|info|warning|error) sys\.std\w+\.\w+")

# Methods, which are known by their name alone.
NUMBER_METHODS = _any_of(r"item index count r?find numel dim size startswith endswith is(?:digit|alpha|alnum|space)")
SCALAR_METHODS = _any_of(
    r"lower upper title capitalize [lr]?strip join decode zfill [lr]just hexdigest remove(?:pre|suf)fix",
    r"with_name with_suffix as_posix match search fullmatch sub groups? translate",
)
COPYING_METHODS = _any_of(
    r"copy clone tolist to_list r?split splitlines r?partition findall encode tokenize replace keys most_common",
    r"union intersection difference symmetric_difference astype sum mean std var min max argmax argmin argsort",
    r"cumsum abs sqrt exp log pow round clip clamp add mul div dot matmul norm repeat any all unique nunique",
    r"value_counts isin isna notna to_dict transform convert resize convert_tokens_to_ids",
)
VIEWING_METHODS = _any_of(
    r"get values items view reshape flatten ravel (?:un)?squeeze permute transpose t expand contiguous detach numpy",
    r"float double half long int cpu to_numpy iterrows itertuples groupby head tail map apply drop dropna fillna",
    r"reset_index set_index sort_values drop_duplicates parameters state_dict",
)
CHANGING_METHODS = _any_of(
    r"append appendleft extend insert add update setdefault pop popleft popitem remove discard clear sort reverse",
    r"fill eval train fit fit_transform add_argument add_argument_group add_mutually_exclusive_group add_subparsers",
    r"add_parser set_defaults add_tokens add_special_tokens setLevel setFormatter addHandler read readlines? close",
    r"(?:add|sub|mul|div|fill|zero|copy|clamp|requires_grad|unsqueeze|squeeze)_ register_buffer load_state_dict",
)
"""Methods that change only the object itself, and in the same way in every process."""
VALUES = _any_of(r"(?:numpy|pandas|PIL)\b.* torch(?:\.[a-z_]+|\.\w*Tensor)?")
"""The makers of arrays, tables and images, whose other methods leave them as they are."""
CHANGES_VALUE = _any_of(r"\w+_ put\w* itemset partition setflags byteswap paste thumbnail seek backward")
PRINTING_METHODS = _any_of(r"debug info warning error exception critical")
PLAIN_BASES = _any_of(r"object abc\.ABC typing\..* enum\..* torch\.utils\.data\..*Dataset torch\.nn\.Module")
"""Base classes that call no method of a subclass but its special ones and `forward`."""
