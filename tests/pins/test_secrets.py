"""No secret is printed, and none goes from the user's configuration into a project, or from one file into another."""

import random
from functools import partial

import pytest

from tests.support.environments import write
from tests.support.sandbox import BLACKWELL, INDEX, WINDOWS, machine
from torchready.model.requirement import InstallerOption, UvConfiguration
from torchready.model.urls import host_and_path, redacted
from torchready.resolve.context import CheckContext

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]

HOST = "mirror.corp.example"
PROJECT = '[project]\nname = "a"\nversion = "1"\ndependencies = ["torch==2.7.1"]\n'
FORMATS = {
    "requirements.txt": "torch==2.7.1\n",
    "README.md": "```\npip install torch==2.7.1\n```\n",
    "install.sh": "pip install torch==2.7.1\n",
    "environment.yml": "dependencies:\n  - python=3.12\n  - pip:\n    - torch==2.7.1\n",
    "pyproject.toml": PROJECT,
}
OUTPUTS = [("check",), *(("check", "--format", one) for one in ("json", "sarif", "github")), ("fix", "--diff")]
OUTPUTS += [("doctor",), ("explain",), ("install", "--dry-run"), ("fix",)]


def password(chance, marks):
    parts = [f"{chance.choice(['', '12', 'x.'])}Zq{number}" for number in range(chance.randint(2, 4))]
    return "".join(part + chance.choice(marks) for part in parts[:-1]) + parts[-1]


@pytest.fixture
def configure(monkeypatch):
    """Gives a described machine a pip.conf and uv's variables, which only this machine would have."""

    def with_options(*options, **variables):
        configured = tuple(InstallerOption(kind, value, origin="pip.conf") for kind, value in options)
        context = partial(CheckContext, pip_options=configured, uv_configuration=UvConfiguration(variables))
        monkeypatch.setattr("torchready.session.context.CheckContext", context)

    return with_options


@pytest.mark.parametrize("seed", range(10))
def test_any_password_is_hidden_and_leaves_the_host_alone(seed):
    chance = random.Random(seed)
    for _ in range(100):
        host = chance.choice([HOST, f"{HOST}:8443", "10.0.0.1:81", "nexus", "nexus:8081", "[::1]:81"])
        user, secret = chance.choice(["me", "first.last", "me@corp.example"]), password(chance, "/@#?:'\" ;&%\\")
        if ".Zq" in secret.partition("@")[2]:
            # It holds what is a host by any reading.
            continue
        url = f"https://{user}:{secret}@{host}/whl/cu121"
        assert host_and_path(url) == (host, "/whl/cu121"), url
        assert redacted(f'pip install -i "{url}" torch') == f'pip install -i "https://***@{host}/whl/cu121" torch'


@pytest.mark.parametrize(
    "text",
    [
        "git+https://example.org/a/b.git@v1.2",
        "https://example.org/feed@Release/simple  # ask me@example.org",
        "http://localhost:8080/simple, or torch @ https://example.org/torch.whl",
        "https://${USER}:${PASSWORD}@example.org/simple",
        "https://example.org:${PORT}/simple",
        "FROM python:3.12@sha256:0123",
        'password = "${PASSWORD}"',
        "token = tokenizer(text)",
    ],
)
def test_what_is_no_secret_is_shown(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "text",
    [
        'password = "Zq \\" Zq"',
        "UV_INDEX_OWN_PASSWORD='Zq Zq' uv sync",
        "pip install --proxy me:Zq@proxy:3128 torch",
        "ENV HF_TOKEN Zq",
        "RUN poetry config http-basic.own me Zq",
        "https://me:Zq is a source",
        "https://Zq/Zq@example.org/simple",
        "https://example.org/Zq3Zq3Zq3Zq3Zq3Zq3/simple",
    ],
)
def test_other_secrets_are_hidden(text):
    assert "Zq" not in redacted(text)


@pytest.mark.parametrize("seed", range(12))
def test_no_output_holds_a_password(sandbox, seed):
    chance = random.Random(seed)
    path = chance.choice(["/pytorch/whl/cu118", "/pytorch/whl/cpu", "/simple"])
    name, text, marks = [
        ("requirements.txt", '--index-url "URL"\ntorch==2.7.1\nflask\n', "/@#?:'"),
        ("requirements.txt", 'torch==2.7.1 --extra-index-url "URL"\n', "/@?: "),
        ("requirements.txt", "--index-url URL\ntorch==2.7.1\n", "/@#?:"),
        ("Dockerfile", "FROM python:3.12\nRUN pip install torch==2.7.1 -i 'URL'\n", '/@#?:" ;&'),
        ("pyproject.toml", PROJECT + '[[tool.uv.index]]\nname = "own"\nurl = "URL"\n', "/@#?:' "),
        ("requirements.txt", "torch @ URL/torch-2.7.1%2Bcu118-cp39-cp39-win_amd64.whl\n", "/@#?:"),
    ][seed % 6]
    credentials = f"me:{password(chance, marks)}@"
    sandbox.given({name: text.replace("URL", f"https://{credentials}{HOST}{path}")}, on=BLACKWELL)
    for command in OUTPUTS:
        outcome = sandbox.run(*command)
        assert "Zq" not in outcome.out + outcome.err, command
    assert "Zq" not in sandbox.text(name).replace(credentials, "")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "option",
    [
        ("extra-index-url", f"https://me:Zq@{HOST}/whl/cu126"),
        ("index-url", f"https://{HOST}/Zq/pytorch/whl/cu118"),
        ("find-links", f"https://{HOST}/whl/cu126/torch/?key=Zq"),
    ],
    ids=["password", "path", "query"],
)
def test_nothing_of_the_users_configuration_is_written(sandbox, configure, name, option):
    configure(option)
    sandbox.given({name: FORMATS[name]}, on=BLACKWELL)
    added = [line[1:] for line in sandbox.run("fix", "--diff").out.splitlines()[2:] if line.startswith("+")]
    text = sandbox.fix().text(name)
    assert f"{INDEX}/cu128" in text
    assert "Zq" not in text and HOST not in text
    assert added and set(added) <= set(text.splitlines())


