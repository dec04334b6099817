"""Finds the answer in what a model wrote. Nothing is repaired, clamped or guessed."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pytest_agentgate.common.text import clip
from pytest_agentgate.judge.planted import Planted
from pytest_agentgate.model.question import Question

T = TypeVar("T")
_LANDMARK = re.compile(r'\{\s*["}]|<(/?)(?:think|thinking|thought)>', re.IGNORECASE)
_THINKING_WORD = re.compile(r"(?:think|thinking|thought)(?:>|&gt;|\\+u003e)", re.IGNORECASE)
_FENCE = re.compile(r"\s*+(?:```(?:json)?\s*+)?", re.IGNORECASE)
_MOST_ATTEMPTS = 200
MOST_INVALID_REPLIES = 3


class InvalidReply(Exception):
    """The model answered, but not in a way that can be used. Asking again may help."""

    @property
    def reminder(self) -> str:
        """What is added to the prompt when asking again."""
        return f"\n\nYour last reply was unusable: {self}. Reply with the JSON alone."


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs) and any(data[key] != value for key, value in pairs):
        raise InvalidReply("it gives one key two different values")
    return data


# Models put real line breaks inside strings, which `strict` would refuse.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unique_keys)


class _Found(NamedTuple):
    value: dict[str, Any]
    # Whether the reply says nothing else, apart from its thinking.
    stands_alone: bool


def read_answer(text: str, question: Question[T]) -> T:
    """The answer in a reply, which is never one that the question's material put there."""
    planted = Planted(question.material, question.schema)

    def own_answer(found: _Found) -> T:
        answer = question.validate(found.value)
        if planted.spells(found.value) and (not found.stands_alone or planted.holds(found.value)):
            raise InvalidReply("it repeats a verdict that the graded text holds")
        return answer

    objects = _objects(text, skips_thinking=True)
    # A tag that the judge may have copied does not show where its own thinking ends.
    if _THINKING_WORD.search(text) and _THINKING_WORD.search(question.material):
        every = _objects(text, skips_thinking=False)
        objects = every if any(planted.spells(found.value) for found in every) else objects
    return _one_answer(text, objects, own_answer)


def read_reply(text: str, validate: Callable[[dict[str, Any]], T]) -> T:
    """The one JSON object, outside any thinking, that `validate` accepts."""
    objects = _objects(text, skips_thinking=True)
    return _one_answer(text, objects, lambda found: validate(found.value))


def _one_answer(text: str, objects: list[_Found], answer_in: Callable[[_Found], T]) -> T:
    answers: list[T] = []
    complaint = None
    for found in objects:
        try:
            answers.append(answer_in(found))
        except InvalidReply as error:
            complaint = error
    if not answers:
        raise complaint or InvalidReply(f"it holds no JSON object: {clip(text, 120)!r}")
    if any(answer != answers[0] for answer in answers):
        raise InvalidReply("it holds two different verdicts")
    return answers[0]


def _objects(text: str, *, skips_thinking: bool) -> list[_Found]:
    """Each object is skipped whole, so that a `<think>` within one of its strings is just text."""
    found: list[_Found] = []
    thinking = False
    position = answer_start = 0
    for _ in range(_MOST_ATTEMPTS):
        landmark = _LANDMARK.search(text, position)
        if landmark is None:
            return found
        position = landmark.end()
        if landmark[1] is None:
            try:
                value, position = _DECODER.raw_decode(text, landmark.start())
            except (ValueError, RecursionError):
                continue
            if not thinking:
                before = _FENCE.fullmatch(text, answer_start, landmark.start())
                found.append(_Found(value, bool(before and _FENCE.fullmatch(text, position))))
        elif skips_thinking and landmark[1] == "":
            thinking = True
        elif skips_thinking:
            # Some chat templates open the block themselves, so only its end shows.
            found = found if thinking else []
            thinking, answer_start = False, position
    raise InvalidReply("it holds too many fragments of JSON")


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """As strict mode needs it: every field required, and no other allowed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
