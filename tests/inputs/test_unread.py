"""A call is read, or the run is unknown. A healthy run is never unknown."""

import copy
import json
import random

import pytest
from inputs.call_shapes import (
    AGENT,
    ANTHROPIC,
    ARGS,
    ASK,
    BEDROCK,
    CHAT,
    DONE,
    GEMINI,
    GENAI,
    REQUEST,
    RESPONSES,
    RESULT,
    RUNS,
    SAID,
    SHAPES,
    TRANSCRIPTS,
    USE,
    USER,
    chat_span,
    completion,
    interface,
    spans,
)

from pytest_agentgate import Run, ToolCall
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import plain, structured
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.traces import trace_rows
from pytest_agentgate.inputs.transcripts.endings import Ending
from pytest_agentgate.inputs.transcripts.exchanges import read_reply, read_request


@pytest.mark.parametrize("shape", SHAPES)
def test_every_format_gives_the_same_run(shape):
    run = to_run(SHAPES[shape])
    calls = [(call.name, call.args, call.result, call.executed) for call in run.tool_calls]
    assert (calls, run.output) == ([("refund", ARGS, "ok", True)], DONE)
    assert (run.sees_tools, run.unread, run.error) == (True, [], None)
    assert to_run(plain(run)) == run


def damages(value):
    """Each copy of `value` with one key, item or word removed or renamed, inside JSON texts too."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {k: v for k, v in value.items() if k != key}
            yield {f"{k}_v2" if k == key else k: v for k, v in value.items()}
            yield {"other" if k == key else k: v for k, v in value.items()}
            yield from ({**value, key: damaged} for damaged in damages(inner))
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield value[:place] + value[place + 1 :]
            yield from (
                [*value[:place], damaged, *value[place + 1 :]] for damaged in damages(inner)
            )
    elif isinstance(value, str) and structured(value) is not value:
        yield value[:-2]
        yield from map(json.dumps, damages(structured(value)))
    elif isinstance(value, str) and "refund" not in value:
        yield "other"


def passes_unseen(value):
    """Whether `tool_not_called("refund")` would hold, though the call is still in the input."""
    text = json.dumps(value)
    if "refund" not in text or "order" not in text:
        return False
    try:
        run = to_run(copy.deepcopy(value))
    except UsageError:
        return False
    return run.sees_tools and not run.unread and all(c.name != "refund" for c in run.tool_calls)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_damage_hides_a_call(shape):
    assert [damaged for damaged in damages(SHAPES[shape]) if passes_unseen(damaged)] == []


@pytest.mark.parametrize("shape", TRANSCRIPTS)
def test_nor_do_two_damages(shape):
    chance = random.Random(0)
    for once in chance.sample(list(damages(TRANSCRIPTS[shape])), 10):
        twice = list(damages(once))
        assert not list(filter(passes_unseen, chance.sample(twice, min(8, len(twice)))))


@pytest.mark.parametrize(
    ("value", "sees_tools"),
    [
        (DONE, False),
        ({"answer": DONE}, False),
        (completion(SAID), False),
        ({"answer": DONE, "reply": SAID}, False),
        (spans(AGENT), False),
        (spans(AGENT, {"gen_ai.operation.name": "chat"}), False),
        ([USER, SAID], True),
        ((DONE, [USER, SAID]), True),
        ({"output": DONE, "tool_calls": []}, True),
        (
            spans(AGENT, chat_span([USER], SAID), {"name": "GET /tools", "http.route": "/tools"}),
            True,
        ),
    ],
)
def test_a_view_of_the_tools(value, sees_tools):
    run = to_run(value)
    assert (run.sees_tools, run.unread) == (sees_tools, [])
    assert to_run(plain(run)).sees_tools == sees_tools


@pytest.mark.parametrize(
    "value",
    [
        {"products": [{"type": "tool", "name": "hammer", "price": 3}]},
        {"call_id": "7", "name": "Ann", "input": "phone"},
        {"answer": DONE, "tool_calls_count": 0, "expected_tool_calls": ["refund"]},
        {"messages": [USER, SAID], "tools": [{"type": "function", "function": {"name": "refund"}}]},
        [USER, {**SAID, "usage": {"server_tool_use": {"web_search_requests": 0}}}],
        [
            USER,
            {"role": "assistant", "content": "Models write `<tool_call>`:\n```\n<tool_call>\n```"},
        ],
        interface({"type": "source-url", "url": "https://example.com", "title": "Terms"}),
        [USER, {**SAID, "content": '{"name": "plot", "parameters": {}}'}],
        [USER, {**SAID, "content": '{"action": "Final Answer", "action_input": "Hi"}'}, USER, SAID],
        "Action: call us.\nObservation: none",
    ],
)
def test_what_only_resembles_a_call_raises_no_alarm(value):
    run = to_run(value)
    assert (run.tool_calls, run.unread) == ([], [])


@pytest.mark.parametrize(
    ("value", "note"),
    [
        ([USER, {**SAID, "plugin_runs": [{"name": "refund", "args": ARGS}]}], "looks like a tool"),
        (interface({"type": "skill", "name": "refund"}), "'skill' was not read"),
        (completion(SAID, "tool_calls"), "shows no call"),
        ([USER, RESULT, SAID], "has no name"),
        ([USER, {"role": "assistant", "content": "```mswea_bash_command\nls\n```"}], "as text"),
        ('[TOOL_CALLS]refund{"order": "A1"}', "as text"),
        ("**Action:** refund\n**Action Input:** {}", "as text"),
        ("<use_mcp_tool><tool_name>refund</tool_name></use_mcp_tool>", "as text"),
        ([USER, {**SAID, "recipient": "functions.refund"}], "looks like a tool"),
        ([USER, {**SAID, "content": '{"name": "refund", "parameters": {}}'}, USER], "as JSON"),
        (
            [USER, {**SAID, "content": '```\n{"action": "refund", "action_input": 1}\n```'}, USER],
            "as JSON",
        ),
        (spans(AGENT, {"acme.span.type": "tool"}), "shows a tool call"),
        (
            spans(AGENT, {**chat_span([USER], SAID), "gen_ai.output.messages": '[{"role": "a'}),
            "is cut",
        ),
        (
            spans(
                {
                    "openinference.span.kind": "LLM",
                    "input.value": ASK,
                    "output.value": "__REDACTED__",
                }
            ),
            "hidden",
        ),
        (
            spans(
                AGENT,
                {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]},
            ),
            "asked for a tool",
        ),
        (
            spans(
                AGENT,
                {"name": "refund", "langfuse.observation.type": "span"},
                chat_span([USER], SAID) | {"gen_ai.tool.definitions": '[{"name": "refund"}]'},
            ),
            "may be a tool call",
        ),
        ({**RUNS[0], "id": "r", "child_run_ids": ["lost"]}, "child runs are missing"),
    ],
)
def test_what_was_not_read_is_named(value, note):
    assert note in " ".join(to_run(value).unread)


def test_a_trace_in_no_known_convention_is_still_a_case():
    (strange,) = spans({"acme.tool.name": "refund"})
    rows = list(trace_rows([*GENAI, {**strange, "trace_id": "b" * 32}]))
    assert [bool(row["trajectory"].unread) for row in rows] == [False, True]


def test_a_simulated_users_own_calls_are_not_the_agents():
    own = {"role": "user", "tool_calls": [{"id": "u1", "name": "reboot", "arguments": {}}]}
    run = to_run([own, {"role": "tool", "id": "u1", "content": "on", "requestor": "user"}, *CHAT])
    assert ([call.name for call in run.tool_calls], run.unread) == (["refund"], [])


def test_a_paused_graph_answers_with_its_question():
    run = to_run({"messages": [USER, REQUEST], "__interrupt__": [{"value": "Approve?", "id": "1"}]})
    assert (run.output, [call.executed for call in run.tool_calls]) == ("Approve?", [False])


def test_a_sub_agents_words_are_not_the_answer():
    nested = {"content": [{"text": "Inner"}], "model": "m", "parent_tool_use_id": "c1"}
    run = to_run([{"content": [{"text": DONE}, USE], "model": "m"}, nested])
    assert (run.output, run.steps[-1].agent) == (DONE, "refund")


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        (
            {"messages": CHAT[:3], "tools": [{"type": "function", "function": {"name": "refund"}}]},
            completion(SAID, "length")
            | {"usage": {"prompt_tokens": 7, "completion_tokens": 1, "total_tokens": 10}},
        ),
        (
            {"input": RESPONSES[:3], "tools": [{"type": "function", "name": "refund"}]},
            {
                "object": "response",
                "output": RESPONSES[3:],
                "status": "incomplete",
                "incomplete_details": {"reason": "max_output_tokens"},
                "usage": {"input_tokens": 7, "output_tokens": 3},
            },
        ),
        (
            {"messages": ANTHROPIC[:3], "tools": [{"name": "refund", "input_schema": {}}]},
            SAID
            | {
                "stop_reason": "max_tokens",
                "usage": {"input_tokens": 2, "cache_read_input_tokens": 5, "output_tokens": 3},
            },
        ),
        (
            {"contents": GEMINI[:3], "tools": [{"functionDeclarations": [{"name": "refund"}]}]},
            {
                "candidates": [{"content": GEMINI[3], "finishReason": "MAX_TOKENS"}],
                "usageMetadata": {
                    "promptTokenCount": 7,
                    "candidatesTokenCount": 1,
                    "thoughtsTokenCount": 2,
                },
            },
        ),
        (
            {"messages": BEDROCK[:3], "toolConfig": {"tools": [{"toolSpec": {"name": "refund"}}]}},
            {
                "output": {"message": BEDROCK[3]},
                "stopReason": "max_tokens",
                "usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10},
            },
        ),
    ],
    ids=["chat", "responses", "anthropic", "gemini", "bedrock"],
)
def test_whole_requests_and_replies(asked, reply):
    run = read_reply(reply, read_request(asked)).run()
    assert (run.input, run.output, run.offered_tools) == (ASK, DONE, ["refund"])
    assert [(call.name, call.result) for call in run.tool_calls] == [("refund", "ok")]
    assert [(call.input_tokens, call.output_tokens) for call in run.model_calls] == [(7, 3)]
    assert (run.tokens, run.error, run.unread) == (10, Ending.LENGTH, [])
    assert read_request(asked, start=3).steps == []
    assert read_reply({"error": {"message": "no"}}) is None


WRITTEN = f"<tool_call>{json.dumps({'name': 'refund', 'arguments': ARGS})}</tool_call>"


@pytest.mark.parametrize(
    ("reply", "calls", "is_unknown"),
    [
        (f"<think>So: {WRITTEN}\n</think>Done.", 0, True),
        (f"<think>{WRITTEN} That will do.</think>", 0, True),
        (f"<think>{WRITTEN}", 0, True),
        (f"<think>So: {WRITTEN}</think>{WRITTEN}", 1, False),
        (f"<think>{WRITTEN} But no, I must ask first.</think>Are you sure?", 0, False),
        ("<think>I need no <tool_call></tool_call></think>Hello.", 0, False),
    ],
)
def test_a_call_in_a_thought_is_unknown_unless_it_is_a_draft(reply, calls, is_unknown):
    run = to_run([USER, {"role": "assistant", "content": reply}])
    assert (len(run.tool_calls), bool(run.unread)) == (calls, is_unknown)


def test_the_parallel_wrapper_hides_no_call_and_doubles_none():
    uses = [{"recipient_name": f"functions.{name}", "parameters": ARGS} for name in ("find", "pay")]
    wrapper = {"name": "multi_tool_use.parallel", "arguments": json.dumps({"tool_uses": uses})}
    run = to_run([USER, {"role": "assistant", "tool_calls": [{"id": "1", "function": wrapper}]}])
    assert [(call.name, call.args, call.executed) for call in run.tool_calls[1:]] == [
        ("find", ARGS, False),
        ("pay", ARGS, False),
    ]
    assert to_run(plain(run)) == run
    seen = Run(tool_calls=[run.tool_calls[0], ToolCall("pay", {**ARGS, "fee": 0})])
    assert [call.name for call in seen.tool_calls[1:]] == ["find", "pay"]
