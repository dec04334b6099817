"""Seeded properties of scoring, evidence, replies and records."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pytest_agentgate import Run, ToolCall, Verdict
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.grading.rubrics import RubricSpec, load_rubric
from pytest_agentgate.grading.scoring import score_rubric, scored_verdict
from pytest_agentgate.judge.evidence import Passages
from pytest_agentgate.judge.prompts import Grade, Grades
from pytest_agentgate.judge.reply import InvalidReply, read_reply
from pytest_agentgate.judge.transcript import run_section
from pytest_agentgate.judge_quality.figures import wilson
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.results.metrics import measure
from pytest_agentgate.results.outcome import Outcome, Trial
from pytest_agentgate.store.run_folder import parse_case

seeded = settings(derandomize=True, deadline=None, max_examples=100)
CRITERIA = st.lists(
    st.tuples(st.floats(0.001, 1e6), st.booleans(), st.integers(0, 3)), min_size=1, max_size=6
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def graded(criteria):
    """Each criterion is (weight, critical, band)."""
    bands = dict.fromkeys(range(4), "band")
    listed = [
        {"id": str(n), "weight": w, "critical": c, "bands": bands}
        for n, (w, c, _) in enumerate(criteria)
    ]
    loaded = load_rubric(RubricSpec(source={"criteria": listed}), Path(), {})
    grades = Grades(
        {str(n): Grade(band, "", ("an answer",)) for n, (*_, band) in enumerate(criteria)}
    )
    run = Run("an answer")
    return scored_verdict(run, [], [score_rubric(loaded, {}, [grades], Passages(None, run))])


@seeded
@given(CRITERIA)
def test_a_higher_band_never_lowers_a_score_or_a_decision(criteria):
    weight, critical, band = criteria[0]
    before, after = graded(criteria), graded([(weight, critical, min(3, band + 1)), *criteria[1:]])
    assert 0 <= before.final_score <= after.final_score <= 1
    assert after.passed or not before.passed


@seeded
@given(CRITERIA, st.integers(0, 2))
def test_no_weights_outvote_a_critical_criterion(criteria, band):
    verdict = graded([(0, True, band), *criteria])
    assert (verdict.decision, verdict.hard, verdict.final_score) == ("fail", True, 0)


@seeded
@given(
    st.lists(
        st.tuples(st.floats(0.01, 100), st.lists(st.floats(0, 1), min_size=1, max_size=4)),
        min_size=1,
    ),
    st.randoms(),
)
def test_order_changes_no_metric(rows, random):
    cases = [
        Outcome(str(n), "pass", tuple(Trial(s > 0.5, s, True, {}) for s in scores), weight=weight)
        for n, (weight, scores) in enumerate(rows)
    ]
    assert measure(cases) == measure(random.sample(cases, len(cases)))


@seeded
@given(VALUES, VALUES)
def test_any_run_is_stored_as_strict_json_and_read_back(output, result):
    run = Run(output, tool_calls=[ToolCall("t", {"x": result}, result)])
    line = safe_json(CaseRecord("a", "s", "pass", input=output, trials=[Verdict("pass", run=run)]))
    json.loads(line.encode(), parse_constant=pytest.fail)
    assert "\n" not in line
    assert safe_json(parse_case(line)) == line


@seeded
@given(
    st.lists(
        st.sampled_from(
            ["{", "}", '"a"', ":", "1", "<think>", "</think>", "[", "\\", '{"a":1}', "```"]
        )
    )
)
def test_a_reply_is_read_or_refused(parts):
    with contextlib.suppress(InvalidReply):
        assert isinstance(read_reply("".join(parts), lambda found: found), dict)


@seeded
@given(st.lists(st.sampled_from(["<", "/", "run", ">", " ", "\n", "tool 2", "RUN", "assistant 1"])))
def test_no_text_closes_or_forges_a_delimiter(parts):
    text = run_section(Run("x" + "".join(parts))).lower()
    assert [text.count(tag) for tag in ("<run>", "</run>", "<tool 2>", "<assistant 1")] == [
        1,
        1,
        0,
        1,
    ]


def test_the_interval_of_a_rate_is_scipys():
    ours, theirs = wilson([1] * 7 + [0] * 13), stats.binomtest(7, 20).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs)
