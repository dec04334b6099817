"""Flattens OTLP documents and span lists into one JSON-storable form."""

import base64
import contextlib
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypedDict

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text, digest, plain, structured
from pytest_agentgate.inputs.traces.exports import exported_spans
from pytest_agentgate.inputs.traces.vendors import translated
from pytest_agentgate.inputs.transcripts.shapes import Fields, described, fields, first, items, word
from pytest_agentgate.inputs.values import clear_date, unix_nanoseconds


class Span(TypedDict):
    """Ids are lower-case hex; `parent_id` is empty for a root. Times are Unix nanoseconds."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: int
    end: int
    # The status message of a span that failed.
    error: str | None
    attributes: Fields
    # Each is {"name": ..., "attributes": ...}.
    events: list[Fields]
    resource: Fields


_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_START = ("startTimeUnixNano", "start_time", "start_time_unix_nano", "startTime")
_END = ("endTimeUnixNano", "end_time", "end_time_unix_nano", "endTime")
_BASE64_ID = re.compile(r"[\w+/-]{22}==|[\w+/-]{11}=", re.ASCII)
# Vectors are many bytes, and no part of what the agent did.
_BULK = "embedding."
# The attribute of a span that stands in for one that could not be read. It holds the reason.
UNREADABLE = "agentgate.unreadable"
# Attributes whose value is somebody's data, and OpenInference's lists of objects.
_WHOLE = (
    ".value",
    ".arguments",
    ".result",
    "_response",
    "_request",
    "_args",
    "metadata",
    "content",
    "usage_details",
)
_LISTS = ("put_messages", "retrieval.documents", "message.tool_calls", "message.contents")
_ROW_KEYS = ("id", "input", "expected", "output", "trajectory", "tags")
_TEST_KEYS = ("expected", "expected_output", "trajectory", "messages")
_SPAN_KEYS = ("context", "parent", "status", "resource", "links", "events", "references", "logs")
_NO_SPANS = {"resource", "schemaUrl", "resourceLogs", "resourceMetrics"}
_LAST_TIME = 2**63


def is_spans(value: Any) -> bool:
    """Whether `value` is a span, an OTLP document, or a list of either."""
    if isinstance(value, list | tuple):
        value = value[0] if value else None
    if not isinstance(value, dict):
        return _is_live(value)
    if "resourceSpans" in value or "resource_spans" in value:
        return True
    if _is_span(value) or _is_resource(value):
        return True
    if value.keys().isdisjoint(_TEST_KEYS) and exported_spans(value) is not None:
        return True
    # A dataset's row that holds a trace in one of its fields is still a row.
    return value.keys().isdisjoint(_ROW_KEYS) and any(map(_holds_spans, _wrapped(value)))


def flatten(value: Any, rejected: list[str] | None = None) -> Iterator[Span]:
    """The spans in a value for which `is_spans` holds.

    A span that cannot be read is an error, unless there is a list to take the reasons. Then its
    trace gets a stand-in, so that it is not graded as if it were whole.
    """
    for data, resource in _raw_spans(value):
        try:
            yield _span(data, resource)
        except UsageError as error:
            if rejected is None:
                raise
            rejected.append(str(error))
            if trace := _id(word(fields(data), *_TRACE_ID)):
                ids = {"trace_id": trace, "span_id": digest(data)}
                yield _span({**ids, "attributes": {UNREADABLE: str(error)}}, resource)


def _raw_spans(value: Any) -> Iterator[tuple[Any, Fields]]:
    for item in value if isinstance(value, list | tuple) else [value]:
        data = structured(item.to_json()) if _is_live(item) else fields(item)
        if _is_resource(data):
            resource = _resource(data)
            for scope in items(first(data, *_SCOPES)):
                if not (spans := items(fields(scope).get("spans"))):
                    _refuse_hidden_spans(scope)
                yield from ((span, resource) for span in spans)
        elif (exported := exported_spans(data)) is not None:
            yield from ((span, _resource(span)) for span in exported)
        elif _is_span(data):
            yield data, _resource(data)
        elif inner := _wrapped(data):
            yield from _raw_spans(
                [entry for group in inner for entry in items(group) or [group] if entry]
            )
        elif "resource" in data:
            # OTLP asks receivers to ignore the fields that they do not know.
            _refuse_hidden_spans(data)
        # An exporter writes {} for an empty batch, and logs and metrics may share its file.
        elif not isinstance(item, dict) or data.keys() - _NO_SPANS:
            raise UsageError(f"found {described(item)} among spans; expected a span or OTLP JSON")


def _refuse_hidden_spans(container: Any) -> None:
    text = as_text(container)
    if any(f'"{key}"' in text for key in (*_SPAN_ID, *_TRACE_ID)):
        raise UsageError(f"found {described(container)}; OTLP has its spans in scopeSpans.spans")


def _is_live(value: Any) -> bool:
    return hasattr(value, "get_span_context") and hasattr(value, "to_json")


def _wrapped(data: Fields) -> list[Any]:
    return [data[key] for key in (*_RESOURCES, "spans", "trace", "data", "result") if key in data]


def _holds_spans(value: Any) -> bool:
    return isinstance(value, list | dict) and is_spans(value)


def _is_resource(data: Fields) -> bool:
    return any(key in data for key in _SCOPES)


def _is_span(data: Fields) -> bool:
    ids = fields(data.get("context")) or data
    return (
        first(ids, *_SPAN_ID) is not None
        and first(ids, *_TRACE_ID) is not None
        # A dataset's row may well name the span that it came from.
        and ("attributes" in data or ("name" in data and first(data, *_START) is not None))
    )


def _resource(data: Fields) -> Fields:
    resource = fields(data.get("resource"))
    return _attributes(resource.get("attributes", resource))


def _span(value: Any, resource: Fields) -> Span:
    data = fields(value)
    ids = fields(data.get("context")) or data
    trace_id, span_id = _id(word(ids, *_TRACE_ID)), _id(word(ids, *_SPAN_ID))
    if not trace_id or not span_id:
        raise UsageError(f"a span is {described(value)}; it needs a trace id and a span id")
    attributes = _attributes(data.get("attributes"))
    if "attributes" not in data:
        # A data frame's export has a column for each attribute.
        columns = (key for key in data if str(key).startswith("attributes."))
        attributes = _attributes({key[11:]: data[key] for key in columns})
    if not attributes:
        # Under a name of the backend's own, they can still show that the span is a call.
        for key in data.keys() - _SPAN_KEYS:
            attributes |= _attributes(data[key]) if isinstance(data[key], list | dict) else {}
    attributes = translated(attributes)
    if (kind := word(data, "span_kind")) and "openinference.span.kind" not in attributes:
        attributes["openinference.span.kind"] = kind
    events = [
        {
            "name": word(event, "name", "event_name"),
            "attributes": _attributes(event.get("attributes")),
        }
        for event in map(fields, items(first(data, "events", "span_events")))
    ]
    start = _nanoseconds(first(data, *_START))
    parent = word(data, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    return {
        "trace_id": trace_id,
        "span_id": span_id,
        "parent_id": _id(parent or word(fields(data.get("parent")), *_SPAN_ID)),
        "name": word(data, "name"),
        "start": start,
        "end": max(start, _nanoseconds(first(data, *_END))),
        "error": _error(data, attributes, events),
        "attributes": attributes,
        "events": events,
        "resource": resource,
    }


def _id(text: str) -> str:
    """OTLP JSON has hex ids; protobuf's own JSON mapping, which Tempo uses, has base64."""
    if text.endswith("=") and _BASE64_ID.fullmatch(text):
        text = base64.urlsafe_b64decode(text).hex()
    text = text.lower().removeprefix("0x")
    return "" if len(text) >= 16 and not text.strip("0") else text


