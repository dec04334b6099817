"""Earlier results, case by case: one line a case, so that the file diffs well."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import date
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest, dumps
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import read_versioned, replacing
from pytest_agentgate.inputs.identity import id_without_words
from pytest_agentgate.model.metrics import Effort
from pytest_agentgate.model.plan import RunPlan, SuitePlan
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED
from pytest_agentgate.results.metrics import effort
from pytest_agentgate.results.outcome import Outcome, SuiteResults

FORMAT = 2


@dataclass(slots=True)
class BaselineCase:
    """One entry per trial in each list."""

    content: str
    passed: list[int]
    scores: list[float]
    layers: dict[str, list[float]] = field(default_factory=dict)
    # A digest of the model's replies, where they were stored for reuse.
    replies: list[str | None] = field(default_factory=list)
    # A digest of the name of each rule that its row adds to the suite's.
    own_rules: list[str] = field(default_factory=list)
    xfail: bool = False
    # Whether it was of a kind that is never tolerated.
    risk: bool = False
    # Its results at the last accepted level, where these are no longer the latest.
    accepted: "BaselineCase | None" = None

    @classmethod
    def of(cls, outcome: Outcome, plan: SuitePlan) -> "BaselineCase":
        case = cls(outcome.content, [], [], xfail=outcome.xfail)
        case.own_rules = own_rules(outcome, plan)
        case.risk = outcome.kind in NEVER_TOLERATED
        if any(outcome.replies):
            case.replies = list(outcome.replies)
        for trial in outcome.trials:
            case.passed.append(int(trial.passed))
            case.scores.append(round(trial.score, 4))
            for (group, name), score in trial.parts.items():
                if group == "layer":
                    case.layers.setdefault(name, []).append(round(score, 4))
        return case

    def pool(self, other: "BaselineCase") -> None:
        self.passed += other.passed
        self.scores += other.scores
        for name, scores in other.layers.items():
            self.layers.setdefault(name, []).extend(scores)

    def written(self) -> dict[str, Any]:
        """Without the fields that say nothing."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        values["accepted"] = self.accepted and self.accepted.written()
        return {name: value for name, value in values.items() if value or name == "content"}


@dataclass(slots=True)
class BaselineSuite:
    runs: list[str]
    # The stated version, or else the commit. Only runs of one agent may be pooled.
    agent: str | None
    # Of the rubrics and the judge. Scores under two standards cannot be compared.
    standard: str
    thresholds: dict[str, Any]
    rules: list[str]
    cases: dict[str, BaselineCase]
    soft_rules: list[str] = field(default_factory=list)
    effort: Effort | None = None
    saved: date | None = None
    # The filters that the project's files put on every run. None where they are not known.
    standing_selection: list[str] | None = None

    def find(self, case_id: str) -> BaselineCase | None:
        """Format 1 kept the words of an input in a made id. Later files keep a digest."""
        return self.cases.get(case_id) or self.cases.get(id_without_words(case_id))

    def keep_accepted_level(self, earlier: "BaselineSuite") -> None:
        """Carry it over, so that many small drops are tested as the large one that they make."""
        if earlier.standard != self.standard:
            return
        for key, old in earlier.cases.items():
            case = self.cases.get(id_without_words(key))
            level = old.accepted or old
            if case is None or case.content != old.content:
                continue
            if (case.passed, case.scores) != (level.passed, level.scores):
                case.accepted = BaselineCase(old.content, level.passed, level.scores)


