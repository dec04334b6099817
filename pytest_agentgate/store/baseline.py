"""Earlier results, case by case: one line a case, so that the file diffs well."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import read_versioned, replacing
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.results.outcome import Outcome, SuiteResults


@dataclass(slots=True)
class BaselineCase:
    """One entry per trial in each list."""

    content: str
    passed: list[int]
    scores: list[float]
    layers: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, outcome: Outcome) -> "BaselineCase":
        case = cls(outcome.content, [], [])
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

    @property
    def deterministic(self) -> bool:
        trials = [case.passed for case in self.cases.values()]
        return all(len(passed) > 1 and len(set(passed)) == 1 for passed in trials)


@dataclass(slots=True)
class Baseline:
    format: int = 1
    suites: dict[str, BaselineSuite] = field(default_factory=dict)

    def held(self) -> dict[str, dict[str, str]]:
        """The content digest of each case, by suite and id."""
        return {
            name: {case_id: case.content for case_id, case in suite.cases.items()}
            for name, suite in self.suites.items()
        }

    def take(self, plan: RunPlan, suites: Iterable[SuiteResults], *, pool: bool = False) -> None:
        """Replace these suites, or with `pool` add their trials. Errors are left out."""
        for results in suites:
            cases = {c.id: BaselineCase.of(c) for c in results.cases if c.decision != "error"}
            if not cases:
                continue
            name = results.plan.name
            fresh = BaselineSuite(
                [plan.run_id],
                plan.agent_version or plan.commit,
                standard_of(results),
                thresholds_of(results),
                [rule.name for rule in results.plan.rules],
                cases,
            )
            if pool and name in self.suites:
                _pool(name, self.suites[name], fresh, results)
            self.suites[name] = fresh

    def save(self, path: Path) -> None:
        blocks = []
        for name, suite in sorted(self.suites.items()):
            fields = ("runs", "agent", "standard", "thresholds", "rules")
            head = "".join(f'      "{key}": {safe_json(getattr(suite, key))},\n' for key in fields)
            cases = ",\n".join(
                f"        {safe_json(case_id)}: {safe_json(suite.cases[case_id])}"
                for case_id in sorted(suite.cases)
            )
            blocks.append(
                f'    {safe_json(name)}: {{\n{head}      "cases": {{\n{cases}\n      }}\n    }}'
            )
        with replacing(path) as file:
            file.write(f'{{\n  "format": {self.format},\n  "suites": {{\n')
            file.write(",\n".join(blocks) + "\n  }\n}\n")


def load_baseline(path: Path) -> Baseline:
    baseline = read_versioned(path, Baseline, "baseline")
    cases = [case for suite in baseline.suites.values() for case in suite.cases.values()]
    if not cases or not all(case.passed and case.scores for case in cases):
        raise UsageError(
            f"{path} is not a baseline with results; make one with --gate-save-baseline"
        )
    return baseline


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
    for case_id, case in earlier.cases.items():
        outcome = results.outcomes.get(case_id)
        if outcome and outcome.content == case.content:
            if case_id in fresh.cases:
                case.pool(fresh.cases[case_id])
            fresh.cases[case_id] = case
