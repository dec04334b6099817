import json
import random
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest
from fake_judge import Request, error

from pytest_agentgate.extras.watch import tailing
from pytest_agentgate.extras.watch.rolling import Rolling, Sample
from pytest_agentgate.extras.watch.store import Store
from pytest_agentgate.suite.file import OnlineSpec

JUDGED = "rubric: {criteria: [{id: polite, description: The agent is polite.}]}\n"


@pytest.fixture
def once(agentgate):
    def run(*words, source="t.jsonl"):
        return agentgate(
            "watch", "gate_a.yaml", source, "--once", "--state=state", "--json", *words
        )

    return run


@pytest.fixture
def log(project):
    def append(text, name="t.jsonl"):
        with (project.path / name).open("a") as file:
            file.write(text)

    return append


def test_a_half_written_line_waits(once, log, traces, results):
    text = traces.lines(range(2))
    log(text[:-40])
    assert once().json["graded"] == 1
    log(text[-40:-1])
    assert once().json["graded"] == 2
    log("\n" + traces.lines([2]))
    once()
    assert [(c["id"], c["line"]) for c in results()] == [(traces.id(n), n + 1) for n in range(3)]


@pytest.mark.parametrize("source", ["t.jsonl", "t*"])
@pytest.mark.parametrize("how", ["rename", "twice", "collector", "copytruncate", "elsewhere"])
def test_rotation_loses_and_repeats_nothing(project, once, log, traces, results, how, source):
    path = project.path / "t.jsonl"
    log(traces.lines(range(3)))
    once(source=source)
    log(traces.lines([3]))
    if how == "copytruncate":
        shutil.copy(path, "t.jsonl.1")
        path.write_text("")
    else:
        path.rename({"elsewhere": "old.txt"}.get(how, "t.jsonl.2"))
    log(traces.lines([4]))
    if how in ("twice", "collector"):
        path.rename("t.jsonl.1" if how == "twice" else "t-2027-01-31T08-00-00.000.jsonl")
    log(traces.lines(range(5, 10)))
    once(source=source)
    assert sorted(case["id"] for case in results()) == [traces.id(n) for n in range(10)]


def test_equal_rows_without_ids_each_count_once(project, once, log, results):
    log('{"input": "hi", "output": "hello"}\n' * 3)
    once()
    shutil.copy("t.jsonl", "t.jsonl.1")
    once()
    assert len({case["id"] for case in results()}) == len(results()) == 3


def test_a_bad_line_is_an_error_and_the_rest_go_on(once, log, traces, results, monkeypatch):
    monkeypatch.setattr(tailing, "MAX_LINE", 2000)
    log('{"cut": \n[1]\n{"input": "no answer"}\n' + "x" * 5000 + "\n{}\n\n" + traces.lines([0]))
    assert once().json["counts"] == {"pass": 1, "fail": 0, "needs_review": 0, "error": 4}
    assert "t.jsonl:1: not valid JSON" in results()[0]["summary"]
    assert results()[-1]["line"] == 7


def test_a_trace_waits_for_its_root(once, log, traces, results):
    call, root = traces.spans(0, "delete_account", age=10**6)
    log(json.dumps(traces.export([call])) + "\n")
    first = once()
    assert (first.status, first.json["graded"], first.json["waiting"]) == (3, 0, 1)
    log(json.dumps(traces.export([root])) + "\n" + json.dumps(traces.spans(1)[0]) + "\n")
    assert once().json["waiting"] == 1
    assert [(c["decision"], c["input"]) for c in results()] == [("fail", "where is order 0?")]
    assert once("--trace-timeout=0").json["graded"] == 2


def test_a_late_span_changes_the_decision_and_not_the_count(once, log, traces, results):
    log(traces.lines([0, 1]))
    once()
    log(traces.lines([0], "delete_account", span=3) + traces.lines([1], span=3))
    status = once().json
    assert (status["graded"], status["rolling"]["pass_rate"]) == (2, 0.5)
    assert [case["decision"] for case in results()] == ["pass", "pass", "fail"]


def test_saved_traces_in_a_folder(once, shared_data):
    assert once(source=shared_data / "traces").json["counts"]["pass"] == 3


def test_sampling_filters_and_limit(once, log, traces, agentgate, results):
    log(traces.lines(range(40)))
    assert once("--sample=0.5", "--limit=3").json["graded"] == 3
    once("--sample=0.5")
    agentgate("eval", "gate_a.yaml", "t.jsonl", "--sample=0.5", "--out=out")
    assert [case["id"] for case in results()] == [case["id"] for case in results("out")]