@dataclass(slots=True)
class Baseline:
    format: int = FORMAT
    suites: dict[str, BaselineSuite] = field(default_factory=dict)
    # The accepted runs that each suite's results have taken in. Those cover nothing any more.
    absorbed: dict[str, list[str]] = field(default_factory=dict)
    # Not stored: the losses that are accepted, and the suites that hold accepted results.
    meant: set[tuple[str, str, str]] = field(default_factory=set)
    amended: set[str] = field(default_factory=set)

    def held(self) -> dict[str, dict[str, str]]:
        """The content digest of each case, by suite and by `id_without_words`."""
        return {
            name: {id_without_words(key): case.content for key, case in suite.cases.items()}
            for name, suite in self.suites.items()
        }

    def take(
        self,
        plan: RunPlan,
        suites: Iterable[SuiteResults],
        *,
        pool: bool = False,
        improved: bool = False,
    ) -> None:
        """Replace these suites, or with `pool` add their trials.

        A case in error, or unreached, keeps what it had. If they `improved`, the new results
        become the accepted level too.
        """
        for results in suites:
            graded = [c for c in results.cases if c.decision != "error" and c.excuse != "unreached"]
            if not graded:
                continue
            name, rules = results.plan.name, results.plan.rules
            fresh = BaselineSuite(
                [plan.run_id],
                _agent_of(plan, results),
                standard_of(results),
                thresholds_of(results),
                [rule.name for rule in rules],
                {id_without_words(case.id): BaselineCase.of(case, results.plan) for case in graded},
                sorted({r.name for r in rules} - {r.name for r in rules if not r.soft}),
                effort(results.own_cases),
                date.fromisoformat(plan.started[:10]) if plan.started else None,
                results.plan.standing_selection,
            )
            if earlier := self.suites.get(name):
                if pool:
                    _pool(name, earlier, fresh, results)
                elif not improved:
                    fresh.keep_accepted_level(earlier)
                for case in results.cases:
                    old = earlier.find(case.id)
                    if old and old.content == case.content and earlier.standard == fresh.standard:
                        fresh.cases.setdefault(id_without_words(case.id), old)
            self.suites[name] = fresh

    def save(self, path: Path) -> None:
        blocks = []
        for name, suite in sorted(self.suites.items()):
            keys = [one.name for one in fields(suite) if one.name != "cases"]
            head = "".join(f'      "{key}": {safe_json(getattr(suite, key))},\n' for key in keys)
            lines = sorted((id_without_words(key), case) for key, case in suite.cases.items())
            cases = ",\n".join(
                f"        {dumps(key)}: {safe_json(case.written())}" for key, case in lines
            )
            blocks.append(
                f'    {dumps(name)}: {{\n{head}      "cases": {{\n{cases}\n      }}\n    }}'
            )
        with replacing(path) as file:
            file.write(f'{{\n  "format": {FORMAT},\n  "suites": {{\n')
            file.write(",\n".join(blocks) + "\n  },\n")
            file.write(f'  "absorbed": {dumps(dict(sorted(self.absorbed.items())))}\n}}\n')


def load_baseline(path: Path) -> Baseline:
    baseline = read_versioned(path, Baseline, "baseline", FORMAT)
    baseline.meant, baseline.amended = set(), set()
    cases = [case for suite in baseline.suites.values() for case in suite.cases.values()]
    cases += [case.accepted for case in cases if case.accepted]
    if not cases or not all(0 < len(case.passed) == len(case.scores) for case in cases):
        raise UsageError(
            f"{path} is not a baseline with results; make one with --gate-save-baseline"
        )
    return baseline


def _agent_of(plan: RunPlan, results: SuiteResults) -> str | None:
    """Runs that other code made are not filed under this commit."""
    for case in results.outcomes.values():
        for origin, code in case.origins:
            if origin in ("replay", "regrade") and code != plan.code:
                return f"a recording of code {code or 'that is not known'}"
    return plan.agent_version or plan.commit


def own_rules(outcome: Outcome, plan: SuitePlan) -> list[str]:
    names = (outcome.applied | outcome.idle).difference(rule.name for rule in plan.rules)
    return sorted(digest(name, length=8) for name in names)


def standard_of(results: SuiteResults) -> str:
    judge = results.judge.fingerprint if results.judge else None
    return digest(sorted(rubric.fingerprint for rubric in results.plan.rubrics), judge)


def thresholds_of(results: SuiteResults) -> dict[str, Any]:
    floors = {f"min_score of {r.name}": r.min_score for r in results.plan.rubrics if r.min_score}
    return results.plan.thresholds | floors


def _pool(name: str, earlier: BaselineSuite, fresh: BaselineSuite, results: SuiteResults) -> None:
    if fresh.runs[0] in earlier.runs:
        raise UsageError(f"cannot pool {name}: run {fresh.runs[0]} is in the baseline already")
    if earlier.agent != fresh.agent:
        raise UsageError(
            f"cannot pool {name}: the baseline is of agent {earlier.agent} and this run of "
            f"{fresh.agent}; state one --gate-agent-version for both, or save a new baseline"
        )
    if earlier.standard != fresh.standard:
        raise UsageError(f"cannot pool {name}: its rubric or judge changed; save a new baseline")
    fresh.runs[:0] = earlier.runs
    for outcome in results.cases:
        key, case = id_without_words(outcome.id), earlier.find(outcome.id)
        if case and outcome.content == case.content:
            new = fresh.cases.get(key)
            # The same stored replies again are no further trials.
            if new and not (outcome.reused and new.replies and new.replies == case.replies):
                case.pool(new)
            fresh.cases[key] = case
