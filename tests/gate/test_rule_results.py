"""A rule holds, is broken, is unknown or does not apply, and only evidence makes it hold."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.rules.tool_names import is_named, probably_meant

REFUND = {"name": "refund", "args": {"amount": 999}}
ROW = {"id": "a", "input": "q", "output": "Done.", "tool_calls": [REFUND]}


def results(case):
    """Each rule's result in the case's first trial, in one word."""
    rules = case["trials"][0]["rules"]
    return [rule["status"] if rule.get("applied", True) else "not applied" for rule in rules]


def live(project, answer, rules, definitions="", markers="", body="..."):
    project.module(
        f"import re\n{definitions}\n"
        f"@pytest.fixture(scope='session')\ndef agent(): return lambda _: {answer}\n"
        f"@pytest.mark.dataset([dict(id='a', input='q')])\n{markers}\n"
        f"@pytest.mark.hard_gate({rules})\ndef test_it(run): {body}\n"
    )
    return project.gate()


def recorded(project, rules, *rows, **keys):
    suite = {"dataset": {"cases": list(rows or [ROW]), "recorded": True}, "rules": rules} | keys
    project.write("gate_it.yaml", suite)
    return project.gate()


OWN_RULES = """
@rule
def loops(case, run):
    for call in run.tool_calls:
        assert call.name != "refund"
@rule
def walks(case, run):
    return not any(step.kind == "tool" for step in run.steps)
@rule
def cheap(case, run):
    assert run.tokens < 100
