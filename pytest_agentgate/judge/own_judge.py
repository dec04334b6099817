"""A judge that the user writes, such as a provider's native client or a local classifier."""

import weakref
from collections.abc import Awaitable, Mapping
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import cache
from inspect import isroutine
from pathlib import PurePath
from re import Pattern
from typing import Any, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel

from pytest_agentgate.common.errors import CallError, Outage, UsageError
from pytest_agentgate.common.jsonio import as_text, digest
from pytest_agentgate.judge.replies import Replies
from pytest_agentgate.judge.reply import MOST_INVALID_REPLIES, InvalidReply, read_answer
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.question import Question, estimate_tokens
from pytest_agentgate.rules.base import code_fingerprint
from pytest_agentgate.trial.current import Context, current_trial, entered
from pytest_agentgate.trial.raised import Raised

T = TypeVar("T")
Reply = str | Mapping[str, Any]
_DEEPEST_OPTION = 6
# By the id of each judge that is alive.
_first_options: dict[int, str] = {}


@runtime_checkable
class JudgeProtocol(Protocol):
    """Any object with a `model` and an `ask`, sync or async, is a judge.

    Its replies are cached if it also has a `version`, which you change when it would judge
    otherwise for a reason that neither its class's source nor its plain attributes show.

    Example:
        class Native:
            model = "my-model"
            version = 1

            def ask(self, question):
                return client.complete(system=question.instructions, text=question.material)
    """

    model: str

    def ask(self, question: Question[Any]) -> Reply | Awaitable[Reply]:
        """Return an object that fits `question.schema`, or text that holds one."""


class OwnJudge:
    """Holds a user's judge to the session's limits, and validates its replies as a model's."""

    def __init__(self, judge: JudgeProtocol, meter: Meter, replies: Replies) -> None:
        if not isinstance(judge.model, str) or not judge.model:
            raise UsageError(f"the `model` of {type(judge).__name__} must be its name, as text")
        version = getattr(judge, "version", None)
        fingerprint = digest(
            judge.model, version, _source(type(judge)), code_fingerprint(judge.ask)
        )
        self.info = JudgeInfo(judge.model, fingerprint)
        self.judge, self._meter, self._replies = judge, meter, replies
        # The gate cannot see the object's weights change. A version vouches for them. Its
        # attributes may hold a port or a key, so they part caches and make no qualification stale.
        self._address = None if version is None else (_options(judge),)

    async def ask(self, question: Question[T]) -> T:
        return await self._replies.answer(self.info, question, self._call, address=self._address)

    async def _call(self, question: Question[T]) -> tuple[str, T]:
        reminder = ""
        for _ in range(MOST_INVALID_REPLIES):
            text = await self._reply(question, reminder)
            try:
                return text, read_answer(text, question)
            except InvalidReply as fault:
                last, reminder = fault, fault.reminder
        raise CallError(f"no valid reply in {MOST_INVALID_REPLIES} attempts; the last: {last}")

    async def _reply(self, question: Question[T], reminder: str) -> str:
        trial = current_trial()
        assert trial
        question = replace(question, material=question.material + reminder)
        model = self.info.model
        try:
            async with trial.judge_slots:
                # A simulated user asks from within the agent's turn, and is not the agent.
                with self._meter.judge_call(model, question.tokens), entered(Context(trial)):
                    text = as_text(await trial.user_code.call(self.judge.ask, question))
        except Raised as raised:
            if raised.is_signal:
                raise
            is_outage = isinstance(raised.original, ConnectionError | TimeoutError)
            raise (Outage if is_outage else CallError)(raised.message) from None
        self._meter.charge(self._meter.priced(model, question.tokens, estimate_tokens(text)))
        return text


def _options(judge: object) -> str:
    """A digest of the attributes as they first were, since a judge may count its calls in them."""
    if id(judge) in _first_options:
        return _first_options[id(judge)]
    options = digest(_plain_data(object.__getstate__(judge), _DEEPEST_OPTION))
    if hasattr(judge, "__weakref__"):
        _first_options[id(judge)] = options
        weakref.finalize(judge, _first_options.pop, id(judge))
    return options


def _plain_data(value: Any, depth: int) -> Any:
    """What is the same in every process. Of a client or a model, that is only its class."""
    if isinstance(value, str | int | float | PurePath | Enum | Pattern | None):
        return repr(value)
    if is_dataclass(value) or isinstance(value, BaseModel):
        value = object.__getstate__(value)
    if depth and isinstance(value, dict):
        return [[_plain_data(part, depth - 1) for part in item] for item in value.items()]
    if depth and isinstance(value, list | tuple | set | frozenset):
        items = [_plain_data(item, depth - 1) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=as_text)
    return code_fingerprint(value) if isroutine(value) else type(value).__qualname__


@cache
def _source(kind: type) -> str:
    return code_fingerprint(kind)
