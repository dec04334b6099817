"""Short placeholders for images and other binary content."""

from typing import Any

from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, word

_MEDIA = {
    "image": "image",
    "image_url": "image",
    "image-url": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "audio": "audio",
    "audio-url": "audio",
    "input_audio": "audio",
    "output_audio": "audio",
    "video": "video",
    "video_url": "video",
    "video-url": "video",
    **dict.fromkeys(("file", "input_file", "uploaded-file", "document", "document-url"), "file"),
    **dict.fromkeys(("binary", "blob", "uri", "media"), "file"),
}
_MIME_KEYS = ("mime_type", "mimeType", "media_type")
_TEXT_TYPES = ("text", "input_text", "output_text")


def placeholder(part: Fields) -> str | None:
    """`[image]` and the like, if the content part is not text."""
    for key in ("inline_data", "inlineData", "file_data", "fileData"):
        if inner := fields(part.get(key)):
            part = {**inner, "type": "blob"}
            break
    kind = _MEDIA.get(word(part, "type", "part_kind", "kind"))
    if kind is None:
        return None
    family = word(part, "modality", *_MIME_KEYS).partition("/")[0]
    return f"[{family if family in ('image', 'audio', 'video') else kind}]"


def readable(result: Any) -> Any:
    """A tool's result as it was given, but content blocks as their text, and nothing binary."""
    if isinstance(result, list) and result:
        texts = [text for block in result if (text := _block_text(fields(block))) is not None]
        if len(texts) == len(result):
            return "\n".join(texts)
    return _without_media(result)


def _block_text(block: Fields) -> str | None:
    text = block.get("text")
    if isinstance(text, str) and block.get("type") in _TEXT_TYPES:
        # With keys of its own it is the tool's data, which only looks like a block.
        extra = block.keys() - {"type", "text", "id", "annotations", "citations", "cache_control"}
        return None if any(block[key] is not None for key in extra) else text
    return _payload_placeholder(block)


def _payload_placeholder(part: Fields) -> str | None:
    """Stricter than `placeholder`: {"type": "file", "name": "a.txt"} is a tool's own data."""
    holds_bytes = (
        "image_url" in part
        or "file_data" in part
        or "inline_data" in part
        or fields(part.get("source")).get("type") == "base64"
        or (word(part, *_MIME_KEYS) and ("data" in part or "base64" in part))
    )
    return placeholder(part) if holds_bytes else None


def _without_media(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return f"[{len(value)} bytes]"
    if isinstance(value, list | tuple):
        return [_without_media(item) for item in value]
    if mark := _payload_placeholder(fields(value)):
        return mark
    if isinstance(value, dict):
        return {key: _without_media(item) for key, item in value.items()}
    return plain(value)
