import gzip
import json
import signal

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.watch.receiver import TOKEN, address_of, otlp
from pytest_agentgate.inputs.traces.otlp import MAX_SPANS

PROTOBUF = "application/x-protobuf"
AGENT = """
    def answer(question):
        tool = {tool!r} if "close" in question else "lookup"
        return {{"output": "Done.", "tool_calls": [{{"name": tool, "args": {{}}}}]}}
"""


def test_from_a_real_exporter_to_a_failing_test(project, watch, agentgate, results, until):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    suite = "cases: [{input: hello}]\nagent: bot:answer\nrules: {tool_not_called: delete_account}"
    project.write("gate_a.yaml", suite)
    project.write("bot.py", AGENT.format(tool="delete_account"))
    assert project.gate().decision == "pass"

    watching = watch("--listen=0")
    provider = TracerProvider()
    exporter = OTLPSpanExporter(watching.url, compression=Compression.Gzip)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("bot").start_as_current_span
    for question, tool in [("hi", "lookup"), ("close ann@example.com's ticket", "delete_account")]:
        asked = {"openinference.span.kind": "AGENT", "input.value": question}
        called = {"openinference.span.kind": "TOOL", "tool.name": tool, "output.value": "ok"}
        asked["output.value"] = "Done."
        with span("bot", attributes=asked) as root, span(tool, attributes=called):
            trace_id = f"{root.get_span_context().trace_id:032x}"
    provider.shutdown()
    until(lambda: len(results()) == 2)

    assert agentgate("promote", "state", "--json").json["added"] == {
        "bad_cases/a.yaml": [f"bad-{trace_id}"]
    }
    assert "2 traces graded (1 pass, 1 fail)" in watching.stop()
    assert watching.process.returncode == 0
    gated = project.gate()
    assert (gated.decision, gated.run["usage"]["agent_calls"]) == ("block", 2)
    assert gated.cases[f"bad-{trace_id}"]["input"] == "close [email]'s ticket"
    project.write("bot.py", AGENT.format(tool="close_ticket"))
    assert project.gate().decision == "pass"


def test_what_was_acknowledged_outlives_a_kill(watch, traces, results, until):
    pieces = [traces.spans(number, "delete_account") for number in range(30)]
    first = watch("--listen=0")
    for call, root in pieces:
        assert first.post(traces.export([call])).status == 200
        if int(root["traceId"], 16) % 2:
            assert first.post(traces.export([root])).status == 200
    first.stop(signal.SIGKILL)
    second = watch("--listen=0")
    second.post(traces.export([root for _, root in pieces]))
    until(lambda: len(results()) >= 30)
    second.stop()
    found = sorted((case["id"], case["decision"]) for case in results())
    assert found == [(traces.id(number), "fail") for number in range(30)]


def test_limits_and_bad_requests(project, watch, traces, results, until, monkeypatch):
    token = "a-token-for-this-test"
    monkeypatch.setenv(TOKEN, token)
    online = {"max_request_mb": 0.5, "max_queue_mb": 0.01}
    project.write("gate_a.yaml", {"rules": "no_pii", "online": online})
    watching = watch("--listen=127.0.0.1:0")

    def post(*args, **headers):
        return watching.post(*args, Authorization=f"Bearer {token}", **headers)

    crowded = otlp.ExportTraceServiceRequest()
    spans = crowded.resource_spans.add().scope_spans.add().spans
    for _ in range(MAX_SPANS + 1):
        spans.add()
    assert watching.post({}).status == 401
    assert post(b"{}", "text/plain").status == 415
    assert post(b"{}", Content_Encoding="br").status == 415
    assert post(b" " * 600_000).status == 413
    assert post(gzip.compress(b" " * 10**7), Content_Encoding="gzip").status == 413
    assert post(crowded.SerializeToString(), PROTOBUF).status == 413
    assert post(gzip.compress(b"{}")[:-4], Content_Encoding="gzip").status == 400
    assert post(b"\xff\xff", PROTOBUF).status == 400
    assert post(b"[" * 100_000).status == 400
    assert "not an OTLP trace export" in json.load(post({"hello": "world"}))["message"]
    assert post(b"", PROTOBUF).status == post({}).status == 200

    assert post(traces.export(traces.spans(0, result=token))).read() == b"{}"
    until(results)
    assert post(traces.export(traces.spans(1, result="x" * 20_000)[:1])).status == 200
    full = post(traces.export(traces.spans(2)))
    assert (full.status, full.headers["Retry-After"]) == (503, "2")
    watching.stop()
    assert all(token.encode() not in f.read_bytes() for f in (project.path / "state").iterdir())


def test_only_loopback_goes_without_a_token():
    assert address_of("4318") == ("127.0.0.1", 4318)
    assert address_of("[::1]:0") == ("::1", 0)
    with pytest.raises(UsageError, match=TOKEN):
        address_of("0.0.0.0:4318")
    with pytest.raises(UsageError, match="HOST:PORT"):
        address_of("traces.jsonl")


def test_one_bad_span_does_not_lose_its_batch(watch, traces, results, until):
    good, partly = traces.spans(0), traces.spans(1)
    nowhere, timeless = {**good[0], "traceId": "0" * 32}, {**partly[0], "endTimeUnixNano": "soon"}
    export = traces.export([*good, nowhere, timeless, partly[1]])
    export["resourceSpans"].append({"resource": {}, "later": 1})
    watching = watch("--listen=0")
    reply = watching.post(export)
    assert reply.status == 200
    assert json.load(reply)["partialSuccess"]["rejectedSpans"] == "2"
    until(lambda: len(results()) == 2)
    decisions = {case["id"]: case["decision"] for case in results()}
    assert decisions == {traces.id(0): "pass", traces.id(1): "needs_review"}
