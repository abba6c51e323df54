"""A fix converges, is idempotent, and leaves every other line as it was."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.differential.generate import requirements, sample
from tests.support.sandbox import MAC
from torchready.model.encoding import decode, encode

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]

BYSTANDERS = ("# caf\u00e9 \\", "", "  six >= 1.0 ;python_version>'3'\t# tab", "--prefer-binary", "\t")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "latin-1")


@pytest.mark.parametrize("seed", range(60))
def test_fixing(sandbox, seed):
    chance = random.Random(seed)
    one = sample(chance)
    lines = requirements(chance, one).splitlines()
    for line in BYSTANDERS:
        lines.insert(chance.randrange(len(lines) + 1), line)
    newline, encoding = chance.choice(["\n", "\r\n"]), chance.choice(ENCODINGS)
    before = (newline.join(lines) + newline).encode(encoding)
    path = sandbox.given(before, on=one.machine).folder / "requirements.txt"
    mac = MAC | {"python": f"{one.python}.4"}
    faults, on_a_mac = sandbox.faults(), sandbox.faults(on=mac)

    after = sandbox.fix("--change-versions") and path.read_bytes()

    assert sandbox.fix("--change-versions") and path.read_bytes() == after
    assert faults or after == before
    assert not any(
        one["fixes"] and not one["fixes"][0]["command"]
        for one in sandbox.check()["findings"]
        if one["severity"] != "info"
    )
    text = after.decode(encoding)
    assert text.encode(encoding) == after
    assert text.count("\n") == text.count(newline)
    assert [line for line in text.split(newline)[:-1] if line in BYSTANDERS] == [
        line for line in lines if line in BYSTANDERS
    ]
    assert on_a_mac or sandbox.faults(on=mac) <= {"numpy-abi", "companion-mismatch"}


@given(st.binary(max_size=200))
def test_bytes_survive_decoding(data):
    try:
        assert encode(decode("/r.txt", data)) == data
    except UnicodeDecodeError:
        assert data.startswith((b"\xff\xfe", b"\xfe\xff", b"\x00\x00\xfe\xff"))
