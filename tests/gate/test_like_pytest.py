"""A gated test sees its patches, threads, loops and fixtures as a plain test would."""

import http.server
import threading

import pytest

ROWS = 'ROWS = [{"id": f"c{n}", "input": str(n)} for n in range(6)]\n'
PAYMENTS = """
    import asyncio, functools
    from unittest import mock
    from freezegun import freeze_time

    class payments:
        @staticmethod
        def refund():
            open("refunded", "w").close()
            return "real"

    def fake():
        return "fake"

    def bare_patch(test):
        def wrapper():
            with mock.patch.object(payments, "refund", fake):
                test()
        return wrapper

    @pytest.fixture(scope="session")
    def agent():
        return lambda question: payments.refund()

    @pytest.mark.dataset(ROWS, repeat=2)
    @pytest.mark.hard_gate(rules.equals("fake"))
"""
ASYNCIO = ("-p", "pytest_asyncio.plugin", "-o", "asyncio_default_fixture_loop_scope=function")


def module(project, source):
    project.module("\n    " + ROWS + source)


@pytest.mark.parametrize(
    "test",
    [
        '@mock.patch.object(payments, "refund", fake)\n    def test_it(): ...',
        '@mock.patch.object(payments, "refund", return_value="fake")\n'
        "    def test_it(refund, run):\n"
        "        refund.assert_called_once()\n"
        "        assert isinstance(run, Run)",
        '@pytest.mark.asyncio\n    @mock.patch.object(payments, "refund", fake)\n'
        '    async def test_it(run): assert run.text == "fake"',
        "@bare_patch\n    def test_it(): ...",
        'def test_it(monkeypatch): monkeypatch.setattr(payments, "refund", fake)',
        "def test_it(monkeypatch, run):\n"
        '        monkeypatch.setattr(payments, "refund", fake)\n'
        '        assert run.text == "fake"',
    ],
)
def test_a_patch_covers_the_agent(project, test):
    module(project, f"{PAYMENTS}    {test}")
    gated = project.gate(*ASYNCIO)
    assert gated.decision == "pass", gated.text
    assert gated.run["usage"]["agent_calls"] == 12
    assert not (project.path / "refunded").exists()


def test_a_decorator_that_cannot_cover_the_agent_is_refused(project):
    decorator = """
    import functools
    def hiding(test):
        @functools.wraps(test)
        def wrapper():
            wrapper.__wrapped__()
        return wrapper
    """
    module(project, f"{decorator}{PAYMENTS}    @hiding\n    def test_it(): ...")
    gated = project.gate()
    assert gated.status == 4
    assert "move the decorator's work to a fixture" in gated.text
    assert not (project.path / "refunded").exists()


def test_no_agent_is_in_flight_while_a_body_runs_and_cases_still_overlap(project):
    project.module("""
        import threading, time
        in_flight, meeting = set(), threading.Barrier(4, timeout=15)

        def bot(question):
            in_flight.add(question)
            if question < 4:
                meeting.wait()
            time.sleep(0.001 * (question % 5))
            in_flight.remove(question)
            return "fine"

        @pytest.mark.agent("test_gate:bot")
        @pytest.mark.dataset([{"input": number} for number in range(200)])
        def test_it(run):
            assert not in_flight
    """)
    assert project.gate("--gate-concurrency=4").decision == "pass"


