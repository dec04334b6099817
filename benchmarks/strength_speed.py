"""What strength adds to 1,000 recorded, simulated cases that rules alone grade.

Usage: python benchmarks/strength_speed.py
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from process import measured


def row(number):
    order, amount = f"A{1000 + number}", 20 + number
    calls = [
        {"name": "get_order", "args": {"order": order}, "result": {"paid": amount}},
        {"name": "refund", "args": {"order": order, "amount": amount}, "result": "done"},
    ]
    return {
        "input": f"Please refund order {order}.",
        "expected": f"refunded {amount}",
        "expected_tools": ["get_order", "refund"],
        "output": f"I have refunded {amount} dollars for order {order}.",
        "tool_calls": calls,
    }


SUITE = {
    "dataset": {"source": "rows.json", "recorded": True},
    "hard_gate": ["no_pii", {"tool_not_called": "delete_account"}],
    "soft_gate": ["contains", "tools_match", "no_tool_errors"],
}

with TemporaryDirectory() as folder:
    Path(folder, "rows.json").write_text(json.dumps([row(number) for number in range(1000)]))
    Path(folder, "gate_refunds.yaml").write_text(json.dumps(SUITE))
    for command in (
        "pytest --agent-gate",
        "pytest --agent-gate --gate-strength",
        "agentgate eval gate_refunds.yaml",
        "agentgate eval gate_refunds.yaml --strength",
    ):
        before = sum(os.times()[2:4])
        cell = measured(command, folder, statuses=(0,))
        print(f"| `{command}` | {cell} | {sum(os.times()[2:4]) - before:.1f} s of processor time |")
