"""Fills in `${VARIABLE}` from the environment and `{{name}}` from the turn.

The environment goes first and the turn's values in one pass after it, so that nothing in a case
is ever read as a placeholder.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from pytest_agentgate.agents.conversation import Turn
from pytest_agentgate.common import secrets
from pytest_agentgate.common.errors import CallError, UsageError, suggestion
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.model.case import Case, lookup

_NAMES = ("input", "messages", "conversation_id", "case", "previous")
PLACEHOLDER = re.compile(r"\{\{\s*((?:" + "|".join(_NAMES) + r")(?:\.[^{}]+?)?)\s*\}\}")
_ANY_NAME = re.compile(r"\{\{\s*(\w[^{}]*?)\s*\}\}")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_ABSENT = object()


def with_environment(template: Any, where: str, *, secret: bool = False) -> Any:
    """`$${NAME}` stays `${NAME}`."""

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        # CI systems set a missing secret to the empty text.
        if not (found := os.environ.get(match[2], "").strip()):
            raise UsageError(f"{where} needs the environment variable {match[2]}; set it")
        if secret:
            secrets.protect(found)
        else:
            secrets.protect_named({match[2]: found})
        return found

    return _each_text(template, lambda text: _VARIABLE.sub(value, text))


def prepared(template: Any, where: str, *, secret: bool = False) -> Any:
    """The template with its variables filled in, and its placeholders known to be real."""

    def check(text: str) -> None:
        for name in _ANY_NAME.findall(text):
            head, _, path = name.partition(".")
            if head not in _NAMES:
                raise UsageError(f"{where}: {{{{{name}}}}} is unknown; {suggestion(head, _NAMES)}")
            if head == "case" and not path:
                raise UsageError(f"{where}: name one field of the case, as in {{{{case.id}}}}")

    _each_text(template, check)
    return with_environment(template, where, secret=secret)


class Values:
    """What the placeholders stand for in one turn. `previous` is the agent's last response."""

    def __init__(self, case: Case, turn: Turn, previous: Any) -> None:
        self._case, self._turn, self._previous = case, turn, previous
        self.traceparent = turn.traceparent

    def request(self, template: Any) -> Any:
        """A text that is one placeholder takes the value's own type."""
        if template is not None:
            return _each_text(template, self._typed)
        names = _NAMES[:3] if self._turn.in_conversation else _NAMES[:1]
        return {name: self._value(name) for name in names}

    def text(self, template: str, escape: Callable[[str], str] = str) -> str:
        return PLACEHOLDER.sub(lambda match: escape(as_text(self._value(match[1]))), template)

    def _typed(self, template: str) -> Any:
        whole = PLACEHOLDER.fullmatch(template)
        return self._value(whole[1]) if whole else self.text(template)

    def _value(self, name: str) -> Any:
        head, _, path = name.partition(".")
        if head == "case":
            value = self._case.id if path == "id" else self._case.get(path, _ABSENT)
        elif head == "previous" and self._previous is None:
            return None
        else:
            whole = self._previous if head == "previous" else getattr(self._turn, head)
            value = lookup(whole, path, _ABSENT) if path else whole
        if value is _ABSENT:
            raise CallError(f"the request needs {{{{{name}}}}}, and `{head}` has no field {path!r}")
        return value


def _each_text(template: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(template, Mapping):
        return {key: _each_text(value, change) for key, value in template.items()}
    if isinstance(template, list | tuple):
        return [_each_text(value, change) for value in template]
    return change(template) if isinstance(template, str) else template
