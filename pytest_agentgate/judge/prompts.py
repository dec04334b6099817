"""What the judge is told, and the replies that it may give."""

from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.judge.reply import InvalidReply, object_schema
from pytest_agentgate.judge.transcript import LEGEND, input_section, run_section, section
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.grades import Pick
from pytest_agentgate.model.question import Question
from pytest_agentgate.model.rubric import SCENARIO_KEY, Criterion, Rubric
from pytest_agentgate.model.run import Run

_GRADE = "Grade one run of an AI agent against each criterion. Judge only what the run shows."
_COMPARE = (
    "Compare two runs of an AI agent, A and B, on the same input, and say which better meets the "
    "criteria. Their order is arbitrary and length is no merit."
)
_QUOTE = (
    "For each criterion give a short reason, then quotes, then the band. Copy each quote word for "
    "word from the run and keep it short. A band above the lowest needs a quote; where something "
    "must not happen, quote the passage that you checked."
)
_ADVICE = "\nQuote a phrase of the agent's own words or calls."
_PICKS: dict[str, Pick] = {"A": "first", "B": "second", "tie": "tie"}


@dataclass(frozen=True, slots=True)
class Grade:
    band: int
    reason: str
    quotes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Grades:
    by_criterion: dict[str, Grade]
    scenario_type: str | None = None


class ScoringPrompt:
    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        self._criteria = rubric.judged
        fields = {criterion.id: _grade_schema(criterion) for criterion in self._criteria}
        example = ",".join(
            f'{dumps(c.id)}:{{"reason":"...","quotes":["..."],"band":{_either(sorted(c.bands))}}}'
            for c in self._criteria
        )
        if rubric.scenario_types:
            fields[SCENARIO_KEY] = {"type": "string", "enum": rubric.scenario_types}
            example += f',"{SCENARIO_KEY}":{_either(rubric.scenario_types)}'
        self._schema = object_schema(fields)
        self.instructions = _instructions(rubric, _GRADE, _QUOTE, f"{{{example}}}")

    def question(self, case: Case, run: Run, salt: tuple[Any, ...]) -> Question[Grades]:
        reference = None if self._rubric.reference == "none" else case.expected
        material = input_section(case.input, run) + run_section(run) + _reference(reference)
        instructions = self.instructions + _ADVICE
        return Question(
            instructions, material, self._schema, self._validate, salt, case, (run,), _ADVICE
        )

    def _validate(self, reply: dict[str, Any]) -> Grades:
        grades = {c.id: _grade(c, reply.get(c.id)) for c in self._criteria}
        if not self._rubric.scenario_types:
            return Grades(grades)
        if (scenario := reply.get(SCENARIO_KEY)) not in self._rubric.scenario_types:
            raise InvalidReply(f"{SCENARIO_KEY} must be one of {self._rubric.scenario_types}")
        return Grades(grades, scenario)


def _either(values: list[Any]) -> str:
    return "|".join(map(dumps, values))


def _grade_schema(criterion: Criterion) -> dict[str, Any]:
    return object_schema(
        {
            "reason": {"type": "string"},
            "quotes": {"type": "array", "items": {"type": "string"}},
            "band": {"type": "integer", "enum": sorted(criterion.bands)},
        }
    )


def _grade(criterion: Criterion, entry: Any) -> Grade:
    if not isinstance(entry, dict):
        raise InvalidReply(f"it has no grade for {criterion.id!r}")
    band, reason, quotes = entry.get("band"), entry.get("reason"), entry.get("quotes") or []
    if type(band) is not int or band not in criterion.bands:
        raise InvalidReply(
            f"the band of {criterion.id!r} is {band!r}, not one of {sorted(criterion.bands)}"
        )
    quotes = [quotes] if isinstance(quotes, str) else quotes
    if not isinstance(reason, str) or not isinstance(quotes, list):
        raise InvalidReply(f"{criterion.id!r} needs a `reason` as text and `quotes` as a list")
    return Grade(band, reason, tuple(q for q in quotes if isinstance(q, str) and q.strip()))


class PairPrompt:
    _SCHEMA = object_schema(
        {"reason": {"type": "string"}, "winner": {"type": "string", "enum": list(_PICKS)}}
    )

    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        task = "Give a short reason, then the winner. Say tie only if neither is better."
        example = '{"reason":"...","winner":"A"|"B"|"tie"}'
        self.instructions = _instructions(rubric, _COMPARE, task, example, weights=True)

    def question(
        self, case: Case, first: Run, second: Run, salt: tuple[Any, ...]
    ) -> Question[tuple[Pick, str]]:
        # A reference is often the chosen answer itself, so it is shown only on request.
        reference = case.expected if self._rubric.reference == "required" else None
        runs = run_section(first, "A") + run_section(second, "B")
        material = section("input", case.input) + runs + _reference(reference)
        return Question(
            self.instructions, material, self._SCHEMA, self._validate, salt, case, (first, second)
        )

    @staticmethod
    def _validate(reply: dict[str, Any]) -> tuple[Pick, str]:
        winner = reply.get("winner")
        if not isinstance(winner, str) or winner not in _PICKS:
            raise InvalidReply(f"the winner is {winner!r}, not one of {list(_PICKS)}")
        return _PICKS[winner], str(reply.get("reason") or "")


def _reference(expected: Any) -> str:
    text = section("reference", expected)
    return text and f"The reference answer, which is not part of the run:\n{text}"


def _instructions(
    rubric: Rubric, opening: str, task: str, example: str, *, weights: bool = False
) -> str:
    criteria = []
    for criterion in rubric.judged:
        mark = f" (weight {criterion.weight:g}{', critical' if criterion.critical else ''})"
        criteria.append(f"- {criterion.id}{mark if weights else ''}: {criterion.description}")
        if not weights or "bands" in criterion.model_fields_set:
            criteria += [f"  {band}: {text}" for band, text in sorted(criterion.bands.items())]
    examples = [
        section("example", example.model_dump(exclude_defaults=True)) for example in rubric.examples
    ]
    language = f" Write reasons in {rubric.language}; never translate a quote."
    parts = [
        rubric.prompt or opening,
        LEGEND,
        rubric.description,
        rubric.guidance and f"Guidance:\n{rubric.guidance}",
        "Criteria:\n" + "\n".join(criteria),
        "".join(examples),
        task + (language if rubric.language else ""),
        f"Reply with one JSON object and nothing else:\n{example}",
    ]
    return "\n\n".join(part.strip() for part in parts if part)
