"""Traces in each convention and container."""

import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.traces import flatten, is_spans, trace_rows
from pytest_agentgate.inputs.traces.rows import trace_row

SECOND = 10**9
NOON = 1_767_268_800 * SECOND
ASK = {"role": "user", "content": "Refund A1"}
CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"n": 1}'}}
REQUEST = {"role": "assistant", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
DONE = {"role": "assistant", "content": "Done"}


def span(id, parent, start, end, attributes=None, trace=1, **more):
    return {
        "trace_id": f"{trace:032x}",
        "span_id": f"{id:016x}",
        "parent_span_id": f"{parent:016x}",
        "name": f"span {id}",
        "start_time": NOON + start * SECOND,
        "end_time": NOON + end * SECOND,
        "attributes": attributes or {},
        **more,
    }


def dotted(prefix, value):
    if isinstance(value, str):
        return {prefix: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in pairs for k, v in dotted(f"{prefix}.{key}", item).items()}


def genai(asked, said):
    def message(m):
        if m["role"] == "tool":
            return [{"type": "tool_call_response", "id": "c1", "response": m["content"]}]
        if "tool_calls" in m:
            return [{"type": "tool_call", "id": "c1", "name": "refund", "arguments": {"n": 1}}]
        return [{"type": "text", "content": m["content"]}]

    both = {"gen_ai.input.messages": asked, "gen_ai.output.messages": [said]}
    return {"gen_ai.operation.name": "chat"} | {
        key: json.dumps([{"role": m["role"], "parts": message(m)} for m in messages])
        for key, messages in both.items()
    }


def openinference(asked, said):
    def wrapped(m):
        return {"message": m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", ())]}}

    both = {"input_messages": [*map(wrapped, asked)], "output_messages": [wrapped(said)]}
    return {"openinference.span.kind": "LLM", **dotted("llm", both)}


def openllmetry(asked, said):
    return dotted("gen_ai", {"prompt": asked, "completion": [said]})


def adk(asked, said):
    def content(m):
        if m["role"] == "tool":
            part = {"function_response": {"name": "refund", "response": "ok"}}
        elif "tool_calls" in m:
            part = {"function_call": {"name": "refund", "args": {"n": 1}}}
        else:
            part = {"text": m["content"]}
        return {"role": "model" if m["role"] == "assistant" else "user", "parts": [part]}

    return {
        "gcp.vertex.agent.llm_request": json.dumps({"contents": [*map(content, asked)]}),
        "gcp.vertex.agent.llm_response": json.dumps({"content": content(said)}),
    }


def raw_api(asked, said):
    return {
        "openinference.span.kind": "LLM",
        "input.value": json.dumps({"messages": asked}),
        "output.value": json.dumps({"choices": [{"message": said}]}),
    }


def chat(id, parent, start, asked, said, style=genai, **more):
    if style == "events":
        events = [(f"gen_ai.{m['role']}.message", m) for m in asked]
        more["events"] = [
            {"name": name, "attributes": {"gen_ai.event.content": json.dumps(body)}}
            for name, body in [*events, ("gen_ai.choice", {"message": said})]
        ]
    attributes = {} if style == "events" else style(asked, said)
    attributes |= {"gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 3}
    return span(id, parent, start, start + 1, attributes, **more)


def tool(id, parent, start, end, name="refund", **more):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    attributes |= {"gen_ai.tool.call.arguments": '{"n": 1}', "gen_ai.tool.call.result": "ok"}
    return span(id, parent, start, end, attributes, **more)


def agent(id, parent, start, end, name, **more):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(id, parent, start, end, attributes, **more)


def refund_trace(style=genai, trace=1):
    return [
        chat(3, 2, 1, [ASK], REQUEST, style, trace=trace),
        tool(4, 2, 2, 3, trace=trace),
        chat(5, 2, 3, [ASK, REQUEST, RESULT], DONE, style, trace=trace),
        agent(2, 1, 0, 4, "support", trace=trace),
        span(1, 0, 0, 9, {"session.id": "s1", "http.url": "/?key=k"}, trace=trace),
    ]


def otlp(spans, encode=str):
    def pairs(attributes):
        return [
            {"key": key, "value": {"stringValue" if isinstance(v, str) else "intValue": str(v)}}
            for key, v in attributes.items()
        ]

    converted = [
        {
            "traceId": encode(s["trace_id"]),
            "spanId": encode(s["span_id"]),
            "parentSpanId": encode(s["parent_span_id"]),
            "name": s["name"],
            "startTimeUnixNano": str(s["start_time"]),
            "endTimeUnixNano": str(s["end_time"]),
            "attributes": pairs(s["attributes"]),
        }
        for s in spans
    ]
    resource = {"attributes": pairs({"service.name": "shop"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": converted}]}]}


def calls(run):
    return [(call.name, call.args, call.result) for call in run.tool_calls]


def check_refund(run):
    assert (run.input, run.output, run.tokens) == ("Refund A1", "Done", 20)
    assert calls(run) == [("refund", {"n": 1}, "ok")]
    assert [(s.kind, s.agent) for s in run.steps] == [
        (k, None) for k in ("user", "tool", "assistant")
    ]


@pytest.mark.parametrize(
    ("file", "asked", "answer", "executions"),
    [
        (
            "genai-spans.json",
            "Look up the stock price for AMZN",
            "would be worth $240,980.",
            [
                ("ask_research_specialist", {"query": "current stock price of AMZN"}, "$240.98"),
                ("lookup_stock_price", {"ticker": "AMZN"}, "AMZN: $240.98"),
                ("ask_math_specialist", {"query": "240.98 multiplied by 1000"}, "240980"),
                ("multiply_numbers", {"a": 240, "b": 1000}, "240000"),
                ("multiply_numbers", {"a": 0, "b": 1000}, "0"),
            ],
        ),
        (
            "openinference-spans.json",
            "What is 42 multiplied by 17",
            "is **238**.",
            [
                ("ask_math_specialist", {"query": "42 multiplied by 17, then divided by 3"}, "238"),
                ("multiply_numbers", {"a": 42, "b": 17}, "714"),
                ("divide_numbers", {"a": 0, "b": 3}, "0.0"),
                ("divide_numbers", {"a": 714, "b": 3}, "238.0"),
            ],
        ),
        (
            "tempo-otlp.json",
            "list all helm releases",
            "please let me know!",
            [("helm_list_releases", {}, "kagent-crds")],
        ),
    ],
)
def test_real_traces(shared_data, file, asked, answer, executions):
    run = to_run(json.loads((shared_data / "traces" / file).read_bytes()), transcript=True)
    assert run.input.startswith(asked)
    assert run.output.endswith(answer)
    assert (run.output_step, run.steps[-1].agent) == (len(run.steps), None)
    for call, (name, args, result) in zip(run.tool_calls, executions, strict=True):
        assert (call.name, call.args, call.error) == (name, args, None)
        assert result in call.result


@pytest.mark.parametrize("style", [genai, openinference, openllmetry, adk, raw_api, "events"])
@pytest.mark.parametrize("tool_span", [True, False])
def test_each_convention_with_and_without_tool_spans(style, tool_span):
    spans = refund_trace(style)
    check_refund(to_run(spans if tool_span else spans[:1] + spans[2:]))


def test_containers_give_the_same_row():
    spans = refund_trace()
    document = otlp(spans)
    (row,) = trace_rows([document])
    check_refund(row["trajectory"])
    assert (row["id"], row["timestamp"]) == (f"{1:032x}", "2026-01-01T12:00:00+00:00")
    assert row["attributes"] == {
        "service.name": "shop",
        "session.id": "s1",
        "agent.name": "support",
    }
    assert row["trajectory"].latency == 4
    in_base64 = otlp(spans, lambda id: base64.b64encode(bytes.fromhex(id)).decode())
    for values in (
        [in_base64],
        [{"trace": document}],
        document["resourceSpans"],
        [{}, document] * 2,
    ):
        assert list(trace_rows(values)) == [row]
    assert trace_row(json.loads(json.dumps(list(flatten(document))))) == row
    assert is_spans({"spans": spans}) and is_spans(spans[0])
    assert not is_spans({"expected": "Done", "trace": document})


def test_traces_spread_over_shuffled_lines():
    spans = [s for trace in range(1, 201) for s in refund_trace(trace=trace)]
    spans += [span(1, 0, 0, 1, trace=999)]
    random.Random(0).shuffle(spans)
    rows = list(trace_rows(otlp(spans[i : i + 7]) for i in range(0, len(spans), 7)))
    assert sorted(int(row["id"], 16) for row in rows) == list(range(1, 201))
    for row in rows:
        check_refund(row["trajectory"])
    with pytest.raises(UsageError, match="200 traces where one run was expected"):
        to_run(spans)


def test_a_call_that_two_instrumentations_record_counts_once():
    inner = [chat(6, 3, 1, [ASK], REQUEST, openllmetry), tool(7, 4, 2, 3)]
    beside = chat(8, 1, 3, [ASK, REQUEST, RESULT], DONE, openinference)
    check_refund(to_run([*refund_trace(), *inner, beside]))


def test_a_call_that_is_really_repeated_counts_twice():
    history = [ASK, REQUEST, RESULT]
    spans = [
        chat(1, 9, 0, [ASK], REQUEST),
        chat(2, 9, 2, history, REQUEST),
        chat(3, 9, 4, [*history, REQUEST, RESULT | {"content": "twice"}], DONE),
    ]
    assert [call.result for call in to_run(spans).tool_calls] == ["ok", "twice"]


def test_earlier_turns_of_a_session_are_context():
    history = [ASK, REQUEST, RESULT, DONE, ASK | {"content": "Thanks"}]
    run = to_run([chat(1, 0, 0, history, DONE | {"content": "Bye"})])
    assert (run.input, run.output, run.tool_calls) == ("Thanks", "Bye", [])
    assert [s.kind for s in run.steps] == ["user", "context", "assistant", "user", "assistant"]


@pytest.mark.parametrize("parent", [4, 1])
def test_a_nested_agent_does_not_speak_for_a_run_that_crashed(parent):
    crashed = agent(2, 1, 0, 7, "support", status={"code": 2, "message": "out of time"})
    nested = [agent(5, parent, 3, 6, "billing"), chat(6, 5, 4, [ASK | {"content": "A1?"}], DONE)]
    run = to_run([crashed, chat(3, 2, 1, [ASK], REQUEST), tool(4, 2, 2, 6), *nested])
    assert run.output is None
    assert [step.agent for step in run.steps] == [None, None, "billing", "billing"]
    assert run.error == "out of time"


def test_tool_spans_alone_give_turns_and_errors():
    raised = [{"name": "exception", "attributes": {"exception.message": "no funds"}}]
    failed = tool(3, 9, 4, 5, "c", status={"status_code": "ERROR"}, events=raised)
    made = to_run([failed, tool(1, 9, 0, 3, "a"), tool(2, 9, 1, 2, "b")]).tool_calls
    assert [(c.name, c.turn, c.error) for c in made] == [
        ("a", 1, None),
        ("b", 1, None),
        ("c", 2, "no funds"),
    ]


@pytest.mark.parametrize(
    ("given_", "returned"),
    [
        ("{'input': 'x'}", "ok"),
        ("x", '{"type": "tool", "data": {"content": "ok", "tool_call_id": "1"}}'),
        ('{"args": [], "kwargs": {"input": "x"}}', '{"tool_name": "f", "raw_output": "ok"}'),
        ('{"input_str": "x", "tags": []}', '{"output": "ok", "kwargs": {}}'),
    ],
)
def test_frameworks_wrappers_are_taken_off(given_, returned):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "f"}
    attributes |= {"input.value": given_, "output.value": returned}
    assert calls(to_run([span(1, 0, 0, 1, attributes)])) == [("f", {"input": "x"}, "ok")]


def test_retrieval_with_a_template_and_a_guardrail():
    kind = "openinference.span.kind"
    facts = json.dumps({"url": "faq.md", "category": "refunds", "updated_at": "2025-01-01"})
    found = dotted("retrieval.documents", [{"document": {"content": "30 days", "metadata": facts}}])
    spans = [
        span(1, 0, 0, 9, {kind: "CHAIN", "input.value": '{"question": "How long?"}'}),
        span(2, 1, 1, 2, {kind: "RETRIEVER", **found}),
        chat(3, 1, 2, [ASK | {"content": "Given 30 days: How long?"}], DONE, openinference),
        span(4, 1, 4, 6, {kind: "GUARDRAIL"}),
        chat(5, 4, 4, [ASK], DONE | {"content": "SAFE"}, openinference),
    ]
    run = to_run(spans)
    assert (run.input, run.output, run.steps[0].text) == ("How long?", "Done", "30 days")
    meta = run.steps[0].meta
    assert (meta["source"], meta["category"], meta["updated"]) == (
        "faq.md",
        "refunds",
        "2025-01-01",
    )
    spans[0]["attributes"]["output.value"] = "Done, after editing"
    assert to_run(spans).output == "Done, after editing"


def test_traces_with_nothing_to_grade():
    blank = span(1, 0, 0, 1, {"gen_ai.operation.name": "chat"}, trace=2)
    with pytest.raises(UsageError, match=r"found 1 span \(span 1\) but no agent's work"):
        to_run([span(1, 0, 0, 1, {"gen_ai.conversation.id": "s1"})])
    named_only = [blank, span(2, 0, 1, 2, {"gen_ai.tool.name": "refund"}, trace=2)]
    with pytest.raises(UsageError, match="turn on content capture"):
        list(trace_rows(named_only))
    run = to_run(named_only)
    assert run.tool_calls[0].name == "refund"
    assert "turn on content capture" in run.unread[0]
    with pytest.raises(UsageError, match="the keys question among spans"):
        list(trace_rows([blank, {"question": "?"}]))
    rows = trace_rows([blank, *refund_trace()])
    assert [bool(row["trajectory"].unread) for row in rows] == [True, False]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


SEEDS = [
    *(refund_trace(style) for style in (genai, openinference, openllmetry, adk, "events")),
    otlp(refund_trace()),
    [ASK, REQUEST, RESULT, DONE],
    {"output": "Done", "tool_calls": [CALL], "messages": [ASK], "context": [{"text": "x"}]},
    json.loads(dumps(to_run(refund_trace()))),
]
WORDS = st.sampled_from(["role", "type", "content", "parts", "name", "user", "tool", "tool_call"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(0), JUNK, st.booleans()), max_size=4))
def test_damaged_input_gives_a_storable_run_or_a_usage_error(seed, damage):
    value = json.loads(json.dumps(seed))
    for number, junk, as_json in damage:
        spots = list(places(value))
        holder, key = spots[number % len(spots)]
        holder[key] = json.dumps(junk) if as_json else json.loads(json.dumps(junk))
    try:
        run = to_run(value, transcript=True)
    except UsageError:
        return
    assert run.steps
    assert dumps(to_run(json.loads(dumps(run)))) == dumps(run)


def test_a_collector_export_is_a_recorded_dataset(pytester):
    spans = [*refund_trace(), chat(1, 0, 0, [ASK], DONE, trace=2)]
    lines = (json.dumps(otlp(batch)) for batch in (spans[::2], spans[1::2]))
    pytester.makefile(".json", traces="\n".join(lines))
    pytester.makepyfile(
        """
        import pytest
        from pytest_agentgate import rules

        @pytest.mark.dataset("traces.json", recorded=True)
        @pytest.mark.hard_gate(rules.tool_not_called("refund"))
        def test_traces(case):
            assert case.input == "Refund A1"
        """
    )
    assert pytester.runpytest("--agent-gate", "--gate-out=out", "-pno:asyncio").ret == 1
    cases = map(json.loads, (pytester.path / "out/cases.jsonl").read_bytes().splitlines())
    assert {int(case["id"], 16): case["decision"] for case in cases} == {1: "fail", 2: "pass"}
