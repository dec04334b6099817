"""One HTTP request to an agent, and what its answer means."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from pytest_agentgate.agents.remote import MAX_RESPONSE, excerpt, too_large
from pytest_agentgate.common import http
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import structured

_RATE_LIMITED = 429
_MOST_ATTEMPTS = 6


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
    agent = f"the agent at {without_credentials(request.url)}"
    attempt = 0
    try:
        while True:
            attempt += 1
            async with client.send(request) as response:
                if response.status_code != _RATE_LIMITED or attempt == _MOST_ATTEMPTS:
                    return _meaning(agent, response, await _text(response))
            asked = http.retry_after(response.headers)
            pause = http.backoff(attempt) if asked is None else asked
            await asyncio.sleep(pause * random.uniform(1, 1.5))
    except http.NoConnection as error:
        raise CallError(
            f"no connection to {agent}: {excerpt(str(error))}; "
            "check the address, and that the agent is running"
        ) from None
    except http.NoAnswer as error:
        raise CallError(f"the call to {agent} failed: {excerpt(str(error))}") from None


def _media_type(response: Any) -> str:
    return str(response.headers.get("Content-Type", "")).partition(";")[0].strip().lower()


async def _text(response: Any) -> str:
    if _media_type(response) == "text/event-stream":
        raise CallError(
            "the agent answered with an event stream; turn streaming off in the request"
        )
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_RESPONSE:
            raise too_large("response")
    charset = response.charset_encoding or "utf-8"
    try:
        return body.decode(charset, "replace").removeprefix("\ufeff")
    except LookupError:
        raise CallError(f"the agent's response has an unknown charset {charset!r}") from None


def _meaning(agent: str, response: Any, text: str) -> Any:
    answered = f"{agent} answered HTTP {response.status_code}"
    if 300 <= response.status_code < 400:
        target = without_credentials(response.headers.get("Location", ""))
        raise CallError(f"{answered}, a redirect to {target}; none is followed, so correct the URL")
    if response.status_code >= 400:
        raise CallError(f"{answered}: {excerpt(text)}")
    if not text.strip():
        raise CallError(f"{answered} with an empty body")
    if not _media_type(response).endswith(("/json", "+json")):
        return structured(text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise CallError(f"{answered} with a body that is not valid JSON: {excerpt(text)}") from None
