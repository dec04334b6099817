"""Asks a model until there is a valid answer: recording, cache, budget, retries."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

from pytest_agentgate.common import http
from pytest_agentgate.common.errors import CallError, StopRun
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge.cache import ReplyCache
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.endpoint import (
    Completion,
    Endpoint,
    Forbidden,
    Messages,
    RateLimited,
    SteppedDown,
    TimedOut,
    Transient,
)
from pytest_agentgate.judge.reply import InvalidReply, read_reply
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.judge.throttle import PATIENCE_SECONDS, Throttle
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.question import Question
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.trial.current import current_trial

T = TypeVar("T")
# How often one question may meet each kind of fault.
_MOST_FAULTS: dict[type[Exception], int] = {
    InvalidReply: 3,
    TimedOut: 2,
    Transient: 5,
    RateLimited: 12,
}
# This many questions in a row without any answer from the server are an outage.
_OUTAGE = 8


class JudgeClient:
    """All calls of one process to one judge. Use it on one event loop."""

    def __init__(
        self,
        judge: Judge,
        settings: Settings,
        meter: Meter,
        cache: ReplyCache | None,
        *,
        concurrency: int,
        replayed: Mapping[str, Any] | None = None,
    ) -> None:
        self.judge = judge
        self._endpoint = Endpoint(judge, settings.judge_timeout)
        self.info = JudgeInfo(judge.model, judge.fingerprint, self._endpoint.accepted)
        self._recording = settings.record is not None
        self._meter, self._cache, self._replayed = meter, cache, replayed
        self._throttle = Throttle(concurrency)
        self._unanswered = 0
        self._stopped: StopRun | None = None

    async def ask(self, question: Question[T]) -> T:
        """Raises `CallError` if this question gets no valid answer, `StopRun` if none will."""
        key = digest(
            self.judge.fingerprint,
            question.instructions,
            question.material,
            question.salt,
            length=32,
        )
        cache_key = digest(key, self.judge.endpoint, self.judge.headers, length=32)
        text = self._stored(key, cache_key)
        answer: list[T] = []
        if text is not None:
            with contextlib.suppress(InvalidReply):
                answer.append(read_reply(text, question.validate))
                self._meter.charge(Usage(cached_calls=1))
        if not answer:
            if self._replayed is not None:
                raise CallError("the recording has no reply to this prompt; record it again")
            text = await self._call(question)
            answer.append(read_reply(text, question.validate))
            if self._cache:
                self._cache.put(cache_key, self.judge.model, text)
        if self._recording and (trial := current_trial()):
            trial.recording[key] = text
        return answer[0]

    async def close(self) -> None:
        await self._endpoint.close()

    def _stored(self, key: str, cache_key: str) -> str | None:
        if self._replayed is not None:
            return self._replayed.get(key)
        return self._cache.get(cache_key) if self._cache else None

    async def _call(self, question: Question[T]) -> str:
        faults: Counter[type[Exception]] = Counter()
        reminder = ""
        while True:
            await self._throttle.acquire(first=bool(faults))
            sent_in_round = self._throttle.round
            try:
                text = await self._attempt(question, reminder)
                read_reply(text, question.validate)
                return text
            except SteppedDown:
                faults[SteppedDown] += 1
                continue
            except InvalidReply as fault:
                self._count(fault, faults)
                reminder = f"\n\nYour last reply was unusable: {fault}. Reply with the JSON alone."
                continue
            except Transient as fault:
                pause = self._pause(fault, faults[type(fault)], sent_in_round)
                self._count(fault, faults)
            finally:
                self._throttle.release()
            await asyncio.sleep(pause)

    async def _attempt(self, question: Question[T], reminder: str) -> str:
        if self._stopped:
            raise self._stopped
        messages: Messages = [
            {"role": "system", "content": redact(question.instructions)},
            {"role": "user", "content": redact(question.material) + reminder},
        ]
        model, tokens = self.judge.model, question.tokens
        with self._meter.judge_call(model, tokens):
            try:
                completion = await self._endpoint.complete(messages, question.schema)
            except StopRun as stop:
                if isinstance(stop, Forbidden) and self._throttle.ever_succeeded:
                    raise CallError(str(stop)) from None
                raise self._stop(str(stop)) from None
        self._throttle.succeeded()
        self._unanswered = 0
        used = completion.prompt_tokens or tokens, completion.completion_tokens or 0
        self._meter.charge(self._meter.priced(model, *used))
        _refuse_trimmed(completion, tokens)
        return completion.text(self.judge)

    def _pause(self, fault: Transient, earlier: int, sent_in_round: int) -> float:
        if isinstance(fault, RateLimited):
            pause = self._throttle.refused(sent_in_round, fault.retry_after)
            if pause is None:
                raise self._stop(
                    f"the judge's rate limit does not lift ({fault}); check the account's quota"
                )
            return pause
        if fault.retry_after is not None:
            return min(fault.retry_after, PATIENCE_SECONDS)
        return http.backoff(earlier) * random.uniform(0.5, 1)

    def _count(self, fault: Exception, faults: Counter[type[Exception]]) -> None:
        faults[type(fault)] += 1
        if (times := faults[type(fault)]) < _MOST_FAULTS[type(fault)]:
            return
        if isinstance(fault, InvalidReply):
            raise CallError(f"no valid reply in {times} attempts; the last: {fault}") from None
        self._unanswered += 1
        if self._unanswered >= _OUTAGE:
            raise self._stop(f"the judge is not answering: {fault}")
        raise CallError(f"no answer in {times} attempts; the last: {fault}") from None

    def _stop(self, message: str) -> StopRun:
        self._stopped = self._stopped or StopRun(message)
        return self._stopped


def _refuse_trimmed(completion: Completion, sent: int) -> None:
    """Ollama cuts a prompt to its context size, a power of two, and says nothing."""
    read = completion.prompt_tokens
    # No real context is this small: such a count is a proxy's placeholder.
    if read is None or read < 256:
        return
    at_context_size = abs(read - 2 ** (read.bit_length() - 1)) <= 4 or (read + 1) & read == 0
    if sent > read * (1.25 if at_context_size and read > 1000 else 2):
        raise CallError(
            f"about {sent:,} prompt tokens were sent and the server read {read:,}: it trimmed the "
            "prompt to its context size; raise that (Ollama: OLLAMA_CONTEXT_LENGTH)"
        )
