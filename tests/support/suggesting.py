"""`suggest` and `check -` in a sandbox, and seeded machines of every vendor to ask them about."""

import io
import random
from unittest import mock

from tests.support.sandbox import MAC, machine
from tests.support.schema import validated


def suggested(sandbox, *arguments, on=None):
    outcome = sandbox.run("suggest", *arguments, "--format", "json", on=on)
    result = validated(outcome.out)
    assert outcome.code == bool(result["problems"]), outcome.err
    return result


def pasted(sandbox, text, *flags, on=None):
    stream = io.TextIOWrapper(io.BytesIO(text if isinstance(text, bytes) else text.encode()))
    with mock.patch("sys.stdin", stream):
        return sandbox.run("check", "-", *flags, on=on)


def _nvidia(chance):
    system = chance.choice(["linux", "windows"])
    card, drivers = chance.choice(
        [
            ("GTX 1080", ["535.98", "560.94", "580.97"]),
            ("RTX 2070", ["531.79", "551.23", "581.57"]),
            ("RTX 4090", ["537.13", "560.94", "572.16", "581.57"]),
            ("RTX 5090", ["572.16", "576.02", "591.44"]),
        ]
    )
    return "cu", machine(system, card, chance.choice(drivers), _python(chance))


def _amd(chance):
    cards = {"linux": ["RX 7900 XTX", "RX 6700 XT", "Instinct MI300X"], "windows": ["RX 9070 XT", "Radeon 8060S"]}
    system = chance.choice(list(cards))
    return "rocm", machine(system, chance.choice(cards[system]), None, _python(chance))


def _intel(chance):
    return "xpu", machine(chance.choice(["linux", "windows"]), chance.choice(["Arc A770", "Arc B580"]), None)


def _apple(chance):
    return "cpu", MAC | {"os_version": chance.choice(["13.7.4", "15.5"]), "python": _python(chance)}


def _nvidia_on_arm(chance):
    return chance.choice(
        [
            (r"cu\d+\.jp", machine("linux", "Jetson AGX Orin", None, "3.10.12", arch="aarch64", jetpack="6.2")),
            (r"cu\d+\.jp", machine("linux", "Jetson Orin Nano", None, "3.10.12", arch="aarch64", jetpack="6.1")),
            ("cu13", machine("linux", "Jetson AGX Thor", None, "3.12.3", arch="aarch64", jetpack="7.0")),
            ("cu13", machine("windows", "RTX 5070", "616.10", arch="arm64")),
        ]
    )


def _without_gpu(chance):
    system, graphics = chance.choice([("windows", None), ("linux", "Intel Iris Xe Graphics")])
    return "cpu", machine(system, graphics, None, _python(chance))


def _python(chance):
    return chance.choice(["3.10.4", "3.11.4", "3.12.4", "3.13.4"])


VENDORS = (_nvidia, _amd, _intel, _apple, _nvidia_on_arm, _without_gpu)


def sampled_machine(seed):
    """Return a source of chance, the pattern of the variants that suit a machine, and that machine."""
    chance = random.Random(seed)
    return chance, *VENDORS[seed % len(VENDORS)](chance)