def _nanoseconds(value: Any) -> int:
    if value is None:
        return 0
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) and value.isdecimal():
            value = int(value)
        elif isinstance(value, str):
            value = clear_date(value)
        if isinstance(value, datetime):
            value = value.timestamp()
        elif isinstance(value, list):
            # The JavaScript SDK's pair of seconds and nanoseconds.
            seconds, nanoseconds = value
            value = int(seconds) * 10**9 + int(nanoseconds)
        if 0 <= value < _LAST_TIME:
            return unix_nanoseconds(value) or int(value)
    raise UsageError(f"a span's time is {described(value)}; use Unix nanoseconds or ISO 8601")


def _error(data: Fields, attributes: Fields, events: list[Fields]) -> str | None:
    status = fields(data.get("status"))
    code = word(status, "code", "status_code") or word(data, "status_code", "status")
    if code != "2" and not code.upper().endswith("ERROR") and not attributes.get("error.type"):
        return None
    raised: Fields = next(
        (event["attributes"] for event in events if event["name"] == "exception"), {}
    )
    return (
        word(status, "message", "description")
        or word(data, "status_message")
        or word(raised, "exception.message", "exception.type")
        or word(attributes, "error.type")
        or "failed"
    )


def _attributes(value: Any) -> Fields:
    if isinstance(value, list):
        return {
            key: _any_value(pair.get("value"))
            for pair in value
            if isinstance(pair, dict)
            and isinstance(key := pair.get("key"), str)
            and not key.startswith(_BULK)
        }
    flat: Fields = {}
    _flatten_into(flat, "", fields(structured(value)))
    return flat


def _flatten_into(flat: Fields, prefix: str, nested: Fields) -> None:
    """Some backends export {"llm": {"model_name": ...}} for `llm.model_name`."""
    for name, value in nested.items():
        key = f"{prefix}{name}"
        if value is None or key.startswith(_BULK):
            continue
        if isinstance(value, str | int | float):
            flat[key] = value
        elif isinstance(value, dict) and not key.endswith(_WHOLE):
            _flatten_into(flat, f"{key}.", value)
        elif isinstance(value, list) and key.endswith(_LISTS) and not key.startswith("gen_ai."):
            _flatten_into(flat, f"{key}.", {str(i): item for i, item in enumerate(value)})
        else:
            flat[key] = plain(value)


def _any_value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if kind in ("stringValue", "string_value"):
            return inner
        if kind in ("intValue", "int_value") and isinstance(inner, str):
            with contextlib.suppress(ValueError):
                return int(inner)
        if kind in ("arrayValue", "array_value"):
            return [_any_value(item) for item in items(fields(inner).get("values"))]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(list(items(fields(inner).get("values"))))
        return inner
    return None
