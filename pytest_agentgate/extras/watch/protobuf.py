"""OTLP as protobuf."""

from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.traces.otlp import MAX_SPANS, TooManySpans


def decoded(body: bytes) -> Any:
    try:
        export = trace_service_pb2.ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise UsageError(str(error)) from None
    scopes = (scope for resource in export.resource_spans for scope in resource.scope_spans)
    # An empty span takes two bytes on the wire, and a hundred times that in memory.
    if sum(len(scope.spans) for scope in scopes) > MAX_SPANS:
        raise TooManySpans(f"the request has over {MAX_SPANS:,} spans; export smaller batches")
    return MessageToDict(export)
