"""One run in many formats: asked "Refund A1", the agent calls `refund` and says "Done"."""

import json

ASK, DONE, ARGS = "Refund A1", "Done", {"order": "A1"}
USER = {"role": "user", "content": ASK}
SAID = {"role": "assistant", "content": DONE}
REQUEST = {
    "role": "assistant",
    "tool_calls": [
        {
            "id": "c1",
            "type": "function",
            "function": {"name": "refund", "arguments": json.dumps(ARGS)},
        }
    ],
}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
CHAT = [USER, REQUEST, RESULT, SAID]
NAMED = {"name": "refund", "arguments": ARGS}
USE = {"id": "c1", "name": "refund", "input": ARGS}
ANTHROPIC = [
    USER,
    {"role": "assistant", "content": [{"type": "tool_use", **USE}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]},
    SAID,
]
GEMINI = [
    {"role": "user", "parts": [{"text": ASK}]},
    {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": ARGS}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "refund", "response": "ok"}}]},
    {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": DONE}]},
]
BEDROCK = [
    {"role": "user", "content": [{"text": ASK}]},
    {
        "role": "assistant",
        "content": [{"toolUse": {"toolUseId": "c1", "name": "refund", "input": ARGS}}],
    },
    {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "ok"}]}}]},
    {
        "role": "assistant",
        "content": [{"reasoningContent": {"reasoningText": {"text": "Hm"}}}, {"text": DONE}],
    },
]
RESPONSES = [
    USER,
    {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": json.dumps(ARGS)},
    {"type": "function_call_output", "call_id": "c1", "output": "ok"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]},
]
VERCEL = {"toolCallId": "c1", "toolName": "refund", "input": ARGS}


def completion(message, reason="stop"):
    return {"object": "chat.completion", "choices": [{"message": message, "finish_reason": reason}]}


def interface(part):
    return [
        USER,
        {
            "role": "assistant",
            "parts": [{"type": "step-start"}, part, {"type": "text", "text": DONE}],
        },
    ]


def tagged(text):
    result = {"role": "user", "content": "<tool_response>ok</tool_response>"}
    return [USER, {"role": "assistant", "content": text}, result, SAID]


TRANSCRIPTS = {
    "chat": CHAT,
    "anthropic": ANTHROPIC,
    "gemini": GEMINI,
    "bedrock": BEDROCK,
    "responses": RESPONSES,
    "gemini's automatic calls": {
        "candidates": [{"content": GEMINI[3], "finish_reason": "STOP"}],
        "automatic_function_calling_history": GEMINI[:3],
    },
    "claude agent sdk": [
        {"subtype": "init", "data": {"tools": ["refund"]}},
        {"content": [USE], "model": "m", "parent_tool_use_id": None},
        {"content": [{"tool_use_id": "c1", "content": "ok"}], "parent_tool_use_id": None},
        {"content": [{"thinking": "Hm", "signature": "s"}, {"text": DONE}], "model": "m"},
        {"subtype": "success", "duration_api_ms": 1, "is_error": False, "result": DONE},
    ],
    "claude stream-json": [{"type": m["role"], "message": m} for m in ANTHROPIC],
    "managed agents": [
        {"type": "agent.tool_use", **USE},
        {"type": "agent.tool_result", "tool_use_id": "c1", "content": "ok"},
        {"type": "agent.message", "content": [{"type": "text", "text": DONE}]},
    ],
    "adk": [{"author": "bot", "invocationId": "i", "content": content} for content in GEMINI[1:]],
    "vercel part": interface(
        {
            "type": "tool-refund",
            "toolCallId": "c1",
            "state": "output-available",
            "input": ARGS,
            "output": "ok",
        }
    ),
    "vercel 4": interface(
        {"type": "tool-invocation", "toolInvocation": {**VERCEL, "state": "result", "result": "ok"}}
    ),
    "vercel result": {
        "text": DONE,
        "finishReason": "stop",
        "toolCalls": [],
        "steps": [
            {"toolCalls": [VERCEL], "toolResults": [{**VERCEL, "output": "ok"}]},
            {"text": DONE},
        ],
    },
    "sharegpt": [
        {"from": "human", "value": ASK},
        {"from": "function_call", "value": json.dumps({"name": "refund", "arguments": ARGS})},
        {"from": "observation", "value": "ok"},
        {"from": "gpt", "value": DONE},
    ],
    "hermes": tagged(f"<think>Hm</think><tool_call>{json.dumps(NAMED)}</tool_call>"),
    "qwen": tagged(
        "<tool_call><function=refund><parameter=order>\nA1\n</parameter></function></tool_call>"
    ),
    "react": tagged(f"Thought: Hm\nAction: refund\nAction Input: {json.dumps(ARGS)}"),
    "deepeval": {
        "output": DONE,
        "tools_called": [{"name": "refund", "input_parameters": ARGS, "output": "ok"}],
    },
    "messages beside an output": {"output": DONE, "messages": CHAT},
}


