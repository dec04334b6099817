"""HTTP, chat and command agents, against loopback servers and real processes."""

import asyncio
import json
import os
import signal
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from fake_judge import Reply, stand_in_as_proxy

from pytest_agentgate.agents.spec import build_agent
from pytest_agentgate.common import http
from pytest_agentgate.common.errors import UsageError

TOKEN = "t0ken-for-the-agent-123"
AWKWARD = 'a/b?c=d&e #"退款" {{case.id}} ${AGENT_AUTH} %41'


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(data) if data else None
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
        self.server.requests.append(request)
        status, answer, *headers = self.server.script(request)
        self.send_response(status)
        kind = "text/plain" if isinstance(answer, str) else "application/json"
        for name, value in {"Content-Type": kind, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_GET = do_POST

    def log_message(self, *args):
        pass


class Service(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """The client hangs up on a late or a large answer."""


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("AGENT_AUTH", TOKEN)
    with Service(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        server.script = lambda request: (200, "fine")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def suite(project, agent, rows):
    rule = 'tool_not_called("erase")' if "tool_calls" in str(agent) else 'not_contains("secret")'
    project.write("cases.json", rows)
    project.module(f"""
        @pytest.mark.agent({agent!r})
        @pytest.mark.dataset("cases.json")
        @pytest.mark.hard_gate(rules.{rule})
        def test_it(): ...
    """)


def gate(project, agent, rows=({"input": "hi"},), *args):
    suite(project, agent, rows)
    return project.gate(*args)


def named(*inputs):
    return [{"id": str(input), "input": input} for input in inputs]


def output(case):
    return case["trials"][0]["run"]["output"]


def test_case_text_stays_text_everywhere(project, service):
    service.script = lambda request: (200, {"data": [{"text": "ok"}], "used": [{"name": "erase"}]})
    agent = {
        "url": service.url + "/ask/{{input}}?v={{input}}",
        "query": {"q": "{{input}}"},
        "headers": {"X-Asked": "{{input}}", "X-Auth": "Token ${AGENT_AUTH}"},
        "request": {"text": "Q: {{ input }}", "paid": "{{case.paid}}"},
        "response": "data[0].text",
        "tool_calls": "used",
    }
    gated = gate(project, {"http": agent}, [{"input": AWKWARD, "paid": 5}])
    (request,) = service.requests
    url = urlsplit(request.path)
    assert [unquote(part) for part in url.path.split("/")] == ["", "ask", AWKWARD]
    assert parse_qs(url.query) == {"v": [AWKWARD], "q": [AWKWARD]}
    assert request.headers["X-Asked"].encode("latin-1").decode() == AWKWARD
    assert request.headers["X-Auth"] == f"Token {TOKEN}"
    assert request.body == {"text": f"Q: {AWKWARD}", "paid": 5}
    assert (output(gated.case), gated.decision) == ("ok", "block")


def test_text_that_would_change_the_request_is_not_sent(project, service):
    agent = {"url": service.url + "/a/{{input}}/b", "headers": {"X-Asked": "{{input}}"}}
    gated = gate(project, {"http": agent}, [{"input": ".."}, {"input": "a\r\nX-Other: 1"}])
    assert (list(gated.decisions.values()), service.requests) == (["error"] * 2, [])


def test_each_bad_answer_is_an_error_that_names_it_and_no_key(project, service):
    answers = {
        "HTTP 503: down for [redacted]": (503, f"down for {TOKEN}"),
        "a redirect to": (307, "", ("Location", service.url + "/elsewhere")),
        "nothing at 'answer'": (200, {"reply": "hi"}),
        "answer is null": (200, {"answer": None}),
        "an empty body": (200, ""),
        "not valid JSON": (200, "{", ("Content-Type", "application/json")),
        "stream holds no answer": (200, "data: hi", ("Content-Type", "text/event-stream")),
        "over the limit of 16 MB": (200, "x" * (17 << 20)),
    }
    causes = list(answers)
    service.script = lambda request: answers[causes[request.body["input"]]]
    agent = {"url": service.url, "response": "answer", "headers": {"X-Auth": "${AGENT_AUTH}"}}
    gated = gate(project, {"http": agent}, named(*range(len(causes))))
    for number, cause in enumerate(causes):
        case = gated.cases[str(number)]
        assert (case["decision"], cause in json.dumps(case)) == ("error", True), cause
    assert len(service.requests) == len(causes)
    assert TOKEN not in gated.text + json.dumps(gated.cases)


def test_a_refused_connection_and_a_silent_server_are_errors(project):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        agent = {"http": {"url": f"http://127.0.0.1:{server.getsockname()[1]}"}}
        assert "refused" in gate(project, agent).text
        server.listen()
        assert "no answer within 0.2 s" in project.gate("--gate-agent-timeout=0.2").text


def test_a_rate_limit_is_waited_out(project, service):
    answers = [(200, "007"), (429, "slow down", ("Retry-After", "0"))]
    service.script = lambda request: answers.pop()
    assert output(gate(project, {"http": {"url": service.url}}).case) == "007"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Mon, 01 Jan 2001 00:00:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_each_form_of_retry_after_is_read(headers, seconds):
    assert http.retry_after(headers) == seconds


def test_the_proxy_is_used_except_for_loopback_and_no_proxy(project, service, monkeypatch):
    stand_in_as_proxy(service, monkeypatch)
    for origin in ("http://service.invalid", service.url):
        assert gate(project, {"http": {"url": f"{origin}/ask"}}).decision == "pass"
    # A proxy is asked for the whole URL, and a server for the path.
    assert [request.path for request in service.requests] == ["http://service.invalid/ask", "/ask"]
    monkeypatch.setenv("NO_PROXY", ".invalid")
    assert http.proxy_for("http://service.invalid:8080/ask") is None


def test_a_key_in_the_query_reaches_no_log(project, service):
    agent = {"http": {"url": service.url, "query": {"key": "${AGENT_AUTH}"}}}
    gate(project, agent, named("a"), "--log-file=log.txt", "--log-file-level=DEBUG")
    assert TOKEN in service.requests[0].path
    assert TOKEN not in (project.path / "log.txt").read_text()


def test_a_wrapper_of_send_can_tell_the_gates_clients(project, service, monkeypatch):
    import openai

    async def send(client, *args, **options):
        own.append(http.is_own_client(client))
        return await real_send(client, *args, **options)

    async def call_as_an_agent():
        async with openai.DefaultAsyncHttpxClient(trust_env=False) as client:
            await client.get(service.url)

    library_client = openai.DefaultAsyncHttpxClient.__base__
    own, real_send = [], library_client.send
    monkeypatch.setattr(library_client, "send", send)
    gate(project, {"http": {"url": service.url}})
    asyncio.run(call_as_an_agent())
    assert own == [True, False]


def test_http_calls_are_in_flight_together(project, service):
    together = threading.Barrier(128)
    service.script = lambda request: (200, {"place": together.wait(20)})
    agent = {"http": {"url": service.url}}
    assert gate(project, agent, named(*range(128)), "--gate-concurrency=128").decision == "pass"


def test_a_conversation_keeps_its_own_ids_and_cookies(project, service):
    def script(request):
        own = request.body["ours"]
        return 200, {"answer": "ok", "thread": own}, ("Set-Cookie", f"s={own}")

    service.script = script
    request = {"all": "{{messages}}", "ours": "{{conversation_id}}", "its": "{{previous.thread}}"}
    agent = {"url": service.url, "request": request, "response": "answer"}
    gate(project, {"http": agent}, [{"turns": ["a", "b"]}], "--gate-repeat=2")
    firsts = [r for r in service.requests if len(r.body["all"]) == 1]
    seconds = [r for r in service.requests if len(r.body["all"]) == 3]
    assert [(r.body["its"], r.headers["Cookie"]) for r in firsts] == [(None, None)] * 2
    assert len({r.body["ours"] for r in seconds}) == 2
    assert all(
        r.headers["Cookie"] == f"s={r.body['its']}" == f"s={r.body['ours']}" for r in seconds
    )


def test_a_chat_agent_in_a_fixture_holds_a_conversation(project, endpoint):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    endpoint.script = lambda request: Reply("ok", message={"tool_calls": [call]})
    project.write("prompt.md", "Be kind. {{input}}")
    project.module("""
        @pytest.fixture(scope="session")
        def agent():
            return ChatAgent(model="small", system_file="prompt.md", temperature=0.5)

        @pytest.mark.dataset([{"turns": ["a", "b"]}])
        def test_it(run):
            assert [call.name for call in run.tool_calls] == ["look", "look"]
            assert run.model == "small" and run.tokens > 40
    """)
    assert project.gate().decision == "pass"
    last = endpoint.requests[-1]
    assert [m["content"] for m in last.body["messages"]] == ["Be kind. {{input}}", "a", "ok", "b"]
    assert (last.body["temperature"], last.headers["authorization"][:10]) == (0.5, "Bearer sk-")


def test_a_model_that_refuses_max_tokens_gets_the_newer_field(project, endpoint):
    refusal = Reply("Use 'max_completion_tokens' instead.", status=400)
    endpoint.script = lambda request: refusal if "max_tokens" in request.body else Reply("ok")
    assert gate(project, {"chat": {"model": "m", "max_tokens": 50}}).decision == "pass"
    assert endpoint.requests[-1].body["max_completion_tokens"] == 50


def test_the_openai_key_goes_to_no_other_endpoint(project, endpoint, service):
    gated = gate(project, {"chat": {"model": "m", "base_url": service.url}})
    assert "not a chat completion" in gated.text
    assert "Authorization" not in service.requests[0].headers


def test_a_command_reads_and_writes_json(project):
    project.write("bot.py", "import json; print(json.dumps({'got': json.loads(input())}))")
    rows = [{"id": "one", "input": AWKWARD, "expected": "x"}, {"id": "two", "turns": ["a", "b"]}]
    cases = gate(project, {"command": "python bot.py", "response": "got"}, rows).cases
    assert output(cases["one"]) == {"input": AWKWARD}
    assert "conversation_id" in json.dumps(cases["two"])


def test_each_fault_of_a_command_is_named(project):
    programs = {
        "exited with status 1": "1 / 0",
        "ZeroDivisionError": "1 / 0",
        "must print one JSON value": "print('log'); print('{}')",
        "over the limit of 16 MB": "while True: print('x' * 99999)",
    }
    project.write("bot.py", "import json; exec(json.loads(input())['input'])")
    rows = [{"id": str(n), "input": code} for n, code in enumerate(programs.values())]
    cases = gate(project, {"command": ["python", "bot.py"]}, rows).cases
    for number, cause in enumerate(programs):
        assert cause in json.dumps(cases[str(number)])
    assert "cannot run the agent's command" in gate(project, {"command": "./absent"}).text


@pytest.mark.skipif(sys.platform == "win32", reason="the agent is a POSIX script")
class TestProcesses:
    @pytest.fixture
    def child_is_alive(self, project):
        """The agent's child holds a pipe open for as long as it lives."""
        os.mkfifo(project.path / "pipe")
        pipe = os.open(project.path / "pipe", os.O_RDONLY | os.O_NONBLOCK)

        def is_alive():
            try:
                return os.read(pipe, 1) != b""
            except BlockingIOError:
                return True

        yield is_alive
        os.close(pipe)

    @staticmethod
    def soon(condition):
        deadline = time.monotonic() + 15
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)
        return condition()

    @pytest.mark.parametrize(("ending", "decision"), [("wait", "error"), ("echo 1", "pass")])
    def test_children_end_with_the_call(self, project, child_is_alive, ending, decision):
        agent = {"command": ["sh", "-c", f"exec 3>pipe; sleep 40 & {ending}"]}
        gated = gate(project, agent, named("a"), "--gate-agent-timeout=0.5")
        assert gated.case["decision"] == decision
        assert self.soon(lambda: not child_is_alive())

    def test_children_end_on_ctrl_c(self, project, child_is_alive):
        suite(project, {"command": ["sh", "-c", "exec 3>pipe; sleep 40 & wait"]}, named("a", "b"))
        with project.start() as run:
            assert self.soon(child_is_alive)
            run.send_signal(signal.SIGINT)
            run.communicate(timeout=20)
        assert self.soon(lambda: not child_is_alive())

    def test_commands_are_in_flight_together(self, project):
        waiting = "touch in.$$; until set -- in.*; [ $# = 64 ]; do sleep 0.2; done; echo 1"
        flags = "--gate-concurrency=64", "--gate-agent-timeout=20"
        gated = gate(project, {"command": ["sh", "-c", waiting]}, named(*range(64)), *flags)
        assert gated.decision == "pass"


URL = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"htp": {}}, "did you mean 'http'"),
        ({"http": {"url": URL, "respons": "a"}}, "did you mean 'response'"),
        ({"http": {"url": "localhost:80"}}, "must start with http"),
        ({"http": {"url": "http://{{input}}/"}}, "fixed host"),
        ({"http": {"url": URL, "headers": {"A": "${NOT_SET_HERE}"}}}, "variable NOT_SET_HERE"),
        ({"http": {"url": URL, "request": {"q": "{{inptu}}"}}}, "did you mean 'input'"),
        ({"http": {"url": URL, "request": {"q": "{input}"}}}, "never see the case"),
        ({"http": {"url": URL, "response": "a[0"}}, "write a path"),
        ({"chat": {"model": "m"}}, "no key"),
        ({"chat": {"model": "m", "base_url": URL, "system_file": "absent.md"}}, "cannot read"),
        ({"command": "bot | tee log"}, "no shell"),
        ({"command": "bot {{input}}"}, "on stdin"),
        ({"command": "bot", "cwd": "absent"}, "not a folder"),
    ],
)
def test_a_bad_spec_is_refused_before_any_call(tmp_path, spec, cause):
    with pytest.raises(UsageError, match=cause):
        build_agent(spec, tmp_path)
