"""How often chance alone gives a drop this large: a permutation test within each case.

If the agent is unchanged, a case's trials before and after are interchangeable. So each case's
change has a known distribution, that of all the ways to deal its trials to the two sides.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from math import comb, copysign, exp, log, prod, sqrt
from statistics import NormalDist
from typing import NamedTuple

Values = tuple[float, ...]
# One case: its weight, the baseline's trials, and the candidate's.
PairedTrials = tuple[float, Values, Values]
# Each value that a case's change can take, in rising order, with its chance.
Chances = tuple[tuple[float, float], ...]

# A case's scores are rounded to this many steps between its lowest and its highest.
_STEPS = 12
# Beyond either size, the saddlepoint approximation takes over from the exact sum.
_MOST_CASES, _MOST_TOTALS = 24, 300
_TIE = 1e-7
_NORMAL = NormalDist()


class Tail(NamedTuple):
    p_value: float
    # With half of the chance of a tie. It says better than `p_value` how odd a small sample is.
    mid_p: float


def lower_tail(cases: Mapping[PairedTrials, int]) -> Tail:
    """The chance of so low a sum of weighted changes. `cases` counts the cases that are alike."""
    observed = 0.0
    groups: Counter[Chances] = Counter()
    for trials, count in cases.items():
        change, chances = _dealt(*trials)
        if chances:
            observed += count * change
            groups[chances] += count
    return _exact(groups, observed) or _saddlepoint(groups, observed)


@lru_cache(maxsize=4096)
def _dealt(weight: float, before: Values, after: Values) -> tuple[float, Chances]:
    """The change that was seen, and those that might have been. Equal trials have no others."""
    low, high = min(*before, *after), max(*before, *after)
    if low == high:
        return 0.0, ()
    step = (high - low) / _STEPS
    levels = [round((value - low) / step) for value in (*before, *after)]
    m, k, total = len(before), len(after), sum(levels)
    dealt = min(m, k)
    # The ways to take so many trials with such a sum.
    ways = {(0, 0): 1}
    for level, count in Counter(levels).items():
        grown: defaultdict[tuple[int, int], int] = defaultdict(int)
        for (taken, points), so_far in ways.items():
            for more in range(min(count, dealt - taken) + 1):
                grown[taken + more, points + more * level] += so_far * comb(count, more)
        ways = grown

    def change(points_before: int) -> float:
        return weight * step * ((total - points_before) / k - points_before / m)

    chances = [
        (change(points if dealt == m else total - points), count / comb(m + k, k))
        for (taken, points), count in ways.items()
        if taken == dealt
    ]
    return change(sum(levels[:m])), tuple(sorted(chances))


def _exact(groups: Counter[Chances], observed: float) -> Tail | None:
    if groups.total() > _MOST_CASES:
        return None
    # Whole numbers of a unit that every usual number of trials divides, so that equal sums meet.
    scale = 720_720_000
    totals = {0: 1.0}
    for chances in groups.elements():
        if len(totals) > _MOST_TOTALS:
            return None
        grown: defaultdict[int, float] = defaultdict(float)
        for change, chance in chances:
            units = round(change * scale)
            for total, so_far in totals.items():
                grown[total + units] += so_far * chance
        totals = grown
    at_most = sum(p for total, p in totals.items() if total / scale <= observed + _TIE)
    below = sum(p for total, p in totals.items() if total / scale < observed - _TIE)
    return Tail(min(1.0, at_most), (at_most + below) / 2)


def _saddlepoint(groups: Counter[Chances], observed: float) -> Tail:
    """Lugannani and Rice's formula, which stays accurate far out in a skewed tail."""
    if observed <= sum(count * chances[0][0] for chances, count in groups.items()) + _TIE:
        rarest = prod(chances[0][1] ** count for chances, count in groups.items())
        return Tail(rarest, rarest / 2)
    _, _, variance = _cumulants(groups, 0)
    # Only the lower tail decides anything, and the formula divides by zero at the centre.
    if observed > -0.05 * sqrt(variance):
        p_value = _NORMAL.cdf(observed / sqrt(variance))
        return Tail(p_value, p_value)
    # Newton's method, kept between tilts that are known to be too low and too high.
    tilt, low, high = observed / variance, None, 0.0
    for _ in range(100):
        log_moment, mean, variance = _cumulants(groups, tilt)
        if abs(mean - observed) <= 1e-6 * sqrt(variance):
            break
        low, high = (low, tilt) if mean > observed else (tilt, high)
        step = tilt + (observed - mean) / max(variance, 1e-300)
        if low is None:
            tilt = max(step, 2 * tilt)
        else:
            tilt = step if low < step < high else (low + high) / 2
    w = copysign(sqrt(2 * (tilt * observed - log_moment)), tilt)
    u = tilt * sqrt(variance)
    p_value = _NORMAL.cdf(w) + _NORMAL.pdf(w) * (1 / w - 1 / u)
    # Chernoff's bound always holds, also at the edge, where the formula does not.
    p_value = min(max(p_value, 0.0), exp(-w * w / 2))
    return Tail(p_value, p_value)


def _cumulants(groups: Counter[Chances], tilt: float) -> tuple[float, float, float]:
    """The cumulant generating function at `tilt`, which is at most 0, and two derivatives."""
    log_moment = mean = variance = 0.0
    for chances, count in groups.items():
        least = chances[0][0]
        mass = first = second = 0.0
        for change, chance in chances:
            above = change - least
            tilted = chance * exp(tilt * above)
            mass += tilted
            first += tilted * above
            second += tilted * above * above
        log_moment += count * (log(mass) + tilt * least)
        mean += count * (first / mass + least)
        variance += count * (second / mass - (first / mass) ** 2)
    return log_moment, mean, variance