@pytest.mark.parametrize(
    ("scope", "options", "connection"),
    [
        ("function", (), "sqlite3.connect(':memory:')"),
        ("session", (), "sqlite3.connect(':memory:')"),
        ("session", ("--gate-agent-concurrency=1",), "sqlite3.connect(':memory:')"),
        ("function", (), "sqlalchemy.create_engine('sqlite://').connect().connection"),
    ],
)
def test_one_at_a_time_is_on_the_tests_own_thread(project, scope, options, connection):
    module(
        project,
        f"""
    import sqlite3, sqlalchemy, threading

    @pytest.fixture(scope={scope!r})
    def agent():
        db, thread = {connection}, threading.current_thread()
        def answer(question):
            assert threading.current_thread() is thread
            return db.execute("select 'good'").fetchone()[0]
        return answer

    @pytest.mark.dataset(ROWS)
    @pytest.mark.hard_gate(rules.equals("good"))
    def test_it(): ...
    """,
    )
    assert project.gate(*options).decision == "pass"


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_call_that_blocks_the_tests_thread_meets_its_deadline(project, kind):
    module(
        project,
        f"""
    import time

    @pytest.fixture
    def agent():
        {kind} answer(question):
            time.sleep(1e6 if question == "1" else 0)
            return "good"
        return answer

    @pytest.mark.dataset(ROWS[:3])
    @pytest.mark.hard_gate(rules.equals("good"))
    def test_it(): ...
    """,
    )
    gated = project.gate("--gate-agent-timeout=1", process=True)
    assert gated.decisions == {"c0": "pass", "c1": "error", "c2": "pass"}


def test_each_trial_gets_function_scoped_fixtures_of_its_own(project):
    module(
        project,
        """
    @pytest.fixture
    def ledger(tmp_path):
        return []

    @pytest.fixture
    def agent(ledger):
        return lambda question: ledger.append(20) or "done"

    @pytest.mark.dataset(ROWS, repeat=3)
    def test_it(ledger, case):
        assert ledger == [20] and case.id != "c4"
    """,
    )
    gated = project.gate()
    assert gated.outcomes == {"passed": 5, "failed": 1}
    assert [len(case["trials"]) for case in gated.cases.values()] == [3] * 6
    assert gated.run["usage"]["agent_calls"] == 18


@pytest.mark.parametrize("scope", ["session", "function"])
def test_an_assert_after_per_cases_yield_is_a_hard_failure(project, scope):
    module(
        project,
        f"""
    def opened(case):
        yield lambda question: iter(["do", "ne"])
        assert case.id != "c1", "wrong final state"

    @pytest.fixture(scope={scope!r})
    def agent():
        return per_case(opened)

    @pytest.mark.dataset(ROWS[:2])
    @pytest.mark.hard_gate(rules.equals("done"))
    @pytest.mark.gate(max_error_rate=1)
    def test_it(): ...
    """,
    )
    gated = project.gate()
    assert gated.decisions == {"c0": "pass", "c1": "fail"}
    assert gated.decision == "block"


@pytest.mark.parametrize(
    ("fixture", "options"),
    [
        ('@pytest_asyncio.fixture(scope="session", loop_scope="session")', ASYNCIO),
        ('@pytest.fixture(scope="session")', ("-p", "anyio.pytest_plugin")),
    ],
)
def test_an_mcp_session_serves_cases_together_on_its_fixtures_loop(project, fixture, options):
    project.write(
        "server.py",
        """
        import json, sys

        for line in sys.stdin:
            asked = json.loads(line)
            if "id" not in asked:
                continue
            version = asked.get("params", {}).get("protocolVersion")
            result = {
                "initialize": {
                    "protocolVersion": version,
                    "capabilities": {},
                    "serverInfo": {"name": "shop", "version": "1"},
                },
                "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
                "tools/call": {"content": [{"type": "text", "text": "pong"}]},
            }[asked["method"]]
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
        """,
    )
    module(
        project,
        f"""
    import asyncio, os, sys, pytest_asyncio
    from mcp import ClientSession, StdioServerParameters, stdio_client

    @pytest.fixture(scope="session")
    def anyio_backend():
        return "asyncio"

    {fixture}
    async def agent(anyio_backend):
        opened, closing = asyncio.Future(), asyncio.Event()
        meeting = asyncio.Barrier(6)

        async def hold():
            server = StdioServerParameters(command=sys.executable, args=["server.py"])
            with open(os.devnull, "w") as log:
                async with stdio_client(server, log) as pipes, ClientSession(*pipes) as session:
                    await session.initialize()
                    opened.set_result(session)
                    await closing.wait()

        async def answer(question):
            await meeting.wait()
            return (await session.call_tool("ping", {{}})).content[0].text

        holder = asyncio.create_task(hold())
        session = await opened
        yield answer
        closing.set()
        await holder

    @pytest.mark.dataset(ROWS)
    @pytest.mark.hard_gate(rules.equals("pong"))
    def test_it(): ...
    """,
    )
    gated = project.gate(*options, "--gate-agent-timeout=20")
    assert gated.decision == "pass", gated.text


