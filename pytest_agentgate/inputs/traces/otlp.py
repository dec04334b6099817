"""The body of an OTLP/HTTP request. Protobuf needs the `watch` extra."""

from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.json_files import parse_json

JSON, PROTOBUF = "application/json", "application/x-protobuf"
MAX_SPANS = 100_000


class TooManySpans(UsageError):
    pass


def otlp_document(body: bytes, content_type: str) -> Any:
    """The export as OTLP JSON, for `flatten`."""
    if not content_type.startswith(PROTOBUF):
        return parse_json(body.decode("utf-8-sig", "replace"), Path("the body"))
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

    try:
        export = trace_service_pb2.ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise UsageError(str(error)) from None
    scopes = (scope for resource in export.resource_spans for scope in resource.scope_spans)
    # An empty span takes two bytes on the wire, and a hundred times that in memory.
    if sum(len(scope.spans) for scope in scopes) > MAX_SPANS:
        raise TooManySpans(f"the request has over {MAX_SPANS:,} spans; export smaller batches")
    return MessageToDict(export)
