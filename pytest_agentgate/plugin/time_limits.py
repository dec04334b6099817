"""Keeps pytest-timeout's limit on an item's own work, when cases overlap."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest


class TimeLimits:
    """Learns the running item's limit from pytest-timeout's hooks, if that plugin is in use."""

    def __init__(self) -> None:
        # The item whose timer runs, and what pytest-timeout set it with.
        self._timed: tuple[pytest.Item, Any] | None = None

    @property
    def seconds(self) -> float | None:
        return float(self._timed[1].timeout) if self._timed else None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait on other items' cases. The timer starts afresh after it."""
        if self._timed is None:
            yield
            return
        item, settings = self._timed
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        try:
            yield
        finally:
            item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        self._timed = item, settings

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._timed = None