def test_alerts_fire_once_and_resolve(project, once, log, traces):
    project.write("note.py", "import sys; open('told', 'a').write(sys.stdin.read())")
    words = ["--window=20", "--on-alert", f"{sys.executable} note.py"]
    log(traces.lines(range(20)))
    assert once(*words).status == 0
    log(traces.lines(range(20, 40), "delete_account", result="Error: denied"))
    ran = once(*words)
    names = {"min_pass_rate", "max_tool_error_rate", "max_drift"}
    assert (ran.status, {alert["name"] for alert in ran.json["alerts"]}) == (1, names)
    assert "ALERT: pass rate 0.75 is below 0.9" in ran.err
    assert (once(*words).status, once(*words).err.count("ALERT")) == (1, 0)
    log(traces.lines(range(40, 80)))
    assert once(*words).status == 0
    told = (project.path / "told").read_text()
    assert told == (project.path / "state/alerts.jsonl").read_text()
    states = [json.loads(line)["state"] for line in told.splitlines()]
    assert states == ["firing"] * 3 + ["resolved"] * 3


def test_steady_traffic_does_not_drift():
    chance, rolling, spec = random.Random(0), Rolling(), OnlineSpec(window=50)
    for number in range(3000):
        tools = chance.sample("abcde", chance.randint(0, 3))
        sample = Sample(str(number), True, chance.random(), tools, 0, None, chance.randint(1, 900))
        rolling.add(sample, spec.window, regraded=False)
        assert number % 10 or not list(rolling.changes(spec))
    assert rolling.figures(spec).drift > 0


def test_invented_quotes_lower_the_judges_confidence(project, once, log, traces, endpoint):
    project.write("gate_a.yaml", JUDGED)
    endpoint.script = lambda r: r.grades("never said" if "order 1" in r.material else None)
    log(traces.lines(range(2)))
    status = once("--min-traces=2").json
    assert status["rolling"]["judge_confidence"] == 0.5
    assert "min_judge_confidence" in [alert["name"] for alert in status["alerts"]]


def test_traces_outwait_a_judges_outage(project, watch, log, traces, endpoint, results, until):
    project.write("gate_a.yaml", JUDGED)
    endpoint.script = lambda r: error(402, "no balance") if r.number == 1 else Request.grades(r)
    log(traces.lines([0]))
    watching = watch("t.jsonl")
    until(results)
    log(traces.lines([1]))
    until(lambda: len(results()) == 2)
    assert "grading pauses" in watching.stop()
    assert [case["decision"] for case in results()] == ["pass", "pass"]


def test_killed_again_and_again(project, watch, once, log, traces, results, until):
    chance = random.Random(0)
    for turn in range(3):
        log(traces.lines(range(turn * 400, turn * 400 + 100)))
        watching, before = watch("t.jsonl"), len(results())
        for number in range(turn * 400 + 100, turn * 400 + 400):
            log(traces.lines([number]))
            if chance.random() < 0.005:
                (project.path / "t.jsonl").rename(f"t.jsonl.{number}")
        if turn % 2:
            until(lambda before=before: len(results()) > before)
        watching.stop(signal.SIGKILL)
    log("")
    assert once().json["graded"] == 1200
    assert sorted(case["id"] for case in results()) == [traces.id(n) for n in range(1200)]


def test_lines_that_were_written_and_never_committed_go(once, log, traces, results):
    log(traces.lines([0]))
    once()
    log(json.dumps({"id": traces.id(1)}) + '\n{"id": "cut sh', "state/cases.jsonl")
    log(traces.lines([1]))
    once()
    assert [case["id"] for case in results()] == [traces.id(0), traces.id(1)]


def test_a_state_that_cannot_be_used_is_refused(project, once, log, traces, agentgate):
    log(traces.lines([0]))
    once()
    with closing(Store(project.path / "state")):
        assert "another run is using" in once().err
    with closing(sqlite3.connect("state/state.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    assert "upgrade pytest-agentgate" in once().err
    project.write("state/state.sqlite", "not a database" * 100)
    assert "name a new folder" in once().err
    agentgate("eval", "gate_a.yaml", "t.jsonl", "--out=out")
    assert "no watch state" in once("--state=out").err
    assert "no file matches" in once("--state=new", source="typo.jsonl").err
    assert "only JSON files" in once("--state=new", source="t.csv").err


@pytest.mark.parametrize(("bad", "status"), [(1, 0), (2, 1), (9, 1)])
def test_an_alert_that_is_certain_does_not_wait_for_more_traces(once, log, traces, bad, status):
    log(traces.lines(range(bad), "delete_account"))
    assert once().status == status


def test_a_trace_that_met_an_outage_is_graded_after_it(
    project, once, log, traces, endpoint, results
):
    project.write("gate_a.yaml", JUDGED)
    endpoint.script = lambda r: error(503, "down", Retry_After="0")
    log(traces.lines(range(2)))
    assert once().json["counts"]["error"] == 2
    endpoint.script = Request.grades
    counts = once().json["counts"]
    assert (counts["pass"], counts["error"]) == (2, 0)
    assert [case["decision"] for case in results()] == ["error", "error", "pass", "pass"]
    assert once().json["waiting"] == 0
