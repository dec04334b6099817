"""Tool calls and retrieved documents, made the same way from every format."""

from typing import Any

from pytest_agentgate.common.jsonio import as_text, plain, structured
from pytest_agentgate.inputs.transcripts.failures import failure_in
from pytest_agentgate.inputs.transcripts.media import readable
from pytest_agentgate.inputs.transcripts.shapes import fields, first, word
from pytest_agentgate.model.run import Step, ToolCall

UNNAMED_TOOL = "(unnamed)"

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
    call.result, call.executed = readable(result), True
    if error is True:
        call.error = as_text(call.result) or "failed"
    else:
        call.error = as_text(error) if error else failure_in(call.result)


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
