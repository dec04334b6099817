"""What counts as an answer, and as a tool's failure."""

import json

import pytest
from inputs.call_shapes import SAID, USER, chat_span, completion, spans

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.answers import expected_failure, no_answer
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.transcripts.failures import mark_failures
from pytest_agentgate.model.case import Case


def case(**row):
    return Case("a", input="q", expected=row.get("expected"), row=row)


def called(result, output="Done"):
    return {"output": output, "tool_calls": [{"name": "refund", "args": {}, "result": result}]}


NO_ANSWERS = {
    "empty": [
        *("", " \n", b"", {}, [], None, False, "None", "[]", (None, "timeout"), {"answer": ""}),
        *(float("nan"), [""], '""', "```json\n```"),
        *("<think>Refund it</think>", [USER], called("Error: down", None), called("ok", "")),
        [USER, SAID, USER, {"role": "assistant", "content": ""}],
        completion({"role": "assistant", "content": "", "reasoning_content": "Hm"}),
    ],
    "error": [
        *({"error": "401"}, {"output": None, "error": "boom"}, '{"error": {"code": 500}}'),
        *({"detail": "Not Found"}, {"code": 500, "msg": "系统异常"}, "Error: connection refused"),
        *("502 Bad Gateway", "Internal Server Error", "Agent stopped due to max iterations."),
        "Traceback (most recent call last):\nKeyError: 'x'",
        "TypeError: x is undefined\n    at run (bot.js:1:1)",
        "<html><h1>Please sign in</h1></html>",
        {"object": "response", "status": "failed", "error": {"message": "x"}, "output": []},
    ],
    "length": [
        completion(SAID, "length"),
        [USER, {**SAID, "response_metadata": {"finish_reason": "length"}}],
        spans(chat_span([USER], SAID) | {"gen_ai.response.finish_reasons": ["length"]}),
    ],
    "filter": [completion(SAID, "content_filter"), {"promptFeedback": {"blockReason": "SAFETY"}}],
}


@pytest.mark.parametrize(
    ("kind", "value"), [(kind, value) for kind, values in NO_ANSWERS.items() for value in values]
)
def test_no_answer_is_an_error_unless_the_case_expects_it(kind, value):
    run = to_run(value)
    assert no_answer(case(), run)
    assert no_answer(case(expect_no_answer=kind), run) is None
    assert no_answer(case(expect_no_answer="length" if kind == "empty" else "empty"), run)


@pytest.mark.parametrize(
    "value",
    [
        *(0, True, "No", "None of these fit.", {"matches": []}, {"answer": 0}, {"ok": False}),
        *({"answer": "Done", "error": None}, {"success": False, "message": "Not eligible"}),
        *({"valid": False, "error": "too short"}, "Error 404 means that the page is gone."),
        *("Not Found", "A 502 Bad Gateway is the proxy's fault.", [0], ["", "a"]),
        "It printed:\nTraceback (most recent call last):",
        "<html><h1>Spring sale</h1></html>",
        called("ok", None),
        [USER, {**SAID, "stop_reason": "max_tokens"}, USER, SAID],
    ],
)
def test_these_are_answers(value):
    assert no_answer(case(), to_run(value)) is None


@pytest.mark.parametrize(
    ("expected", "value"),
    [([], []), ("[]", []), ({}, "{}"), ("", ""), (True, False), ("none", "None")],
)
def test_an_expected_value_is_an_answer(expected, value):
    assert no_answer(case(expected=expected), to_run(value)) is None


def test_another_expected_value_excuses_nothing():
    assert no_answer(case(expected=["A1"]), to_run([]))
    with pytest.raises(UsageError, match="length"):
        no_answer(case(expect_no_answer="lenght"), to_run(""))


def test_an_expected_exception():
    guarded = case(expect_error="LookupError")
    assert no_answer(guarded, expected_failure(guarded, KeyError("x"))) is None
    assert expected_failure(guarded, ValueError("x")) is None
    assert expected_failure(case(), KeyError("x")) is None
    assert "expected to raise LookupError" in no_answer(guarded, to_run("Sure."))


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("错误：余额不足", True),
        ({"success": False, "errorCode": "SYSTEM_ERROR"}, True),
        ({"error_response": {"code": 15}}, True),
        ({"errcode": 40001, "errmsg": "凭证无效"}, True),
        ({"code": 500, "msg": "busy", "data": None}, True),
        ({"ok": False}, True),
        ({"code": "FAIL", "message": "余额不足"}, True),
        ({"error": "无"}, False),
        ({"exit_code": 2, "stdout": ""}, True),
        ({"Success": "false"}, True),
        (str({"success": False, "msg": "busy"}), True),
        ({"retCode": 1001, "retMsg": "busy"}, True),
        ({"status": "FAILED", "msg": "timeout"}, True),
        ({"成功": False}, True),
        ({"错误码": 500}, True),
        ({"ret": 0, "msg": "found"}, False),
        ({"status": "failed", "reason": "declined", "id": "P1"}, False),
        ({"error": "none"}, False),
        ("{'success': Fal", False),
        ({"errcode": 0, "errmsg": "ok"}, False),
        ({"errorCode": "0000"}, False),
        ({"code": 200, "msg": "found"}, False),
        ({"code": 10000, "msg": "Success"}, False),
        ({"code": "SAVE10", "message": "Ten off"}, False),
        ({"status": "failed", "payment": "P1"}, False),
        ("失败订单共 3 笔", False),
    ],
)
def test_the_usual_envelopes(result, failed):
    for spelling in (result, result if isinstance(result, str) else json.dumps(result)):
        assert bool(to_run(called(spelling)).tool_calls[0].error) == failed


def test_users_own_forms_of_failure():
    runs = [to_run(called(json.dumps({"state": state}))) for state in ("拒绝", "通过")]
    for run in runs:
        mark_failures(run, ['"state":"拒绝"'])
    assert [bool(run.tool_calls[0].error) for run in runs] == [True, False]


def test_through_the_gate(project):
    project.write(
        "bot.py",
        """
        def answer(question):
            if question == "trip":
                raise PermissionError("guardrail")
            return {"output": [] if question == "search" else "Hello", "tool_calls": []}
        """,
    )
    project.write(
        "gate_a.yaml",
        """
        agent: bot:answer
        rules: [no_pii]
        cases:
        - {id: no-tool, input: hi, hard_gate: [{tool_not_called: refund}]}
        - {id: empty-list, input: search, expected: [], hard_gate: [{tool_not_called: refund}]}
        - {id: dead, input: search}
        - {id: tripped, input: trip, expect_error: PermissionError}
        - {id: untripped, input: hi, expect_error: PermissionError}
        """,
    )
    decisions = {id: case["decision"] for id, case in project.gate().cases.items()}
    assert decisions == {
        **dict.fromkeys(("no-tool", "empty-list", "tripped"), "pass"),
        **dict.fromkeys(("dead", "untripped"), "error"),
    }
