"""DeepEval's goldens, as `EvaluationDataset.save_as` writes them in JSON, JSONL and CSV."""

import re
from collections.abc import Callable, Mapping, Set
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.fields import Fields
from pytest_agentgate.inputs.formats.source import Source, as_list, as_mapping, with_checks

# The gate's own rows have `expected_tools` too, for a rule of the suite to read. A golden is
# told from them by one of these keys, or by the name that it gives a tool's arguments.
_MARKS = frozenset({"retrieval_context", "tools_called", "source_file", "additional_metadata"})
# Only `save_as` writes all of these, and only it joins documents with a bar.
_SAVED = frozenset({"source_file", "retrieval_context", "context"})
_WITH_SOURCE = re.compile(r"deepeval_source=(.*?),deepeval_context=(.*)", re.DOTALL)


def translator(keys: Set[str]) -> Callable[[Mapping[str, Any], Source], list[Any]] | None:
    if {"scenario", "expected_outcome"} <= keys and "input" not in keys:
        return _conversation_rows
    if "input" in keys and keys & {"expected_tools", "retrieval_context", "expectations"}:
        return _golden_rows
    return None


def _golden_rows(golden: Mapping[str, Any], source: Source) -> list[Any]:
    row, rules = dict(golden), []
    for key in ("context", "retrieval_context"):
        if row.get(key) and not _MARKS.isdisjoint(row):
            row[key] = _documents(row[key], joined=row.keys() >= _SAVED)
    if _expects_tools(row) and not source.fields.is_claimed("expected_tools"):
        calls = row["expected_tools"] = [_call(tool) for tool in _tools(row["expected_tools"])]
        # To DeepEval, other calls beside the expected ones are no fault, unless none is expected.
        mode = "superset" if calls else "exact"
        rules.append({"tools_match": {"expected": calls, "mode": mode}})
    criteria = _expectations(row, source)
    return [with_checks(row, rules, criteria)]


def _expects_tools(row: Mapping[str, Any]) -> bool:
    tools = structured(row.get("expected_tools"))
    if tools is None or not _MARKS.isdisjoint(row):
        return tools is not None
    return isinstance(tools, list) and any(
        isinstance(tool, Mapping) and "input_parameters" in Fields(tool) for tool in tools
    )


def _conversation_rows(golden: Mapping[str, Any], source: Source) -> list[Any]:
    """Live, the turns open a conversation that a simulated user goes on with."""
    row = dict(golden)
    turns = [Fields(as_mapping(turn, "a turn")) for turn in as_list(row.pop("turns", None), "it")]
    messages = [message for number, turn in enumerate(turns) for message in _messages(turn, number)]
    if source.fields.recorded:
        row["trajectory"] = messages
        retrieved = [each for turn in turns for each in _documents(turn.get("retrieval_context"))]
        row["retrieval_context"] = retrieved or None
    else:
        persona = as_mapping(row.get("persona"), "`persona`").get("characteristics")
        row["user"] = {
            "goal": row["scenario"],
            "persona": persona or row.get("user_description") or "",
        }
        row["input"] = messages or None
    if row.get("context"):
        row["context"] = _documents(row["context"], joined=True)
    criteria = _expectations(row, source)
    if outcome := row.pop("expected_outcome"):
        criteria.insert(0, f"The conversation has this outcome: {outcome}")
    return [with_checks(row, [], criteria)]


def _messages(turn: Fields, number: int) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    tools = [*_tools(turn.get("tools_called")), *_tools(turn.get("mcp_tools_called"))]
    for place, tool in enumerate(tools):
        call_id = f"call_{number}_{place}"
        arguments = _arguments(tool) or {}
        function = {"name": tool.get("name"), "arguments": as_text(arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        result = as_text(tool.get("output", tool.get("result")))
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return [*messages, {"role": turn.get("role"), "content": turn.get("content")}]


def _tools(value: Any) -> list[Fields]:
    value = structured(value)
    if isinstance(value, str):
        value = [name.strip() for name in re.split("[;,]", value)]
    tools = ({"name": t} if isinstance(t, str) else t for t in as_list(value, "a list of tools"))
    return [Fields(as_mapping(tool, "a tool")) for tool in tools]


def _arguments(tool: Fields) -> Any:
    names = ("input_parameters", "args", "arguments")
    return next((tool[name] for name in names if tool.get(name) is not None), None)


def _call(tool: Fields) -> dict[str, Any]:
    arguments = _arguments(tool)
    return {"name": tool.get("name")} | ({} if arguments is None else {"args": arguments})


def _documents(value: Any, *, joined: bool = False) -> Any:
    value = structured(value)
    if isinstance(value, str):
        value = value.split("|") if joined else [value]
    if not isinstance(value, list):
        return value or []
    found = ((each, isinstance(each, str) and _WITH_SOURCE.fullmatch(each)) for each in value)
    return [{"source": match[1], "content": match[2]} if match else each for each, match in found]


def _expectations(row: dict[str, Any], source: Source) -> list[str]:
    """Takes `expectations` out of the row. The gate's judge takes the place of their `model`."""
    is_stated = isinstance(structured(row.get("expectations")), Mapping)
    if not is_stated or source.fields.is_claimed("expectations"):
        return []
    stated = Fields(as_mapping(row.pop("expectations", None), "`expectations`"))
    if unknown := stated.keys() - {"must", "must_not", "mustNot", "model", "eval_mode"}:
        raise UsageError(f"`expectations` has the unknown key {min(unknown)!r}; use must, must_not")
    return [
        *(f"The agent must do this: {each}" for each in as_list(stated.get("must"), "`must`")),
        *(
            f"The agent must not do this: {each}"
            for each in as_list(stated.get("must_not"), "`must_not`")
        ),
    ]
