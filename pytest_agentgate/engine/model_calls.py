"""Gives each trial the handlers that count, limit and reuse its agent's model calls."""

import copy

from pytest_agentgate.common.errors import StopRun
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.run import ModelCall, Run
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.observe.exchange import Exchange, Handler
from pytest_agentgate.trial.trial import Trial


class ModelCalls:
    def __init__(self, settings: Settings, meter: Meter) -> None:
        self._meter = meter
        self.notes: list[str] = []

    def attach(self, trial: Trial) -> None:
        trial.handlers.append(_Metering(self._meter, trial))

    def accounted(self, trial: Trial, run: Run) -> Run:
        """`run` with its cost. What only the agent's result tells of is charged now."""
        metering = next(one for one in trial.handlers if isinstance(one, _Metering))
        run = copy.copy(run)
        seen_tokens, was_seen = metering.take()
        costs = [self._meter.cost_of(call) for call in run.model_calls]
        counted = sum(_tokens(call) for call in run.model_calls)
        if costs and None not in costs and counted >= (run.tokens or 0):
            run.cost = round(sum(filter(None, costs)), 12)
        unseen = max(0, (run.tokens or 0) - seen_tokens)
        if unseen or not was_seen:
            cost = None if was_seen else run.cost
            usage = Usage(agent_tokens=unseen, priced_cost=cost, unpriced=int(cost is None))
            self._meter.charge(usage, trial)
        return run

    def close(self) -> None:
        pass


class _Metering(Handler):
    """Counts each call as it is made, so that a trial which then fails has still paid."""

    def __init__(self, meter: Meter, trial: Trial) -> None:
        self._meter, self._trial = meter, trial
        self._sent: set[Exchange] = set()
        self._seen: list[int] = []

    def before(self, exchange: Exchange) -> None:
        try:
            self._meter.begin_model_call(exchange.request.model, self._trial)
        except StopRun as stop:
            exchange.refuse(stop)
        else:
            self._sent.add(exchange)

    def after(self, exchange: Exchange) -> None:
        call, was_sent = exchange.call, exchange in self._sent
        self._sent.discard(exchange)
        if not exchange.succeeded:
            self._meter.charge(Usage(model_calls=-was_sent), self._trial)
            return
        tokens, cost = _tokens(call), self._meter.cost_of(call)
        self._seen.append(tokens)
        if was_sent:
            usage = Usage(agent_tokens=tokens, priced_cost=cost, unpriced=int(cost is None))
        else:
            paid = None if cost is None else 0.0
            usage = Usage(reused_calls=1, reused_tokens=tokens, saved_cost=cost, priced_cost=paid)
        self._meter.charge(usage, self._trial)

    def take(self) -> tuple[int, bool]:
        """The tokens of the calls since the last time, and whether there were any calls."""
        seen, self._seen = self._seen, []
        return sum(seen), bool(seen)


def _tokens(call: ModelCall) -> int:
    return (call.input_tokens or 0) + (call.output_tokens or 0)
