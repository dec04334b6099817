"""An OTLP/HTTP endpoint for traces. It answers 200 only once the spans are on disk."""

import asyncio
import gzip
import hmac
import io
import os
import zlib

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp

from pytest_agentgate.common.concurrency import BackgroundLoop
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.http import is_loopback
from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.extras.watch.store import Store, span_arrivals
from pytest_agentgate.inputs.limits import MB
from pytest_agentgate.inputs.traces import flatten
from pytest_agentgate.inputs.traces.otlp import JSON, PROTOBUF, TooManySpans, otlp_document
from pytest_agentgate.suite.file import OnlineSpec

TOKEN = "AGENTGATE_WATCH_TOKEN"
_BODIES_AT_ONCE = 4
_BODY_SECONDS = 30


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


def address_of(text: str) -> tuple[str, int]:
    """`PORT` or `HOST:PORT`. Whoever reaches it can spend the judge's budget, hence the token."""
    host, _, port = text.removeprefix("http://").rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--listen takes PORT or HOST:PORT, such as 4318, not {text!r}")
    if not is_loopback(host) and not os.environ.get(TOKEN):
        raise UsageError(
            f"other machines can reach {host}; set {TOKEN}, and have exporters send the header "
            "`Authorization: Bearer` with its value"
        )
    return host, int(port)


class Receiver:
    def __init__(self, store: Store, limits: OnlineSpec) -> None:
        self.url = ""
        # The latest refusal of each status, for the watcher to show.
        self.refusals: dict[int, str] = {}
        self._store, self._limits = store, limits
        self._most = int(limits.max_request_mb * MB)
        self._token = os.environ.get(TOKEN, "").strip()
        self._loop = BackgroundLoop("agentgate-receiver")
        self._slots = asyncio.Semaphore(_BODIES_AT_ONCE)
        app = web.Application()
        app.router.add_post("/v1/traces", self._export)
        self._runner = web.AppRunner(
            app, access_log=None, auto_decompress=False, shutdown_timeout=1
        )

    def start(self, host: str, port: int) -> None:
        async def listen() -> None:
            await self._runner.setup()
            await web.TCPSite(self._runner, host, port).start()

        try:
            self._loop.submit(listen()).result()
        except OSError as error:
            raise UsageError(
                f"cannot listen on {host}:{port}: {error.strerror}; name another with --listen"
            ) from None
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self._runner.addresses[0][1]}/v1/traces"

    def close(self) -> None:
        self._loop.submit(self._runner.cleanup()).result()
        self._loop.close()

    async def _export(self, request: web.Request) -> web.Response:
        kind = PROTOBUF if request.content_type == PROTOBUF else JSON
        try:
            self._admit(request)
            async with self._slots:
                rejected = self._keep(await self._body(request), kind)
        except Refusal as refusal:
            message = self.refusals[refusal.status] = redact(refusal.message)
            # This has the wire form of google.rpc.Status with its message alone, in field 2.
            status = otlp.ExportTracePartialSuccess(error_message=message).SerializeToString()
            return web.Response(
                status=refusal.status,
                body=status if kind == PROTOBUF else safe_json({"message": message}).encode(),
                content_type=kind,
                headers={"Retry-After": "2"} if refusal.status == 503 else None,
            )
        reply = otlp.ExportTraceServiceResponse()
        if rejected:
            # An exporter does not retry after a 400, so one bad span must not lose its batch.
            reply.partial_success.rejected_spans = len(rejected)
            reply.partial_success.error_message = self.refusals[200] = redact(rejected[0])
        as_json = safe_json(MessageToDict(reply)).encode()
        return web.Response(
            body=reply.SerializeToString() if kind == PROTOBUF else as_json, content_type=kind
        )

    def _admit(self, request: web.Request) -> None:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            raise Refusal(401, f"send `Authorization: Bearer` with the value of {TOKEN}")
        if request.content_type not in (JSON, PROTOBUF):
            raise Refusal(415, f"send {PROTOBUF} or {JSON}")
        if (request.content_length or 0) > self._most:
            raise self._too_large()
        if self._store.waiting_bytes >= self._limits.max_queue_mb * MB:
            raise Refusal(503, "the queue of traces to grade is full; sample fewer, or try later")

    async def _body(self, request: web.Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    if len(body) > self._most:
                        raise self._too_large()
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise Refusal(503, f"the body did not come whole within {_BODY_SECONDS} s") from None
        return self._unpacked(body, request.headers.get("Content-Encoding", "identity").lower())

    def _unpacked(self, body: bytearray, encoding: str) -> bytes:
        if encoding == "identity":
            return bytes(body)
        try:
            if encoding == "gzip":
                data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(self._most + 1)
            elif encoding == "deflate":
                data = zlib.decompressobj().decompress(body, self._most + 1)
            else:
                raise Refusal(415, "compress with gzip, or not at all")
        except (OSError, EOFError, zlib.error) as error:
            raise Refusal(400, f"the body is not valid {encoding}: {error}") from None
        if len(data) > self._most:
            raise self._too_large()
        return data

    def _keep(self, body: bytes, kind: str) -> list[str]:
        """Store the spans. Returns the reason for each one that could not be read."""
        rejected: list[str] = []
        try:
            arrivals = span_arrivals(flatten([otlp_document(body, kind)], rejected))
        except TooManySpans as error:
            raise Refusal(413, str(error)) from None
        except (UsageError, RecursionError) as error:
            raise Refusal(400, f"not an OTLP trace export: {error}") from None
        if rejected and not arrivals:
            raise Refusal(400, f"not an OTLP trace export: {rejected[0]}")
        try:
            self._store.add(arrivals)
        except UsageError as error:
            raise Refusal(503, str(error)) from None
        return rejected

    def _too_large(self) -> Refusal:
        limit = f"{self._limits.max_request_mb:g} MB"
        return Refusal(413, f"the request is over the limit of {limit}; export smaller batches")
