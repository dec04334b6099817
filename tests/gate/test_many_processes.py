"""xdist, shards, resume and replay all give the record of one plain run."""

import json
import shutil
import socket
import subprocess
import sys

import pytest
from project import Gated

SUITE = """
    import datetime, enum, os, pathlib
    Colour = enum.Enum("Colour", "RED")
    OBJECTS = {"colour": Colour.RED, "day": datetime.date(2024, 1, 1)}
    ROWS = [{"input": f"退款 {n}", "weight": 1 + n % 3, **OBJECTS} for n in range(COUNT)]

    def bot(question):
        with open(os.environ["CALLS"], "a", encoding="utf-8") as calls:
            calls.write(question + "\\n")
        return f"answer to {question}"

    @pytest.fixture(scope="session")
    def agent():
        return bot

    @pytest.mark.dataset(ROWS)
    @pytest.mark.rubric("tone")
    @pytest.mark.gate(min_pass_rate=0.5)
    def test_it(case):
        if os.environ.get("DIE_AT") == case.input:
            os._exit(9)

    def test_ordinary(): ...
"""
COUNT = 40


@pytest.fixture
def calls(project, endpoint, monkeypatch):
    """Sets the suite up. Returns a function that takes the agent's calls so far."""
    path = project.path / "calls"
    monkeypatch.setenv("CALLS", str(path))
    endpoint.script = lambda r: r.grades(respectful=0 if "7" in r.material else 2)
    project.module(SUITE.replace("COUNT", str(COUNT)))

    def take():
        made = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return made

    return take


def essence(gated):
    run, cases = gated.run, gated.cases
    del run["metrics"]["latency_p50"], run["metrics"]["latency_p95"]
    for case in cases.values():
        del case["usage"], case["judge"]
        for trial in case["trials"]:
            del trial["run"]["latency"], trial["origin"]
    return [
        run[key] for key in ("decision", "partial", "metrics", "checks", "dataset_version")
    ], cases


@pytest.mark.parametrize("options", [["-n2"], ["-n4"], ["-n2", "--dist=worksteal"]])
def test_xdist_gives_the_same_record_and_calls_once(project, endpoint, calls, options):
    spread = project.gate(*options, "--gate-no-cache", out="spread")
    assert (spread.decision, endpoint.calls, len(calls())) == ("pass", COUNT, COUNT)
    assert spread.run["usage"]["calls"] == COUNT
    serial = project.gate()
    assert essence(spread) == essence(serial)
    assert (list(spread.cases), spread.outcomes) == (list(serial.cases), serial.outcomes)


def test_xdist_workers_look_ahead(project, endpoint, calls):
    endpoint.gather(16)
    assert (project.gate("-n2", "--gate-concurrency=16").decision, endpoint.peak) == ("pass", 16)


def test_a_killed_worker_is_one_error(project, calls, monkeypatch):
    monkeypatch.setenv("DIE_AT", "退款 11")
    gated = project.gate("-n2")
    assert (gated.decision, len(gated.cases)) == ("needs_review", COUNT)
    assert [c["summary"][:12] for c in gated.cases.values() if c["decision"] == "error"] == [
        "worker error"
    ]
    assert any("cut off" in note for note in gated.run["notes"])
    monkeypatch.delenv("DIE_AT")
    assert not any("cut off" in note for note in project.gate("-n2").run["notes"])


def test_a_budget_holds_across_workers(project, endpoint, calls):
    gated = project.gate("-n2", "--gate-max-calls=9")
    assert (gated.decision, gated.status, endpoint.calls <= 9) == ("needs_review", 1, True)


def test_socket_workers_need_no_shared_disk(project, calls, tmp_path):
    serial = project.gate("--gate-save-baseline=base.json")
    servers, options = [], []
    for name in "ab":
        (tmp_path / name).mkdir()
        for file in ("test_gate.py", "pytest.ini"):
            shutil.copy(project.path / file, tmp_path / name)
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
        servers.append(subprocess.Popen(command, cwd=tmp_path / name, stdout=subprocess.PIPE))
        options += ["--tx", f"socket={address}//chdir={tmp_path / name}"]
    try:
        for server in servers:
            assert any(b"Entering Accept loop" in line for line in server.stdout)
        remote = project.gate(
            "-d", *options, "--gate-baseline=base.json", out="remote", process=True
        )
    finally:
        for server in servers:
            server.kill()
            server.communicate()
    latencies = {"latency_p50": None, "latency_p95": None}
    assert remote.decision == "pass"
    assert remote.run["metrics"] | latencies == serial.run["metrics"] | latencies
    assert remote.run["regression"]["differences"][0]["pairs"] == COUNT
    assert list((tmp_path / "a/.agentgate").iterdir()) == [tmp_path / "a/.agentgate/cache"]