def spans(*attributes):
    """A root span and its children, one after the other."""
    return [
        {
            "trace_id": "a" * 32,
            "span_id": f"{number:016x}",
            "parent_id": "" if number == 1 else f"{1:016x}",
            "name": each.get("name", "step"),
            "start_time": 1_767_268_800 + number,
            "end_time": 1_767_268_800 + (9 if number == 1 else number + 1),
            "attributes": {key: value for key, value in each.items() if key != "name"},
        }
        for number, each in enumerate(attributes, 1)
    ]


def wrapped(kind_key, given_key, returned_key, kinds, encode=json.dumps):
    """For conventions that give every span a kind, an input and an output."""
    steps = [
        ("bot", {"question": ASK}, DONE),
        ("refund", ARGS, "ok"),
        ("model", {"messages": [USER]}, completion(SAID)),
    ]
    return [
        {"name": name, kind_key: kind, given_key: encode(given), returned_key: encode(returned)}
        for kind, (name, given, returned) in zip(kinds, steps, strict=True)
    ]


def chat_span(asked, said):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": json.dumps([said]),
    }


def in_output(value):
    return json.dumps({"output": value} if isinstance(value, str) else value)


AGENT = {"openinference.span.kind": "AGENT", "input.value": ASK, "output.value": DONE}
TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "refund",
    "gen_ai.tool.call.arguments": json.dumps(ARGS),
    "gen_ai.tool.call.result": "ok",
}
GENAI = spans(AGENT, TOOL, chat_span([USER], SAID))
LANGFUSE = [f"langfuse.observation.{key}" for key in ("type", "input", "output")]
MLFLOW = ("mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs")
LANGSMITH = ("langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion")
LANGSMITH_SPANS = wrapped(*LANGSMITH, ("chain", "tool", "llm"), in_output)
RUNS = wrapped(
    "run_type", "inputs", "outputs", ("chain", "tool", "llm"), lambda v: json.loads(in_output(v))
)
TRACES = {
    "genai": GENAI,
    "model spans alone": spans(AGENT, chat_span([USER], REQUEST), chat_span(CHAT[:3], SAID)),
    "langfuse": spans(*wrapped(*LANGFUSE, ("agent", "tool", "generation"))),
    "mlflow": {
        "info": {},
        "data": {"spans": spans(*wrapped(*MLFLOW, ('"AGENT"', '"TOOL"', '"CHAT_MODEL"')))},
    },
    "langsmith": spans(
        LANGSMITH_SPANS[0],
        LANGSMITH_SPANS[1]
        | {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"},
        LANGSMITH_SPANS[2],
    ),
    "vercel": spans(
        {
            "ai.operationId": "ai.generateText",
            "ai.prompt": json.dumps({"prompt": ASK}),
            "ai.response.text": DONE,
        },
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.response.toolCalls": json.dumps([VERCEL]),
        },
        {
            "name": "ai.toolCall",
            "ai.operationId": "ai.toolCall",
            "ai.toolCall.name": "refund",
            "ai.toolCall.args": json.dumps(ARGS),
            "ai.toolCall.result": '"ok"',
        },
    ),
    "any-agent": spans(
        {"gen_ai.operation.name": "invoke_agent"},
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "refund",
            "gen_ai.tool.args": json.dumps(ARGS),
            "gen_ai.output": "ok",
        },
        {"gen_ai.operation.name": "call_llm", "gen_ai.output": DONE},
    ),
    "langfuse's export": {
        "id": "t",
        "input": ASK,
        "output": DONE,
        "observations": wrapped("type", "input", "output", ("AGENT", "TOOL", "GENERATION")),
    },
    "langsmith's export": {**RUNS[0], "id": "r", "child_runs": RUNS[1:]},
    "jaeger": {
        "data": [
            {
                "traceID": "a" * 32,
                "processes": {"p1": {"serviceName": "shop"}},
                "spans": [
                    {
                        "traceID": span["trace_id"],
                        "spanID": span["span_id"],
                        "operationName": span["name"],
                        "references": [{"refType": "CHILD_OF", "spanID": span["parent_id"]}],
                        "startTime": span["start_time"] * 10**6,
                        "duration": (span["end_time"] - span["start_time"]) * 10**6,
                        "tags": [{"key": k, "value": v} for k, v in span["attributes"].items()],
                        "processID": "p1",
                    }
                    for span in GENAI
                ],
            }
        ]
    },
    "zipkin": [
        {
            "traceId": span["trace_id"],
            "id": span["span_id"],
            "parentId": span["parent_id"],
            "timestamp": span["start_time"] * 10**6,
            "duration": 10**6,
            "localEndpoint": {"serviceName": "shop"},
            "tags": span["attributes"],
        }
        for span in GENAI
    ],
}
SHAPES = TRANSCRIPTS | {f"trace: {name}": trace for name, trace in TRACES.items()}
