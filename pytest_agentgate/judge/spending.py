"""Counts what is paid for, case by case, and stops at the budget."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_agentgate.common.errors import BudgetSpent, StopRun
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.trial.current import current_trial

# Held against the budget until a reply's real size is known.
TYPICAL_REPLY_TOKENS = 300


class Meter:
    """The spending of one process. `lane` of `lanes` says which share of the budget is its own."""

    def __init__(self, settings: Settings, lane: int = 0, lanes: int = 1) -> None:
        self.total = Usage()
        self._settings = settings
        self._lane, self._lanes = lane, lanes
        self._held = Usage()
        self._spent: str | None = None

    def priced(self, model: str, prompt_tokens: int, completion_tokens: int) -> Usage:
        usage = Usage(prompt_tokens=prompt_tokens, completion_tokens=completion_tokens)
        if price := self._settings.prices.get(model):
            usage.cost = (prompt_tokens * price.input + completion_tokens * price.output) / 1e6
        return usage

    def charge(self, usage: Usage) -> None:
        self.total.add(usage)
        if trial := current_trial():
            trial.usage.add(usage)

    @contextmanager
    def judge_call(self, model: str, prompt_tokens: int) -> Iterator[None]:
        """Count one call, and hold its likely size against the budget while it is in flight."""
        if self._settings.max_cost is not None and model not in self._settings.prices:
            raise StopRun(f"`max_cost` needs a price for {model!r}; add it to `prices`")
        likely = self.priced(model, prompt_tokens, TYPICAL_REPLY_TOKENS)
        self.check(likely, calls=1)
        self.charge(Usage(calls=1))
        self._held.add(likely)
        try:
            yield
        finally:
            self._held.add(likely, -1)

    def check(self, likely: Usage, calls: int = 0) -> None:
        """Raise `BudgetSpent` if `likely` more would pass a limit, and from then on."""
        self._spent = self._spent or self._limit_passed(likely, calls)
        if self._spent:
            raise BudgetSpent(f"the budget of {self._spent} is spent")

    def _limit_passed(self, likely: Usage, calls: int) -> str | None:
        settings, parts = self._settings, (self.total, self._held, likely)
        if (most := settings.max_calls) is not None:
            own = len(range(self._lane, most, self._lanes))
            if self.total.calls + calls > own:
                return f"{most:,} judge calls"
        if (most := settings.max_tokens) is not None and (
            sum(part.tokens for part in parts) > most / self._lanes
        ):
            return f"{most:,} tokens"
        if (money := settings.max_cost) is not None and (
            sum(part.cost or 0 for part in parts) > money / self._lanes
        ):
            return f"{money:g} in money"
        return None
