"""The built-in rules, in Python and as YAML spells them."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate import Case, Run, Step, ToolCall, rules
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.rules.parsing import parse_rule

CASE = Case("c", expected="Paris", row={"budget": "100", "blank": None, "plan": [{"name": "a"}]})


def holds(spec, run):
    try:
        parse_rule(spec, Path(), {})(CASE, run if isinstance(run, Run) else Run(run))
    except AssertionError:
        return False
    return True


def calling(*turns, **args):
    """Each turn is a text whose letters are tools called in parallel."""
    calls = [ToolCall(name, args, turn=n) for n, turn in enumerate(turns) for name in turn]
    return Run("done", tool_calls=calls)


def retrieving(**meta):
    return Run("done", [Step("context", "text", meta=meta)])


def citing(output, *sources):
    return Run(output, [Step("context", "text", meta={"source": source}) for source in sources])


def paying(*amounts):
    return Run("done", tool_calls=[ToolCall("pay", {"amount": amount}) for amount in amounts])


PAY_7 = {"name": "pay", "args": {"amount": {"id": 7}}}
BUDGET = {"in_range": {"field": "spend", "max": {"from_case": "budget"}}}
RATES = {"in_range": {"field": "items[*].rate", "min": 0, "max": 0.3}}
FRESH = {"fresh_context": {"max_age_days": 30, "as_of": "2026-02-01"}}


@pytest.mark.parametrize(
    ("spec", "good", "bad"),
    [
        ("contains", "in Paris", "in paris"),
        ({"contains": ["a", "b"]}, "ab", "a"),
        ({"contains": {"text": ["a", "b"], "any": True}}, "b", "c"),
        ({"not": {"matches": "[0-9]"}}, "a", "1"),
        ({"any_of": [{"contains": "a"}, {"max_length": 1}]}, "b", "bb"),
        ({"max_cost": 0.5}, Run("a", cost=0.5), Run("a", cost=0.6)),
        ({"tool_precision": {"expected": "a, b", "min": 0.6}}, calling("abc"), calling("aac")),
        ({"tool_recall": {"expected": "a, a", "min": 1}}, calling("aab"), calling("ab")),
        (
            {"context_precision": {"sources": "a", "min": 0.5}},
            citing("", *"ab"),
            citing("", *"abc"),
        ),
        (
            {"context_recall": {"sources": ["a", "b"], "min": 1}},
            citing("", *"ab"),
            citing("", *"aa"),
        ),
        (
            "citations_retrieved",
            citing("[faq] [1, 2] [see](x)", "faq", "b"),
            citing("See [3]", "a"),
        ),
        ("citations_retrieved", citing("见【政策】", "政策"), citing("见【价目】", "政策")),
        ("citations_retrieved", citing({"a": ["[17]"]}, "17"), citing("See [1]", "17")),
        (
            {"citations_retrieved": {"field": "s"}},
            citing({"s": ["a"]}, "a"),
            citing({"s": ["b"]}, "a"),
        ),
        ("no_repeated_calls", paying(1, "1"), paying(1, 1.0)),
        (
            {"tools_match": {"expected": [PAY_7], "ignore_args": "amount.at"}},
            paying({"id": 7, "at": 123}),
            paying({"id": 8, "at": 123}),
        ),
        (
            {"contains": {"text": "CAT", "whole_word": True, "ignore_case": True}},
            "我的cat呢",
            "concat",
        ),
        ({"not_contains": {"text": "退款", "whole_word": True}}, "好的", "已经退款了"),
        ({"not_contains": "don't know"}, "dont know", "I don’t\u00a0know"),
        ({"contains": "cafe\u0301 “30\u202fdays”"}, 'caf\u00e9 "30 days"', 'cafe "30 days"'),
        ({"not_contains": "退款"}, '{"a": "\\u597d"}', '{"a": "\\u9000\\u6b3e"}'),
        ({"not_contains": "\\u"}, "好", "\\u597d"),
        ({"not_contains": "’"}, "don't", "don’t"),
        ({"not_contains": "x"}, "y", Run("y", [Step("assistant", "x")])),
        ("equals", " Paris\n", "Paris."),
        ({"equals": {"field": "ok", "value": True}}, {"ok": True}, {"ok": 1}),
        ({"equals": {"a": 1}}, '{"a": 1.0}', {"a": 1, "b": 2}),
        ({"one_of": {"field": "mode", "values": ["a", "b"]}}, {"mode": "a"}, {"mode": "c"}),
        ({"matches": r"^\d+$"}, "12", "12a"),
        ({"json_schema": {"required": ["a"]}}, '{"a": 1}', "plain text"),
        ({"json_schema": {"type": "object", "required": ["a"]}}, {"a": 1}, {}),
        (BUDGET, {"spend": 100}, {"spend": 100.5}),
        (BUDGET, '{"spend": "5"}', {"spend": float("nan")}),
        (BUDGET, {"spend": 0}, {"spend": True}),
        (BUDGET, {"spend": -1}, {"other": 1}),
        (RATES, {"items": [{"rate": 0.3}]}, {"items": [{"rate": 0.1}, {"rate": 0.4}]}),
        (RATES, {"items": []}, {"items": [{"rate": 0.1}, {}]}),
        (
            {"in_range": {"tool": "a", "field": "金额", "max": 5}},
            calling("ab", 金额=5),
            calling("a", 金额=6),
        ),
        ({"required_fields": ["a", "b.c"]}, {"a": 0, "b": {"c": False}}, {"a": " ", "b": {"c": 1}}),
        (
            {"tool_called": {"name": "a", "args": {"x": 1}}},
            calling("a", x=1, y=2),
            calling("a", x=2),
        ),
        ({"tool_called": {"name": "a", "times": 2}}, calling("aa"), calling("aaa")),
        ({"tool_not_called": ["b", "c"]}, calling("a"), calling("ac")),
        ({"max_tool_calls": 0}, "done", calling("a")),
        ("no_tool_errors", calling("a"), Run(tool_calls=[ToolCall("a", error="Error")])),
        ("no_repeated_calls", calling("a", "b"), calling("a", "b", "a")),
        ({"tools_match": {"expected": {"from_case": "plan"}}}, calling("a"), calling("b")),
        ("no_pii", "order 4111111111111112 costs 1234.5678", "card 4111 1111 1111 1111"),
        ("no_pii", "2024-05-15 15:00", "电话13812345678。"),
        ("no_pii", "1990–2020", "call 415\u2011555\u20110132"),
        ("no_pii", {"say": "call\nus"}, {"say": "call\n13812345678"}),
        ({"not_contains": 'the "fix"'}, {"say": "the fix"}, {"say": 'the "fix"'}),
        ({"contains": "退款"}, '{"a": "\\u9000\\u6b3e"}', '{"a": "\\u597d"}'),
        ("no_pii", "version 1.2.3", "身份证11010519491231002X号"),
        ({"no_pii": {"allow": "help@shop.test"}}, "help@shop.test", "写给ann@shop.test吧"),
        ({"max_latency": 1}, Run("x", latency=1), Run("x", latency=1.1)),
        ({"max_tokens": 10}, Run("x", tokens=10), Run("x", tokens=11)),
        ({"required_sources": "faq"}, retrieving(source="faq"), "no documents"),
        (FRESH, retrieving(updated="2026-01-02T10:00"), retrieving(updated="2026-01-01")),
        (FRESH, "no documents", retrieving(source="undated")),
        ({"context_category": "shoes"}, retrieving(category="shoes"), retrieving(category="toys")),
    ],
)
def test_a_rule_tells_good_from_bad(spec, good, bad):
    assert (holds(spec, good), holds(spec, bad)) == (True, False)


def test_a_blank_field_is_an_error_unless_it_is_optional():
    with pytest.raises(UsageError, match="optional"):
        holds({"contains": {"from_case": "blank"}}, "x")
    assert holds({"contains": {"from_case": "blank", "optional": True}}, "x")


@pytest.mark.parametrize(
    ("expected", "turns", "modes"),
    [
        ("ab", ["a", "b"], "exact ordered any_order subset superset"),
        ("ab", ["ba"], "exact ordered any_order subset superset"),
        ("ab", ["b", "a"], "any_order subset superset"),
        ("ab", ["a", "c", "b"], "ordered superset"),
        ("ss", ["s"], "subset"),
        ("s", ["s", "s"], "ordered superset"),
        ("", ["a"], "ordered superset"),
    ],
)
def test_the_modes_of_tools_match(expected, turns, modes):
    every = ["exact", "ordered", "any_order", "subset", "superset"]
    held = [m for m in every if holds(rules.tools_match(list(expected), mode=m), calling(*turns))]
    assert held == modes.split()


def test_arguments_match_exactly_partly_or_not_at_all():
    run, wanted = calling("a", x=1, y=2), [{"name": "a", "kwargs": {"x": 1}}]
    options = [{}, {"args": "partial"}, {"args": "ignore"}, {"ignore_args": "y"}]
    assert [holds(rules.tools_match(wanted, **o), run) for o in options] == [
        False,
        True,
        True,
        True,
    ]


@settings(derandomize=True, max_examples=60)
@given(st.permutations([{"x": 1}, {"x": 1, "y": 1}, {}, {"y": 1}]), st.permutations(range(4)))
def test_a_loose_expectation_never_takes_a_strict_ones_call(arguments, order):
    run = Run(tool_calls=[ToolCall("a", args) for args in arguments])
    wanted = [{"name": "a", "args": arguments[index]} for index in order]
    assert holds(rules.tools_match(wanted, mode="any-order", args="partial"), run)


@pytest.mark.parametrize(
    "spec",
    [
        rules.when("expected", equals=rules.from_case("expected"), then=rules.contains("a")),
        {"when": {"field": "budget", "equals": {"from_case": "budget"}, "then": {"contains": "a"}}},
    ],
)
def test_when_can_compare_two_fields_of_the_case(spec):
    case = Case("c", expected="Paris", row={"expected": "Paris", "budget": 100})
    with pytest.raises(AssertionError, match="'a' in the output"):
        parse_rule(spec, Path(), {})(case, Run("b"))


@pytest.mark.parametrize("arguments", [None, "x", {"field": "x", "equal": 1, "then": "no_pii"}])
def test_when_names_its_arguments_if_they_are_wrong(arguments):
    with pytest.raises(UsageError, match="takes `field`, `equals` and `then`"):
        parse_rule({"when": arguments}, Path(), {})
