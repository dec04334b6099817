"""Finds the answer in what a model wrote. Nothing is repaired, clamped or guessed."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from pytest_agentgate.common.text import clip

T = TypeVar("T")
_LANDMARK = re.compile(r'\{\s*["}]|<(/?)(?:think|thinking|thought)>', re.IGNORECASE)
_MOST_ATTEMPTS = 200


class InvalidReply(Exception):
    """The model answered, but not in a way that can be used. Asking again may help."""


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs) and any(data[key] != value for key, value in pairs):
        raise InvalidReply("it gives one key two different values")
    return data


# Models put real line breaks inside strings, which `strict` would refuse.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unique_keys)


def read_reply(text: str, validate: Callable[[dict[str, Any]], T]) -> T:
    """The one JSON object, outside any thinking, that `validate` accepts."""
    answers: list[T] = []
    complaint = InvalidReply(f"it holds no JSON object: {clip(text, 120)!r}")
    for candidate in _objects(text):
        try:
            answers.append(validate(candidate))
        except InvalidReply as error:
            complaint = error
    if not answers:
        raise complaint
    if any(answer != answers[0] for answer in answers):
        raise InvalidReply("it holds two different verdicts")
    return answers[0]


def _objects(text: str) -> list[dict[str, Any]]:
    """Each object is skipped whole, so that a `<think>` within one of its strings is just text."""
    found: list[dict[str, Any]] = []
    thinking = False
    position = 0
    for _ in range(_MOST_ATTEMPTS):
        landmark = _LANDMARK.search(text, position)
        if landmark is None:
            return found
        position = landmark.end()
        if landmark[1] == "":
            thinking = True
        elif landmark[1] == "/":
            # Some chat templates open the block themselves, so only its end shows.
            found = found if thinking else []
            thinking = False
        else:
            try:
                value, position = _DECODER.raw_decode(text, landmark.start())
            except (ValueError, RecursionError):
                continue
            if not thinking:
                found.append(value)
    raise InvalidReply("it holds too many fragments of JSON")


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """As strict mode needs it: every field required, and no other allowed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
