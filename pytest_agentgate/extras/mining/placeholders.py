"""Fields that only tell which bucket a run was in.

A control bucket has no agent, so its `reason` is always something like "manual default". Where the
treatment mostly wins, any rule on that field separates the sides, and says nothing of quality.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.extras.mining.candidates import Flags, Table, likeness

_FEWEST_RUNS = 4
_SAME_LEADS = 0.95


def placeholder_runs(found: Sequence[list[Any] | None], buckets: Sequence[Any]) -> Flags | None:
    """The runs whose value is a text or a blank that fills one bucket and is never in another."""
    by_bucket: dict[Any, list[str]] = defaultdict(list)
    spelt = [dumps(values) for values in found]
    for value, bucket in zip(spelt, buckets, strict=True):
        if bucket is not None:
            by_bucket[bucket].append(value)
    large = [set(values) for values in by_bucket.values() if len(values) >= _FEWEST_RUNS]
    for (value,) in (values for values in large if len(values) == 1):
        # A number or a boolean is a setting that the bucket really had.
        is_setting = any(isinstance(item, int | float) for item in found[spelt.index(value)] or ())
        if not is_setting and any(value not in other for other in large):
            return np.array([own == value for own in spelt])
    return None


def without_echoes(table: Table, placeholders: dict[str, Flags]) -> Table:
    """Without the remembered or proposed rules that only find a placeholder again."""
    if not placeholders:
        return table
    sides = np.array(list(placeholders.values()), "f4").reshape(len(placeholders), 2, -1)
    echoes = abs(likeness(table.lead, sides[:, 1] - sides[:, 0])).max(axis=1) >= _SAME_LEADS
    dropped = [
        candidate.subject in placeholders if candidate.subject else echo
        for candidate, echo in zip(table.candidates, echoes, strict=True)
    ]
    own = [candidate.source == "user" for candidate in table.candidates]
    return table.rows([row for row, drop in enumerate(dropped) if own[row] or not drop])
