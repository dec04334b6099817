"""What a judge is asked, and what the engine needs of a judge."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from pytest_agentgate.model.case import Case
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.run import Run

T = TypeVar("T")
_WIDE = re.compile("[\u2e80-\ud7af]")


@dataclass(frozen=True, slots=True)
class Question(Generic[T]):
    """One question to a judge. `ask` replies with an object that fits `schema`.

    Example:
        def ask(self, question):
            return client.complete(system=question.instructions, text=question.material)
    """

    # The same for many questions, and sent first, so that providers' prefix caches apply.
    instructions: str
    material: str
    schema: dict[str, Any]
    # Turns the reply's JSON object into the answer, or raises `InvalidReply`.
    validate: Callable[[dict[str, Any]], T]
    # Tells apart calls that must stay independent: a case's trials, samples and rounds.
    salt: tuple[Any, ...] = ()
    # What the material was made from, for a judge that reads no prompt.
    case: Case | None = None
    runs: tuple[Run, ...] = ()
    # The end of `instructions`, where that only explains a check that code makes of every reply.
    # Recordings and fingerprints leave it out, so that it can be reworded.
    advice: str = ""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.instructions) + estimate_tokens(self.material)


class ConnectedJudge(Protocol):
    """A judge within one session's limits, budget and cache."""

    info: JudgeInfo

    async def ask(self, question: Question[T]) -> T:
        """Raises `CallError` if this question gets no valid answer, `StopRun` if none will."""


def estimate_tokens(text: str) -> int:
    """On the low side for any tokenizer: four letters a token, or two Chinese characters."""
    wide = 0 if text.isascii() else len(_WIDE.findall(text))
    return (len(" ".join(text.split())) + wide) // 4
