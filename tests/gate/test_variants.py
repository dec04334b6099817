"""What a trial takes of the agent, and the variants of a suite side by side."""

import json

import pytest

SUITE = """
    ROWS = [{{"id": f"q{{n}}", "input": n, "output": "good", "latency": n + 1, "tokens": 10}}
            for n in range(20)]

    @pytest.mark.dataset(ROWS, recorded=True)
    @pytest.mark.hard_gate(rules.contains("good"))
    @pytest.mark.gate({gate})
    def test_it(): ...
"""
MODELS = """
    @pytest.fixture(scope="session", params={models})
    def agent(request):
        return lambda n: "bad" if request.param == "small" and n < 8 else "good"

    @pytest.mark.dataset([{{"id": f"q{{n}}", "input": n}} for n in range(20)])
    @pytest.mark.soft_gate(rules.contains("good"))
    @pytest.mark.gate(min_pass_rate=0.5)
    def test_it(): ...
"""


@pytest.mark.parametrize(
    ("gate", "decision"),
    [
        ("max_p95_latency=19", "pass"),
        ("max_p95_latency=18", "block"),
        ("max_mean_cost=1", "needs_review"),
    ],
)
def test_latency_and_cost_are_bounded_and_unknown_is_not_zero(project, gate, decision):
    project.module(SUITE.format(gate=gate))
    gated = project.gate("-v")
    figures = [gated.run["metrics"][x] for x in ("latency_p50", "latency_p95", "agent_cost")]
    assert (gated.decision, figures) == (decision, [10.5, 19, None])
    assert "tokens 10, cost unknown" in gated.text


def test_the_baseline_shows_what_a_trial_took_before(project):
    project.module(SUITE.format(gate=""))
    project.gate("--gate-save-baseline=base.json")
    project.module(SUITE.format(gate="").replace('"tokens": 10', '"tokens": 25'))
    assert "a trial: tokens 10 -> 25" in project.gate("--gate-baseline=base.json", "-v").text


def test_variants_get_one_table_and_compare_pairs_them(project):
    project.module(MODELS.format(models=["large", "small"]))
    gated = project.gate()
    ((large, small),) = [table["variants"] for table in gated.run["variants"]]
    change = small["pass_rate_change"]
    assert (large["pass_rate"], small["pass_rate"], change["value"]) == (1, 0.6, -0.4)
    assert change["low"] < -0.4 < change["high"] < 0
    assert "with points against large" in gated.text
    assert "with points against large" in project.command("compare", "out").stdout.str()
    assert project.command("compare", "out", "--variants", "large", "small").ret == 1
    assert project.command("compare", "out", "--variants", "small", "large").ret == 0


def test_two_runs_of_one_variant_each_are_paired(project):
    for model in ("large", "small"):
        project.module(MODELS.format(models=[model]))
        project.gate(out=model)
    found = json.loads(project.command("compare", "large", "small", "--json").stdout.str())
    assert (found["decision"], found["regression"]["differences"][0]["pairs"]) == ("block", 20)
