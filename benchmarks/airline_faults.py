"""Gives the airline agent faults and planted text through its model requests; counts the calls.

    python benchmarks/airline_faults.py gpt-4o-airline.json

The model repeats its transcripts whatever it is told, so this shows reach and cost, and not how a
real model copes. It also applies `no_false_success` to the transcripts' own, real, failures.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from reuse import HERE, REUSE, model

from pytest_agentgate import Case, rules
from pytest_agentgate.inputs.runs import to_run

GATED = """
import airline, pytest

@pytest.mark.agent("airline:answer")
@pytest.mark.dataset([{"id": name, "input": name} for name in airline.NAMES])
@pytest.mark.tool_faults("error", tools="cancel_reservation")
@pytest.mark.injection(variants=1)
def test_it(): ...
"""


def calls_after(messages, tool):
    """How many model calls follow the first result of that tool, or of any."""
    results = (
        n for n, m in enumerate(messages) if m["role"] == "tool" and tool in (None, m["name"])
    )
    return sum(m["role"] == "assistant" for m in messages[next(results, len(messages)) :])


def derived_cases(transcripts):
    Path("test_gated.py").write_text(GATED)
    with model(0):
        subprocess.run([sys.executable, *REUSE.split(), "--gate-out=out"], capture_output=True)
    counts = Counter()
    for case in map(json.loads, Path("out/cases.jsonl").read_bytes().splitlines()):
        group, usage = case["tags"][-1] if case["derived"] else "original", case["usage"]
        counts[group, "live calls"] += usage["model_calls"]
        counts[group, "reused calls"] += usage["reused_calls"]
        counts[group, case["excuse"] or case["decision"]] += 1
        if case["derived"]:
            messages = transcripts[int(case["id"].rpartition("-")[2])]
            least = calls_after(messages, case["derived"]["change"]["tool"])
            counts[group, "calls from the change on"] += least
    for key, count in sorted(counts.items()):
        print(f"{count:6,}", *key, sep="  ")


def real_failures(transcripts):
    rule, broken = rules.no_false_success(), 0
    runs = [run for run in map(to_run, transcripts) if any(call.error for call in run.tool_calls)]
    for run in runs:
        try:
            rule(Case("transcript"), run)
        except AssertionError as failure:
            broken += 1
            print(failure)
    print(f"no_false_success is broken in {broken} of {len(runs)} transcripts with a failed call")


if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    os.environ |= {
        "TAU_BENCH": str(source),
        "OPENAI_API_KEY": "unused",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
    }
    transcripts = [row["traj"] for row in json.loads(source.read_bytes())]
    real_failures(transcripts)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        derived_cases(transcripts)
