"""Agents on real SDKs that return only a string, and import nothing of the gate.

Each function takes the address of a `FakeModel` and whether to stream, and returns the agent.
"""

import asyncio
import json
from urllib.request import ProxyHandler, build_opener

SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
FUNCTION = {"name": "look", "description": "Look a key up.", "parameters": SCHEMA}
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}]
KEY = "sk-agent-0123456789abcdefghij"


def look(key: str) -> str:
    """Look a key up."""
    return f"found {key}"


def heard(url, question, piece):
    """A model that holds its stream back goes on only once its first word has arrived."""
    if piece == "done ":
        build_opener(ProxyHandler({})).open(f"{url}/next/{question}").close()
    return piece or ""


def asking(question):
    return [{"role": "user", "content": question}]


def after_call(question, arguments):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "c1", "content": look(**json.loads(arguments))}
    return [*asking(question), {"role": "assistant", "tool_calls": [call]}, result]


def _on_chat(create, url, stream):
    def answer(question):
        options = {"tools": CHAT_TOOLS}
        if not stream:
            (call,) = create(messages=asking(question), **options).choices[0].message.tool_calls
            messages = after_call(question, call.function.arguments)
            return create(messages=messages, **options).choices[0].message.content

        def deltas(messages):
            chunks = create(messages=messages, stream=True, **options)
            return (choice.delta for chunk in chunks for choice in chunk.choices)

        calls = [call for delta in deltas(asking(question)) for call in delta.tool_calls or ()]
        messages = after_call(question, "".join(call.function.arguments for call in calls))
        return "".join(heard(url, question, delta.content) for delta in deltas(messages))

    return answer


def openai_chat(url, stream):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)
    return _on_chat(lambda **given: client.chat.completions.create(model="m", **given), url, stream)


def openai_responses(url, stream):
    """The server keeps the conversation, so the second request holds only the result."""
    import openai

    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY)

    async def create(question, **given):
        given |= {"model": "m", "tools": [{"type": "function", **FUNCTION}]}
        if not stream:
            return await client.responses.create(**given)
        async for event in await client.responses.create(stream=True, **given):
            await asyncio.to_thread(heard, url, question, getattr(event, "delta", None))
            if event.type == "response.completed":
                return event.response
        return None

    async def answer(question):
        first = await create(question, input=question)
        (call,) = first.output
        result = {"call_id": call.call_id, "output": look(**json.loads(call.arguments))}
        results = [{"type": "function_call_output", **result}]
        return (await create(question, input=results, previous_response_id=first.id)).output_text

    return answer


def anthropic(url, stream):
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key=KEY)
    options = {"model": "m", "max_tokens": 99, "tools": [{"name": "look", "input_schema": SCHEMA}]}

    def create(question, messages):
        if not stream:
            return client.messages.create(messages=messages, **options)
        with client.messages.stream(messages=messages, **options) as events:
            for piece in events.text_stream:
                heard(url, question, piece)
            return events.get_final_message()

    def answer(question):
        (call,) = create(question, asking(question)).content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": look(**call.input)}
        more = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        return create(question, asking(question) + more).content[0].text

    return answer


