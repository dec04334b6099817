"""A run's folder, as the reports read it."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import read_versioned
from pytest_agentgate.model.record import CaseRecord, Check, RunRecord
from pytest_agentgate.model.rollout import FORMAT, CanaryResult, ConvergeResult
from pytest_agentgate.model.run_files import CANARY, CASES, CONVERGE, PLAN, RUN
from pytest_agentgate.store.run_folder import read_cases, read_run

T = TypeVar("T")
_MOST_IN_TREND = 30
_MOST_FAILURES = 100
_WORST_FIRST = ("rollback", "block", "environment", "hold", "needs_review", "pass", "ramp")


@dataclass
class StoredRun:
    folder: Path
    # None where the folder holds rollout results alone.
    record: RunRecord | None
    canary: CanaryResult | None = None
    converge: ConvergeResult | None = None
    # The baseline's run, where the user names it.
    named_baseline: "StoredRun | None" = None
    # Of the project whose labels the page shows.
    settings: Settings | None = None
    # The checks against `named_baseline`, where the viewer has compared the two.
    comparison: list[Check] = field(default_factory=list)

    @classmethod
    def open(
        cls, folder: Path, baseline: Path | None = None, settings: Settings | None = None
    ) -> "StoredRun":
        canary = _optional(folder / CANARY, CanaryResult, "canary result")
        converge = _optional(folder / CONVERGE, ConvergeResult, "convergence result")
        tested = (folder / RUN).exists() or (folder / PLAN).exists()
        if not (tested or canary or converge):
            raise UsageError(
                f"{folder} holds no {RUN}, {CANARY} or {CONVERGE}; name a run's folder"
            )
        named = cls(baseline, read_run(baseline)) if baseline else None
        return cls(folder, read_run(folder) if tested else None, canary, converge, named, settings)

    @property
    def decision(self) -> str | None:
        """The worse of the tests' decision and the canary's, which a reader must see first."""
        decisions = [part.decision for part in (self.record, self.canary) if part]
        return min(decisions, key=_WORST_FIRST.index, default=None)

    @property
    def canary_leads(self) -> bool:
        return self.canary is not None and self.canary.decision == self.decision

    def cases(self) -> Iterator[CaseRecord]:
        """Streams them. A report that lacked some would hide failures, so that is refused."""
        if self.record is None:
            return
        count = 0
        for case in read_cases(self.folder):
            count += 1
            yield case
        if count != sum(case_count for s in self.record.suites for case_count in s.kinds.values()):
            raise UsageError(
                f"{self.folder / CASES} does not hold the cases of {self.folder / RUN}; "
                "restore or remake the run"
            )

    @cached_property
    def changes(self) -> dict[tuple[str, str], str]:
        """How a case differs from the baseline, by suite and id."""
        if not (self.record and (regression := self.record.regression)):
            return {}
        kinds = {
            "newly failing": regression.newly_failing,
            "newly fixed": regression.newly_fixed,
            "new": regression.new,
            "edited": regression.edited,
        }
        return {(case.suite, case.id): name for name, cases in kinds.items() for case in cases}

    def urgency(self, case: CaseRecord) -> tuple[bool | int | float, ...]:
        """A sort key: what decided the run comes first, then what has just broken."""
        return (
            case.decision == "pass",
            case.excuse is not None,
            self.changes.get((case.suite, case.id)) != "newly failing",
            not case.hard,
            ("fail", "error", "needs_review", "pass").index(case.decision),
            -case.weight,
        )

    @property
    def not_passed(self) -> int:
        suites = self.record.suites if self.record else []
        return sum(sum(suite.kinds.values()) - suite.counts["pass"] for suite in suites)

    @cached_property
    def failures(self) -> list[CaseRecord]:
        """The most urgent of the cases that did not pass."""
        if not self.not_passed:
            return []
        failing = (case for case in self.cases() if case.decision != "pass")
        return heapq.nsmallest(_MOST_FAILURES, failing, key=self.urgency)

    def history(self) -> list[RunRecord]:
        """The earlier runs beside this one that graded one of its suites; then this one."""
        if (record := self.record) is None:
            return []
        own, graded = _age(self.folder, record), _graded(record)
        earlier = [
            other
            for folder, other in self._siblings
            if _age(folder, other) <= own and not other.shard and graded & _graded(other)
        ]
        return [*earlier, record][-_MOST_IN_TREND:]

    def baselines(self) -> list["StoredRun"]:
        """The runs that hold the baseline's transcripts, the newest first."""
        if self.named_baseline:
            return [self.named_baseline]
        regression = self.record and self.record.regression
        wanted = regression.baseline_runs if regression else []
        return [
            StoredRun(folder, other)
            for folder, other in reversed(self._siblings)
            if other.run_id in wanted and (folder / CASES).is_file()
        ]

    @cached_property
    def _siblings(self) -> list[tuple[Path, RunRecord]]:
        """The oldest first. A neighbour that is no readable run is not this run's problem."""
        found = {}
        for path in self.folder.resolve().parent.glob(f"*/{RUN}"):
            try:
                other = read_run(path.parent)
            except UsageError:
                continue
            if self.record and other.run_id != self.record.run_id:
                found[other.run_id] = (path.parent, other)
        return sorted(found.values(), key=lambda sibling: _age(*sibling))


def _optional(path: Path, shape: type[T], what: str) -> T | None:
    return read_versioned(path, shape, what, FORMAT) if path.exists() else None


def _graded(record: RunRecord) -> set[str]:
    return {suite.name for suite in record.suites if suite.decision != "skipped"}


def _age(folder: Path, record: RunRecord) -> tuple[str, int]:
    """The record's time is in whole seconds; the folder's plan breaks a tie."""
    plan = folder / PLAN
    return record.started, plan.stat().st_mtime_ns if plan.exists() else 0
