"""Candidates on one field: its bounds, its values, its words, and how it stands to the input."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations, product
from typing import Any

import numpy as np

from pytest_agentgate.common.jsonio import as_text, dumps
from pytest_agentgate.common.text import counted
from pytest_agentgate.extras.mining.candidates import Candidate, Checked, Flags, Floats
from pytest_agentgate.extras.mining.features import Features, Field, cuts, most_common
from pytest_agentgate.model.vocabulary import Layer
from pytest_agentgate.rules.bounds import SLACK
from pytest_agentgate.rules.targets import same

# Handicaps, each about twice the logarithm of how many more variants the form has than a bound.
_BAND = _RATIO = 3.0
_SUBSET = 2.0
_WORD = 4.0
# A bound by an input field has no threshold to fit, where a fixed bound has many.
_GIVEN = -1.0
_OF_FORM = ("required_fields", "min_length", "max_length")
_BAND_CUTS = 12
_MOST_WORDS = 80
_MOST_FOR_SUBSETS = 6
# A word as `whole_word` sees it, which may be the "don" of "don't".
_WORDS = re.compile("[0-9a-z\u00c0-\u024f]+")
# A word that stands alone. Chinese has no spaces to find one by, so its wording is for the judge.
WHOLE_WORD = re.compile(r"(?<![\w'’])[a-z\u00c0-\u024f]{3,}(?![\w'’])")


def bounds(span: tuple[Floats, Floats], **options: int) -> Iterator[tuple[str, str, float, Flags]]:
    """For each threshold: its key in a rule, the words for it, itself, and who breaks it."""
    low, high = span
    for cut in cuts(high, upper=True, **options):
        yield "max", "at most", cut, ~(high <= cut)
    for cut in cuts(low, upper=False, **options):
        yield "min", "at least", cut, ~(low >= cut)


class FieldRules:
    def __init__(self, field: Field, features: Features) -> None:
        self._field, self._features = field, features

    def __iter__(self) -> Iterator[Checked]:
        field = self._field
        if field.path:
            yield self._presence()
        if field.is_countable:
            yield from self._counts()
        if field.is_number:
            yield from self._numbers()
            for name, given in self._features.input_numbers.items():
                yield from self._proportions(name, given)
        elif field.categories and field.path:
            yield from self._categories()
        elif any(isinstance(item, str) for items in field.items for item in items):
            yield from self._texts()
        if field.path:
            for name, values in self._features.inputs.items():
                yield from self._matches(name, values)

    def _made(
        self, text: str, rule: str, arguments: dict[str, Any], broken: Flags, handicap: float = 0
    ) -> Checked:
        field = self._field
        spec = {rule: field.where | arguments}
        sentence = f"{field.name} {text}"
        # What the answer holds is the agent's decision, whatever the rule's own default.
        layer: Layer = "tools" if field.tool else "prompt" if rule in _OF_FORM else "reasoning"
        candidate = Candidate(sentence, "statistics", spec, layer, field.name, handicap)
        return Checked(candidate, broken | field.missing)

    def _any(self, test: Callable[[Any], bool]) -> Flags:
        return np.array([any(map(test, items)) for items in self._field.items])

    def _presence(self) -> Checked:
        blank = self._any(lambda item: not as_text(item).strip())
        checked = self._made("is filled in", "required_fields", {}, blank, _GIVEN)
        arguments = checked.candidate.rule["required_fields"]
        arguments["fields"] = [arguments.pop("field")]
        return checked

    def _counts(self) -> Iterator[Checked]:
        span = self._field.extremes(
            [len(value) if isinstance(value, list) else np.nan for value in values or ()]
            for values in self._field.found
        )
        for key, words, cut, broken in bounds(span):
            text = f"has {words} {counted(int(cut), 'item')}"
            yield self._made(text, "item_count", {key: cut}, broken)

    def _numbers(self) -> Iterator[Checked]:
        span = self._field.span
        for key, words, cut, broken in bounds(span):
            yield self._made(f"is {words} {cut}", "in_range", {key: cut}, broken)
        coarse = list(bounds(span, most=_BAND_CUTS))
        for (key, _, low, under), (other, _, high, over) in product(coarse, coarse):
            if (key, other) == ("min", "max") and low <= high:
                text, limits = f"is from {low} to {high}", {"min": low, "max": high}
                yield self._made(text, "in_range", limits, under | over, _BAND)

    def _proportions(self, name: str, given: Floats) -> Iterator[Checked]:
        low, high = self._field.span
        source = {"from_case": name}
        yield self._made(
            f"is at most {name}", "in_range", {"max": source}, ~(high <= given), _GIVEN
        )
        yield self._made(
            f"is at least {name}", "in_range", {"min": source}, ~(low >= given), _GIVEN
        )
        if (given < 0).any():
            return
        divisor = np.where(given > 0, given, np.nan)
        for key, words, cut, _ in bounds((low / divisor, high / divisor)):
            limit = cut * given
            slack = SLACK * np.abs(limit)
            holds = high <= limit + slack if key == "max" else low >= limit - slack
            arguments = {"to": source, key: cut}
            text = f"is {words} {cut} times {name}"
            yield self._made(text, "in_proportion", arguments, ~holds, _RATIO)

    def _categories(self) -> Iterator[Checked]:
        values = self._field.categories
        sizes = range(1, len(values) - 1 if 3 < len(values) <= _MOST_FOR_SUBSETS else 2)
        for allowed in (subset for size in sizes for subset in combinations(values, size)):
            text = "is " + " or ".join(map(dumps, allowed))
            broken = self._any(_among(allowed, False))
            handicap = _SUBSET if len(allowed) > 1 else 0
            yield self._made(text, "one_of", {"values": list(allowed)}, broken, handicap)
        for value in values:
            verb = "does not include" if self._field.is_list else "is not"
            broken = self._any(_among([value], True))
            yield self._made(f"{verb} {dumps(value)}", "none_of", {"values": [value]}, broken)
            if self._field.is_list:
                quoted = dumps(value)
                lacks = [any(quoted not in as_text(v) for v in x or ()) for x in self._field.found]
                yield self._made(
                    f"includes {quoted}", "contains", {"text": quoted}, np.array(lacks)
                )

    def _texts(self) -> Iterator[Checked]:
        field = self._field
        texts = [[as_text(value) for value in values or ()] for values in field.found]
        span = field.extremes([*map(len, own)] for own in texts)
        for key, words, cut, broken in bounds(span):
            text = f"has {words} {cut:,} characters"
            yield self._made(text, f"{key}_length", {"characters": cut}, broken)
        if field.tool:
            return
        stated = said = texts
        if field.path is None:
            # With no field, `not_contains` reads all that the agent said.
            steps = (run.steps for run in self._features.runs)
            said = [[s.text for s in own if s.kind == "assistant"] for own in steps]
        for by_run, rule, verb in (
            (stated, "contains", "says"),
            (said, "not_contains", "never says"),
        ):
            lowered = ["\n".join(own).lower() for own in by_run]
            sets = [set(_WORDS.findall(text)) for text in lowered]
            counts = Counter(word for text in lowered for word in set(WHOLE_WORD.findall(text)))
            telling = Counter({word: min(n, len(sets) - n) for word, n in counts.items()})
            for word in most_common(telling, _MOST_WORDS):
                broken = np.array([(word in own) != (rule == "contains") for own in sets])
                arguments = {"text": word, "ignore_case": True, "whole_word": True}
                checked = self._made(f"{verb} {dumps(word)}", rule, arguments, broken, _WORD)
                checked.candidate.subject = f"{field.name}: {word}"
                yield checked

    def _matches(self, name: str, given: list[Any]) -> Iterator[Checked]:
        """The field repeats an input's value, or keeps to an input's list."""
        field, source = self._field, {"from_case": name}
        if all(isinstance(value, list) for value in given):
            for rule, words, banned in (("one_of", "among", False), ("none_of", "not among", True)):
                rows = zip(given, field.items, strict=True)
                broken = np.array([any(map(_among(own, banned), items)) for own, items in rows])
                yield self._made(f"is {words} {name}", rule, {"values": source}, broken, _GIVEN)
        elif not any(value is None or value == "" for value in given):
            both = zip(given, field.found, strict=True)
            differs = [not all(same(value, own) for value in found or ()) for own, found in both]
            if any(found and not x for found, x in zip(field.found, differs, strict=True)):
                arguments = {"value": source}
                yield self._made(f"equals {name}", "equals", arguments, np.array(differs), _GIVEN)


def _among(options: Any, wanted: bool) -> Callable[[Any], bool]:
    return lambda item: any(same(item, option) for option in options) == wanted
