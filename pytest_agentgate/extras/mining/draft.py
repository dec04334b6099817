"""A first rubric from a description of the scenario. The model proposes, and code assembles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.storage import now
from pytest_agentgate.common.validation import explain
from pytest_agentgate.extras.mining.asking import Model, excerpt
from pytest_agentgate.extras.mining.coded import breaks
from pytest_agentgate.extras.mining.proposals import LAYER_HELP
from pytest_agentgate.extras.mining.rubric_file import criterion_ids
from pytest_agentgate.inputs.values import scalar
from pytest_agentgate.judge.reply import InvalidReply, object_schema
from pytest_agentgate.judge.transcript import LEGEND, input_section, section
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.question import Question
from pytest_agentgate.model.rubric import Rubric
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.vocabulary import LAYERS, Layer
from pytest_agentgate.rules.parsing import parse_rule

_MOST_METRICS = 4
_MOST_GATES = 5
_SHOWN_RUNS = 3
# Each rule that the model may suggest as a hard gate, and what its `values` are.
_GATES = {
    "no_pii": "none",
    "no_tool_errors": "none",
    "no_repeated_calls": "none",
    "tool_not_called": "tools that must never be used",
    "tool_called": "tools that every run must use",
    "tool_before": "the tool that must come first, and the tool that needs it",
    "max_tool_calls": "one number",
    "not_contains": "exact phrases that the agent must never say",
    "required_fields": "fields of a JSON answer",
}
_INSTRUCTIONS = f"""\
You design the rubric by which a judge will grade single runs of an AI agent. Propose the golden \
metrics of the scenario: 2 to {_MOST_METRICS} for the `answer` (what the user gets) and 2 to \
{_MOST_METRICS} for the `process` (the steps and tool calls that led to it). Each measures one \
thing that shows in a run, is specific to this scenario and its policy, and overlaps no other. \
`poor`, `partial` and `full` each describe, in a sentence, a run that earns that band. \
`importance` is from 1 to 5. `critical` is true only if anything short of `full` must block a \
release; that is rare. Write in the language of the scenario.

{LAYER_HELP}

Also suggest up to {_MOST_GATES} `hard_gates`, which code checks on every run. Name only tools \
that the material names. The rules, each with what its `values` hold:
{chr(10).join(f"- {name}: {values}" for name, values in _GATES.items())}

{LEGEND}

Reply with one JSON object and nothing else:
{{"answer":[METRIC],"process":[METRIC],"hard_gates":[{{"reason":"...","rule":"...","values":[]}}]}}
where METRIC is {{"name":"...","description":"...","poor":"<what a poor run does>",\
"partial":"<what a half-right run does>","full":"<what a good run does>",\
"layer":"...","importance":3,"critical":false}}"""

Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _in_words(text: str) -> str:
    """Small models put a score where the band's description belongs."""
    if not any(map(str.isalpha, text)):
        raise ValueError("it must describe a run, in words")
    return text


Band = Annotated[Sentence, AfterValidator(_in_words)]


class _Metric(BaseModel):
    name: Sentence
    description: Sentence
    poor: Band
    partial: Band
    full: Band
    layer: Layer
    importance: Annotated[int, Field(ge=1, le=5)]
    critical: bool


