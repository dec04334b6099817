"""The arguments of the `gate` marker, and what they tolerate."""

from typing import Annotated

from pydantic import Field

from pytest_agentgate.common.validation import Count, Share, Spec
from pytest_agentgate.model.modes import CALIBRATION, PAIRWISE, SCORING, VERSUS, Mode
from pytest_agentgate.model.record import CaseRecord, Excuse
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED

# The thresholds that only some kinds of suite measure.
ONLY_FOR: dict[str, tuple[Mode, ...]] = {
    "min_mean_score": (SCORING,),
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
    min_mean_score: Share | None = None
    max_error_rate: Share | None = None
    min_passes: Count | None = None
    max_drop: Share | None = None
    min_accuracy: Share | None = None
    min_position_consistency: Share | None = None
    min_win_rate: Share | None = None
    min_kappa: Annotated[float, Field(ge=-1, le=1)] | None = None
    max_false_pass_rate: Share | None = None
    require_qualified: bool | None = None
    business_lift: LiftThreshold | None = None

    def excuse(self, case: CaseRecord, *, in_baseline: bool, xfail: bool) -> Excuse | None:
        """Why a case that did not pass leaves the decision to the suite's checks, if it does."""
        if case.decision == "pass" or case.kind in NEVER_TOLERATED:
            return None
        if case.decision == "error":
            doubted = any(t.decision in ("fail", "needs_review") for t in case.trials)
            tolerated = self.max_error_rate and (not doubted or in_baseline or self._aggregate)
            return "tolerated" if tolerated else None
        if xfail:
            return "xfail"
        return "tolerated" if not case.hard and (in_baseline or self._aggregate) else None

    @property
    def _aggregate(self) -> bool:
        floors = (self.min_pass_rate, self.min_mean_score, self.min_accuracy, self.min_win_rate)
        return any(floor is not None for floor in floors)
