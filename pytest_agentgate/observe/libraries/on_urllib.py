"""The standard library's `urllib.request`."""

import io
import sys
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any

from pytest_agentgate.observe.exchange import Exchange, ModelReply
from pytest_agentgate.observe.patching import Method, Patches
from pytest_agentgate.observe.seam import Seam, readable, sending


def wrap_urllib(patches: Patches, seam: Seam, urllib: Any) -> None:
    def wrapping(send: Method) -> Method:
        def observed(handler: Any, connection: Any, request: Any, **options: Any) -> Any:
            url, headers = request.full_url, dict(request.header_items())
            method = request.get_method()
            if not (
                exchange := seam.exchange(method, url, headers, lambda: readable(request.data))
            ):
                return send(handler, connection, request, **options)
            if exchange.given:
                return _made(url, exchange.given)
            if exchange.new_body is not None:
                request.data = exchange.new_body
                request.add_unredirected_header("Content-length", str(len(exchange.new_body)))
            with sending(exchange):
                response = send(handler, connection, request, **options)
            exchange.receive_head(response.status, response.headers.get("Content-Type"))
            if response.status < 300:
                _follow(exchange, response)
            else:
                # An agent that tries again seldom reads the error's body.
                exchange.end()
            return response

        return observed

    patches.wrap(urllib.AbstractHTTPHandler, "do_open", wrapping)


def _follow(exchange: Exchange, response: Any) -> None:
    is_reading = False

    def following(read: Method) -> Method:
        def followed(*args: Any, **options: Any) -> Any:
            nonlocal is_reading
            # One way of reading may use another, and each byte counts once.
            if is_reading:
                return read(*args, **options)
            is_reading = True
            try:
                got = read(*args, **options)
            finally:
                is_reading = False
            # `readinto` fills its argument, and returns a count.
            exchange.receive(bytes(args[0][:got]) if isinstance(got, int) else got)
            if response.isclosed():
                exchange.end()
            return got

        return followed

    for name in ("read", "read1", "readline", "readinto"):
        setattr(response, name, following(getattr(response, name)))


def _made(url: str, reply: ModelReply) -> Any:
    head = (
        f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\n"
        f"Content-Type: {reply.content_type}\r\nContent-Length: {len(reply.body)}\r\n\r\n"
    )
    file = io.BufferedReader(io.BytesIO(head.encode() + reply.body))
    response = sys.modules["http.client"].HTTPResponse(SimpleNamespace(makefile=lambda _: file))
    response.begin()
    response.url, response.msg = url, response.reason
    return response
