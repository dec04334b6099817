"""An agent behind an HTTP endpoint."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from pydantic import Field, field_validator

from pytest_agentgate.agents.remote import Send, Templated
from pytest_agentgate.agents.template import PLACEHOLDER, Values, prepared
from pytest_agentgate.agents.web import connected
from pytest_agentgate.common import secrets
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.http import Request, check_url


class _Templates(NamedTuple):
    origin: str
    target: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Any


class HttpAgent(Templated):
    """An HTTP endpoint. `${NAME}` is an environment variable, and `{{input}}` the case's input."""

    url: str = Field(repr=False)
    method: Literal["POST", "PUT", "GET"] = "POST"
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    query: dict[str, str] = Field(default_factory=dict, repr=False)

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.upper() if isinstance(value, str) else value

    def check(self) -> None:
        _ = self._templates

    @cached_property
    def _templates(self) -> _Templates:
        url = prepared(self.url, "the agent's `url`")
        check_url(url, "the agent's `url`")
        if self.method == "GET" and self.request is not None:
            raise UsageError("a GET request has no body; move the agent's `request` to `query`")
        query = prepared(self.query, "the agent's `query`", secret=True)
        headers = prepared(self.headers, "the agent's `headers`", secret=True)
        body = prepared(self.request, "the agent's `request`")
        secrets.protect_named(headers)
        secrets.protect_named(query)
        has_template = body is not None or self.method == "GET"
        if has_template and not PLACEHOLDER.search(f"{url} {query} {headers} {body}"):
            raise UsageError("the agent would never see the case; put {{input}} in its request")
        parts = urlsplit(url)
        target = f"{parts.path}?{parts.query}".removesuffix("?")
        return _Templates(f"{parts.scheme}://{parts.netloc}", target, query, headers, body)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Send]:
        async with connected(self._templates.origin) as exchange:
            yield lambda values: exchange(self._request(values))

    def _request(self, values: Values) -> Request:
        origin, target, query, headers, body = self._templates
        target = values.text(target, partial(quote, safe="", errors="replace"))
        if {".", ".."} & set(target.partition("?")[0].split("/")):
            raise CallError("`.` or `..` would change the URL's path; send it in the body")
        target = quote(target, safe="%/:?[]@!$&'()*+,;=")
        if query:
            filled = {name: values.text(value) for name, value in query.items()}
            target += "&" if "?" in target else "?"
            target += urlencode(filled, quote_via=quote, errors="replace")
        return Request(
            self.method,
            origin + target,
            {name: values.text(value) for name, value in headers.items()},
            None if self.method == "GET" else values.request(body),
        )