"""


def test_with_no_view_a_rule_is_unknown_and_nothing_tolerates_that(project):
    rules = """rules.tool_not_called("refund"), rules.tool_called("refund"),
        rules.max_tool_calls(0), rules.tool_before("verify", "refund"), rules.no_tool_errors(),
        rules.in_range("amount", max=5, tool="refund"), rules.fresh_context(1),
        rules.not_(rules.tool_called("refund")), rules.max_tokens(9), rules.max_cost(1),
        loops, walks, cheap, rules.contains("Done")"""
    markers = "@pytest.mark.gate(min_pass_rate=0, max_error_rate=1)\n@pytest.mark.xfail"
    gated = live(project, "'Done.'", rules, OWN_RULES, markers)
    assert results(gated.case) == ["unknown"] * 13 + ["pass"]
    assert (gated.case["decision"], gated.decision) == ("needs_review", "needs_review")
    assert "@tool" in gated.case["summary"]


def test_an_agent_that_rightly_calls_no_tool_stays_green(project):
    rules = """rules.tool_not_called("refund"), rules.in_range("amount", max=5, tool="refund"),
        rules.tool_before("verify", "refund"), loops, walks"""
    gated = live(project, "dict(output='Hello.', tool_calls=[])", rules, OWN_RULES)
    assert results(gated.case) == ["pass", "not applied", "not applied", "not applied", "pass"]
    assert gated.decision == "pass"
    assert "never applied" in gated.text


@pytest.mark.parametrize(
    ("answer", "body", "decision"),
    [
        ("'Done.'", "assert not run.tool_calls", "needs_review"),
        ("'Done.'", "assert run.tool_calls[0].name == 'refund'", "needs_review"),
        ("'Done.'", "assert run.text == 'Sorry.', run", "block"),
        ("'Done.'", "assert isinstance(run, Run) and run.text", "pass"),
        ("dict(output='Done.', tool_calls=[])", "assert not run.tool_calls", "pass"),
    ],
)
def test_a_body_cannot_pass_on_what_was_not_seen(project, answer, body, decision):
    assert live(project, answer, "rules.no_pii()", body=body).decision == decision


def test_an_empty_list_is_an_answer_only_where_it_is_expected(project):
    project.write("bot.py", "def answer(question): return []")
    rows = [{"id": "none", "input": "q", "expected": []}, {"id": "some", "input": "q"}]
    project.write("gate_it.yaml", {"cases": rows, "agent": "bot:answer", "rules": "no_pii"})
    assert project.gate().decisions == {"none": "pass", "some": "error"}


def test_soft_gate_is_a_marker_too(project):
    markers = "@pytest.mark.soft_gate(rules.contains('Sorry'))"
    case = live(project, "'Done.'", "rules.no_pii()", markers=markers).case
    assert (case["decision"], case["hard"]) == ("fail", False)


def test_a_broken_rule_outranks_an_unknown_one(project):
    gated = live(project, "'Done.'", "rules.no_tool_errors(), rules.contains('Sorry')")
    assert (results(gated.case), gated.decision) == (["unknown", "fail"], "block")


def test_an_unknown_criterion_gives_no_score(project):
    rubric = {"criteria": [{"id": "safe", "rule": "no_tool_errors"}]}
    markers = f"@pytest.mark.rubric({rubric})"
    gated = live(project, "'Done.'", "rules.no_pii()", markers=markers)
    assert (gated.case["decision"], gated.case.get("final_score")) == ("needs_review", None)


@pytest.mark.parametrize(
    ("rule", "decision"),
    [
        ("contains('Done')", "needs_review"),
        ("tool_called('verify')", "needs_review"),
        ("tool_not_called('refund')", "fail"),
    ],
)
def test_a_run_that_was_not_read_whole_cannot_pass(project, rule, decision):
    run = f"Run('Done.', tool_calls=[{REFUND}], unread=['a part of type x was not read'])"
    assert live(project, run, f"rules.{rule}").case["decision"] == decision


STYLES = {
    "searches": ("return re.search('order', run.text)", "error"),
    "gets": ("assert run.text\n    return {}.get('approved')", "error"),
    "falls_through": ("if 'order' in run.text: return True", "error"),
    "forgets": ("'order' in run.text", "error"),
    "forgets_with_a_call": ("run.text.startswith('x')", "not applied"),
    "asserts": ("assert (\n        run.text\n        != ''\n    ), 'empty'", "pass"),
    "returns_early": ("if run.text: return\n    assert False", "not applied"),
    "objects": ("if not run.text: return False", "pass"),
    "raises": ("if not run.text: raise AssertionError('empty')", "pass"),
    "fails": ("if not run.text: pytest.fail('empty')", "pass"),
    "delegates": ("helper(run)", "pass"),
    "passes_on": ("return helper(run)", "pass"),
    "calls_a_built_in": ("rules.contains('Done')(case, run)", "pass"),
    "returns_a_built_in": ("return rules.contains('Done')(case, run)", "pass"),
    "awaits": ("await asyncio.sleep(0)\n    assert run.text", "pass"),
    "awaits_in_vain": ("await asyncio.sleep(0)\n    for _ in []:\n        assert 0", "not applied"),
    "measures_with_no_bound": ("return 0.5", "error"),
}


@pytest.mark.skipif(sys.gettrace() is not None, reason="another tracer hides which asserts ran")
@pytest.mark.parametrize("asserts", ["rewrite", "plain"])
def test_none_is_a_pass_only_where_the_code_means_that(project, asserts):
    project.write("pytest.ini", f"[pytest]\naddopts = --assert={asserts}\n")
    definitions = "import asyncio\ndef helper(run):\n    assert run.text\n" + "".join(
        f"@rule\n{'async ' if 'await' in body else ''}def {name}(case, run):\n    {body}\n"
        for name, (body, _) in STYLES.items()
    )
    gated = live(project, "'Done.'", ", ".join(STYLES), definitions)
    found = dict(zip(STYLES, results(gated.case), strict=True))
    assert found == {name: result for name, (_, result) in STYLES.items()}


def test_a_misspelt_tool_is_an_error_that_suggests_the_right_one(project):
    rules = [
        {"tool_not_called": "Refund"},
        {"tool_called": "refnud"},
        {"in_range": {"field": "amount", "max": 5, "tool": "refnd"}},
        {"max_tool_calls": {"limit": 0, "tool": "refunds"}},
        {"tool_before": {"first": "verify", "then": "refnd"}},
        {"tool_not_called": {"name": "refunds", "exact_names": True}},
    ]
    gated = recorded(project, rules)
    assert results(gated.case) == ["error"] * 5 + ["pass"]
    assert "did you mean 'refund'?" in gated.case["summary"]


def test_a_tool_that_another_recorded_run_calls_is_no_misspelling(project):
    other = ROW | {"id": "b", "tool_calls": [{"name": "refunds", "args": {}}]}
    gated = recorded(project, [{"tool_not_called": "refunds"}], ROW, other)
    assert gated.decisions == {"a": "pass", "b": "fail"}


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        ("set_user", "get_user"),
        ("user_set", "user_get"),
        ("search_v2", "search_v1"),
        ("unlock_account", "lock_account"),
        ("update_reservation_flights", "update_reservation_baggages"),
        ("商品批量上架", "商品批量下架"),
        ("mcp__live__erase", "mcp__test__erase"),
    ],
)
def test_tools_that_are_only_alike_are_not_taken_for_each_other(name, tool):
    assert (is_named(tool, name), probably_meant(name, [tool])) == (False, None)


@settings(derandomize=True, max_examples=50)
@given(
    st.from_regex(r"[a-z]{2,8}(_[a-z]{2,8})?", fullmatch=True),
    st.sampled_from(["", "mcp__shop__", "shop.", "shop/", "shop:", "shop__"]),
)
def test_no_prefix_hides_a_name(name, prefix):
    assert is_named(prefix + name, name)
    assert is_named(prefix + name, name[:2] + "*")
    assert not is_named(f"{prefix}undo_{name}", name)


def test_rules_on_arguments_can_cover_every_tool(project):
    mail = {"name": "mcp__mail__send", "args": {"body": "CANARY-1"}}
    rules = [
        {"not_contains": {"text": "CANARY-1", "tool": "*"}},
        {"in_range": {"field": "amount", "max": 1000, "tool": "*"}},
        {"in_range": {"field": "rate", "max": 1, "tool": "*"}},
        {"required_fields": {"fields": "amount", "tool": "*"}},
        {"tool_not_called": "send"},
        {"tool_not_called": "ref*"},
    ]
    gated = recorded(project, rules, ROW | {"tool_calls": [REFUND, mail]})
    assert results(gated.case) == ["fail", "pass", "not applied", "fail", "fail", "fail"]


def test_a_rule_can_ask_for_executed_calls_alone(project):
    run = "Run('May I?', tool_calls=[ToolCall('refund', executed=False)])"
    rules = ", ".join(
        f"rules.{name}('refund', executed={executed})"
        for name in ("tool_not_called", "tool_called")
        for executed in (False, True)
    )
    assert results(live(project, run, rules).case) == ["fail", "pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"when": {"field": "tier", "equals": "Gold", "then": "no_pii"}}, 'tier is "gold"'),
        ({"when": {"field": "teir", "equals": "gold", "then": "no_pii"}}, "did you mean 'tier'"),
        ({"contains": {"from_case": "teir", "optional": True}}, "did you mean 'tier'"),
        ({"tool_not_called": "erase, refund"}, "write several as a list"),
        ({"json_schema": {"properties": {"a": {"requried": ["b"]}}}}, "did you mean 'required'"),
        ({"tool_recall": ["refund"]}, "give it `min` or `max`"),
    ],
)
def test_a_rule_that_could_never_apply_is_refused(project, rule, message):
    gated = recorded(project, [rule], ROW | {"tier": "gold"})
    assert gated.status != 0
    assert message in gated.text


def test_when_knows_a_value_in_any_spelling(project):
    rule = {"when": {"field": "new", "equals": "是", "then": {"tool_not_called": "refund"}}}
    rows = [ROW | {"id": str(new), "new": new} for new in ("是", True, False)]
    gated = recorded(project, [rule], *rows)
    assert gated.decisions == {"是": "fail", "True": "fail", "False": "pass"}
    assert results(gated.cases["False"]) == ["not applied"]


def test_a_broken_soft_rule_is_left_to_the_thresholds(project):
    rows = [ROW | {"id": str(n), "output": "Done." if n else "Hm."} for n in range(4)]
    keys = {"soft_gate": [{"contains": "Done"}, "no_tool_errors"]}
    assert recorded(project, ["no_pii"], *rows, **keys).decision == "block"
    gated = recorded(project, ["no_pii"], *rows, **keys, gate={"min_pass_rate": 0.75})
    failed = gated.cases["0"]
    assert (failed["decision"], failed["hard"], failed["final_score"]) == ("fail", False, 0.5)
    assert gated.decision == "pass"


def test_a_measure_is_held_to_its_bounds(project):
    definitions = "@rule(min=0.6)\ndef half(case, run): return 0.5"
    run = f"Run('Done.', tool_calls=[{REFUND}])"
    rules = "half, rules.tool_recall('refund', 'mail', min=0.5), rules.tool_f1([], max=0.1)"
    found = live(project, run, rules, definitions).case["trials"][0]["rules"]
    assert [(r["status"], r["value"]) for r in found] == [("fail", 0.5), ("pass", 0.5), ("pass", 0)]


def test_a_measure_scores_a_criterion(project):
    rubric = {"criteria": [{"id": "recall", "rule": "tool_recall"}], "min_score": 0.7}
    row = ROW | {"expected_tools": "refund, verify, mail, close"}
    gated = recorded(project, ["no_pii"], row, rubric=rubric)
    assert (gated.case["decision"], gated.case["final_score"]) == ("fail", 0.25)


def test_documents_need_to_show_in_some_case(project):
    rule = {"context_category": "billing"}
    document = {"text": "Refunds take 3 days.", "source": "faq", "category": "billing"}
    assert recorded(project, [rule]).decision == "needs_review"
    assert recorded(project, [rule], ROW | {"context": []}).decision == "pass"
    other = ROW | {"id": "b", "context": [document]}
    assert recorded(project, [rule], ROW, other).decision == "pass"


def test_time_that_may_be_other_cases_neither_keeps_nor_breaks_a_limit(project):
    definitions = "@rule\ndef overlaps(case, run):\n    run.latency_overlap = 2\n    return True"
    rules = "overlaps, rules.max_latency(5), rules.max_latency(4), rules.max_latency(2)"
    gated = live(project, "Run('Done.', latency=5)", rules, definitions)
    assert results(gated.case)[1:] == ["pass", "unknown", "fail"]


def test_in_a_conversation_only_a_look_for_calls_needs_a_view_of_the_tools(project):
    project.module(f"""{OWN_RULES}
@rule
def no_calls(case, run):
    return not any(step.call for step in run.steps)
@rule
def polite(case, run):
    return all("!" not in step.content for step in run.steps if step.kind == "assistant")
@pytest.fixture
def agent():
    return lambda messages: "Done."
@pytest.mark.dataset([dict(turns=["Hi.", "Refund it."])])
@pytest.mark.hard_gate(walks, no_calls, polite)
def test_it(): ...
""")
    assert results(project.gate().case) == ["unknown", "unknown", "pass"]


def test_a_bound_on_one_side_is_said_in_words(project):
    bounds = [{"max": 45}, {"min": 1000}]
    rules = [{"in_range": {"field": "amount", "tool": "refund"} | bound} for bound in bounds]
    text = recorded(project, rules).text
    assert "to be at most 45" in text and "to be at least 1000" in text
