"""One HTTP request to an agent, and what its answer means."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from pytest_agentgate.agents.event_streams import EventStream
from pytest_agentgate.agents.remote import MAX_RESPONSE, excerpt, too_large
from pytest_agentgate.common import http
from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.common.errors import OUTAGE_STATUSES, CallError, Outage
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.observe.events import JSON_LINES, SSE, media_type

_RATE_LIMITED = 429
MOST_ATTEMPTS = 6


def without_credentials(url: str) -> str:
    return excerpt(re.sub(r"(?<=//)[^/]*@|[?#].*", "", url))


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Callable[[http.Request], Awaitable[Any]]]:
    """Cookies last for one trial. No connection is reused, so none can have gone stale."""
    client = http.Client(url, keep_alive=False)
    try:
        yield partial(_exchange, client)
    finally:
        await client.close()


async def _exchange(client: http.Client, request: http.Request) -> Any:
    """Only a 429 is tried again: after any other fault, the agent may already have acted."""
    attempt, started = 0, monotonic()
    try:
        while True:
            attempt += 1
            async with client.send(request) as response:
                if response.status_code < 300 and _media_type(response) in (SSE, *JSON_LINES):
                    return await _events(response, started)
                if response.status_code != _RATE_LIMITED or attempt == MOST_ATTEMPTS:
                    return _meaning(request, response, await _text(response))
            await pause(response.headers, attempt)
    except http.NoAnswer as error:
        raise unanswered(request, error) from None


async def pause(headers: Mapping[str, str], attempt: int) -> None:
    asked = http.retry_after(headers)
    seconds = http.backoff(attempt) if asked is None else asked
    await asyncio.sleep(seconds * random.uniform(1, 1.5))


def unanswered(request: http.Request, error: http.NoAnswer) -> CallError:
    if isinstance(error, http.NoConnection):
        return Outage(
            f"no connection to {_agent(request)}: {excerpt(str(error))}; "
            "check the address, and that the agent is running"
        )
    return CallError(f"the call to {_agent(request)} failed: {excerpt(str(error))}")


def check_status(request: http.Request, status: int, headers: Mapping[str, str], text: str) -> None:
    if status < 300:
        return
    answered = f"{_agent(request)} answered HTTP {status}"
    if status < 400:
        target = without_credentials(headers.get("Location", ""))
        raise CallError(f"{answered}, a redirect to {target}; none is followed, so correct the URL")
    raise (Outage if status in OUTAGE_STATUSES else CallError)(f"{answered}: {excerpt(text)}")


async def chunks(response: Any) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_RESPONSE:
            raise too_large("response")
        yield chunk


def _agent(request: http.Request) -> str:
    return f"the agent at {without_credentials(request.url)}"


def _media_type(response: Any) -> str:
    return media_type(response.headers.get("Content-Type"))


async def _events(response: Any, started: float) -> EventStream:
    stream = EventStream(_media_type(response), started)
    try:
        async for chunk in chunks(response):
            stream.feed(chunk)
        stream.feed(b"", is_last=True)
    except (json.JSONDecodeError, RecursionError):
        raise CallError("a line of the agent's stream is not valid JSON") from None
    return stream


async def _text(response: Any) -> str:
    body = b"".join([chunk async for chunk in chunks(response)])
    charset = response.charset_encoding or "utf-8"
    try:
        return body.decode(charset, "replace").removeprefix("\ufeff")
    except LookupError:
        raise CallError(f"the agent's response has an unknown charset {charset!r}") from None


def _meaning(request: http.Request, response: Any, text: str) -> Any:
    def fault(what: str) -> CallError:
        return CallError(f"{_agent(request)} answered HTTP {response.status_code} with {what}")

    check_status(request, response.status_code, response.headers, text)
    if not text.strip():
        raise fault("an empty body")
    if not _media_type(response).endswith(("/json", "+json")):
        return structured(text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise fault(f"a body that is not valid JSON: {excerpt(text)}") from None
