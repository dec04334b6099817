"""The arrays that mining resamples must say what the built-in rules will say."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mining.planted import StandIn, preferred, shuffled

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.mining.chinese import in_chinese
from pytest_agentgate.extras.mining.coded import applied, breaks, coded_candidates
from pytest_agentgate.extras.mining.features import Features, cuts
from pytest_agentgate.extras.mining.labelled_pairs import load_pairs
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.extras.mining.rubric_file import write_rubric
from pytest_agentgate.extras.mining.stability import Selector
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.rules.parsing import BUILT_IN, parse_rule


def untidy(rng, asked):
    asked.setdefault("allowed", rng.sample(["x", "y", "z"], 2))
    output = {
        "price (USD)": rng.choice([None, *[rng.uniform(-5, 2000)] * 20]),
        "tiny": rng.randrange(4) * 1e-6,
        "tags": rng.sample(["x", "y", "z"], rng.randrange(3)),
        "lines": [{"qty": rng.randrange(4)} for _ in range(rng.randrange(3))],
        "category": rng.choice(["food", "toys", "no", "1e3", None]),
        "note": f"{rng.choice(['Sorry', '很抱歉', 'fine'])} {rng.random():!<{rng.randrange(40)}}",
    }
    del output[rng.choice([*output])]
    calls = [
        {"name": rng.choice("ab"), "args": {"n": rng.randrange(3)}, "turn": number // 2}
        for number in range(rng.randrange(4))
    ]
    text = rng.choice([output.get("note", "ok"), output, output, output])
    return {
        "output": text,
        "tool_calls": calls,
        "latency": rng.random(),
        "tokens": rng.randrange(9),
    }


def test_each_candidate_does_as_its_rule_does_once_written_to_a_file(tmp_path):
    features = Features(load_pairs(preferred(untidy, lambda _, s: [s["latency"]], [1], 0, 25)))
    checks = coded_candidates(features)
    forms = {}
    for checked in checks:
        rule = checked.candidate.rule
        form = next(iter(rule)) if isinstance(rule, dict) else rule
        forms.setdefault((form, checked.candidate.subject), []).append(checked)
    assert len({form for form, _ in forms} & BUILT_IN.keys()) >= 18
    # Each form has a Chinese sentence, and no two rules share one.
    assert len({in_chinese(c.candidate.rule) for c in checks}) == len(
        {c.candidate.text for c in checks}
    )
    sample = [checked for kin in forms.values() for checked in kin[:: 1 + len(kin) // 8]]
    write_rubric(tmp_path / "r.yaml", {"criteria": [{"rule": c.candidate.rule} for c in sample]})
    for checked, written in zip(
        sample, read_document(tmp_path / "r.yaml")["criteria"], strict=True
    ):
        checked.candidate.rule = written["rule"]
        assert (applied(checked.candidate, features).broken == checked.broken).all(), written


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(width=32) | st.integers(-50, 50), max_size=80), st.booleans())
def test_every_threshold_parts_the_values(numbers, upper):
    values = np.array(numbers, float)
    finite = values[np.isfinite(values)]
    found = cuts(values, upper=upper)
    kept = [int((finite <= cut if upper else finite >= cut).sum()) for cut in found]
    assert len(set(kept)) == len(kept)
    assert all(0 < count < len(finite) for count in kept)
    assert bool(found) == (len(set(finite)) > 1)


def test_shuffled_labels_seldom_give_a_stable_rule():
    everything, stable = np.ones(60, bool), 0
    for seed in range(40):
        model = StandIn(seed, candidates=100, pairs=60)
        table = model.table(shuffled(model.rows, seed))
        selector = Selector(table, np.arange(60), everything, Options(resamples=20), seed)
        stable += bool(selector.stable(everything).rows)
    assert stable <= 2


def calls(*names, turn=None):
    return Run("ok", tool_calls=[ToolCall(name, turn=turn) for name in names])


ORDER = {"tool_before": {"first": "a", "then": "b"}}
SHARE = {"in_proportion": {"field": "n", "to": {"from_case": "input.cap"}, "max": 0.3}}


def when(equals):
    return {"when": {"field": "input.new", "equals": equals, "then": {"tool_called": "a"}}}


@pytest.mark.parametrize(
    ("rule", "holds", "fails"),
    [
        (ORDER, calls("a", "b"), calls("b", "a", "b")),
        (ORDER, calls("c"), calls("a", "b", turn=1)),
        ({"min_tool_calls": {"limit": 2, "tool": "a"}}, calls("a", "a"), calls("a", "b")),
        (SHARE, Run({"n": 0.9}), Run({"n": 0.91})),
        (SHARE, Run({"n": -1}), Run({"n": None})),
        ({"item_count": {"field": "n", "min": 1}}, Run({"n": [0]}), Run({"n": "text"})),
        ({"min_length": 3}, Run("abc"), Run("ab")),
        ({"none_of": {"field": "n", "values": [1]}}, Run({"n": True}), Run({"n": [2, 1]})),
        (when(True), calls("a"), calls("b")),
    ],
)
def test_the_rules_that_mining_writes(rule, holds, fails):
    case, parsed = Case("c", row={"input": {"cap": 3, "new": True}}), parse_rule(rule, Path(), {})
    assert (breaks(parsed, case, holds), breaks(parsed, case, fails)) == (False, True)


def test_a_condition_spares_other_cases_but_not_a_misspelt_field():
    rule = parse_rule(when(False), Path(), {})
    assert not breaks(rule, Case("c", row={"input": {"new": True}}), calls())
    with pytest.raises(KeyError, match=r"input\.new"):
        rule(Case("c", row={"input": {"nwe": True}}), calls())
    with pytest.raises(UsageError, match="`equals`"):
        parse_rule({"when": {"field": "x", "then": "no_pii"}}, Path(), {})
