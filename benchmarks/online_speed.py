"""Times eval, watch and promote on simulated traces, as whole processes.

python benchmarks/online_speed.py [COUNT ...]
"""

import json
import sys
import tempfile
from pathlib import Path

from process import measured

COMMANDS = [
    "eval gate_a.yaml rows.jsonl",
    "eval gate_a.yaml otlp.jsonl",
    "watch gate_a.yaml otlp.jsonl --once",
    "promote",
]
SUITE = "rules: {tool_not_called: delete_account}"


def span(trace: int, number: int, **attributes: str) -> dict:
    start = 1_800_000_000 * 10**9 + trace * 10**6
    return {
        "traceId": f"{trace + 1:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{1:016x}" if number > 1 else "",
        "name": attributes["operation_name"],
        "startTimeUnixNano": str(start + 100 * number),
        "endTimeUnixNano": str(start + (100 * number + 50 if number > 1 else 1000)),
        "attributes": [
            {"key": f"gen_ai.{key.replace('_', '.')}", "value": {"stringValue": value}}
            for key, value in attributes.items()
        ],
    }


def export(number: int) -> dict:
    """An agent's span, a tool call and a model call. One trace in ten breaks the rule."""
    talk = {
        f"{side}_messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": x}]}])
        for side, role, x in [
            ("input", "user", f"Where is my order {number}? I have waited for a week."),
            ("output", "assistant", f"Order {number} has shipped and will arrive on Tuesday."),
        ]
    }
    tool = "lookup" if number % 10 else "delete_account"
    spans = [
        span(number, 2, operation_name="execute_tool", tool_name=tool, tool_call_result="ok"),
        span(number, 3, operation_name="chat", **talk),
        span(number, 1, operation_name="invoke_agent", **talk),
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def row(number: int) -> dict:
    talk = {"input": f"question {number}", "output": f"answer {number}"}
    return {"id": f"c{number}", **talk, "tool_calls": []}


def main(counts: list[int]) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "gate_a.yaml").write_text(SUITE)
            for stem, make in (("rows", row), ("otlp", export)):
                with (folder / f"{stem}.jsonl").open("w") as file:
                    file.writelines(json.dumps(make(number)) + "\n" for number in range(count))
            for words in COMMANDS:
                print(f"{count:>8,}  {words:<40}", measured(f"agentgate {words}", folder))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [10_000, 100_000])