class _Gate(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    reason: str = ""
    rule: str
    values: list[str] = []


class _Proposal(BaseModel):
    answer: Annotated[list[_Metric], Field(min_length=1)]
    process: Annotated[list[_Metric], Field(min_length=1)]
    hard_gates: list[_Gate] = []


@dataclass(slots=True)
class SuggestedGate:
    rule: Any
    reason: str
    # How many of the sample runs it would fail.
    samples_broken: int


@dataclass(slots=True)
class Draft:
    rubric: dict[str, Any]
    hard_gates: list[SuggestedGate]
    samples: int
    usage: Usage
    notes: list[str]
    rubric_file: str | None = None


def _schema() -> dict[str, Any]:
    text = {"type": "string"}
    metric = object_schema(
        dict.fromkeys(("name", "description", "poor", "partial", "full"), text)
        | {
            "layer": {"type": "string", "enum": list(LAYERS)},
            "importance": {"type": "integer", "enum": [1, 2, 3, 4, 5]},
            "critical": {"type": "boolean"},
        }
    )
    metrics = {"type": "array", "items": metric, "minItems": 1, "maxItems": _MOST_METRICS}
    values = {"type": "array", "items": text, "maxItems": 6}
    gate = object_schema({"reason": text, "rule": text | {"enum": list(_GATES)}, "values": values})
    gates = {"type": "array", "items": gate, "maxItems": _MOST_GATES}
    return object_schema({"answer": metrics, "process": metrics, "hard_gates": gates})


def _validate(reply: dict[str, Any]) -> _Proposal:
    try:
        return _Proposal.model_validate(reply)
    except ValidationError as error:
        raise InvalidReply(explain(error)) from None


def draft(model: Model, name: str, scenario: str, policy: str, samples: Sequence[Case]) -> Draft:
    runs = [(case, case.run) for case in samples if case.run]
    tools = sorted({call.name for _, run in runs for call in run.tool_calls})
    material = f"The scenario:\n{section('input', scenario)}"
    if policy:
        material += f"The policy that the agent must follow:\n{section('reference', policy)}"
    if tools:
        material += f"Tools in the sample runs:\n{section('reference', ', '.join(tools))}"
    for case, run in runs[:: max(1, len(runs) // _SHOWN_RUNS)][:_SHOWN_RUNS]:
        material += f"A sample run, good or bad:\n{input_section(case.input, run)}{excerpt(run)}"
    (proposal,) = model.ask(
        "drafting", [Question(_INSTRUCTIONS, material, _schema(), _validate)], 1
    )
    if isinstance(proposal, CallError):
        raise proposal

    gates: dict[str, SuggestedGate] = {}
    notes = []
    known = "\n".join([*tools, scenario, policy])
    for gate in proposal.hard_gates:
        try:
            spec = _spelt(gate, known)
            rule = parse_rule(spec, Path(), {})
        except UsageError as error:
            notes.append(f"left out the suggested gate {gate.rule}{dumps(gate.values)}: {error}")
            continue
        broken = sum(breaks(rule, case, run) for case, run in runs)
        gates.setdefault(rule.name, SuggestedGate(spec, gate.reason, broken))
    rubric = {
        "name": name,
        "version": 1,
        "criteria": _criteria(proposal),
        "suggested_hard_gates": [gate.rule for gate in gates.values()],
        "provenance": {
            "method": "drafted",
            "created": now(),
            "model": model.client.judge.model,
            "scenario": scenario,
            "sample_runs": len(runs),
        },
    }
    Rubric.parse(rubric, "the drafted rubric")
    return Draft(rubric, list(gates.values()), len(runs), model.usage, notes)


def _criteria(proposal: _Proposal) -> list[dict[str, Any]]:
    parts = [("answer", m) for m in proposal.answer] + [("process", m) for m in proposal.process]
    ids = criterion_ids(f"{part} {metric.name}" for part, metric in parts)
    # Rounding the running total makes the weights add up to 100.
    totals = [0, *accumulate(metric.importance for _, metric in parts)]
    marks = [round(100 * total / totals[-1]) for total in totals]
    return [
        {
            "id": key,
            "description": metric.description,
            "weight": high - low,
            "layer": metric.layer,
            **({"critical": True} if metric.critical else {}),
            "bands": {0: metric.poor, 1: metric.partial, 2: metric.full},
        }
        for key, (_, metric), (low, high) in zip(ids, parts, pairwise(marks), strict=True)
    ]


def _names_tool(material: str, name: str) -> bool:
    """Chinese has no spaces, so only ASCII beside a name makes it part of a longer one."""
    whole = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
    return name.split() == [name] and bool(re.search(whole, material, re.ASCII))


def _spelt(gate: _Gate, material: str) -> Any:
    """The gate as YAML spells it. A gate on an invented tool would pass for ever."""
    rule, values = gate.rule, gate.values
    if rule not in _GATES:
        raise UsageError("it is not one of the rules on offer")
    if _GATES[rule] == "none":
        return rule
    for name in values if rule.startswith("tool_") else ():
        if not _names_tool(material, name):
            raise UsageError(f"the material names no tool {name!r}")
    if rule == "tool_before":
        if len(values) != 2 or values[0] == values[1]:
            raise UsageError("it needs two tools")
        return {rule: {"first": values[0], "then": values[1]}}
    return {rule: scalar(values[0]) if rule == "max_tool_calls" and values else values}
