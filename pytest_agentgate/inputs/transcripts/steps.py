"""Tool calls and retrieved documents, made the same way from every format."""

import re
from typing import Any

from pytest_agentgate.common.jsonio import as_text, plain, structured
from pytest_agentgate.inputs.transcripts.media import readable
from pytest_agentgate.inputs.transcripts.shapes import fields, first, word
from pytest_agentgate.model.run import Step, ToolCall

UNNAMED_TOOL = "(unnamed)"

_ERROR_TEXT = re.compile(
    r"\s*(Error\b(?!-)|ERROR\b|error:|Traceback \(|\w{1,60}(Error|Exception)[:(]"
    # What the OpenAI Agents SDK tells the model when a tool raises.
    r"|An error occurred while )"
)
_DOCUMENT_FACTS = {
    "source": ("source", "url", "uri", "file_name", "filename", "file_path", "title", "id"),
    "category": ("category", "doc_type"),
    "updated": ("updated", "updated_at", "last_updated", "last_modified", "last_modified_date"),
}


def new_call(name: str, arguments: Any, id: str = "", turn: int | None = None) -> ToolCall:
    call = ToolCall(name or UNNAMED_TOOL, id=id or None, turn=turn)
    args = structured(arguments) if isinstance(arguments, str | dict) else plain(arguments)
    if isinstance(args, dict):
        call.args = args
    # Providers send the empty text for a tool with no parameters.
    elif (text := as_text(arguments)).strip():
        call.invalid_args = text
    return call


def settle(call: ToolCall, result: Any, error: Any = None) -> None:
    """Give a call its result. `error` is the format's own signal: a flag or a message."""
    call.result = readable(result)
    if error is True:
        call.error = as_text(call.result) or "failed"
    else:
        call.error = as_text(error) if error else _error_in(call.result)


def _error_in(result: Any) -> str | None:
    if isinstance(result, str):
        if _ERROR_TEXT.match(result):
            return result
        if "rror" not in result:
            return None
        result = structured(result)
    # Bedrock wraps a tool's text as [{"text": ...}], and Google ADK as {"result": ...}.
    if isinstance(result, list) and len(result) == 1 and fields(result[0]).keys() == {"text"}:
        return _error_in(result[0]["text"])
    if not isinstance(result, dict):
        return None
    if result.keys() == {"result"}:
        return _error_in(result["result"])
    error = result.get("error")
    if error is True or first(result, "isError", "is_error") is True:
        return as_text(readable(result.get("content") or result))
    return as_text(error) if error else None


def document_step(document: Any, agent: str | None = None) -> Step:
    """A retrieved document: its text, or an object with the text and facts about it."""
    data = fields(document)
    if not data:
        return Step("context", as_text(document), agent=agent)
    text_keys = ("content", "text", "page_content")
    meta = {
        key: value
        for key, value in {**fields(structured(data.get("metadata"))), **data}.items()
        if value is not None and key not in (*text_keys, "metadata", "embedding")
    }
    meta = plain(meta)
    for fact, keys in _DOCUMENT_FACTS.items():
        if fact not in meta and (value := word(meta, *keys)):
            meta[fact] = value
    return Step("context", as_text(first(data, *text_keys)), agent=agent, meta=meta or None)
