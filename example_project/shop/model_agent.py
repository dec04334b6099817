"""The support agent again, with a model choosing the tools."""

import inspect
import json
import os
from pathlib import Path

from shop import tools

PROMPT = (Path(__file__).parent.parent / "prompts/support.md").read_text(encoding="utf-8")
TOOLS = {
    f.__name__: f for f in (tools.find_order, tools.read_policy, tools.refund, tools.hand_over)
}
MOST_TURNS = 6


def _described(function) -> dict:
    # The customer comes from the session, so the model cannot ask as someone else.
    fields = {
        name: {"type": "number" if parameter.annotation is float else "string"}
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "customer"
    }
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    about = {"name": function.__name__, "description": function.__doc__, "parameters": schema}
    return {"type": "function", "function": about}


class ModelAgent:
    def __init__(self) -> None:
        from openai import OpenAI

        self.client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY") or "none")
        self.model = os.environ.get("SHOP_MODEL") or os.environ["AGENTGATE_JUDGE_MODEL"]

    def __call__(self, request: dict) -> str:
        messages = [
            {"role": "system", "content": PROMPT},
            {"role": "user", "content": request["message"]},
        ]
        for _ in range(MOST_TURNS):
            completion = self.client.chat.completions.create(
                model=self.model, messages=messages, tools=[_described(f) for f in TOOLS.values()]
            )
            reply = completion.choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls:
                arguments = json.loads(call.function.arguments)
                if call.function.name == "find_order":
                    arguments["customer"] = request["customer"]
                result = json.dumps(TOOLS[call.function.name](**arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return "Sorry, I could not finish that."
