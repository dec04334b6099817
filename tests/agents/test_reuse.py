"""`--gate-reuse` and `--gate-offline`, through real runs."""

import json
import shutil
import time

import pytest
import string_agents
from string_agents import KEY

from pytest_agentgate.cli.main import main

AGENT = """
import os, uuid, openai, string_agents
client = openai.OpenAI(base_url={url!r}, api_key=os.environ.get("OPENAI_API_KEY", "x"))

def ask(messages):
    system = {{"role": "system", "content": os.environ.get("PROMPT", "Help. " * 300)}}
    return client.chat.completions.create(
        model="m", messages=[system, *messages], tools=string_agents.CHAT_TOOLS
    ).choices[0].message

def answer(question):
    question = question if isinstance(question, str) else question[-1]["content"]
    (call,) = ask(string_agents.asking(question)).tool_calls
    _, asked, result = messages = string_agents.after_call(question, call.function.arguments)
    asked["tool_calls"][0]["id"] = result["tool_call_id"] = uuid.uuid4().hex
    if question == os.environ.get("CHANGED"):
        result["content"] += " (v2)"
    return ask(messages).content + os.environ.get("SUFFIX", "")

@pytest.mark.agent("test_gate:answer")
@pytest.mark.dataset({rows!r})
@pytest.mark.hard_gate(rules.not_contains("bad"))
{marker}
def test_it(): ...
"""
ROWS = [{"id": f"case-{n}", "input": f"case-{n}"} for n in range(3)]


@pytest.fixture
def gate(project, model):
    def gate(*args, rows=ROWS, marker="", **options):
        project.module(AGENT.format(url=model.url, rows=rows, marker=marker))
        before = len(model.requests)
        gated = project.gate("--gate-reuse=store", *args, **options)
        gated.live = len(model.requests) - before
        return gated

    return gate


def runs(gated):
    return {name: [t["run"] for t in case["trials"]] for name, case in gated.cases.items()}


def outputs(gated):
    return {name: [run["output"] for run in trials] for name, trials in runs(gated).items()}


def test_only_what_a_change_reached_goes_live_and_the_difference_is_shown(gate, monkeypatch):
    assert (gate().live, gate().live) == (6, 0)
    monkeypatch.setenv("CHANGED", "case-1")
    gated = gate()
    assert (gated.live, gated.run["usage"]["reused_calls"]) == (1, 5)
    assert runs(gated)["case-0"][0]["first_difference"] is None
    assert runs(gated)["case-1"][0]["first_difference"].splitlines() == [
        "request 2 differs from the nearest stored one at messages[3].content",
        "- found case-1",
        "+ found case-1 (v2)",
    ]
    (first,) = runs(gated)["case-1"]
    again = gate()
    (later,) = runs(again)["case-1"]
    assert again.live == 0
    assert later["first_difference"] == f"when it was stored, {first['first_difference']}"
    monkeypatch.setenv("PROMPT", "Be brief.")
    assert gate().live == 6
    monkeypatch.setenv("CHANGED", "case-2")
    gate()
    assert runs(gate())["case-2"][0]["first_difference"].endswith("+ found case-2 (v2)")


def test_a_change_after_the_last_reply_is_caught_with_no_call(gate, monkeypatch):
    gate()
    monkeypatch.setenv("SUFFIX", " bad")
    gated = gate()
    assert (gated.live, gated.decision) == (0, "block")


def test_each_trial_keeps_its_own_replies_and_a_failure_cannot_be_rerolled(gate, model):
    model.answer = "bad {count}"
    first = gate("--gate-repeat=2", "--gate-concurrency=1")
    assert first.live == 12
    model.answer = "good"
    again = gate("--gate-repeat=2")
    assert (again.live, again.decision, outputs(again)) == (0, "block", outputs(first))
    assert len(set(outputs(again)["case-0"])) == 2


