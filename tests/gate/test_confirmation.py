"""Fresh trials tell the cases that broke from the flaky ones."""

import json

import pytest

SUITE = """
    import collections, json
    @tool
    def wipe(): ...

    @pytest.fixture(scope="session")
    def agent():
        scripts, calls = json.load(open("scripts.json")), collections.Counter()
        def answer(question):
            script = scripts.get(question, "p")
            letter = script[min(calls[question], len(script) - 1)]
            calls[question] += 1
            if letter == "h":
                wipe()
            text = {"p": "good", "f": "bad", "h": "good"}[letter]
            return Run(text, tool_calls=[], latency=0.1, tokens=7)
        return answer

    @pytest.mark.dataset([{"id": f"q{n}", "input": f"q{n}"} for n in range(30)])
    @pytest.mark.hard_gate(rules.tool_not_called("wipe"))
    @pytest.mark.soft_gate(rules.contains("good"))
    def test_it(): ...
"""
COMPARE = "--gate-baseline=base.json"


@pytest.fixture
def rerun(project):
    """A letter a call, and the last for ever: p passes, f fails, h fails hard, e raises."""
    project.module(SUITE)
    project.write("scripts.json", {})
    project.gate("--gate-repeat=5", "--gate-save-baseline=base.json")

    def run(*options, out="out", **scripts):
        project.write("scripts.json", scripts)
        return project.gate(COMPARE, *options, out=out)

    return run


def test_the_broken_are_named_apart_from_the_flaky_and_no_rate_moves(project, rerun):
    gated = rerun("-v", q1="f", q2="fp")
    found = gated.run["regression"]
    assert (gated.decision, found["confirmed"], found["flaky"]) == ("block", ["q1"], ["q2"])
    assert gated.run["metrics"]["pass_rate"] == pytest.approx(28 / 30)
    assert found["differences"][0]["change"]["value"] == pytest.approx(-2 / 30)
    assert gated.run["usage"]["agent_calls"] == 30 + found["fresh_trials"] > 30
    assert "q1: passed 5 of 5 before, and 0 of" in gated.text
    again = json.loads(project.command("compare", "base.json", "out", "--json").stdout.str())
    assert again["regression"] == found


def test_bad_luck_in_many_cases_is_cleared(rerun):
    gated = rerun(q1="fp", q2="fp")
    assert (gated.decision, gated.run["regression"]["flaky"]) == ("pass", ["q1", "q2"])


def test_an_agent_that_does_as_well_as_before_is_not_asked_again(rerun):
    assert rerun().run["usage"]["agent_calls"] == 30


def test_workers_confirm_too(rerun):
    assert rerun("-n2", q1="f").run["regression"]["confirmed"] == ["q1"]


def test_shards_confirm_their_own_cases_and_the_merge_decides(project, rerun):
    for index in (1, 2):
        rerun(f"--gate-shard={index}/2", out=f"s{index}", q1="f", q2="fp")
    merged = project.command("merge", "s1", "s2", "--out=merged", "--json")
    assert (merged.ret, json.loads(merged.stdout.str())["regression"]["confirmed"]) == (1, ["q1"])


def test_the_budget_bounds_the_fresh_trials(rerun):
    gated = rerun("--gate-confirm-budget=0.1", q1="f", q2="f", q3="f", q4="f")
    assert gated.run["usage"]["agent_calls"] == 33
    assert "confirmation spent its budget" in gated.text


def test_fresh_trials_count_in_the_other_budgets(rerun):
    gated = rerun("--gate-max-tokens=212", "--gate-concurrency=1", q1="f")
    assert (gated.decision, "cut short" in gated.text) == ("needs_review", True)


def test_a_hard_failure_in_a_fresh_trial_blocks(rerun):
    gated = rerun(q1="fhp")
    assert (gated.decision, "in a fresh trial of q1" in gated.text) == ("block", True)


def test_errors_confirm_nothing_and_clear_nothing(rerun):
    gated = rerun(q1="fe")
    assert (gated.decision, gated.run["regression"]["confirmed"]) == ("needs_review", [])
    assert "every fresh trial ended in an error: q1" in gated.text


@pytest.mark.parametrize(("script", "decision"), [("e", "needs_review"), ("eeep", "pass")])
def test_tolerated_errors_are_asked_again_and_a_crash_that_stays_is_no_pass(
    project, script, decision
):
    project.module(
        SUITE.replace("def test_it", "@pytest.mark.gate(max_error_rate=0.1)\n    def test_it")
    )
    project.write("scripts.json", {})
    project.gate("--gate-save-baseline=base.json")
    project.write("scripts.json", {"q1": script})
    gated = project.gate(COMPARE)
    assert gated.decision == decision
    assert ("every trial now ends in an error: q1" in gated.text) == (decision != "pass")
    assert gated.run["metrics"]["error_rate"] == pytest.approx(1 / 30)
    assert bool(gated.run["behind_checks"]) == (decision != "pass")
    # Only the merge compares, so nothing in a shard is shown as failed.
    assert project.gate(COMPARE, "--gate-shard=1/1").run["behind_checks"] == {}


@pytest.mark.parametrize("count", [1, 10])
def test_a_judge_that_invents_quotes_is_no_regression_of_the_agent(project, endpoint, count):
    rows = [{"input": f"q{n}."} for n in range(30)]
    project.write("bot.py", "def answer(question): return 'Your refund is on its way.'")
    rubric = {"criteria": [{"id": "helpful", "description": "It helps."}]}
    project.write("gate_a.yaml", {"dataset": rows, "agent": "bot:answer", "rubric": rubric})
    project.gate("--gate-repeat=5", "--gate-save-baseline=base.json", "--gate-no-cache")
    doubted = [row["input"] for row in rows[:count]]
    endpoint.script = lambda request: request.grades(
        **(
            {"quote": "these words are invented"}
            if any(q in request.material for q in doubted)
            else {}
        )
    )
    gated = project.gate(COMPARE, "--gate-no-cache")
    assert (gated.decision, gated.run["regression"]["confirmed"]) == ("needs_review", [])
    assert "now need review" in gated.checks["regression"]["message"]
    assert "agentgate accept" not in gated.text
    assert gated.run["regression"]["levels"] == {}
