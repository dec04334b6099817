"""Receives the spans that a remote agent exports for the gate's requests.

One process of a run holds the port. It hands each span on through a file that is named after its
trace, so that the workers of xdist can share the port. Spans of other traces are dropped.
"""

import asyncio
import contextlib
import getpass
import gzip
import json
import secrets
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.inputs.traces import Span, flatten
from pytest_agentgate.inputs.traces.otlp import otlp_document
from pytest_agentgate.observe.events import media_type
from pytest_agentgate.observe.loopback import RequestHandler, serving

_POLL_SECONDS = 0.05


class Trace:
    """One request's place in a W3C trace, which is marked as sampled."""

    def __init__(self) -> None:
        self.id, self.span_id = secrets.token_hex(16), secrets.token_hex(8)

    @property
    def traceparent(self) -> str:
        return f"00-{self.id}-{self.span_id}-01"


class AwaitedSpans:
    """A context manager, within which the spans of one trace are kept."""

    def __init__(self, trace: Trace, host: str, port: int) -> None:
        self._trace, self._address = trace, (host, port)
        self._path = _folder(port) / trace.id
        # Why spans may not have come.
        self.obstacle: str | None = None

    def __enter__(self) -> "AwaitedSpans":
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._path.touch(mode=0o600)
        self._listen()
        return self

    def __exit__(self, *error: object) -> None:
        self._path.unlink(missing_ok=True)

    async def received(self, patience: float) -> tuple[list[Span], bool]:
        """The spans, and whether they are whole: each has its parent, and no more are coming."""
        deadline, spans = monotonic() + patience, list[Span]()
        while True:
            count, spans = len(spans), self._read()
            parents = {self._trace.span_id, *(span["span_id"] for span in spans)}
            is_whole = bool(spans) and all(span["parent_id"] in parents for span in spans)
            if (is_whole and len(spans) == count) or monotonic() > deadline:
                return spans, is_whole
            self._listen()
            await asyncio.sleep(_POLL_SECONDS)

    def _read(self) -> list[Span]:
        *lines, _unfinished = self._path.read_bytes().split(b"\n")
        # An exporter that tries again sends a span twice.
        spans = {span["span_id"]: span for line in lines for span in json.loads(line)}
        return list(spans.values())

    def _listen(self) -> None:
        try:
            self.obstacle = serving(_Receiver, *self._address).refusal
        except OSError as error:
            self.obstacle = f"this process cannot listen there: {error.strerror}"


def _folder(port: int) -> Path:
    return Path(tempfile.gettempdir()) / f"agentgate-spans-{getpass.getuser()}-{port}"


class _Receiver(RequestHandler):
    server: Any

    def do_POST(self) -> None:
        body, kind = self.body(), media_type(self.headers.get("Content-Type"))
        traces: dict[str, list[Span]] = defaultdict(list)
        try:
            if self.headers.get("Content-Encoding") == "gzip":
                body = gzip.decompress(body)
            # An agent sends its metrics and logs to the same port.
            if self.path.endswith("/v1/traces"):
                for span in flatten(otlp_document(body, kind)):
                    traces[span["trace_id"]].append(span)
        except ImportError:
            self._refuse("export OTLP as JSON, or install pytest-agentgate[watch] for protobuf")
            return
        except (UsageError, ValueError, OSError, EOFError, zlib.error) as error:
            self._refuse(f"an export was refused: {error}")
            return
        for name, spans in traces.items():
            if name.isalnum():
                _append(_folder(self.server.server_port) / name, dumps(spans))
        self.respond(200, kind, b"{}" if kind == "application/json" else b"")

    def _refuse(self, why: str) -> None:
        self.server.refusal = why
        self.respond(400, "text/plain", why.encode())


def _append(path: Path, line: str) -> None:
    """Only to a file that is there, which means that a trial waits for it."""
    with contextlib.suppress(FileNotFoundError):
        path.stat()
        with path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())
