"""`agentgate mine --no-model`."""

import json
import re
from itertools import product

import pytest
import yaml
from mining.planted import KINDS, planted, preferred, shuffled

from pytest_agentgate.common.locking import FolderLock
from pytest_agentgate.extras.mining.labelled_pairs import load_pairs, split


def texts(mined):
    return [rule["text"] for rule in mined["stable_rules"]]


def switches(seed, true, pairs=60):
    """The side that has the switch `true` on is always the chosen one."""

    def draw(rng, asked):
        return {name: rng.random() < 0.5 for name in ("a", "b")}

    rows = preferred(draw, lambda _, side: [not side[true]], [1], seed, pairs, wrong=0)
    return [{**row, "input": f"task {seed} {number}"} for number, row in enumerate(rows)]


@pytest.mark.parametrize("kind", KINDS)
def test_planted_rules_are_found_and_no_others(agentgate, kind):
    mined = agentgate.mine(planted(kind, seed=1, pairs=250), "--no-model", "--folds=2")
    patterns = KINDS[kind][3]
    assert all(any(re.match(p, text) for text in texts(mined)) for p in patterns), texts(mined)
    assert all(any(re.match(p, text) for p in patterns) for text in texts(mined)), texts(mined)
    assert mined["holdout_accuracy"] > 0.8
    for rule in mined["stable_rules"]:
        assert rule["frequency"] >= max(0.5, rule["exact_frequency"])
        assert rule["rejected_violation_rate"] > rule["chosen_violation_rate"]


def test_shuffled_labels_give_nothing_where_greedy_claims_much(agentgate, project):
    mined = agentgate.mine(shuffled(planted("fields", 2), 2), "--no-model", "--out=r.yaml")
    assert mined["stable_rules"] == []
    assert mined["cv_accuracy"] == pytest.approx(0.5, abs=0.05)
    assert mined["greedy"]["train_accuracy"] > 0.7 > 0.6 > mined["greedy"]["cv_accuracy"]
    assert not (project.path / "r.yaml").exists()
    printed = agentgate("mine", "pairs.jsonl", "--no-model", "--resamples=20", "--check", status=1)
    assert "No rule is stable" in printed.out


def test_copies_of_a_pair_are_no_more_evidence(agentgate):
    rows = planted("trajectories", 3, pairs=30)
    copies = [{**row, "id": f"{n}-{k}"} for (n, row), k in product(enumerate(rows), range(6))]
    once = agentgate.mine(rows, "--no-model", "--memory=once")
    often = agentgate.mine(copies, "--no-model", "--memory=often")
    assert often["pairs"] == {"train": 144, "train_inputs": 24, "holdout": 36}
    assert all(often[key] == once[key] for key in ("p_value", "cv_accuracy", "greedy"))


def test_the_rubric_is_an_ordinary_file_and_pairwise_agrees(agentgate, project):
    rows = planted("relative", 0)
    mined = agentgate.mine(rows, "--no-model", "--folds=2", "--out=mined.yaml")
    _, held = split(load_pairs(rows), 0.2, 0, ())
    project.write("held.jsonl", [{**pair.case.row, "output": pair.case["chosen"]} for pair in held])
    project.module("""
        @pytest.mark.dataset("held.jsonl")
        @pytest.mark.pairwise("mined.yaml")
        @pytest.mark.gate(min_accuracy=0.6)
        def test_pairs(): ...

        @pytest.mark.dataset("held.jsonl", recorded=True)
        @pytest.mark.rubric("mined.yaml")
        @pytest.mark.gate(min_mean_score=0.5)
        def test_scores(): ...
    """)
    gated = project.gate()
    assert gated.decision == "pass", gated.text
    strict = mined["holdout"]["strict_accuracy"]
    assert gated.run["metrics"]["judge_accuracy"] == pytest.approx(strict, abs=1e-4)
    provenance = yaml.safe_load((project.path / "mined.yaml").read_text())["provenance"]
    assert (provenance["method"], provenance["folds"]) == ("mined", 2)
    assert all(provenance[key] == mined[key] for key in ("cv_accuracy", "holdout_accuracy"))


def test_rules_degrade_are_removed_and_recover(agentgate, project):
    def statuses(seed, true):
        mined = agentgate.mine(switches(seed, true), "--no-model", "--memory=memory")
        return {rule["text"][0]: rule["status"] for rule in mined["memory"]}

    assert statuses(0, "a") == {"a": "active"}
    assert statuses(1, "b") == {"a": "degraded", "b": "active"}
    assert statuses(1, "b") == {"a": "degraded", "b": "active"}, "the same pairs prove no more"
    assert statuses(2, "b") == {"a": "removed", "b": "active"}
    assert statuses(3, "a") == {"a": "recovered", "b": "degraded"}
    assert statuses(4, "a") == {"a": "active", "b": "removed"}
    second = json.loads((project.path / "memory/v0002.json").read_text())
    assert (second["format"], second["version"], texts(second)) == (1, 2, ["b is true"])
    assert yaml.safe_load((project.path / "memory/v0006.yaml").read_text())["version"] == 6


