"""False alarms, power and cost of the comparison with a baseline, on simulated agents.

Each case passes with its own chance. Beta(0.64, 0.86) is the fit to gpt-4o on tau-bench. The fresh
trials are planned, and the runs decided, by the product's own code.

    python benchmarks/regression_power.py [--runs 2000] [--data FOLDER] [TABLE ...]

FOLDER holds terminal-bench-2.csv: a row for each system, and "passes/trials" for each case.
"""

import argparse
import csv
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision.comparison import Comparison
from pytest_agentgate.decision.confirmation import Confirmation
from pytest_agentgate.decision.early_stop import EarlyStop
from pytest_agentgate.decision.regression import conclude
from pytest_agentgate.model.plan import RunPlan, SuitePlan
from pytest_agentgate.model.record import RunEvents
from pytest_agentgate.results.outcome import Outcome, SuiteResults, Trial
from pytest_agentgate.store.baseline import Baseline, BaselineCase, BaselineSuite, standard_of

TRIAL = {passed: Trial(bool(passed), float(passed), None, {}) for passed in (0, 1)}
SETTINGS = Settings()
STANDARD = standard_of(SuiteResults(SuitePlan("any")))
TAGS = [(f"tag{n}",) for n in range(5)]


class Gated(NamedTuple):
    decision: str
    named: set
    # Fresh trials, as a share of the first pass.
    extra: float


def chances_of(random, kind, cases):
    return [random.betavariate(0.64, 0.86) if kind == "beta" else kind for _ in range(cases)]


def lowered(chances, points):
    scale = 1 - points / 100 / fmean(chances)
    return [chance * scale for chance in chances]


def drawn(random, chances, trials):
    return [[int(random.random() < chance) for _ in range(trials)] for chance in chances]


def held(rows):
    cases = {str(n): BaselineCase("", row, row) for n, row in enumerate(rows)}
    return BaselineSuite([], None, STANDARD, {}, [], cases)


def results(name, rows, weights=None, live=True):
    suite = SuiteResults(SuitePlan(name, cases=len(rows)))
    for n, row in enumerate(rows):
        suite.outcomes[str(n)] = Outcome(
            str(n),
            "pass" if all(row) else "fail",
            tuple([TRIAL[passed] for passed in row]),
            weight=weights[n] if weights else 1.0,
            tags=TAGS[n % 5],
            repeatable=live,
        )
    return suite


def gate(random, baseline, suites, chances, shards=1):
    """`chances` are those of the candidate, by suite."""
    events, extra = RunEvents(), 0
    for shard in range(shards):
        own, settings = suites, SETTINGS
        if shards > 1:
            own = [SuiteResults(s.plan, {c.id: c for c in s.cases[shard::shards]}) for s in suites]
            settings = SETTINGS.model_copy(update={"shard": (shard + 1, shards)})
        comparison = Comparison(baseline, own, settings, events)
        confirmation = Confirmation(comparison, own, settings)
        while wanted := confirmation.next_round():
            for suite, outcome, count in wanted:
                chance = chances[suite][int(outcome.id)]
                outcome.fresh += tuple(TRIAL[random.random() < chance] for _ in range(count))
                extra += count
    if shards > 1:
        comparison = Comparison(baseline, suites, SETTINGS, events)
    report, checks = conclude(comparison, SETTINGS, events)
    decisions = {check.decision for check in checks}
    decision = next(d for d in ("block", "needs_review", "pass") if d in decisions)
    return Gated(decision, set(report.confirmed), extra / sum(len(s.outcomes) for s in suites))


def one_suite(random, before, after, trials, weights=None, live=True, shards=1):
    baseline = Baseline(suites={"s": held(drawn(random, before, trials))})
    suite = results("s", drawn(random, after, 1), weights, live)
    return gate(random, baseline, [suite], {"s": after}, shards)


def stopped(runs):
    share, extra = fmean(r.decision != "pass" for r in runs), fmean(r.extra for r in runs)
    return f"stopped {share:.2%}, more calls {extra:.0%}"


def unchanged_rows(random, runs, rows, **options):
    for cases, kind, trials, weighted in rows:
        found = []
        for _ in range(runs):
            chances = chances_of(random, kind, cases)
            weights = random.choices((1, 3, 50), (16, 3, 1), k=cases) if weighted else None
            found.append(one_suite(random, chances, chances, trials, weights, **options))
        weighing = "weights" if weighted else "no weights"
        yield f"{cases} cases, {kind}, baseline of {trials}, {weighing}: {stopped(found)}"


def grid(sizes):
    """Each size with every kind of agent and of baseline. Weights alternate."""
    return [
        (cases, kind, trials, (i + j + k) % 2)
        for i, cases in enumerate(sizes)
        for j, kind in enumerate(("beta", 0.88, 0.95, 0.99))
        for k, trials in enumerate((1, 3, 8))
    ]


def small(random, runs, data):
    yield from unchanged_rows(random, runs, grid((3, 7, 20, 50)))


def medium(random, runs, data):
    yield from unchanged_rows(random, runs, grid((200,)))


def large(random, runs, data):
    rows = [(1000, "beta", 1, 1), (1000, 0.88, 3, 0), (1000, 0.95, 8, 1), (1000, 0.99, 3, 0)]
    yield from unchanged_rows(random, runs, rows)


def without_rounds(random, runs, data):
    """Where nothing can be run again, and in three shards."""
    rows = [(cases, kind, 3, 0) for cases in (5, 10, 30) for kind in ("beta", 0.88)]
    rows.append((10, "beta", 1, 0))
    yield from (f"recorded, {x}" for x in unchanged_rows(random, runs, rows, live=False))
    rows = [(10, "beta", 3, 0), (60, 0.88, 3, 0)]
    yield from (f"3 shards, {x}" for x in unchanged_rows(random, runs, rows, shards=3))


