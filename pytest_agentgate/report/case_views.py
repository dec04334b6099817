"""The cases as the page's script reads them: a short row each, and details in packed blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.jsonio import as_text, unescaped
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip
from pytest_agentgate.judge_quality.label_store import StoredLabel
from pytest_agentgate.judge_quality.labelling import (
    can_be_sampled,
    doubtful_trial,
    lot,
    shown_swapped,
    trial_input,
)
from pytest_agentgate.model.grades import CriterionResult, Quote, RubricResult
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run, Step
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.report.blind_spots import BlindSpots
from pytest_agentgate.report.blocks import Blocks
from pytest_agentgate.report.failure import quote_place
from pytest_agentgate.report.highlight import TextRange, locate, pieces
from pytest_agentgate.report.label_views import LabelViews
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.store.run_folder import read_fresh

View = dict[str, Any]
_GRADE_CHARACTERS = 1000


class CaseViews:
    def __init__(self, run: StoredRun, *, streamed: bool = False) -> None:
        """A `streamed` page shows its list first. Its details follow, the most urgent first."""
        self.blocks = Blocks(wait=streamed)
        self.labels = LabelViews(run.record)
        self.blind_spots = BlindSpots(run.record)
        regression = run.record.regression if run.record else None
        retried = {(c.suite, c.id): c.finding for c in regression.retried} if regression else {}
        fresh: defaultdict[tuple[str, str], list[Verdict]] = defaultdict(list)
        for case in read_fresh(run.folder):
            fresh[case.suite, case.id] += case.trials

        rows: dict[tuple[str, str], View] = {}
        urgency = {}
        behind = run.record.cases_behind_checks() if run.record else set()
        earlier = _first_of_each(run.baselines())
        # In a stream, a case's earlier self must not wait for all other cases.
        beside = dict(earlier) if streamed else {}
        for case in sorted(run.cases(), key=run.urgency) if streamed else run.cases():
            key = case.suite, case.id
            row = _row(case) | self._add(case, fresh.get(key, ()))
            row |= {"change": run.changes.get(key), "retried": retried.get(key)}
            if key in behind:
                row["excuse"] = None
            row["before"] = self._add_earlier(beside[key]) if key in beside else None
            # The page reads an absent field as it does an empty one, and 10,000 rows add up.
            rows[key] = {name: v for name, v in row.items() if v is not None and v is not False}
            urgency[key] = run.urgency(case)
        for key, case in earlier:
            if key in rows:
                rows[key]["before"] = self._add_earlier(case)
        self.rows = [rows[key] for key in sorted(rows, key=urgency.__getitem__)]

    def _add_earlier(self, case: CaseRecord) -> tuple[int, int]:
        return self.blocks.add(partial(_details, case), _size(case))

    def _add(self, case: CaseRecord, fresh: Sequence[Verdict]) -> View:
        """Returns what the case's row needs to know of it."""
        blanks = self.labels.add(case)
        doubt = doubtful_trial(case, self.labels.suites[case.suite].plan)
        return {
            "at": self.blocks.add(partial(_details, case, blanks, fresh), _size(case)),
            "unseen": self.blind_spots.add(case),
            "subjects": [blank and blank.subject for blank in blanks],
            "lot": lot(case.suite, case.id) if blanks[0] and can_be_sampled(case) else None,
            "doubt": doubt if doubt is not None and blanks[doubt] else None,
        }


def _first_of_each(runs: list[StoredRun]) -> Iterator[tuple[tuple[str, str], CaseRecord]]:
    seen = set()
    for run in runs:
        for case in run.cases():
            if (key := (case.suite, case.id)) not in seen:
                seen.add(key)
                yield key, case


def _size(case: CaseRecord) -> int:
    """Roughly how many characters its details take."""
    steps = (step for trial in case.trials if trial.run for step in trial.run.steps)
    return _GRADE_CHARACTERS * len(case.trials) + sum(len(step.content) for step in steps)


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
        "summary": clip(redact(_what_broke(case)), 300),
        "input": clip(_text(case.input), 120),
        "tags": list(dict.fromkeys(filter(None, labels))),
        "layers": sorted(weak),
    }


def _what_broke(case: CaseRecord) -> str:
    """A low score's summary names its weakest criterion. This adds what was wrong with it."""
    failed = [r for t in case.trials for r in t.rubrics if r.decision == "fail" and not r.hard]
    if case.decision != "fail" or not failed or not case.summary.endswith(failed[0].summary):
        return case.summary
    weakest = max(failed[0].criteria, key=lambda result: result.weight * (1 - result.score))
    return f"{case.summary}: {weakest.explanation}"