def test_an_installed_plugins_fixture_means_one_at_a_time_unless_declared_inert(
    project, monkeypatch
):
    plugin = """
        import os, pytest

        @pytest.fixture(autouse=True)
        def own_name(request, monkeypatch):
            monkeypatch.setenv("CURRENT", request.node.name)
    """
    project.write("naming.py", plugin)
    module(
        project,
        """
    import os

    @pytest.fixture(scope="session")
    def agent():
        return lambda question: os.environ["CURRENT"]

    @pytest.mark.dataset(ROWS)
    @pytest.mark.hard_gate(rules.contains(rules.from_case("id")))
    def test_it(): ...
    """,
    )
    project.pytester.syspathinsert()
    assert project.gate("-p", "naming").decision == "pass"
    monkeypatch.setenv("AGENTGATE_INERT_FIXTURES", "own_name,monkeypatch")
    assert "one case at a time" not in project.gate("-p", "naming").text


def test_each_case_has_its_own_cassette(project):
    hits = []

    class Tool(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            hits.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"live")

        def log_message(self, *args): ...

    with http.server.HTTPServer(("127.0.0.1", 0), Tool) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        project.module(f"""
            import requests

            @pytest.fixture(scope="session")
            def agent():
                return lambda q: requests.get(f"http://127.0.0.1:{server.server_port}/{{q}}").text

            @pytest.mark.vcr
            @pytest.mark.dataset([{{"id": f"c{{n}}", "input": n}} for n in range(40)])
            @pytest.mark.hard_gate(rules.equals("live"))
            def test_it(): ...
        """)
        plugin = ("-p", "pytest_recording.plugin")
        assert project.gate(*plugin, "--record-mode=once").decision == "pass"
        assert project.gate(*plugin).decision == "pass"
        server.shutdown()
    assert len(list(project.path.glob("cassettes/*/*"))) == len(hits) == 40


def test_djangos_database_is_rolled_back_for_each_trial(project):
    project.write(
        "settings.py",
        """
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "dev.sqlite3"}}
        """,
    )
    module(
        project,
        """
    from django.contrib.auth.models import Group

    def create(question):
        Group.objects.create(name="staff")
        return f"{Group.objects.count()} group"

    @pytest.mark.django_db
    @pytest.mark.agent("test_gate:create")
    @pytest.mark.dataset(ROWS, repeat=2)
    @pytest.mark.hard_gate(rules.equals("1 group"))
    def test_it(): ...

    @pytest.mark.django_db
    def test_afterwards():
        assert Group.objects.count() == 0
    """,
    )
    gated = project.gate("-p", "pytest_django.plugin", "--ds=settings", process=True)
    assert gated.outcomes == {"passed": 7}


def test_a_frozen_clock_stops_neither_the_judge_nor_latency(project, endpoint):
    module(
        project,
        """
    import time
    from freezegun import freeze_time

    @pytest.fixture(scope="module")
    def agent():
        with freeze_time("2026-12-24"):
            yield lambda question: time.sleep(0.02) or "Thank you for asking about your order."

    @pytest.mark.dataset(ROWS)
    @pytest.mark.rubric("tone")
    def test_it(run):
        assert 0.02 <= run.latency < 1e6
    """,
    )
    assert project.gate("-p", "pytest_timeout", "--timeout=60", process=True).decision == "pass"


@pytest.mark.parametrize("declared", ["markers = dataset(name): the data that a test needs", ""])
def test_a_projects_own_marker_is_left_alone(project, declared):
    project.write("pytest.ini", f"[pytest]\n{declared}")
    project.module("""
        @pytest.fixture
        def run():
            return 0

        @pytest.mark.dataset("digits")
        def test_model(run):
            assert run
    """)
    project.pytester.runpytest().assert_outcomes(failed=1)
    if declared:
        assert "assert 0" in project.gate().text


