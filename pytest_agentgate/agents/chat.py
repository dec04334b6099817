"""An agent that is a model and a prompt behind an OpenAI-compatible chat endpoint."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pytest_agentgate.agents.remote import Remote, Send, excerpt
from pytest_agentgate.agents.template import Values, with_environment
from pytest_agentgate.agents.web import connected
from pytest_agentgate.common import http, secrets
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.validation import Amount, Count
from pytest_agentgate.inputs.text_files import read_text
from pytest_agentgate.model.case import lookup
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
    async def _connected(self) -> AsyncIterator[Send]:
        async with connected(self._opening.url) as exchange:
            yield lambda values: exchange(self._request(values))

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
        return run
