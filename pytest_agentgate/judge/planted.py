"""Tells the judge's own verdict from one that the graded text holds, and the judge repeats."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.judge.quotes import comparable, unescaped


class Planted:
    """What `material` says in the terms of `schema`, whose closed choices make up a verdict."""

    def __init__(self, material: str, schema: dict[str, Any]) -> None:
        self._material = material
        self._choices = set(_choice_names(schema))

    def spells(self, reply: dict[str, Any]) -> bool:
        """Whether the material makes every choice that `reply` makes, in any notation."""
        choices = [(name, value) for name, value in _leaves(reply) if name in self._choices]
        return bool(choices) and all(self._says(name, as_text(value)) for name, value in choices)

    def holds(self, reply: dict[str, Any]) -> bool:
        """Whether the material has the reply's reasons too, so that nothing in it is new."""
        words = comparable(self._material)
        return all(
            comparable(name) + comparable(as_text(value)) in words for name, value in _leaves(reply)
        )

    @cached_property
    def _text(self) -> str:
        return unescaped(self._material).text.casefold()

    def _says(self, name: str, value: str) -> bool:
        name, value = re.escape(name.casefold()), re.escape(value.casefold())
        return bool(re.search(rf"{name}(?<![a-z]{name})\W+{value}(?![a-z0-9])", self._text))


def _choice_names(schema: dict[str, Any]) -> Iterator[str]:
    for name, shape in schema.get("properties", {}).items():
        if "enum" in shape:
            yield name
        yield from _choice_names(shape)


def _leaves(reply: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in reply.items():
        if isinstance(value, dict):
            yield from _leaves(value)
        else:
            yield name, value