def boto3(url, stream):
    import boto3
    from botocore.config import Config

    client = boto3.Session("dummy", "dummy", region_name="us-east-1").client(
        "bedrock-runtime", endpoint_url=url, config=Config(max_pool_connections=64, proxies={})
    )
    tools = {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": SCHEMA}}}]}

    def create(question, messages):
        options = {"modelId": "vendor.m-v1:0", "messages": messages, "toolConfig": tools}
        if not stream:
            (block,) = client.converse(**options)["output"]["message"]["content"]
            return block.get("text") or json.dumps(block["toolUse"]["input"])
        events = client.converse_stream(**options)["stream"]
        deltas = (e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e)
        return "".join(heard(url, question, d.get("text") or d["toolUse"]["input"]) for d in deltas)

    def answer(question):
        messages = [{"role": "user", "content": [{"text": question}]}]
        args = json.loads(create(question, messages))
        call = {"toolUse": {"toolUseId": "c1", "name": "look", "input": args}}
        result = {"toolResult": {"toolUseId": "c1", "content": [{"text": look(**args)}]}}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
        return create(question, messages)

    return answer


def _gemini_request(url, stream, question, args=None):
    contents = [{"role": "user", "parts": [{"text": question}]}]
    if args:
        result = {"name": "look", "response": {"result": look(**args)}}
        contents.append(
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": args}}]}
        )
        contents.append({"role": "user", "parts": [{"functionResponse": result}]})
    action = "streamGenerateContent?alt=sse&" if stream else "generateContent?"
    body = {"contents": contents, "tools": [{"functionDeclarations": [FUNCTION]}]}
    return {"url": f"{url}/v1beta/models/m:{action}key={KEY}", "json": body}


def _gemini_part(line):
    return json.loads(line.removeprefix("data:"))["candidates"][0]["content"]["parts"][0]


def _on_gemini(lines, url, stream):
    def answer(question):
        def parts(*args):
            found = lines(_gemini_request(url, stream, question, *args))
            return (_gemini_part(line) for line in found if line)

        (part,) = parts()
        return "".join(heard(url, question, p["text"]) for p in parts(part["functionCall"]["args"]))

    return answer


def requests(url, stream):
    import requests

    def lines(request):
        with requests.post(**request, stream=stream) as response:
            yield from map(bytes.decode, response.iter_lines(chunk_size=None))

    return _on_gemini(lines, url, stream)


def httpx(url, stream):
    import httpx

    client = httpx.Client()

    def lines(request):
        response = client.send(client.build_request("POST", **request), stream=stream)
        return response.iter_lines()

    return _on_gemini(lines, url, stream)


def aiohttp(url, stream):
    import aiohttp

    async def parts(session, question, *args):
        async with session.post(**_gemini_request(url, stream, question, *args)) as response:
            if not stream:
                yield _gemini_part(json.dumps(await response.json()))
            async for line in response.content:
                if line.strip():
                    yield _gemini_part(line.decode())

    async def answer(question):
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            (part,) = [part async for part in parts(session, question)]
            more = parts(session, question, part["functionCall"]["args"])
            return "".join(
                [await asyncio.to_thread(heard, url, question, p["text"]) async for p in more]
            )

    return answer


def langgraph(url, stream):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key=KEY).bind_tools([look])
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([look]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", tools_condition).compile()

    def answer(question):
        state = {"messages": asking(question)}
        if not stream:
            return graph.invoke(state)["messages"][-1].content
        pieces = graph.stream(state, stream_mode="messages")
        said = (piece for piece, about in pieces if about["langgraph_node"] == "model")
        return "".join(heard(url, question, piece.content) for piece in said)

    return answer


def pydantic_ai(url, stream):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=f"{url}/v1", api_key=KEY)
    agent = Agent(OpenAIChatModel("m", provider=provider), tools=[look])

    async def answer(question):
        if not stream:
            return (await agent.run(question)).output
        async with agent.run_stream(question) as result:
            pieces = result.stream_text(delta=True, debounce_by=None)
            return "".join([await asyncio.to_thread(heard, url, question, p) async for p in pieces])

    return answer


def agents_sdk(url, stream):
    import agents
    import openai

    agents.set_tracing_disabled(True)
    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY)
    model = agents.OpenAIResponsesModel("m", client)
    agent = agents.Agent("helper", model=model, tools=[agents.function_tool(look)])

    async def answer(question):
        if not stream:
            return (await agents.Runner.run(agent, question)).final_output
        result = agents.Runner.run_streamed(agent, question)
        async for event in result.stream_events():
            piece = getattr(getattr(event, "data", None), "delta", None)
            await asyncio.to_thread(heard, url, question, piece)
        return result.final_output

    return answer


def mcp(url, stream):
    """The model asks for the tool and an MCP server runs it, which is one call."""
    import openai
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    server, client = MCPServer("shop"), openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY)
    server.tool()(look)

    async def answer(question):
        async def create(messages):
            reply = await client.chat.completions.create(
                model="m", messages=messages, tools=CHAT_TOOLS
            )
            return reply.choices[0].message

        async with Client(server) as shop:
            (call,) = (await create(asking(question))).tool_calls
            await shop.call_tool("look", json.loads(call.function.arguments))
            return (await create(after_call(question, call.function.arguments))).content

    return answer


def google_genai(url, stream):
    from google import genai

    client = genai.Client(api_key=KEY, http_options={"base_url": url})

    def answer(question):
        chat = client.chats.create(model="m", config={"tools": [look]})
        if not stream:
            return chat.send_message(question).text
        chunks = chat.send_message_stream(question)
        return "".join(heard(url, question, c.text) for c in chunks if not c.function_calls)

    return answer


def litellm(url, stream):
    import litellm

    litellm.telemetry = False
    options = {"model": "openai/m", "api_base": f"{url}/v1", "api_key": KEY}
    return _on_chat(lambda **given: litellm.completion(**options, **given), url, stream)


def litellm_async(url, stream):
    """It sends through httpx, and that through aiohttp."""
    import litellm

    litellm.telemetry = False
    options = {"model": "anthropic/m", "api_base": url, "api_key": KEY, "tools": CHAT_TOOLS}

    async def create(question, messages):
        reply = await litellm.acompletion(messages=messages, stream=stream, **options)
        if stream:
            chunks = []
            async for chunk in reply:
                chunks.append(chunk)
                await asyncio.to_thread(heard, url, question, chunk.choices[0].delta.content)
            reply = litellm.stream_chunk_builder(chunks)
        return reply.choices[0].message

    async def answer(question):
        (call,) = (await create(question, asking(question))).tool_calls
        return (await create(question, after_call(question, call.function.arguments))).content

    return answer
