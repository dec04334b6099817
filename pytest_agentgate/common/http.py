"""Every request that the gate itself sends: to the judge, a chat agent or an HTTP agent."""

import ipaddress
import logging
import os
import re
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.jsonio import dumps

OPENAI_URL = "https://api.openai.com/v1"
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_sending = ContextVar("agentgate_sending", default=False)


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    method: str
    # Already percent-encoded.
    url: str
    headers: Mapping[str, str]
    # Sent as JSON, unless it is None.
    body: Any


class NoAnswer(Exception):
    """The request could not be sent, or its answer broke off."""


class NoConnection(NoAnswer):
    """Nothing was sent."""


class Client:
    """Talks to one origin and keeps its cookies. The caller sets the deadline and tries again.

    Use one for each request in flight: the library walks its whole pool of connections at every
    step of every request.
    """

    def __init__(self, url: str, *, keep_alive: bool) -> None:
        library = _library()
        try:
            proxy = proxy_for(url)
            transport = library.AsyncHTTPTransport(
                verify=_ssl_context(urlsplit(url).scheme),
                proxy=library.Proxy(proxy) if proxy else None,
                limits=library.Limits(max_keepalive_connections=1 if keep_alive else 0),
            )
        except (ImportError, OSError, ValueError, library.InvalidURL) as error:
            # Not the error's own words, which may quote a proxy's password.
            raise CallError(
                f"the proxy or the certificates cannot be used ({type(error).__name__}); "
                "check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE"
            ) from None
        # A redirect would carry the keys, and the case, to wherever it points.
        self._client = _own_client_class()(
            transport=transport, timeout=None, follow_redirects=False
        )

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Any]:
        """Yields the library's response, whose body is still to be read."""
        library = _library()
        content = None if request.body is None else dumps(request.body).encode()
        token = _sending.set(True)
        try:
            async with self._client.stream(
                request.method, request.url, headers=_wire_headers(request), content=content
            ) as response:
                yield response
        except library.ConnectError as error:
            raise NoConnection(_first_cause(error)) from None
        except (library.HTTPError, library.InvalidURL, OSError, ValueError) as error:
            raise NoAnswer(f"{type(error).__name__}: {_first_cause(error)}") from None
        finally:
            _sending.reset(token)

    async def close(self) -> None:
        await self._client.aclose()


def is_own_client(client: object) -> bool:
    """Whether an httpx client is the gate's, and not one that an agent made."""
    return getattr(client, "owned_by_agentgate", False)


@cache
def _library() -> Any:
    """The HTTP library that openai brings: httpx2 from openai 3 on, and httpx before.

    openai itself is not imported, since that would take longer than many a judge's reply.
    """
    name = "httpx2" if find_spec("httpx2") else "httpx"
    # The library logs each URL whole, and those of the gate's requests may hold a key.
    logging.getLogger(name).addFilter(lambda record: not _sending.get())
    return import_module(name)


@cache
def _own_client_class() -> Any:
    class GateClient(_library().AsyncClient):  # type: ignore[misc]
        owned_by_agentgate = True

    return GateClient


@cache
def _ssl_context(scheme: str) -> Any:
    """Shared, since loading the certificates takes longer than a request."""
    if scheme == "http":
        # It is never used, and trusts nobody.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return _library().create_ssl_context()


def _wire_headers(request: Request) -> list[tuple[str, bytes]]:
    """Of two names that differ only in case, the later one counts."""
    defaults = {} if request.body is None else {"Content-Type": "application/json"}
    headers = {}
    for name, value in (*defaults.items(), *request.headers.items()):
        if _CONTROL.search(value):
            raise CallError(f"the header {name} cannot hold a line break; send it in the body")
        headers[name.lower()] = name, value.strip(" \t").encode(errors="replace")
    return list(headers.values())


def _first_cause(error: BaseException) -> str:
    """The library wraps the system's error in several of its own, which say less."""
    if isinstance(error, ConnectionRefusedError):
        return "refused"
    if isinstance(error, BaseExceptionGroup):
        return _first_cause(error.exceptions[0])
    cause = error.__cause__ or error.__context__
    if cause is None or (isinstance(error, OSError) and error.errno):
        return str(error)
    return _first_cause(cause) or str(error)


def check_url(url: str, where: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or "{" in parts.netloc:
        raise UsageError(f"{where} must start with http:// or https:// and a fixed host and port")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL. Loopback is always direct."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks to be left alone."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        until = parsedate_to_datetime(headers["retry-after"]).timestamp()
        # By the server's own clock, since this one may be wrong, or frozen by a test.
        sent = headers.get("date")
        return max(0.0, until - (parsedate_to_datetime(sent).timestamp() if sent else time.time()))
    return None


def backoff(faults: int) -> float:
    """The seconds to wait after so many faults in a row, where the server names no time."""
    return min(0.25 * 2.0**faults, 15)


def default_base_url() -> str:
    return (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")


def chat_url(base_url: str) -> str:
    """A query, such as Azure's `api-version`, stays at the end."""
    path, mark, query = base_url.partition("?")
    return f"{path.rstrip('/').removesuffix('/chat/completions')}/chat/completions{mark}{query}"


def chat_key(base_url: str, own_key: str | None) -> str | None:
    """`OPENAI_API_KEY` goes to the default endpoint alone, never to another provider."""
    key = own_key
    if not key and base_url == default_base_url():
        key = os.environ.get("OPENAI_API_KEY")
    return (key or "").strip() or None


def chat_headers(base_url: str, key: str | None) -> dict[str, str]:
    """The key and, for the default endpoint, the account that the environment names."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if base_url == default_base_url():
        for header, variable in _ACCOUNT_HEADERS.items():
            if value := os.environ.get(variable):
                headers[header] = value
    return headers
