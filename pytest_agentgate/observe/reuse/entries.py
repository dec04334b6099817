"""One stored call, and its line in a trial's file.

A request repeats the one before it, so a line names an earlier line of its file as `after`, and
holds only the messages that follow and the options that changed.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_agentgate.inputs.transcripts.shapes import word
from pytest_agentgate.observe.exchange import MISSHAPEN, ModelReply
from pytest_agentgate.observe.reuse.matching import Canonical, Canonicaliser, as_json
from pytest_agentgate.observe.reuse.store import Store

_JSON = "application/json"


@dataclass(slots=True, eq=False)
class Entry:
    id: str
    # When it was stored, in seconds since 1970.
    at: float
    host: str
    request: Canonical
    # How often the trial had had a reply to the same request before.
    repeat: int
    reply: ModelReply
    seconds: float
    # The part of `seconds` during which no other call of the trial was under way.
    waited: float
    is_expired: bool = False
    # Where its request differed from those stored before, if it was the first of its run to do so.
    difference: str | None = None


def read_entries(store: Store, path: Path, canonicaliser: Canonicaliser) -> Iterator[Entry]:
    """A line that is damaged, or that builds on such a line, is left out."""
    read: dict[int, Entry] = {}
    for line in store.lines(path):
        try:
            earlier = read[line["after"]].request if "after" in line else None
            options = {name: p.value for name, p in earlier.options.items()} if earlier else {}
            if "options" in line:
                options = {name: store.unpacked(one) for name, one in line["options"].items()}
            messages = [store.unpacked(one) for one in line["messages"]]
            entry = read[line["n"]] = Entry(
                entry_id(path, line["n"]),
                line["at"],
                line["host"],
                canonicaliser.request(line["path"], options, messages, earlier),
                int(line.get("repeat", 0)),
                _reply(line),
                float(line["seconds"]),
                float(line.get("waited", line["seconds"])),
                store.is_expired(line),
                word(line, "difference") or None,
            )
        except (*MISSHAPEN, zlib.error):
            continue
        yield entry


def entry_id(path: Path, number: int) -> str:
    return f"{path.stem.rpartition('-')[2]}.{number}"


def entry_line(
    store: Store, entry: Entry, facts: dict[str, Any], earlier: tuple[int, Canonical] | None
) -> str:
    request, known = entry.request, 0
    head = facts | {"at": entry.at, "host": entry.host, "path": request.path}
    head["seconds"] = entry.seconds
    if entry.waited != entry.seconds:
        head["waited"] = entry.waited
    if entry.repeat:
        head["repeat"] = entry.repeat
    if entry.difference:
        head["difference"] = entry.difference
    if earlier:
        head["after"], known = earlier[0], len(earlier[1].messages)
    fields = [as_json(head)[1:-1]]
    if not earlier or earlier[1].options != request.options:
        options = (f"{as_json(n)}:{store.packed(p.text)}" for n, p in request.options.items())
        fields.append(f'"options":{{{",".join(options)}}}')
    messages = (store.packed(piece.text) for piece in request.messages[known:])
    fields += [f'"messages":[{",".join(messages)}]', _reply_fields(entry.reply)]
    return f"{{{','.join(fields)}}}"


def _reply_fields(reply: ModelReply) -> str:
    if not reply.is_stream:
        # Not sorted, since an agent may pass on what it got in the order that it got it.
        text = json.dumps(json.loads(reply.body), ensure_ascii=False, separators=(",", ":"))
        return f'"reply":{text.encode(errors="backslashreplace").decode()}'
    # A stream wraps each word in a few hundred bytes that hardly change.
    packed = base64.b64encode(zlib.compress(reply.body)).decode()
    return as_json({"stream": packed, "type": reply.content_type})[1:-1]


def _reply(line: dict[str, Any]) -> ModelReply:
    if "stream" in line:
        return ModelReply(200, line["type"], zlib.decompress(base64.b64decode(line["stream"])))
    return ModelReply(200, _JSON, json.dumps(line["reply"]).encode())
