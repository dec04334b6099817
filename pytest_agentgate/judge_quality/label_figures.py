"""Turns the project's labels into the cases that a judge's figures are measured on."""

from collections.abc import Iterable
from dataclasses import replace

from pytest_agentgate.judge_quality.label_store import StoredLabel
from pytest_agentgate.model.grades import Agreement
from pytest_agentgate.results.outcome import Outcome, Pair, Trial


def as_cases(labels: Iterable[StoredLabel], fingerprint: str) -> list[Outcome]:
    """The labels on what this judge graded, as a `calibration` or `pairwise` suite has them."""
    cases = (_case(x) for x in labels if x.judged and x.judged.fingerprint == fingerprint)
    return [case for case in cases if case]


def for_qualification(labels: Iterable[StoredLabel], fingerprint: str) -> list[Outcome]:
    """The random sample alone: people who pick what to label could show any error rate."""
    distinct = {
        label.subject: label
        for label in sorted(labels, key=lambda label: label.date)
        if label.sampled and label.held_out and (label.verdict or label.better)
        if label.judged and label.judged.fingerprint == fingerprint
    }
    return as_cases(distinct.values(), fingerprint)


def _case(label: StoredLabel) -> Outcome | None:
    judged = label.judged
    assert judged
    if judged.picks:
        if label.better not in ("own", "other"):
            return None
        # The figures take the own run for the better one.
        turned = label.better == "other"
        picks = [replace(pick, swapped=pick.swapped != turned) for pick in judged.picks]
        pair = Pair(picks, -judged.length_lead if turned else judged.length_lead)
        agrees = all(pick.won for pick in picks)
        trial = Trial(agrees, float(agrees), None, {}, pair)
    else:
        bands = {name: band for name, band in label.bands.items() if name in judged.bands}
        if not (label.verdict or bands):
            return None
        passes = label.verdict == "pass" if label.verdict else None
        same_bands = bands.items() <= judged.bands.items()
        agrees = label.verdict == judged.decision if label.verdict else same_bands
        agreement = Agreement(passes, judged.decision, bands, label.subject)
        trial = Trial(agrees, float(agrees), None, {}, None, agreement)
    return Outcome(label.case, "pass" if agrees else "fail", (trial,), bands=judged.bands)
