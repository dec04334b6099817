"""Empirical Bayes: what all the items together say about each one."""

from typing import NamedTuple

import numpy as np

from pytest_agentgate.extras.rollout.sequential import Floats

_PRIOR_DAYS = 4
_GRID_SIDE = 15
_ROUNDS = 200
_MOST_FITTED = 5000
# As if this many more items had no effect: with few items, doubt wins.
_EXTRA_NULLS = 3


class Posterior(NamedTuple):
    mean: Floats
    # The probability that the true effect is above 0.
    positive: Floats


def steadied(variance: Floats, freedom: Floats, volume: Floats) -> tuple[Floats, Floats]:
    """Variances pulled towards those of items of like volume, and their degrees of freedom.

    A few calm days make a small item look precise.
    """
    usual = np.empty(len(variance))
    for group in np.array_split(np.argsort(volume), max(len(volume) // 25, 1)):
        usual[group] = np.median(variance[group])
    total = freedom + _PRIOR_DAYS
    return (freedom * variance + _PRIOR_DAYS * usual) / total, total


def shrink(effect: Floats, error: Floats, freedom: Floats) -> Posterior:
    """With a prior of no fixed shape, fitted on a grid by EM, that has a spike at no effect.

    A normal prior would spread a few large winners over the many items that gain nothing.
    """
    # Effects too small for the better-measured items to show count as none.
    nearest = float(np.quantile(error, 0.25))
    side = np.geomspace(nearest, max(float(abs(effect).max()), 2 * nearest), _GRID_SIDE)
    grid = np.concatenate([-side[::-1], [0], side])
    # Half a step of the grid, so that a precise effect between two points still fits one.
    blur = (side[1] / side[0] - 1) / 2 * abs(grid)
    variance, nu = error[:, None] ** 2 + blur**2, freedom[:, None]
    log = -(nu + 1) / 2 * np.log1p((effect[:, None] - grid) ** 2 / variance / nu)
    log -= np.log(variance) / 2
    likelihood = np.exp(log - log.max(axis=1, keepdims=True)) + 1e-200
    sample = likelihood[:: len(effect) // _MOST_FITTED + 1]
    prior = np.full(len(grid), 1 / len(grid))
    for _ in range(_ROUNDS):
        prior = prior * ((1 / (sample @ prior)) @ sample) + _EXTRA_NULLS * (grid == 0) + 1e-3
        prior /= prior.sum()
    posterior = likelihood * prior
    posterior /= posterior.sum(axis=1, keepdims=True)
    within = grid + (effect[:, None] - grid) * blur**2 / variance
    return Posterior((posterior * within).sum(axis=1), posterior[:, grid > 0].sum(axis=1))
