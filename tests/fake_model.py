"""A scripted model on loopback that speaks five protocols, whole or streamed.

Asked about `case-N`, it calls `look` with that key. Given the result, it says `done case-N`.
"""

import json
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

READ, WRITTEN = 30, 7
_RESULTS = ('"tool_call_id"', "function_call_output", "tool_result", "Response", "toolResult")


class FakeModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # Statuses to answer with before the script goes on.
        self.faults = []
        self.answer = "done {key}"
        self.finish_reason = "stop"
        # If set, first requests wait here, so that all their trials are under way together.
        self.barrier = None
        # If set, a stream of text stops after its first word until the client asks for `/next`.
        self.holds = False
        self.released = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up once they have read enough."""

    def release(self, key):
        return self.released.setdefault(key, threading.Event())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.server.release(self.path.rpartition("/")[2]).set()
        self.send(200, {})

    def do_POST(self):
        model, text = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        body = json.loads(text)
        if model.faults:
            self.send(model.faults.pop(0), {"error": {"message": "busy"}})
            return
        model.requests.append(body)
        key = ["no case", *re.findall(r"case-\d+", text)][-1]
        said = model.answer.format(key=key, count=len(model.requests))
        if body.keys() & {"tools", "toolConfig"} and not any(mark in text for mark in _RESULTS):
            said = None
            if model.barrier:
                model.barrier.wait(60)
        protocol = next(made for mark, made in PROTOCOLS.items() if mark in self.path)
        whole, events = protocol(key, said, model.finish_reason)
        if not (body.get("stream") or "stream" in self.path):
            self.send(200, whole)
            return
        is_aws = protocol is bedrock
        self.send_response(200)
        kind = "application/vnd.amazon.eventstream" if is_aws else "text/event-stream"
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            data = frame(event) if is_aws else sse(event)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if model.holds and b'"done "' in data and not model.release(key).wait(20):
                raise TimeoutError
        self.wfile.write(b"0\r\n\r\n")

    def send(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)


def sse(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def frame(event):
    ((name, data),) = event.items()
    headers = b"".join(
        bytes([len(key)]) + key + b"\x07" + struct.pack(">H", len(value)) + value
        for key, value in [(b":event-type", name.encode()), (b":message-type", b"event")]
    )
    payload = json.dumps(data).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def words(text):
    return re.findall(r"\S+\s*", text)


def arguments(key):
    return words(json.dumps({"key": key}))


def chat(key, said, finish_reason):
    usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    head = {"id": "r", "created": 0, "model": "m-1"}
    message = {"role": "assistant", "content": said}
    if said:
        deltas = [{"content": word} for word in words(said)]
    else:
        finish_reason, call = "tool_calls", {"id": "c1", "type": "function"}
        function = {"name": "look", "arguments": "".join(arguments(key))}
        message["tool_calls"] = [call | {"function": function}]
        pieces = [call | {"function": {"name": "look", "arguments": ""}}]
        pieces += [{"function": {"arguments": piece}} for piece in arguments(key)]
        deltas = [{"tool_calls": [{"index": 0, **piece}]} for piece in pieces]
    choices = [{"delta": {"role": "assistant", **delta}} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": finish_reason})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, **choice}]} for choice in choices]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*events, chunk | {"choices": [], "usage": usage}, "[DONE]"]


def responses(key, said, _):
    usage = {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    place = {"output_index": 0, "item_id": "i1", "content_index": 0}
    if said:
        part = {"type": "output_text", "text": said, "annotations": []}
        item = {"type": "message", "id": "i1", "role": "assistant", "content": [part]}
        empty, kind, pieces = {"content": []}, "output_text", words(said)
    else:
        item = {"type": "function_call", "id": "i1", "call_id": "c1", "name": "look"}
        item["arguments"] = "".join(arguments(key))
        empty, kind, pieces = {"arguments": ""}, "function_call_arguments", arguments(key)
    item["status"] = "completed"
    head = {"id": "r", "object": "response", "created_at": 0, "model": "m-1", "tools": []}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "item": item | empty, **place},
        *({"type": f"response.{kind}.delta", "delta": piece, **place} for piece in pieces),
        {"type": "response.output_item.done", "item": item, **place},
        {"type": "response.completed", "response": whole},
    ]


def anthropic(key, said, _):
    if said:
        block, empty = {"type": "text", "text": said}, {"text": ""}
        deltas = [{"type": "text_delta", "text": word} for word in words(said)]
    else:
        block = {"type": "tool_use", "id": "c1", "name": "look", "input": {"key": key}}
        empty = {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments(key)]
    head = {"id": "r", "type": "message", "role": "assistant", "model": "m-1"}
    ending = {"stop_reason": "end_turn" if said else "tool_use"}
    usage = {"input_tokens": READ - 10, "cache_read_input_tokens": 10, "output_tokens": 1}
    return head | ending | {"content": [block], "usage": usage | {"output_tokens": WRITTEN}}, [
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": WRITTEN}},
        {"type": "message_stop"},
    ]


def gemini(key, said, _):
    def reply(part, **more):
        content = {"role": "model", "parts": [part]}
        return {"candidates": [{"content": content, **more}], "modelVersion": "m-1"}

    call = {"functionCall": {"name": "look", "args": {"key": key}}}
    *parts, last = [{"text": word} for word in words(said)] if said else [call]
    usage = {"usageMetadata": {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN}}
    whole = reply({"text": said} if said else call, finishReason="STOP") | usage
    return whole, [*map(reply, parts), reply(last, finishReason="STOP") | usage]


def bedrock(key, said, _):
    call, index = {"toolUseId": "c1", "name": "look"}, {"contentBlockIndex": 0}
    if said:
        block, opening = {"text": said}, []
        deltas = [{"text": word} for word in words(said)]
    else:
        block = {"toolUse": call | {"input": {"key": key}}}
        opening = [{"contentBlockStart": index | {"start": {"toolUse": call}}}]
        deltas = [{"toolUse": {"input": piece}} for piece in arguments(key)]
    ending = {"stopReason": "end_turn" if said else "tool_use"}
    usage = {"usage": {"inputTokens": READ, "outputTokens": WRITTEN, "totalTokens": READ + WRITTEN}}
    return {"output": {"message": {"role": "assistant", "content": [block]}}} | ending | usage, [
        {"messageStart": {"role": "assistant"}},
        *opening,
        *({"contentBlockDelta": index | {"delta": delta}} for delta in deltas),
        {"contentBlockStop": index},
        {"messageStop": ending},
        {"metadata": usage},
    ]


PROTOCOLS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/messages": anthropic,
    "enerateContent": gemini,
    "/converse": bedrock,
}
