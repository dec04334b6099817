"""The tests against a baseline keep their error rates."""

from collections import Counter
from itertools import combinations, product
from math import comb
from random import Random
from statistics import fmean

import pytest

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision import case_test
from pytest_agentgate.decision.permutation import lower_tail
from pytest_agentgate.decision.regression import compare
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.plan import RunPlan, SuitePlan
from pytest_agentgate.results.outcome import Outcome, SuiteResults, Trial
from pytest_agentgate.store.baseline import Baseline


@pytest.mark.parametrize(("lost", "won"), [(7, 1), (30, 20), (30, 8), (3, 9), (520, 480)])
def test_single_trials_get_the_sign_test(lost, won):
    tail = lower_tail({(1, (1,), (0,)): lost, (1, (0,), (1,)): won, (1, (1,), (1,)): 9})
    ways = [comb(lost + won, gains) for gains in range(won + 1)]
    assert tail.mid_p == pytest.approx((sum(ways) - ways[-1] / 2) / 2 ** (lost + won), rel=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_the_p_value_is_that_of_every_way_to_deal_the_trials(seed):
    random = Random(seed)
    cases = [
        (random.choice((1, 3)), *(tuple(random.choices((0, 0.5, 1), k=k)) for k in (3, 2)))
        for _ in range(3)
    ]
    deals = [
        [w * (sum(x) / 2 - (sum(a + b) - sum(x)) / 3) for x in combinations(a + b, 2)]
        for w, a, b in cases
    ]
    seen = sum(w * (fmean(b) - fmean(a)) for w, a, b in cases)
    exact = fmean(sum(deal) <= seen + 1e-9 for deal in product(*deals))
    assert lower_tail(Counter(cases)).p_value == pytest.approx(exact)


@pytest.mark.parametrize(("chance", "trials"), [(0.5, 1), (0.05, 8), (0.95, 8), (None, 3)])
def test_an_unchanged_agent_rarely_alarms_however_skewed(chance, trials):
    random = Random(0)

    def drawn(count):
        values = [random.random() for _ in range(count)]
        return tuple(sorted(round(x, 1) if chance is None else x < chance for x in values))

    tails = [
        lower_tail(Counter((1, drawn(trials), drawn(1)) for _ in range(80))) for _ in range(400)
    ]
    assert 0.01 < fmean(tail.p_value <= 0.05 for tail in tails) < 0.075


@pytest.mark.parametrize("before", [1, 3, 8, 20])
@pytest.mark.parametrize("level", [0.01, 0.001])
def test_a_cases_p_value_holds_though_it_is_read_after_every_trial(before, level):
    for chance in (0.02, 0.1, 0.2, 0.3, 0.5, 0.7):
        found = 0
        for passed_before in range(before // 2 + 1, before + 1):
            failed_before = before - passed_before
            paths = {0: comb(before, passed_before) * chance**passed_before}
            paths[0] *= (1 - chance) ** failed_before
            for fresh in range(1, case_test.ROUNDS[-1] + 1):
                paths = {
                    passed: paths.get(passed, 0) * (1 - chance) + paths.get(passed - 1, 0) * chance
                    for passed in range(min(fresh, 8) + 1)
                }
                for passed in paths:
                    if case_test.p_value(passed_before, before, passed, fresh) <= level:
                        found, paths[passed] = found + paths[passed], 0
        assert found <= level


def reusing(passes, replies, judge=None):
    suite = SuiteResults(SuitePlan("s", cases=len(passes)), judge=judge)
    for n, (passed, reply) in enumerate(zip(passes, replies, strict=True)):
        trial = Trial(passed == "p", float(passed == "p"), None, {})
        decision = "pass" if trial.passed else "fail"
        suite.outcomes[str(n)] = Outcome(str(n), decision, (trial,), replies=(reply,), reused=True)
    return suite


def against_the_same_replies(before, after, replies, judge=None):
    baseline = Baseline()
    baseline.take(RunPlan(2, "run", ""), [reusing(before, "s" * len(before), judge)])
    report, (check,) = compare(baseline, [reusing(after, replies, judge)], Settings())
    return report, check.decision


def test_only_the_cases_that_a_change_reached_are_tested():
    report, decision = against_the_same_replies("pf" * 20, "pf" * 20, "s" * 40)
    assert (decision, report.unreached, report.differences) == ("pass", 40, [])
    report, decision = against_the_same_replies("p" * 40, "f" * 6 + "p" * 34, "n" * 7 + "s" * 33)
    assert (decision, report.differences[0].pairs) == ("block", 7)


def test_a_failure_on_the_same_replies_is_the_codes_doing_unless_a_judge_may_waver():
    report, decision = against_the_same_replies("p" * 40, "f" + "p" * 39, "s" * 40)
    assert (decision, report.confirmed) == ("block", ["0"])
    judge = JudgeInfo("model", "fingerprint")
    assert against_the_same_replies("pp", "fp", "ss", judge)[1] == "needs_review"


def test_a_small_recorded_suite_is_seldom_stopped_by_chance():
    random = Random(0)

    def drawn(trials):
        suite = SuiteResults(SuitePlan("s", cases=10))
        for name in "abcdefghij":
            passes = [random.random() < 0.88 for _ in range(trials)]
            own = tuple(Trial(passed, float(passed), None, {}) for passed in passes)
            suite.outcomes[name] = Outcome(name, "pass" if all(passes) else "fail", own)
        return [suite]

    def is_stopped():
        baseline = Baseline()
        baseline.take(RunPlan(2, "run", ""), drawn(8))
        return compare(baseline, drawn(1), Settings())[1][0].decision != "pass"

    assert fmean(is_stopped() for _ in range(600)) <= 0.05
