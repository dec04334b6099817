"""Rules that would separate the pairs and mean nothing, and rows that mining may not see."""

import json
import random

import numpy as np
import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.mining.candidates import Candidate, Table
from pytest_agentgate.extras.mining.merging import by_behaviour
from pytest_agentgate.grading.rubrics import RubricSpec, load_rubric


def offered(mined):
    return [rule["text"] for rule in mined["stable_rules"] + mined["unstable_rules"]]


def answers(chosen, rejected):
    return [{"input": f"第{n}单", "chosen": chosen, "rejected": rejected} for n in range(40)]


def test_no_fragment_of_a_word_is_a_rule(agentgate):
    rows = answers("亲，非常抱歉 we couldn't", "亲，那是快递 we  can so!")
    texts = " ".join(offered(agentgate.mine(rows, "--no-model")))
    assert not any(f'"{part}"' in texts for part in ("常抱", "抱歉", "couldn"))


def test_a_keyword_gives_way_to_the_rule_that_it_stands_for():
    rule = {"contains": {"text": "history", "whole_word": True}}
    candidates = [Candidate("says history", "statistics", rule), Candidate("It cites.", "model")]
    bad = np.ones((2, 20), "f4")
    (kept,) = by_behaviour(Table(candidates, bad * 0, bad, bad)).candidates
    assert kept.text == "It cites."


def test_a_buckets_placeholder_is_no_rule(agentgate):
    draw, rows = random.Random(0), []
    for number in range(80):
        rate = draw.choice([0.05, 0.08, 0.08, 0.25])
        sides = [
            ("treatment", {"补贴率": rate, "理由": draw.choice(["参考历史销量", "加大力度"])}),
            ("control", {"补贴率": 0.1, "理由": "人工默认"}),
        ]
        (won, chosen), (lost, rejected) = sides if rate < 0.1 else sides[::-1]
        provenance = {"chosen": {"bucket": won}, "rejected": {"bucket": lost}}
        rows.append(
            {"input": f"商品{number}", "chosen": chosen, "rejected": rejected}
            | {"provenance": provenance}
        )
    mined = agentgate.mine(rows, "--no-model")
    assert mined["stable_rules"] and not any("理由" in text for text in offered(mined))
    assert {criterion["layer"] for criterion in mined["rubric"]["criteria"]} == {"reasoning"}
    assert mined["rubric"]["criteria"][0]["description"] == "补贴率 不超过 0.08"
    assert any("no rule on 理由" in note for note in mined["notes"])


def test_the_judges_validation_set_is_never_learnt_from(agentgate, project):
    rows = answers({"rate": 1}, {"rate": 2})
    kept_apart = [row | {"kind": "裁判验证", "id": f"v{n}"} for n, row in enumerate(rows[:10])]
    mined = agentgate.mine(rows + kept_apart, "--no-model")
    assert mined["pairs"]["train"] + mined["pairs"]["holdout"] == 30
    project.write("pairs.jsonl", kept_apart)
    assert "validation set" in agentgate("mine", "pairs.jsonl", "--no-model", status=2).err


def test_the_rubric_is_tried_on_the_bad_cases_that_have_an_answer(agentgate, project):
    bad_cases = [
        {"id": "caught", "input": "a", "output": {"rate": 2}},
        {"id": "missed", "input": "b", "output": {"rate": 1}},
        {"id": "no answer", "input": "c"},
    ]
    project.write("bad.json", json.dumps(bad_cases))
    mined = agentgate.mine(answers({"rate": 1}, {"rate": 2}), "--no-model", "--bad-cases=bad.json")
    assert {name: bool(missed) for name, missed in mined["bad_cases"].items()} == {
        "caught": True,
        "missed": False,
    }
    assert "left out 1 bad case with no `output`" in mined["notes"]


def test_opposite_bounds_each_get_their_condition(agentgate):
    rows = [
        {"input": {"item": n, "cold": cold}, "chosen": {"rate": 5 if cold else 25}}
        | {"rejected": {"rate": 15}}
        for n, cold in enumerate([True, False] * 30)
    ]
    mined = agentgate.mine(rows, "--no-model")
    assert [rule["chosen_violation_rate"] for rule in mined["stable_rules"]] == [0, 0]
    assert mined["notes"] == []
    for row in rows:
        del row["input"]["cold"]
    notes = agentgate.mine(rows, "--no-model", "--memory=other")["notes"]
    assert "would fail 100% of the chosen sides" in notes[0]


def test_without_the_model_it_says_that_chinese_wording_was_not_read(agentgate):
    mined = agentgate.mine(answers("亲，非常抱歉", "亲，那是快递"), "--no-model")
    assert "Chinese wording was not examined" in " ".join(mined["notes"])


def test_a_rubric_with_a_mined_fragment_is_refused_and_ones_own_phrase_is_not(tmp_path):
    rule = {"contains": {"text": "常抱", "whole_word": True}}
    own = {"criteria": [{"id": "sorry", "rule": rule}]}
    assert list(load_rubric(RubricSpec(source=own), tmp_path, {}).rules) == ["sorry"]
    with pytest.raises(UsageError, match=r"criterion 'sorry': '常抱' .* `agentgate mine` again"):
        load_rubric(RubricSpec(source=own | {"provenance": {"method": "mined"}}), tmp_path, {})
