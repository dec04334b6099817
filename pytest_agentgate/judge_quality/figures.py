"""How far a judge can be trusted: on pairs in both orders, and against gold labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from statistics import fmean

from pytest_agentgate.common.text import percent
from pytest_agentgate.judge_quality.intervals import wilson
from pytest_agentgate.judge_quality.panel_figures import panel_findings, panel_steps
from pytest_agentgate.model.grades import Agreement, Comparison
from pytest_agentgate.model.judge_records import JudgeFigures, JudgeReport
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.modes import CALIBRATION, PAIRWISE, VERSUS, Mode
from pytest_agentgate.model.vocabulary import SPLITS
from pytest_agentgate.results.metrics import DIGITS
from pytest_agentgate.results.outcome import Outcome, Pair

__all__ = ["figures", "judge_report", "kappa", "wilson"]

_NOTABLE = 0.1
_WORST = 10
# Rates in which a case that gave no result counts against the judge.
_ERRORS_COUNT = ("accuracy", "both_orders", "position_consistency", "win_rate")


def kappa(labels: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Cohen's kappa; None where both sides only ever give one and the same label."""
    if not labels:
        return None
    gold, judged = (Counter(side) for side in zip(*labels, strict=True))
    chance = sum(gold[label] * judged[label] for label in gold) / len(labels) ** 2
    observed = fmean(a == b for a, b in labels)
    return None if chance == 1 else round((observed - chance) / (1 - chance), DIGITS)


def figures(cases: Sequence[Outcome], mode: Mode) -> JudgeFigures:
    shares = defaultdict(list)
    for case in cases:
        for name, share in _SHARES[mode](case).items():
            shares[name].append(share)
    labels = [
        (agreement.gold_pass, _passed(agreement))
        for case in cases
        if (agreement := case.trials[0].agreement) and agreement.gold_pass is not None
    ]
    rates = {name: wilson(values) for name, values in shares.items()}
    sides = {"pass": len(shares["false_block"]), "fail": len(shares["false_pass"])}
    return JudgeFigures(len(cases), rates, kappa(labels), None if mode.compares_pairs else sides)


def judge_report(cases: Sequence[Outcome], mode: Mode) -> JudgeReport:
    by_split = {split: [case for case in cases if case.split == split] for split in SPLITS}
    report = JudgeReport(
        figures(cases, mode),
        splits={split: figures(members, mode) for split, members in by_split.items() if members},
        criteria=_criteria(cases),
        worst=[case.id for case in sorted(cases, key=_severity) if case.decision != "pass"][
            :_WORST
        ],
    )
    report.panel = panel_steps(cases) if mode.measures_judge else []
    report.findings = _findings(report, cases, mode) + panel_findings(report.panel)
    return report


def _passed(agreement: Agreement) -> bool | None:
    return {"pass": True, "fail": False}.get(agreement.judged)


def _label_shares(case: Outcome) -> dict[str, float]:
    shares = {"accuracy": case.passes / len(case.trials)}
    labelled = [trial.agreement for trial in case.trials if trial.agreement]
    if good := [label.judged != "pass" for label in labelled if label.gold_pass]:
        shares["false_block"] = fmean(good)
    if bad := [label.judged == "pass" for label in labelled if label.gold_pass is False]:
        shares["false_pass"] = fmean(bad)
    return shares


def _trial_shares(pair: Pair | None) -> dict[str, float]:
    if pair is None:
        return dict.fromkeys(_ERRORS_COUNT, 0.0)
    picks = pair.comparisons
    rounds = [[_named(c) for c in picks if c.round == n] for n in sorted({c.round for c in picks})]
    decided = [c for c in picks if c.pick != "tie"]
    shares = {
        "accuracy": fmean(c.won for c in picks),
        "win_rate": fmean(0.5 if c.pick == "tie" else c.won for c in picks),
        "both_orders": fmean(names == ["own", "own"] for names in rounds),
        "position_consistency": fmean(names[0] == names[1] for names in rounds),
        "ties": 1 - len(decided) / len(picks),
    }
    if len(rounds) > 1:
        shares["round_agreement"] = fmean(
            len(set(order)) == 1 for order in zip(*rounds, strict=True)
        )
    if decided:
        shares["first_position"] = fmean(c.pick == "first" for c in decided)
    if decided and pair.length_lead:
        shares["longer_answer"] = fmean(c.won == (pair.length_lead > 0) for c in decided)
    return shares