def test_reused_calls_keep_their_latency_and_errors_are_not_stored(gate, model, project):
    model.faults = [429]
    gate(rows=ROWS[:1])
    (path,) = project.path.glob("store/trials/*")
    lines = [json.loads(line) | {"seconds": 50} for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    gated = gate(rows=ROWS[:1])
    assert (len(lines), gated.live) == (2, 0)
    assert runs(gated)["case-0"][0]["latency"] >= 100


def test_a_date_is_a_miss_that_offers_a_pattern_which_applies_at_once(gate, monkeypatch):
    monkeypatch.setenv("PROMPT", "Today is 2026-01-01.")
    gate()
    monkeypatch.setenv("PROMPT", "Today is 2026-01-02.")
    gated = gate("--gate-offline")
    assert (gated.live, set(gated.decisions.values())) == (0, {"error"})
    assert r"--gate-volatile '\d{4}-\d\d-\d\d'" in gated.text
    assert gate("--gate-offline", r"--gate-volatile=\d{4}-\d\d-\d\d").decision == "pass"


def test_offline_needs_no_key_or_address_for_the_judge_or_a_simulated_user(
    gate, endpoint, monkeypatch
):
    grade = endpoint.script

    def script(request):
        if "Goal:" not in request.material:
            return grade(request)
        return {"done": "<user>" in request.material, "message": "case-1"}

    endpoint.script = script
    options = {"rows": [{"id": "a", "user": "Look"}], "marker": '@pytest.mark.rubric("tone")'}
    first, paid = gate(**options), endpoint.calls
    monkeypatch.setenv("OPENAI_API_KEY", "")
    monkeypatch.setenv("AGENTGATE_JUDGE_BASE_URL", f"{endpoint.url}/elsewhere")
    again = gate("--gate-offline", **options)
    assert (first.live, paid, again.live, endpoint.calls) == (4, 3, 0, 3)
    assert again.decisions == first.decisions != {"a": "error"}


def test_the_store_holds_no_secret_and_shares_long_texts(gate, project, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("PROMPT", f"Use {KEY}. " * 200)
    assert (gate().live, gate().live) == (6, 0)
    assert len(list(project.path.glob("store/shared/*"))) == 1
    model.answer = f"it is {KEY}"
    assert "held a secret" in gate(rows=[{"input": "case-9"}]).text
    assert not any(KEY in path.read_text() for path in project.path.glob("store/**/*.json*"))


def test_stores_merge_by_copying_and_survive_a_kill(gate, project, model):
    store = project.path / "store"
    first = gate()
    store.rename(project.path / "theirs")
    model.answer = "later"
    gate()
    shutil.copytree(project.path / "theirs", store, dirs_exist_ok=True)
    assert outputs(gate()) == outputs(first)
    for path in store.glob("trials/*"):
        path.write_bytes(path.read_bytes()[:-40])
    assert (gate().live, gate().live) == (3, 0)


def test_workers_share_the_store(gate, project):
    shutil.copy(string_agents.__file__, project.path)
    assert (gate("-n2", process=True).live, gate("--gate-offline").live) == (6, 0)


def test_replies_expire_and_are_pruned_and_a_release_reuses_none(gate, project, capsys):
    gate()
    assert gate("--gate-stage=release").live == 6
    for path in list(project.path.glob("store/trials/*"))[:2]:
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        old = {"at": time.time() - 31 * 86400}
        path.write_text("".join(json.dumps(line | old) + "\n" for line in lines))
    assert "over 30 days old" in gate("--gate-offline").text

    def command(*args):
        capsys.readouterr()
        assert main(["reuse", *args, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert command("show", "store")["suites"] == {
        "test_gate.py::test_it": {"replies": 6, "expired": 4}
    }
    assert command("prune", "store")["removed"] == 4
    assert gate().live == 4
    assert command("prune", "store", "--max-mb=0.0001")["bytes"] == 0


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("store.json", {"format": 9}, "upgrade pytest-agentgate"), ("notes.txt", "x", "other files")],
)
def test_a_folder_that_is_not_this_releases_store_is_refused(gate, project, name, content, cause):
    project.write(f"store/{name}", content)
    gated = gate()
    assert (gated.live, gated.status, cause in gated.text) == (0, 4, True)
