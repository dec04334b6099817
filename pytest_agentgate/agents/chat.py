"""An agent that is a model and a prompt behind an OpenAI-compatible chat endpoint."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pytest_agentgate.agents import web
from pytest_agentgate.agents.remote import Remote, Send, excerpt
from pytest_agentgate.agents.template import Values, with_environment
from pytest_agentgate.common import http, secrets
from pytest_agentgate.common.errors import OUTAGE_STATUSES, CallError, UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.validation import Amount, Count
from pytest_agentgate.inputs.text_files import read_text
from pytest_agentgate.model.case import lookup
from pytest_agentgate.observe.exchange import MISSHAPEN, ModelReply
from pytest_agentgate.observe.protocols import model_request
from pytest_agentgate.trial.recorder import Recorder
from pytest_agentgate.trial.trial import Trial


class ChatAgent(Remote):
    """An OpenAI-compatible chat endpoint. `${NAME}` is an environment variable."""

    model: Annotated[str, Field(min_length=1)]
    base_url: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    system: str | None = None
    system_file: Path | None = None
    temperature: Amount | None = None
    max_tokens: Count | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = Field(default_factory=dict, repr=False)

    def check(self) -> None:
        _ = self._opening

    @cached_property
    def _opening(self) -> http.Request:
        """The request as it is before the first message of a case."""
        url = with_environment(self.base_url or http.default_base_url(), "the agent's `base_url`")
        url = url.rstrip("/")
        http.check_url(url, "the agent's `base_url`")
        key = http.chat_key(url, with_environment(self.api_key, "the agent's `api_key`"))
        headers = with_environment(self.headers, "the agent's `headers`", secret=True)
        if url == http.OPENAI_URL and not (key or headers):
            raise UsageError("the chat agent has no key; set OPENAI_API_KEY, or give `api_key`")
        secrets.protect(key)
        secrets.protect_named(headers)

        if self.system and self.system_file:
            raise UsageError("the chat agent has both `system` and `system_file`; drop one")
        system = read_text(self.system_file) if self.system_file else self.system
        options = self.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        body = {
            "model": with_environment(self.model, "the agent's `model`"),
            **options,
            **with_environment(self.extra_body, "the agent's `extra_body`"),
            "messages": [{"role": "system", "content": system}] if system else [],
        }
        return http.Request("POST", http.chat_url(url), http.chat_headers(url, key) | headers, body)

    @asynccontextmanager
    async def _connected(self, recorder: Recorder) -> AsyncIterator[Send]:
        client = http.Client(self._opening.url, keep_alive=False)
        try:
            yield lambda values: _completed(client, self._request(values), recorder)
        finally:
            await client.close()

    def _request(self, values: Values) -> http.Request:
        body = self._opening.body
        messages = [*body["messages"], *values.request("{{messages}}")]
        return replace(self._opening, body=body | {"messages": messages})

    def _answer(self, response: Any, trial: Trial) -> Any:
        if not isinstance(lookup(response, "choices.0.message"), dict):
            raise CallError(f"the agent's answer is not a chat completion: {excerpt(response)}")
        run = trial.to_run(response | {"object": "chat.completion"})
        if not (run.text or run.tool_calls):
            reason = lookup(response, "choices.0.finish_reason")
            raise CallError(f"the agent's answer is empty (finish_reason: {reason})")
        # A bare model does nothing but what its reply says.
        return replace(run, sees_tools=True)


async def _completed(client: http.Client, request: http.Request, recorder: Recorder) -> Any:
    """A bare model cannot have acted, so any passing fault of the server's is tried again."""
    for attempt in range(1, web.MOST_ATTEMPTS + 1):
        reply, headers = await _attempt(client, request, recorder)
        if reply.status == 400 and (renamed := _with_newer_cap(request, reply)):
            request = renamed
            continue
        if reply.status not in OUTAGE_STATUSES or attempt == web.MOST_ATTEMPTS:
            break
        await web.pause(headers, attempt)
    text = reply.body.decode(errors="replace")
    web.check_status(request, reply.status, headers, text)
    try:
        return reply.whole("chat")
    except MISSHAPEN:
        return text


def _with_newer_cap(request: http.Request, refusal: ModelReply) -> http.Request | None:
    """OpenAI's reasoning models refuse `max_tokens`, and name the field that replaces it."""
    body = dict(request.body)
    if "max_tokens" not in body or b"max_completion_tokens" not in refusal.body:
        return None
    body.setdefault("max_completion_tokens", body.pop("max_tokens"))
    return replace(request, body=body)


async def _attempt(
    client: http.Client, request: http.Request, recorder: Recorder
) -> tuple[ModelReply, Mapping[str, str]]:
    """The gate's own clients pass the seam untouched, so this call is shown to the trial here."""
    asked = model_request(request.url, dumps(request.body))
    assert asked
    exchange = recorder.watch.begin(asked)
    if exchange.given:
        return exchange.given, {}
    try:
        async with client.send(replace(request, body=exchange.request.data)) as response:
            exchange.receive_head(response.status_code, response.headers.get("Content-Type"))
            async for chunk in web.chunks(response):
                exchange.receive(chunk)
    except http.NoAnswer as error:
        raise web.unanswered(request, error) from None
    finally:
        exchange.end()
    assert exchange.reply
    return exchange.reply, response.headers
