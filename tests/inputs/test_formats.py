"""Other tools' files, read in place. benchmarks/ compares the results with the tools' own."""

import json

import pytest

from pytest_agentgate import Run, rules
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases

ECHO = "def agent(asked): return asked if isinstance(asked, str) else str(asked)"
SHOP = """
    def agent(messages):
        said = messages[-1]["content"]
        calls = [{"name": "find", "args": {"order": 7}}] if "order" in said else []
        return {"output": "It has shipped." if calls else "Hello there!", "tool_calls": calls}
"""


@pytest.fixture
def load(tmp_path):
    def cases(content, name="a.json", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return load_cases(DatasetSpec(source=path, **options), tmp_path)

    return cases


def gate(project, name, content, agent=ECHO):
    project.write(name, content)
    project.write("bot.py", agent)
    project.write("gate_a.yaml", {"dataset": name, "agent": "bot:agent"})
    return project.gate()


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("equals", "Paris", "Paris", "Paris "),
        ("equals", {"n": 1}, '{"n": 1.0}', '{"n": true}'),
        ("contains", "I'm", "I'm here", "I’m here"),
        ("icontains-all", "a, B", "A b", "a"),
        ("contains-any", '"a, b", c', "a, b", "a"),
        ("regex", r"^(?<n>\d+)\s$", "42\xa0", "٤٢ "),
        ("regex", "a$", "a", "a\n"),
        ("starts-with", "a", "ab", " ab"),
        ("is-json", None, "42", "NaN"),
        ("is-json", "required: [a]", '{"a": 1}', "{}"),
        ("contains-json", {"required": ["a"]}, 'x {"b": 1} {"a": 1}', '{"b": {"a": 1}}'),
        ("contains-json", None, "a {city: Paris", "[1] }"),
        ("levenshtein", "kitten", "sitting", "a long way off"),
        ("word-count", {"max": 2}, "a b", "a b c"),
    ],
)
def test_an_assertion_has_promptfoos_meaning(kind, value, right, wrong):
    for prefix, holds, breaks in (("", right, wrong), ("not-", wrong, right)):
        check = rules.promptfoo(prefix + kind, value).check
        check(None, Run(holds))
        with pytest.raises(AssertionError, match=kind):
            check(None, Run(breaks))


def test_a_list_of_tests_is_held_to_its_assertions(project):
    both = [{"type": "contains", "value": "{{city}}"}, {"type": "is-json", "weight": 3}]
    tests = {
        "right": {"assert": both[:1]},
        "wrong": {"assert": both},
        "enough": {"assert": both, "threshold": 0.25},
        "too-little": {"assert": [{"type": "assert-set", "assert": both, "threshold": 0.5}]},
        "slow": {"assert": [{"type": "latency", "threshold": 60000}]},
    }
    rows = [{"id": name, "vars": {"city": "Paris"}, **test} for name, test in tests.items()]
    decisions = gate(project, "tests.json", rows).decisions
    assert [name for name in tests if decisions[name] == "fail"] == ["wrong", "too-little"]


def test_expected_columns_are_assertions(project):
    table = """\
        id,text,__expected,__expected2
        a,Bonjour,icontains:bonjour,
        b,Bonjour,icontains:bonjour,not-contains:jour
        c,1.10,1.10,
        d,Bonjour,Bon,
    """
    decisions = gate(project, "tests.csv", table).decisions
    assert decisions == {"a": "pass", "b": "fail", "c": "pass", "d": "fail"}


def test_a_configuration_gives_a_case_for_each_prompt_and_value(load, tmp_path):
    (tmp_path / "more.csv").write_text("city,__expected\n007,grade: It is polite\n")
    config = {
        "prompts": ["To {{city}}", '[{"role": "user", "content": "{{city}}"}]'],
        "defaultTest": {"assert": [{"type": "llm-rubric", "value": "It names {{city}}"}]},
        "tests": [{"vars": {"city": ['"A"', "B"]}}, "file://more.csv"],
    }
    cases = load(config)
    assert [case.input for case in cases[:2]] == ['To "A"', [{"role": "user", "content": '"A"'}]]
    assert (len(cases), cases[-1]["criteria"]) == (6, ["It names 007", "It is polite"])


def test_all_that_has_no_equivalent_is_refused_at_once_with_its_place(load, tmp_path):
    (tmp_path / "check.py").write_text("open('ran', 'w')")
    refused = [
        {"type": "javascript", "value": "true"},
        {"type": "not-similar", "value": "a"},
        {"type": "contains", "value": "file://check.py"},
        {"type": "contians", "value": "a"},
        {"type": "equals", "value": "a", "transform": "output.trim()"},
        {"type": "equals", "value": "{{misspelt}}"},
        {"type": "equals", "value": "{{q.upper()}}"},
    ]
    text = "".join(f"- {json.dumps({'vars': {'q': 'a'}, 'assert': [each]})}\n" for each in refused)
    with pytest.raises(UsageError) as caught:
        load(text, "tests.yaml")
    words = ["`javascript`", "`not-similar`", "never run", "'contains'", "`transform`", "misspelt"]
    lines = str(caught.value).splitlines()
    for number, (line, word) in enumerate(zip(lines, [*words, "callable"], strict=True), 1):
        assert f"tests.yaml:{number}: assertion 1: " in line and word in line