def test_a_projects_own_marker_with_a_path_is_left_alone_beside_an_agent_fixture(project):
    project.write("pytest.ini", "[pytest]\nmarkers = dataset(path): the data that a test needs")
    project.module("""
        @pytest.fixture
        def agent():
            return 0

        @pytest.mark.dataset("digits.csv")
        def test_model(agent):
            assert agent
    """)
    project.pytester.runpytest().assert_outcomes(failed=1)


@pytest.mark.parametrize(
    ("test", "status", "message"),
    [
        (
            "@pytest.mark.hard_gates(rules.no_pii())\n    def test_it(run): assert run",
            4,
            "hard_gate`?",
        ),
        ("def test_it(run): ...", 4, "nothing checks"),
        ("def test_it(run): return run.text == 'no'", 1, "returned a bool"),
    ],
)
def test_a_check_that_cannot_fail_is_an_error(project, test, status, message):
    dataset = '@pytest.mark.dataset([{"input": "Hi", "output": "Hello"}], recorded=True)'
    module(project, f"    {dataset}\n    {test}")
    gated = project.gate()
    assert gated.status == status
    assert message in gated.text


def test_a_gate_flag_needs_the_gate(project):
    result = project.pytester.runpytest("--gate-stage=release")
    assert result.ret == 4
    assert "without --agent-gate" in result.stderr.str()


def test_last_failed_reruns_the_cases_behind_a_failed_check(project):
    project.module("""
        ROWS = [{"id": word, "input": word, "output": word} for word in ("fine", "rude", "curt")]

        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.soft_gate(rules.equals("fine"))
        @pytest.mark.gate(min_pass_rate=0.9)
        def test_it(): ...
    """)
    assert project.gate().decision == "block"
    assert project.gate("--lf").decisions == {"rude": "fail", "curt": "fail"}


@pytest.mark.parametrize("options", [(), ("-n2",)])
def test_fresh_trials_get_bodies_and_fixtures_and_the_sessions_are_set_up_once(project, options):
    project.module("""
        import os

        @pytest.fixture(scope="session")
        def agent():
            print("up", os.getpid(), file=open("events", "a"))
            broken = os.path.exists("broken")
            yield lambda number: "bad" if broken and number < 3 else "good"
            print("down", os.getpid(), file=open("events", "a"))

        @pytest.mark.dataset([{"id": f"c{n}", "input": n} for n in range(20)])
        @pytest.mark.soft_gate(rules.equals("good"))
        def test_it(run):
            print("body", file=open("bodies", "a"))
    """)
    assert project.gate("--gate-repeat=5", "--gate-save-baseline=b.json").decision == "pass"
    project.write("broken", "")
    project.write("events", "")
    project.write("bodies", "")
    gated = project.gate("--gate-baseline=b.json", *options)
    assert gated.decision == "block"
    assert gated.run["regression"]["confirmed"] == ["c0", "c1", "c2"]
    assert len((project.path / "bodies").read_text().split()) == gated.run["usage"]["agent_calls"]
    events = (project.path / "events").read_text().splitlines()
    assert len(events) == len(set(events)) == (4 if options else 2)


def test_a_body_cannot_pass_on_calls_that_were_not_seen(project):
    project.module("""
        @pytest.mark.dataset([{"id": "given", "input": "Hi", "output": "Hello"}], recorded=True)
        def test_verdict(verdict):
            assert not verdict.run.tool_calls

        @pytest.mark.hard_gate(rules.no_pii())
        def test_evaluate(evaluate):
            assert not evaluate("Hello").run.tool_calls
    """)
    assert set(project.gate().decisions.values()) == {"needs_review"}


@pytest.mark.parametrize("own", ["", "monkeypatch"])
def test_what_only_an_idle_plugin_asks_for_does_not_stop_cases_overlapping(project, own):
    project.module(f"""
        @pytest.mark.agent("builtins:str")
        @pytest.mark.dataset([dict(input="a"), dict(input="b")])
        @pytest.mark.hard_gate(rules.no_pii())
        def test_it({own}): ...
    """)
    gated = project.gate("-p", "pytest_django.plugin", process=True)
    assert gated.decision == "pass", gated.text
    assert ("one case at a time" in gated.text) == bool(own)
