"""What the wrappers of all HTTP libraries share."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pytest_agentgate.common.secrets import protect_named
from pytest_agentgate.observe.exchange import Exchange
from pytest_agentgate.observe.protocols import ModelRequest, model_request

Body = bytes | str | None
_HEADERS_REMEMBERED = 1000
# The call that a library is sending. One library may send through another, as LiteLLM's do.
_sending: ContextVar[Exchange | None] = ContextVar("agentgate_model_call", default=None)


class Seam:
    """`begin` gives a request to the trial that the calling code works for, if there is one."""

    def __init__(self, begin: Callable[[ModelRequest], Exchange | None]) -> None:
        self._begin = begin
        self._protected: set[tuple[str, str]] = set()

    def exchange(
        self, method: str, url: str, headers: Mapping[str, Any], body: Callable[[], Body]
    ) -> Exchange | None:
        """None for whatever is not a trial's model call, which must pass untouched."""
        if method.upper() != "POST":
            return None
        if (outer := _sending.get()) and outer.is_waiting:
            return None
        if not (request := model_request(url, body())):
            return None
        self._protect(headers)
        return self._begin(request)

    def _protect(self, headers: Mapping[str, Any]) -> None:
        """A key that came from a vault or a file is not in the environment."""
        # The length is new in every request, and looking for secrets in it is slow.
        pairs = {(k, str(value)) for k, value in headers.items() if k.lower() != "content-length"}
        if new := pairs - self._protected:
            protect_named(dict(new))
            if len(self._protected) > _HEADERS_REMEMBERED:
                self._protected = set()
            self._protected |= new


def readable(body: Any) -> Body:
    """Reading any other kind of body would use it up."""
    return body if isinstance(body, bytes | str) else None


@contextmanager
def sending(exchange: Exchange) -> Iterator[None]:
    token = _sending.set(exchange)
    try:
        yield
    except BaseException:
        exchange.end()
        raise
    finally:
        _sending.reset(token)
