"""One HTTP request to an agent, and what its answer means."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from pytest_agentgate.agents.remote import MAX_RESPONSE, excerpt, too_large
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.heap import building
from pytest_agentgate.common.jsonio import dumps, structured

_RATE_LIMITED = 429
_MOST_ATTEMPTS = 6
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    method: str
    # Already percent-encoded.
    url: str
    headers: dict[str, str]
    body: Any

    @property
    def place(self) -> str:
        return without_credentials(self.url)


def without_credentials(url: str) -> str:
    return excerpt(re.sub(r"(?<=//)[^/]*@|[?#].*", "", url))


def check_url(url: str, where: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or "{" in parts.netloc:
        raise UsageError(f"{where} must start with http:// or https:// and a fixed host and port")


@asynccontextmanager
async def connected() -> AsyncIterator[Callable[[Request], Awaitable[Any]]]:
    """Cookies last for one trial. No connection is reused, so none can have gone stale."""
    with building():
        import aiohttp

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True),
        # `unsafe` accepts cookies from a host that is named by its address.
        cookie_jar=aiohttp.CookieJar(unsafe=True),
        timeout=aiohttp.ClientTimeout(),
    ) as client:
        yield partial(_exchange, client)


async def _exchange(client: Any, request: Request) -> Any:
    """Only a 429 is tried again: after any other fault, the agent may already have acted."""
    import aiohttp

    attempt = 0
    try:
        while True:
            attempt += 1
            async with _sent(client, request) as response:
                if response.status != _RATE_LIMITED or attempt == _MOST_ATTEMPTS:
                    return _meaning(request, response, await _text(response))
                asked = response.headers.get("Retry-After", "")
            pause = int(asked) if asked.isdecimal() else 0.25 * 2**attempt
            await asyncio.sleep(pause * random.uniform(1, 1.5))
    except aiohttp.ClientConnectorError as error:
        cause = error.os_error
        reason = "refused" if isinstance(cause, ConnectionRefusedError) else excerpt(str(cause))
        raise CallError(
            f"no connection to the agent at {request.place}: {reason}; "
            "check the address, and that the agent is running"
        ) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        reason = excerpt(str(getattr(error, "message", error)))
        raise CallError(
            f"the call to the agent at {request.place} failed: {type(error).__name__}: {reason}"
        ) from None


def _sent(client: Any, request: Request) -> Any:
    from urllib.request import getproxies, proxy_bypass

    from yarl import URL

    for name, value in request.headers.items():
        if _CONTROL.search(value):
            raise CallError(f"the header {name} cannot hold a line break; send it in the body")
    url = URL(request.url, encoded=True)
    direct = url.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(url.host or "")
    headers, data = request.headers, None
    if request.body is not None:
        data = dumps(request.body).encode()
        if "content-type" not in map(str.lower, headers):
            headers = {"Content-Type": "application/json", **headers}
    return client.request(
        request.method,
        url,
        headers=headers,
        data=data,
        proxy=None if direct else getproxies().get(url.scheme),
        # A redirect would carry the headers, and the case, to wherever it points.
        allow_redirects=False,
    )


async def _text(response: Any) -> str:
    if response.content_type == "text/event-stream":
        raise CallError(
            "the agent answered with an event stream; turn streaming off in the request"
        )
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_RESPONSE:
            raise too_large("response")
    try:
        return body.decode(response.charset or "utf-8", "replace").removeprefix("\ufeff")
    except LookupError:
        raise CallError(
            f"the agent's response has an unknown charset {response.charset!r}"
        ) from None


def _meaning(request: Request, response: Any, text: str) -> Any:
    answered = f"the agent at {request.place} answered HTTP {response.status}"
    if 300 <= response.status < 400:
        target = without_credentials(response.headers.get("Location", ""))
        raise CallError(f"{answered}, a redirect to {target}; none is followed, so correct the URL")
    if response.status >= 400:
        raise CallError(f"{answered}: {excerpt(text)}")
    if not text.strip():
        raise CallError(f"{answered} with an empty body")
    if not response.content_type.endswith(("/json", "+json")):
        return structured(text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise CallError(f"{answered} with a body that is not valid JSON: {excerpt(text)}") from None
