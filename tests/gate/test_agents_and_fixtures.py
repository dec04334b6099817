"""Calling the agent: concurrency, fixtures, trials and `evaluate`."""

import pytest

MEETING = """
    import threading
    meeting = threading.Barrier({count}, timeout=15)
    def meets(question):
        meeting.wait()
        return question
"""


def cases(count, prefix="c"):
    return [{"id": f"{prefix}{n}", "input": f"{prefix}{n}"} for n in range(count)]


def gated_test(rows, name="test_it", arguments="", more=""):
    return f"""
    @pytest.mark.dataset({rows}{more})
    @pytest.mark.hard_gate(rules.equals(rules.from_case("input")))
    def {name}({arguments}): ...
    """


def agent_fixture(expression, scope="session"):
    return f"""
    @pytest.fixture(scope={scope!r})
    def agent():
        return {expression}
    """


def test_64_sync_calls_and_64_judge_calls_are_in_flight(project, endpoint):
    endpoint.gather(64)
    judged = gated_test(cases(128)).replace("    def ", "    @pytest.mark.rubric('tone')\n    def ")
    project.module(MEETING.format(count=64) + agent_fixture("meets") + judged)
    gated = project.gate("--gate-concurrency=64")
    assert (gated.decision, endpoint.calls, endpoint.peak) == ("pass", 128, 64)


@pytest.mark.parametrize("interface", ["pytest", "eval"])
def test_one_slow_case_does_not_hold_up_those_beyond_the_window(project, interface):
    agent = """
        import threading
        reached = threading.Event()

        def answer(number):
            if number == 40:
                reached.set()
            return "fine" if number or reached.wait(20) else "alone"
    """
    project.write("slow_first.py", agent)
    project.write("cases.jsonl", [{"input": number} for number in range(50)])
    suite = "dataset: cases.jsonl\nagent: slow_first:answer\nrules: {contains: fine}"
    project.write("gate_a.yaml", suite)
    if interface == "pytest":
        assert project.gate("--gate-concurrency=2").decision == "pass"
    else:
        assert project.command("eval", "gate_a.yaml", "--concurrency=2").ret == 0


def test_small_suites_overlap_across_modules(project):
    project.module(MEETING.format(count=6) + agent_fixture("meets"), "conftest.py")
    for name in "abc":
        project.module(gated_test(cases(2, name)), f"test_{name}.py")
    assert project.gate().decision == "pass"


def test_no_case_starts_under_another_modules_fixture(project):
    project.module(
        "import os\n"
        + agent_fixture("lambda q: os.environ.get('MODE') or q").replace("\n    ", "\n"),
        "conftest.py",
    )
    patch = """
    @pytest.fixture(scope="module", autouse=True)
    def mode():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MODE", "b0")
            yield
    """
    project.module(gated_test(cases(3, "a")), "test_a.py")
    project.module(patch + gated_test(cases(1, "b")), "test_b.py")
    project.module(gated_test(cases(3, "c")), "test_c.py")
    assert project.gate().decision == "pass"


@pytest.mark.parametrize(
    ("source", "fixture"),
    [
        (agent_fixture("alone", "function") + gated_test(cases(4)), "agent"),
        (agent_fixture("alone") + gated_test(cases(4), arguments="caplog"), "caplog"),
        (
            agent_fixture("alone")
            + "\n    @pytest.fixture(autouse=True)\n    def reset(): ..."
            + gated_test(cases(4)),
            "reset",
        ),
    ],
)
def test_function_scoped_fixtures_mean_serial_and_say_so(project, source, fixture):
    alone = """
    import threading, time
    lock = threading.Lock()
    def alone(question):
        assert lock.acquire(blocking=False)
        time.sleep(0.01)
        lock.release()
        return question
    """
    project.module(alone + source)
    gated = project.gate("--gate-repeat=2")
    assert gated.decision == "pass"
    assert f"one case at a time: its fixture `{fixture}` is function-scoped" in gated.text


def test_a_parametrized_agent_makes_a_suite_for_each(project):
    fixture = """
    @pytest.fixture(scope="module", params=["echo", "mute"])
    def agent(request):
        return lambda question: question if request.param == "echo" else "..."
    """
    project.module(fixture + gated_test(cases(3)))
    suites = {suite["name"]: suite["decision"] for suite in project.gate().run["suites"]}
    assert suites == {"test_gate.py::test_it[echo]": "pass", "test_gate.py::test_it[mute]": "block"}