def test_assertions_on_tools_become_rules(project):
    on_tools = [
        ("trajectory:tool-used", "find", "delete"),
        ("not-trajectory:tool-used", ["delete"], ["delete", "find"]),
        ("trajectory:tool-sequence", ["find"], {"mode": "exact", "steps": ["find", "find"]}),
        ("trajectory:tool-args-match", *({"name": "find", "args": {"order": n}} for n in (7, 8))),
        ("tool-call-f1", "find", "find, refund"),
    ]
    rows = [
        {"id": f"{kind} {end}", "turns": ["order"], "assert": [{"type": kind, "value": value}]}
        for kind, *values in on_tools
        for end, value in zip(("pass", "fail"), values, strict=True)
    ]
    decisions = gate(project, "tests.json", rows, SHOP).decisions
    assert decisions == {row["id"]: row["id"].split()[1] for row in rows}


def adk_case(name, greeting="Hello there", order=7):
    def turn(said, answer, uses):
        return {
            "userContent": {"role": "user", "parts": [{"text": said, "inline_data": None}]},
            "final_response": {"parts": [{"text": answer}]},
            "intermediate_data": {"tool_uses": uses},
        }

    find = {"id": "1", "name": "find", "args": {"order": order}}
    turns = [turn("Hi", greeting, []), turn("My order?", "It has shipping", [find])]
    return {"eval_id": name, "conversation": turns}


def test_an_adk_eval_set_is_checked_turn_by_turn(project):
    cases = [adk_case("right"), adk_case("words", greeting="Welcome"), adk_case("tools", order=8)]
    eval_set = {"eval_set_id": "shop", "eval_cases": cases}
    gated = gate(project, "shop.evalset.json", eval_set, SHOP)
    assert gated.decisions == {"right": "pass", "words": "fail", "tools": "fail"}
    assert gated.decision == "block"
    assert "turn 1: rouge1" in gated.text and "turn 2: tools_match" in gated.text
    criteria = {"tool_trajectory_avg_score": {"threshold": 1, "ignoreArgs": True}}
    project.write("test_config.json", {"criteria": criteria})
    assert project.gate().decision == "pass"


def test_adks_first_format_and_its_refusals(load, tmp_path):
    use = {"tool_name": "find", "tool_input": {"order": 7}}
    (case,) = load([{"query": q, "expected_tool_use": [use], "reference": "ok"} for q in "ab"])
    assert [turn["input"] for turn in case["turns"]] == ["a", "b"]
    with pytest.raises(UsageError, match="eval case 'a': `final_session_state`"):
        load({"eval_cases": [adk_case("a") | {"final_session_state": {"n": 1}}]})
    (tmp_path / "test_config.json").write_text('{"criteria": {"safety_v1": 0.8}}')
    with pytest.raises(UsageError, match="`safety_v1` has no equivalent"):
        load({"eval_cases": [adk_case("a")]})


def test_a_goldens_tools_are_checked(project):
    goldens = [
        {"id": n, "input": "q", "expected_tools": [{"name": "find", "inputParameters": {"n": n}}]}
        for n in (7, 8)
    ]
    agent = "agent = lambda q: {'output': 'a', 'tool_calls': [{'name': 'find', 'args': {'n': 7}}]}"
    assert gate(project, "goldens.json", goldens, agent).decisions == {"7": "pass", "8": "fail"}


def test_a_saved_golden_keeps_its_documents_calls_and_expectations(load):
    golden = {
        "input": "q",
        "actual_output": "a",
        "retrieval_context": "one|deepeval_source=faq,deepeval_context=two",
        "context": "one|three",
        "source_file": None,
        "tools_called": [{"name": "find", "inputParameters": {"n": 1}, "output": "ok"}],
        "expectations": {"must": ["Greet"], "must_not": ["Swear"], "model": None},
    }
    (case,) = load([golden], recorded=True)
    documents = {step.text: step.meta for step in case.run.steps if step.kind == "context"}
    assert documents == {"one": None, "two": {"source": "faq"}, "three": None}
    assert [(call.name, call.args) for call in case.run.tool_calls] == [("find", {"n": 1})]
    assert case["criteria"] == [
        "The agent must do this: Greet",
        "The agent must not do this: Swear",
    ]


def test_a_conversational_golden_is_simulated_or_graded_as_it_stands(load):
    turns = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Done", "tools_called": [{"name": "refund"}]},
    ]
    goldens = [{"scenario": "Get a refund", "expected_outcome": "A refund", "turns": turns}]
    (live,), (recorded,) = load(goldens), load(goldens, recorded=True)
    assert (live["user.goal"], live.input[0]["content"]) == ("Get a refund", "Hi")
    assert [call.name for call in recorded.run.tool_calls] == ["refund"]
    assert (
        live["criteria"] == recorded["criteria"] == ["The conversation has this outcome: A refund"]
    )


def test_any_ideal_answer_matches_as_its_eval_class_says(project):
    answers = {"first": "A.", "second": "B (yes)", "within": "It is A.", "none": "AB"}
    samples = [{"id": k, "input": v, "ideal": ["A.", "B ("]} for k, v in answers.items()]

    def passing():
        decisions = gate(project, "data/x/samples.jsonl", samples).decisions
        return {name for name, decision in decisions.items() if decision == "pass"}

    assert passing() == {"first", "second"}
    entry = {"class": "evals.elsuite.basic.includes:Includes"}
    project.write("evals/x.yaml", {"x.v0": entry | {"args": {"samples_jsonl": "x/samples.jsonl"}}})
    assert passing() == {"first", "second", "within"}


def test_a_field_that_the_user_maps_is_left_to_the_suite(load):
    (case,) = load([{"input": "q", "ideal": "a"}], fields={"expected": "ideal"})
    assert (case.expected, case.get("soft_gate")) == ("a", None)
    assert "soft_gate" not in load([{"input": "q", "expected_tools": ["find"]}])[0]
