"""An OpenAI-compatible endpoint that waits, agrees, and counts. It judges nothing.

POST /set {"latency", "spread"} sets the wait and zeroes the counts; GET /counts reads them.
"""

import asyncio
import json
import math
import random
import re
import sys

from aiohttp import web

# The start of the agent's answer is quoted, so that the evidence checks out.
ANSWER = re.compile(r" output>\s+(.{1,80})")
ZERO = {"calls": 0, "characters": 0, "waited": 0.0, "now": 0, "peak": 0}
state = {"latency": 0.25, "spread": 0.0, **ZERO}


def best(schema, quote="fine", name=""):
    """The most favourable value that a JSON Schema allows."""
    if "enum" in schema:
        return schema["enum"][-1 if schema.get("type") == "integer" else 0]
    match schema.get("type"):
        case "object":
            return {key: best(part, quote, key) for key, part in schema["properties"].items()}
        case "array":
            return [best(schema["items"], quote, name)]
        case "boolean":
            return True
        case "number" | "integer":
            return 1
    return quote if name == "quotes" else "fine"


def reply(body):
    if tools := body.get("tools"):
        function = tools[0]["function"]
        call = {"name": function["name"], "arguments": json.dumps(best(function["parameters"]))}
        return {"tool_calls": [{"id": "1", "type": "function", "function": call}]}
    if schema := body.get("response_format", {}).get("json_schema"):
        answer = ANSWER.search(text_of(body["messages"][-1]["content"]))
        return {"content": json.dumps(best(schema["schema"], answer[1] if answer else "fine"))}
    return {"content": '{"reason": "GRADE: C", "score": 1, "pass": true}'}


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


async def complete(request):
    body = await request.json()
    characters = sum(len(text_of(message["content"])) for message in body["messages"])
    # Log-normal, with the mean that was asked for.
    spread = state["spread"]
    wait = state["latency"] * math.exp(random.gauss(-(spread**2) / 2, spread))
    state["calls"] += 1
    state["characters"] += characters
    state["waited"] += wait
    state["now"] += 1
    state["peak"] = max(state["peak"], state["now"])
    await asyncio.sleep(wait)
    state["now"] -= 1
    message = {"role": "assistant", "content": None, **reply(body)}
    tokens = characters // 4
    return web.json_response(
        {
            "id": "loopback",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1},
        }
    )


async def configure(request):
    random.seed(0)
    state.update(await request.json(), **ZERO)
    return web.json_response(state)


async def counts(request):
    return web.json_response(state)


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/v1/chat/completions", complete)
    app.router.add_post("/set", configure)
    app.router.add_get("/counts", counts)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024, access_log=None)
