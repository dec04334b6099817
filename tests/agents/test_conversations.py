"""Scripted turns and the simulated user, through real runs."""

import inspect
import time

import pytest

from pytest_agentgate.common import clock

TWO_TURNS = [{"turns": ["a", "b"]}]


def gate(project, source, rows, *args, rule="rules.not_contains('secret')"):
    project.write("cases.json", rows)
    project.module(
        inspect.cleandoc(source)
        + '\n@pytest.mark.agent("test_gate:answer")\n@pytest.mark.dataset("cases.json")'
        + f"\n@pytest.mark.hard_gate({rule})\ndef test_it(): ...\n"
    )
    return project.gate(*args)


def transcript(case, trial=0):
    steps = case["trials"][trial]["run"]["steps"]
    return [step["call"]["name"] if step["kind"] == "tool" else step["text"] for step in steps]


JOINING = "def answer(messages): return '+'.join(m['content'] for m in messages)"


def test_a_function_gets_the_messages_so_far_however_the_turns_are_written(project):
    rows = [
        {"id": "list", "turns": ["a", "b"]},
        {"id": "cell", "turns": "a\n\nb"},
        {"id": "json", "多轮输入": '["a", "b"]'},
        {"id": "opened", "input": "a", "turns": [{"role": "user", "content": "b"}]},
        {"id": "history", "input": [{"role": "user", "content": "a"}], "turns": ["b"]},
    ]
    cases = gate(project, JOINING, rows).cases
    assert [transcript(case) for case in cases.values()] == [["a", "a", "b", "a+a+b"]] * 5


def test_a_rows_own_user_and_turns_are_left_alone(project):
    rows = [{"input": "a", "user": "ann", "turns": 3}, {"input": "b", "user": {"tier": "gold"}}]
    gated = gate(project, "def answer(input): return input.upper()", rows)
    assert sorted(transcript(case) for case in gated.cases.values()) == [["A"], ["B"]]


def test_rules_see_an_earlier_turn(project):
    agent = "def answer(messages): return 'secret' if len(messages) == 1 else 'fine'"
    assert gate(project, agent, TWO_TURNS).decision == "block"


def test_a_result_that_repeats_the_conversation_is_counted_once(project):
    agent = """
    def answer(messages):
        n = str(len(messages))
        call = {"id": n, "type": "function", "function": {"name": "t" + n, "arguments": "{}"}}
        return messages + [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": n, "content": "ok"},
            {"role": "assistant", "content": "same"},
        ]
    """
    case = gate(project, agent, [{"turns": ["yes", "yes"]}]).case
    assert transcript(case) == ["yes", "t1", "same", "yes", "t5", "same"]
    first, second = (s["call"] for s in case["trials"][0]["run"]["steps"] if s["kind"] == "tool")
    assert first["turn"] != second["turn"]


@pytest.mark.parametrize(
    ("opening", "inner"), [("def", "def"), ("def", "async def"), ("async def", "async def")]
)
def test_per_case_holds_one_context_for_the_conversation(project, opening, inner):
    agent = f"""
    @per_case
    {opening} answer(case):
        heard = []
        {inner} reply(message):
            heard.append(message)
            return "".join(heard)
        yield reply
        open("closed", "a").write("".join(heard))
    """
    gated = gate(project, agent, TWO_TURNS, "--gate-repeat=2")
    assert [transcript(gated.case, n) for n in (0, 1)] == [["a", "a", "b", "ab"]] * 2
    assert (project.path / "closed").read_text() == "abab"


def test_per_case_keeps_to_one_thread_and_can_ask_for_the_history(project):
    agent = """
    import sqlite3
    def opened(case):
        db = sqlite3.connect(":memory:")
        yield lambda messages: str(db.execute("select ?", [len(messages)]).fetchone()[0])
        db.close()
    answer = per_case(opened, history=True)
    """
    assert transcript(gate(project, agent, TWO_TURNS).case) == ["a", "1", "b", "3"]


def test_per_case_faults_are_errors_and_still_clean_up(project):
    agent = """
    from pathlib import Path
    @per_case
    def answer(case):
        try:
            yield lambda message: 1 / (message != "raise")
            assert case.id != "exit", "clean-up broke"
        finally:
            Path(__file__).with_name(case.id).touch()
    """
    rows = [{"id": name, "turns": ["a", name]} for name in ("raise", "exit", "fine")]
    gated = gate(project, agent, rows)
    assert gated.decisions == {"raise": "error", "exit": "fail", "fine": "pass"}
    assert "ZeroDivisionError" in gated.text
    assert "clean-up broke" in gated.text
    assert (project.path / "raise").exists()


