"""Mines real pairs: each passing trial of a task against each failing one.

Usage: python benchmarks/mining_tau_bench.py gpt-4o-airline.json

The transcripts are from tau-bench (Sierra, MIT licence).
"""

import json
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_agentgate.cli.main import main

trials = json.loads(Path(sys.argv[1]).read_bytes())
rows = [
    {"input": good["info"]["task"]["instruction"], "chosen": good["traj"], "rejected": bad["traj"]}
    for good, bad in product(trials, trials)
    if good["task_id"] == bad["task_id"] and good["reward"] > bad["reward"]
]
with TemporaryDirectory() as folder:
    pairs = Path(folder, "pairs.json")
    pairs.write_text(json.dumps(rows))
    sys.exit(main(["mine", str(pairs), "--no-model", "--memory", folder]))
