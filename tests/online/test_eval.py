import json
import subprocess
import sys
import time

import pytest
from fake_judge import Request, error

from pytest_agentgate.traffic import evaluation

JUDGED = "rubric: {criteria: [{id: polite, description: The agent is polite.}]}\n"
ROWS = [{"id": f"r{n}", "input": f"q{n}", "output": f"a{n}", "tool_calls": []} for n in range(200)]


@pytest.fixture
def evaluate(agentgate):
    return lambda *words: agentgate("eval", "gate_a.yaml", *words, "--out=out", "--json")


@pytest.fixture
def ids(evaluate, results):
    def graded(*words):
        ran = evaluate(*words)
        assert ran.status in (0, 1), ran.err
        return [case["id"] for case in results("out")]

    return graded


@pytest.mark.parametrize("in_memory", [0, 10**6])
def test_traces_give_an_ordinary_record(project, evaluate, results, traces, monkeypatch, in_memory):
    monkeypatch.setattr(evaluation, "_SMALL", in_memory)
    project.write("t.jsonl", traces.lines(range(3)) + traces.lines([3], "delete_account"))
    ran = evaluate("t.jsonl", "--progress")
    assert (ran.status, ran.json["decision"], ran.json["partial"]) == (1, "block", False)
    assert ran.json == json.loads((project.path / "out/run.json").read_text())
    assert [case["decision"] for case in results("out")] == ["pass"] * 3 + ["fail"]
    assert "grading" in ran.err


def test_it_agrees_with_pytest_on_real_trials(project, evaluate, shared_data):
    dataset = {
        "source": str(shared_data / "tau-bench/gpt-4o-airline.json"),
        "recorded": True,
        "fields": {"id": "task_id", "trajectory": "traj"},
    }
    project.write("gate_a.yaml", {"dataset": dataset, "rules": {"max_tool_calls": 10}})
    ours, theirs = evaluate().json, project.gate(out="other").run
    assert ours["metrics"]["pass_rate"] == pytest.approx(1 - 34 / 200)
    for key in ("metrics", "dataset_version", "partial", "reasons"):
        assert ours[key] == theirs[key]
    assert "ran 5 of 50 cases" in evaluate("--limit=5").json["partial_reasons"][-1]


def test_a_trace_that_a_rotation_split_is_one_case(project, evaluate, results, traces):
    for number, span in enumerate(traces.spans(0, "delete_account")):
        project.write(f"logs/t{number}.jsonl", [traces.export([span])])
    project.write("logs/rows.csv", "id,input,output,tool_calls\nrow,q,a,[]\n")
    evaluate("logs")
    found = {case["id"]: (case["decision"], case["input"]) for case in results("out")}
    assert found == {traces.id(0): ("fail", "where is order 0?"), "row": ("pass", "q")}


def test_a_sample_depends_on_ids_and_seed_alone(project, evaluate, ids):
    project.write("t.jsonl", ROWS)
    project.write("reversed.jsonl", ROWS[::-1])
    some = set(ids("t.jsonl", "--sample=20%"))
    assert 25 < len(some) < 55
    assert some == set(ids("reversed.jsonl", "--sample=0.2"))
    assert some < set(ids("t.jsonl", "--sample=0.5"))
    assert some != set(ids("t.jsonl", "--sample=0.2", "--seed=1"))
    few = set(ids("t.jsonl", "--limit=7"))
    assert len(few) == 7
    assert few == set(ids("reversed.jsonl", "--limit=7")) < some
    assert evaluate("t.jsonl", "--limit=7").json["partial"]


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (["--since=4h"], [0, 2]),
        (["--since=1 day", "--until=1h30m"], [1]),
        (["--where=service.name=Billing"], [2]),
        (["--where", "tool != refund"], [0, 2]),
        (["--where=input~order 1"], [1]),
        (["--where=tool=lookup", "--where=attributes.service.name!~bill"], [0]),
    ],
)
def test_windows_and_filters(project, ids, traces, words, numbers):
    billing = json.dumps(traces.export(traces.spans(2), "billing"))
    project.write("t.jsonl", traces.lines([0]) + traces.lines([1], "refund", age=18000) + billing)
    assert ids(*words, "t.jsonl") == [traces.id(number) for number in numbers]


def test_times_as_logs_spell_them(project, ids):
    old = ["2020-03-04", "2020/3/4 10:00", "4 Mar 2020", "2020年3月4日", 1583280000000]
    rows = [
        {"id": f"r{n}", "output": "a", "tool_calls": [], "at": at}
        for n, at in enumerate([time.time(), *old])
    ]
    project.write("t.jsonl", rows)
    assert ids("t.jsonl", "--since=1h", "--field=timestamp=at") == ["r0"]
    window = ["--since=2020-03-04", "--until=2020-03-05", "--field=timestamp=at"]
    assert len(ids("t.jsonl", *window)) == len(old)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set here")
