"""An agent behind an HTTP endpoint."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from pydantic import Field, field_validator

from pytest_agentgate.agents.base import Ask
from pytest_agentgate.agents.conversation import Reply, Turn
from pytest_agentgate.agents.remote import Send, Templated
from pytest_agentgate.agents.template import PLACEHOLDER, Values, prepared
from pytest_agentgate.agents.web import connected
from pytest_agentgate.common import secrets
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.http import Request, check_url
from pytest_agentgate.common.validation import Positive
from pytest_agentgate.inputs.traces import Span
from pytest_agentgate.inputs.traces.rows import trace_row
from pytest_agentgate.observe.spans import AwaitedSpans, Trace
from pytest_agentgate.trial.recorder import Observed, Recorder
from pytest_agentgate.trial.trial import Trial

Port = Annotated[int, Field(ge=1, le=65535)]
HostAndPort = Annotated[str, Field(pattern=r"^[\w.-]+:([1-5]?\d{1,4}|6[0-4]\d{3})$")]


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
    spans: Port | HostAndPort | None = Field(
        default=None, description="PORT or HOST:PORT at which to receive the agent's OTLP spans."
    )
    span_wait: Positive = Field(default=10, description="Seconds to wait for a turn's spans.")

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
    async def session(self, trial: Trial, recorder: Recorder) -> AsyncIterator[Ask]:
        async with super().session(trial, recorder) as ask:
            yield partial(self._traced, ask)

    async def _traced(self, ask: Ask, turn: Turn) -> Reply:
        """Each turn is a trace of its own. Waiting for its spans is not the agent's latency."""
        trace = Trace()
        turn = replace(turn, traceparent=trace.traceparent)
        if self.spans is None:
            return await ask(turn)
        host, _, port = str(self.spans).rpartition(":")
        with AwaitedSpans(trace, host or "127.0.0.1", int(port)) as awaited:
            reply = await ask(turn)
            spans, is_whole = await awaited.received(self.span_wait)
        observed = _in_spans(spans)
        if not is_whole:
            remedy = awaited.obstacle or (
                "have the agent follow `traceparent` and export there, or raise `span_wait`"
            )
            observed.unread.append(
                f"{'not all' if spans else 'none'} of the agent's spans reached port {port} "
                f"within {self.span_wait:g} s; {remedy}"
            )
        return replace(reply, observed=observed)

    @asynccontextmanager
    async def _connected(self, recorder: Recorder) -> AsyncIterator[Send]:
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
            {"traceparent": values.traceparent}
            | {name: values.text(value) for name, value in headers.items()},
            None if self.method == "GET" else values.request(body),
        )


def _in_spans(spans: list[Span]) -> Observed:
    if not (row := trace_row(spans) if spans else None):
        return Observed()
    run = row["trajectory"]
    # Without content, a rule on arguments would hold for calls that show none.
    unread = [*run.unread, *([row["skip"]] if "skip" in row else [])]
    return Observed(run.steps, run.model_calls, run.offered_tools, unread, run.sees_tools)
