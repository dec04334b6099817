"""Which rules are stable, and how well choosing them in this way predicts unseen pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pytest_agentgate.extras.mining.candidates import Flags, Floats, Indices, Table, likeness
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.extras.mining.search import Search, fit, merit

# No rule is stable unless shuffled labels give so good a best rule at most this often.
SIGNIFICANCE = 0.01
_SHUFFLES = 1999
# Each pick must beat the best rule of this share of the shuffles.
_BEATS = 0.6
# A resample has twice the noise, so a pick there needs twice that merit; a runner-up, half.
_RESAMPLE_NOISE = 2
# A rule separates if its lead is this many standard errors. Weak ones show their worth only
# beside the strong ones, so this is lenient.
_SEPARATES = 0.5
# How much more often the chosen side may seem to break a rule that comparisons speak for.
_RATE_NOISE = 0.02
# Rules whose leads are as alike as this would split each other's votes.
_VARIANT = 0.75
# The same for two rules on one field or tool, such as two thresholds.
_KINDRED = 0.4
# A variant replaces a picked rule if their leads are this alike, and if the share of chosen sides
# that break it is lower by this much.
_SAME_PAIRS, _FAR_FEWER = 0.95, 0.2


class Ballot(NamedTuple):
    """Rows of the table, and the weight of each out of about 100."""

    rows: list[int]
    weights: list[int]

    def credit(self, table: Table) -> Floats:
        """For each pair: 1 if the chosen side wins, 0 if it loses, and a half for a tie."""
        credit: Floats = (np.sign(np.array(self.weights) @ table.lead[self.rows]) + 1) / 2
        return credit


@dataclass(slots=True)
class SelectedRules:
    wrong_way: Flags
    flat: Flags
    # The share of shuffled labellings whose best rule is as good as the real one's.
    p_value: float = 1.0
    # By row: the share of resamples that picked it or a variant of it, and that picked it.
    frequency: dict[int, tuple[float, float]] = field(default_factory=dict)
    stable: Ballot = field(default_factory=lambda: Ballot([], []))


class Selector:
    """`groups` numbers each pair's input; `unseen` marks those that no proposal was made from."""

    def __init__(
        self, table: Table, groups: Indices, unseen: Flags, options: Options, seed: int
    ) -> None:
        self._table, self._groups, self._unseen = table, groups, unseen
        self._options, self._seed = options, seed % 2**32
        self._handicaps = np.array([c.handicap for c in table.candidates], "f4")
        self._subjects = np.array([c.subject or c.text for c in table.candidates])

    def select(self, used: Flags, *, explain: bool = True) -> SelectedRules:
        """Steps 4 and 6 on the pairs in `used`. Unless `explain`, stop once nothing can pass."""
        table, random = self._table, np.random.default_rng(self._seed)
        lead, groups = table.lead[:, used], np.unique(self._groups[used], return_inverse=True)[1]
        weights = _evidence(lead, groups)
        z = lead @ weights / np.sqrt(lead**2 @ weights + 1e-9)
        gap = np.subtract(table.bad[:, used], table.good[:, used], dtype="f4").mean(axis=1)
        wrong_way = (z <= -_SEPARATES) | (gap < -_RATE_NOISE)
        found = SelectedRules(wrong_way, flat=~wrong_way & (z < _SEPARATES))
        kept = np.flatnonzero(~(wrong_way | found.flat))
        if not len(kept):
            return found
        real, *by_chance = self._best_merits(lead, groups, weights * self._unseen[used], random)
        found.p_value = (1 + sum(best >= real - 1e-3 for best in by_chance)) / (1 + _SHUFFLES)
        if found.p_value > SIGNIFICANCE and not explain:
            return found

        def search(bar: float) -> Search:
            return Search(lead[kept], self._handicaps[kept], bar, self._options.max_rules)

        bar = max(float(np.quantile(by_chance, _BEATS)), 1)
        picked = kept[search(bar).refined(weights)].tolist()
        picked = list(dict.fromkeys(self._narrowed(row, kept, used) for row in picked))
        count = groups.max() + 1
        draws = random.multinomial(count, np.full(count, 1 / count), self._options.resamples)
        shortlists = search(bar * _RESAMPLE_NOISE).shortlists(
            draws[:, groups] * weights, bar / _RESAMPLE_NOISE
        )
        resampled = np.append(kept, -1)[shortlists]
        found.frequency = self._frequencies(picked, resampled, lead)
        if found.p_value <= SIGNIFICANCE:
            least = self._options.min_frequency
            stable = [row for row in picked if found.frequency[row][0] >= least]
            found.stable = _weighed(stable, lead, weights)
        return found

    def _narrowed(self, row: int, kept: Indices, used: Flags) -> int:
        """The rule, or a variant that decides the same pairs and that far more chosen sides keep.

        A pair in which both sides break a rule is a tie, so "at most 0.1" ranks pairs as well as
        "for a cold start, at most 0.1". In a gate, it would fail the good answers to other inputs.
        """
        variants = kept[self._subjects[kept] == self._subjects[row]]
        lead = self._table.lead[:, used]
        variants = variants[likeness(lead[[row]], lead[variants])[0] >= _SAME_PAIRS]
        broken = self._table.good[:, used].mean(axis=1, dtype="f4")
        better = variants[broken[variants] <= broken[row] - _FAR_FEWER]
        return int(min(better, key=lambda own: (broken[own], self._handicaps[own]), default=row))

    def _best_merits(
        self, lead: Floats, groups: Indices, weights: Floats, random: np.random.Generator
    ) -> list[float]:
        """The best of all candidates under the real labels, then under each shuffle of them."""
        totals, variance = _by_group(lead, groups, weights) / 2, lead**2 @ weights / 4
        signs = random.choice(np.array([-1, 1], "f4"), (1 + _SHUFFLES, len(totals)))
        signs[0] = 1
        return [
            best
            for block in np.array_split(signs, 10)
            for best in merit(block @ totals, variance, self._handicaps).max(axis=1).tolist()
        ]

    def _frequencies(
        self, picked: list[int], resampled: Indices, lead: Floats
    ) -> dict[int, tuple[float, float]]:
        """For the picked rules, and then for the runners-up that are no variant of one."""
        rows, counts = np.unique(resampled[resampled >= 0], return_counts=True)
        rivals = rows[np.argsort(-counts, kind="stable")][: 4 * self._options.max_rules].tolist()
        found: dict[int, tuple[float, float]] = {}
        for row in dict.fromkeys(picked + rivals):
            needed = np.where(self._subjects == self._subjects[row], _KINDRED, _VARIANT)
            variants = likeness(lead[[row]], lead)[0] >= needed
            # A second variant counts only in resamples that picked two.
            earlier = variants[list(found)].sum()
            if row in picked or not earlier:
                votes = np.append(variants, False)[resampled].sum(axis=1)
                exact = (resampled == row).any(axis=1)
                found[row] = float((votes > earlier).mean()), float(exact.mean())
        return found

    def stable(self, used: Flags) -> Ballot:
        return self.select(used, explain=False).stable

    def greedy(self, used: Flags) -> Ballot:
        """The usual way, for comparison: add whatever raises training accuracy most."""
        lead = self._table.lead[:, used]
        rows: list[int] = []
        while len(rows) < min(self._options.max_rules, len(lead)):
            votes = lead[rows].sum(axis=0)
            right = np.sign(votes + lead).sum(axis=1)
            right[rows] = -np.inf
            if right.max() <= np.sign(votes).sum():
                break
            rows.append(int(right.argmax()))
        return Ballot(rows, [1] * len(rows))

    def cross_validated(self, choose: Callable[[Flags], Ballot]) -> list[Floats]:
        """For each fold, the credit of its pairs under rules that were chosen without them."""
        count = self._groups.max() + 1
        order = np.random.default_rng(self._seed).permutation(count)
        fold = order[self._groups] % self._options.folds
        tests = (fold == number for number in range(self._options.folds))
        return [
            choose(~test).credit(self._table)[test & self._unseen]
            for test in tests
            if (test & self._unseen).any()
        ]


def _by_group(lead: Floats, groups: Indices, weights: Floats) -> Floats:
    members = csr_array((weights, (groups, np.arange(len(groups)))))
    totals: Floats = members @ lead.T
    return totals


def _evidence(lead: Floats, groups: Indices) -> Floats:
    """Each pair's weight: all groups weigh the same, and more if their pairs differ."""
    weights = (1 / np.bincount(groups)[groups]).astype("f4")
    apart = lead**2 @ weights
    together = (_by_group(lead, groups, weights) ** 2).sum(axis=0)
    if not apart.any():
        return weights
    overlap = np.median(together[apart > 0] / apart[apart > 0])
    scaled: Floats = weights / np.float32(max(float(overlap), float(weights.mean())))
    return scaled


def _weighed(rows: Sequence[int], lead: Floats, weights: Floats) -> Ballot:
    beta = fit(lead[list(rows)][None], weights[None])[0][0]
    total = beta[beta > 0].sum()
    kept = [(row, b) for row, b in zip(rows, beta, strict=True) if b > 0]
    return Ballot([row for row, _ in kept], [max(1, round(100 * b / total)) for _, b in kept])
