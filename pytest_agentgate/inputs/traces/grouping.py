"""Groups spans by trace, with only the traces' ids in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from pytest_agentgate.common.spool import Spool
from pytest_agentgate.inputs.traces.spans import Span


@dataclass(slots=True)
class _Batch:
    id: str
    spans: list[Span]


def by_trace(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """The spans of each trace, in the order in which the traces first appear.

    Nothing in an export says that a trace is complete: its root may be in another service, and a
    late span may come anywhere. So all spans are read before the first trace is given.
    """
    with Spool[_Batch](small=False) as spool:
        for trace, spans_in_a_row in groupby(spans, itemgetter("trace_id")):
            spool.add(_Batch(trace, list(spans_in_a_row)))
        for trace in spool.ids():
            yield [span for batch in spool.rows(trace) for span in batch.spans]
