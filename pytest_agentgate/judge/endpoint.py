"""One request to an OpenAI-compatible endpoint, and what its answer means."""

import asyncio
import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common import http, secrets
from pytest_agentgate.common.errors import CallError, StopRun, UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.refusals import Refusal, SteppedDown, TimedOut, Transient
from pytest_agentgate.judge.reply import InvalidReply

Messages = list[dict[str, str]]
_FORMATS = ("json_schema", "json_object", None)
_NAMES_FORMAT = re.compile(
    r"response.?format|json.?(object|mode)|schema|grammar|output.?(config|format)", re.IGNORECASE
)
# Several times the longest reply that a model can write, its thinking included.
_MOST_BYTES = 8_000_000


@dataclass(frozen=True, slots=True)
class Completion:
    choice: Mapping[str, Any]
    prompt_tokens: int | None
    completion_tokens: int | None

    def text(self, judge: Judge) -> str:
        message = self.choice.get("message")
        message = message if isinstance(message, Mapping) else {}
        content, finish = message.get("content"), self.choice.get("finish_reason")
        if finish == "length":
            cap = judge.max_tokens or "the endpoint's own"
            raise InvalidReply(
                f"it was cut short at the token cap (max_tokens: {cap}); raise `judge_max_tokens`"
            )
        if finish == "content_filter":
            raise InvalidReply("the provider's content filter withheld it")
        if refusal := message.get("refusal"):
            raise InvalidReply(f"the model refused: {clip(str(refusal))}")
        if isinstance(content, list):
            parts = [p for p in content if isinstance(p, Mapping) and p.get("type") == "text"]
            content = "".join(str(part.get("text")) for part in parts)
        if not isinstance(content, str) or not content.strip():
            raise InvalidReply("it is empty")
        return content


class Endpoint:
    def __init__(self, judge: Judge, timeout: float) -> None:
        self.judge = judge
        # The optional fields of the latest request that was accepted.
        self.accepted: dict[str, Any] = {}
        self._timeout = judge.timeout or timeout
        self._url = http.chat_url(judge.endpoint)
        self._fixed_headers = http.chat_headers(judge.endpoint, judge.key) | judge.headers
        self._token: str | None = None
        # Each has one connection, which stays open for the next call.
        self._clients: list[http.Client] = []
        self._idle: list[http.Client] = []
        self._format: str | None = _FORMATS[0]
        self._temperature = judge.temperature
        self._cap_field = "max_tokens"

    async def complete(self, messages: Messages, schema: dict[str, Any] | None) -> Completion:
        options = self._options(schema is not None)
        body: dict[str, Any] = {"model": self.judge.model, "messages": messages, **options}
        if kind := options.get("response_format"):
            body["response_format"] = {"type": kind}
            if kind == "json_schema":
                body["response_format"][kind] = {"name": "reply", "strict": True, "schema": schema}
        if not self._idle:
            self.add_client()
        client = self._idle.pop()
        try:
            async with asyncio.timeout(self._timeout):
                headers = await self._headers()
                request = http.Request("POST", self._url, headers, body | self.judge.extra_body)
                async with client.send(request) as response:
                    content = await _body_of(response)
        except TimeoutError:
            remedy = "--gate-judge-timeout sets this deadline"
            raise TimedOut(f"no answer within {self._timeout:g} s; {remedy}") from None
        except http.NoAnswer as error:
            raise Transient(f"no connection: {error}") from None
        finally:
            self._idle.append(client)
        answer = _answer(response, content)
        if isinstance(answer, Completion):
            self.accepted.update(options)
            return answer
        if answer.status in (400, 422) and self._step_down(answer.complaint, options):
            raise SteppedDown(answer.message)
        raise answer.fault()

    def add_client(self) -> None:
        """Makes room for one more call in flight. The first loads the HTTP library."""
        if not self.judge.has_key and self.judge.endpoint == http.OPENAI_URL:
            raise StopRun("the judge has no key; set OPENAI_API_KEY or AGENTGATE_JUDGE_API_KEY")
        try:
            http.check_url(self._url, "the judge's base URL")
            client = http.Client(self._url, keep_alive=True)
        except (UsageError, CallError) as error:
            raise StopRun(str(error)) from None
        self._clients.append(client)
        self._idle.append(client)

    async def close(self) -> None:
        for client in self._clients:
            await client.close()

    def _options(self, wants_json: bool) -> dict[str, Any]:
        options = {
            "response_format": self._format if wants_json else None,
            "temperature": self._temperature,
            self._cap_field: self.judge.max_tokens,
        }
        return {name: value for name, value in options.items() if value is not None}

    async def _headers(self) -> dict[str, str]:
        if not callable(provider := self.judge.api_key):
            return self._fixed_headers
        try:
            token = await asyncio.to_thread(provider)
            token = await token if inspect.isawaitable(token) else token
        except Exception as error:
            problem = f"{type(error).__name__}: {clip(str(error))}"
            raise Transient(f"the judge's `api_key` function raised {problem}") from None
        if not isinstance(token, str) or not token.strip():
            raise StopRun("the judge's `api_key` function must return the token, as text")
        if token != self._token:
            self._token = token
            secrets.protect(token)
        return {"Authorization": f"Bearer {token.strip()}"} | self._fixed_headers

    def _step_down(self, complaint: str, sent: dict[str, Any]) -> bool:
        """Calls in flight together are refused together; only the first of them moves a step."""
        if "temperature" in sent and "temperature" in complaint.lower():
            self._temperature = None
        elif "max_tokens" in sent and "max_completion_tokens" in complaint:
            self._cap_field = "max_completion_tokens"
        elif "response_format" in sent and _NAMES_FORMAT.search(complaint):
            if sent["response_format"] == self._format:
                self._format = _FORMATS[_FORMATS.index(self._format) + 1]
        else:
            return False
        return True


async def _body_of(response: Any) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise CallError(
                f"its reply has over {_MOST_BYTES // 10**6} MB; check that the base URL is a chat "
                "endpoint's, or set `judge_max_tokens`"
            )
    return bytes(body)


def _answer(response: Any, body: bytes) -> Completion | Refusal:
    if not response.is_success:
        return Refusal.read(response.status_code, response.headers, body)
    try:
        data = json.loads(body)
        choice = dict(data["choices"][0])
        usage = dict(data.get("usage") or {})
    except (ValueError, LookupError, TypeError, RecursionError):
        return Refusal.read(response.status_code, response.headers, body)
    if choice.get("finish_reason") == "error":
        error = choice.get("error") or data.get("error")
        error = error if isinstance(error, Mapping) else {"message": error or "it broke off"}
        return Refusal.of(error, response.status_code, response.headers)
    return Completion(choice, *_billed_tokens(usage))


def _billed_tokens(usage: Mapping[str, Any]) -> tuple[int | None, int | None]:
    """The prompt's and the reply's, with those that some providers count apart."""

    def count(part: Any, name: str) -> int:
        value = part.get(name) if isinstance(part, Mapping) else None
        return value if isinstance(value, int) and value > 0 else 0

    prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    cached = count(usage, "cache_creation_input_tokens") + max(
        count(usage, "cache_read_input_tokens"),
        count(usage.get("prompt_tokens_details"), "cached_tokens"),
    )
    # A part that is larger than the whole was not counted in it.
    if cached > prompt:
        prompt += cached
    thinking = count(usage.get("completion_tokens_details"), "reasoning_tokens")
    if thinking > completion:
        completion += thinking
    if prompt:
        completion = max(completion, count(usage, "total_tokens") - prompt)
    return prompt or None, completion or None