def _details(
    case: CaseRecord, blanks: Sequence[StoredLabel | None] = (), fresh: Sequence[Verdict] = ()
) -> View:
    """The trials that count come first, so that a trial's number is its place."""
    trials = [
        {"name": f"trial {number}", "label": blank, "swapped": blank and shown_swapped(blank)}
        | _trial(case, verdict)
        for number, (verdict, blank) in enumerate(zip_longest(case.trials, blanks), 1)
    ]
    others = {f"attempt {n}, trial": list(tried) for n, tried in enumerate(case.attempts, 1)}
    trials += [
        {"name": f"{name} {number}"} | _trial(case, verdict)
        for name, verdicts in (others | {"fresh trial": list(fresh)}).items()
        for number, verdict in enumerate(verdicts, 1)
    ]
    return {
        "decision": case.decision,
        "score": case.final_score,
        "summary": case.summary,
        "expected": as_text(case.expected),
        "content": case.content,
        "place": case.file and (f"{case.file}:{case.line}" if case.line else case.file),
        "command": case.nodeid and join_command(["pytest", "--agent-gate", case.nodeid]),
        "weight": case.weight,
        "trials": trials,
    }


def _trial(case: CaseRecord, verdict: Verdict) -> View:
    transcript = _Transcript(trial_input(case, verdict.run), verdict.run)
    pair = verdict.pair
    return {
        "decision": verdict.decision,
        "hard": verdict.hard,
        "summary": verdict.summary,
        "rules": verdict.rules,
        "rubrics": [_rubric(rubric, transcript) for rubric in verdict.rubrics],
        "agreement": verdict.agreement,
        "error": verdict.error,
        "origin": verdict.origin,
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
    # Code has no quotes. It may point at a step, and its explanation says what is wrong there.
    quotes = criterion.evidence if criterion.judged else []
    step = next((q.step for q in criterion.evidence if not criterion.judged), None)
    evidence = [
        {
            "text": unescaped(q.text),
            "step": q.step,
            "place": quote_place(q),
            "mark": transcript.mark(q),
            "supports": q.supports,
        }
        for q in quotes
    ]
    return {name: getattr(criterion, name) for name in shown} | {"evidence": evidence, "step": step}


class _Transcript:
    """A run's steps, with the input as step 0, and the passages that were quoted from them."""

    def __init__(self, input: Any, run: Run | None) -> None:
        self._run = run or Run()
        self._texts = [_text(input), *map(_step_text, self._run.steps)]
        self._numbers: dict[tuple[TextRange, ...], int] = {}
        self._marks: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def mark(self, quote: Quote) -> int | None:
        """The number that the quote's passages carry; None for an invented quote."""
        if quote.step is None:
            return None
        text, texts = redact(quote.text), self._texts
        places = tuple(
            locate(text, quote.step, texts) or locate(unescaped(text), quote.step, texts)
        )
        if places not in self._numbers:
            number = self._numbers[places] = len(self._numbers)
            for step, start, end in places:
                self._marks[step].append((start, end, number))
        return self._numbers[places]

    def view(self) -> View:
        run, texts, output = self._run, self._texts, self._run.output_step
        steps: list[View] = [
            {
                "number": step.number,
                "kind": step.kind,
                "agent": step.agent,
                "output": step.number == output,
                "failed": bool(step.call and (step.call.error or step.call.invalid_args)),
                "altered": step.call and step.call.altered,
                "unseen": bool(step.call and not step.call.executed),
            }
            for step in run.steps
        ]
        repeated = any(s.kind == "user" and texts[s.number] == texts[0] for s in run.steps)
        if texts[0] and (0 in self._marks or not repeated):
            steps.insert(0, {"number": 0, "kind": "input"})
        for shown in steps:
            shown["pieces"] = pieces(texts[shown["number"]], self._marks.get(shown["number"], []))
        facts = {"latency": run.latency, "tokens": run.tokens, "model": run.model, "cost": run.cost}
        reused = sum(call.reused for call in run.model_calls)
        return {"steps": steps, "unread": run.unread, "reused": reused, **facts}


def _text(value: Any) -> str:
    return redact(as_text(value))


def _step_text(step: Step) -> str:
    return redact(step.shown)
