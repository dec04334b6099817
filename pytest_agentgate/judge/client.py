"""Asks a model until there is a valid answer, within the budget and the endpoint's limits."""

import asyncio
import random
from collections import Counter
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pytest_agentgate.common import http
from pytest_agentgate.common.errors import CallError, Outage, StopRun
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.endpoint import Completion, Endpoint, Messages
from pytest_agentgate.judge.refusals import (
    Forbidden,
    OutOfQuota,
    RateLimited,
    Refused,
    SteppedDown,
    TimedOut,
    TooLong,
    Transient,
    Unauthorized,
)
from pytest_agentgate.judge.replies import Replies
from pytest_agentgate.judge.reply import MOST_INVALID_REPLIES, InvalidReply, read_answer
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.judge.throttle import PATIENCE_SECONDS, Throttle
from pytest_agentgate.judge.trimming import TrimCheck
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.question import Question, estimate_tokens

T = TypeVar("T")
# How often one question may meet each kind of fault.
_MOST_FAULTS: dict[type[Exception], int] = {
    InvalidReply: MOST_INVALID_REPLIES,
    TimedOut: 2,
    Transient: 5,
    RateLimited: 12,
    OutOfQuota: 12,
}
# This many questions in a row without any answer from the server are an outage.
_OUTAGE = 8
# This many questions with no usable reply to any of them show that the model cannot give one.
_HOPELESS = 8
# An endpoint that has worked is suspected only after this many refusals in a row.
_REFUSALS_IN_A_ROW = 3
_HARMLESS_MATERIAL = "Hello."
_CHECK = "`agentgate doctor` tests the judge"


class JudgeClient:
    """All calls of one process to one judge. Use it on one event loop."""

    def __init__(
        self, judge: Judge, settings: Settings, meter: Meter, replies: Replies, *, concurrency: int
    ) -> None:
        self.judge = judge
        self._endpoint = Endpoint(judge, settings.judge_timeout)
        self.info = JudgeInfo(judge.model, judge.fingerprint, self._endpoint.accepted)
        self._meter, self._replies = meter, replies
        self._throttle = Throttle(concurrency)
        self._trim_check = TrimCheck()
        self._unanswered = self._unusable = self._refused = 0
        self._ever_answered = False
        self._asking_why = asyncio.Lock()
        self._stopped: StopRun | None = None

    async def ask(self, question: Question[T]) -> T:
        """Raises `CallError` if this question gets no valid answer, `StopRun` if none will."""
        address = self.judge.endpoint, self.judge.headers
        answer = await self._replies.answer(self.info, question, self._call, address=address)
        self._ever_answered = True
        return answer

    async def close(self) -> None:
        await self._endpoint.close()

    async def _call(self, question: Question[T]) -> tuple[str, T]:
        faults: Counter[type[Exception]] = Counter()
        reminder = ""
        while True:
            await self._throttle.acquire(first=bool(faults))
            sent_in_round = self._throttle.round
            try:
                text = await self._attempt(question, question.material + reminder)
                return text, read_answer(text, question)
            except SteppedDown:
                faults[SteppedDown] += 1
                continue
            except Unauthorized as stop:
                faults[Unauthorized] += 1
                # A token may expire on its way, and its function then gives a new one.
                if callable(self.judge.api_key) and faults[Unauthorized] == 1:
                    continue
                raise self._stop(str(stop)) from None
            except InvalidReply as fault:
                self._count(fault, faults)
                reminder = fault.reminder
                continue
            except Transient as fault:
                pause = self._pause(fault, faults[type(fault)], sent_in_round)
                self._count(fault, faults)
            finally:
                self._throttle.release()
            await asyncio.sleep(pause)

    async def _attempt(self, question: Question[Any], material: str) -> str:
        async def count_with(more: str) -> int | None:
            try:
                return (await self._complete(question, material + more)).prompt_tokens
            except TooLong:
                # A server that refuses a long prompt does not trim one.
                return None

        try:
            completion = await self._complete(question, material)
        except Refused:
            await self._stop_if_all_are_refused(question)
            raise
        prompt = question.instructions + material
        await self._trim_check.verify(prompt, completion.prompt_tokens, count_with)
        return completion.text(self.judge)

    async def _complete(self, question: Question[Any], material: str) -> Completion:
        if self._stopped:
            raise self._stopped
        messages: Messages = [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": material},
        ]
        model = self.judge.model
        tokens = estimate_tokens(question.instructions) + estimate_tokens(material)
        with self._meter.judge_call(model, tokens):
            try:
                completion = await self._endpoint.complete(messages, question.schema)
            except Unauthorized:
                raise
            except StopRun as stop:
                if isinstance(stop, Forbidden) and self._throttle.ever_succeeded:
                    raise Refused(str(stop)) from None
                raise self._stop(str(stop)) from None
        self._throttle.succeeded()
        self._unanswered = self._refused = 0
        used = completion.prompt_tokens or tokens, completion.completion_tokens or 0
        self._meter.charge(self._meter.priced(model, *used))
        return completion

    async def _stop_if_all_are_refused(self, question: Question[Any]) -> None:
        """A bad key and a filtered prompt may both be a 400. A harmless prompt tells them apart."""
        self._refused += 1
        async with self._asking_why:
            if self._stopped:
                raise self._stopped
            if self._throttle.ever_succeeded and self._refused < _REFUSALS_IN_A_ROW:
                return
            try:
                await self._complete(question, _HARMLESS_MATERIAL)
            except Refused as refusal:
                raise self._stop(
                    f"the judge refuses every request ({refusal}); check its key, the model's name "
                    f"and `judge_extra_body`; {_CHECK}"
                ) from None

    def _pause(self, fault: Transient, earlier: int, sent_in_round: int) -> float:
        if isinstance(fault, RateLimited):
            # DashScope uses the same code for a limit that lifts within the minute.
            is_dashscope = (urlsplit(self.judge.endpoint).hostname or "").endswith(".aliyuncs.com")
            no_quota = isinstance(fault, OutOfQuota) and not is_dashscope
            pause = self._throttle.refused(sent_in_round, fault.retry_after, out_of_quota=no_quota)
            if pause is None:
                raise self._stop(
                    f"the judge's rate limit does not lift ({fault}); check the account's quota "
                    "and balance"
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
            self._unusable += 1
            if self._unusable >= _HOPELESS and not self._ever_answered:
                raise self._stop(f"no reply of the judge is usable; the last: {fault}; {_CHECK}")
            raise CallError(f"no valid reply in {times} attempts; the last: {fault}") from None
        self._unanswered += 1
        if self._unanswered >= _OUTAGE:
            raise self._stop(f"the judge is not answering: {fault}")
        raise Outage(f"no answer in {times} attempts; the last: {fault}") from None

    def _stop(self, message: str) -> StopRun:
        self._stopped = self._stopped or StopRun(message)
        return self._stopped
