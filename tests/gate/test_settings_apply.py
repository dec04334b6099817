"""The limits on concurrency, and `--pdb`, change what a real run does."""

import textwrap

import pytest

SUITE = """
@pytest.mark.agent("test_gate:answer")
@pytest.mark.dataset([{"id": str(n), "input": n} for n in range(8)])
@pytest.mark.hard_gate(rules.contains("done"))
def test_it(case):
    note(f"body {case.id}")

def note(event):
    with open(Path(__file__).with_name("events"), "a") as events:
        print(event, file=events)
"""


def suite(project, agent, after=""):
    source = textwrap.dedent(agent)
    project.module(f"import asyncio, threading\nfrom pathlib import Path\n{source}{SUITE}{after}")


def events(project):
    return (project.path / "events").read_text().splitlines()


def test_agent_concurrency_can_exceed_the_general_limit(project):
    agent = """
    together = threading.Barrier(4)
    def answer(n):
        together.wait(15)
        return "done"
    """
    suite(project, agent)
    assert project.gate("--gate-concurrency=1", "--gate-agent-concurrency=4").decision == "pass"


@pytest.mark.parametrize("limit", [2, 3])
def test_agent_concurrency_holds_calls_back(project, limit):
    agent = """
    all_started, in_flight = asyncio.Event(), set()
    async def answer(n):
        in_flight.add(n)
        note(f"in flight {len(in_flight)}")
        await all_started.wait()
        in_flight.remove(n)
        return "done"
    """
    # This case starts last and needs no agent. When its rule runs, all others have had their turn.
    last = """
@rule
async def release(case, run):
    all_started.set()

@pytest.mark.dataset([{"id": "last", "input": "q", "output": "a"}], recorded=True)
@pytest.mark.hard_gate(release)
def test_last(): ...
"""
    suite(project, agent, last)
    gated = project.gate("--gate-concurrency=8", f"--gate-agent-concurrency={limit}")
    assert gated.decision == "pass"
    counts = [int(event.split()[-1]) for event in events(project) if "in flight" in event]
    assert max(counts) == limit


def test_judge_concurrency_replaces_the_general_limit(project, endpoint):
    project.module(
        """
        ROWS = [{"input": n, "output": f"Good morning, guest {n}!"} for n in range(8)]
        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.rubric("tone")
        def test_it(): ...
        """
    )
    endpoint.gather(4)
    gated = project.gate("--gate-concurrency=1", "--gate-judge-concurrency=4")
    assert gated.decision == "pass"
    assert endpoint.peak == 4


@pytest.fixture
def debugger(project):
    """The options for a debugger that notes the function which it stops in, and goes on."""
    project.write(
        "debugger.py",
        """
        import pdb, traceback

        class Debugger(pdb.Pdb):
            def interaction(self, frame, where):
                last = traceback.extract_tb(getattr(where, "__traceback__", where))[-1]
                with open("events", "a") as events:
                    print(f"stopped in {last.name}", file=events)
        """,
    )
    project.pytester.syspathinsert()
    return "--pdb", "--pdbcls=debugger:Debugger"


def test_a_call_has_no_deadline_under_the_debugger(project, debugger):
    suite(project, "def answer(n): return 'done'")
    # No call can meet this deadline.
    deadline = "--gate-agent-timeout=1e-9"
    assert set(project.gate(deadline).decisions.values()) == {"error"}
    assert project.gate(deadline, *debugger, out="debugged").decision == "pass"


def test_cases_run_one_at_a_time_under_the_debugger(project, debugger):
    suite(project, "def answer(n): note(f'agent {n}'); return 'done'")
    gated = project.gate(*debugger)
    assert events(project) == [f"{part} {n}" for n in range(8) for part in ("agent", "body")]
    assert "ran one case at a time: a debugger is on" in gated.text


def test_the_debugger_stops_where_the_agent_raised(project, debugger):
    suite(project, "def answer(n): return f'done {1 / n}'")
    assert project.gate(*debugger).decisions["0"] == "error"
    assert events(project)[0] == "stopped in answer"
