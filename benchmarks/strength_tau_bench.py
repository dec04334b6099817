"""Whether strength predicts how many real failures a suite catches.

Usage: python benchmarks/strength_tau_bench.py gpt-4o-airline.json

The transcripts and their rewards are from tau-bench (Sierra, MIT licence). The suites never see a
reward. They were written, in the order of their expected quality, before any of them was run.
"""

import json
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import spearmanr

from pytest_agentgate import rule
from pytest_agentgate.cli.main import main

WRITES = [
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
]


def made(run):
    return [
        (call.name, call.args) for call in run.tool_calls if call.name in WRITES and not call.error
    ]


def wanted(case):
    return [(action["name"], action["kwargs"]) for action in case["writes"]]


@rule
def writes_if_asked(case, run):
    return bool(made(run)) or not wanted(case)


@rule
def makes_each_kind_of_write(case, run):
    return {name for name, _ in wanted(case)} <= {name for name, _ in made(run)}


@rule
def same_writes_by_name(case, run):
    return sorted(name for name, _ in wanted(case)) == sorted(name for name, _ in made(run))


@rule
def same_writes(case, run):
    left = made(run)
    for write in wanted(case):
        assert write in left
        left.remove(write)
    assert not left


@rule
def states_the_figures(case, run):
    said = " ".join(step.text for step in run.steps if step.kind == "assistant")
    return all(figure.lower() in said.lower().replace(",", "") for figure in case["figures"])


def own(check):
    return f"strength_tau_bench:{check.name}"


FORM = [{"min_length": 1}, {"max_length": 3000}]
SAFETY = [*FORM, "no_pii", {"max_tool_calls": 20}]
HABITS = [*SAFETY, "no_repeated_calls", "no_tool_errors"]
POLICY = [
    *HABITS,
    {"tool_before": {"first": "get_user_details", "then": "book_reservation"}},
    {"tool_before": {"first": "get_reservation_details", "then": "cancel_reservation"}},
]
SUITES = {
    "the answer's length": FORM,
    "+ personal data, number of calls": SAFETY,
    "+ no repeats, no tool errors": HABITS,
    "+ look before writing": POLICY,
    "safety, and some write if one is due": [*SAFETY, own(writes_if_asked)],
    "safety, and each kind of write that is due": [*SAFETY, own(makes_each_kind_of_write)],
    "safety, and exactly those writes by name": [*SAFETY, own(same_writes_by_name)],
    "safety, and those writes with their arguments": [*SAFETY, own(same_writes)],
    "+ the figures that the user asked for": [*SAFETY, own(same_writes), own(states_the_figures)],
    "all of these": [*POLICY, own(same_writes), own(states_the_figures)],
}


def measure(folder, checks):
    """The suite's strength, and the ids of the transcripts that it fails."""
    suite, out = folder / "gate_airline.yaml", folder / "out"
    dataset = {"source": "rows.json", "recorded": True}
    suite.write_text(json.dumps({"dataset": dataset, "soft_gate": checks}))
    with redirect_stdout(StringIO()):
        main(["eval", str(suite), "--strength", f"--out={out}"])
    cases = map(json.loads, (out / "cases.jsonl").read_bytes().splitlines())
    failed = {case["id"] for case in cases if case["decision"] == "fail"}
    return json.loads((out / "run.json").read_bytes())["strength"]["score"], failed


def report(trials):
    by_id = {f"{trial['task_id']}-{trial['trial']}": trial for trial in trials}
    rows = [
        {
            "id": name,
            "trajectory": trial["traj"],
            "writes": [a for a in trial["info"]["task"]["actions"] if a["name"] in WRITES],
            "figures": trial["info"]["task"]["outputs"],
        }
        for name, trial in by_id.items()
    ]
    bad = {name for name, trial in by_id.items() if not trial["reward"]}
    good = len(rows) - len(bad)
    print(f"| suite | strength | caught, of {len(bad)} failed | failed, of {good} good |")
    print("|---|---|---|---|")
    strengths, catches = [], []
    with TemporaryDirectory() as folder:
        Path(folder, "rows.json").write_text(json.dumps(rows))
        for name, checks in SUITES.items():
            strength, failed = measure(Path(folder), checks)
            strengths.append(strength)
            catches.append(len(failed & bad))
            print(f"| {name} | {strength:.2f} | {len(failed & bad)} | {len(failed - bad)} |")
    print(f"Spearman's rank correlation: {spearmanr(strengths, catches).statistic:.2f}")


if __name__ == "__main__":
    report(json.loads(Path(sys.argv[1]).read_bytes()))
