"""The steps of a prediction: sources, failures, locks and chains of installs."""

import pytest

from tests.resolve.made_up import CU121, LINUX, MATRIX, WINDOWS, predicted, route_of, versions
from tests.support.sandbox import INDEX
from torchready.model.machine import Python
from torchready.model.requirement import InstallerOption, LockEntry
from torchready.resolve import predict as predict_module
from torchready.resolve.candidates import finder_for
from torchready.resolve.predict import predict
from torchready.resolve.sources import classify


@pytest.mark.parametrize(
    ("kind", "address", "expected"),
    [
        ("index-url", f"{INDEX}/cu121", ("pytorch", "cu121", "")),
        ("index-url", f"{INDEX}/cu121/torch/", ("empty", "cu121", "torch")),
        ("find-links", f"{INDEX}/cu121/torch/", ("pytorch", "cu121", "torch")),
        ("find-links", f"{INDEX}/cu121", ("empty", "cu121", "")),
        ("find-links", f"{INDEX}/torch_stable.html", ("pytorch", "", "torch_stable.html")),
        ("index-url", f"{INDEX}/cu125", ("empty", "cu125", "")),
        ("index-url", f"{INDEX}/cu990", ("unknown", "cu990", "")),
        ("index-url", f"{INDEX}/nightly/cu128", ("unknown", "nightly/cu128", "")),
        ("index-url", "https://example.org/pytorch-wheels/cu124", ("pytorch", "cu124", "")),
        ("index-url", "https://mirror.example.org/whl/cu124", ("pytorch", "cu124", "")),
        ("index-url", "https://example.org/whl/cu124", ("unknown", "", "")),
    ],
)
def test_what_an_address_holds(kind, address, expected):
    source = classify(InstallerOption(kind, address), None, MATRIX)
    assert (source.kind, source.directory, source.page) == expected


def test_only_pip_drops_the_extra_indexes_above_an_index_url():
    lines = (f"--extra-index-url {INDEX}/cpu", CU121, "torch")
    assert [source.directory for source in predicted(*lines).sources.all] == ["cu121"]
    assert [source.directory for source in predicted(*lines, installer="uv").sources.all] == ["cu121", "cpu"]


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        (["torch==2.5.7"], "no-such-build"),
        (["torch==1.8.0"], "python-unsupported"),
        (["torch==2.5.1+cu121"], "missing-index"),
        ([CU121, "torch==2.5.1+cu118"], "wrong-index"),
        (["torch==2.5.1", "triton==3.0.0"], "conflict"),
        (["torch==2.5.1", "xformers==0.0.28.post99"], "no-such-build"),
    ],
)
def test_why_an_install_fails(lines, kind):
    assert predicted(*lines).failure.kind == kind


def test_a_release_that_is_newer_than_the_matrix_is_unknown():
    prediction = predicted("torch==99.0.0")
    assert (prediction.failure, prediction.unknown.newer_than_matrix) == (None, True)


def test_a_torch_whose_triton_clashes_is_passed_over():
    prediction = predicted("torch<2.7", "triton==3.1.0")
    assert (versions(prediction), str(prediction.unmet.dependency)) == ({"torch": "2.5.1"}, "triton==3.2.0")


def test_a_lock_settles_only_what_the_project_still_admits():
    locked = (LockEntry("torch", "2.4.1"),)
    assert versions(predicted("torch<2.6", locked=locked)) == {"torch": "2.4.1"}
    assert versions(predicted("torch>=2.5,<2.6", locked=locked)) == {"torch": "2.5.1"}


def test_a_lock_tells_which_line_pulls_torch_in():
    locked = (LockEntry("app", "1", needs=("lib",)), LockEntry("lib", "1", needs=("app", "torch")))
    prediction = predicted("requests", "app", locked=(*locked, LockEntry("torch", "2.4.1")))
    assert (versions(prediction), prediction.requirements["torch"].via.name) == ({"torch": "2.4.1"}, "app")


def test_a_tool_that_locks_chooses_a_release_that_this_platform_lacks():
    intel_mac = LINUX.on_platform("macos", "x86_64")
    assert versions(predicted("torch<2.6", target=intel_mac)) == {"torch": "2.2.2"}
    failure = predicted("torch<2.6", target=intel_mac, installer="uv", locks=True).failure
    assert (failure.kind, failure.requirement.exact) == ("no-such-build", "2.5.1")


def test_a_tool_that_locks_needs_a_torch_for_the_oldest_python():
    target = LINUX._replace(python=Python((3, 12, 4)))
    prediction = predicted("torch==2.5.1", target=target, installer="uv", locks=True, requires_python=">=3.8")
    assert prediction.failure.kind == "python-unsupported"


@pytest.mark.parametrize(("replaces", "torch"), [("unsatisfied", "2.4.1+cu121"), ("older", "2.5.1"), ("all", "2.5.1")])
def test_what_a_later_install_keeps(replaces, torch):
    prediction = predicted("torch<2.6", target=WINDOWS, before=route_of(CU121, "torch==2.4.1"), replaces=replaces)
    assert versions(prediction) == {"torch": torch}
    assert ("torch" in prediction.inherited) == (replaces == "unsatisfied")


def test_preferring_what_is_installed_leaves_the_finder_as_it_was():
    installed = predicted(CU121, "torch==2.4.1").selected["torch"]
    asked = predicted("torch<2.6")
    finder = finder_for(asked.requirements["torch"], asked.sources, LINUX, MATRIX)
    assert next(finder.prefer_installed(installed, upgrade=False).candidates()) is installed
    assert next(finder.candidates()).build.full_version == "2.5.1"


def test_a_chain_predicts_each_step_at_most_twice(monkeypatch):
    chain = [route_of(CU121, "torch==2.4.1")]
    while len(chain) < 40:
        chain.append(route_of("torch", before=chain[-1]))
    steps_read = []
    sources_of = predict_module.sources_of
    monkeypatch.setattr(predict_module, "sources_of", lambda *arguments: steps_read.append(1) or sources_of(*arguments))
    assert {versions(predict(route, LINUX, MATRIX))["torch"] for route in chain} == {"2.4.1+cu121"}
    assert len(steps_read) < 2 * len(chain)


def test_an_earlier_step_is_predicted_for_each_machine():
    route = route_of("torch", before=route_of("torch==2.4.1"))
    variants = [predict(route, target, MATRIX).selected["torch"].build.variant for target in (LINUX, WINDOWS)]
    assert variants == ["cu121", "cpu"]
