"""Traces in OpenTelemetry's conventions and in vendors' own. A trace is one case.

`trace_rows` does the whole job for a file. A receiver uses its parts: `flatten` on each document
as it arrives, then `rows.trace_row` on the spans of each trace that it takes to be complete.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import clip, counted, listed, printable
from pytest_agentgate.inputs.traces.spans import Span, flatten, is_spans

__all__ = ["Span", "flatten", "is_spans", "trace_rows"]


def trace_rows(values: Iterable[Any], *, needs_content: bool = True) -> Iterator[dict[str, Any]]:
    """One row for each agent trace, in the order of their first spans.

    With `needs_content`, it is an error if no trace has any.
    """
    from pytest_agentgate.inputs.traces.grouping import by_trace
    from pytest_agentgate.inputs.traces.rows import NO_CONTENT, trace_row

    graded = without_content = dropped = 0
    names: dict[str, None] = {}
    for spans in by_trace(span for value in values for span in flatten(value)):
        if row := trace_row(spans):
            if f"the trace has {NO_CONTENT}" in row["trajectory"].unread:
                without_content += 1
            else:
                graded += 1
            yield row
        else:
            dropped += len(spans)
            if len(names) < 20:
                names |= {printable(clip(span["name"], 40)): None for span in spans[:20]}
    if graded or (without_content and not needs_content):
        return
    if without_content:
        raise UsageError(f"found {counted(without_content, 'trace')} with {NO_CONTENT}")
    raise UsageError(
        f"found {counted(dropped, 'span')} ({listed(list(names)) or 'an empty export'}) but no "
        "agent's work; expected spans with gen_ai.operation.name or openinference.span.kind"
    )
