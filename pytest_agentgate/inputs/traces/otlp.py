"""The body of an OTLP/HTTP request. Protobuf needs the `watch` extra."""

from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.extras import import_extra
from pytest_agentgate.inputs.json_files import parse_json

JSON, PROTOBUF = "application/json", "application/x-protobuf"
MAX_SPANS = 100_000


class TooManySpans(UsageError):
    pass


def otlp_document(body: bytes, content_type: str) -> Any:
    """The export as OTLP JSON, for `flatten`."""
    if not content_type.startswith(PROTOBUF):
        return parse_json(body.decode("utf-8-sig", "replace"), Path("the body"))
    return import_extra("watch", "protobuf").decoded(body)
