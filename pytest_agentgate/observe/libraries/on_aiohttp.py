"""aiohttp's client."""

import asyncio
import sys
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

from pytest_agentgate.observe.exchange import Exchange, ModelReply
from pytest_agentgate.observe.patching import Method, Patches
from pytest_agentgate.observe.seam import Body, Seam, readable, sending

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")
_ITERATORS = ("iter_any", "iter_chunked", "iter_chunks")


def wrap_aiohttp(patches: Patches, seam: Seam, client: Any) -> None:
    """Every way to send ends in `ClientSession._request`; there is no public one that all use."""

    def wrapping(send: Method) -> Method:
        async def observed(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
            def body() -> Body:
                if options.get("json") is not None:
                    return str(session.json_serialize(options["json"]))
                return readable(options.get("data"))

            url = str_or_url
            if method.upper() == "POST":
                url = session._build_url(str_or_url)
            headers = client.CIMultiDict(options.get("headers") or {})
            if not (
                exchange := seam.exchange(method, str(url), {**session.headers, **headers}, body)
            ):
                return await send(session, method, str_or_url, **options)
            if exchange.given:
                return _made(client, method, url, exchange.given)
            if exchange.new_body is not None:
                headers.popall("Content-Length", None)
                headers["Content-Type"] = "application/json"
                options |= {"json": None, "data": exchange.new_body, "headers": headers}
            with sending(exchange):
                response = await send(session, method, str_or_url, **options)
            exchange.receive_head(response.status, response.headers.get("Content-Type"))
            response.content = _Following(response.content, exchange)
            return response

        return observed

    patches.wrap(client.ClientSession, "_request", wrapping)


class _Following:
    """Stands in for a response's `StreamReader`, and shows the exchange all that is read."""

    def __init__(self, reader: Any, exchange: Exchange) -> None:
        self._reader, self._exchange = reader, exchange

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._each(self._reader)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._reader, name)

        async def read(*args: Any, **options: Any) -> Any:
            return self._seen(await found(*args, **options))

        if name in _ITERATORS:
            return lambda *args, **options: self._each(found(*args, **options))
        if name == "read_nowait":
            return lambda *args, **options: self._seen(found(*args, **options))
        return read if name in _READS else found

    async def _each(self, pieces: Any) -> AsyncIterator[Any]:
        async for piece in pieces:
            yield self._seen(piece)
        self._exchange.end()

    def _seen(self, piece: Any) -> Any:
        # `readchunk` also says whether an HTTP chunk has ended.
        self._exchange.receive(piece[0] if isinstance(piece, tuple) else piece)
        if self._reader.at_eof():
            self._exchange.end()
        return piece


class _NoConnection:
    """What a `StreamReader` needs of the connection that feeds it."""

    connected = True

    def pause_reading(self, *args: Any, **options: Any) -> None: ...

    def resume_reading(self, *args: Any, **options: Any) -> None: ...


def _made(client: Any, method: str, url: Any, reply: ModelReply) -> Any:
    """The constructor's arguments change from release to release, and these fields do not."""
    loop = asyncio.get_running_loop()
    headers = sys.modules["multidict"].CIMultiDictProxy(
        client.CIMultiDict({"Content-Type": reply.content_type})
    )
    response = client.ClientResponse.__new__(client.ClientResponse)
    response._cache, response._traces, response._loop = {}, [], loop
    response._url = response._real_url = url
    response._headers, response._raw_headers = headers, ()
    response._request_info = client.RequestInfo(url, method, headers, url)
    response._resolve_charset = lambda *_: "utf-8"
    response.method, response.status = method, reply.status
    response.reason = HTTPStatus(reply.status).phrase
    reader = sys.modules["aiohttp.streams"].StreamReader
    response.content = reader(_NoConnection(), len(reply.body) + 1, loop=loop)
    for piece in reply.pieces:
        response.content.feed_data(piece)
    response.content.feed_eof()
    return response
