"""Counts what is paid for, case by case, and stops at the budget."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_agentgate.common.errors import BudgetSpent, StopRun
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.model.run import ModelCall
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.trial.current import current_trial
from pytest_agentgate.trial.trial import Trial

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
        # Agents call their models from many threads.
        self._lock = threading.RLock()

    def priced(self, model: str, prompt_tokens: int, completion_tokens: int) -> Usage:
        usage = Usage(prompt_tokens=prompt_tokens, completion_tokens=completion_tokens)
        if price := self._settings.prices.get(model):
            usage.cost = (prompt_tokens * price.input + completion_tokens * price.output) / 1e6
        return usage

    def cost_of(self, call: ModelCall) -> float | None:
        """By the price of the version that answered, or else of the model that was asked for."""
        prices = self._settings.prices
        model = next((name for name in (call.model, call.requested) if name in prices), None)
        if model is None or call.input_tokens is None:
            return None
        return self.priced(model, call.input_tokens, call.output_tokens or 0).cost

    def charge(self, usage: Usage, trial: Trial | None = None) -> None:
        """`trial` is by default the one that the calling code works for."""
        with self._lock:
            self.total.add(usage)
            if trial := trial or current_trial():
                trial.usage.add(usage)

    def begin_model_call(self, model: str | None, trial: Trial) -> None:
        """Count one live call of an agent to its model. Raises `StopRun` if it may not be made."""
        self._require_price(model)
        with self._lock:
            self.check(Usage(), calls=1)
            self.charge(Usage(model_calls=1), trial)

    @contextmanager
    def judge_call(self, model: str, prompt_tokens: int) -> Iterator[None]:
        """Count one call, and hold its likely size against the budget while it is in flight."""
        self._require_price(model)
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

    def _require_price(self, model: str | None) -> None:
        if self._settings.max_cost is not None and model not in self._settings.prices:
            raise StopRun(f"`max_cost` needs a price for {model!r}; add it to `prices`")

    def _limit_passed(self, likely: Usage, calls: int) -> str | None:
        settings, parts = self._settings, (self.total, self._held, likely)
        if (most := settings.max_calls) is not None:
            own = len(range(self._lane, most, self._lanes))
            if self.total.calls + self.total.model_calls + calls > own:
                return f"{most:,} {'model' if self.total.model_calls else 'judge'} calls"
        if (most := settings.max_tokens) is not None and (
            sum(part.tokens for part in parts) > most / self._lanes
        ):
            return f"{most:,} tokens"
        if (money := settings.max_cost) is not None and (
            sum(part.known_cost for part in parts) > money / self._lanes
        ):
            return f"{money:g} in money"
        return None
