"""The small HTTP servers through which other processes are observed."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pytest_agentgate.inputs.limits import MB

_LARGEST_BODY = 256 * MB
_servers: "dict[tuple[type, str, int], _Server]" = {}
_lock = threading.Lock()


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        """An address may hold a key."""

    def body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length") or 0))
        body = b""
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            body += self._read(size, len(body))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return body

    def respond(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _read(self, size: int, so_far: int = 0) -> bytes:
        if not 0 <= size <= _LARGEST_BODY - so_far:
            raise ConnectionAbortedError("the body is too large")
        return self.rfile.read(size)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    # Why it last turned a request down.
    refusal: str | None = None
    # On Windows this would let two processes listen on one port.
    allow_reuse_address = sys.platform != "win32"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A program is killed at its deadline, and its connections with it.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def serving(handler: type[RequestHandler], host: str = "127.0.0.1", port: int = 0) -> _Server:
    """A server that lasts until `stop_servers`. Raises `OSError` if it is taken."""
    with _lock:
        if (key := (handler, host, port)) not in _servers:
            server = _servers[key] = _Server((host, port), handler)
            threading.Thread(
                target=server.serve_forever, args=[0.02], name="agentgate-server", daemon=True
            ).start()
        return _servers[key]


def stop_servers() -> None:
    with _lock:
        while _servers:
            _, server = _servers.popitem()
            server.shutdown()
            server.server_close()
