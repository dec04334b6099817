"""httpx and httpx2, which have the same interface."""

from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any

from pytest_agentgate.common.http import is_own_client
from pytest_agentgate.observe.exchange import Exchange, ModelReply
from pytest_agentgate.observe.patching import Method, Patches
from pytest_agentgate.observe.seam import Seam, sending


def wrap_httpx(patches: Patches, seam: Seam, httpx: Any) -> None:
    def begin(client: Any, request: Any) -> Exchange | None:
        def body() -> bytes | None:
            # Reading any other kind of stream would use it up.
            return request.read() if isinstance(request.stream, httpx.ByteStream) else None

        if is_own_client(client):
            return None
        return seam.exchange(request.method, str(request.url), dict(request.headers.items()), body)

    def to_send(request: Any, exchange: Exchange) -> Any:
        if exchange.new_body is None:
            return request
        headers = request.headers.copy()
        headers["Content-Length"] = str(len(exchange.new_body))
        return httpx.Request(
            request.method,
            request.url,
            headers=headers,
            content=exchange.new_body,
            extensions=request.extensions,
        )

    def made(request: Any, reply: ModelReply, content: Any) -> Any:
        headers = {"Content-Type": reply.content_type}
        response = httpx.Response(reply.status, headers=headers, content=content, request=request)
        response.elapsed = timedelta()
        return response

    def wrapping(send: Method) -> Method:
        def observed(client: Any, request: Any, **options: Any) -> Any:
            if not (exchange := begin(client, request)):
                return send(client, request, **options)
            if reply := exchange.given:
                streams = options.get("stream")
                return made(request, reply, iter(reply.pieces) if streams else reply.body)
            with sending(exchange):
                response = send(client, to_send(request, exchange), **options)
            if is_still_to_come(exchange, response):
                read = response.iter_bytes
                response.iter_bytes = lambda *a, **k: exchange.passing(read(*a, **k))
            return response

        return observed

    def wrapping_async(send: Method) -> Method:
        async def observed(client: Any, request: Any, **options: Any) -> Any:
            if not (exchange := begin(client, request)):
                return await send(client, request, **options)
            if reply := exchange.given:
                return made(request, reply, _each(reply) if options.get("stream") else reply.body)
            with sending(exchange):
                response = await send(client, to_send(request, exchange), **options)
            if is_still_to_come(exchange, response):
                read = response.aiter_bytes
                response.aiter_bytes = lambda *a, **k: exchange.passing_async(read(*a, **k))
            return response

        return observed

    def is_still_to_come(exchange: Exchange, response: Any) -> bool:
        head = response.status_code, response.headers.get("Content-Type")
        try:
            exchange.receive_whole(*head, response.content)
        except httpx.ResponseNotRead:
            exchange.receive_head(*head)
            return True
        return False

    patches.wrap(httpx.Client, "send", wrapping)
    patches.wrap(httpx.AsyncClient, "send", wrapping_async)


async def _each(reply: ModelReply) -> AsyncIterator[bytes]:
    for piece in reply.pieces:
        yield piece
