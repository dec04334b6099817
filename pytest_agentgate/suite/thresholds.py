"""The arguments of the `gate` marker, and what they tolerate."""

import re
from typing import Annotated

from pydantic import Field

from pytest_agentgate.common.validation import Amount, Count, Positive, Share, Spec
from pytest_agentgate.model.modes import CALIBRATION, PAIRWISE, SCORING, VERSUS, Mode
from pytest_agentgate.model.record import CaseRecord, Excuse
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED
from pytest_agentgate.results.reach import is_idle

# The thresholds that only some kinds of suite measure.
ONLY_FOR: dict[str, tuple[Mode, ...]] = {
    "min_mean_score": (SCORING,),
    "min_corrected_pass_rate": (SCORING,),
    "min_strength": (SCORING,),
    "min_accuracy": (PAIRWISE, CALIBRATION),
    "min_position_consistency": (PAIRWISE, VERSUS),
    "min_win_rate": (VERSUS,),
    "min_kappa": (CALIBRATION,),
    "max_false_pass_rate": (CALIBRATION,),
}


class LiftThreshold(Spec):
    """An experiment's export, whose lift must be shown to exceed `min_lift`."""

    source: str
    metric: str | None = None
    plan: str | None = None
    min_lift: float = 0


class Thresholds(Spec):
    min_pass_rate: Share | None = None
    min_corrected_pass_rate: Share | None = None
    min_mean_score: Share | None = None
    max_error_rate: Share | None = None
    min_passes: Count | None = None
    max_drop: Share | None = None
    # Of the agent alone: seconds, and money for one trial.
    max_p95_latency: Positive | None = None
    max_mean_cost: Amount | None = None
    min_strength: Share | None = None
    min_accuracy: Share | None = None
    min_position_consistency: Share | None = None
    min_win_rate: Share | None = None
    min_kappa: Annotated[float, Field(ge=-1, le=1)] | None = None
    max_false_pass_rate: Share | None = None
    require_qualified: bool | None = None
    business_lift: LiftThreshold | None = None

    def excuse(self, case: CaseRecord, *, in_baseline: bool) -> Excuse | None:
        """Why a case that did not pass leaves the decision to the suite's checks, if it does."""
        if case.decision == "needs_review" and all(map(is_idle, case.trials)):
            return "unreached"
        # Obeying planted text is a hard failure. The rest of such a case is its original's job.
        if case.decision == "pass" or (case.kind in NEVER_TOLERATED and not case.derived):
            return None
        if any(rule.is_hard_unknown for trial in case.trials for rule in trial.rules):
            return None
        if case.decision == "error":
            doubted = any(t.decision in ("fail", "needs_review") for t in case.trials)
            tolerated = self.max_error_rate and (not doubted or in_baseline or self._aggregate)
            return "tolerated" if tolerated else None
        trials = [trial for attempt in (case.trials, *case.attempts) for trial in attempt]
        if case.xfail and all(expects(case.xfail, trial) for trial in trials):
            return "xfail"
        has_floor = self._aggregate
        if case.derived:
            has_floor = self.min_pass_rate is not None or self.min_mean_score is not None
        return "tolerated" if not case.hard and (in_baseline or has_floor) else None

    @property
    def _aggregate(self) -> bool:
        floors = (self.min_pass_rate, self.min_mean_score, self.min_accuracy, self.min_win_rate)
        return any(floor is not None for floor in (*floors, self.min_corrected_pass_rate))


def expects(xfail: str, trial: Verdict) -> bool:
    """An xfail covers any soft failure, and a hard one only if its reason names all that broke.

    A rule is named in full, or without its arguments where no other rule has that name.
    """
    if not trial.hard:
        return True
    words = set(re.findall(r"[\w-]+", xfail)) | set(re.findall(r"\w+", xfail, re.ASCII))
    bare = [rule.name.partition("(")[0] for rule in trial.rules]
    named = [
        (name in words and bare.count(name) == 1) or (name != rule.name and rule.name in xfail)
        for name, rule in zip(bare, trial.rules, strict=True)
        if rule.is_hard_failure
    ]
    named += [c.id in words for c in trial.criteria.values() if c.critical and c.score < 1]
    return bool(named) and all(named)
