"""An OpenAI-compatible endpoint on loopback, whose replies each test scripts."""

import json
import os
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """A chat completion with this content or, given a status, an error."""

    content: str | None = None
    status: int = 200
    finish_reason: str = "stop"
    prompt_tokens: int | None = None
    message: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    body: object = None


def error(status, message, **headers):
    body = {"error": {"message": message}}
    return Reply(
        status=status, body=body, headers={k.replace("_", "-"): v for k, v in headers.items()}
    )


def stand_in_as_proxy(server, monkeypatch):
    """Makes a loopback server the only proxy. No name is looked up, even if it is ignored."""

    def look_up(host, *args, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"{host} was not left to the proxy"
        return real_look_up(host, *args, **options)

    real_look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{server.server_port}")


@dataclass
class Request:
    body: dict
    headers: dict
    number: int
    path: str

    @property
    def instructions(self):
        return self.body["messages"][0]["content"]

    @property
    def material(self):
        return self.body["messages"][-1]["content"]

    @property
    def schema(self):
        return self.body["response_format"]["json_schema"]["schema"]

    def grades(self, quote=None, **bands):
        """Every criterion at its top band unless named, quoting the run's last line."""
        quote = quote or self.material.partition("\n</run>")[0].splitlines()[-1]
        return {
            name: {
                "reason": f"reason for {name}",
                "quotes": [quote],
                "band": bands.get(name, max(shape["properties"]["band"]["enum"])),
            }
            if "properties" in shape
            else shape["enum"][0]
            for name, shape in self.schema["properties"].items()
        }


class FakeJudge(ThreadingHTTPServer):
    """`script(request)` returns a dict, a text or a `Reply`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = Request.grades
        self.requests = []
        self.in_flight = self.peak = 0
        self.closing = threading.Event()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def calls(self):
        return len(self.requests)

    def hang(self, request=None):
        self.closing.wait(60)
        return Reply(status=500)

    def gather(self, count, script=Request.grades):
        """Answer nobody until `count` calls are in flight together."""
        together = threading.Event()

        def gathered(request):
            if self.in_flight >= count:
                together.set()
            return script(request) if together.wait(15) else error(401, "never in flight together")

        self.script = gathered

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that hangs up is part of many tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(body, headers, server.calls, self.path)
            server.requests.append(request)
            server.in_flight += 1
            server.peak = max(server.peak, server.in_flight)
        try:
            reply = server.script(request)
        finally:
            with server.lock:
                server.in_flight -= 1
        if not isinstance(reply, Reply):
            reply = Reply(reply if isinstance(reply, str) else json.dumps(reply))
        data = json.dumps(_completion(reply, body) if reply.body is None else reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


def _completion(reply, body):
    message = {"role": "assistant", "content": reply.content, **reply.message}
    sent = len(json.dumps(body["messages"])) // 4
    return {
        "id": "fake",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {"prompt_tokens": reply.prompt_tokens or sent, "completion_tokens": 20},
    }
