"""The eval sets of Google's Agent Development Kit, with each turn's expectations."""

from collections.abc import Callable, Iterator, Mapping, Set
from itertools import chain
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.fields import Fields, parse_number
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.inputs.formats.source import (
    Refusals,
    Source,
    as_list,
    as_mapping,
    with_checks,
)
from pytest_agentgate.inputs.row import Row
from pytest_agentgate.inputs.table_layout import name_key

CONFIG_NAME = "test_config.json"
_TOOLS, _WORDS, _MEANING = (
    "tool_trajectory_avg_score",
    "response_match_score",
    "final_response_match_v2",
)
_RUBRICS = ("rubric_based_final_response_quality_v1", "rubric_based_tool_use_quality_v1")
_DEFAULT_CRITERIA = {_TOOLS: 1.0, _WORDS: 0.8}
# ADK's match types, by name and by number, as modes of `tools_match`.
_MODES = {
    **dict.fromkeys(("exact", "0"), "exact"),
    **dict.fromkeys(("inorder", "1"), "ordered"),
    **dict.fromkeys(("anyorder", "2"), "superset"),
}
# ADK makes these calls itself, and leaves them out of its comparison.
_FRAMEWORK_CALLS = ("adk_request_confirmation", "adk_request_credential")
_TRANSLATED = (
    *("evalid", "conversation", "conversationscenario", "rubrics", "creationtimestamp"),
    "finalsessionstate",
)


def translator(keys: Set[str]) -> Callable[[Mapping[str, Any], Source], list[Any]] | None:
    if keys & {"eval_cases", "evalCases"}:
        return _eval_set_rows
    if {"name", "data"} <= keys <= {"name", "data", "initial_session", "initial_state"}:
        return _old_rows
    return None


def with_old_test_file_joined(rows: Iterator[Row]) -> Iterator[Row]:
    """In ADK's first format, the items of a test file are the turns of one conversation."""
    first = next(rows, None)
    if first is None:
        return rows
    if isinstance(first.data, dict) and {"query", "expected_tool_use"} <= first.data.keys():
        return iter([first._replace(data={"name": None, "data": [r.data for r in (first, *rows)]})])
    return chain([first], rows)


def _eval_set_rows(eval_set: Mapping[str, Any], source: Source) -> list[Any]:
    criteria = _criteria(source)
    refusals, rows = Refusals(), []
    for number, entry in enumerate(as_list(Fields(eval_set)["eval_cases"], "`eval_cases`"), 1):
        case = _fields(entry, "an eval case")
        with refusals.at(f"eval case {case.get('eval_id', number)!r}"):
            rows.append(_row(case, criteria))
    refusals.check()
    return rows


def _old_rows(case: Mapping[str, Any], source: Source) -> list[Any]:
    criteria, turns = _criteria(source), []
    for entry in as_list(case["data"], "`data`"):
        turn = _fields(entry, "a turn")
        uses = (_fields(use, "a tool use") for use in as_list(turn.get("expected_tool_use"), "it"))
        calls = [
            {"name": use.get("tool_name"), "args": use.get("tool_input") or {}} for use in uses
        ]
        turns.append(_turn(turn.get("query"), calls, turn.get("reference"), [], criteria))
    own = {key: value for key, value in case.items() if key not in ("name", "data")}
    return [{"id": case["name"], "turns": turns, **own}]


def _criteria(source: Source) -> dict[str, Fields]:
    """The metrics in force, each with its options. One with a threshold of 0 always holds."""
    path = source.folder / CONFIG_NAME
    stated = _fields(read_document(path), str(path)).get("criteria") if path.is_file() else None
    criteria = {}
    for name, options in as_mapping(stated or _DEFAULT_CRITERIA, f"{path}: `criteria`").items():
        if name not in (_TOOLS, _WORDS, _MEANING, *_RUBRICS):
            raise UsageError(
                f"{path}: the criterion `{name}` has no equivalent; "
                "remove it, and give the suite a rule or a rubric in its place"
            )
        options = Fields(options if isinstance(options, Mapping) else {"threshold": options})
        if parse_number(options.get("threshold"), f"{path}: the threshold of {name}"):
            criteria[name] = options
    return criteria


