"""pytest's own options and other plugins behave as usual."""

import signal
import sys
import time

import pytest

COUNTING = """
    import pathlib, time
    alive = True

    def bot(question):
        with open("calls", "a") as calls:
            calls.write(question + "\\n")
        seen = pathlib.Path("calls").read_text().split().count(question)
        {behaviour}

    @pytest.fixture(scope="session")
    def agent():
        global alive
        yield bot
        alive = False

    @pytest.mark.dataset([{{"id": f"c{{n}}", "input": f"c{{n}}"}} for n in range({count})])
    @pytest.mark.hard_gate(rules.not_contains("wrong"))
    @pytest.mark.rubric({{"criteria": [{{"id": "c", "rule": rules.not_contains("weak")}}]}})
    def test_it(): ...
"""


def suite(project, count, behaviour):
    project.module(COUNTING.format(count=count, behaviour=behaviour))


def calls(project):
    path = project.path / "calls"
    return path.read_text().split() if path.exists() else []


def test_an_unrelated_run_imports_and_writes_nothing(project):
    project.write(
        "test_other.py",
        """
        import sys, pytest
        @pytest.mark.agent
        @pytest.mark.dataset
        def test_light():
            heavy = {"openai", "pydantic", "yaml", "tabulate", "numpy", "asyncio"}
            assert not heavy & set(sys.modules)
        """,
    )
    command = (sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider")
    project.pytester.run(*command).assert_outcomes(passed=1)
    names = {path.name for path in project.path.iterdir()}
    assert names == {"pytest.ini", "test_other.py", "stdout", "stderr"}


def test_without_the_flag_gated_tests_are_skipped(project):
    suite(project, 3, "return question")
    project.pytester.runpytest().assert_outcomes(skipped=1)
    assert (calls(project), (project.path / ".agentgate").exists()) == ([], False)


def test_collecting_and_skipped_items_call_nothing(project):
    suite(project, 3, "return question")
    source = (project.path / "test_gate.py").read_text()
    skipped = (
        '@pytest.mark.skipif({}, reason="")\n'
        '@pytest.mark.dataset([{{"input": "x"}}])\n'
        "def test_{}(run): assert run.text\n"
    )
    project.write("test_gate.py", source + skipped.format(True, "b") + skipped.format('"1"', "c"))
    assert not project.gate("--collect-only").folder.exists()
    gated = project.gate()
    assert (gated.decision, gated.run["partial"], sorted(calls(project))) == (
        "needs_review",
        True,
        ["c0", "c1", "c2"],
    )


def test_exitfirst_stops_early_and_drains_before_teardown(project):
    suite(
        project,
        200,
        "time.sleep(0.1 * (question != 'c0')); alive or open('late', 'w'); return 'wrong'",
    )
    gated = project.gate("-x", "--gate-concurrency=4")
    assert (gated.decision, gated.outcomes, gated.run["partial"]) == ("block", {"failed": 1}, True)
    assert len(calls(project)) <= 4
    time.sleep(0.2)
    assert not (project.path / "late").exists()


def test_last_failed_reruns_only_the_failure(project):
    suite(project, 5, "return 'wrong' if (question, seen) == ('c3', 1) else question")
    project.gate()
    gated = project.gate("--lf")
    assert (gated.decision, gated.run["partial"], calls(project)[5:]) == ("pass", True, ["c3"])


def test_reruns_clear_an_error_but_not_a_hard_failure(project):
    suite(
        project,
        4,
        "return question if seen > 1 else {'c0': 'wrong', 'c1': 'weak', 'c2': 'fine'}[question]",
    )
    gated = project.gate("-p", "pytest_rerunfailures", "--reruns=1")
    assert gated.decisions == {"c0": "fail", "c1": "pass", "c2": "pass", "c3": "pass"}
    assert [len(case["attempts"]) for case in gated.cases.values()] == [1, 1, 0, 1]
    assert (gated.decision, gated.run["usage"]["agent_calls"], len(calls(project))) == (
        "block",
        7,
        7,
    )
    assert len((gated.folder / "cases.jsonl").read_text().splitlines()) == 4


def test_pytest_timeout_ends_one_item(project):
    suite(project, 3, "time.sleep(1e6 * (question == 'c1')); return question")
    gated = project.gate("-p", "pytest_timeout", "--timeout=2", process=True)
    assert gated.decisions == {"c0": "pass", "c1": "error", "c2": "pass"}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_leaves_a_whole_record_and_a_second_run_is_refused_meanwhile(project):
    suite(project, 50, "time.sleep(1e6 * (question == 'c5')); return question")
    # A shell that starts the tests in the background makes them ignore SIGINT.
    project.write(
        "conftest.py", "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    )
    process = project.start()
    lines = project.path / "out/cases.jsonl"
    wait_for(lambda: lines.exists() and lines.read_text().count("\n") == 49)
    second = project.gate()
    assert (second.status, "another run is using" in second.text) == (4, True)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (process.returncode, second.run["decision"], second.run["partial"]) == (
        2,
        "needs_review",
        True,
    )
    assert len(second.cases) == 49


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_stops_the_run_and_leaves_whole_lines(project):
    suite(project, 100, "return question")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))"
    project.write("conftest.py", limit)
    gated = project.gate(process=True)
    assert (gated.decision, "cannot write" in gated.text) == ("needs_review", True)
    assert 0 < len(gated.cases) < 100