def test_shards_merge_into_one_decision(project, calls):
    shards = [project.gate(f"--gate-shard={n}/3", out=f"s{n}") for n in (1, 2, 3)]
    assert [(shard.run["partial"], shard.checks) for shard in shards] == [(True, {})] * 3
    assert len(calls()) == COUNT
    merged = project.command("merge", "s3", "s1", "s2", "--out=merged", "--json")
    assert json.loads(merged.stdout.str())["decision"] == "pass"
    assert essence(Gated(merged, project.path / "merged")) == essence(project.gate())
    for folders, message in [
        ("s1 s2", "3/3 is missing"),
        ("s1 s2 s2 s3", "2/3 is repeated"),
        ("out", "not a shard"),
    ]:
        refused = project.command("merge", *folders.split())
        assert (refused.ret, message in refused.stderr.str()) == (2, True)


def test_a_merge_compares_with_the_baseline_that_the_shards_leaned_on(project, endpoint, calls):
    project.module(SUITE.replace("COUNT", "20").replace("min_pass_rate=0.5", "max_error_rate=0"))
    project.gate("--gate-save-baseline=base.json")
    endpoint.script = lambda request: request.grades(respectful=0)
    for n in (1, 2):
        options = (f"--gate-shard={n}/2", "--gate-baseline=base.json", "--gate-no-cache")
        assert project.gate(*options, out=f"s{n}").decision == "pass"
    assert project.command("merge", "s1", "s2").ret == 1


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_a_killed_run_resumes(project, endpoint, calls, monkeypatch, options):
    monkeypatch.setenv("DIE_AT", "退款 20")
    killed = project.gate("--gate-concurrency=2", process=True)
    assert (killed.status, len(killed.cases), (killed.folder / "run.json").exists()) == (
        9,
        20,
        False,
    )
    with (killed.folder / "cases.jsonl").open("a") as lines:
        lines.write('{"id": "cut sho')
    monkeypatch.delenv("DIE_AT")
    resumed = project.gate("--gate-resume", *options)
    assert len(calls()) <= COUNT + 4 * 2
    assert endpoint.calls <= COUNT + 2
    assert essence(resumed) == essence(project.gate(out="whole"))


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_resume_refuses_a_changed_run_and_loses_nothing(project, calls, options):
    first = project.gate("--gate-agent-version=1")
    before = essence(first), calls()
    other_agent = project.gate("--gate-resume", "--gate-agent-version=2", *options)
    project.module(SUITE.replace("COUNT", str(COUNT + 1)).replace('"tone"', '"privacy"'))
    other_suite = project.gate("--gate-resume", "--gate-agent-version=1", *options)
    assert (other_agent.status, "agent version changed" in other_agent.text) == (4, True)
    assert (other_suite.status, "dataset" in other_suite.text, "rubric" in other_suite.text) == (
        4,
        True,
        True,
    )
    assert (essence(first), calls()) == (before[0], [])


def test_a_recording_replays_without_keys_and_regrades_without_the_agent(
    project, endpoint, calls, monkeypatch
):
    recorded = project.gate("--gate-record=tape.json", "-n2", out="first")
    assert len(calls()) == COUNT
    source = (project.path / "test_gate.py").read_text(encoding="utf-8")
    project.write("test_gate.py", source.replace('"tone"', '"relevance"'))
    assert project.gate("--gate-regrade=tape.json").decision == "pass"
    assert set(project.gate("--gate-replay=tape.json").decisions.values()) == {"error"}
    project.write("test_gate.py", source)
    for name in ("AGENTGATE_JUDGE_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name)
    assert essence(project.gate("--gate-replay=tape.json", "--gate-no-cache")) == essence(recorded)
    assert "no run of this case" in project.gate("--gate-replay=tape.json", "--gate-repeat=2").text
    assert (calls(), endpoint.calls) == ([], 2 * COUNT)


def test_one_run_takes_one_judge(project, calls, monkeypatch):
    # One at a time, so that the first five cases are the ones that get the calls.
    project.gate("--gate-max-calls=5", "--gate-concurrency=1")
    monkeypatch.setenv("AGENTGATE_JUDGE_MODEL", "other")
    resumed = project.gate("--gate-resume")
    assert (resumed.decision, len(resumed.cases)) == ("needs_review", 5)
    assert "use one judge for the whole run" in resumed.text