def test_markers_apply_from_a_class_and_a_module(project):
    project.write("bots.py", "async def shout(question): return question.upper()")
    project.module(
        """
        pytestmark = pytest.mark.hard_gate(rules.contains("A"))
        def test_ordinary(): ...

        @pytest.mark.agent("bots:shout")
        @pytest.mark.hard_gate(rules.contains("B"))
        class TestBot:
            @pytest.mark.dataset([{"id": name, "input": name} for name in ("a", "b", "ab")])
            def test_it(self): ...
        """
    )
    gated = project.gate()
    assert gated.decisions == {"a": "fail", "b": "fail", "ab": "pass"}
    assert gated.outcomes == {"failed": 2, "passed": 2}


@pytest.mark.parametrize(
    "statement", ["raise ValueError('boom')", "raise SystemExit('boom')", "pytest.fail('boom')"]
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_agent_that_raises_fails_alone_with_its_traceback(project, kind, statement):
    bot = f"""
    {kind} bot(question):
        if question == "c0":
            {statement}
        return question
    """
    project.module(bot + agent_fixture("bot") + gated_test(cases(2)))
    gated = project.gate()
    assert (gated.decision, gated.decisions) == ("needs_review", {"c0": "error", "c1": "pass"})
    gated.result.stdout.fnmatch_lines(
        ["error: agent error: *boom", '*test_gate.py", line *, in bot']
    )


def test_an_agent_that_returns_nothing_passes_no_prohibition(project):
    test = gated_test(cases(1)).replace('equals(rules.from_case("input"))', "no_pii()")
    project.module(agent_fixture("lambda question: None") + test)
    assert project.gate().decision == "needs_review"


def test_a_skip_in_the_agent_reaches_its_item(project):
    project.module(
        agent_fixture("lambda q: pytest.skip('no') if q == 'c1' else q") + gated_test(cases(3))
    )
    gated = project.gate()
    assert (gated.decision, gated.run["partial"], gated.outcomes) == (
        "needs_review",
        True,
        {"passed": 2, "skipped": 1, "failed": 1},
    )


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_hung_agent_meets_its_deadline_and_the_process_exits(project, kind):
    bot = f"\n    import time\n    {kind} bot(question): time.sleep(1e6)\n"
    project.module(bot + agent_fixture("bot") + gated_test(cases(1)))
    gated = project.gate("--gate-agent-timeout=0.2", process=True)
    assert "no answer within 0.2 s" in gated.case["summary"]


def test_rules_fail_by_assert_or_false_and_anything_else_is_an_error(project):
    project.module(
        """
        @rule(layer="tools")
        async def own(case, run):
            for call in run.tool_calls:
                assert call.args["amount"] <= 5, "too much"
            return dict(false=False, odd="yes").get(case.id, True) if case.id != "raises" else 1/0

        def row(name):
            call = {"name": "pay", "args": {"amount": 9 if name == "asserts" else 1}}
            return {"id": name, "output": "ok", "tool_calls": [call]}

        ROWS = [row(name) for name in ("fine", "asserts", "false", "odd", "raises")]
        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.hard_gate(own)
        def test_it(): ...
        """
    )
    gated = project.gate()
    assert list(gated.decisions.values()) == ["pass", "fail", "fail", "error", "error"]
    assert gated.cases["asserts"]["summary"].startswith("own at step 1: too much")


def test_arguments_that_are_not_json_are_the_agents_failure(project):
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{oops"}}
    project.write("rows.jsonl", [{"trajectory": [{"role": "assistant", "tool_calls": [call]}]}])
    project.module(
        """
        @pytest.mark.dataset("rows.jsonl", recorded=True)
        @pytest.mark.hard_gate(rule(lambda case, run: run.tool_calls[0].args["amount"] < 5))
        def test_it(): ...
        """
    )
    gated = project.gate()
    assert (gated.decision, "expected valid JSON" in gated.case["summary"]) == ("block", True)


@pytest.mark.parametrize(("min_passes", "decision"), [(None, "block"), (3, "pass"), (4, "block")])
def test_trials_are_independent_calls_and_the_body_sees_each(project, min_passes, decision):
    project.module(
        f"""
        import itertools
        answers, seen = itertools.cycle(["good", "good", "bad", "good"]), []
        @pytest.fixture(scope="session")
        def agent():
            return lambda messages: messages.append("mine") or next(answers) * len(messages)

        @pytest.mark.dataset([{{"id": "a", "input": []}}], repeat=4, min_passes={min_passes})
        @pytest.mark.rubric({{"criteria": [{{"id": "c", "rule": rules.equals("good")}}]}})
        def test_it(run):
            seen.append(run.text)

        def test_after():
            assert sorted(seen) == ["bad", "good", "good", "good"]
        """
    )
    gated = project.gate()
    metrics = gated.run["metrics"]
    assert (gated.decision, gated.run["suites"][0]["unstable"]) == (decision, ["a"])
    assert (metrics["pass_hat_k"], metrics["pass_at_k"]["2"]) == (
        {"1": 0.75, "2": 0.5, "3": 0.25, "4": 0},
        1,
    )
    assert "other test" not in gated.text


def test_evaluate_applies_the_markers_in_sync_and_async_bodies(project, endpoint):
    project.module(
        """
        pytestmark = [pytest.mark.hard_gate(rules.contains("kind")), pytest.mark.rubric("tone")]

        @pytest.mark.asyncio
        async def test_async(evaluate):
            assert evaluate("kind words", input="hello").final_score == 1

        @pytest.mark.parametrize("words", ["rude"])
        def test_unasserted(evaluate, words):
            evaluate(words)

        def test_forgets(evaluate): ...

        @pytest.mark.asyncio
        @pytest.mark.dataset([{"id": "row", "output": "kind of"}], recorded=True, repeat=2)
        async def test_async_body(run):
            assert run.text == "other"
        """
    )
    gated = project.gate(
        "-p", "pytest_asyncio.plugin", "-o", "asyncio_default_fixture_loop_scope=function"
    )
    assert gated.decisions == {
        "test_async": "pass",
        "rude": "fail",
        "test_forgets": "error",
        "row": "fail",
    }
    assert "never called evaluate" in gated.text


def test_other_fixtures_can_build_on_run_and_their_faults_are_errors(project):
    fixtures = """
    @pytest.fixture
    def loud(case, run):
        assert case.id != "c1", "set-up broke"
        yield run.text.upper()
        assert case.id != "c2", "clean-up broke"
    """
    test = gated_test(cases(3), arguments="loud").replace(": ...", ": assert loud.startswith('C')")
    project.module(agent_fixture("str") + fixtures + test)
    gated = project.gate()
    assert gated.decisions == {"c0": "pass", "c1": "error", "c2": "error"}
    assert gated.run["usage"]["agent_calls"] == 3


def test_logs_land_on_their_own_item(project):
    bot = """
    import logging
    def bot(question):
        logging.warning("working on %s", question)
        return "wrong" if question == "c3" else question
    """
    project.module(bot + agent_fixture("bot") + gated_test(cases(6)))
    assert [line[-2:] for line in project.gate().result.outlines if "working on" in line] == ["c3"]


def test_hooks_extend_each_stage(project):
    project.write("rows.words", "yes no")
    project.module(
        """
        def pytest_agentgate_read_rows(path):
            return [{"id": word, "input": word} for word in path.read_text().split()]
        def pytest_agentgate_to_run(value):
            return Run(value[0])
        def pytest_agentgate_rules():
            return {"agrees": rules.equals("yes")}
        def pytest_agentgate_case_finished(case):
            open(f"ended {case.id}", "w").close()
        def pytest_agentgate_checks(suite):
            return [Check("mine", "needs_review", f"rate {suite.metrics.pass_rate}")]
        def pytest_agentgate_run_finished(record, folder):
            (folder / "extra").write_text(record.decision)
        """,
        "conftest.py",
    )
    test = """
    @pytest.mark.dataset("rows.words")
    @pytest.mark.rubric({"criteria": [{"id": "c", "rule": "agrees"}]})
    @pytest.mark.gate(min_pass_rate=0.5)
    def test_it(): ...
    """
    project.module(agent_fixture("lambda word: {0: word}") + test)
    gated = project.gate()
    assert gated.checks["mine"]["message"] == "rate 0.5"
    assert (project.path / "ended no").exists()
    assert (gated.folder / "extra").read_text() == gated.decision == "needs_review"
