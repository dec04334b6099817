"""Markers and plugins that act on one item at a time mean the same when cases overlap."""

import pytest

from pytest_agentgate.common import secrets

SUITE = """
    import time, warnings

    ROWS = [{"id": f"c{n}", "input": n} for n in range(3)]

    @pytest.fixture(scope="session")
    def agent():
        return lambda number: bot(number)
"""


def test_warning_filters_reach_their_own_cases_and_no_others(project):
    project.module(
        SUITE
        + """
    def bot(number):
        time.sleep(0.01 * number)
        warnings.warn("old", DeprecationWarning)
        return "fine"

    pytestmark = [pytest.mark.dataset(ROWS), pytest.mark.hard_gate(rules.equals("fine"))]
    def test_before(): ...
    @pytest.mark.filterwarnings("error")
    def test_strict(): ...
    def test_after(): ...
    """
    )
    gated = project.gate()
    assert gated.outcomes == {"passed": 6, "failed": 3}
    assert "test_strict: 3 cases in error" in gated.text
    assert "one case at a time" not in gated.text


def test_a_timeout_counts_an_items_own_case_and_not_the_wait_for_others(project):
    project.module(
        SUITE
        + """
    def bot(number):
        time.sleep(1e6 if number == 1 else 0.4)
        return "fine"

    @pytest.mark.dataset([{"id": f"c{n}", "input": n} for n in range(8)])
    def test_it(run):
        assert run.text == "fine"
    """
    )
    gated = project.gate(
        "-p", "pytest_timeout", "--timeout=2", "--gate-concurrency=2", process=True
    )
    assert gated.decisions == {f"c{n}": "error" if n == 1 else "pass" for n in range(8)}
    assert "no answer within 2 s; pytest-timeout sets" in gated.cases["c1"]["summary"]


def test_a_timeout_still_ends_a_body_that_waited(project):
    project.module(
        SUITE
        + """
    def bot(number):
        time.sleep(0.1 * number)
        return "fine"

    @pytest.mark.dataset(ROWS)
    def test_it(case, run):
        time.sleep(1e6 if case.input == 0 else 0)
    """
    )
    gated = project.gate("-p", "pytest_timeout", "--timeout=2", process=True)
    assert gated.decisions == {"c0": "error", "c1": "pass", "c2": "pass"}


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")
def test_a_failed_subtest_is_a_hard_failure_and_a_skipped_one_is_none(project):
    project.module(
        SUITE
        + """
    bot = lambda number: "fine"

    @pytest.mark.dataset(ROWS, repeat=2)
    @pytest.mark.gate(max_error_rate=1)
    def test_it(subtests, case, run):
        with subtests.test():
            pytest.skip("later")
        with subtests.test():
            assert case.input == 0
        if case.input == 2:
            pytest.skip("too late")
    """
    )
    gated = project.gate()
    assert gated.decisions == {"c0": "pass", "c1": "fail", "c2": "fail"}
    assert gated.decision == "block"


def test_an_assert_inside_a_task_group_is_a_hard_failure(project):
    project.module(
        SUITE
        + """
    import asyncio

    bot = lambda number: "fine"

    async def look_at(number):
        async with asyncio.TaskGroup():
            assert 2 / number == 2

    @pytest.mark.dataset(ROWS)
    def test_it(case, run):
        asyncio.run(look_at(case.input))
    """
    )
    assert project.gate().decisions == {"c0": "error", "c1": "pass", "c2": "fail"}


# Collects failed checks and fails the report afterwards, as pytest-check does.
SOFT_ASSERTS = """
    import pytest

    failures = []

    @pytest.fixture
    def check():
        return lambda holds: holds or failures.append(AssertionError("a check failed"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(call):
        report = yield
        if failures:
            report.outcome, report.longrepr = "failed", "a check failed"
            try:
                raise failures.pop()
            except AssertionError:
                call.excinfo = pytest.ExceptionInfo.from_current()
        return report
"""


def test_a_failure_that_a_plugin_adds_to_the_report_is_a_hard_failure(project):
    project.write("conftest.py", SOFT_ASSERTS)
    project.module(
        SUITE
        + """
    bot = lambda number: "weak" if number == 1 else "fine"
    trials = []

    @pytest.mark.dataset(ROWS, repeat=2)
    @pytest.mark.soft_gate(rules.equals("fine"))
    @pytest.mark.gate(min_pass_rate=0.1)
    def test_it(check, case):
        trials.append(case)
        # The last trial of c1, whose soft failure would be tolerated, and the first of c2.
        check(len(trials) not in (4, 5))
    """
    )
    gated = project.gate()
    assert gated.decisions == {"c0": "pass", "c1": "fail", "c2": "fail"}
    assert gated.outcomes == {"passed": 2, "failed": 2}


def test_a_fixture_that_the_body_requests_covers_the_agent(project):
    project.module(
        SUITE
        + """
    bot = lambda number: "real"

    @pytest.fixture
    def patched(monkeypatch):
        monkeypatch.setitem(globals(), "bot", lambda number: "fake")

    @pytest.mark.dataset(ROWS, repeat=2)
    @pytest.mark.hard_gate(rules.equals("fake"))
    def test_it(request):
        request.getfixturevalue("patched")
    """
    )
    gated = project.gate()
    assert gated.decision == "pass"
    assert "its body calls request.getfixturevalue()" in gated.text


def test_skips_properties_warnings_and_logs_hold_no_secret(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-live-Zq81hTy7Vb02NmXc45LpWe93")
    project.module(
        SUITE
        + """
    import logging, os

    KEY = os.environ["SHOP_API_KEY"]
    bot = lambda number: warnings.warn(f"{KEY} expires") or logging.error("sent %s", KEY) or "fine"

    @pytest.mark.dataset(ROWS)
    def test_it(case, record_property):
        record_property("sent", {"key": KEY})
        if case.input:
            (pytest.skip if case.input == 1 else pytest.xfail)(f"{KEY} was refused")
    """
    )
    text = project.gate("-rA", "--junitxml=junit.xml", "--log-cli-level=1", "--log-file=log").text
    log = (project.path / "log").read_text()
    junit = (project.path / "junit.xml").read_text()
    assert key[-12:] not in text + junit + log
    assert f"sent {secrets.MASK}" in log
    assert f"{secrets.MASK} expires" in text
    assert f"{secrets.MASK} was refused" in junit
