"""Real SDKs against a loopback model: their own objects, live and saved."""

import asyncio
import json
from pathlib import Path

import pytest
from inputs import sdk_agents as sdk

from pytest_agentgate.common.jsonio import dumps, plain
from pytest_agentgate.inputs.runs import to_run


@pytest.fixture(scope="module")
def url():
    with sdk.serving() as url:
        yield url


def check(run, output=sdk.ANSWER):
    assert run.input == sdk.QUESTION
    assert run.output == output
    assert (run.sees_tools, run.unread, run.error) == (True, [], None)
    calls = sorted(run.tool_calls, key=lambda call: call.id)
    assert [(call.name, call.args, call.result, bool(call.error)) for call in calls] == [
        ("find_order", {"order": "A1"}, "shipped", False),
        ("find_order", {"order": "退款2"}, "Error: no such order", True),
    ]
    assert calls[0].turn == calls[1].turn is not None
    assert [step.kind for step in run.steps] == ["user", "tool", "tool", "assistant"]


@pytest.mark.parametrize("agent", sdk.AGENTS[:5])
def test_a_result_reads_the_same_live_and_saved(url, agent):
    result = agent(url, sdk.QUESTION)
    check(to_run(result))
    check(to_run(plain(result)))
    check(to_run(dumps(result), transcript=True))


def test_single_responses(url):
    from anthropic import Anthropic
    from openai import OpenAI

    ask = {"model": "tiny", "messages": [{"role": "user", "content": "hi"}]}
    with OpenAI(base_url=url, api_key="none") as a, Anthropic(base_url=url, api_key="none") as b:
        responses = [
            a.chat.completions.create(**ask),
            a.responses.create(model="tiny", input="hi"),
            b.messages.create(max_tokens=9, **ask),
        ]
        parsed = [
            a.responses.parse(model="tiny", input="call_1", text_format=sdk.Status),
            a.chat.completions.parse(
                model="tiny",
                messages=[{"role": "user", "content": "call_1"}],
                response_format=sdk.Status,
            ),
        ]
    for response in responses:
        for run in map(to_run, (response, response.model_dump(), response.to_dict())):
            assert [(call.id, call.args) for call in run.tool_calls] == sdk.CALLS
            assert (run.output, run.tokens, run.model) == (None, 15, "tiny-1")
    assert [to_run(response).output for response in parsed] == [sdk.Status(shipped=["A1"])] * 2


@pytest.mark.parametrize("responses_api", [False, True])
def test_langchain_serialisers(url, responses_api):
    from langchain_core.load import dumpd
    from langchain_core.messages import convert_to_openai_messages, messages_to_dict

    state = sdk.langgraph(url, sdk.QUESTION, responses_api)
    messages = state["messages"]
    for value in (state | {"visits": 2}, messages, dumpd(state), messages_to_dict(messages)):
        check(run := to_run(value))
        assert (run.tokens, run.model) == (30, "tiny-1")
    check(to_run(convert_to_openai_messages(messages)))
    assert to_run(messages[-1]).output == sdk.ANSWER


def test_langgraph_typed_output(url):
    check(to_run(sdk.langgraph(url, sdk.QUESTION, version="v2")))


def test_pydantic_ai_structured_output_is_not_a_tool_call(url):
    result = sdk.pydantic_ai(url, sdk.QUESTION, sdk.Status)
    check(run := to_run(result), sdk.Status(shipped=["A1"]))
    assert (run.tokens, run.model) == (30, "tiny-1")
    for saved in (
        plain(result),
        result.all_messages_json(),
        json.loads(result.all_messages_json()),
    ):
        check(to_run(saved), {"shipped": ["A1"]})


def test_pydantic_ai_retry_is_a_tool_error(url):
    from pydantic_ai import ModelRetry

    def find_order(order: str) -> dict:
        if order != "A1":
            raise ModelRetry("use Latin letters")
        return {"state": "shipped"}

    good, bad = to_run(sdk.pydantic_ai(url, sdk.QUESTION, tool=find_order)).tool_calls
    assert (good.result, good.error) == ({"state": "shipped"}, None)
    assert "use Latin letters" in bad.error


def test_openai_agents_live_and_saved(url):
    result = sdk.openai_agents(url, sdk.QUESTION)
    for value in (result, result.to_input_list(), plain(result.to_state().to_json())):
        check(to_run(value))
    assert (to_run(result).tokens, to_run(result).model) == (30, "tiny")


def test_openai_agents_structured_output_and_a_tool_that_raises(url):
    def find_order(order: str) -> str:
        return {"A1": "shipped"}[order]

    run = to_run(sdk.openai_agents(url, sdk.QUESTION, sdk.Status, find_order))
    assert run.output == sdk.Status(shipped=["A1"])
    assert [bool(call.error) for call in run.tool_calls] == [False, True]


@pytest.mark.parametrize("output_type", [str, sdk.Status])
def test_spans_from_the_opentelemetry_sdk(url, output_type):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai.models.instrumented import InstrumentationSettings

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    sdk.pydantic_ai(
        url, sdk.QUESTION, output_type, spans=InstrumentationSettings(tracer_provider=provider)
    )
    spans = exporter.get_finished_spans()
    console = [json.loads(span.to_json()) for span in spans]
    for value in (spans, console, MessageToDict(encode_spans(spans))):
        check(run := to_run(value), sdk.ANSWER if output_type is str else {"shipped": ["A1"]})
        assert (run.tokens, run.model) == (30, "tiny-1")
        assert run.latency > 0


def test_every_sdks_result_is_gated(pytester, url):
    pytester.syspathinsert(Path(__file__).parents[1])
    pytester.makepyfile(
        test_sdks=f"""
        import pytest
        from inputs import sdk_agents as sdk
        from pytest_agentgate import rules

        pytestmark = pytest.mark.dataset([{{"id": "orders", "input": sdk.QUESTION}}])

        @pytest.fixture(scope="module", params=sdk.AGENTS)
        def agent(request):
            return lambda question: request.param({url!r}, question)

        @pytest.mark.hard_gate(rules.tool_called("find_order"), rules.equals(sdk.ANSWER))
        def test_looks_up(): ...

        @pytest.mark.hard_gate(rules.no_tool_errors())
        def test_no_errors(): ...
        """
    )
    result = pytester.runpytest("--agent-gate", "--gate-out=out", "-pno:asyncio")
    assert result.ret == 1
    lines = (pytester.path / "out/cases.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [json.loads(line) for line in lines]
    assert sorted(("looks_up" in case["suite"], case["decision"]) for case in cases) == (
        [(False, "fail")] * 6 + [(True, "pass")] * 6
    )
    for case in cases:
        check(to_run(case["trials"][0]["run"], transcript=True))


def test_a_delegated_agents_tokens_count():
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.models.test import TestModel

    outer, inner = Agent(TestModel()), Agent(TestModel())

    @outer.tool
    async def ask(context: RunContext) -> str:
        return (await inner.run("go", usage=context.usage)).output

    result = asyncio.run(outer.run("Help"))
    assert to_run(result).tokens == result.usage.total_tokens > to_run(result.all_messages()).tokens
