"""Times each feature at a usual size and at ten times that, on simulated data, with no model.

python benchmarks/features.py [CASES ...]
"""

import csv
import json
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from online_speed import export
from process import apart, measured
from tabulate import tabulate

# A row of plain text gives no view of the tools, so only a trace gets a rule on them.
TEXT_RULES = "rules: [no_pii, {not_contains: forbidden}]\n"
TOOL_RULES = "rules: [no_pii, {tool_not_called: drop_account}]\n"
FILES = ["jsonl", "json", "yaml", "csv", "xlsx"]
TRACES = ["openai", "anthropic", "otlp", "openinference"]
CODE = """
import random
def answer(question):
    return "fine" if random.random() < 0.8 else "sorry"
def shorter(case, first, second):
    return "first" if len(first.text) < len(second.text) else "second"
"""
AGENT = """
dataset: rows.jsonl
agent: code_under_test:answer
rubric: {criteria: [{id: fine, rule: {contains: fine}}]}
"""
PAIRS = "dataset: pairs.jsonl\npairwise: {judge: 'code_under_test:shorter'}\n"
GATE = "pytest -q --tb=no --agent-gate"
SOFT = "gate: {min_pass_rate: 0.5}\n"
COMMANDS = {
    **{f"{name}, pytest": f"{GATE} gate_{name}.yaml" for name in FILES + TRACES},
    **{f"{name}, eval": f"agentgate eval gate_{name}.yaml" for name in FILES + TRACES},
    "pairwise, pytest": f"{GATE} gate_pairs.yaml",
    "pairwise, eval": "agentgate eval gate_pairs.yaml",
    "an agent, baseline saved": f"{GATE} gate_agent.yaml --gate-out a --gate-save-baseline b.json",
    "an agent, against it": f"{GATE} gate_agent.yaml --gate-out c --gate-baseline b.json",
    "the same, eval": "agentgate eval gate_agent.yaml --baseline b.json",
    "an agent, -n 2": f"{GATE} gate_agent.yaml -n 2",
    "shard 1/2": f"{GATE} gate_agent.yaml --gate-shard 1/2 --gate-out s1",
    "shard 2/2": f"{GATE} gate_agent.yaml --gate-shard 2/2 --gate-out s2",
    "merge": "agentgate merge s1 s2",
    "compare": "agentgate compare a c",
    "datasets, with splits": "agentgate datasets rows.jsonl",
    "mine --no-model, a fifth as many pairs": "agentgate mine few.jsonl --no-model",
}


def transcripts(row):
    asked, answer = {"role": "user", "content": row["input"]}, row["output"]
    call = {"id": "1", "function": {"name": "lookup", "arguments": json.dumps({"id": row["id"]})}}
    use = {"type": "tool_use", "id": "1", "name": "lookup", "input": {"id": row["id"]}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": answer}
    middles = {
        "openai": [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": answer},
        ],
        "anthropic": [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result]},
        ],
    }
    end = {"role": "assistant", "content": answer}
    return {k: {"id": row["id"], "trajectory": [asked, *v, end]} for k, v in middles.items()}


def openinference(number, row):
    for place, kind in ((2, "TOOL"), (1, "AGENT")):
        yield {
            "name": "lookup",
            "context": {"trace_id": f"{number + 1:032x}", "span_id": f"{place:016x}"},
            "parent_id": f"{1:016x}" if place > 1 else None,
            "start_time": f"2027-01-01T00:00:0{place}Z",
            "end_time": f"2027-01-01T00:00:0{9 - place}Z",
            "attributes": {
                "openinference.span.kind": kind,
                "input.value": row["input"],
                "output.value": row["output"],
            },
        }


def write(folder, count):
    import openpyxl
    import yaml

    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(3000)]

    def text(length):
        return " ".join(draw.choices(words, k=length))

    def lines(name, rows):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    rows = [{"id": f"c{n}", "input": text(20), "output": text(60)} for n in range(count)]
    lines("rows", (row | {"split": draw.choice(["train", "validation"])} for row in rows))
    lines("jsonl", rows)
    (folder / "json.json").write_text(json.dumps(rows))
    (folder / "yaml.yaml").write_text(yaml.safe_dump(rows))
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    with (folder / "csv.csv").open("w", newline="") as file:
        csv.writer(file).writerows(cells)
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    book.save(folder / "xlsx.xlsx")
    for name in TRACES[:2]:
        lines(name, (transcripts(row)[name] for row in rows))
    lines("otlp", map(export, range(1, count + 1)))
    lines("openinference", (s for n, row in enumerate(rows) for s in openinference(n, row)))
    pairs = [
        {"input": text(20), "chosen": text(draw.randint(20, 50)), "rejected": text(45)}
        for _ in rows
    ]
    lines("pairs", pairs)
    lines("few", pairs[: count // 5])
    for name in FILES + TRACES:
        source = f"{name}.{name if name in FILES else 'jsonl'}"
        dataset = f"dataset: {{source: {source}, recorded: true}}\n"
        rules = TEXT_RULES if name in FILES else TOOL_RULES
        (folder / f"gate_{name}.yaml").write_text(dataset + rules)
    (folder / "gate_agent.yaml").write_text(AGENT + SOFT)
    (folder / "gate_pairs.yaml").write_text(PAIRS + SOFT)
    (folder / "code_under_test.py").write_text(CODE)
    (folder / "pytest.ini").write_text("[pytest]\n")


def main(counts):
    table = [[name] for name in COMMANDS]
    for count in counts:
        with TemporaryDirectory() as folder:
            apart(write, Path(folder), count)
            for row, command in zip(table, COMMANDS.values(), strict=True):
                row.append(measured(command, folder))
    print(tabulate(table, ["", *(f"{count:,} cases" for count in counts)], tablefmt="github"))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [1_000, 10_000])
