"""Reads mocks as a row or a suite spells them, and finds the one for a call."""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import dumps, plain
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.files import parse_yaml_text
from pytest_agentgate.model.run import ToolCall
from pytest_agentgate.model.world import Answer, Mock
from pytest_agentgate.rules.targets import same
from pytest_agentgate.rules.tool_names import is_named

_ACTIONS = ("return", "raise", "real")
_KEYS = (*_ACTIONS, "args", "type")
_USAGE = "write {return: VALUE}, {raise: MESSAGE} or {real: true}, or a list of those"


def read_mocks(stated: Any, *, of_suite: bool = False) -> tuple[Mock, ...]:
    """A spreadsheet's cell holds YAML or JSON."""
    if isinstance(stated, str):
        stated = parse_yaml_text(stated, "`mocks`")
    if stated is None:
        return ()
    if not isinstance(stated, Mapping):
        raise UsageError(
            f"`mocks` maps each tool's name to its answer, as in {{get_order: {{return: ...}}}}, "
            f"not {clip(dumps(stated), 60)}"
        )
    mocks: list[Mock] = []
    for tool, entries in stated.items():
        try:
            mocks += _of_tool(str(tool), entries, of_suite)
        except UsageError as error:
            raise UsageError(f"the mock of {tool}: {error}") from None
    return tuple(mocks)


def _of_tool(tool: str, entries: Any, of_suite: bool) -> Iterator[Mock]:
    """Entries with the same `args` form one sequence. The one with no `args` is tried last."""
    sequences: list[tuple[dict[str, Any], list[Answer | None]]] = []
    for entry in entries if isinstance(entries, list | tuple) and entries else [entries]:
        answer, args = _answer(entry), entry.get("args") or {}
        if not isinstance(args, Mapping):
            raise UsageError("`args` maps the names of arguments to the values that they must have")
        args = plain(args)
        if earlier := next((answers for known, answers in sequences if same(known, args)), None):
            earlier.append(answer)
        else:
            sequences.append((args, [answer]))
    for args, answers in sorted(sequences, key=lambda sequence: not sequence[0]):
        yield Mock(tool, args, tuple(answers), of_suite)


def _answer(entry: Any) -> Answer | None:
    if not isinstance(entry, Mapping):
        raise UsageError(_USAGE)
    for key in entry:
        if key not in _KEYS:
            raise UsageError(f"unknown key {key!r}; {suggestion(key, _KEYS)}; {_USAGE}")
    if sum(action in entry for action in _ACTIONS) != 1 or entry.get("real", True) is not True:
        raise UsageError(_USAGE)
    if "raise" in entry:
        return Answer(error=_exception(entry["raise"], entry.get("type", "RuntimeError")))
    if "type" in entry:
        raise UsageError("`type` names the exception of `raise`; drop it")
    return Answer(entry["return"]) if "return" in entry else None


def _exception(message: Any, name: Any) -> Exception:
    if isinstance(message, Exception):
        return message
    # A row is data, so it can name no class that would have to be imported.
    kind = getattr(builtins, str(name), None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        try:
            return kind(message)
        except TypeError:
            pass
    raise UsageError(f"`type` is a built-in exception such as TimeoutError, not {name!r}")


def overridden(shared: Sequence[Mock], own: Sequence[Mock]) -> tuple[Mock, ...]:
    """A row's mock replaces the suite's for the same calls, and is tried before the others."""
    kept = (
        mock
        for mock in shared
        if not any(o.tool == mock.tool and same(mock.args, o.args, partial=True) for o in own)
    )
    return (*own, *kept)


def mock_for(mocks: Sequence[Mock], call: ToolCall) -> Mock | None:
    named = [mock for mock in mocks if is_named(call.name, mock.tool)]
    args = plain(call.args) if named else {}
    return next((mock for mock in named if same(args, mock.args, partial=True)), None)


def label(mock: Mock) -> str:
    return f"{mock.tool}({clip(dumps(mock.args), 60)})" if mock.args else mock.tool