def real(random, runs, data):
    """Each case's real trials are shuffled and dealt. Later ones are drawn from all of them."""
    if data is None:
        return
    with (data / "terminal-bench-2.csv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    systems = [[tuple(map(int, cell.split("/"))) for cell in row[1:] if cell] for row in rows]
    for trials, live in ((1, True), (3, True), (3, False)):
        found = []
        for number in range(runs):
            cells = [cell for cell in systems[number % len(systems)] if cell[1] > trials]
            dealt = [random.sample([1] * k + [0] * (n - k), trials + 1) for k, n in cells]
            if dealt:
                baseline = Baseline(suites={"s": held([row[1:] for row in dealt])})
                suite = results("s", [row[:1] for row in dealt], live=live)
                found.append(gate(random, baseline, [suite], {"s": [k / n for k, n in cells]}))
        yield f"terminal-bench, baseline of {trials}, {'live' if live else 'recorded'}: " + stopped(
            found
        )


def broken_cases(random, runs, data):
    for kind in (0.9, "beta"):
        found = []
        for _ in range(runs):
            others = chances_of(random, kind, 197)
            found.append(one_suite(random, [0.9] * 3 + others, [0.0] * 3 + others, 5))
        broken = {"0", "1", "2"}
        yield (
            f"3 of 200 break, the others {kind}: "
            f"blocked {fmean(r.decision == 'block' for r in found):.1%}, "
            f"named {fmean(len(r.named & broken) / 3 for r in found):.1%}, "
            f"wrong names a run {fmean(len(r.named - broken) for r in found):.3f}, "
            f"more calls {fmean(r.extra for r in found):.0%}"
        )


def drop(random, runs, data):
    for kind in ("beta", 0.88):
        found = []
        for _ in range(runs):
            chances = chances_of(random, kind, 200)
            found.append(one_suite(random, chances, lowered(chances, 10), 3))
        yield f"10 points over 200 cases, {kind}, baseline of 3: {stopped(found)}"


def collapse(random, runs, data):
    for cases, trials, live in ((5, 1, True), (5, 1, False), (9, 3, True)):
        found = []
        for _ in range(runs):
            chances = {"s": [0.0] * cases, "other": chances_of(random, "beta", 40)}
            before = {"s": [0.9] * cases, "other": chances["other"]}
            baseline = Baseline(suites={s: held(drawn(random, before[s], trials)) for s in before})
            weights = {"s": [100] + [1] * (cases - 1), "other": None}
            suites = [results(s, drawn(random, chances[s], 1), weights[s], live) for s in chances]
            found.append(gate(random, baseline, suites, chances))
        how = "live" if live else "recorded"
        yield f"{cases} weighted cases fall to 0, baseline of {trials}, {how}: {stopped(found)}"


def erosion(random, runs, data):
    """Each merge that passes is saved as the next baseline, with its single trial."""
    lost = []
    for _ in range(runs):
        start = chances_of(random, "beta", 200)
        baseline = Baseline(suites={"s": held(drawn(random, start, 3))})
        for points in range(2, 40, 2):
            chances = lowered(start, points)
            suite = results("s", drawn(random, chances, 1))
            if gate(random, baseline, [suite], {"s": chances}).decision != "pass":
                break
            baseline.take(RunPlan(2, str(points), ""), [suite])
        lost.append(points)
    yield (
        f"merges of 2 points each: stopped before 15 in {fmean(x < 15 for x in lost):.1%}, "
        f"at a median of {median(lost):g}"
    )


def reuse(random, runs, data):
    """A change reaches 20 of 200 cases, and halves their pass rate or leaves it."""
    for factor, reusing in ((0.5, False), (0.5, True), (1, True)):
        found = []
        for _ in range(runs):
            before = chances_of(random, 0.88, 200)
            after = [chance * factor for chance in before[:20]] + before[20:]
            stored, now = drawn(random, before, 3), drawn(random, after, 1)
            if reusing:
                now[20:] = [row[:1] for row in stored[20:]]
            baseline, suite = Baseline(suites={"s": held(stored)}), results("s", now)
            for key, outcome in suite.outcomes.items() if reusing else ():
                baseline.suites["s"].cases[key].replies = ["stored"] * 3
                outcome.reused, outcome.replies = True, ("new" if int(key) < 20 else "stored",)
            found.append(gate(random, baseline, [suite], {"s": after}))
        live = (20 if reusing else 200) + 200 * fmean(r.extra for r in found)
        yield (
            f"pass rate of 20 cases times {factor}, {'with' if reusing else 'no'} reuse: "
            f"stopped {fmean(r.decision != 'pass' for r in found):.1%}, {live:.0f} live trials"
        )


def early_stop(random, runs, data):
    ran = []
    for _ in range(runs):
        chances = chances_of(random, "beta", 400)
        test = EarlyStop(Baseline(suites={"s": held(drawn(random, chances, 1))}))
        suite = results("s", drawn(random, lowered(chances, 20), 1))
        for outcome in suite.outcomes.values():
            if not test.certain:
                test.observe(suite, outcome)
        ran.append(test.pairs)
    yield f"20 points with early stopping: ends at a median of {median(ran):g} cases"


TABLES = {
    table.__name__: table
    for table in (
        *(broken_cases, drop, medium, small, collapse, real),
        *(reuse, without_rounds, erosion, large, early_stop),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"by default all of: {', '.join(TABLES)}")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    for name in args.tables or TABLES:
        for line in TABLES[name](Random(name), args.runs, args.data):
            print(line, flush=True)


if __name__ == "__main__":
    main()
