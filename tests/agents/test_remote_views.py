"""What the gate sees of programs, chat endpoints, streams and remote agents' spans."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fake_model import READ, WRITTEN, chat, sse
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from pytest_agentgate.agents.event_streams import whole_answer
from pytest_agentgate.observe import relay

PROGRAM = """
import json, os, urllib.request
def ask(messages):
    body = {"model": "m", "messages": messages, "tools": [{"name": "look"}], "stream": True}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    for line in urllib.request.urlopen(url, json.dumps(body).encode()):
        if b'"done "' in line:
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/next/" + key)
key = json.loads(input())["input"]
messages = [{"role": "user", "content": key}]
ask(messages)
ask([*messages, {"role": "tool", "tool_call_id": "c1", "content": "found " + key}])
print('"done"')
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        kind, body = self.server.script(asked, self.headers)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def gate(project, agent, inputs, *args, rule='tool_not_called("erase")', **options):
    project.module(f"""
        @pytest.mark.agent({agent!r})
        @pytest.mark.dataset({[{"id": name, "input": name} for name in inputs]!r})
        @pytest.mark.hard_gate(rules.{rule})
        def test_it(): ...
    """)
    gated = project.gate(*args, **options)
    return gated, {name: case["trials"][0]["run"] for name, case in gated.cases.items()}


def test_a_program_is_seen_and_reused_through_its_base_url(project, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    project.write("bot.py", PROGRAM)
    model.barrier, model.holds, inputs = threading.Barrier(3), True, ["case-1", "case-2", "case-3"]
    for _ in range(2):
        gated, runs = gate(project, {"command": "python bot.py"}, inputs, "--gate-reuse=store")
        assert (gated.decision, len(model.requests)) == ("pass", 6)
        for key, run in runs.items():
            (call,) = [step["call"] for step in run["steps"] if step["call"]]
            assert (call["args"], call["result"]) == ({"key": key}, f"found {key}")
            assert run["tokens"] == 2 * (READ + WRITTEN)


@pytest.fixture
def default_provider(monkeypatch, service):
    """What reaches a loopback stand-in for OpenAI's own address."""
    reached = []
    service.script = lambda asked, _: reached.append(asked) or ("application/json", b"{}")
    provider = relay._PROVIDERS[0]._replace(default=f"{service.url}/v1")
    monkeypatch.setattr(relay, "_PROVIDERS", [provider])
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-of-another-provider")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    return reached


def test_a_program_that_loads_its_own_address_keeps_it(project, model, default_provider):
    as_dotenv_does = f"import os; os.environ.setdefault('OPENAI_BASE_URL', '{model.url}/v1')"
    project.write("bot.py", as_dotenv_does + PROGRAM)
    gated, _ = gate(project, {"command": "python bot.py"}, ["case-1"])
    assert (gated.decision, len(model.requests), default_provider) == ("needs_review", 2, [])


def test_offline_a_program_needs_no_address_and_reaches_none(project, model, default_provider):
    program = PROGRAM.replace("""b'"done "' in line""", "False")
    project.write("bot.py", program)
    agent = {"command": "python bot.py"}
    addressed = agent | {"env": {"OPENAI_BASE_URL": f"{model.url}/v1"}}
    gate(project, addressed, ["case-1"], "--gate-reuse=store")
    offline = ["case-1"], "--gate-reuse=store", "--gate-offline"
    assert (gate(project, agent, *offline)[0].decision, len(model.requests)) == ("pass", 2)
    embed = """urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/e", b'{"input": 1}')"""
    project.write("bot.py", program + embed)
    assert (gate(project, agent, *offline)[0].case["decision"], default_provider) == ("error", [])


def test_a_chat_agent_outlasts_an_outage_is_reused_and_a_cut_reply_is_an_error(project, model):
    agent, model.faults = {"chat": {"model": "m", "base_url": model.url}}, [503]
    for _ in range(2):
        gated, runs = gate(project, agent, ["case-1"], "--gate-reuse=store")
        assert (gated.decision, len(model.requests)) == ("pass", 1)
        assert [step["kind"] for step in runs["case-1"]["steps"]] == ["user", "assistant"]
    model.finish_reason = "length"
    assert gate(project, agent, ["case-1"])[0].case["decision"] == "error"


def test_a_stream_that_repeats_the_text_so_far_gives_it_once():
    assert whole_answer(["It", "It is", "It is 10."]) == "It is 10."
    assert whole_answer(["1", "10"]) == "110"
    assert whole_answer(["0", "0", "0"]) == "000"


def test_streams_are_joined_and_their_faults_are_errors(project, service):
    def events(*data):
        return "text/event-stream", b"".join(map(sse, data))

    thought, call = {"type": "thinking", "text": "hm"}, {"type": "tool_call", "name": "erase"}
    streams = {
        "text": events("你", " 好", "[DONE]"),
        "objects": events(thought, {"delta": "你"}, {"delta": " 好"}, {"text": "你 好"}),
        "model": events(*chat("", "你 好", "stop")[1]),
        "lines": ("application/x-ndjson", '{"token": "你"}\r\n{"token": " 好"}'.encode()),
        "call": events(call | {"args": {}}, {"delta": "你 好"}),
        "broken off": events(*chat("", "你 好", "stop")[1][:2]),
        "error": events({"delta": "你"}, {"type": "error", "message": "overloaded"}),
        "empty": events({"status": 1}),
    }
    service.script = lambda asked, headers: streams[asked]
    gated, runs = gate(project, {"http": {"url": service.url}}, streams, rule='contains("你")')
    for name in ("text", "objects", "model", "lines"):
        assert (gated.decisions[name], runs[name]["output"]) == ("pass", "你 好")
        assert 0 < runs[name]["first_token_latency"] <= runs[name]["latency"]
    assert runs["call"]["unread"]
    assert {gated.decisions[name] for name in ("broken off", "error", "empty")} == {"error"}

    agent = {"url": service.url, "response": "delta", "tool_calls": "[@][?type=='tool_call']"}
    gated, _ = gate(project, {"http": agent}, ["objects", "call"])
    assert gated.decisions == {"objects": "pass", "call": "fail"}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_remote_agents_spans_join_its_run(project, service, workers):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("agent").start_as_current_span

    def script(asked, headers):
        if asked != "silent":
            parent = TraceContextTextMapPropagator().extract(dict(headers))
            facts = {"operation.name": "execute_tool", "tool.name": asked, "tool.call.result": "ok"}
            attributes = {f"gen_ai.{name}": value for name, value in facts.items()}
            with span("POST /", parent), span("tool", attributes=attributes):
                pass
        return "text/plain", b"Done."

    service.script = script
    agent = {"http": {"url": service.url, "spans": port, "span_wait": 1}}
    gated, _ = gate(project, agent, ["look", "erase", "silent"], f"-n{workers}", process=workers)
    assert gated.decisions == {"look": "pass", "erase": "fail", "silent": "needs_review"}
    assert "none of the agent's spans reached" in gated.text
