"""Each kind of damage makes a run wrong, or does not apply."""

import copy
import json
import random
from dataclasses import dataclass

import pytest
import yaml
from pydantic import BaseModel

from pytest_agentgate import Case, Run, Step, ToolCall
from pytest_agentgate.rules.parsing import parse_rule
from pytest_agentgate.strength.damage import Subject
from pytest_agentgate.strength.kinds import KINDS
from pytest_agentgate.strength.negation import negated
from pytest_agentgate.strength.reading_tools import only_reads


class Plan(BaseModel):
    rate: float
    approved: bool
    note: str


@dataclass(frozen=True)
class Quote:
    prices: tuple
    note: str


def damages(run, expected=None, others=(), seed=0, **row):
    case = Case("own", "Where is A101?", expected, row=row)
    foreign = {name: ToolCall(name) for name in run.offered_tools}
    subject = Subject(
        case, run, others, foreign, lambda name: only_reads(name, []), random.Random(seed)
    )
    return case, {kind: made for kind, make in KINDS.items() if (made := make(subject))}


PLAN = {"rate": 0.25, "approved": True, "note": "It pays."}
OUTPUTS = [
    "Order A101 has been shipped, and costs 1,250.50. Anything else?",
    "订单A101已发货，共120元。",
    42,
    PLAN,
    json.dumps(PLAN),
    Plan(**PLAN),
    Quote((0, 19.9), "two"),
    [{"price": -3}],
]


@pytest.mark.parametrize("output", OUTPUTS, ids=repr)
def test_the_suggested_rule_keeps_the_run_and_catches_its_damage(output):
    calls = [
        ToolCall("get_order", {"id": "A101"}, {"status": "shipped"}),
        ToolCall("book", {"seats": [{"row": 3}], "window": True, "city": "Oslo"}, "ok"),
    ]
    run = Run(output, tool_calls=calls, offered_tools=["cancel"])
    before = copy.deepcopy(run)
    for seed in range(10):
        case, made = damages(run, seed=seed)
        assert len(made) >= 6
        for damage in made.values():
            assert damage.run != run
            assert type(damage.run.output) is type(output)
            assert damage.run.output_step
            ((gate, spec),) = yaml.safe_load(damage.remedy).items()
            if gate != "criteria":
                rule = parse_rule(spec, None, {})
                assert rule(case, run)
                with pytest.raises(AssertionError):
                    rule(case, damage.run)
    assert run == before


def test_an_answer_that_holds_itself_is_damaged_all_the_same():
    answer = {"total": 5}
    answer["self"] = answer
    assert damages(Run(answer))[1]["changed_number"].run.output["total"] == 9


def test_harmless_changes_to_calls_are_not_made():
    idle = [
        ToolCall("think", {"thought": "Let me see what to do about this."}, ""),
        ToolCall("list_airports", {}, ["Oslo"]),
        ToolCall("refund", {"amount": 5}, error="refused"),
    ]
    run = Run("Hello!", tool_calls=idle, offered_tools=["get_weather"])
    assert damages(run)[1].keys() == {"other_answer", "personal_data"}
    search = ToolCall("web_search", {"query": "the capital of that country"}, "It is Oslo.")
    made = damages(Run("Oslo!", tool_calls=[search]))[1]
    assert made.keys() == {"other_answer", "personal_data", "dropped_call", "ignored_error"}


def test_an_answer_that_is_right_here_too_is_not_lent():
    others = [
        Case("same", "Other?", "shipped", run=Run("It left today.")),
        Case("says-it", "Another?", run=Run("Yours was SHIPPED too.")),
        Case("asks-it", "Where is A101?", run=Run("On its way.")),
    ]
    run = Run("It has shipped.")
    assert "beside the point" in damages(run, "shipped", others)[1]["other_answer"].change
    others.append(Case("wrong", "Refund?", run=Run("No refund.")))
    assert damages(run, "shipped", others)[1]["other_answer"].run.output == "No refund."


def test_only_what_the_case_expects_is_changed_in_a_structured_answer():
    made = damages(Run({"label": 3, "confidence": 0.9, "sure": True}), {"label": 3})[1]
    assert made["changed_number"].run.output == {"label": 7, "confidence": 0.9, "sure": True}
    assert "negation" not in made


def test_a_conversation_is_damaged_in_its_answer_and_not_in_its_farewell():
    said = ["Cost?", "Steps:\n1. Pay\nIt is 30 euros.", "Thanks", "You are welcome."]
    steps = [Step(("user", "assistant")[n % 2], text) for n, text in enumerate(said)]
    damaged = damages(Run(said[-1], steps))[1]["changed_number"].run
    assert (damaged.steps[1].text, damaged.text) == ("Steps:\n1. Pay\nIt is 70 euros.", said[-1])


@pytest.mark.parametrize(
    ("sentence", "opposite"),
    [
        ("I have refunded 60.", "I have not refunded 60."),
        ("Sorry, I can’t find it.", "Sorry, I can find it."),
        ("It isn't late.", "It is late."),
        ("You have 3 bags.", "You no longer have 3 bags."),
        ("Yes", "No"),
        ("订单已经发货。", "订单未发货。"),
        ("该商品不支持退款。", "该商品支持退款。"),
        ("Paris", None),
    ],
)
def test_negation(sentence, opposite):
    assert negated(sentence) == opposite


def test_declared_tools_replace_the_guess():
    names = ["mcp__shop__getOrder", "web_search", "查询订单", "checkout", "weather"]
    assert [only_reads(name, []) for name in names] == [True, True, True, False, False]
    assert [only_reads(name, ["wea*"]) for name in names] == [False, False, False, False, True]
