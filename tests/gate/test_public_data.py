"""Real transcripts and real judges' verdicts, whose right figures are published."""

import json
from itertools import permutations

import pytest

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision.regression import compare
from pytest_agentgate.store.run_folder import pooled_baseline, read_results

TAU = """
    import json
    ROWS = [row for row in json.load(open({path!r})) if {keep}]

    @pytest.mark.dataset(ROWS, recorded=True, fields={{"trajectory": "traj", {fields}}})
    @pytest.mark.{marker}
    def test_tau(): ...
"""
REWARD = 'rubric({"criteria": [{"id": "solved", "rule": {"case_field": "reward"}}]})'


def tau(project, shared_data, marker, keep="True", fields='"id": "task_id"'):
    path = str(shared_data / "tau-bench/gpt-4o-airline.json")
    project.module(TAU.format(path=path, keep=keep, fields=fields, marker=marker))


def test_rules_find_the_known_counts_and_spare_the_judge(project, shared_data, endpoint):
    rules = (
        'rules.tool_not_called("transfer_to_human_agents"), '
        "rules.max_tool_calls(10), rules.no_tool_errors()"
    )
    tau(project, shared_data, f'hard_gate({rules})\n    @pytest.mark.rubric("tone")', fields="")
    trials = [case["trials"][0] for case in project.gate().cases.values()]
    broken = [
        [t["rules"][n] for t in trials if t["rules"][n]["status"] == "fail"] for n in range(3)
    ]
    assert [len(results) for results in broken] == [48, 34, 36]
    assert all(result["step"] for results in broken for result in results)
    assert sum(step["kind"] == "tool" for t in trials for step in t["run"]["steps"]) == 1164
    assert endpoint.calls == sum(not trial["hard"] for trial in trials) < 200 - 48


def test_recorded_trials_give_the_published_pass_hat_k(project, shared_data):
    tau(project, shared_data, REWARD)
    metrics = project.gate().run["metrics"]
    assert [round(rate, 3) for rate in metrics["pass_hat_k"].values()] == [0.42, 0.273, 0.22, 0.2]
    assert [round(rate, 3) for rate in metrics["pass_at_k"].values()] == [0.42, 0.567, 0.66, 0.72]


def test_an_unchanged_agent_is_never_blocked(project, shared_data):
    for trial in range(4):
        tau(project, shared_data, REWARD, keep=f"row['trial'] == {trial}")
        project.gate(f"--gate-save-baseline=b{trial}.json", out=f"t{trial}")
    assert project.gate("--gate-baseline=b0.json").decision == "pass"
    for before, after in permutations([project.path / f"t{trial}" for trial in range(4)], 2):
        report, checks = compare(pooled_baseline([before]), read_results(after), Settings())
        assert ([check.decision for check in checks], report.differences[0].pairs) == (["pass"], 50)


@pytest.mark.parametrize(
    ("name", "figures", "decision"),
    [
        ("natural-gpt-4", [95.5, 93.0, 95.0], "pass"),
        ("natural-chatgpt", [81.5, 67.0, 71.0], "pass"),
        ("neighbor-gpt-4", [78.7, 75.4, 93.3], "pass"),
        ("neighbor-chatgpt", [19.4, 5.2, 71.6], "block"),
    ],
)
def test_llmbar_replays_to_its_published_figures(project, shared_data, name, figures, decision):
    rows = json.loads((shared_data / f"llmbar/{name}.json").read_bytes())
    for row in rows:
        row["chosen"], row["rejected"] = (
            row[f"output_{row['label']}"],
            row[f"output_{3 - int(row['label'])}"],
        )
    project.write("pairs.jsonl", rows)
    project.module(
        """
        def replay(case, first, second):
            swapped = first.text != case["output_1"]
            winner = case["results"][0][f"swap = {swapped}"]["winner"]
            return "first" if (winner == "1") != swapped else "second"

        @pytest.mark.dataset("pairs.jsonl")
        @pytest.mark.pairwise(judge=replay)
        @pytest.mark.gate(min_accuracy=0.75, min_position_consistency=0.7)
        def test_judge(): ...
        """
    )
    gated = project.gate()
    rates = gated.run["suites"][0]["judge_report"]["overall"]["rates"]
    names = ("accuracy", "both_orders", "position_consistency")
    assert ([round(100 * rates[name]["value"], 1) for name in names], gated.decision) == (
        figures,
        decision,
    )
    assert ("consistent and wrong" in gated.text) == (decision == "block")
