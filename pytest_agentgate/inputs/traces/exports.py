"""The JSON in which tracing backends export their data, rewritten as flat spans."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pytest_agentgate.common.jsonio import as_text, digest, structured
from pytest_agentgate.inputs.transcripts.shapes import Fields, amount, fields, first, items, word

# The attribute that lists the ids of spans which the trace is known to have.
EXPECTED_SPANS = "agentgate.expected_spans"
_LANGFUSE_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR"),
    *("EMBEDDING", "GUARDRAIL"),
)


def exported_spans(data: Fields) -> Iterator[Fields] | None:
    """The spans in a trace or span of Jaeger, Zipkin, Langfuse or LangSmith; else None."""
    if "processes" in data and "traceID" in data:
        return (
            _jaeger(fields(span), fields(data["processes"])) for span in items(data.get("spans"))
        )
    if "operationName" in data and "spanID" in data:
        return iter([_jaeger(data, {})])
    if "localEndpoint" in data and "traceId" in data:
        return iter([_zipkin(data)])
    if "run_type" in data and "inputs" in data:
        return _langsmith(data, word(data, "trace_id", "id") or digest(data), "")
    if _is_observation(data) and (trace := word(data, "traceId", "trace_id")):
        return iter([_observation(data, trace, 0)])
    if "observations" in data and any(map(_is_observation, _observations(data))):
        return _langfuse_trace(data)
    return None


def _jaeger(span: Fields, processes: Fields) -> Fields:
    parent = fields(next(iter(items(span.get("references"))), None))
    process = fields(span.get("process") or processes.get(word(span, "processID")))
    tags = _pairs(span.get("tags"))
    logs = (_pairs(fields(log).get("fields")) for log in items(span.get("logs")))
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return {
        **span,
        "name": span.get("operationName"),
        "parent_id": word(parent, "spanID") or word(span, "parentSpanID"),
        **_microseconds(span.get("startTime"), span.get("duration")),
        **_status(failed and (tags.get("otel.status_description") or "failed")),
        "attributes": tags,
        "events": [{"name": log.get("event"), "attributes": log} for log in logs],
        "resource": {"service.name": process.get("serviceName"), **_pairs(process.get("tags"))},
    }


def _zipkin(span: Fields) -> Fields:
    tags = fields(span.get("tags"))
    return {
        **span,
        "span_id": span.get("id"),
        **_microseconds(span.get("timestamp"), span.get("duration")),
        **_status("error" in tags and (tags["error"] or "failed")),
        "attributes": tags,
        "resource": {"service.name": fields(span["localEndpoint"]).get("serviceName")},
    }


def _langsmith(run: Fields, trace: str, parent: str) -> Iterator[Fields]:
    id = word(run, "id") or digest(run)
    yield {
        "trace_id": trace,
        "span_id": id,
        "parent_id": word(run, "parent_run_id") or parent,
        "name": run.get("name"),
        "start_time": _in_utc(run.get("start_time")),
        "end_time": _in_utc(run.get("end_time")),
        **_status(run.get("error")),
        "attributes": {
            "langsmith.span.kind": run.get("run_type"),
            "input.value": run.get("inputs"),
            "output.value": run.get("outputs"),
            "llm.model_name": fields(fields(run.get("extra")).get("metadata")).get("ls_model_name"),
            "gen_ai.usage.input_tokens": run.get("prompt_tokens") or None,
            "gen_ai.usage.output_tokens": run.get("completion_tokens") or None,
        },
    }
    children = items(run.get("child_runs"))
    if run.get("child_run_ids") and not children:
        # The children may follow as runs of their own. If not, the trace lacks them.
        yield {
            "trace_id": trace,
            "span_id": f"{id}-children",
            "parent_id": id,
            "attributes": {EXPECTED_SPANS: [str(child) for child in items(run["child_run_ids"])]},
        }
    for child in children:
        yield from _langsmith(fields(child), trace, id)


def _langfuse_trace(trace: Fields) -> Iterator[Fields]:
    id = word(trace, "id") or digest(trace)
    spans = [_observation(fields(o), id, place) for place, o in enumerate(_observations(trace))]
    starts = [span["start_time"] for span in spans if span["start_time"]]
    yield {
        "trace_id": id,
        "span_id": "trace",
        "name": trace.get("name"),
        "start_time": min(starts, key=str, default=None),
        "attributes": {
            "langfuse.observation.type": "chain",
            "input.value": trace.get("input"),
            "output.value": trace.get("output"),
            "session.id": first(trace, "sessionId", "session_id"),
            "user.id": first(trace, "userId", "user_id"),
        },
    }
    yield from ({**span, "parent_id": span["parent_id"] or "trace"} for span in spans)


def _observations(trace: Fields) -> Any:
    return items(structured(trace["observations"]))


def _is_observation(value: Any) -> bool:
    data = fields(value)
    return data.get("type") in _LANGFUSE_TYPES and "attributes" not in data


def _observation(data: Fields, trace: str, place: int) -> Fields:
    failed = data.get("level") == "ERROR"
    return {
        "trace_id": trace,
        "span_id": word(data, "id") or f"observation-{place}",
        "parent_id": word(data, "parentObservationId", "parent_observation_id"),
        "name": data.get("name"),
        "start_time": first(data, "startTime", "start_time"),
        "end_time": first(data, "endTime", "end_time"),
        **_status(failed and (word(data, "statusMessage", "status_message") or "failed")),
        "attributes": {
            "langfuse.observation.type": data.get("type"),
            "langfuse.observation.input": as_text(data.get("input")) or None,
            "langfuse.observation.output": as_text(data.get("output")) or None,
            "llm.model_name": data.get("model"),
            "langfuse.observation.usage_details": first(
                data, "usageDetails", "usage_details", "usage"
            ),
        },
    }


def _pairs(tags: Any) -> Fields:
    return {word(tag, "key"): tag.get("value") for tag in map(fields, items(tags))}


def _microseconds(start: Any, duration: Any) -> Fields:
    began, lasted = (int(amount(value) or 0) * 1000 for value in (start, duration))
    return {"start_time": began, "end_time": began + lasted}


def _status(error: Any) -> Fields:
    return {"status": {"code": "ERROR", "message": str(error)} if error else {}}


def _in_utc(time: Any) -> Any:
    """LangSmith writes UTC without its zone."""
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    except ValueError:
        return time
    return (
        moment.replace(tzinfo=UTC) if isinstance(moment, datetime) and not moment.tzinfo else moment
    )
