"""Reads the checks that a row, or one of its turns, carries: rules, and criteria for the judge."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text, digest, dumps, structured
from pytest_agentgate.common.text import clip
from pytest_agentgate.grading.case_rubrics import filled
from pytest_agentgate.inputs.files import parse_yaml_text
from pytest_agentgate.inputs.values import scalar
from pytest_agentgate.model.case import Case
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.parsing import RuleMakers, parse_rule, rule_specs
from pytest_agentgate.rules.turns import CheckedTurn

CHECK_FIELDS = ("hard_gate", "soft_gate", "criteria")
_EXPECTATIONS = ("expected", "expected_tools", "expected_sources")
# `name: text`, where the text is all the rest of the line, with any `#` or `:` in it.
_SHORT_RULE = re.compile(r"(\w+)\s*(?::\s+|：\s*)([^\s\[{\"'].*)")
# Spreadsheets curl the quotes that people type.
_CURLED = re.compile("“([^“”]*)”|‘([^‘]*)’")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|(?<!\w)'[^']*')|""" + _CURLED.pattern + "|[，、]")
_LIST_RULE = re.compile(r"(\w+)\s*[:：]\s*\[(.*)\]")
_SEPARATOR = re.compile("[,;，；、]")
_PROHIBITIONS = ("not_contains", "none_of", "tool_not_called")
_BULLET = re.compile(r"^\s*[-*•]\s+")


class RowChecks:
    """`ignored` are the fields that mean something else in this dataset."""

    def __init__(self, makers: RuleMakers, ignored: Collection[str]) -> None:
        self._makers = makers
        self._fields = [name for name in CHECK_FIELDS if name not in ignored]
        # Many rows say the same, and a rule takes longer to make than to look up.
        self._made: dict[tuple[str, bool], Rule] = {}

    def add_to(self, case: Case) -> None:
        """Sets the case's `rules` and `criteria`, and makes them part of its `content`."""
        for row in (case, *case.trials):
            try:
                self._read(row)
            except UsageError as error:
                place = f"{row.file}:{row.line}: " if row.file and row.line else ""
                raise UsageError(f"{place}case {row.id!r}: {error}") from None
        checks = [
            ([(rule.name, rule.fingerprint) for rule in row.rules], row.criteria)
            for row in case.trials or (case,)
            if row.rules or row.criteria
        ]
        if checks:
            # More trials with the same checks are still the same case.
            case.content = digest(case.content, sorted(set(map(dumps, checks))))

    def _read(self, case: Case) -> None:
        rules, criteria = self._checks({name: case.row.get(name) for name in self._fields}, case)
        turns = structured(case.row.get("turns"))
        if isinstance(turns, list | tuple) and any(map(_has_checks, turns)):
            plain_turns = [_as_message(turn) if _has_checks(turn) else turn for turn in turns]
            said = tuple(as_text(_message(turn)).strip() for turn in plain_turns)
            opening = _opening(case)
            for number, turn in enumerate(turns, 1):
                if _has_checks(turn):
                    checked = CheckedTurn(opening + said[:number], turn)
                    more_rules, more_criteria = self._turn_checks(checked, number, case)
                    rules += more_rules
                    criteria += more_criteria
            case.row = type(case.row)({**case.row, "turns": plain_turns})  # type: ignore[call-arg]
        case.rules, case.criteria = tuple(rules), tuple(criteria)

    def _turn_checks(
        self, turn: CheckedTurn, number: int, case: Case
    ) -> tuple[list[Rule], list[str]]:
        try:
            rules, criteria = self._checks(turn.fields, turn.case(case))
        except UsageError as error:
            raise UsageError(f"turn {number}: {error}") from None
        if not (rules or criteria) and (
            stated := [name for name in _EXPECTATIONS if turn.fields.get(name) not in (None, "")]
        ):
            raise UsageError(
                f"turn {number} has `{stated[0]}` and no check that reads it; give the turn a "
                "`soft_gate`, such as [contains] or [tools_match]"
            )
        about = f"In its reply to the user's message {len(turn.said)} ({clip(turn.said[-1], 80)!r})"
        return (
            [replace(rule, name=f"turn {number}: {rule.name}", turn=turn) for rule in rules],
            [f"{about}: {text}" for text in criteria],
        )

    def _checks(self, fields: Mapping[str, Any], case: Case) -> tuple[list[Rule], list[str]]:
        rules = []
        for name in ("hard_gate", "soft_gate"):
            try:
                rules += [
                    self._rule(spec, name == "soft_gate") for spec in _specs(fields.get(name))
                ]
            except UsageError as error:
                raise UsageError(f"`{name}`: {error}") from None
        return rules, [filled(text, case) for text in _sentences(fields.get("criteria"))]

    def _rule(self, spec: Any, soft: bool) -> Rule:
        if not isinstance(spec, str | Mapping):
            return parse_rule(spec, None, self._makers).as_gate(soft=soft)
        key = repr(spec), soft
        if key not in self._made:
            self._made[key] = parse_rule(spec, None, self._makers).as_gate(soft=soft)
        return self._made[key]


