"""How the chosen and the rejected sides differ, feature by feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.extras.mining.candidates import Floats
from pytest_agentgate.extras.mining.features import Features

_QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}


@dataclass(frozen=True, slots=True)
class FeatureDifference:
    feature: str
    # Quantiles of a number, or the `share` of runs in which something is so.
    chosen: dict[str, float]
    rejected: dict[str, float]
    # Pairs in which the chosen side's is the higher, and the lower.
    higher: int
    lower: int

    @property
    def strength(self) -> float:
        return (self.higher - self.lower) ** 2 / (self.higher + self.lower)

    @property
    def sides(self) -> list[str]:
        return [
            f"{side['share']:.0%}"
            if "share" in side
            else f"{side['median']:.4g} ({side['p10']:.4g} to {side['p90']:.4g})"
            for side in (self.chosen, self.rejected)
        ]


def differences(features: Features) -> list[FeatureDifference]:
    """The clearest first."""
    found = []
    for name, values in _measures(features):
        sides = np.where(np.isfinite(values), values, np.nan).reshape(2, -1)
        higher, lower = int((sides[0] > sides[1]).sum()), int((sides[0] < sides[1]).sum())
        if higher or lower:
            chosen, rejected = (_summary(side, values.dtype == bool) for side in sides)
            found.append(FeatureDifference(name, chosen, rejected, higher, lower))
    return sorted(found, key=lambda difference: -difference.strength)


def _summary(values: Floats, is_share: bool) -> dict[str, float]:
    if is_share:
        return {"share": round(float(values.mean()), 4)}
    points = np.nanquantile(values, list(_QUANTILES.values()))
    return {name: float(f"{x:.6g}") for name, x in zip(_QUANTILES, points, strict=True)}


def _measures(features: Features) -> Iterator[tuple[str, NDArray[Any]]]:
    for field in features.fields:
        yield f"{field.name} is missing", field.missing
        if field.is_number:
            yield field.name, field.span[1]
            for name, given in features.input_numbers.items():
                yield f"{field.name} is above {name}", field.span[1] > given
        for value in field.categories:
            yield f"{field.name} is {dumps(value)}", np.array([value in x for x in field.items])
        if field.is_countable:
            yield f"items in {field.name}", np.array([len(items) for items in field.items])
    for tool, counts in features.tool_counts.items():
        yield (f"{tool} is called", counts > 0) if tool else ("tool calls", counts)
    yield "a tool call fails", np.array([any(c.error for c in calls) for calls in features.calls])
    yield "steps", np.array([len(run.steps) for run in features.runs])
    yield "characters in the answer", np.array([len(run.text) for run in features.runs])
    yield from features.costs.items()
