"""Finds the calls without which a run would be wrong."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.identity import canonical
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.strength.values import leaves


def succeeded(run: Run) -> list[ToolCall]:
    return [call for call in run.tool_calls if call.executed and not call.error]


def needed_calls(
    case: Case, run: Run, asked: str, only_reads: Callable[[str], bool]
) -> list[ToolCall]:
    """`asked` is what the user said. A call that was made twice can be spared."""
    calls, expected = succeeded(run), expected_tools(case)
    keys = [canonical([call.name, call.args]) for call in calls]
    made, named = Counter(keys), Counter(call.name for call in calls)
    news = _words(run.text) - _words(asked)
    told = [news & (_words(call.result) - _words(call.args)) for call in calls]
    tellers = Counter(word for words in told for word in words)
    return [
        call
        for call, key, words in zip(calls, keys, told, strict=True)
        if made[key] == 1
        and (
            not only_reads(call.name)
            or (named[call.name] == 1 and any(is_named(call.name, name) for name in expected))
            or any(tellers[word] == 1 for word in words)
        )
    ]


def expected_tools(case: Case) -> list[str]:
    listed = structured(case.row.get("expected_tools"))
    if isinstance(listed, str):
        listed = listed.split(",")
    entries = listed if isinstance(listed, list | tuple) else [listed]
    names = (entry.get("name") if isinstance(entry, dict) else entry for entry in entries)
    return [name.strip() for name in names if isinstance(name, str) and name.strip()]


def _words(value: Any) -> set[str]:
    """Short words are left out, since any two texts share some. Chinese is taken in pairs."""
    text = " ".join({as_text(leaf) for _, leaf in leaves(value)}).casefold()
    pairs = () if text.isascii() else re.findall(r"(?=([\u3400-\u9fff]{2}))", text)
    return {*re.findall(r"\d+|[^\W\d_\u3400-\u9fff]{4,}", text), *pairs}