@pytest.mark.parametrize("variable", ["UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"])
@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": f"{PROJECT}[tool.uv]\n"},
        {"requirements.txt": "torch==2.7.1\n", "uv.toml": "[pip]\nstrict = true\n"},
    ],
    ids=["project", "uv pip"],
)
def test_nothing_of_uvs_variables_is_written(sandbox, configure, variable, files):
    configure(**{variable: f"https://me:Zq@{HOST}/whl/cu126"})
    assert sandbox.given(files, on=BLACKWELL).faults() == {"gpu-unsupported"}
    text = sandbox.fix().text(next(iter(files)))
    assert f"{INDEX}/cu128" in text
    assert HOST not in text


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_users_constraints_file_is_neither_edited_nor_copied(sandbox, configure, installer):
    own = f"--extra-index-url https://{HOST}/whl/cu126\ntorch==2.5.1\n"
    path = write(sandbox.root / "home/constraints.txt", own)
    configure(("constraint", path.as_posix()), UV_CONSTRAINT=path.as_posix())
    files = {"requirements.txt": "torch\n"} | ({"uv.toml": "[pip]\nstrict = true\n"} if installer == "uv" else {})
    assert sandbox.given(files, on=BLACKWELL).faults()
    assert sandbox.fix("--change-versions").text() == "torch\n"
    assert path.read_text() == own


def test_a_fix_does_not_lean_on_the_users_configuration(sandbox, configure):
    configure(*(("find-links", f"https://{HOST}/whl/{variant}/torch/") for variant in ("cu126", "cu128")))
    text = sandbox.given("torch==2.8.0\n", on=machine("linux", "GTX 1080")).fix().text()
    assert "torch==2.8.0+cu126" in text
    assert f"-f {INDEX}/cu126/torch/" in text


@pytest.mark.parametrize("base", [f"https://me:Zq@{HOST}/whl", f"https://{HOST}/Zq/pytorch/whl"])
def test_a_secret_stays_in_its_file(sandbox, base):
    files = {"requirements.txt": "-r sources.txt\ntorch==2.7.1\n", "sources.txt": f"--extra-index-url {base}/cu118\n"}
    sandbox.given(files, on=machine(gpu="RTX 5090")).fix("--change-versions")
    assert "://" not in sandbox.text()


def test_variables_stay_unexpanded(sandbox):
    url = f"https://me:${{TOKEN}}@{HOST}/whl"
    files = {
        "a/requirements.txt": f"--extra-index-url {url}/cu121\ntorch==2.7.1\n",
        "b/Dockerfile": f"FROM python:3.12\nARG TOKEN=Zq\nRUN pip install torch==2.7.1 --index-url {url}/cu121\n",
    }
    sandbox.given(files).fix("--change-versions")
    assert sandbox.text("a/requirements.txt") == f"--extra-index-url {url}/cu126\ntorch==2.7.1\n"
    assert sandbox.text("b/Dockerfile").count("Zq") == 1


def test_a_diff_says_what_it_hides(sandbox):
    diff = sandbox.given(f"--extra-index-url 'https://me:Zq Zq@{HOST}/whl/cu121'\ntorch==2.7.1\n").run("fix", "--diff")
    assert f"+--extra-index-url 'https://***@{HOST}/whl/cu126'" in diff.out
    assert "*** hides a secret" in diff.out
    assert sandbox.fix().text() == f"--extra-index-url 'https://me:Zq Zq@{HOST}/whl/cu126'\ntorch==2.7.1\n"


def test_a_password_with_a_bare_space_is_not_torn_apart(sandbox):
    text = f"--index-url https://me:Zq Zq@{HOST}/pytorch/whl/cu124\ntorch==2.5.1\n"
    outcome = sandbox.given(text).run("fix")
    assert (outcome.code, sandbox.text()) == (1, text)
    assert "Zq" not in outcome.out


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": f"--index-url https://{HOST}/simple\ntorch==2.7.1\n"},
        {"requirements.txt": f"--index-url https://{HOST}/simple\ntorch==2.7.1 --hash=sha256:00\n"},
        {"README.md": f"```\npip install torch==2.7.1 -i https://{HOST}/simple\n```\n"},
        {"pyproject.toml": f'{PROJECT}[[tool.uv.index]]\nname = "a"\nurl = "https://{HOST}/simple"\nexplicit = true\n'},
    ],
    ids=["requirements", "hashes", "command", "uv"],
)
def test_no_outside_host_joins_private_ones(sandbox, configure, files):
    configure(("index-url", f"https://{HOST}/simple"))
    (fix,) = sandbox.given(files, on=WINDOWS).finding("cpu-only-build")["fixes"]
    assert "private" in fix["title"]
    assert "YOUR_MIRROR/cu12" in fix["command"]
    assert sandbox.run("fix", "--change-versions").code == 1
    assert {name: sandbox.text(name) for name in files} == files
