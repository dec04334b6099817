"""One request to an OpenAI-compatible endpoint, and what its answer means."""

import asyncio
import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common import http
from pytest_agentgate.common.errors import CallError, StopRun, UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.reply import InvalidReply

Messages = list[dict[str, str]]
_FORMATS = ("json_schema", "json_object", None)
_NAMES_FORMAT = re.compile(r"response.?(format|schema)|json.?(schema|object|mode)", re.IGNORECASE)
_NAMES_LENGTH = re.compile(r"context|too long|maximum.*(length|tokens)", re.IGNORECASE)
_REMEDIES = {
    **dict.fromkeys((301, 302, 307, 308), "redirects are not followed, so set the final base URL"),
    401: "check the judge's API key",
    402: "the account has no balance",
    403: "check what the key may use",
    404: "check the model's name and the base URL",
}


class Transient(Exception):
    """A fault that the same request may not meet again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimited(Transient):
    pass


class TimedOut(Transient):
    pass


class SteppedDown(Exception):
    """The endpoint refused an optional field, which is left out from now on."""


class Forbidden(StopRun):
    """A 403: the key's fault, unless other calls succeed, when it is a filter on one prompt."""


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
        self._headers = http.chat_headers(judge.endpoint, judge.key) | judge.headers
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
        request = http.Request("POST", self._url, self._headers, body | self.judge.extra_body)
        if not self._idle:
            self.add_client()
        client = self._idle.pop()
        try:
            async with asyncio.timeout(self._timeout), client.send(request) as response:
                await response.aread()
        except TimeoutError:
            remedy = "--gate-judge-timeout sets this deadline"
            raise TimedOut(f"no answer within {self._timeout:g} s; {remedy}") from None
        except http.NoAnswer as error:
            raise Transient(f"no connection: {error}") from None
        finally:
            self._idle.append(client)
        if not response.is_success:
            raise self._meaning(response, options)
        self.accepted.update(options)
        return _completion(response.content)

    def add_client(self) -> None:
        """Makes room for one more call in flight. The first loads the HTTP library."""
        if self.judge.key is None and self.judge.endpoint == http.OPENAI_URL:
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

    def _meaning(self, response: Any, sent: dict[str, Any]) -> Exception:
        status, complaint = response.status_code, _complaint(response.text)
        message = f"HTTP {status}: {clip(complaint, 300)}"
        if status in (400, 422) and self._step_down(complaint, sent):
            return SteppedDown(message)
        if status == 429:
            return RateLimited(message, http.retry_after(response.headers))
        if status in _REMEDIES:
            kind = Forbidden if status == 403 else StopRun
            return kind(f"the judge answered {message}; {_REMEDIES[status]}")
        if status >= 500 or status in (408, 409):
            return Transient(message, http.retry_after(response.headers))
        if status == 413 or _NAMES_LENGTH.search(complaint):
            return CallError(f"{message}; use a judge with a larger context size")
        return CallError(message)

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


def _completion(body: bytes) -> Completion:
    try:
        data = json.loads(body)
        choice = dict(data["choices"][0])
        usage = dict(data.get("usage") or {})
    except (ValueError, LookupError, TypeError, RecursionError):
        shown = clip(_complaint(body.decode(errors="replace")))
        raise Transient(f"the answer is not a chat completion: {shown!r}") from None
    counts = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
    return Completion(choice, *(n if isinstance(n, int) and n > 0 else None for n in counts))


def _complaint(body: str) -> str:
    """The message in an error's body, which Gemini wraps in a list."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        data = json.loads(body)
        error = (data[0] if isinstance(data, list) else data)["error"]
        return " ".join(filter(None, (error["message"], error.get("param"))))
    return body
