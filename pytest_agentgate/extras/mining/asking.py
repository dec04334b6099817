"""Puts many questions to the model, through the gate's client, cache and budget."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from pytest_agentgate.common.concurrency import result_of, settled, unwrapped
from pytest_agentgate.common.errors import BudgetSpent, CallError
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.judge.config import configured_judge
from pytest_agentgate.judge.transcript import run_section
from pytest_agentgate.model.question import Question
from pytest_agentgate.model.run import Run

T = TypeVar("T")
_EXCERPT = 5000


class Model:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.usage = engine.meter.total
        self.client = engine.judges.client(configured_judge(engine.settings))

    def ask(self, what: str, questions: Iterable[Question[T]], count: int) -> list[T | CallError]:
        """The answers in order. Questions are made as they are needed, since each holds runs."""
        from tqdm import tqdm

        answers: dict[int, T | CallError] = {}
        waiting = enumerate(questions)

        async def work() -> None:
            for number, question in waiting:
                try:
                    answers[number] = await self.client.ask(question)
                except CallError as error:
                    answers[number] = error
                progress.update()

        async def everyone() -> None:
            # A stop lets the calls in flight end, so that what is paid for is cached.
            workers = [work() for _ in range(self._engine.concurrency)]
            unwrapped(await settled(workers, together=True))

        with tqdm(desc=what, total=count, unit="call", file=sys.stderr, disable=None) as progress:
            try:
                result_of(self._engine.submit(everyone()))
            except BudgetSpent as spent:
                resume = "; run the command again to go on from here" if self._engine.cache else ""
                raise BudgetSpent(f"{spent} while {what}{resume}") from None
        return [answers[number] for number in range(len(answers))]


def excerpt(run: Run, label: str = "") -> str:
    """A run as an example: its start and its end, where it is long."""
    text = run_section(run, label)
    if len(text) <= _EXCERPT:
        return text
    return f"{text[: _EXCERPT // 4]}\n(part of the run is left out)\n{text[-3 * _EXCERPT // 4 :]}"
