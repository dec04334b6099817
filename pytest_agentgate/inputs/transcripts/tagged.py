"""Thoughts, calls and results that a model writes as tagged text."""

import re
from collections.abc import Iterator
from typing import Any

from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.transcripts.marks import call_of
from pytest_agentgate.inputs.transcripts.shapes import fields, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript

_THOUGHT = re.compile(r"\s*<(think|thinking|thought|reasoning)>(.*?)(?:</\1>\s*|\Z)", re.S)
# A chat template may have opened the thought, so that the reply only closes it.
_THOUGHT_END = re.compile(r"^</think>\s*", re.M)
# Text that shows a tag in code is about calls, and makes none.
_CODE = r"```(?!\w+_command\n|tool_(?:code|call)\n).*?```|(?<!`)`[^`\n]+`"
_CALL_OR_CODE = re.compile(
    rf"{_CODE}|<tool_call>(?P<tagged>.*?)(?:</tool_call>|\Z)"
    r"|(?P<function><function=[^>\s]+>.*?(?:</function>|\Z))"
    r"|^Action: *(?P<action>[\w.-]+) *\n+Action Input:(?P<input>.*?)(?=^Observation:|^Action:|\Z)",
    re.S | re.M,
)
_FUNCTION = re.compile(r"\s*<function=([^>\s]+)>(.*?)(?:</function>\s*)?", re.S)
_PARAMETER = re.compile(r"<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>", re.S)
_MARK_OR_CODE = re.compile(
    rf"{_CODE}|(?P<mark><[|｜]?(?:\w+:)?(?:tool|function)[_▁](?:calls?|use|code)(?![a-z])"
    r"|<function=|<invoke name=|<tool_name>|\[TOOL_CALLS\]|<\|python_tag\|>|to=functions\."
    r"|```(?:\w+_command|tool_code|tool_call)\n"
    r"|^\**Action:\** *\S[^\n]*\n+\**Action Input:)",
    re.S | re.M,
)
_FENCED_AT_END = re.compile(r"```(?:json)?\s*(\{.*\})\s*```\s*\Z", re.S)
# The keys of a call that is written as bare JSON: by Llama 3, by others, and for LangChain.
_JSON_CALLS = ({"name", "parameters"}, {"name", "arguments"}, {"action", "action_input"})
_RESULT = re.compile(r"<tool_response>\s*(.*?)\s*</tool_response>", re.S)
_RESULT_MARK = re.compile(r"\s*(<(returncode|tool_result|function_results|observation)>)")


def without_thought(text: str) -> tuple[str, str]:
    """The thought that a reply starts with, and the rest of it."""
    if match := _THOUGHT.match(text):
        return match[2].strip(), text[match.end() :]
    if "</think>" in text and "<think>" not in text and (match := _THOUGHT_END.search(text)):
        return text[: match.start()].strip(), text[match.end() :]
    return "", text


def call_mark(text: str) -> str | None:
    """The tag with which the text starts to write a call, if it has one."""
    marks = _marks(text)
    return marks[0]["mark"].strip() if marks else None


def read_said(transcript: Transcript, text: str) -> None:
    """Add what a model said, with its thought and its calls set apart."""
    if not _may_call(text):
        transcript.say("assistant", text)
        return
    thought, text = without_thought(text)
    transcript.say("reasoning", thought)
    for name in _calls_left_in(thought, is_whole_reply=not text):
        transcript.miss(f"a call of {name[:40]!r} is written inside a thought", unless=[name])
    start = 0
    for match in _CALL_OR_CODE.finditer(text):
        if calls := list(_calls(match)):
            _say(transcript, text[start : match.start()].strip())
            start = match.end()
            for name, arguments, id in calls:
                transcript.call(name, arguments, id)
    _say(transcript, text[start:].strip() if start else text)


def read_told(transcript: Transcript, text: str) -> None:
    """Add a user's message, which is where a tagged call gets its result."""
    if text.startswith("<tool_response>") and (results := _RESULT.findall(text)):
        for result in results:
            transcript.result(result)
        text = _RESULT.sub("", text).strip()
    elif transcript.output is not None and (match := _RESULT_MARK.match(text)):
        transcript.miss(f"a tool's result is written as text ({match[1]})")
    elif isinstance(transcript.output, str) and (name := _json_call(transcript.output)):
        # At a run's end such JSON may be the answer. One that gets a reply was acted on.
        transcript.miss(f"a call of {name[:40]!r} is written as JSON", unless=[name])
    transcript.say("user", text)


def _calls_left_in(thought: str, *, is_whole_reply: bool) -> list[str]:
    """The tools whose calls some servers would run. A call that is thought over is a draft."""
    found = [(m.end(), call[0]) for m in _CALL_OR_CODE.finditer(thought) for call in _calls(m)]
    is_last_word = bool(found) and found[-1][0] == len(thought)
    return [name for _, name in found] if is_whole_reply or is_last_word else []


def _json_call(text: str) -> str:
    """The tool that a reply names, if it is only a call in JSON or ends with one in a fence."""
    if "{" not in text:
        return ""
    fenced = _FENCED_AT_END.search(text)
    data = fields(structured(fenced[1] if fenced else text))
    name = word(data, "name", "action") if data.keys() - {"type"} in _JSON_CALLS else ""
    return "" if name == "Final Answer" else name


def _may_call(text: str) -> bool:
    """A quick test that spares most replies the patterns."""
    return (
        "<" in text
        or "```" in text
        or "Action Input:" in text
        or "[TOOL_" in text
        or "to=functions" in text
    )


def _marks(text: str) -> list[re.Match[str]]:
    return [m for m in _MARK_OR_CODE.finditer(text) if m["mark"]] if _may_call(text) else []


def _say(transcript: Transcript, text: str) -> None:
    for mark in _marks(text):
        # The tool's name is among the first words, and a span may show the call itself.
        words = re.findall(r"[\w-]+", text[mark.start() : mark.end() + 100])[:6]
        what = f"a tool call is written as text ({mark['mark'].strip()[:40]!r})"
        transcript.miss(what, unless=words)
    transcript.say("assistant", text)


def _calls(match: re.Match[str]) -> Iterator[tuple[str, Any, str]]:
    """Hermes writes JSON in a tag, Llama and Qwen write more tags, and ReAct writes two lines."""
    body = match["tagged"] or match["function"] or ""
    if match["action"]:
        given = match["input"].strip()
        yield (
            match["action"],
            fields(structured(given)) or ({"input": given} if given != "{}" else {}),
            "",
        )
    elif function := _FUNCTION.fullmatch(body):
        yield function[1], dict(_PARAMETER.findall(function[2])) or function[2], ""
    elif not isinstance(value := structured(body), str):
        yield from map(call_of, items(value) or [value])
