"""One tool-using agent in each SDK, and a loopback model that speaks all three APIs.

The model asks for two orders at once, the second of which doesn't exist, and then answers.
"""

import asyncio
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import BaseModel

QUESTION = "Where are orders A1 and 退款2?"
ANSWER = "A1 has shipped; the other is unknown."
CALLS = [("call_1", {"order": "A1"}), ("call_2", {"order": "退款2"})]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


class Status(BaseModel):
    shipped: list[str]


def find_order(order: str) -> str:
    """Look up an order."""
    return "shipped" if order == "A1" else "Error: no such order"


def _chat(request, done):
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    calls = [] if done else [(id, "find_order", args) for id, args in CALLS]
    if done and (name := next((n for n in tools if n in ("final_result", "Status")), None)):
        calls = [("call_3", name, {"shipped": ["A1"]})]
    text = '{"shipped": ["A1"]}' if request.get("response_format") else ANSWER
    message = {"role": "assistant", "content": None if calls else text}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
            for id, name, a in calls
        ]
    reason = "tool_calls" if calls else "stop"
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def _responses(request, done):
    wants_json = request.get("text", {}).get("format", {}).get("type") == "json_schema"
    text = '{"shipped": ["A1"]}' if wants_json else ANSWER
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    calls = [
        {"type": "function_call", "call_id": id, "name": "find_order", "arguments": json.dumps(a)}
        for id, a in CALLS
    ]
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [said | {"content": content}] if done else calls,
        "usage": {
            "input_tokens": 10,
            "output_tokens": 5,
            "total_tokens": 15,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _messages(request, done):
    calls = [{"type": "tool_use", "id": id, "name": "find_order", "input": a} for id, a in CALLS]
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": ANSWER}] if done else calls,
        "stop_reason": "end_turn" if done else "tool_use",
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        api = {"completions": _chat, "responses": _responses, "messages": _messages}
        reply = api[self.path.rpartition("/")[2]](json.loads(text), done="call_1" in text)
        body = json.dumps({"id": f"reply-{len(text)}", "model": "tiny-1", **reply}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def openai_chat(url, question):
    from openai import OpenAI

    messages = [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "find_order", "parameters": SCHEMA}}]
    with OpenAI(base_url=url, api_key="none") as client:
        while True:
            reply = client.chat.completions.create(model="tiny", messages=messages, tools=tools)
            messages.append(reply.choices[0].message)
            if not messages[-1].tool_calls:
                return messages
            for call in reply.choices[0].message.tool_calls:
                result = find_order(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def openai_responses(url, question):
    from openai import OpenAI

    history = [{"role": "user", "content": question}]
    tools = [{"type": "function", "name": "find_order", "parameters": SCHEMA}]
    with OpenAI(base_url=url, api_key="none") as client:
        while True:
            reply = client.responses.create(model="tiny", input=history, tools=tools)
            history += reply.output
            if reply.output_text:
                return history
            for call in reply.output:
                result = {
                    "call_id": call.call_id,
                    "output": find_order(**json.loads(call.arguments)),
                }
                history.append({"type": "function_call_output", **result})


def anthropic_messages(url, question):
    from anthropic import Anthropic

    messages = [{"role": "user", "content": question}]
    settings = {"model": "tiny", "tools": [{"name": "find_order", "input_schema": SCHEMA}]}
    with Anthropic(base_url=url, api_key="none") as client:
        while True:
            reply = client.messages.create(messages=messages, max_tokens=99, **settings)
            messages.append({"role": "assistant", "content": reply.content})
            if reply.stop_reason == "end_turn":
                return messages
            results = [
                {"type": "tool_result", "tool_use_id": use.id, "content": find_order(**use.input)}
                for use in reply.content
            ]
            messages.append({"role": "user", "content": results})


def langgraph(url, question, responses_api=False, **options):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langsmith import tracing_context

    model = ChatOpenAI(base_url=url, api_key="none", model="tiny", use_responses_api=responses_api)
    model = model.bind_tools([find_order])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([find_order]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    with tracing_context(enabled=False):
        return graph.compile().invoke({"messages": [("user", question)]}, **options)


def pydantic_ai(url, question, output_type=str, tool=find_order, spans=None):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("tiny", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, name="support", tools=[tool], output_type=output_type)
    agent.instrument = spans or False
    return asyncio.run(agent.run(question))


def openai_agents(url, question, output_type=None, tool=find_order):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    async def run():
        async with AsyncOpenAI(base_url=url, api_key="none") as client:
            model = OpenAIResponsesModel("tiny", client)
            agent = Agent(
                "support", model=model, tools=[function_tool(tool)], output_type=output_type
            )
            return await Runner.run(agent, question)

    set_tracing_disabled(True)
    return asyncio.run(run())


AGENTS = [openai_chat, openai_responses, anthropic_messages, langgraph, pydantic_ai, openai_agents]
