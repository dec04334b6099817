"""The judge's part of the table: many rules in a call, and each pair in both orders.

One answer says both who breaks a rule and who breaks it more. Dropping rules between those two
steps would save calls, but by labels that the cross-validation must not have seen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pytest_agentgate.common.errors import CallError, StopRun
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.extras.mining.asking import Model
from pytest_agentgate.extras.mining.candidates import Candidate, Table
from pytest_agentgate.extras.mining.labelled_pairs import LabelledPair
from pytest_agentgate.judge.reply import InvalidReply, object_schema
from pytest_agentgate.judge.transcript import LEGEND, fenced, run_section, section
from pytest_agentgate.model.question import Question

# Whether A breaks the rule, whether B does, and A's lead.
_ANSWERS = {
    "neither": (0, 0, 0),
    "A": (1, 0, -1),
    "B": (0, 1, 1),
    "both": (1, 1, 0),
    "both, A more": (1, 1, -1),
    "both, B more": (1, 1, 1),
}
_TASK = (
    "Two runs of an AI agent, A and B, had the same input. For each rule, say which run BREAKS "
    "it. Their order is arbitrary and length is no merit. A rule that does not apply is broken "
    "by neither."
)
_MOST_FAILED = 0.1


@dataclass(slots=True)
class Compared:
    table: Table
    # By rule's text: the share of pairs on which both orders gave the same lead.
    consistency: dict[str, float]
    failures: list[CallError]


def batches(candidates: Sequence[Candidate], size: int) -> list[Sequence[Candidate]]:
    return [candidates[at : at + size] for at in range(0, len(candidates), size)]


def comparison_questions(
    candidates: Sequence[Candidate], pairs: Sequence[LabelledPair], size: int
) -> Iterator[Question[list[str]]]:
    for batch in batches(candidates, size):
        keys = [f"r{number}" for number in range(1, len(batch) + 1)]
        rules = "\n".join(f"{k}: {fenced(c.text)}" for k, c in zip(keys, batch, strict=True))
        instructions = (
            f"{_TASK}\n\n{LEGEND}\n\nRules:\n{rules}\n\nReply with one JSON object and nothing "
            f'else, with a key for every rule:\n{{"r1":{"|".join(map(dumps, _ANSWERS))},...}}'
        )
        schema = object_schema({key: {"type": "string", "enum": list(_ANSWERS)} for key in keys})
        validate = partial(_answers, keys)
        for pair in pairs:
            asked = section("input", pair.input)
            for first, second in ((pair.chosen, pair.rejected), (pair.rejected, pair.chosen)):
                material = asked + run_section(first, "A") + run_section(second, "B")
                yield Question(instructions, material, schema, validate)


def _answers(keys: list[str], reply: dict[str, Any]) -> list[str]:
    for key in keys:
        if not isinstance(reply.get(key), str) or reply[key] not in _ANSWERS:
            raise InvalidReply(f"{key} is {reply.get(key)!r}, not one of {list(_ANSWERS)}")
    return [reply[key] for key in keys]


def compare(
    model: Model, candidates: Sequence[Candidate], pairs: Sequence[LabelledPair], size: int
) -> Compared:
    count = 2 * len(pairs) * len(batches(candidates, size))
    answers = model.ask("comparing", comparison_questions(candidates, pairs, size), count)
    failures = [answer for answer in answers if isinstance(answer, CallError)]
    if len(failures) > _MOST_FAILED * count:
        raise StopRun(
            f"{len(failures):,} of {count:,} comparisons got no answer, too many to mine from "
            f"({failures[0]}); run again, with a lower --rules-per-call if replies were unusable"
        )
    cells = np.zeros((2, 3, len(candidates), len(pairs)), "f4")
    for number, orders in enumerate(zip(answers[::2], answers[1::2], strict=True)):
        batch, pair = divmod(number, len(pairs))
        valid = [order for order in orders if not isinstance(order, CallError)]
        # One order alone would bring the judge's position bias in.
        if len(valid) == 2:
            values = np.array([[_ANSWERS[answer] for answer in order] for order in valid])
            cells[:, :, batch * size : (batch + 1) * size, pair] = values.swapaxes(1, 2)
    (good, bad, lead), (swapped_bad, swapped_good, lag) = cells
    rates = (((good + swapped_good) / 2).astype("f2"), ((bad + swapped_bad) / 2).astype("f2"))
    agreed = (lead == -lag).mean(axis=1).round(4).tolist()
    consistency = {each.text: share for each, share in zip(candidates, agreed, strict=True)}
    return Compared(Table(list(candidates), *rates, (lead - lag) / 2), consistency, failures)
