"""Keeps a run's folder from its first case to its decision."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.extras import import_extra
from pytest_agentgate.common.locking import FolderLock
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import unwritable, work_folder, write_json
from pytest_agentgate.decision.comparison import Comparison
from pytest_agentgate.decision.confirmation import Confirmation
from pytest_agentgate.decision.decision import decide, missing_results, settle
from pytest_agentgate.decision.diagnosis import routes
from pytest_agentgate.decision.early_stop import EarlyStop
from pytest_agentgate.decision.saving import save_baseline, why_not_saved
from pytest_agentgate.engine.messages import Assignment, CaseResult, FreshTrials
from pytest_agentgate.judge_quality.label_files import write_label_files
from pytest_agentgate.judge_quality.label_store import read_labels
from pytest_agentgate.judge_quality.labelled_run import RunLabels
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.plan import RunPlan, SuitePlan
from pytest_agentgate.model.record import CaseRecord, Check, RunEvents, RunRecord, SuiteRecord
from pytest_agentgate.model.run_files import CASES, FRESH, PLAN, RUN
from pytest_agentgate.results.outcome import Outcome, SuiteResults
from pytest_agentgate.store.accepted import amended, load_accepted
from pytest_agentgate.store.baseline import Baseline, load_baseline
from pytest_agentgate.store.case_log import CaseLog
from pytest_agentgate.store.plans import check_resumable, new_plan
from pytest_agentgate.store.recording import Recording, load_recording
from pytest_agentgate.store.run_folder import (
    clear_decision,
    clear_folder,
    latest_run,
    read_cases,
    read_fresh,
    read_plan,
)
from pytest_agentgate.suite.hooks import Hooks
from pytest_agentgate.suite.scope import scope_of


class RunLog:
    """Call `begin` with what is to run, `add` as cases end, and `finish` whatever happened."""

    def __init__(self, settings: Settings, hooks: Hooks) -> None:
        self.settings, self._hooks = settings, hooks
        self.events = RunEvents()
        self.suites: dict[str, SuiteResults] = {}
        self._recording = Recording(format=1) if settings.record else None
        # Of a run that is being resumed: its plan, and the results that stand.
        self.earlier: RunPlan | None = None
        self.kept: dict[tuple[str, str], CaseRecord] = {}
        self._log: CaseLog | None = None
        self._fresh_log: CaseLog | None = None
        self._confirmation: Confirmation | None = None
        # The cases of this round that have not been answered.
        self._awaited: dict[tuple[str, str], Outcome] = {}
        self.plan = new_plan(settings)
        self.folder = settings.out or settings.runs_folder / self.plan.run_id
        if settings.resume:
            self.folder = settings.out or latest_run(settings.runs_folder)
            self.earlier = read_plan(self.folder)
            self.plan.run_id, self.plan.started = self.earlier.run_id, self.earlier.started
        try:
            if not settings.out:
                work_folder(settings.runs_folder)
            self._lock = FolderLock(self.folder)
        except OSError as error:
            raise unwritable(self.folder, error) from None
        with ExitStack() as stack:
            stack.callback(self._lock.release)
            if self.earlier:
                cases = {(case.suite, case.id): case for case in read_cases(self.folder)}
                self.kept = {key: case for key, case in cases.items() if case.decision != "error"}
            else:
                # First of all: an earlier pass must not outlive a run that never gets to decide.
                clear_folder(self.folder)
            self._read_settings()
            stack.pop_all()

    def _read_settings(self) -> None:
        """What is wrong with them is refused here, before anything is paid for."""
        settings = self.settings
        self._scope = scope_of(settings)
        if self._scope:
            self.events.notes.append(self._scope.reason)
            # A changed judge must prove itself again before its grades count.
            settings.require_qualified |= "judge" in self._scope.kinds
        # Read now, so that a mistake in them is found before anything is paid for.
        routes(settings)
        read_labels(settings.labels)
        uses_baseline = settings.baseline or settings.save_baseline
        self._accepted = load_accepted(settings.accepted) if uses_baseline else []
        # One that is named and missing is the decision's business.
        self.baseline: Baseline | None = None
        if settings.baseline and settings.baseline.exists():
            self.baseline = amended(load_baseline(settings.baseline), self._accepted)
        self._early_stop = (
            EarlyStop(self.baseline) if self.baseline and settings.early_stop else None
        )

    def __enter__(self) -> "RunLog":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def assignment(self) -> Assignment:
        """What a process needs in order to run this run's cases."""
        played_back = self.settings.played_back
        return Assignment(
            held=self.baseline.held() if self.baseline else {},
            recording=load_recording(played_back) if played_back else None,
            scope=self._scope,
            earlier=self.earlier,
            kept=list(self.kept.values()),
        )

    def begin(self, suites: list[SuitePlan], selected: dict[str, list[str]]) -> None:
        self.plan.suites, self.plan.selected = suites, selected
        self.suites = {plan.name: SuiteResults(plan) for plan in suites}
        if self.earlier:
            check_resumable(self.earlier, self.plan)
        if self.plan.shard and self._hooks.adds_checks:
            self.plan.deferred["plugin_checks"] = True
        write_json(self.folder / PLAN, self.plan)
        try:
            # Kept results go to a new file first, so that a second kill loses none of them.
            self._log = CaseLog(self.folder / f".{CASES}.tmp")
            for case in self.kept.values():
                self.add(case)
            self._log.move(self.folder / CASES)
            clear_decision(self.folder)
            fresh = list(read_fresh(self.folder))
            (self.folder / FRESH).unlink(missing_ok=True)
            for case in fresh:
                if (case.suite, case.id) in self.kept:
                    self.add_fresh(case)
        except OSError as error:
            raise unwritable(self.folder, error) from None

    def take(self, result: CaseResult, line: str | None = None) -> None:
        """`line` is the case as JSON, where it arrived as that. This may set `events.stopped`."""
        stop = result.stop
        if case := result.case:
            try:
                self.add(case, line)
            except UsageError as error:
                stop = str(error)
            self.keep_recording(result.recording, case.judge.model if case.judge else None)
            self._hooks.case_finished(case)
        elif not stop:
            self.events.absorb(RunEvents(skipped={result.suite: 1}))
        self.events.stopped = self.events.stopped or stop

    def keep_recording(self, entries: dict[str, Any], judge_model: str | None) -> None:
        if self._recording and entries:
            self._recording.entries |= entries
            self._recording.judge_model = judge_model or self._recording.judge_model
            if self.plan.code:
                self._recording.code |= dict.fromkeys(entries, self.plan.code)

    def next_trials(self) -> list[FreshTrials]:
        """The next round of confirmation. There is none once the comparison is clear."""
        settings, events, suites = self.settings, self.events, list(self.suites.values())
        # A case that gave no answer, as when it skipped itself, is not asked again.
        for outcome in self._awaited.values():
            outcome.repeatable = False
        self._awaited = {}
        if not self.baseline or settings.no_confirm or settings.offline or events.stopped:
            return []
        if self._confirmation is None:
            if any(missing_results(self.plan, suite, events) for suite in suites):
                return []
            comparison = Comparison(self.baseline, suites, settings, events)
            self._confirmation = Confirmation(comparison, suites, settings)
        wanted = self._confirmation.next_round()
        if not wanted and self._confirmation.out_of_budget:
            events.notes.append("confirmation spent its budget; `confirm_budget` can raise it")
        self._awaited = {(suite, outcome.id): outcome for suite, outcome, _ in wanted}
        return [
            FreshTrials(suite, outcome.id, len(outcome.trials) + len(outcome.fresh), count)
            for suite, outcome, count in wanted
        ]

    def take_fresh(self, result: CaseResult) -> None:
        """Take a case whose record holds only the trials that `next_trials` asked for."""
        stop = result.stop
        if case := result.case:
            self._awaited.pop((case.suite, case.id), None)
            try:
                self.add_fresh(case)
            except UsageError as error:
                stop = str(error)
        if stop:
            self.events.stopped = self.events.stopped or stop
            self.events.confirmation_stopped = self.events.stopped

    def add_fresh(self, case: CaseRecord) -> None:
        try:
            self._fresh_log = self._fresh_log or CaseLog(self.folder / FRESH)
        except OSError as error:
            raise unwritable(self.folder / FRESH, error) from None
        suite = self.suites[case.suite]
        suite.add_fresh(case)
        # Each round of a case keeps its own line.
        key = case.suite, f"{case.id} {len(suite.outcomes[case.id].fresh)}"
        self._fresh_log.append(key, safe_json(case))

    def add(self, case: CaseRecord, line: str | None = None) -> None:
        assert self._log
        suite = self.suites[case.suite]
        if suite.judge and case.judge and suite.judge.fingerprint != case.judge.fingerprint:
            raise UsageError(
                f"{case.suite} was graded in part by {suite.judge.model} and in part by "
                f"{case.judge.model} or with other options; use one judge for the whole run"
            )
        first_time = case.id not in suite.outcomes
        self._log.append((case.suite, case.id), line or safe_json(case))
        outcome = suite.add(case)
        if (test := self._early_stop) and first_time and not test.certain:
            test.observe(suite, outcome)
            if test.certain:
                self.events.regression_certain_after = test.pairs
                self.events.stopped = "a regression is certain"

    def finish(
        self,
        last_steps: Sequence[Callable[[RunRecord], None]] = (),
    ) -> RunRecord:
        """Decide, and write `run.json` and whatever else the settings ask for.

        Each of `last_steps` may lower the decision before it is written.
        """
        settings, suites = self.settings, list(self.suites.values())

        def further(suite: SuiteRecord) -> Iterator[Check]:
            yield from _lift_checks(suite, settings.root)
            yield from self._hooks.checks(suite)

        with self:
            if self._log is None:
                self.begin([], {})
            assert self._log
            self._log.close((s, name) for s, names in self.plan.selected.items() for name in names)
            if self._awaited and self.events.stopped:
                self.events.confirmation_stopped = self.events.stopped
            labels = RunLabels(self.folder, suites, settings)
            if settings.qualify and not self.plan.shard:
                self.events.findings += labels.save_judgements()
            suites = labels.with_samples()
            record = decide(
                self.plan, suites, settings, self.events, self.baseline, further, self._accepted
            )
            for step in (
                labels.add_figures,
                self._save_baseline,
                self._save_recording,
                self._save_label_files,
                self._admit,
                *last_steps,
            ):
                try:
                    step(record)
                except UsageError as error:
                    settle(record, [Finding("storage", "needs_review", str(error))])
            write_json(self.folder / RUN, record)
        self._hooks.run_finished(record, self.folder)
        return record

    def close(self) -> None:
        for log in (self._log, self._fresh_log):
            if log:
                log.close()
        self._lock.release()

    def _save_baseline(self, record: RunRecord) -> None:
        if not (path := self.settings.save_baseline):
            return
        suites = list(self.suites.values())
        if refusal := why_not_saved(record, suites):
            record.notes.append(f"no baseline was saved, since {refusal}")
            return
        pool = self.settings.pool_baseline
        saved = save_baseline(path, [(self.plan, suites)], self._accepted, pool=pool)
        record.notes.append(
            f"{len(saved)} of {len(suites)} suites ran whole and were saved in {path.name}"
        )

    def _save_recording(self, record: RunRecord) -> None:
        if self._recording and self.settings.record:
            # Cases that were left out, or kept from before a resume, keep their recorded runs.
            if (record.partial or self.kept) and self.settings.record.exists():
                earlier = load_recording(self.settings.record)
                self._recording.entries = earlier.entries | self._recording.entries
                self._recording.code = earlier.code | self._recording.code
            self._recording.save(self.settings.record)

    def _admit(self, record: RunRecord) -> None:
        if self.settings.stage == "release" and not record.shard:
            from pytest_agentgate.release.admission import admit_within_run

            admit_within_run(record, list(self.suites.values()), self.folder, self.settings)

    def _save_label_files(self, record: RunRecord) -> None:
        record.notes += write_label_files(self.folder, list(self.suites.values()), self.settings)


def _lift_checks(suite: SuiteRecord, root: Path) -> Iterator[Check]:
    if wanted := suite.plan.thresholds.get("business_lift"):
        plan = root / wanted["plan"] if "plan" in wanted else None
        try:
            lift_check = import_extra("rollout", "lift_check")
            suite.metrics.business_lift, check = lift_check.business_lift(
                root / wanted["source"],
                metric=wanted.get("metric"),
                plan=plan,
                min_lift=wanted["min_lift"],
            )
        except UsageError as error:
            check = Check("business_lift", "needs_review", str(error))
        check.suite = suite.name
        yield check
