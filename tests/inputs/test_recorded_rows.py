"""A row's calls and checks are read wherever it holds them, or their place is named."""

import ast
import random

import pytest
from inputs.call_shapes import ARGS, CHAT, DONE, REQUEST, SAID, USER, completion

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.check_fields import unread_expectations
from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.transcripts.endings import Ending

CALL = {"name": "refund", "args": ARGS}
CHECK = {"contains": "x"}
ASSERT = [{"type": "contains", "value": "x"}]
ASKS_FOR_REFUND = completion(REQUEST, "tool_calls")


@pytest.fixture
def load(tmp_path):
    def only_case(row, recorded=True, **options):
        return load_cases(DatasetSpec(source=[row], recorded=recorded, **options), tmp_path)[0]

    return only_case


def names(run):
    return [call.name for call in run.tool_calls]


@pytest.mark.parametrize(
    "cell",
    [
        *("find, refund", "find；refund", "find\nrefund", "find -> refund", "['find', 'refund']"),
        str([{"name": "find", "args": {"all": True}}, CALL]),
    ],
)
def test_a_cell_lists_several_calls(load, cell):
    run = load({"output": DONE, "tool_calls": cell}).run
    assert (names(run), run.unread) == (["find", "refund"], [])


@pytest.mark.parametrize(
    ("cell", "called", "sees_tools"),
    [
        ("None", [], True),
        ("-", [], False),
        ("N/A", [], False),
        ("Web Search", ["Web Search"], True),
        ("find_order refund", ["find_order", "refund"], True),
    ],
)
def test_words_in_a_cell_of_calls(load, cell, called, sees_tools):
    run = load({"output": DONE, "tool_calls": cell}).run
    assert (names(run), run.sees_tools, run.unread) == (called, sees_tools, [])


@pytest.mark.parametrize("calls", ["refund(order=7)", '[{"name": "refund", "ar', ["find, refund"]])
def test_text_that_is_more_than_a_name_is_unread(load, calls):
    assert "not a tool's name" in load({"output": DONE, "tool_calls": calls}).run.unread[0]


def test_a_response_beside_a_transcript_keeps_its_calls_and_ending(load):
    assert names(load({"messages": [USER], "output": ASKS_FOR_REFUND}).run) == ["refund"]
    assert names(load({"messages": [USER, REQUEST], "output": ASKS_FOR_REFUND}).run) == ["refund"]
    cut = load({"messages": [USER], "output": completion(SAID, "length")})
    assert cut.run.error == Ending.LENGTH


def test_a_prompt_is_no_view_of_the_tools(load):
    assert not load({"messages": [USER], "output": DONE}).run.sees_tools
    assert load({"messages": [USER], "output": DONE, "tool_calls": []}).run.sees_tools
    assert load({"messages": [USER, SAID], "output": DONE}).run.sees_tools


@pytest.mark.parametrize(
    ("own", "advice"),
    [
        ({"response": ASKS_FOR_REFUND}, "{'output': 'response'}"),
        ({"history": CHAT}, "{'trajectory': 'history'}"),
        ({"debug": {"agent": {"tool_calls": [CALL]}}}, "`tool_calls`"),
    ],
)
def test_calls_in_a_field_of_the_users_own_are_named(load, own, advice):
    row = {"output": DONE, "tool_calls": [{"name": "find", "args": {}}], **own}
    assert advice in load(row).run.unread[0]
    assert load(row, fields=dict.fromkeys(own)).run.unread == []
    assert load({**row, "tool_calls": [CALL]}).run.unread == []


@pytest.mark.parametrize(
    "row",
    [
        {"question": "q", "traj": CHAT, "final": DONE},
        {"request": {"messages": [USER]}, "response": ASKS_FOR_REFUND},
        {"request": {"messages": CHAT[:3]}, "response": completion(SAID)},
        {"custom_id": "1", "response": {"status_code": 200, "body": ASKS_FOR_REFUND}},
        {"conversations": [{"from": "human", "value": "q"}, {"from": "tool_call", "value": CALL}]},
    ],
)
def test_the_mapping_that_a_refusal_advises_keeps_the_calls(load, row):
    with pytest.raises(UsageError, match="holds a") as refusal:
        load(row)
    advised = ast.literal_eval(str(refusal.value).rpartition("fields=")[2])
    run = load(row, fields=advised).run
    assert (names(run), run.unread) == (["refund"], [])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"eval": {}, "samples": [{"messages": CHAT}]}, "an Inspect log"),
        ({"evalId": "1", "results": {}}, "promptfoo's results"),
        ({"final": DONE, "log": {"last": {"tool": "refund", "args": ARGS}}}, "a call of 'refund'"),
    ],
)
def test_no_mapping_is_advised_where_none_would_do(load, row, message):
    with pytest.raises(UsageError, match=message) as refusal:
        load(row)
    assert "fields=" not in str(refusal.value)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"turns": ["a", {"input": "b", "assert": ASSERT}]}, "turn 2: 'assert'"),
        ({"turns": [{"input": "b", "Soft Gate": CHECK}]}, "turn 1: 'Soft Gate'"),
        ({"input": [{**USER, "soft_gate": CHECK}]}, "message 1 of `input`"),
        ({"input": "q", "messages": [USER, {**SAID, "hard_gate": CHECK}]}, "message 2"),
        ({"input": "q", "metadata": {"assert": ASSERT}}, "'metadata' holds 'assert'"),
        ({"input": "q", "__Expected": "contains: x"}, "'__Expected' is not one of promptfoo's"),
        ({"prompts": ["q"], "tests": [], "defaultTests": {}}, "did you mean 'defaultTest'"),
    ],
)
def test_checks_that_nothing_would_apply_are_refused(load, row, message):
    with pytest.raises(UsageError, match=message):
        load(row, recorded=False)


def test_a_turns_expectation_that_no_rule_reads_is_found():
    assert unread_expectations([{"turns": [{"input": "a", "must_say": "b"}]}], []) == ["must_say"]


def test_a_recorded_cost_is_held_to_the_threshold(project):
    project.write("runs.csv", "input,output,agent_cost,cost\na,b,0.01,99\nc,d,0.03,99\n")
    for limit, status in ((0.021, 0), (0.019, 1)):
        suite = {"dataset": {"source": "runs.csv", "recorded": True}, "rules": ["no_pii"]}
        project.write("gate_a.yaml", suite | {"gate": {"max_mean_cost": limit}})
        assert project.gate().status == status


def test_the_shortcut_for_bare_messages_reads_as_the_full_reader_does():
    chance = random.Random(0)
    texts = [None, "", " ", "Hi", "Error: no", "<think>Hm</think>", f"<tool_call>{CALL}"]
    extras = {
        "assistant": [{}, {"tool_calls": None}, {"tool_calls": REQUEST["tool_calls"]}],
        "user": [{}, {"tool_calls": REQUEST["tool_calls"]}],
        "tool": [{}, {"tool_call_id": REQUEST["tool_calls"][0]["id"]}, {"name": "refund"}],
        "system": [{}],
    }
    for _ in range(300):
        messages = [
            {"role": role, "content": chance.choice(texts), **chance.choice(extras[role])}
            for role in chance.choices(list(extras), k=6)
        ]
        assert to_run(messages) == to_run([{**each, "unused": None} for each in messages])
