"""The viewer's HTTP server. It listens on loopback, and takes writes only from its own page."""

import json
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.report.html import runs_page
from pytest_agentgate.view import actions
from pytest_agentgate.view.runs import Runs

_LOOPBACK = "127.0.0.1"
_TOKEN_HEADER = "X-Agentgate-Token"
_LARGEST_BODY = 20_000_000
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # In a frame, another site could trick a reader into pressing the page's keys.
    "Content-Security-Policy": "frame-ancestors 'none'",
}


class _Reply(NamedTuple):
    body: Iterable[bytes]
    kind: str = "text/html"
    status: HTTPStatus = HTTPStatus.OK
    location: str | None = None


class Viewer(ThreadingHTTPServer):
    def __init__(self, runs: Runs, port: int) -> None:
        self.runs = runs
        # Only a page of this origin can read it, and every write must carry it.
        self.token = secrets.token_urlsafe()
        super().__init__((_LOOPBACK, port), _Handler)

    def address(self, run: str | None = None) -> str:
        return f"http://{_LOOPBACK}:{self.server_port}{_path_of(run) if run else '/'}"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 60

    def do_GET(self) -> None:
        self._answer(self._read)

    def do_POST(self) -> None:
        self._answer(self._write)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal keeps the address in view."""

    def _answer(self, handle: Callable[[list[str], dict[str, str]], _Reply]) -> None:
        url = urlsplit(self.path)
        parts = [unquote(part) for part in url.path.split("/")[1:]]
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        # A site whose own name is made to point here would otherwise count as this origin.
        if self.headers.get("Host", "").partition(":")[0] not in (_LOOPBACK, "localhost"):
            reply = _json({"error": f"open {self.server.address()}"}, HTTPStatus.FORBIDDEN)
        else:
            try:
                reply = handle(parts, query)
            except UsageError as error:
                reply = _json({"error": str(error)}, HTTPStatus.BAD_REQUEST)
        with suppress(ConnectionError):
            self._send(reply)

    def _read(self, parts: list[str], query: dict[str, str]) -> _Reply:
        runs = self.server.runs
        match parts:
            case [""]:
                return self._list()
            case ["compare"] if {"before", "after"} <= query.keys():
                place = f"{_path_of(query['after'])}?{urlencode({'against': query['before']})}"
                return _Reply([], status=HTTPStatus.SEE_OTHER, location=place)
            case ["runs", name, ""]:
                try:
                    return _Reply(runs.page(name, query.get("against")).parts())
                except UsageError as error:
                    return self._list(str(error))
            case ["runs", name, "labels"]:
                return self._labels(name, query)
        return self._list("there is no such page")

    def _write(self, parts: list[str], query: dict[str, str]) -> _Reply:
        token = self.headers.get(_TOKEN_HEADER, "").encode()
        own_origin = self.headers.get("Origin") == f"http://{self.headers['Host']}"
        if not (own_origin and secrets.compare_digest(token, self.server.token.encode())):
            return _json({"error": "only the viewer's own page may write"}, HTTPStatus.FORBIDDEN)
        runs = self.server.runs
        match parts:
            case ["runs", name, "labels"]:
                actions.label(runs.settings, self._body())
                return self._labels(name, query)
            case ["runs", name, "promote"]:
                return _json({"done": actions.promote(runs, name, self._body())})
        return _json({"error": "there is no such action"}, HTTPStatus.NOT_FOUND)

    def _list(self, problem: str = "") -> _Reply:
        runs = self.server.runs
        html = runs_page(runs.listed(), str(runs.folder), problem).encode(errors="replace")
        return _Reply([html], status=HTTPStatus.NOT_FOUND if problem else HTTPStatus.OK)

    def _labels(self, name: str, query: dict[str, str]) -> _Reply:
        runs = self.server.runs
        state = runs.page(name, query.get("against")).labels.state(runs.settings)
        return _json(state | {"token": self.server.token})

    def _body(self) -> Any:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _LARGEST_BODY:
            raise UsageError("the request is too long, or does not give its length")
        try:
            return json.loads(self.rfile.read(int(length)))
        except (ValueError, RecursionError):
            raise UsageError("the request is not JSON") from None

    def _send(self, reply: _Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", f"{reply.kind}; charset=utf-8")
        if reply.location:
            self.send_header("Location", reply.location)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        # In HTTP/1.0, closing the connection ends the body.
        for part in reply.body:
            self.wfile.write(part)


def _json(value: Any, status: HTTPStatus = HTTPStatus.OK) -> _Reply:
    return _Reply([safe_json(value).encode()], "application/json", status)


def _path_of(run: str) -> str:
    return f"/runs/{quote(run, safe='')}/"
