"""Choosing among the releases of several companions."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from tests.resolve.made_up import MATRIX, matrix_with, predicted, versions
from torchready.resolve import selection

TORCHES = ["2.8.0", "2.7.1", "2.7.0", "2.6.0"]
SPECIFIERS = ["", *(f"{operator}{torch}" for operator in ("==", ">=", "<", "!=") for torch in TORCHES)]


def by_trying_everything(companions):
    """Return the first combination that works, in the order in which a backtracking installer tries them."""
    newest_first = [reversed(list(enumerate(specifiers, start=1))) for specifiers in companions.values()]
    for choice in product(*newest_first):
        for torch in TORCHES:
            if all(torch in SpecifierSet(specifier) for _, specifier in choice):
                releases = [f"{number}.0" for number, _ in choice]
                return {"torch": torch, **dict(zip(companions, releases, strict=True))}
    return {}


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(SPECIFIERS), min_size=1, max_size=4), min_size=1, max_size=4))
def test_the_selection_is_that_of_a_backtracking_installer(releases):
    companions = {f"addon{number}": specifiers for number, specifiers in enumerate(releases)}
    prediction = predicted("torch>=2.6,<=2.8.0", *companions, matrix=matrix_with(companions))
    assert versions(prediction) == by_trying_everything(companions)
    assert (prediction.failure is None) == bool(prediction.selected)


def test_an_earlier_companion_gives_up_its_newest_release_for_a_later_one():
    matrix = matrix_with({"first": ["==2.6.0", "==2.7.0"], "second": ["==2.6.0"]})
    assert versions(predicted("first", "second", matrix=matrix)) == {"torch": "2.6.0", "first": "1.0", "second": "1.0"}


def test_a_capped_companion_has_its_way_before_a_loose_one():
    matrix = matrix_with({"first": ["==2.6.0", "==2.7.0"], "second": ["==2.7.0", "==2.6.0"]})
    assert versions(predicted("first", "second", matrix=matrix))["torch"] == "2.7.0"
    assert versions(predicted("first", "second<9", matrix=matrix))["torch"] == "2.6.0"


def test_a_conflict_with_torch_names_the_companion_alone():
    failure = predicted("torch==2.5.1", "torchaudio", "torchvision==0.17.0").failure
    assert (failure.kind, [build.full_version for build in failure.builds]) == ("conflict", ["0.17.0"])


def test_a_conflict_among_companions_names_the_first_that_leaves_no_torch():
    matrix = matrix_with({"first": [">=2.7"], "second": [">=2.6"], "third": ["<2.7"], "fourth": ["<2.6"]})
    failure = predicted("first", "second", "third", "fourth", matrix=matrix).failure
    assert (failure.kind, [build.package for build in failure.builds]) == ("conflict", ["third", "first"])


def comparisons_for(count, monkeypatch):
    """Count the specifiers tried for `count` loose packages of 24 releases, and a last one that suits none of them."""
    torches = MATRIX.builds("torch", "linux-x86_64").releases
    floors = [f">={torch}" for torch in reversed(torches[:24])]
    companions = {f"addon{number}": floors for number in range(count)} | {"last": [f"<{torches[23]}"]}
    calls = []
    with monkeypatch.context() as patch:
        satisfies = selection.satisfies
        patch.setattr(selection, "satisfies", lambda *arguments: calls.append(1) or satisfies(*arguments))
        failure = predicted(*companions, matrix=matrix_with(companions)).failure
    assert (failure.kind, failure.requirement.name) == ("conflict", "last")
    return len(calls)


def test_the_work_is_linear_in_the_loose_packages(monkeypatch):
    assert comparisons_for(30, monkeypatch) <= 11 * comparisons_for(3, monkeypatch)


@pytest.mark.parametrize(("last", "torch"), [("==2.6.0", "2.6.0"), ("==2.7.0", "2.7.0")])
def test_more_packages_than_the_recursion_limit(last, torch):
    companions = {f"addon{number}": ["==2.6.0", "==2.7.0"] for number in range(1100)} | {"last": [last]}
    selected = versions(predicted(*companions, matrix=matrix_with(companions)))
    assert (selected["torch"], len(selected)) == (torch, 1102)
