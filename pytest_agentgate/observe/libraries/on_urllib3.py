"""requests and botocore, whose responses both read from one of urllib3's."""

import io
import sys
from http import HTTPStatus
from typing import Any

from pytest_agentgate.observe.exchange import Exchange, ModelReply
from pytest_agentgate.observe.patching import Method, Patches
from pytest_agentgate.observe.seam import Seam, readable, sending


def wrap_requests(patches: Patches, seam: Seam, adapters: Any) -> None:
    def wrapping(send: Method) -> Method:
        def observed(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
            exchange = seam.exchange(
                request.method, request.url, request.headers, lambda: readable(request.body)
            )
            if not exchange:
                return send(adapter, request, *args, **options)
            if exchange.given:
                return adapter.build_response(request, _raw(exchange.given))
            if exchange.new_body is not None:
                request = request.copy()
                request.prepare_body(exchange.new_body, None)
            with sending(exchange):
                response = send(adapter, request, *args, **options)
            _follow(exchange, response)
            return response

        return observed

    patches.wrap(adapters.HTTPAdapter, "send", wrapping)


def wrap_botocore(patches: Patches, seam: Seam, endpoint: Any) -> None:
    """The call begins before the request is signed, since the signature covers the body."""

    def wrapping_create(create: Method) -> Method:
        def observed(self: Any, params: Any, *args: Any, **options: Any) -> Any:
            method, url = params["method"], params["url"]
            exchange = seam.exchange(
                method, url, params["headers"], lambda: readable(params["body"])
            )
            if not exchange:
                return create(self, params, *args, **options)
            if exchange.new_body is not None:
                params = {**params, "body": exchange.new_body}
            with sending(exchange):
                request = create(self, params, *args, **options)
            request.agentgate_exchange = exchange
            return request

        return observed

    def wrapping_send(send: Method) -> Method:
        def observed(session: Any, request: Any) -> Any:
            exchange: Exchange | None = getattr(request, "agentgate_exchange", None)
            if not exchange:
                return send(session, request)
            if exchange.given:
                raw = _raw(exchange.given)
                made = sys.modules["botocore.awsrequest"].AWSResponse
                return made(request.url, raw.status, raw.headers, raw)
            with sending(exchange):
                response = send(session, request)
                if exchange.request.streams and response.status_code < 300:
                    _follow(exchange, response)
                    return response
                kind = response.headers.get("Content-Type", "")
                exchange.receive_whole(response.status_code, kind, response.content)
            # InvokeModel hands the caller the raw body, which has now been read.
            response.raw = _raw(ModelReply(response.status_code, kind, response.content))
            return response

        return observed

    patches.wrap(endpoint.Endpoint, "create_request", wrapping_create)
    patches.wrap(endpoint.URLLib3Session, "send", wrapping_send)


def _follow(exchange: Exchange, response: Any) -> None:
    exchange.receive_head(response.status_code, response.headers.get("Content-Type"))
    # An adapter of the user's own may give any file. Its reply then counts as unread.
    if read := getattr(response.raw, "stream", None):
        response.raw.stream = lambda *args, **options: exchange.passing(read(*args, **options))


def _raw(reply: ModelReply) -> Any:
    return sys.modules["urllib3"].HTTPResponse(
        io.BytesIO(reply.body),
        headers={"Content-Type": reply.content_type},
        status=reply.status,
        reason=HTTPStatus(reply.status).phrase,
        preload_content=False,
    )
