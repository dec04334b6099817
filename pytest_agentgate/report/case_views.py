"""The cases as the page's script reads them: a short row each, and details in packed blocks."""

import base64
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.text import clip
from pytest_agentgate.judge.evidence import comparable
from pytest_agentgate.model.grades import CriterionResult, Quote, RubricResult
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.report.failure import quote_place
from pytest_agentgate.report.highlight import locate, pieces
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.results.outcome import Outcome

View = dict[str, Any]
# Small enough to unpack at a click, large enough for transcripts to share their system prompt.
_BLOCK_CHARACTERS = 500_000


class Blocks:
    """JSON lines, deflated and in base64. The page unpacks a block only when it needs it."""

    def __init__(self) -> None:
        self._packed: list[str] = []
        self._lines: list[str] = []
        self._size = 0

    def add(self, view: View) -> tuple[int, int]:
        """Returns the block and the line."""
        if self._size > _BLOCK_CHARACTERS:
            self.packed()
        self._lines.append(safe_json(view))
        self._size += len(self._lines[-1])
        return len(self._packed), len(self._lines) - 1

    def packed(self) -> list[str]:
        if self._lines:
            data = zlib.compress("\n".join(self._lines).encode(), 4)
            self._packed.append(base64.b64encode(data).decode())
            self._lines, self._size = [], 0
        return self._packed


@dataclass
class CaseViews:
    rows: list[View] = field(default_factory=list)
    blocks: Blocks = field(default_factory=Blocks)
    # Of the suites that grade the agent.
    outcomes: list[Outcome] = field(default_factory=list)

    @classmethod
    def of(cls, run: StoredRun) -> "CaseViews":
        views, urgency = cls(), {}
        modes = {suite.name: suite.plan.mode for suite in run.record.suites} if run.record else {}
        rows: dict[tuple[str, str], View] = {}
        for case in run.cases():
            key = case.suite, case.id
            at = views.blocks.add(_details(case))
            rows[key] = _row(case) | {"change": run.changes.get(key), "at": at}
            urgency[key] = run.urgency(case)
            if modes.get(case.suite) == "scoring":
                views.outcomes.append(Outcome.of(case))
        for baseline in run.baselines():
            for case in baseline.cases():
                row = rows.get((case.suite, case.id))
                if row and "before" not in row:
                    row["before"] = views.blocks.add(_details(case))
        views.rows = [rows[key] for key in sorted(rows, key=urgency.__getitem__)]
        return views


def _row(case: CaseRecord) -> View:
    weak = {rule.layer for t in case.trials for rule in t.rules if rule.status != "pass"}
    weak |= {c.layer for t in case.trials for r in t.rubrics for c in r.criteria if c.score < 1}
    labels = [*case.tags, case.kind if case.kind != "regular" else None, case.split]
    return {
        "id": case.id,
        "suite": case.suite,
        "decision": case.decision,
        "hard": case.hard,
        "excuse": case.excuse,
        "unstable": len({trial.passed for trial in case.trials}) > 1,
        "score": case.final_score,
        "summary": clip(redact(case.summary), 240),
        "input": clip(_text(case.input), 120),
        "tags": list(dict.fromkeys(filter(None, labels))),
        "layers": sorted(weak),
    }


def _details(case: CaseRecord) -> View:
    trials = []
    for attempt, verdicts in enumerate([*case.attempts, case.trials], 1):
        for number, verdict in enumerate(verdicts, 1):
            name = f"attempt {attempt}, trial {number}" if case.attempts else f"trial {number}"
            trials.append({"name": name} | _trial(case, verdict))
    return {
        "decision": case.decision,
        "score": case.final_score,
        "summary": case.summary,
        "expected": as_text(case.expected),
        "content": case.content,
        "place": case.file and (f"{case.file}:{case.line}" if case.line else case.file),
        "nodeid": case.nodeid,
        "weight": case.weight,
        "trials": trials,
    }


def _trial(case: CaseRecord, verdict: Verdict) -> View:
    transcript = _Transcript(case.input, verdict.run)
    pair = verdict.pair
    return {
        "decision": verdict.decision,
        "hard": verdict.hard,
        "summary": verdict.summary,
        "rules": verdict.rules,
        "rubrics": [_rubric(rubric, transcript) for rubric in verdict.rubrics],
        "agreement": verdict.agreement,
        "error": verdict.error,
        "run": transcript.view(),
        "other": pair and _Transcript(case.input, pair.other).view(),
        "comparisons": pair and pair.comparisons,
    }


def _rubric(rubric: RubricResult, transcript: "_Transcript") -> View:
    return {
        "name": rubric.name,
        "version": rubric.version,
        "score": rubric.score,
        "min_score": rubric.min_score,
        "samples": rubric.sample_scores,
        "coverage": rubric.evidence_coverage,
        "criteria": [_criterion(criterion, transcript) for criterion in rubric.criteria],
    }


def _criterion(criterion: CriterionResult, transcript: "_Transcript") -> View:
    shown = ("id", "band", "score", "weight", "critical", "judged", "layer", "explanation")
    evidence = [
        {
            "text": q.text,
            "step": q.step,
            "place": quote_place(q),
            "mark": transcript.mark(q),
            "supports": q.supports,
        }
        for q in criterion.evidence
    ]
    return {name: getattr(criterion, name) for name in shown} | {"evidence": evidence}


class _Transcript:
    """A run's steps, with the input as step 0, and the passages that were quoted from them."""

    def __init__(self, input: Any, run: Run | None) -> None:
        self._run = run or Run()
        self._texts = [_text(input), *(redact(step.content) for step in self._run.steps)]
        self._numbers: dict[tuple[str, int], int] = {}
        self._marks: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def mark(self, quote: Quote) -> int | None:
        """The number that the quote's passages carry; None for an invented quote."""
        if quote.step is None:
            return None
        key = comparable(quote.text), quote.step
        if key not in self._numbers:
            number = self._numbers[key] = len(self._numbers)
            for step, start, end in locate(redact(quote.text), quote.step, self._texts):
                self._marks[step].append((start, end, number))
        return self._numbers[key]

    def view(self) -> View:
        run, texts, output = self._run, self._texts, self._run.output_step
        steps: list[View] = [
            {
                "number": step.number,
                "kind": step.kind,
                "agent": step.agent,
                "output": step.number == output,
                "failed": bool(step.call and (step.call.error or step.call.invalid_args)),
            }
            for step in run.steps
        ]
        repeated = any(s.kind == "user" and texts[s.number] == texts[0] for s in run.steps)
        if texts[0] and (0 in self._marks or not repeated):
            steps.insert(0, {"number": 0, "kind": "input"})
        for shown in steps:
            shown["pieces"] = pieces(texts[shown["number"]], self._marks.get(shown["number"], []))
        return {"steps": steps, "latency": run.latency, "tokens": run.tokens, "model": run.model}


def _text(value: Any) -> str:
    return redact(as_text(value))
