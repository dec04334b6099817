"""What the wrappers of all HTTP libraries share."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pytest_agentgate.common.secrets import protect_named
from pytest_agentgate.observe.exchange import Exchange
from pytest_agentgate.observe.protocols import ModelRequest, may_be_model_call, model_request

Body = bytes | str | None
# The call that a library is sending. One library may send through another, as LiteLLM's do.
_sending: ContextVar[Exchange | None] = ContextVar("agentgate_model_call", default=None)


class Seam:
    """`begin` gives a request to the trial that the calling code works for, if there is one."""

    def __init__(self, begin: Callable[[ModelRequest], Exchange | None]) -> None:
        self._begin = begin

    def exchange(
        self, method: str, url: str, headers: Mapping[str, Any], body: Callable[[], Body]
    ) -> Exchange | None:
        """None for whatever is not a trial's model call, which must pass untouched."""
        if not may_be_model_call(method, url):
            return None
        if (outer := _sending.get()) and outer.is_waiting:
            return None
        if not (request := model_request(url, body())):
            return None
        # A key that came from a vault or a file is not in the environment.
        protect_named(headers)
        return self._begin(request)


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
