"""A judge that the user writes, such as a provider's native client or a local classifier."""

from collections.abc import Awaitable, Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import as_text, digest
from pytest_agentgate.judge.reply import InvalidReply, read_reply
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.question import Question
from pytest_agentgate.trial.current import current_trial
from pytest_agentgate.trial.raised import Raised

T = TypeVar("T")
Reply = str | Mapping[str, Any]


@runtime_checkable
class JudgeProtocol(Protocol):
    """Any object with a `model` and an `ask`, sync or async, is a judge.

    Example:
        class Native:
            model = "my-model"

            def ask(self, question):
                return client.complete(system=question.instructions, text=question.material)
    """

    model: str

    def ask(self, question: Question[Any]) -> Reply | Awaitable[Reply]:
        """Return an object that fits `question.schema`, or text that holds one."""


class OwnJudge:
    """Holds a user's judge to the session's limits, and validates its replies as a model's."""

    def __init__(self, judge: JudgeProtocol, meter: Meter) -> None:
        self.info = JudgeInfo(judge.model, digest(judge.model))
        self._judge, self._meter = judge, meter

    async def ask(self, question: Question[T]) -> T:
        trial = current_trial()
        assert trial
        try:
            async with trial.judge_slots:
                with self._meter.judge_call(self.info.model, question.tokens):
                    reply = await trial.user_code.call(self._judge.ask, question)
            return read_reply(as_text(reply), question.validate)
        except InvalidReply as error:
            raise CallError(f"its reply is unusable: {error}") from None
        except Raised as raised:
            if raised.is_signal:
                raise
            raise CallError(raised.message) from None