def test_what_an_earlier_run_learnt_from_is_never_held_out():
    pairs = load_pairs(switches(0, "a", pairs=100))
    train, _ = split(pairs[:50], 0.2, seed=0, trained_on=())
    learnt = {pair.group for pair in train}
    _, held = split(pairs, 0.2, seed=7, trained_on=learnt)
    assert len(held) == 20
    assert learnt.isdisjoint(pair.group for pair in held)


def test_one_input_in_two_spellings_stays_together_and_named_splits_hold():
    rows = switches(0, "a", pairs=10)
    rows += [{**row, "input": f" {row['input'].upper()}"} for row in rows]
    rows[0]["split"] = "holdout"
    train, held = split(load_pairs(rows), 0.2, 0, ())
    assert {pair.input for pair in held} == {"task 0 0", " TASK 0 0"}
    assert len(train) == 18


def test_a_spreadsheet_in_another_order_gives_the_same_rules(agentgate, project):
    rows = planted("fields", 4)
    clean = agentgate.mine(rows, "--no-model", "--folds=2")
    cells = ([json.dumps(value).replace('"', '""') for value in row.values()] for row in rows[::-1])
    lines = ["Prompt;Chosen;REJECTED", *(";".join(f'"{c}"' for c in row) for row in cells)]
    project.write("pairs.csv", "\n".join(lines))
    flags = "--no-model", "--json", "--resamples=40", "--folds=2", "--field=input=Prompt"
    saved = json.loads(agentgate("mine", "pairs.csv", *flags).out)
    assert saved["stable_rules"] == clean["stable_rules"] != []
    assert saved["holdout"] == clean["holdout"]


def test_own_rules_are_tried_and_told_why_they_fail(agentgate, project):
    wrong = {"description": "a is off", "rule": {"equals": {"field": "a", "value": False}}}
    right = {"description": "a is on", "rule": {"equals": {"field": "a", "value": True}}}
    project.write("own.yaml", [wrong, right, "no_pii", "The plan is kind."])
    mined = agentgate.mine(switches(0, "a"), "--no-model", "--rules=own.yaml")
    assert [(r["text"], r["source"]) for r in mined["stable_rules"]] == [("a is on", "user")]
    assert mined["own_rules_left_out"]["a is off"].startswith("points the wrong way")
    assert mined["own_rules_left_out"]["no_pii()"].startswith("does not separate")
    assert "1 rule written in words" in mined["notes"][0]


def test_only_an_unedited_rubric_is_replaced(agentgate, project):
    for _ in range(2):
        agentgate.mine(switches(0, "a"), "--no-model", "--out=r.yaml")
    edited = (project.path / "r.yaml").read_text() + "# mine\n"
    path = project.write("r.yaml", edited)
    refused = agentgate("mine", "pairs.jsonl", "--no-model", "--out=r.yaml", status=2)
    assert "--force" in refused.err
    assert path.read_text() == edited
    agentgate("mine", "pairs.jsonl", "--no-model", "--out=r.yaml", "--force")
    assert "version: 3" in path.read_text()


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([{"input": "x", "chosen": n, "rejected": 0} for n in range(9)], [], "--group-by id"),
        ([{"input": "x", "chosen": "y"}], [], "no rejected"),
        (switches(0, "a"), ["--folds=1"], "folds"),
        (switches(0, "a"), ["--group-by=inptu"], "did you mean 'input'"),
        (switches(0, "a"), ["--out=r.json"], ".yaml"),
        (switches(0, "a"), ["--rules=none.txt"], "none.txt"),
        (switches(0, "a"), ["--memory=pairs.jsonl"], "cannot write"),
    ],
)
def test_bad_input_is_named(agentgate, project, rows, flags, message):
    project.write("pairs.jsonl", rows)
    assert message in agentgate("mine", "pairs.jsonl", "--no-model", *flags, status=2).err


def test_two_runs_do_not_share_a_memory_at_once(agentgate, project):
    project.write("pairs.jsonl", switches(0, "a"))
    lock = FolderLock(project.path / "m")
    assert (
        "another run" in agentgate("mine", "pairs.jsonl", "--no-model", "--memory=m", status=2).err
    )
    lock.release()


def test_sides_that_never_differ_give_nothing(agentgate):
    mined = agentgate.mine(
        [{"input": n, "chosen": "", "rejected": ""} for n in range(3)], "--no-model"
    )
    assert (mined["stable_rules"], mined["greedy"]["rules"]) == ([], [])
    assert "can hardly tell" in mined["notes"][0]


def test_real_trials_of_one_task_stay_together(agentgate, shared_data):
    trials = json.loads((shared_data / "tau-bench/gpt-4o-airline.json").read_bytes())
    rows = [
        {"task": good["task_id"], "chosen": good["traj"], "rejected": bad["traj"]}
        for good, bad in product(trials, trials)
        if good["task_id"] == bad["task_id"] and good["reward"] > bad["reward"]
    ]
    mined = agentgate.mine(rows, "--no-model", "--group-by=task")
    assert mined["pairs"]["train"] + mined["pairs"]["holdout"] == 88
    assert mined["pairs"]["train_inputs"] == 21
    assert mined["greedy"]["train_accuracy"] - mined["greedy"]["cv_accuracy"] > 0.15
