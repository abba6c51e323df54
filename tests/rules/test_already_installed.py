import pytest

from tests.support.sandbox import INDEX, machine

ONLY_PYTORCH = f"pip install --index-url {INDEX}/cu124 torch==2.5.1"
IMAGE = "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\n"


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({"Dockerfile": f"{IMAGE}RUN {ONLY_PYTORCH} wheel\n"}, False),
        ({"Dockerfile": f"{IMAGE}RUN {ONLY_PYTORCH} wheel==0.45.1\n"}, True),
        ({"Dockerfile": f"{IMAGE}RUN {ONLY_PYTORCH} flask\n"}, True),
        ({"install.sh": f"{ONLY_PYTORCH} wheel\n"}, True),
        ({"install.sh": f"pip install torch==2.5.1 flask\n{ONLY_PYTORCH} flask\n"}, False),
    ],
)
def test_a_package_that_is_there_already_needs_no_index(sandbox, files, is_reported):
    findings = sandbox.given(files, on=machine("linux", "RTX 4090", "580.95.05")).findings()
    assert ("index-shadows-pypi" in findings) == is_reported
