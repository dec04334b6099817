"""Rows and turns carry checks of their own."""

import csv

import pytest

BOT = """
def answer(asked):
    message = asked if isinstance(asked, str) else asked[-1]["content"]
    calls = [{"name": "refund", "args": {"id": 7}}] if "refund" in message else []
    return {"output": f"I understand that you said: {message}", "tool_calls": calls}
"""
TONE = {"criteria": [{"id": "tone", "description": "It is polite to {{case.customer}}."}]}


def gate(project, dataset, *args, **keys):
    project.write("bot.py", BOT)
    project.write("gate_it.yaml", {"dataset": dataset, "agent": "bot:answer"} | keys)
    return project.gate(*args)


def table(project, *rows):
    with (project.path / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return "cases.csv"


def test_a_spreadsheet_holds_rules_in_any_usual_form(project):
    cases = table(
        project,
        ["id", "input", "hard_gate", "soft_gate"],
        ["lines", "order #12", "no_pii\ncontains: order #12\ncontains: said: order", ""],
        ["comment", "order #13", "contains: order #12", ""],
        ["json", "refund", '[{"tool_called": {"name": "refund", "args": {"id": 7}}}]', ""],
        ["yaml", "hi", "", "- contains:\n    text: [hello, hi]\n    any: true"],
        ["soft", "hi", " ", "not: {contains: hi}"],
    )
    gated = gate(project, cases)
    found = {name: (case["decision"], case["hard"]) for name, case in gated.cases.items()}
    passed = dict.fromkeys(["lines", "json", "yaml"], ("pass", False))
    assert found == passed | {"comment": ("fail", True), "soft": ("fail", False)}


def test_a_blank_cell_can_mean_that_a_rule_does_not_apply(project):
    rows = [["id", "input", "must_say", "never"], ["a", "x", "", ""], ["b", "x", "sorry", ""]]
    rules = [
        {"contains": {"from_case": "must_say", "optional": True}},
        {"not_contains": {"from_case": "never", "optional": True}},
    ]
    assert gate(project, table(project, *rows), rules=rules).decisions == {"a": "pass", "b": "fail"}


def test_a_turn_is_checked_on_its_own_steps_and_reply(project):
    def turns(*said):
        first = {"input": said[0], "hard_gate": [{"tools_match": []}, {"not_contains": "refund"}]}
        second = {"input": said[1], "expected": said[1], "soft_gate": ["contains"]}
        return [first, second | {"hard_gate": {"tool_called": "refund"}}, "bye"]

    rows = [
        {"id": "right", "input": "hello", "turns": turns("hello", "refund it")},
        {"id": "early", "turns": turns("refund it", "hello")},
    ]
    gated = gate(project, rows)
    assert gated.decisions == {"right": "pass", "early": "fail"}
    broken = [
        r["name"] for r in gated.cases["early"]["trials"][0]["rules"] if r["status"] == "fail"
    ]
    assert [name.partition("(")[0] for name in broken] == [
        "turn 1: tools_match",
        "turn 1: not_contains",
        "turn 2: tool_called",
    ]


def test_a_rows_criteria_share_the_rubrics_call_and_each_must_be_met(project, endpoint):
    endpoint.script = lambda request: request.grades(row_criterion_2=0)
    rows = [
        {
            "id": "met",
            "input": "a lamp",
            "customer": "Ann",
            "criteria": "It greets {{case.customer}}.",
        },
        {
            "id": "unmet",
            "input": "a desk",
            "customer": "Bo",
            "criteria": ["It is brief.", "It rhymes."],
        },
        {"id": "none", "input": "a bed", "customer": "{{case.input}}"},
    ]
    gated = gate(project, rows, rubric=TONE)
    assert gated.decisions == {"met": "pass", "unmet": "fail", "none": "pass"}
    assert (endpoint.calls, gated.cases["unmet"]["hard"]) == (3, False)
    asked = "".join(request.instructions for request in endpoint.requests)
    for text in ("polite to Ann.", "It greets Ann.", "polite to {{case.input}}."):
        assert asked.count(text) == 1


def test_met_criteria_do_not_lift_a_low_score(project, endpoint):
    endpoint.script = lambda request: request.grades(tone=0)
    row = {"input": "a lamp", "customer": "Ann", "criteria": ["One.", "Two.", "Three."]}
    assert gate(project, [row], rubric=TONE).case["decision"] == "fail"


def test_criteria_need_no_rubric(project, endpoint):
    endpoint.script = lambda request: request.grades(row_criterion_2=0)
    turn = {"input": "hello", "criteria": "It greets."}
    rows = [
        {"id": "met", "turns": [turn]},
        {"id": "unmet", "turns": [turn], "criteria": "It is brief."},
        {"id": "unjudged", "input": "hello", "hard_gate": "no_pii"},
    ]
    gated = gate(project, rows)
    assert gated.decisions == {"met": "pass", "unmet": "fail", "unjudged": "pass"}
    assert endpoint.calls == 2


def test_editing_a_rows_checks_changes_the_case(project):
    def content(**checks):
        row = {"id": "a", "input": "q", "output": "fine"} | checks
        return gate(project, {"cases": [row], "recorded": True}).case["content"]

    edits = [{"hard_gate": "no_pii"}, {"soft_gate": "no_pii"}, {"hard_gate": "max_length: 9"}]
    assert len({content(**checks) for checks in edits + edits[:1]}) == 3


@pytest.mark.parametrize(
    ("fields", "keys", "message"),
    [
        ({"hard_gate": ["os:getcwd"]}, {}, "not a rule that a row can name"),
        ({"hard_gate": [{"not": "os:getcwd"}]}, {}, "not a rule that a row can name"),
        ({"hard_gate": {"equals": {"from_file": "pytest.ini"}}}, {}, "can't use `from_file`"),
        ({"soft_gate": "contians: x"}, {}, "case 'a': `soft_gate`: unknown rule 'contians'"),
        ({"hard_gate": "[no_pii"}, {}, "valid YAML"),
        ({"criteria": [{"Tone": "polite"}]}, {}, "`criteria` lists sentences"),
        ({"custmer": "Ann"}, {"rubric": TONE}, "did you mean 'custmer'"),
        ({"turns": [{"input": "x", "expected": "y"}]}, {"rules": "no_pii"}, "`expected`"),
        ({}, {}, "nothing checks"),
    ],
)
def test_a_mistake_in_a_row_is_refused_before_any_call(project, fields, keys, message):
    rows = [{"id": "a", "input": "q"} | fields, {"input": "r", "hard_gate": "no_pii"}]
    gated = gate(project, rows, **keys)
    assert gated.status != 0
    assert message in gated.text


def test_a_field_of_the_same_name_can_be_switched_off(project):
    cases = [{"input": "q", "criteria": {"price": 5}}]
    dataset = {"cases": cases, "fields": {"criteria": None}}
    assert gate(project, dataset, rules="no_pii").decision == "pass"


@pytest.mark.parametrize(("rule", "warned"), [("no_pii", True), ("tools_match", False)])
def test_an_expectation_that_no_rule_reads_gets_a_warning(project, rule, warned):
    gated = gate(project, [{"input": "q", "expected_tools": []}], "-Wdefault", rules=rule)
    assert ("no rule reads the field 'expected_tools'" in gated.text) == warned


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("not_contains：secret", "expected"),
        ("not_contains: “secret”", "expected"),
        ("not_contains: secret, password", "write [a, b] for several"),
        ("- no_pii\n- not_contains: secret, password", "write [a, b] for several"),
        ("not_contains: ‘secret’, ‘password’", "write [a, b] for several"),
        ("not_contains: [“a, b”, “secret”]", "expected"),
        ("not_contains：[密码，secret]", "expected"),
        ("contains: ['the，secret']", "the，secret"),
        ("matches: [a-z]{9}", "in single quotes"),
    ],
)
def test_a_cell_as_people_type_it_never_passes_by_accident(project, cell, message):
    row = {"input": "q", "output": "the secret", "soft_gate": cell}
    project.module(f"@pytest.mark.dataset([{row!r}], recorded=True)\ndef test_it(): ...")
    gated = project.gate()
    assert gated.status != 0
    assert message in gated.text
