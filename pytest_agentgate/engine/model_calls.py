"""Gives each trial the handlers that count, limit and reuse its agent's model calls."""

import contextlib
import copy
import os

from pytest_agentgate.common.errors import StopRun
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.run import ModelCall, Run
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.observe.exchange import Exchange, Handler
from pytest_agentgate.observe.reuse.handler import Reuse, TrialName
from pytest_agentgate.observe.reuse.store import Store, reuses
from pytest_agentgate.observe.reuse.upkeep import prune, stored_calls
from pytest_agentgate.trial.trial import Trial

# SDKs refuse to make a client with no key, though offline they never send one.
_KEYS = (
    *("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
)
_NO_KEY = "offline"


class ModelCalls:
    def __init__(self, settings: Settings, meter: Meter) -> None:
        self._settings, self._meter = settings, meter
        self._store = Store(settings) if reuses(settings) else None
        self.notes = self._store.notes if self._store else []
        if settings.reuse and not self._store:
            self.notes.append("a release reuses no reply, so every model call was live")
        # CI systems set a secret that a fork may not see to the empty text.
        lacking = [name for name in _KEYS if settings.offline and not os.environ.get(name)]
        self._environment = {name: os.environ.get(name) for name in lacking}
        os.environ.update(dict.fromkeys(lacking, _NO_KEY))

    def attach(self, trial: Trial) -> None:
        if self._store:
            trial.reuses = True
            name = TrialName(trial.suite, trial.case.id, trial.number)
            derived = trial.case.derived
            original = name._replace(case=derived.original) if derived else None
            reuse = Reuse(self._store, self._settings, name, lambda: trial.fresh, original)
            trial.handlers.append(reuse)
        trial.handlers.append(_Metering(self._meter, trial))

    def accounted(self, trial: Trial, run: Run) -> Run:
        """`run` with its cost, and with the time that its reused calls once took."""
        run = copy.copy(run)
        costs = [self._meter.cost_of(call) for call in run.model_calls]
        is_all = sum(map(_tokens, run.model_calls)) >= (run.tokens or 0)
        if costs and None not in costs and is_all:
            run.cost = round(sum(filter(None, costs)), 12)
        for handler in trial.handlers:
            if isinstance(handler, _Metering):
                handler.charge_unseen(run)
            elif isinstance(handler, Reuse):
                seconds, run.first_difference = handler.take()
                # Else a limit on latency would hold only because the model was not asked.
                if run.latency is not None:
                    run.latency = round(run.latency + seconds, 4)
                if trial.recorder and trial.recorder.is_complete:
                    handler.release()
        return run

    def close(self) -> None:
        for name, value in self._environment.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        self._environment = {}
        if self._store and self._store.has_grown:
            with contextlib.suppress(OSError):
                if removed := prune(self._store, self._settings.reuse_max_mb * 1e6, if_over=True):
                    self.notes.append(
                        f"the reuse store was over `reuse_max_mb`, and lost its oldest "
                        f"{counted(removed, 'model call')}"
                    )


class StoredUsage:
    """For a dry run: what a trial's model calls cost if all go live, by the stored ones."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings) if settings.reuse else None
        self._meter = Meter(settings)

    def of(self, suite: str, case: str, number: int) -> Usage:
        total = Usage()
        name = TrialName(suite, case, number).digest
        for call in stored_calls(self._store, name) if self._store else ():
            total.add(Usage(model_calls=1))
            total.add(_paid(_tokens(call), self._meter.cost_of(call)))
        return total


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
            self._meter.charge(_paid(tokens, cost), self._trial)
        elif call.reused:
            usage = Usage(reused_calls=1, reused_tokens=tokens, saved_cost=cost)
            usage.priced_cost = None if cost is None else 0.0
            self._meter.charge(usage, self._trial)

    def charge_unseen(self, run: Run) -> None:
        """Charge what only the agent's result, or its spans, tell of."""
        seen, self._seen = self._seen, []
        if not seen:
            usage = _paid(run.tokens or 0, run.cost)
            usage.model_calls = len(run.model_calls)
            self._meter.charge(usage, self._trial)
        elif (unseen := (run.tokens or 0) - sum(seen)) > 0:
            self._meter.charge(_paid(unseen, None), self._trial)


def _paid(tokens: int, cost: float | None) -> Usage:
    return Usage(agent_tokens=tokens, priced_cost=cost, unpriced=int(cost is None))


def _tokens(call: ModelCall) -> int:
    return (call.input_tokens or 0) + (call.output_tokens or 0)
