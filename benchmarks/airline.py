"""An agent on the plain openai client, and a model that repeats tau-bench's airline transcripts.

TAU_BENCH names the file of transcripts. COPIES repeats them under new names, and CHANGED_TOOL
gives one tool's results a suffix, as a pull request might.

    python airline.py serve PORT SECONDS    the model, on loopback
    python airline.py floor                 every conversation, on an in-memory transport
    python airline.py peer                  every conversation, under pydantic-evals
"""

import json
import os
import sys
from pathlib import Path

import openai

ROWS = json.loads(Path(os.environ["TAU_BENCH"]).read_bytes())
NAMES = [
    f"{copy}-{n}" for copy in range(int(os.environ.get("COPIES", 1))) for n in range(len(ROWS))
]
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in sorted({m["name"] for row in ROWS for m in row["traj"] if m["role"] == "tool"})
]
client = openai.OpenAI(max_retries=0)


def transcript(name):
    return ROWS[int(name.partition("-")[2])]["traj"]


def answer(name):
    messages, said = [], ""
    for message in transcript(name):
        if message["role"] == "assistant":
            create = client.chat.completions.create
            reply = create(model="gpt-4o", messages=messages, tools=TOOLS, user=name)
            message = reply.choices[0].message.model_dump(exclude_none=True)
            said = message.get("content", said)
        elif message["role"] == "tool" and message["name"] == os.environ.get("CHANGED_TOOL"):
            message = message | {"content": f"{message['content']} (changed)"}
        messages.append(message)
    return said


def completion(body):
    request = json.loads(body)
    message = transcript(request["user"])[len(request["messages"])]
    ending = "tool_calls" if message.get("tool_calls") else "stop"
    return {
        "object": "chat.completion",
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {"prompt_tokens": len(body) // 4, "completion_tokens": len(str(message)) // 4},
    }


def serve(port, seconds):
    import asyncio

    from aiohttp import web

    async def complete(request):
        await asyncio.sleep(float(seconds))
        return web.json_response(completion(await request.read()))

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=int(port), backlog=1024, print=None)


def floor():
    import httpx2

    global client
    transport = httpx2.MockTransport(
        lambda sent: httpx2.Response(200, json=completion(sent.content))
    )
    client = openai.OpenAI(http_client=httpx2.Client(transport=transport))
    for name in NAMES:
        answer(name)


def peer():
    from pydantic_evals import Case, Dataset

    dataset = Dataset(name="airline", cases=[Case(name=name, inputs=name) for name in NAMES])
    assert not dataset.evaluate_sync(answer, max_concurrency=32, progress=False).failures


if __name__ == "__main__":
    {"serve": serve, "floor": floor, "peer": peer}[sys.argv[1]](*sys.argv[2:])
