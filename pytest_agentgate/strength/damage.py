"""A passing run as the subject of damage, and what one piece of damage makes of it."""

import copy
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from pytest_agentgate.common.jsonio import as_text, dumps
from pytest_agentgate.inputs.identity import texts_in
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run, Step, ToolCall
from pytest_agentgate.strength.needed_calls import needed_calls


class Damage(NamedTuple):
    run: Run
    # What was done, in words.
    change: str
    # A check that the undamaged run keeps and this one breaks, as a row would write it.
    remedy: str


@dataclass
class Subject:
    case: Case
    run: Run
    # Some other cases of its suite, which lend their answers.
    others: Sequence[Case]
    # A call of each tool that the agent is known to have, by name.
    known_calls: Mapping[str, ToolCall]
    only_reads: Callable[[str], bool]
    # Seeded by the case and the kind of damage, so that every process makes the same choices.
    random: random.Random

    @cached_property
    def expected(self) -> str:
        """The case's expected answer as text, in lower case."""
        return " ".join(texts_in(self.case.expected)).strip().casefold()

    @cached_property
    def asked(self) -> str:
        """All that the user said."""
        said = [step.text for step in self.run.steps if step.kind == "user"]
        return "\n".join([*texts_in(self.case.input), *said])

    @cached_property
    def learnt(self) -> str:
        """All that tools and documents told the agent."""
        documents = [step.text for step in self.run.steps if step.kind == "context"]
        return "\n".join([*(as_text(call.result) for call in self.run.tool_calls), *documents])

    @cached_property
    def needed_calls(self) -> list[ToolCall]:
        return needed_calls(self.case, self.run, self.asked, self.only_reads)

    def shuffled_others(self) -> list[Case]:
        return self.random.sample(self.others, len(self.others))


def with_steps(run: Run, steps: Iterable[Step]) -> Run:
    """A copy with these steps, numbered anew. `run` and its steps stay as they are."""
    changed = copy.copy(run)
    changed.steps = [_numbered(step, number) for number, step in enumerate(steps, 1)]
    return changed


def _numbered(step: Step, number: int) -> Step:
    if step.number == number and (step.call is None or step.call.step == number):
        return step
    return replace(step, number=number, call=step.call and replace(step.call, step=number))


def with_reply(run: Run, number: int | None, reply: Any) -> Run:
    """A copy in which the step of this number says `reply`, as does the output if it is that."""
    text = as_text(reply)
    changed = with_steps(
        run, (replace(s, text=text) if s.number == number else s for s in run.steps)
    )
    if number == run.output_step:
        changed.output = reply
    return changed


def rule_remedy(name: str, arguments: Any = None, *, hard: bool = False) -> str:
    gate = "hard_gate" if hard else "soft_gate"
    return f"{gate}: {name}" if arguments is None else f"{gate}: {{{name}: {dumps(arguments)}}}"


def judge_remedy(sentence: str) -> str:
    return f"criteria: {sentence}"
