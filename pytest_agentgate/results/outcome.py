"""What the decision needs of a case: small enough to keep for every case of a large run."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple, TypeVar, cast

from pytest_agentgate.common.text import clip
from pytest_agentgate.model.grades import Agreement, Comparison
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.plan import SuitePlan
from pytest_agentgate.model.record import CaseRecord, Excuse
from pytest_agentgate.model.strength import RunStrength
from pytest_agentgate.model.usage import NO_USAGE, Usage
from pytest_agentgate.model.verdict import Origin, Verdict
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED, CaseDecision, Decision, Kind, Split
from pytest_agentgate.results.blame import Blame, blame
from pytest_agentgate.results.reach import is_idle, telling, was_reached

# Scores by ("layer" | "dimension" | "criterion", name).
Parts = dict[tuple[str, str], float]
T = TypeVar("T", bound=Hashable)


class Pair(NamedTuple):
    comparisons: list[Comparison]
    # The length of the own run's answer, less the other's.
    length_lead: int


class Trial(NamedTuple):
    passed: bool
    score: float
    # None where the trial has no hard rule.
    rules_hold: bool | None
    parts: Parts
    pair: Pair | None = None
    agreement: Agreement | None = None


class Spent(NamedTuple):
    latency: float | None
    tokens: int | None
    cost: float | None


class CaseStrength(NamedTuple):
    # Of the trials that passed, the test's body included.
    passing: list[RunStrength]
    offered_tools: frozenset[str]
    called_tools: frozenset[str]


@dataclass(slots=True)
class Outcome:
    id: str
    decision: CaseDecision
    trials: tuple[Trial, ...]
    summary: str = ""
    hard: bool = False
    excuse: Excuse | None = None
    weight: float = 1.0
    tags: tuple[str, ...] = ()
    kind: Kind = "regular"
    split: Split | None = None
    content: str = ""
    # The band that the judge gave each criterion, kept only beside gold labels.
    bands: dict[str, int] | None = None
    # Kept where anything was paid for, since a later result of the case may replace this one.
    usage: Usage | None = None
    # The rules that checked some trial, and those that had nothing to check in one.
    applied: frozenset[str] = frozenset()
    idle: frozenset[str] = frozenset()
    # Those of the idle rules that may have had something to check, unseen.
    blind: frozenset[str] = frozenset()
    # Kept only for a case that did not pass.
    blame: Blame | None = None
    nodeid: str | None = None
    first_difference: str | None = None
    xfail: bool = False
    # How each trial was come by, and by which code.
    origins: tuple[tuple[Origin | None, str | None], ...] = ()
    # Of each trial that has a run, where any of them says what it took.
    spent: tuple[Spent, ...] = ()
    # A digest of each trial's model replies, and whether a stored reply was among them.
    replies: tuple[str | None, ...] = ()
    reused: bool = False
    # Whether the agent can be asked again.
    repeatable: bool = False
    # The trials that confirmation added, None for an error. No rate or score counts them.
    fresh: tuple[Trial | None, ...] = ()
    # What one of those did that nothing tolerates.
    fresh_failure: tuple[Decision, str] | None = None
    # Of a derived case: its marker and tool, and whether what it brings got to the agent.
    derived: tuple[str, str | None] | None = None
    reached: bool = False
    # The row's own mocks and the suite's that no trial used.
    unused_mocks: tuple[frozenset[str], frozenset[str]] | None = None
    strength: CaseStrength | None = None

    @property
    def fresh_results(self) -> tuple[int, int]:
        """How many fresh trials passed, and how many were graded."""
        graded = [trial.passed for trial in self.fresh if trial]
        return sum(graded), len(graded)

    def add_fresh(self, verdicts: Sequence[Verdict]) -> None:
        self.fresh += tuple(
            None if v.decision == "error" or is_idle(v) else _trial(v) for v in verdicts
        )
        if self.hard:
            return
        for verdict in verdicts:
            must_pass = self.kind in NEVER_TOLERATED and not self.derived
            if verdict.hard or (verdict.decision == "fail" and must_pass):
                self.fresh_failure = "block", clip(verdict.summary)
            elif any(rule.is_hard_unknown for rule in verdict.rules):
                self.fresh_failure = self.fresh_failure or ("needs_review", clip(verdict.summary))

    @property
    def passes(self) -> int:
        return sum(trial.passed for trial in self.trials)

    @property
    def score(self) -> float:
        if self.decision in ("error", "needs_review"):
            return 0.0
        return sum(trial.score for trial in self.trials) / len(self.trials)

    @classmethod
    def of(cls, case: CaseRecord) -> "Outcome":
        verdicts = telling(case.trials)
        first = verdicts[0]
        outcome = cls(
            case.id,
            case.decision,
            tuple([_trial(verdict) for verdict in verdicts]),
            "" if case.decision == "pass" else clip(case.summary),
            case.hard,
            case.excuse,
            case.weight,
            case.tags,
            case.kind,
            case.split,
            case.content,
            {name: c.band for name, c in first.criteria.items()} if first.agreement else None,
            None if case.usage == NO_USAGE else case.usage,
            _shared(frozenset([r.name for t in case.trials for r in t.rules if r.decided])),
            _shared(frozenset([r.name for t in case.trials for r in t.rules if not r.applied])),
            _shared(frozenset([r.name for t in case.trials for r in t.rules if r.assumed_view])),
            xfail=bool(case.xfail),
            origins=_shared(tuple([(t.origin, t.code) for t in case.trials])),
            repeatable=first.origin == "live",
        )
        runs = [trial.run for trial in case.trials if trial.run]
        if any(run.latency is not None or run.tokens or run.cost for run in runs):
            outcome.spent = tuple([Spent(run.latency, run.tokens, run.cost) for run in runs])
        if any(run.model_calls for run in runs):
            outcome.replies = tuple([t.run.replies if t.run else None for t in verdicts])
            outcome.reused = any(call.reused for run in runs for call in run.model_calls)
        if any(trial.strength for trial in case.trials):
            outcome.strength = CaseStrength(
                [trial.strength for trial in case.trials if trial.passed and trial.strength],
                _shared(frozenset([name for run in runs for name in run.offered_tools])),
                _shared(frozenset([call.name for run in runs for call in run.tool_calls])),
            )
        if case.derived:
            outcome.derived, outcome.reached = case.derived.group, any(map(was_reached, verdicts))
        if worlds := [run.world for run in runs if run.world]:
            own = frozenset.intersection(*(frozenset(w.unused_mocks) for w in worlds))
            shared = frozenset.intersection(*(frozenset(w.unused_suite_mocks) for w in worlds))
            outcome.unused_mocks = _shared((own, shared))
        if case.decision != "pass" and case.excuse != "unreached":
            outcome.blame, outcome.nodeid = blame(case), case.nodeid
            outcome.first_difference = next(filter(None, (r.first_difference for r in runs)), None)
        return outcome


@dataclass(slots=True)
class SuiteResults:
    plan: SuitePlan
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    judge: JudgeInfo | None = None
    # The agent's models, where its runs name them.
    models: set[str] = field(default_factory=set)

    def add(self, case: CaseRecord) -> Outcome:
        if (earlier := self.outcomes.get(case.id)) and earlier.usage:
            self.usage.add(earlier.usage, -1)
        outcome = self.outcomes[case.id] = Outcome.of(case)
        self.usage.add(case.usage)
        if case.judge and (self.judge is None or case.judge.sent):
            self.judge = case.judge
        if (run := case.trials[0].run) and run.model:
            self.models.add(run.model)
        return outcome

    def add_fresh(self, case: CaseRecord) -> None:
        """`case` holds fresh trials alone."""
        self.usage.add(case.usage)
        self.outcomes[case.id].add_fresh(case.trials)

    @property
    def whole(self) -> bool:
        return len(self.outcomes) >= self.plan.cases

    @property
    def applied(self) -> dict[str, int]:
        """In how many cases each rule had something to check, by its name."""
        counts = Counter(name for case in self.outcomes.values() for name in case.applied)
        return {rule.name: 0 for rule in self.plan.rules} | dict(sorted(counts.items()))

    @property
    def never_applied(self) -> list[str]:
        idle = {name for case in self.outcomes.values() for name in case.idle}
        return sorted(idle.difference(*{case.applied for case in self.outcomes.values()}))

    @property
    def cases(self) -> list[Outcome]:
        """In the order of their ids, so that no figure depends on the order of arrival."""
        return [self.outcomes[name] for name in sorted(self.outcomes)]

    @property
    def own_cases(self) -> list[Outcome]:
        """Without the derived ones, which are easier or harder and would move its figures."""
        return [case for case in self.cases if not case.derived]


def rated(cases: Collection[Outcome]) -> list[Outcome]:
    """Those that a pass rate is over: the originals or, if none ran, the reached derived ones."""
    own = [case for case in cases if not case.derived]
    return own or [case for case in cases if case.excuse != "unreached"] or list(cases)


def _shared(value: T) -> T:
    """One object for all the cases that have an equal one."""
    return cast(T, _first_equal(value))


@lru_cache(maxsize=1024)
def _first_equal(value: Hashable) -> Hashable:
    return value


def _trial(verdict: Verdict) -> Trial:
    applied = [rule for rule in verdict.rules if rule.applied]
    marks = [(r.layer, r.dimension, "", float(r.status == "pass")) for r in applied]
    marks += [
        (c.layer, c.dimension, sys.intern(f"{rubric.name}.{c.id}"), c.score)
        for rubric in verdict.rubrics
        for c in rubric.criteria
    ]
    hard = [rule.status == "pass" for rule in verdict.rules if not rule.soft]
    hold = all(hard) if hard else None
    trial = _shared_trial(verdict.passed, verdict.earned, hold, tuple(marks))
    if verdict.pair and verdict.run:
        picks = [replace(c, reason="") for c in verdict.pair.comparisons]
        return trial._replace(
            pair=Pair(picks, len(verdict.run.text) - len(verdict.pair.other.text))
        )
    return trial._replace(agreement=verdict.agreement) if verdict.agreement else trial


@lru_cache(maxsize=4096)
def _shared_trial(
    passed: bool, score: float, hold: bool | None, marks: tuple[tuple[str, str, str, float], ...]
) -> Trial:
    """Most trials of a suite come out alike, and share one object."""
    scores = defaultdict(list)
    for layer, dimension, criterion, value in marks:
        scores["layer", layer].append(value)
        scores["dimension", dimension].append(value)
        if criterion:
            scores["criterion", criterion].append(value)
    return Trial(passed, score, hold, {key: fmean(values) for key, values in scores.items()})
