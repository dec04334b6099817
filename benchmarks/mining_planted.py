"""Whether mining finds planted rules, and none under shuffled labels. Simulated data.

Usage: python benchmarks/mining_planted.py good|judge|harsh|code [SEEDS [RULES_PER_CALL]]

The first three make every call, to a stand-in model on loopback; `code` is `--no-model`.
The stand-in's verdicts do not depend on RULES_PER_CALL, so 100 only saves time.
"""

import re
import sys
from pathlib import Path

import numpy as np

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.extras.mining.asking import Model
from pytest_agentgate.extras.mining.holdout import try_rubric
from pytest_agentgate.extras.mining.labelled_pairs import load_pairs
from pytest_agentgate.extras.mining.memory import Memory
from pytest_agentgate.extras.mining.mine import Mining
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.report.tables import table

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fake_judge import FakeJudge
from mining.planted import KINDS, StandIn, planted, shuffled

JUDGES = {"good": {"noise": 0.01, "bias": 0.03}, "judge": {}, "harsh": {"noise": 0.1, "bias": 0.25}}


def counted(texts, patterns):
    """How many of the true rules are among `texts`, and how many of these are false."""
    hits = np.array([[bool(re.match(p, text)) for p in patterns] for text in texts], bool)
    hits = hits.reshape(-1, len(patterns))
    return hits.any(axis=0).sum(), (~hits.any(axis=1)).sum()


def figures(mined, patterns):
    true, false = counted([rule.text for rule in mined.stable_rules], patterns)
    greedy_true, greedy_false = counted(mined.greedy.rules, patterns)
    return {
        "share of seeds with no stable rule": not mined.stable_rules,
        "true rules": true,
        "false rules": false,
        "train": mined.train_accuracy,
        "cross-validated": mined.cv_accuracy,
        "held out": mined.holdout_accuracy,
        "greedy: true rules": greedy_true,
        "greedy: false rules": greedy_false,
        "greedy: train": mined.greedy.train_accuracy,
        "greedy: cross-validated": mined.greedy.cv_accuracy,
    }


def with_judge(server, judge, seed, shuffle, options):
    server.script = stand_in = StandIn(seed, **JUDGES[judge])
    server.requests.clear()
    pairs = load_pairs(shuffled(stand_in.rows, seed) if shuffle else stand_in.rows)
    truth = [stand_in.text(number) for number in stand_in.TRUE]
    with Engine(Settings(no_cache=True, judge_model="m", judge_base_url=server.url)) as engine:
        model = Model(engine)
        mining = Mining(pairs, engine, options, Memory())
        mined = mining.run("planted", model)
        found = figures(mined, [*map(re.escape, truth)]) | {"calls": server.calls}
        for name, texts in {"greedy": mined.greedy.rules, "the true rules": truth}.items():
            criteria = [{"id": f"c{n}", "description": text} for n, text in enumerate(texts)]
            tested, _ = try_rubric({"criteria": criteria}, mining.held, engine, model.client)
            found[f"{name}: held out"] = tested.accuracy
    rules = mined.stable_rules + mined.unstable_rules
    return found | {"position consistency": np.mean([r.position_consistency for r in rules])}


def with_code(kind, seed, shuffle):
    rows = planted(kind, seed)
    _, faults, weights, patterns = KINDS[kind]
    with Engine(Settings(no_cache=True)) as engine:
        pairs = load_pairs(shuffled(rows, seed) if shuffle else rows)
        mining = Mining(pairs, engine, Options(), Memory())
        found = figures(mining.run("planted", None), patterns)

    def harm(pair, side):
        return np.dot(weights, faults(pair.input, pair.case[side]))

    right = [harm(pair, "chosen") < harm(pair, "rejected") for pair in mining.held]
    return found | {"the true rules: held out": np.mean(right)}


def main(what, seeds="20", rules_per_call="25"):
    options = Options(samples=12, per_sample=25, rules_per_call=int(rules_per_call))
    server, columns = FakeJudge(), {}
    for kind in KINDS if what == "code" else [what]:
        for shuffle in (False, True):
            columns[kind + ", shuffled" * shuffle] = [
                with_code(kind, seed, shuffle)
                if what == "code"
                else with_judge(server, kind, seed, shuffle, options)
                for seed in range(int(seeds))
            ]
    server.close()
    rows = (
        [name, *(f"{np.mean([run[name] for run in runs]):.3f}" for runs in columns.values())]
        for name in next(iter(columns.values()))[0]
    )
    print(table([f"mean of {seeds} seeds", *columns], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
