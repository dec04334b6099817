"""Transcripts and return values, of known and unknown shapes."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.model.run import Run, Step, ToolCall

USER = {"role": "user", "content": "Refund me"}
DONE = {"role": "assistant", "content": "Done"}


def asks(*calls):
    requests = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": requests}


def answers(id, content, **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def calls(run):
    return [(call.name, call.args, call.result) for call in run.tool_calls]


def test_tau_bench_gives_its_published_counts(shared_data):
    rows = json.loads((shared_data / "tau-bench/gpt-4o-airline.json").read_bytes())
    runs = [to_run(row["traj"], transcript=True) for row in rows]
    made = [run.tool_calls for run in runs]
    assert sum(map(len, made)) == 1164
    assert sum(any(c.name == "transfer_to_human_agents" for c in each) for each in made) == 48
    assert sum(len(each) > 10 for each in made) == 34
    assert sum(any(call.error for call in each) for each in made) == 36
    for row, run in zip(rows, runs, strict=True):
        results = [(m["name"], m["content"]) for m in row["traj"] if m["role"] == "tool"]
        assert [(call.name, call.result) for call in run.tool_calls] == results
        said = [m["content"] for m in row["traj"] if m["role"] == "assistant" and m["content"]]
        assert run.output == said[-1]
        assert (run.unread, run.error) == ([], None)
        assert to_run(plain(run)) == run


@pytest.mark.parametrize("ending", [[], [USER | {"content": "Bye"}], [asks(("1", "log", "{}"))]])
def test_the_output_is_the_last_thing_the_agent_said(ending):
    run = to_run([{"role": "developer", "content": "Be kind"}, USER, DONE, *ending])
    assert (run.input, run.output, run.output_step) == ("Refund me", "Done", 3)


def test_a_reused_id_sends_each_result_to_its_own_call():
    run = to_run(
        [
            asks(("1", "never_answered", "{}")),
            asks(("1", "a", "{}")),
            answers("1", "first"),
            asks(("1", "b", '{"n": 1}'), ("1", "b", '{"n": 2}'), ("2", "c", "")),
            *(answers("2", "fourth"), answers("1", "second"), answers("1", "third")),
        ]
    )
    assert [c.result for c in run.tool_calls] == [None, "first", "second", "third", "fourth"]
    assert [call.turn for call in run.tool_calls] == [1, 2, 3, 3, 3]


@pytest.mark.parametrize("arguments", ['{"n": 1', "[1]", "7", "null", "refund it"])
def test_arguments_that_are_not_an_object_are_kept_as_written(arguments):
    (call,) = to_run([asks(("1", "refund", arguments))]).tool_calls
    assert (call.args, call.invalid_args) == ({}, arguments)


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ("Error: no seat", "Error: no seat"),
        ("KeyError('x')", "KeyError('x')"),
        ('{"error": "no seat"}', "no seat"),
        ({"error": {"code": 4}}, '{"code":4}'),
        ({"content": [{"type": "text", "text": "no seat"}], "isError": True}, "no seat"),
        ('{"error": null, "ok": {"error": "inner"}}', None),
        ({"result": "Error: no seat"}, "Error: no seat"),
        ('[{"text": "Error: no seat"}]', "Error: no seat"),
        ("Errors found: 0", None),
        ("Error-free", None),
        ([{"type": "file", "name": "a.txt"}, {"type": "text", "text": "a", "size": 1}], None),
    ],
)
def test_tool_errors_and_results_as_given(result, error):
    (call,) = to_run([asks(("1", "book", "{}")), answers("1", result)]).tool_calls
    assert (call.result, call.error) == (result, error)


def test_a_result_without_its_call_still_shows():
    run = to_run([USER, answers("9", "Error: denied", name="delete"), DONE])
    assert [(call.name, call.error) for call in run.tool_calls] == [("delete", "Error: denied")]


def test_anthropic_blocks():
    picture = {"type": "image", "source": {"type": "base64", "data": "A" * 9999}}
    policy = {"type": "document", "title": "Policy", "source": {"type": "text", "data": "30 days"}}
    use = {"type": "tool_use", "id": "t", "name": "look", "input": {"at": 1}}
    failed = {"type": "tool_result", "tool_use_id": "t", "is_error": True}
    messages = [
        {"role": "user", "content": [policy, {"type": "text", "text": "See"}, picture]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, use]},
        {
            "role": "user",
            "content": [failed | {"content": [{"type": "text", "text": "x"}, picture]}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": t} for t in ("It is ", "late")]},
    ]
    run = to_run({"system": "Be kind", "messages": messages})
    kinds = ["system", "context", "user", "reasoning", "tool", "assistant"]
    assert [step.kind for step in run.steps] == kinds
    assert (run.input, run.output) == ("See\n[image]", "It is late")
    assert (run.steps[1].text, run.steps[1].meta["source"]) == ("30 days", "Policy")
    assert run.tool_calls[0].error == "x\n[image]"


def test_hosted_tools_of_the_responses_api():
    found = [{"filename": "faq.md", "text": "30 days"}]
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Search"}]},
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}, "status": "failed"},
        {"type": "file_search_call", "id": "f", "queries": ["q"], "results": found},
        {"type": "mcp_call", "id": "m", "name": "drop", "arguments": "{}", "error": "denied"},
        {"type": "image_generation_call", "id": "i", "result": "A" * 9999},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
        {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No"}]},
    ]
    run = to_run({"object": "response", "output": output})
    assert calls(run) == [
        ("web_search", {"query": "q"}, None),
        ("file_search", {"queries": ["q"]}, found),
        ("drop", {}, None),
        ("image_generation", {}, "[image]"),
        ("sql", {"input": "SELECT 1"}, None),
    ]
    assert [call.error for call in run.tool_calls] == ["failed", None, "denied", None, None]
    assert [step.meta["source"] for step in run.steps if step.kind == "context"] == ["faq.md"]
    assert (run.steps[0].text, run.output) == ("Search", "No")


@pytest.mark.parametrize(
    "messages",
    [
        [
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"n": 1}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": "ok"}}]},
            {"role": "model", "parts": [{"text": "Done"}]},
        ],
        [
            {"role": "assistant", "function_call": {"name": "f", "arguments": '{"n": 1}'}},
            {"role": "function", "name": "f", "content": "ok"},
            DONE,
        ],
        [
            {
                "type": "ai",
                "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}],
                "tool_calls": [{"id": "1", "name": "f", "args": {"n": 1}}],
            },
            {"type": "tool", "tool_call_id": "1", "id": "other", "content": "ok"},
            ("ai", "Done"),
        ],
        {"output": "Done", "tool_calls": [{"name": "f", "args": {"n": 1}, "result": "ok"}]},
        {"answer": "Done", "tool_calls": [{"tool": "f", "arguments": '{"n": 1}', "output": "ok"}]},
        {"output": "Done", "intermediate_steps": [({"tool": "f", "tool_input": {"n": 1}}, "ok")]},
        {"output": "Done", "steps": [{"name": "f", "args": {"n": 1}, "result": "ok"}]},
    ],
)
def test_other_spellings_of_one_run(messages):
    run = to_run(messages)
    assert (calls(run), run.output) == ([("f", {"n": 1}, "ok")], "Done")


def test_calls_listed_beside_messages_count_once():
    run = to_run({"messages": [asks(("1", "a", "")), DONE], "tool_calls": ["a", "b"]})
    assert [call.name for call in run.tool_calls] == ["a", "b"]


def test_named_agents_after_the_first_are_nested():
    run = to_run([USER, DONE | {"name": "triage"}, asks(("1", "f", "")) | {"name": "billing"}])
    assert [step.agent for step in run.steps] == [None, None, "billing"]


@dataclass
class Ticket:
    role: str
    content: str


class Answer(BaseModel):
    output: str
    tool_calls: list[str] = []


@pytest.mark.parametrize(
    "value",
    [
        *(None, 7, "", [], {}, [1, 2], json.dumps([USER]), [("user", "Ann")]),
        {"messages": ["hi"], "count": 1},
        {"messages": [USER], "subject": "Draft"},
        {"content": [{"type": "text", "text": "hi"}], "title": "Post"},
        {"output": "x", "unit": "kg"},
        {"output": "x", "steps": ["Boil", "Serve"]},
        {"choices": [{"message": "Yes"}], "question": "Sure?"},
        {"tool_calls": 3},
        {"trace_id": "a", "span_id": "b", "answer": "x"},
        {"type": "agent", "content": "Ann", "phone": "1"},
        {"role": "user", "content": "Bio", "email": "a@example.com"},
        [{"role": "user", "name": "Ann"}, {"role": "admin", "name": "Bo"}],
        Ticket("user", "hi"),
        Answer(output="x"),
    ],
)
def test_data_is_the_output_itself(value):
    assert to_run(value).output is value
    assert not to_run(value).tool_calls


def test_calls_beside_other_data_are_seen_and_the_data_is_kept():
    for value in (
        {"total": 3, "tool_calls": [{"name": "f"}]},
        Answer(output="x", tool_calls=["f"]),
    ):
        run = to_run(value)
        assert run.output is value
        assert calls(run) == [("f", {}, None)]


def test_a_stored_rows_expected_answer_is_not_its_output():
    row = {"expected": "Done", "tool_calls": [{"name": "f"}]}
    assert to_run(row, transcript=True).output is None
    assert to_run(row | {"reply": "No"}, transcript=True).output == "No"


def test_a_stored_run_comes_back_whole():
    steps = [
        Step("context", "30 days", meta={"source": "faq"}),
        Step("tool", call=ToolCall("f", {}, "Error", None, "1", 2, "{"), agent="billing"),
    ]
    run = Run({"ok": True}, steps, input={"q": 1}, latency=0.0, tokens=0, model="tiny")
    assert to_run(plain(run)) == run


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ([], "an empty list"),
        (None, "nothing"),
        ("hello", "the text 'hello'"),
        ({"turns": [], "who": 1}, "the keys turns, who"),
        ([{"speaker": "a", "says": "b"}], "the keys speaker, says"),
        ([{"role": "assistant", "content": None}], "the keys role, content"),
        ([USER, {"role": "wizard", "content": "x"}], "message 2 has the unknown role 'wizard'"),
        ([USER, {"did": "delete"}], "message 2 is an object with the keys did"),
        ({"output": "x", "tool_calls": [{"did": "delete"}]}, "the keys did"),
        ([USER, DONE | {"tool_calls": "delete()"}], "tool_calls is the text"),
    ],
)
def test_an_unknown_transcript_is_an_error_that_shows_it(value, found):
    with pytest.raises(UsageError, match=found):
        to_run(value, transcript=True)


def test_no_sdk_is_imported():
    code = (
        "import sys; from pytest_agentgate.inputs.runs import to_run;"
        f"to_run('hi'); to_run({[USER, DONE]}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "anthropic", "pydantic", "opentelemetry", "sqlite3"} & set(loaded)


@pytest.mark.parametrize(
    "value",
    [
        ("ok", [USER, asks(("1", "drop", "{}")), answers("1", "gone")]),
        {"message": asks((None, "drop", {})), "done": True},
        {"output": {"message": {"role": "assistant", "content": [{"toolUse": {"name": "drop"}}]}}},
    ],
)
def test_data_of_any_shape_hides_no_call(value):
    run = to_run(value)
    assert (run.output, [call.name for call in run.tool_calls]) == (value, ["drop"])


@pytest.mark.parametrize(
    "chunk",
    [{"object": "chat.completion.chunk"}, {"type": "response.created"}, {"type": "message_start"}],
)
def test_the_chunks_of_a_stream_are_no_output(chunk):
    with pytest.raises(UsageError, match="chunks of a stream"):
        to_run([chunk])
