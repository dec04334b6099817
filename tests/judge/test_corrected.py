"""The pass rate corrected for the judge's errors."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.judge_quality.corrected import Graded, prediction_powered
from pytest_agentgate.judge_quality.intervals import wilson

THRESHOLD = "min_corrected_pass_rate"


def cases(*groups):
    """Each group is (count, judged, label)."""
    return [Graded(judged, label) for count, judged, label in groups for _ in range(count)]


def test_the_value_is_that_of_power_tuned_prediction_powered_inference():
    graded = cases((40, 1, 1), (20, 1, 0), (5, 0, 1), (35, 0, 0), (630, 1, None), (270, 0, None))
    # What ppi-python's `ppi_mean_ci` gives for these counts.
    rate = prediction_powered(graded)
    assert rate.value == pytest.approx(0.5046438, abs=1e-6)
    assert (rate.low, rate.high) == pytest.approx((0.4206, 0.5887), abs=0.005)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.integers(0, 40), min_size=6, max_size=6))
def test_it_is_never_wider_than_the_labels_alone(counts):
    kinds = [(1, 1), (1, 0), (0, 1), (0, 0), (1, None), (0, None)]
    graded = cases((1, 1, 1), *((n, *kind) for n, kind in zip(counts, kinds, strict=True)))
    rate = prediction_powered(graded)
    alone = wilson([case.label for case in graded if case.label is not None])
    assert 0 <= rate.low <= rate.value <= rate.high <= 1
    assert rate.high - rate.low <= alone.high - alone.low


@pytest.mark.parametrize("weights", [[1], [1, 5]])
def test_few_labels_and_a_good_judge_still_hold_the_truth(weights):
    chance, held = random.Random(0), 0
    for _ in range(300):
        good = [chance.random() < 0.7 for _ in range(400)]
        rate = prediction_powered(
            [
                Graded(g == (chance.random() < 0.95), g if n < 50 else None, chance.choice(weights))
                for n, g in enumerate(good)
            ]
        )
        held += rate.low <= 0.7 <= rate.high
    assert held / 300 >= 0.93


def rows(labelled=lambda n: n < 40, **more):
    """A lenient judge passes three in four, and half are good."""
    return [
        {"id": f"c{n}", "input": f"q{n}", "output": "poor" if n % 4 == 3 else "fine"}
        | ({"label": "pass" if n % 4 < 2 else "fail", **more} if labelled(n) else {})
        for n in range(120)
    ]


def gate(project, rows, floor=0.3, live=False):
    project.write("rows.jsonl", rows)
    project.module(
        f"""
        @pytest.fixture(scope="session")
        def agent():
            return lambda question: "fine"

        @pytest.mark.dataset("rows.jsonl", recorded={not live})
        @pytest.mark.rubric({{"criteria": [{{"id": "ok", "rule": {{"contains": "fine"}}}}]}})
        @pytest.mark.gate({THRESHOLD}={floor})
        def test_it(): ...
        """
    )
    return project.gate("--tb=no")


@pytest.mark.parametrize(
    ("floor", "decision"), [(0.3, "pass"), (0.5, "needs_review"), (0.7, "block")]
)
def test_a_threshold_gates_on_the_interval(project, floor, decision):
    gated = gate(project, rows(), floor)
    metrics = gated.run["metrics"]
    assert (metrics["pass_rate"], metrics["corrected_pass_rate"]["value"]) == (0.75, 0.5)
    assert gated.decision == decision


def test_a_suite_with_no_rubric_takes_only_the_words_pass_and_fail(project):
    def corrected(rows):
        dataset = {"source": rows, "recorded": True}
        project.write("gate_it.yaml", {"dataset": dataset, "soft_gate": [{"contains": "fine"}]})
        return project.gate("--tb=no").run["metrics"]["corrected_pass_rate"]

    assert (corrected(rows())["value"], corrected(rows(label="yes"))) == (0.5, None)


def test_labels_on_doubtful_runs_are_left_out(project):
    plain = gate(project, rows()).run["metrics"]["corrected_pass_rate"]
    mixed = rows()[:100] + rows(lambda n: True, label="fail", why_review="in doubt")[100:]
    assert gate(project, mixed).run["metrics"]["corrected_pass_rate"] == plain


@pytest.mark.parametrize(
    ("rows", "live", "why"),
    [
        (rows(why_review="the samples differ"), False, "picked by whether they were in doubt"),
        (rows(lambda n: n % 4 == 3), False, "too unlike those on the rest"),
        (rows(label="spam"), False, "40 labels imply neither"),
        (rows(), True, "says nothing of a live agent's new run"),
    ],
)
def test_labels_that_cannot_speak_for_all_runs_are_refused(project, rows, live, why):
    gated = gate(project, rows, live=live)
    assert (gated.decision, gated.run["metrics"]["corrected_pass_rate"]) == ("needs_review", None)
    assert why in gated.checks[THRESHOLD]["message"]