def _has_checks(turn: Any) -> bool:
    """Any other mapping is a message, or a structured input for the agent."""
    if not isinstance(turn, Mapping):
        return False
    has_message = "input" in turn or "role" in turn
    return any(name in turn for name in CHECK_FIELDS + (_EXPECTATIONS if has_message else ()))


def _as_message(turn: Mapping[str, Any]) -> dict[str, Any]:
    if "input" not in turn and "content" not in turn:
        raise UsageError("a turn with checks needs the user's message, under `input`")
    rest = {key: value for key, value in turn.items() if key != "input"}
    return {"role": "user", "content": turn.get("input"), **rest}


def _message(turn: Any) -> Any:
    return turn.get("content") if isinstance(turn, Mapping) and "role" in turn else turn


def _opening(case: Case) -> tuple[str, ...]:
    """What the user says in `input`, before the first of the `turns`."""
    if case.run is not None or case.input is None:
        return ()
    messages = case.input if isinstance(case.input, list) else []
    if not messages or not all(isinstance(m, Mapping) and "role" in m for m in messages):
        return (as_text(case.input).strip(),)
    return tuple(as_text(_message(m)).strip() for m in messages if m["role"] == "user")


def _specs(value: Any) -> list[Any]:
    """A cell holds YAML or JSON, or one rule on each line."""
    if value is None:
        return []
    if not isinstance(value, str):
        return rule_specs(value)
    lines = [line.rstrip() for line in value.strip().splitlines() if line.strip()]
    if lines and (lines[0][0] in "[{" or any(line[0].isspace() for line in lines)):
        return rule_specs(parse_yaml_text(value, "the cell"))
    return [_line_spec(_BULLET.sub("", line)) for line in lines]


def _line_spec(line: str) -> Any:
    if several := _LIST_RULE.fullmatch(line):
        line = f"{several[1]}: [{_QUOTED.sub(_in_ascii, several[2])}]"
    short = _SHORT_RULE.fullmatch(line)
    if not short:
        try:
            return parse_yaml_text(line, "the cell")
        except UsageError as error:
            remedy = "put a text that starts with [ or { in single quotes"
            raise UsageError(f"{error}; {remedy}") from None
    name, text = short[1], short[2]
    if quoted := _CURLED.fullmatch(text):
        return {name: quoted[1] or quoted[2]}
    # Taken as one phrase, a list of forbidden ones would forbid next to nothing.
    if name in _PROHIBITIONS and _SEPARATOR.search(text):
        raise UsageError(f"{line!r}: write [a, b] for several, or put one text in quotes")
    return {name: scalar(text)}


def _in_ascii(match: re.Match[str]) -> str:
    """YAML knows neither curled quotes nor full-width commas. Quoted text stays as it is."""
    straight, double, single = match.groups()
    if straight:
        return straight
    return ", " if double is single is None else dumps(double or single or "")


def _sentences(value: Any) -> list[str]:
    value = structured(value)
    if isinstance(value, str):
        value = [_BULLET.sub("", line) for line in value.splitlines()]
    if value is None:
        return []
    if not isinstance(value, list | tuple) or not all(isinstance(text, str) for text in value):
        raise UsageError(
            f"`criteria` lists sentences for the judge, not {clip(dumps(value), 80)}; quote a "
            "sentence that holds ': ', or pass fields={'criteria': None} if the field is your own"
        )
    return [text.strip() for text in value if text.strip()]
