"""Reads an error as providers write it, and says what kind of fault it is."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common import http
from pytest_agentgate.common.errors import CallError, StopRun
from pytest_agentgate.common.text import clip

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


class OutOfQuota(RateLimited):
    """A 429 that blames the account's quota, and names no time at which it lifts."""


class TimedOut(Transient):
    pass


class SteppedDown(Exception):
    """The endpoint refused an optional field, which is left out from now on."""


class Unauthorized(StopRun):
    """A 401: the key's fault, unless it is a token that has just expired."""


class Forbidden(StopRun):
    """A 403: the key's fault, unless other calls succeed, when it is a filter on one prompt."""


class TooLong(CallError):
    """The prompt does not fit the model's context."""


class Refused(CallError):
    """A request that the endpoint will not take, for this prompt's sake or for any."""


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    complaint: str
    # The provider's own name for the fault.
    code: Any = None
    retry_after: float | None = None

    @classmethod
    def read(cls, status: int, headers: Mapping[str, str], body: bytes) -> "Refusal":
        error: Any = None
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            data = json.loads(body)
            # Gemini wraps the body in a list.
            error = (data[0] if isinstance(data, list) else data)["error"]
        if isinstance(error, Mapping):
            return cls.of(error, status, headers)
        return cls(status, body.decode(errors="replace"), None, http.retry_after(headers))

    @classmethod
    def of(cls, error: Mapping[str, Any], status: int, headers: Mapping[str, str]) -> "Refusal":
        code, metadata = error.get("code"), error.get("metadata")
        # OpenRouter sends 200 before its upstream has answered, and the real status as the code.
        if status == 200 and str(code).isdecimal() and 400 <= int(str(code)) < 600:
            status = int(str(code))
        upstream = metadata.get("raw") if isinstance(metadata, Mapping) else None
        parts = (error.get("message"), error.get("param"), upstream)
        complaint = " ".join(str(part) for part in parts if part) or json.dumps(error)
        wait = http.retry_after(headers)
        return cls(status, complaint, code, _retry_delay(error) if wait is None else wait)

    @property
    def message(self) -> str:
        return f"HTTP {self.status}: {clip(self.complaint, 300)}"

    def fault(self) -> Exception:
        status, message = self.status, self.message
        if status == 429:
            if self.code == "insufficient_quota" and self.retry_after is None:
                return OutOfQuota(message)
            return RateLimited(message, self.retry_after)
        if status in _REMEDIES:
            kind = {401: Unauthorized, 403: Forbidden}.get(status, StopRun)
            return kind(f"the judge answered {message}; {_REMEDIES[status]}")
        if status >= 500 or status in (408, 409):
            return Transient(message, self.retry_after)
        if status < 300:
            return Transient(f"the answer is not a chat completion: {clip(self.complaint)!r}")
        if status == 413 or _NAMES_LENGTH.search(self.complaint):
            return TooLong(f"{message}; use a judge with a larger context size")
        return Refused(message)


def _retry_delay(error: Mapping[str, Any]) -> float | None:
    """Gemini names its wait in the body alone, in whole seconds, so it may be one short."""
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
        delays = [detail["retryDelay"] for detail in error["details"] if "retryDelay" in detail]
        return max(0.0, float(delays[0].removesuffix("s"))) + 1
    return None
