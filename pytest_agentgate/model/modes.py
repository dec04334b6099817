"""The four ways to grade a suite, as far as a reader of its results must tell them apart."""

from dataclasses import dataclass
from typing import Literal

ModeName = Literal["scoring", "pairwise", "versus", "calibration"]


@dataclass(frozen=True, slots=True)
class Mode:
    name: ModeName
    # Whether the judge sees two runs side by side, or scores one.
    compares_pairs: bool
    # Whether the results speak of the judge, whom labels test, or of the agent.
    measures_judge: bool

    @property
    def scores_agent(self) -> bool:
        return not (self.compares_pairs or self.measures_judge)


SCORING = Mode("scoring", compares_pairs=False, measures_judge=False)
VERSUS = Mode("versus", compares_pairs=True, measures_judge=False)
PAIRWISE = Mode("pairwise", compares_pairs=True, measures_judge=True)
CALIBRATION = Mode("calibration", compares_pairs=False, measures_judge=True)
MODES = {mode.name: mode for mode in (SCORING, VERSUS, PAIRWISE, CALIBRATION)}
