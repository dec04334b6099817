"""A few rows of regression_power.py again, through real pytest runs of a simulated agent.

python benchmarks/regression_pytest.py [--runs 30]
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import pytest

SUITE = """
import json, random
import pytest
from pytest_agentgate import rules

SEED, CHANCES = json.load(open("agent.json"))

@pytest.fixture(scope="session")
def agent():
    draws = [random.Random(f"{SEED} {n}") for n in range(len(CHANCES))]
    return lambda n: "good" if draws[n].random() < CHANCES[n] else "bad"

@pytest.mark.dataset([{"id": f"c{n}", "input": n} for n in range(len(CHANCES))])
@pytest.mark.soft_gate(rules.contains("good"))
def test_it(): ...
"""
# The row's name, the baseline's trials, the chances before and after, and its share of the runs.
ROWS = [
    ("7 cases at 0.88, unchanged", 3, [0.88] * 7, [0.88] * 7, 1),
    ("3 of 200 break", 5, [0.9] * 200, [0.0] * 3 + [0.9] * 197, 1 / 6),
    ("10 points over 200 cases", 3, [0.88] * 200, [0.78] * 200, 1 / 6),
]


def gate(seed, chances, *options):
    Path("agent.json").write_text(json.dumps([seed, chances]))
    sys.modules.pop("test_gate", None)
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(["--agent-gate", "--gate-out=out", "--tb=no", "-q", *options])
    return json.loads(Path("out/run.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("pytest.ini").write_text("[pytest]\n")
        Path("test_gate.py").write_text(SUITE)
        for name, trials, before, after, share in ROWS:
            found = []
            for seed in range(max(1, round(runs * share))):
                Path("base.json").unlink(missing_ok=True)
                saving = [f"--gate-repeat={trials}", "--gate-save-baseline=base.json"]
                gate(f"before {seed}", before, *saving)
                found.append(gate(f"after {seed}", after, "--gate-baseline=base.json"))
            stopped = sum(run["decision"] != "pass" for run in found)
            named = sum(len(run["regression"]["confirmed"]) for run in found)
            print(f"{name}: stopped {stopped} of {len(found)}, {named} cases named", flush=True)


if __name__ == "__main__":
    main()