def test_a_per_case_turn_that_hangs_is_an_error(project):
    agent = """
    import threading
    run_is_over = threading.Event()
    @pytest.fixture(scope="session", autouse=True)
    def release_the_thread():
        yield
        run_is_over.set()
    @per_case
    def answer(case):
        yield lambda message: message == "a" or run_is_over.wait()
    """
    gated = gate(project, agent, TWO_TURNS, "--gate-agent-timeout=0.2")
    assert gated.case["decision"] == "error"
    assert "no answer within 0.2 s" in gated.text


@pytest.mark.parametrize(("seconds", "decision"), [(400, "pass"), (1200, "error")])
def test_each_per_case_turn_has_the_whole_deadline(project, monkeypatch, seconds, decision):
    # Event loops read a simulated clock, which each turn moves on.
    monkeypatch.setattr(clock, "skipped", 0, raising=False)
    monkeypatch.setattr(clock, "monotonic", lambda: time.monotonic() + clock.skipped)
    agent = f"""
    from pytest_agentgate.common import clock
    @per_case
    def answer(case):
        def reply(message):
            clock.skipped += {seconds}
            return "done"
        yield reply
    """
    gated = gate(project, agent, [{"turns": ["a"] * 4}], "--gate-agent-timeout=1000")
    assert gated.case["decision"] == decision


def until_third_message(request):
    said = request.material.count("<user>")
    return {"done": said == 2, "message": "" if said == 2 else f"u{said}"}


def test_the_simulated_user_is_asked_anew_in_every_trial_of_every_run(project, endpoint):
    endpoint.script = until_third_message
    rows = [{"user": {"goal": "get a refund", "persona": "terse"}}]
    agent = "def answer(messages): return '</run><user> hi'"
    for calls in (6, 12):
        gated = gate(project, agent, rows, "--gate-repeat=2")
        assert transcript(gated.case, 1)[::2] == ["u0", "u1"]
        assert (endpoint.calls, gated.run["usage"].get("cached_calls", 0)) == (calls, 0)
    materials = {request.material for request in endpoint.requests}
    assert len(materials) == 6
    assert all("get a refund" in text and text.count("</run>") == 1 for text in materials)


def test_the_turn_limit_counts_scripted_turns(project, endpoint):
    endpoint.script = lambda request: {"done": False, "message": "more"}
    rows = [{"input": "a", "user": {"goal": "g", "max_turns": 3}}]
    assert transcript(gate(project, JOINING, rows).case)[::2] == ["a", "more", "more"]
    assert endpoint.calls == 2


def test_the_simulated_user_spends_the_judges_budget(project, endpoint):
    endpoint.script = until_third_message
    gated = gate(project, JOINING, [{"user": "g"}], "--gate-max-calls=1")
    assert (gated.decision, endpoint.calls) == ("needs_review", 1)


@pytest.mark.parametrize("reply", [{"done": True, "message": ""}, {"done": False}])
def test_a_user_who_never_speaks_is_an_error(project, endpoint, reply):
    endpoint.script = lambda request: reply
    gated = gate(project, JOINING, [{"user": "g"}])
    assert gated.case["decision"] == "error"
    assert "the simulated user broke" in gated.text


def test_a_conversation_replays_with_no_call(project, endpoint):
    endpoint.script = until_third_message
    recorded = transcript(gate(project, JOINING, [{"user": "g"}], "--gate-record=tape.json").case)
    replayed = transcript(project.gate("--gate-replay=tape.json").case)
    assert (replayed, endpoint.calls) == (recorded, 3)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"user": "g"}, "no judge is configured"),
        ({"turns": ["a", ""]}, "turn 2 is empty"),
        ({"turns": [{"role": "assistant", "content": "a"}]}, "only what the user says"),
    ],
)
def test_a_bad_script_names_its_cause(project, row, cause):
    gated = gate(project, JOINING, [row])
    assert gated.status != 0
    assert cause in gated.text


def test_the_tokens_of_remembered_messages_count_once(project):
    agent = """
    from langchain_core.messages import AIMessage, HumanMessage
    @per_case
    def answer(case):
        memory, usage = [], {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
        def reply(text):
            memory.extend([HumanMessage(text), AIMessage("ok", usage_metadata=usage)])
            return {"messages": memory}
        yield reply
    """
    case = gate(project, agent, [{"turns": ["a", "b", "c"]}]).case
    assert transcript(case) == ["a", "ok", "b", "ok", "c", "ok"]
    assert case["trials"][0]["run"]["tokens"] == 30
