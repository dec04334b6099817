"""Pairs in both orders, the Golden Set, and a candidate against stored outputs."""

import json

import pytest

SUITE = """
    def always_first(case, first, second):
        return "first"

    @pytest.mark.dataset("{rows}")
    @pytest.mark.pairwise({how})
    @pytest.mark.gate({gate})
    def test_pairs(): ...
"""


def pairs(count, **more):
    return [
        {
            "id": f"p{n}",
            "input": f"q{n}",
            "chosen": f"good {n}",
            "rejected": f"poor one {n}",
            **more,
        }
        for n in range(count)
    ]


def suite(project, rows, how="", gate="min_accuracy=0.8"):
    if not isinstance(rows, str):
        rows = project.write("pairs.jsonl", rows).name
    project.module(SUITE.format(rows=rows, how=how, gate=gate))


def sound(request):
    first = request.material.partition("<run B>")[0]
    return {"reason": f"read {request.number}", "winner": "A" if "good" in first else "B"}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_sound_model_passes_and_the_prompt_hides_the_label(project, endpoint):
    endpoint.gather(16, sound)
    suite(project, pairs(4, expected="good"), how="rounds=2")
    gated = project.gate()
    metrics = gated.run["metrics"]
    assert (gated.decision, endpoint.calls, gated.run["ab_randomized"]) == ("pass", 16, True)
    assert (metrics["judge_accuracy"], metrics["position_consistency"]) == (1, 1)
    sent = json.dumps([request.body for request in endpoint.requests])
    assert not any(word in sent for word in ("chosen", "rejected", "p0", "reference"))
    assert project.gate("-n2", out="spread").run["metrics"] == metrics


def test_a_judge_that_always_picks_the_first_is_found_out(project):
    suite(
        project,
        pairs(20),
        how="judge=always_first",
        gate="min_accuracy=0.4, min_position_consistency=0.8",
    )
    gated = project.gate("--gate-golden=golden.jsonl")
    rates = gated.run["suites"][0]["judge_report"]["overall"]["rates"]
    values = [
        rates[name]["value"] for name in ("accuracy", "position_consistency", "first_position")
    ]
    assert (gated.decision, values, set(gated.decisions.values())) == (
        "block",
        [0.5, 0, 1],
        {"needs_review"},
    )
    assert lines(project.path / "golden.jsonl") == []
    assert "coverage given up: 100.0%" in gated.text


def test_a_flip_shows_both_reasons_and_an_invalid_winner_is_an_error(project, endpoint):
    winners = {"q0": "A", "q1": "AB", "q2": "tie"}
    endpoint.script = lambda r: sound(r) | {"winner": winners[r.material.split()[1]]}
    suite(project, pairs(3), gate="")
    gated = project.gate()
    assert gated.decisions == {"p0": "needs_review", "p1": "error", "p2": "needs_review"}
    gated.result.stdout.fnmatch_lines(["*shown first, won: read*", "*shown second, lost: read*"])


def test_reviewed_pairs_feed_back(project, endpoint):
    endpoint.script = sound
    rows = pairs(4)
    for row in rows[1:]:
        row["chosen"], row["rejected"] = row["rejected"], row["chosen"]
    suite(project, rows)
    project.gate("--gate-golden=golden.jsonl")
    assert lines(project.path / "golden.jsonl") == rows[:1]
    review = lines(project.path / "golden.review.jsonl")
    review[0]["preferred"], review[1]["preferred"] = "Rejected", "chosen"
    project.write("golden.review.jsonl", review)
    project.gate("--gate-golden=golden.jsonl")
    assert lines(project.path / "golden.review.jsonl") == review
    suite(project, "golden.review.jsonl")
    gated = project.gate()
    assert (gated.decisions, gated.outcomes["skipped"]) == ({"p1": "pass", "p2": "fail"}, 1)


def test_a_code_scored_rubric_needs_no_model(project):
    suite(project, pairs(3), how='{"criteria": [{"id": "c", "rule": {"contains": "good"}}]}')
    assert project.gate().decision == "pass"


@pytest.mark.parametrize(("wins", "decision"), [(30, "pass"), (16, "needs_review"), (3, "block")])
def test_a_win_rate_gates_by_its_interval(project, endpoint, wins, decision):
    source = """
        @pytest.fixture(scope="session")
        def agent():
            return lambda n: "{good}" if n < {wins} else "{poor}"

        @pytest.mark.dataset([{{"id": n, "input": n}} for n in range(30)])
        {markers}
        def test_it(run): assert run.text
    """
    project.module(source.format(good="poor", poor="good", wins=wins, markers=""))
    project.gate(out="before")
    endpoint.script = sound
    markers = '@pytest.mark.pairwise(against="before")\n        @pytest.mark.gate(min_win_rate=0.5)'
    project.module(source.format(good="good", poor="poor", wins=wins, markers=markers))
    gated = project.gate()
    assert (gated.decision, gated.run["metrics"]["win_rate"]) == (
        decision,
        pytest.approx(wins / 30),
    )
