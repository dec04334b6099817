"""`agentgate mine` against a stand-in model on loopback."""

import json
import re

import pytest
from fake_judge import error
from mining.planted import StandIn, planted

from pytest_agentgate.extras.mining.labelled_pairs import load_pairs, split

SMALL = "--samples=2", "--per-sample=6"


@pytest.fixture
def stand_in(endpoint):
    endpoint.script = StandIn(seed=0, candidates=12, pairs=100, noise=0.01)
    return endpoint.script


def asks(request, field):
    return field in request.schema["properties"]


def found(mined):
    return sorted(StandIn.numbers(" ".join(rule["text"] for rule in mined["stable_rules"])))


def test_true_rules_are_found_with_many_in_a_call(agentgate, endpoint, stand_in):
    mined = agentgate.mine(stand_in.rows, *SMALL)
    assert found(mined) == [0, 1, 2]
    assert mined["holdout_accuracy"] > 0.65
    # Proposals, the merge, the table, and the held-out pairs.
    assert endpoint.calls == mined["usage"]["calls"] == 2 + 1 + 2 * 80 + 2 * 20
    assert all(0.6 < rule["position_consistency"] < 1 for rule in mined["stable_rules"])
    again = agentgate.mine(stand_in.rows, *SMALL)
    assert (again["usage"]["calls"], found(again)) == (0, [0, 1, 2])


def test_no_held_out_pair_reaches_a_prompt_before_the_last_step(
    agentgate, project, endpoint, stand_in
):
    rows = stand_in.rows
    project.write("bad.jsonl", [{"input": row["input"], "output": row["rejected"]} for row in rows])
    project.write("own.md", "# Ours\n- The plan keeps to clause 5.\n")
    flags = "--samples=40", "--per-sample=6", "--bad-cases=bad.jsonl", "--rules=own.md"
    agentgate.mine(rows, *flags)
    _, held = split(load_pairs(rows), 0.2, 0, ())
    marks = [x for p in held for x in (p.chosen.text, p.rejected.text, f'"{p.input["item"]}"')]
    last = [asks(request, "winner") for request in endpoint.requests]
    assert last == [False] * (len(last) - 40) + [True] * 40
    for request, is_last in zip(endpoint.requests, last, strict=True):
        prompt = request.instructions + request.material
        assert any(mark in prompt for mark in marks) == is_last
    assert all(
        x in endpoint.requests[0].material for x in ("<run bad>", "clause 5", "<run chosen>")
    )


def test_no_held_out_pair_reaches_a_statistic(agentgate):
    rows = planted("trajectories", 0)
    held = [pair.input for pair in split(load_pairs(rows), 0.2, 0, ())[1]]
    poison = {"chosen": {"output": "x", "tool_calls": [{"name": "escalate", "args": {"n": 1}}]}}
    poisoned = [row | poison if row["input"] in held else row for row in rows]
    one = agentgate.mine(rows, "--no-model", "--folds=2", "--memory=one")
    other = agentgate.mine(poisoned, "--no-model", "--folds=2", "--memory=other")
    changed = {key for key in one if one[key] != other[key]}
    assert changed == {"holdout", "holdout_accuracy", "rubric", "rubric_file", "memory"}
    assert one["rubric"]["criteria"] == other["rubric"]["criteria"]


def test_a_judge_that_sees_only_position_finds_nothing(agentgate, endpoint, stand_in):
    stand_in.bias = 1
    mined = agentgate.mine(stand_in.rows[:40], *SMALL)
    assert mined["stable_rules"] == []
    assert mined["train_accuracy"] == mined["greedy"]["train_accuracy"] == 0.5
    assert not any(asks(request, "winner") for request in endpoint.requests)


def test_a_spent_budget_stops_and_the_next_run_goes_on(agentgate, project, endpoint, stand_in):
    project.write("pairs.jsonl", stand_in.rows[:30])
    stopped = agentgate("mine", "pairs.jsonl", *SMALL, "--max-calls=30", status=3)
    assert re.match(r"estimate.* 63 judge calls.*\n.*budget.*run the command again", stopped.err)
    assert endpoint.calls == 30
    assert agentgate.mine(stand_in.rows[:30], *SMALL)["usage"]["cached_calls"] == 30


def test_a_dry_run_estimates_and_writes_nothing(agentgate, project, endpoint):
    project.write("pairs.jsonl", StandIn(0).rows)
    flags = "--samples=12", "--per-sample=25", "--dry-run", "--json"
    estimate = json.loads(agentgate("mine", "pairs.jsonl", *flags).out)["estimate"]
    assert estimate["calls"] == 12 + 1 + 2 * 120 * 12 + 2 * 30 < 9000
    assert endpoint.calls == 0
    assert not (project.path / ".agentgate/mining").exists()


def test_twins_are_merged_by_words_by_meaning_and_by_behaviour(agentgate, endpoint, stand_in):
    stand_in.bias = 0
    texts = [
        "Keeps clause 0.",
        "keeps  clause 0",
        "Obeys clause 0.",
        "Follows clause 0.",
        "clause 1",
    ]

    def script(request):
        if asks(request, "rules"):
            return {"rules": [{"text": text, "layer": "tools"} for text in texts]}
        if asks(request, "groups"):
            numbers = re.findall(r"(\d+)\. (?:Keeps|Obeys)", request.material)
            return {"groups": [[*map(int, numbers)]]}
        return stand_in(request)

    endpoint.script = script
    mined = agentgate.mine(stand_in.rows, "--samples=1")
    assert {len(r.schema["properties"]) for r in endpoint.requests if asks(r, "r1")} == {3}
    (rule,) = (rule for rule in mined["stable_rules"] if "clause 0" in rule["text"])
    assert {rule["text"], *rule["merged"]} == {*texts[:4]} - {"keeps  clause 0"} | {
        "keeps clause 0"
    }


def test_failed_comparisons_are_noted_and_too_many_stop_the_run(agentgate, endpoint, stand_in):
    rows = stand_in.rows[:30]
    refused = [split(load_pairs(rows), 0.2, 0, ())[0][0].chosen.text]

    def script(request):
        if asks(request, "r1") and any(mark in request.material for mark in refused):
            return error(400, "filtered")
        if asks(request, "r1") and "<run A>" not in request.material:
            # After many refusals, the client tries a harmless prompt.
            return "{}"
        return stand_in(request)

    endpoint.script = script
    assert "count as ties" in agentgate.mine(rows, *SMALL)["notes"][0]
    refused.append("plan")
    assert "too many" in agentgate("mine", "pairs.jsonl", *SMALL, "--no-cache", status=3).err


def test_without_a_model_the_remedy_is_named(agentgate, project):
    project.write("pairs.jsonl", planted("fields", 0, pairs=10))
    assert "--no-model" in agentgate("mine", "pairs.jsonl", status=2).err
