"""What was paid for is kept, however a run ends."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
CASES = 30
BOT = """
    import os, time

    def answer(question):
        with open("calls", "a") as calls:
            calls.write(f"{question}\\n")
        time.sleep(1e6 if question == 3 and os.path.exists("slow") else 0)
        return "good"
"""
WITH_BODY = """
    @pytest.mark.agent("bot:answer")
    @pytest.mark.dataset("cases.jsonl")
    def test_it(run, case):
        assert run.text == "good" and case.input != 20
"""


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(project, *words):
    return subprocess.Popen(
        [sys.executable, "-m", *words],
        cwd=project.path,
        stdout=subprocess.DEVNULL,
        # A shell that starts the tests in the background makes them ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.fixture
def slow(project):
    project.write("bot.py", BOT)
    project.write("slow", "")
    project.write("cases.jsonl", [{"id": f"c{n}", "input": n} for n in range(CASES)])
    project.write("gate_a.yaml", "dataset: cases.jsonl\nagent: bot:answer\nrules: {contains: good}")
    return project


GATE = ("pytest", "--agent-gate", "--gate-out=out", "--junitxml=junit.xml")


@pytest.mark.parametrize(
    ("command", "number", "status"),
    [
        (GATE, "SIGKILL", -9),
        (GATE, "SIGTERM", 2),
        ((*GATE, "-n2"), "SIGTERM", 2),
        (("pytest_agentgate", "eval", "gate_a.yaml", "--out=out"), "SIGINT", 130),
    ],
)
def test_results_behind_a_slow_case_are_kept(slow, command, number, status):
    process = start(slow, *command)
    wait_for(lambda: len(lines(slow.path / "out/cases.jsonl")) == CASES - 1)
    process.send_signal(getattr(signal, number))
    assert process.wait(60) == status
    if number != "SIGKILL":
        run = json.loads((slow.path / "out/run.json").read_bytes())
        assert run["decision"] == "needs_review"
        assert run["usage"]["agent_calls"] == CASES
        assert (slow.path / "junit.xml").exists() == (command[0] == "pytest")
    (slow.path / "slow").unlink()
    assert slow.gate("--gate-resume").decision == "pass"
    assert lines(slow.path / "calls")[CASES:] == ["3"]


def test_trials_whose_bodies_never_ran_are_not_paid_again_and_are_recorded(slow):
    (slow.path / "gate_a.yaml").unlink()
    slow.module(WITH_BODY)
    process = start(slow, *GATE, "--gate-record=runs.json")
    wait_for(lambda: len(lines(slow.path / "out/.journal.jsonl")) >= CASES)
    process.kill()
    process.wait(60)
    (slow.path / "slow").unlink()
    resumed = slow.gate("--gate-resume", "--gate-record=runs.json")
    assert resumed.outcomes == {"passed": CASES - 1, "failed": 1}
    assert lines(slow.path / "calls")[CASES:] == ["3"]
    assert slow.gate("--gate-replay=runs.json", out="again").decisions == resumed.decisions


def test_resuming_a_finished_run_keeps_its_recording(slow):
    (slow.path / "slow").unlink()
    assert slow.gate("--gate-record=runs.json").decision == "pass"
    assert slow.gate("--gate-resume", "--gate-record=runs.json").decision == "pass"
    assert slow.gate("--gate-replay=runs.json", out="again").decision == "pass"
    assert len(lines(slow.path / "calls")) == CASES


def test_sigterm_leaves_no_child_running(project):
    child = "import os, time; print(os.getpid(), file=open('pids', 'a')); time.sleep(1e6)"
    project.write("child.py", child)
    suite = {"dataset": [{"input": n} for n in range(3)], "agent": {"command": "python child.py"}}
    project.write("gate_a.yaml", suite | {"rules": "no_pii"})
    process = start(project, *GATE)
    wait_for(lambda: len(lines(project.path / "pids")) == 3)
    process.terminate()
    process.wait(60)
    for pid in lines(project.path / "pids"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
