"""Asks the model for candidate rules, from pairs, bad cases and the user's own rules."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.text import clip
from pytest_agentgate.extras.mining.asking import excerpt
from pytest_agentgate.extras.mining.candidates import Candidate
from pytest_agentgate.extras.mining.differences import FeatureDifference
from pytest_agentgate.extras.mining.labelled_pairs import LabelledPair, shuffled
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.judge.reply import InvalidReply, object_schema
from pytest_agentgate.judge.transcript import LEGEND, section
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.question import Question
from pytest_agentgate.model.vocabulary import LAYERS

LAYER_HELP = (
    "A layer says where a fault would lie: prompt (instructions and format), context (what was "
    "retrieved), tools, reasoning (decisions and claims) or business (the outcome)."
)
_PAIRS_PER_SAMPLE = 3
_BAD_CASES_PER_SAMPLE = 2
# Pairs that the model saw cannot test its rules, so most must stay unseen.
_MOST_SHOWN = 0.15
_MOST_DIFFERENCES = 12
_MOST_OWN_RULES = 30
_LONGEST_RULE = 300
_ANGLES = (
    "what the chosen runs do well",
    "what the rejected runs do wrong",
    "how a run fits its input: limits, needs and special cases",
)


def examples(pairs: Sequence[LabelledPair], options: Options, seed: int) -> list[LabelledPair]:
    """The pairs that the model is shown, each from another group."""
    by_group = {pair.group: pair for pair in pairs}
    most = min(options.samples * _PAIRS_PER_SAMPLE, max(1, int(_MOST_SHOWN * len(by_group))))
    return [by_group[group] for group in shuffled(by_group, "examples", seed)[:most]]


def proposal_questions(
    shown: Sequence[LabelledPair],
    bad_cases: Sequence[Case],
    own: Sequence[Candidate],
    found: Sequence[FeatureDifference],
    options: Options,
) -> list[Question[list[Candidate]]]:
    rule = object_schema(
        {"text": {"type": "string"}, "layer": {"type": "string", "enum": list(LAYERS)}}
    )
    rules = {"type": "array", "items": rule, "minItems": 1, "maxItems": options.per_sample}
    instructions = "\n\n".join(
        [
            "You write rules for grading an AI agent. In each pair of runs, the chosen one did "
            f"better than the rejected one. Propose up to {options.per_sample} different rules "
            "that good runs keep and bad runs break. A rule is one short sentence about one thing, "
            "states what a good run does, can be checked on a single run, and applies beyond "
            "these examples. Never mention chosen or rejected. Write in the language of the runs.",
            LAYER_HELP,
            LEGEND,
            "Reply with one JSON object and nothing else:\n"
            '{"rules":[{"text":"...","layer":"..."}]}',
        ]
    )
    statistics = "\n".join(
        f"- {each.feature}: chosen {each.sides[0]}, rejected {each.sides[1]}; the chosen side is "
        f"higher in {each.higher} pairs and lower in {each.lower}"
        for each in found[:_MOST_DIFFERENCES]
    )
    known = "\n".join(f"- {candidate.text}" for candidate in own[:_MOST_OWN_RULES])
    ground = _titled("Measured over all pairs (median, and 10th to 90th percentile):", statistics)
    ground += _titled("The team's own rules; sharpen them or add what they miss:", known)
    pairs, bad = cycle(shown), cycle(bad_cases)

    def validate(reply: dict[str, Any]) -> list[Candidate]:
        return _candidates(reply)[: options.per_sample]

    def question(number: int) -> Question[list[Candidate]]:
        parts = [ground]
        for pair in islice(pairs, min(_PAIRS_PER_SAMPLE, len(shown))):
            runs = excerpt(pair.chosen, "chosen") + excerpt(pair.rejected, "rejected")
            parts.append(f"A pair:\n{_input(pair.input)}{runs}")
        for case in islice(bad, min(_BAD_CASES_PER_SAMPLE, len(bad_cases))):
            assert case.run
            parts.append(f"A run that went wrong:\n{_input(case.input)}{excerpt(case.run, 'bad')}")
        parts.append(f"Look above all at {_ANGLES[number % len(_ANGLES)]}.")
        schema = object_schema({"rules": rules})
        return Question(instructions, "\n".join(parts), schema, validate, (number,))

    return [question(number) for number in range(options.samples)]


def _input(value: Any) -> str:
    return section("input", clip(as_text(value), 2000))


def _titled(title: str, text: str) -> str:
    return text and f"{title}\n{section('reference', text)}"


def _candidates(reply: dict[str, Any]) -> list[Candidate]:
    rules = reply.get("rules")
    if not isinstance(rules, list) or not all(
        isinstance(rule, dict) and isinstance(rule.get("text"), str) for rule in rules
    ):
        raise InvalidReply("`rules` must be a list of objects, each with a `text`")
    return [
        Candidate(text, "model", layer=rule["layer"] if rule.get("layer") in LAYERS else None)
        for rule in rules
        if 0 < len(text := " ".join(rule["text"].split())) <= _LONGEST_RULE
    ]
