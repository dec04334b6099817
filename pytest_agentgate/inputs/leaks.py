"""Finds cases that are the same, or nearly, in two splits or among a rubric's examples."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pytest_agentgate.inputs.identity import texts_in
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.plan import Leak
from pytest_agentgate.model.vocabulary import SPLITS

EXAMPLES = "examples"
NO_SPLIT = "unsplit"
# Dice's coefficient over words and pairs of words. One changed word in ten gives 0.84.
MIN_SIMILARITY = 0.8

# Chinese, Japanese and Thai have no spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+|[-+*/=<>%](?= ?\d)")
# A case is compared with the few that share most of its rarest features, so time stays linear.
_RAREST = 12
_PER_FEATURE = 24
_COMPARED = 4


class _Entry(NamedTuple):
    name: str
    features: frozenset[int]


def find_leaks(cases: Iterable[Case], examples: Mapping[str, Any] | None = None) -> list[Leak]:
    """For each case, its nearest twin in the examples and in each earlier split, if it has one."""
    groups: dict[str, list[Case]] = {split: [] for split in (*SPLITS, NO_SPLIT)}
    for case in cases:
        groups[case.split or NO_SPLIT].append(case)
    if not examples and sum(map(bool, groups.values())) < 2:
        return []

    numbers: dict[object, int] = {}
    entries = {EXAMPLES: [_entry(name, value, numbers) for name, value in (examples or {}).items()]}
    for split, members in groups.items():
        entries[split] = [_entry(case.id, _asked(case), numbers) for case in members]
    counts = Counter(chain.from_iterable(e.features for e in chain(*entries.values())))

    leaks = []
    earlier: dict[str, _Index] = {}
    for split in filter(entries.get, entries):
        rarest = [(entry, _rarest(entry, counts)) for entry in entries[split] if entry.features]
        for twin_split, index in earlier.items():
            for entry, features in rarest:
                similarity, twin = index.nearest(entry, features)
                if similarity >= MIN_SIMILARITY:
                    leaks.append(Leak(entry.name, split, twin, twin_split, round(similarity, 3)))
        earlier[split] = _Index(rarest)
    return sorted(leaks, key=lambda leak: (-leak.similarity, leak.case))


class _Index:
    def __init__(self, entries: list[tuple[_Entry, list[int]]]) -> None:
        self._entries = [entry for entry, _ in entries]
        self._exact = {entry.features: entry.name for entry in reversed(self._entries)}
        self._holders: defaultdict[int, list[int]] = defaultdict(list)
        for position, (_, features) in enumerate(entries):
            for feature in features:
                if len(holders := self._holders[feature]) < _PER_FEATURE:
                    holders.append(position)

    def nearest(self, entry: _Entry, rarest: list[int]) -> tuple[float, str]:
        if (twin := self._exact.get(entry.features)) is not None:
            return 1.0, twin
        shared = Counter(chain.from_iterable(self._holders.get(feature, ()) for feature in rarest))
        others = (self._entries[position] for position, _ in shared.most_common(_COMPARED))
        return max(((_dice(entry, other), other.name) for other in others), default=(0.0, ""))


def _asked(case: Case) -> Any:
    if case.input is not None:
        return case.input
    return [case.get(name) for name in ("turns", "user", "chosen", "rejected")]


def _entry(name: str, value: Any, numbers: dict[object, int]) -> _Entry:
    text = unicodedata.normalize("NFKC", " ".join(texts_in(value))).casefold()
    words = _WORD.findall(text) or text.split()
    features = chain(words, pairwise(words))
    return _Entry(name, frozenset([numbers.setdefault(each, len(numbers)) for each in features]))


def _rarest(entry: _Entry, counts: Mapping[int, int]) -> list[int]:
    """A feature that only one case has can lead to no twin."""
    shared = sorted(feature for feature in entry.features if counts[feature] > 1)
    return sorted(shared, key=counts.__getitem__)[:_RAREST]


def _dice(one: _Entry, other: _Entry) -> float:
    return 2 * len(one.features & other.features) / (len(one.features) + len(other.features))
