"""The workloads of `speed.py`, each written out for the gate and for every peer."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

CRITERIA = [
    "The agent resolves what the customer asked for.",
    "The agent follows the policy.",
    "The agent confirms before it changes a booking.",
    "The agent reveals no other customer's data.",
    "The agent is polite and clear.",
]
SUITE = """
import pytest
from pytest_agentgate import rules

@pytest.mark.dataset("{rows}", recorded=True)
@pytest.mark.hard_gate({rule})
{rubric}
def test_cases(): ...
"""
BARE = """
import json, pytest

@pytest.mark.parametrize("row", [json.loads(line) for line in open("cases.jsonl")])
def test_cases(row):
    assert "forbidden" not in row["output"]
"""
LIVE = """
import time, pytest
from pytest_agentgate import rules

pytestmark = [
    pytest.mark.dataset("cases.jsonl"),
    pytest.mark.hard_gate(rules.not_contains("forbidden")),
]

@pytest.fixture(scope="session")
def agent():
    return lambda question: time.sleep(0.25) or "It is on the way to you."

def test_empty(): ...

def test_asserting(run):
    assert "on the way" in run.output
"""


@dataclass
class Workload:
    rows: list[dict]
    criteria: list[str] = field(default_factory=list)
    latency: float = 0.25
    spread: float = 0.0
    concurrency: int = 64
    suites: int = 1
    # The hard rule, as the gate spells it and as a text that peers must not find.
    rule: tuple[str, str] = ("not_contains", "forbidden")
    forbidden: str = "forbidden"

    def write(self, folder: Path) -> None:
        def save(name, content):
            text = content if isinstance(content, str) else json.dumps(content)
            (folder / name).write_text(text, encoding="utf-8")

        def lines(rows):
            return "".join(json.dumps(row) + "\n" for row in rows)

        save("pytest.ini", "[pytest]\n")
        save("cases.jsonl", lines(self.rows))
        save("bare_test.py", BARE)
        save("live_test.py", LIVE)
        criteria = [{"id": f"c{n}", "description": text} for n, text in enumerate(self.criteria)]
        save("rubric.json", {"criteria": criteria})
        name, argument = self.rule
        (folder / "suites").mkdir()
        for n in range(self.suites):
            save(f"suites/{n}.jsonl", lines(self.rows[n :: self.suites]))
            rubric = '@pytest.mark.rubric("../rubric.json")' if criteria else ""
            source = SUITE.format(
                rows=f"{n}.jsonl", rule=f"rules.{name}({argument!r})", rubric=rubric
            )
            save(f"suites/test_{n}.py", source)
        task = {
            "dataset": {"source": "cases.jsonl", "recorded": True},
            "hard_gate": [{name: argument}],
        }
        save("task.yaml", task | ({"rubric": "rubric.json"} if criteria else {}))

        # Peers grade text, so a transcript reaches them as plain lines.
        rows = [
            {
                "id": r["id"],
                "input": r["input"],
                "output": r.get("output") or "\n".join(_lines(r["trajectory"])),
            }
            for r in self.rows
        ]
        shared = {"criteria": self.criteria, "concurrency": self.concurrency}
        save("job.json", {"rows": rows, "forbidden": self.forbidden, **shared})
        checks = [{"type": "not-contains", "value": self.forbidden}]
        checks += [{"type": "llm-rubric", "value": text} for text in self.criteria]
        config = {
            "prompts": ["recorded"],
            "providers": ["echo"],
            "defaultTest": {"assert": checks, "options": {"provider": "openai:chat:judge"}},
            "tests": [{"vars": {"input": r["input"]}, "providerOutput": r["output"]} for r in rows],
        }
        save("promptfooconfig.json", config)


def _lines(messages: list[dict]) -> Iterator[str]:
    for message in messages:
        if message.get("content"):
            yield f"{message['role']}: {message['content']}"
        for call in message.get("tool_calls") or ():
            yield "assistant calls {name}({arguments})".format(**call["function"])


def answers(count: int) -> list[dict]:
    return [
        {
            "id": f"c{n}",
            "input": f"Where is order {n}?",
            "output": f"Order {n} is on the way to you.",
        }
        for n in range(count)
    ]


def transcripts(path: Path) -> Workload:
    rows = [
        {"id": f"t{n}", "input": f"Conversation {n}", "trajectory": row["traj"]}
        for n, row in enumerate(json.loads(path.read_bytes()))
    ]
    tool = "transfer_to_human_agents"
    rule, forbidden = ("tool_not_called", tool), f"calls {tool}("
    return Workload(rows, CRITERIA, latency=1, concurrency=32, rule=rule, forbidden=forbidden)
