"""Which of a project's files a Dockerfile's commands read."""

import pytest

from tests.support.sandbox import INDEX, LINUX

FILES = {
    "requirements.txt": "torch==2.5.1\n",
    "api/requirements.txt": "torch==2.6.0\n",
    "api/pyproject.toml": '[project]\nname = "api"\ndependencies = ["torch==2.7.1"]\n',
    "pyproject.toml": '[project]\nname = "top"\ndependencies = ["torch==2.8.0"]\n',
}
INSTALL = "pip install -r requirements.txt"


def in_image(sandbox, text, files=FILES):
    sandbox.given({**files, "Dockerfile": f"FROM python:3.12\n{text}\n"}, on=LINUX)
    found = [one for one in sandbox.check()["predictions"] if one["route"] and one["package"] == "torch"]
    return [one["version"] and f"{one['version']}+{one['variant']}" for one in found]


@pytest.mark.parametrize(
    ("text", "torch"),
    [
        (f"COPY . /app\nWORKDIR /app\nRUN {INSTALL}", "2.5.1+cu124"),
        (f"COPY . /app\nWORKDIR /app/api\nRUN {INSTALL}", "2.6.0+cu124"),
        (f"WORKDIR /app\nCOPY . .\nWORKDIR api\nRUN {INSTALL}", "2.6.0+cu124"),
        (f"WORKDIR /app\nCOPY . .\nRUN cd api && {INSTALL}", "2.6.0+cu124"),
        (f"WORKDIR /app\nCOPY . .\nRUN cd api\nRUN {INSTALL}", "2.5.1+cu124"),
        (f"WORKDIR /app\nCOPY api/ ./\nRUN {INSTALL}", "2.6.0+cu124"),
        (f"COPY api/requirements*.txt ./\nRUN {INSTALL}", "2.6.0+cu124"),
        (f"COPY api/requirements.txt .\nRUN {INSTALL}\nCOPY requirements.txt .", "2.6.0+cu124"),
        ("COPY api/requirements.txt /tmp/r.txt\nRUN pip install -r /tmp/r.txt", "2.6.0+cu124"),
        (f"RUN --mount=type=bind,source=api/requirements.txt,target=requirements.txt {INSTALL}", "2.6.0+cu124"),
        ("COPY . /app\nWORKDIR /app/api\nRUN pip install .", "2.7.1+cu126"),
        ("COPY api /srv\nWORKDIR /srv\nRUN uv sync", "2.7.1+cu126"),
        (f"COPY pip.conf /etc/\nCOPY . .\nRUN {INSTALL}", None),
    ],
)
def test_a_path_is_followed_through_the_image(sandbox, text, torch):
    assert in_image(sandbox, text) == [torch]


def test_a_cloned_repositorys_file_is_not_taken_for_the_projects(sandbox):
    assert in_image(sandbox, f"RUN git clone https://example.com/other /other\nWORKDIR /other\nRUN {INSTALL} six") == []
    assert "clones" in sandbox.finding("unreadable-file")["message"]


@pytest.mark.parametrize(
    ("text", "torch"),
    [
        ("COPY . .\nRUN uv pip install torch==2.5.1", "2.5.1+cu118"),
        ("RUN uv pip install torch==2.5.1", "2.5.1+cu124"),
        ("COPY uv.toml /etc/uv/\nRUN uv pip install torch==2.5.1", "2.5.1+cu118"),
        ("COPY . .\nRUN uv --no-config pip install torch==2.5.1", "2.5.1+cu124"),
        ("COPY . .\nENV UV_TORCH_BACKEND=cu121\nRUN uv pip install torch==2.5.1", "2.5.1+cu121"),
        ("ENV UV_TORCH_BACKEND=cu121\nRUN uv pip install torch==2.5.1 --torch-backend cpu", "2.5.1+cpu"),
        ("ENV UV_TORCH_BACKEND=cu121\nRUN pip install torch==2.5.1", "2.5.1+cu124"),
        (f"ENV PIP_INDEX_URL={INDEX}/cu121\nRUN uv pip install torch==2.5.1", "2.5.1+cu124"),
        (f"COPY . .\nENV UV_DEFAULT_INDEX={INDEX}/cu129\nRUN uv sync", "2.8.0+cu129"),
        ("COPY . .\nENV UV_TORCH_BACKEND=cu129\nRUN uv sync", "2.8.0+cu128"),
        ("RUN export UV_EXCLUDE_NEWER=2024-11-01 && uv pip install torch", "2.5.1+cu124"),
        ("RUN uv pip install --resolution lowest-direct 'torch>=2.4'", None),
    ],
)
def test_uv_obeys_the_settings_that_are_in_the_image(sandbox, text, torch):
    assert in_image(sandbox, text, {**FILES, "uv.toml": 'torch-backend = "cu118"\n'}) == [torch]


def test_bare_cr_is_named_as_the_cause(sandbox):
    sandbox.given({"Dockerfile": "FROM python:3.12\rRUN pip install torch==2.5.1\r"})
    assert "bare CR" in sandbox.finding("unreadable-file")["message"]
    assert sandbox.faults() == {"unreadable-file"}
