"""Answers a question from a recording or the cache, and stores the replies that were paid for."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.pii import pii_as_references, with_references_filled
from pytest_agentgate.common.secrets import MASK, redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge.reply import InvalidReply, read_answer
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.question import Question
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.observe.reuse.store import reuses
from pytest_agentgate.trial.current import current_trial

T = TypeVar("T")


class ReplyStore(Protocol):
    def get(self, key: str) -> str | None: ...

    def put(self, key: str, model: str, text: str) -> None: ...


class Replies:
    """Shared by all judges of a process."""

    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        cache: ReplyStore | None,
        replayed: Mapping[str, Any] | None,
    ) -> None:
        self._settings, self._meter = settings, meter
        self._cache, self._replayed = cache, replayed

    async def answer(
        self,
        judge: JudgeInfo,
        question: Question[T],
        call: Callable[[Question[T]], Awaitable[tuple[str, T]]],
        *,
        address: tuple[Any, ...] | None,
    ) -> T:
        """`call` gets a reply and its answer. A judge with no `address` is never cached."""
        question = _masked(question)
        task = question.instructions.removesuffix(question.advice)
        key = digest(judge.fingerprint, task, question.material, question.salt, length=32)
        cache = None if address is None else self._cache
        cache_key = digest(key, question.advice, address, length=32)
        if reuses(self._settings):
            cache_key = f"{digest(key, question.advice, length=32)}.{digest(address)}"
        if self._replayed is not None:
            text = self._replayed.get(key)
        elif text := cache.get(cache_key) if cache else None:
            text = with_references_filled(text, question.material)
        if text is not None:
            with contextlib.suppress(InvalidReply):
                answer = read_answer(text, question)
                self._meter.charge(Usage(cached_calls=1))
                self._record(key, text)
                return answer
        if self._replayed is not None:
            raise CallError("the recording has no reply to this prompt; record it again")
        if self._settings.offline:
            raise CallError(
                "--gate-offline: the store has no reply of the judge to this question; "
                "run once without it"
            )
        text, answer = await call(question)
        if cache and (impersonal := pii_as_references(text, question.material)) is not None:
            cache.put(cache_key, judge.model, impersonal)
        self._record(key, text)
        return answer

    def _record(self, key: str, text: str) -> None:
        if self._settings.record is not None and (trial := current_trial()):
            trial.recording[key] = text


def _masked(question: Question[T]) -> Question[T]:
    """Done before the key is made, so that a replay finds its reply without knowing the secret."""
    material = redact(question.material)
    if MASK in material:
        material += (
            f"\n\n{MASK} stands where the run held a key or password, which is hidden from you."
        )
    return replace(question, instructions=redact(question.instructions), material=material)
