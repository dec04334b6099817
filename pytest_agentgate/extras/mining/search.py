"""Picks rules one by one, for many resamples at once.

The model is Bradley and Terry's: the log odds that a side is chosen are the weighted sum of its
leads. A candidate's merit is Rao's score statistic for adding it to the rules picked so far.
"""

import numpy as np
from scipy.special import expit

from pytest_agentgate.extras.mining.candidates import Floats, Indices

# Keeps a weight finite when its rule is never wrong.
_RIDGE = 0.3
# The variance of one more undecided pair, so that explaining almost nothing earns no merit.
_FLOOR = 0.25
# Without this allowance, the next pick is whichever rule happens to fit the wrong labels.
_WRONG_LABELS = 0.1
_STEPS = 6
_SHORTLIST = 60
# Resamples are worked through in blocks of about this many numbers.
_BLOCK = 4_000_000


def merit(score: Floats, variance: Floats, handicaps: Floats) -> Floats:
    """A squared z-score that keeps its sign, less the handicap."""
    merits: Floats = score * np.abs(score) / (np.maximum(variance, 0) + _FLOOR) - handicaps
    return merits


def _chances(beta: Floats, leads: Floats) -> tuple[Floats, Floats]:
    """For each pair: the chance that the chosen side is better, and that it is labelled so."""
    better = expit((beta[:, None] @ leads)[:, 0])
    return better, _WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * better


def fit(leads: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The rules' weights, and each pair's score and information, by Fisher's scoring.

    `leads` is resample x rule x pair.
    """
    ridge = _RIDGE * np.eye(leads.shape[1], dtype="f4")
    beta = np.zeros((*leads.shape[:2], 1), "f4")
    pull, spread = weights / 2, weights / 4
    for _ in range(_STEPS if leads.shape[1] else 0):
        curve = (leads * spread[:, None]) @ leads.swapaxes(1, 2)
        beta += np.linalg.solve(curve + ridge, leads @ pull[..., None] - _RIDGE * beta)
        better, right = _chances(beta[..., 0], leads)
        slope = better * (1 - better)
        pull, spread = weights * slope / right, weights * slope**2 / (right * (1 - right))
    return beta[..., 0], pull, spread


class Search:
    """A pick is a row of `lead`, or `nothing` where no candidate's merit is above `bar`."""

    def __init__(self, lead: Floats, handicaps: Floats, bar: float, most: int) -> None:
        self.nothing = len(lead)
        self._lead = np.vstack([lead, np.zeros((1, lead.shape[1]), "f4")])
        self._squares = self._lead**2
        self._handicaps = np.append(handicaps, np.float32(-bar)).astype("f4")
        self._most = most

    def shortlists(self, weights: Floats, least: float) -> Indices:
        """For each row of the pairs' weights: the picks, then the runners-up above `least`.

        Runners-up are not fitted one after another: lucky ones would explain a true rule away.
        """
        size = max(1, _BLOCK // (self._most * sum(self._lead.shape)))
        blocks = (weights[at : at + size].astype("f4") for at in range(0, len(weights), size))
        return np.vstack([self._shortlists(block, least) for block in blocks])

    def _shortlists(self, weights: Floats, least: float) -> Indices:
        picks = self._picks(weights)
        merits = self._merits(picks, weights)[:, : self.nothing]
        best = np.argsort(-merits, axis=1, kind="stable")[:, : self._most]
        room = (picks == self.nothing).sum(axis=1, keepdims=True)
        listed = (np.take_along_axis(merits, best, 1) > least) & (np.arange(best.shape[1]) < room)
        return np.hstack([picks, np.where(listed, best, self.nothing)])

    def _picks(self, weights: Floats) -> Indices:
        picks = np.full((len(weights), self._most), self.nothing)
        rows = np.arange(len(weights))
        used = 0
        while len(rows) and used < self._most:
            picks[rows, used] = self._merits(picks[rows, :used], weights[rows]).argmax(axis=1)
            rows = rows[picks[rows, used] != self.nothing]
            if len(rows):
                used += 1
        # An early pick may only have stood in for later ones, so each must win its place again.
        for slot in range(used if used > 1 else 0):
            rows = np.flatnonzero(picks[:, slot] != self.nothing)
            others = np.delete(picks[rows, :used], slot, axis=1)
            picks[rows, slot] = self._merits(others, weights[rows]).argmax(axis=1)
        return picks

    def _merits(self, picked: Indices, weights: Floats) -> Floats:
        leads = self._lead[picked]
        _, pull, spread = fit(leads, weights)
        score, variance = pull @ self._lead.T, spread @ self._squares.T
        if count := picked.shape[1]:
            # Take out what the picked rules already say.
            scaled = leads * spread[:, None]
            shared = scaled.reshape(-1, leads.shape[2]) @ self._lead.T
            shared = shared.reshape(len(picked), count, -1)
            own = scaled @ leads.swapaxes(1, 2) + 0.01 * np.eye(count, dtype="f4")
            slopes = np.linalg.inv(own) @ shared
            score -= ((leads @ pull[..., None]).swapaxes(1, 2) @ slopes)[:, 0]
            variance -= np.einsum("bkp,bkp->bp", shared, slopes)
        return merit(score, variance, self._handicaps)

    def refined(self, weights: Floats) -> list[int]:
        """The picks for one set of weights, each exchanged for the shortlisted rule that fits best.

        A merit looks only a small step ahead, which can misjudge one variant against another.
        """
        weights = weights[None].astype("f4")
        picks = [row for row in self._picks(weights)[0].tolist() if row != self.nothing]
        for slot in range(len(picks)):
            others = np.delete(picks, slot)
            merits = self._merits(others[None], weights)[0]
            rivals = np.argsort(-merits, kind="stable")[:_SHORTLIST]
            rivals = np.append(picks[slot], rivals[merits[rivals] > merits[self.nothing]])
            leads = self._lead[np.column_stack([np.tile(others, (len(rivals), 1)), rivals])]
            beta = fit(leads, weights.repeat(len(rivals), axis=0))[0]
            likelihood = np.log(_chances(beta, leads)[1]) @ weights[0]
            fits = 2 * likelihood - _RIDGE * (beta**2).sum(axis=1)
            picks[slot] = int(rivals[(fits - self._handicaps[rivals]).argmax()])
        return picks