def test_a_time_with_no_zone_is_local(project, ids, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CST-8")
            time.tzset()
            ago = {f"{h}h": time.ctime(time.time() - h * 3600) for h in (1, 3, 5, 11)}
            rows = [
                {"id": name, "output": "a", "tool_calls": [], "timestamp": at}
                for name, at in ago.items()
            ]
            project.write("t.jsonl", rows)
            assert ids("t.jsonl", "--since=4h") == ["1h", "3h"]
    finally:
        time.tzset()


def test_the_file_is_the_task_and_flags_add_to_it(project, ids):
    project.write("t.jsonl", [{"id": n, "reply": "a", "cost": n} for n in range(9)])
    online = {"traces": "t.jsonl", "fields": {"output": "reply"}, "where": "cost>=5"}
    project.write("gate_a.yaml", {"rules": "no_pii", "online": online})
    assert ids("--where=cost<7") == ["5", "6"]


def test_with_no_traces_it_runs_the_suites_agent(project, evaluate):
    project.write("upper.py", "def answer(text): return text.upper()")
    project.write("gate_a.yaml", "cases: [{input: hi}]\nagent: upper:answer\nrules: {equals: HI}")
    ran = evaluate()
    assert (ran.status, ran.json["usage"]["agent_calls"]) == (0, 1)


def test_a_stopped_run_resumes_without_paying_twice(project, evaluate, endpoint, results):
    project.write("gate_a.yaml", JUDGED)
    project.write("t.jsonl", ROWS[:12])
    stopped = evaluate("t.jsonl", "--max-calls=5")
    assert (stopped.status, stopped.json["usage"]["calls"]) == (3, 5)
    assert evaluate("t.jsonl", "--resume").status == 0
    assert (endpoint.calls, len(results("out"))) == (12, 12)
    project.write("t.jsonl", [row | {"output": "other"} for row in ROWS[:12]])
    assert "cannot resume" in evaluate("t.jsonl", "--resume").err


def test_traces_leave_the_projects_baseline_alone(project, evaluate):
    project.write("pyproject.toml", "[tool.agentgate]\nsave_baseline = 'baseline.json'")
    project.write("t.jsonl", ROWS[:2])
    assert evaluate("t.jsonl").status == 0
    assert not (project.path / "baseline.json").exists()


def test_judge_calls_overlap_and_a_refused_key_stops_the_run(project, evaluate, endpoint):
    project.write("gate_a.yaml", JUDGED)
    project.write("t.jsonl", ROWS[:16])
    endpoint.gather(16, Request.grades)
    assert evaluate("t.jsonl").status == 0
    endpoint.script = lambda request: error(401, "bad key")
    assert evaluate("t.jsonl", "--no-cache").json["decision"] == "needs_review"


def test_a_filter_that_leaves_nothing_does_not_pass(project, evaluate):
    project.write("t.jsonl", ROWS)
    ran = evaluate("t.jsonl", "--where=input=none")
    assert (ran.status, ran.json["decision"]) == (3, "needs_review")


@pytest.mark.parametrize(
    ("suite", "rows", "words", "message"),
    [
        (None, ROWS, ["--since=4h"], "has no `timestamp`"),
        (None, ROWS, ["--since=01/02/2027"], "no clear time"),
        (None, ROWS, ["--since=4"], "no clear time"),
        (None, ROWS, ["--since=1h", "--until=2h"], "swap them"),
        (None, ROWS, ["--where=servce!=x"], "no trace has the field 'servce'"),
        (None, ROWS, ["--where=latency>slow"], "needs a number"),
        (None, ROWS, ["--where=refund"], "needs a name and a value"),
        (None, ROWS, ["--sample=10"], "less than or equal to 1"),
        (None, ROWS, ["--limit=0"], "greater than or equal to 1"),
        (None, ROWS[:1] * 2, [], "t.jsonl:2: the id 'r0' is also at"),
        (None, [], [], "no trace to grade"),
        (None, [{"what": "ever"}], [], "no output or trajectory"),
        (JUDGED, ROWS, [], "no judge is configured"),
        ("rubric: correctness", ROWS, ["--judge-model=m"], "compares with `expected`"),
        ("name: x", ROWS, [], "nothing checks the agent"),
    ],
)
def test_bad_input(project, evaluate, suite, rows, words, message):
    project.write("t.jsonl", rows)
    if suite:
        project.write("gate_a.yaml", suite)
    ran = evaluate("t.jsonl", *words)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_the_program_runs_the_finalizers_of_an_agent(tmp_path):
    (tmp_path / "bot.py").write_text(
        "import os\n"
        "class Log:\n"
        "    def __del__(self, write=os.write): write(1, b'log closed')\n"
        "log = Log()\n"
        "def answer(question): return 'hi'\n"
    )
    suite = "{dataset: [{input: a}], agent: 'bot:answer', rules: [{contains: hi}]}"
    (tmp_path / "gate_a.yaml").write_text(suite)
    command = [sys.executable, "-m", "pytest_agentgate", "eval", "gate_a.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("log closed")