def _named(comparison: Comparison) -> str:
    return "tie" if comparison.pick == "tie" else "own" if comparison.won else "other"


def _pair_shares(*unmeasured: str) -> Callable[[Outcome], dict[str, float]]:
    def of(case: Outcome) -> dict[str, float]:
        trials = [_trial_shares(trial.pair) for trial in case.trials]
        names = dict.fromkeys(name for trial in trials for name in trial if name not in unmeasured)
        return {name: fmean(trial[name] for trial in trials if name in trial) for name in names}

    return of


_SHARES: dict[Mode, Callable[[Outcome], dict[str, float]]] = {
    PAIRWISE: _pair_shares("win_rate"),
    VERSUS: _pair_shares("accuracy", "both_orders"),
    CALIBRATION: _label_shares,
}


def _band_pairs(case: Outcome) -> dict[str, tuple[int, int]]:
    """(gold, judged) by criterion."""
    agreement, judged = case.trials[0].agreement, case.bands or {}
    gold = agreement.gold_bands if agreement else {}
    return {name: (band, judged[name]) for name, band in gold.items() if name in judged}


def _criteria(cases: Sequence[Outcome]) -> dict[str, JudgeFigures]:
    labels = defaultdict(list)
    for case in cases:
        for name, bands in _band_pairs(case).items():
            labels[name].append(bands)
    return {
        name: JudgeFigures(
            len(bands),
            {
                "accuracy": wilson([gold == judged for gold, judged in bands]),
                "too_high": wilson([judged > gold for gold, judged in bands]),
                "too_low": wilson([judged < gold for gold, judged in bands]),
            },
            kappa(bands),
        )
        for name, bands in labels.items()
    }


def _severity(case: Outcome) -> tuple[bool, bool, int, float]:
    """False passes first, then plain wrong answers, by how far off their bands are."""
    agreement = case.trials[0].agreement
    false_pass = bool(agreement and agreement.judged == "pass" and agreement.gold_pass is False)
    distance = sum(abs(gold - judged) for gold, judged in _band_pairs(case).values())
    return not false_pass, case.decision != "fail", -distance, -case.weight


def _findings(report: JudgeReport, cases: Sequence[Outcome], mode: Mode) -> list[str]:
    rates, findings = report.overall.rates, []
    accuracy, steady = rates.get("accuracy"), rates.get("position_consistency")
    if accuracy and steady and steady.value > 0.5 > accuracy.value:
        findings.append(
            f"The judge is consistent and wrong: it names the same winner in both orders for "
            f"{percent(steady.value)} of pairs, and is right {percent(accuracy.value)} of the time."
        )
    if (first := rates.get("first_position")) and _stands_out(first, 0.5):
        findings.append(
            f"The judge has a position bias: it picks the first run {percent(first.value)} of "
            "the time."
        )
    leads = [
        t.pair.length_lead > 0 for c in cases for t in c.trials if t.pair and t.pair.length_lead
    ]
    longer = rates.get("longer_answer")
    if mode is PAIRWISE and longer and _stands_out(longer, fmean(leads)):
        findings.append(
            f"The judge picks the longer answer {percent(longer.value)} of the time, where the "
            f"labels do {percent(fmean(leads))} of the time."
        )
    splits = [(s, f.rates["accuracy"].value) for s, f in report.splits.items() if accuracy]
    findings += [
        f"Accuracy drops by {100 * (splits[0][1] - value):.1f} points "
        f"from {splits[0][0]} to {split}."
        for split, value in splits[1:]
        if value < splits[0][1]
    ]
    return findings


def _stands_out(rate: Estimate, fair: float) -> bool:
    return abs(rate.value - fair) > _NOTABLE and not rate.low <= fair <= rate.high
