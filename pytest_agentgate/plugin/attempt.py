"""One run of one gated item: its trials, its body, and its result."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from pytest_agentgate.common.errors import BudgetSpent, StopRun, UsageError
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.engine.job import Job
from pytest_agentgate.grading.rule_results import note_failure
from pytest_agentgate.grading.scoring import fail_hard
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.verdict import Culprit, Fault, Verdict
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.collection import GATED
from pytest_agentgate.plugin.lookahead import LookAhead
from pytest_agentgate.trial.raised import Raised

# The fixtures whose values change from trial to trial.
PER_TRIAL = ("case", "run", "verdict")


class Attempt:
    def __init__(self, item: pytest.Function, engine: Engine, lookahead: LookAhead) -> None:
        self.item, self.gated = item, item.stash[GATED]
        self.job = Job(self.gated.suite, self.gated.case)
        self.trials: list[Verdict] = []
        # What the body raised first, so that pytest can show it in its own way.
        self.body_error: BaseException | None = None
        self.stop: StopRun | None = None
        self._engine, self._lookahead = engine, lookahead

    def graded(self, fixture: Callable[[str], Any]) -> list[Verdict]:
        """Waits for the verdicts of all trials."""
        if not self.trials:

            def wait() -> list[Verdict]:
                self.job, result = self._lookahead.begin(self.item, fixture)
                return result()

            self.trials = self._verdicts(wait)
        return self.trials

    def evaluate(self, output: Any, *, input: Any = None, expected: Any = None) -> Verdict:
        """Grade `output` by the test's markers, as one trial."""
        if inspect.isawaitable(output):
            raise TypeError("evaluate() takes the agent's output; await the call first")
        given = {"input": input, "expected": expected}
        case = replace(self.gated.case, **{k: v for k, v in given.items() if v is not None})

        def wait() -> list[Verdict]:
            job = self._lookahead.job(self.gated, partial(compat.argument, self.item))
            self.job = replace(job, case=case, trials=self.job.trials)
            return [self._engine.grade_output(self.job, case, output)]

        self.trials += self._verdicts(wait)
        return self.trials[-1]

    def run(self, body: Callable[[], None]) -> None:
        """Grade every trial, and run the body once for each."""
        item, rows = self.item, self.gated.suite.trials(self.gated.case)
        if not self.gated.suite.by_hand:
            verdicts = self.graded(partial(compat.argument, item))
            for row, verdict in zip(rows, verdicts, strict=False):
                if verdict.decision != "error":
                    compat.supply_arguments(item, case=row, run=verdict.run, verdict=verdict)
                    self._run_body(body, lambda verdict=verdict: verdict)  # type: ignore[misc]
            return
        for row in rows:
            compat.supply_arguments(item, case=row)
            before = len(self.trials)
            self._run_body(body, partial(self._latest_since, before))
            self._latest_since(before)
            if self.stop:
                return

    def fault(self, culprit: Culprit, message: str, traceback: str = "") -> None:
        """Something outside the trials broke. A hard failure that is known still stands."""
        if not any(trial.hard for trial in self.trials):
            broken = Verdict.broken(Fault(culprit, message, traceback))
            self.trials = [replace(broken, run=trial.run) for trial in self.trials] or [broken]

    def _latest_since(self, count: int) -> Verdict:
        if len(self.trials) == count:
            self.trials.append(Verdict.broken(Fault("test", "its body never called evaluate()")))
        return self.trials[-1]

    def _verdicts(self, wait: Callable[[], list[Verdict]]) -> list[Verdict]:
        try:
            return wait()
        except BudgetSpent as stop:
            self.stop, self.trials = stop, []
            pytest.skip(str(stop))
        except StopRun as stop:
            self.stop = stop
            return [Verdict.broken(Fault("judge", str(stop)))]
        except UsageError as error:
            return [Verdict.broken(Fault("fixture", str(error)))]
        except Raised as signal:
            raise signal.original from None

    def _run_body(self, body: Callable[[], None], trial: Callable[[], Verdict]) -> None:
        try:
            body()
        except (KeyboardInterrupt, pytest.exit.Exception, pytest.xfail.Exception):
            raise
        except BaseException as error:
            raised = Raised(error)
            if raised.is_signal:
                # A skip comes too late to hide a trial that did not pass.
                if all(verdict.passed for verdict in self.trials):
                    self.trials = []
                    raise
                return
            self.body_error = self.body_error or error
            verdict = trial()
            if raised.is_failure:
                result = RuleResult("the test's body", "fail", "reasoning", "decision")
                note_failure(result, error)
                verdict.rules.append(result)
                fail_hard(verdict)
            elif not verdict.hard:
                verdict.error = Fault("test", raised.message)
                verdict.decision, verdict.summary = "error", f"test error: {raised.message}"
                verdict.final_score = verdict.raw_weighted_score = None
