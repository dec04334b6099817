"""How well the judge's scores agree with the lift that was then measured."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from math import sqrt
from pathlib import Path

import numpy as np
import polars as pl

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.rollout.experiment import CONTROL, TREATMENT
from pytest_agentgate.judge_quality.figures import wilson
from pytest_agentgate.model.rollout import Interval
from pytest_agentgate.model.run_files import CASES
from pytest_agentgate.store.run_folder import read_cases

_FEWEST_RANKED = 4


@dataclass(slots=True)
class JudgeAgreement:
    # Of the pairs with both sides scored, the share whose chosen side scored higher.
    # A tie is a miss.
    pairs: int
    accuracy: Interval
    # Spearman's, between the judge's preference and the relative lift, over all comparisons.
    comparisons: int
    correlation: Interval


def scores_of_run(folder: Path, items: list[str], buckets: Sequence[str]) -> pl.DataFrame:
    """A case `ITEM` scores that item's treatment; `ITEM/BUCKET` or `ITEM:BUCKET`, that bucket."""
    places = {item: index for index, item in enumerate(items)}
    found = []
    for case in read_cases(folder):
        name, bucket, score = case.id, TREATMENT, case.final_score
        parts = re.fullmatch(r"(.+)[/:](.+)", name)
        if name not in places and parts and parts[2] in buckets:
            name, bucket = parts[1], buckets.index(parts[2])
        if name in places and score is not None:
            found.append((places[name], bucket, float(score)))
    if not found:
        raise UsageError(
            f"no scored case in {folder / CASES} names an item; give the cases ids such "
            f"as {items[0]!r} or '{items[0]}/control'"
        )
    scores = pl.DataFrame(found, ["item", "bucket", "score"], orient="row")
    return scores.group_by("item", "bucket").mean()


def agreement(tested: pl.DataFrame) -> JudgeAgreement:
    both = tested.drop_nulls(["score", "score_right"])
    both = both.with_columns(preference=pl.col("score_right") - pl.col("score"))
    pairs = both.filter("clear")
    right = (pairs["preference"] * pairs["gain"] > 0).to_list()
    accuracy = Interval(*astuple(wilson(right))) if right else Interval()
    # Where only the candidates were judged, their scores are set against their lift over control.
    alone = tested.filter(pl.col("bucket") == CONTROL).drop_nulls("score_right")
    ranked = both if 2 * len(both) >= len(alone) else alone.with_columns(preference="score_right")
    ranked = ranked.filter(pl.col("level") != 0)
    lift = ranked["gain"] / ranked["level"].abs()
    return JudgeAgreement(len(pairs), accuracy, len(ranked), _spearman(ranked["preference"], lift))


def _spearman(first: pl.Series, second: pl.Series) -> Interval:
    """With Bonett and Wright's 95% interval."""
    if len(first) < _FEWEST_RANKED or min(first.n_unique(), second.n_unique()) < 2:
        return Interval()
    rho = float(np.corrcoef(first.rank().to_numpy(), second.rank().to_numpy())[0, 1])
    centre = np.arctanh(np.clip(rho, -0.999999, 0.999999))
    margin = 1.96 * sqrt((1 + rho**2 / 2) / (len(first) - 3))
    return Interval(rho, float(np.tanh(centre - margin)), float(np.tanh(centre + margin)))
