"""A look-up from each value to the keys that list it, which is cheap to update."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

_NOTHING: frozenset[str] = frozenset()


class ReverseIndex(NamedTuple):
    """An immutable many-to-many mapping, such as from each path to the sub-projects that read it."""

    values_by_key: Mapping[str, frozenset[str]] = {}
    keys_by_value: Mapping[str, frozenset[str]] = {}

    def values_of(self, key: str) -> frozenset[str]:
        return self.values_by_key.get(key, _NOTHING)

    def keys_with(self, value: str) -> frozenset[str]:
        return self.keys_by_value.get(value, _NOTHING)

    def toggled_by(self, entries: Mapping[str, frozenset[str]]) -> dict[str, set[str]]:
        """Return each value that `entries` would add or remove, with the keys that gain or lose it."""
        toggled = defaultdict(set)
        for key, values in entries.items():
            for value in values ^ self.values_of(key):
                toggled[value].add(key)
        return toggled

    def updated(self, entries: Mapping[str, frozenset[str]]) -> "ReverseIndex":
        """Return an index in which the keys of `entries` have these values in place of their earlier ones."""
        toggled = self.toggled_by(entries)
        if not toggled:
            return self
        changed = {value: self.keys_with(value) ^ keys for value, keys in toggled.items()}
        return ReverseIndex({**self.values_by_key, **entries}, {**self.keys_by_value, **changed})