def _row(case: Fields, criteria: Mapping[str, Fields]) -> dict[str, Any]:
    if case.get("final_session_state"):
        raise UsageError(
            "`final_session_state` has no equivalent; remove it, and check `run.state` in a @rule"
        )
    row = {key: value for key, value in case.items() if name_key(key) not in _TRANSLATED}
    row["id"] = case.get("eval_id")
    sentences = _rubrics(case)
    for name in _RUBRICS:
        sentences += _rubrics(criteria.get(name, Fields()))
    if scenario := _fields(case.get("conversation_scenario"), "`conversation_scenario`"):
        persona = scenario.get("user_persona") or ""
        if isinstance(persona, Mapping):
            persona = persona.get("description", "")
        row["turns"] = [scenario.get("starting_prompt")]
        row["user"] = {"goal": scenario.get("conversation_plan"), "persona": persona}
    else:
        invocations = as_list(case.get("conversation"), "`conversation`")
        row["turns"] = [_invocation(_fields(each, "a turn"), criteria) for each in invocations]
    return with_checks(row, [], sentences)


def _invocation(turn: Fields, criteria: Mapping[str, Fields]) -> Any:
    asked = _parts(turn.get("user_content"))
    if any(value and key != "text" for part in asked for key, value in part.items()):
        raise UsageError("a user's message holds more than text, which is not sent; remove it")
    steps = _fields(turn.get("intermediate_data"), "`intermediate_data`")
    uses = as_list(steps.get("tool_uses"), "`tool_uses`")
    for event in as_list(steps.get("invocation_events"), "`invocation_events`"):
        parts = _parts(_fields(event, "an event").get("content"))
        uses += [part["function_call"] for part in parts if part.get("function_call")]
    calls = [
        {"name": use.get("name"), "args": use.get("args") or {}}
        for use in (_fields(use, "a tool use") for use in uses)
        if use.get("name") not in _FRAMEWORK_CALLS
    ]
    reference = _text(_parts(turn.get("final_response")))
    return _turn(_text(asked), calls, reference, _rubrics(turn), criteria)


def _turn(
    asked: Any, calls: list[Any], reference: Any, rubrics: list[str], criteria: Mapping[str, Fields]
) -> Any:
    rules: list[Any] = []
    if options := criteria.get(_TOOLS):
        match_type = options.get("match_type", "exact")
        if not (mode := _MODES.get(name_key(str(match_type)))):
            raise UsageError(f"unknown match_type {match_type!r}; use EXACT, IN_ORDER or ANY_ORDER")
        ignored = {"args": "ignore"} if options.get("ignore_args") else {}
        rules.append({"tools_match": {"expected": calls, "mode": mode, **ignored}})
    if reference and (options := criteria.get(_WORDS)):
        rules.append({"rouge1": {"reference": reference, "min": options["threshold"]}})
    if reference and _MEANING in criteria:
        rubrics = [*rubrics, f"The answer says the same as this reference: {reference}"]
    return with_checks({"input": asked}, rules, rubrics) if rules or rubrics else asked


def _rubrics(holder: Fields) -> list[str]:
    contents = (
        _fields(_fields(rubric, "a rubric").get("rubric_content"), "`rubric_content`")
        for rubric in as_list(holder.get("rubrics"), "`rubrics`")
    )
    sentences = [content.get("text_property") for content in contents]
    if not all(sentences):
        raise UsageError("a rubric has no `rubric_content.text_property`; write it")
    return sentences


def _parts(content: Any) -> list[Fields]:
    parts = as_list(_fields(content, "a message").get("parts"), "`parts`")
    return [_fields(part, "a part") for part in parts]


def _text(parts: list[Fields]) -> str:
    return "\n".join(str(part["text"]) for part in parts if part.get("text"))


def _fields(value: Any, what: str) -> Fields:
    """ADK writes its keys in snake case or in camel case, and `Fields` finds either."""
    return Fields(as_mapping(value, what))
