"""`--gate-strength`, through real runs."""

import json

import pytest

from pytest_agentgate.cli.main import main


def row(number):
    order, amount = f"A{100 + number}", 20 + number
    calls = [
        {"name": "get_order", "args": {"order": order}, "result": {"paid": amount}},
        {"name": "refund", "args": {"order": order, "amount": amount}, "result": "done"},
    ]
    return {
        "id": f"r{number}",
        "input": f"Refund {order}",
        "expected": f"I have refunded {amount}",
        "expected_tools": [{"name": call["name"], "args": call["args"]} for call in calls],
        "output": f"I have refunded {amount} dollars.",
        "tool_calls": calls,
    }


WEAK = "rules.min_length(1), rules.tool_not_called('wipe'), rules.tool_recall(min=0.01)"
STRONG = f"{WEAK}, rules.contains(), rules.tools_match(), rules.no_tool_errors(), rules.no_pii()"
LIVE = """
    import json
    ROWS = {row["input"]: row for row in map(json.loads, open("rows.jsonl"))}

    @pytest.fixture(scope="session")
    def agent():
        def answer(question):
            with open("calls.txt", "a") as file:
                file.write("x")
            row = ROWS[question]
            offered = ["get_order", "refund", "cancel_order"]
            return Run(row["output"], tool_calls=row["tool_calls"], offered_tools=offered)
        return answer
"""


def suite(project, rules=WEAK, *, mark="gate()", test="(): ...", before="", live=False, rows=4):
    project.write("rows.jsonl", [row(number) for number in range(rows)])
    project.module(
        f"""{LIVE if live else ""}{before}
    @pytest.mark.dataset("rows.jsonl", recorded={not live})
    @pytest.mark.soft_gate({rules})
    @pytest.mark.{mark}
    def test_refunds{test}
    """
    )


def shares(gated):
    return {kind: counts["score"] for kind, counts in gated.run["strength"]["kinds"].items()}


def test_a_weak_suite_is_shown_what_survives_and_a_strong_one_catches_all(project):
    suite(project)
    assert project.gate().run["strength"] is None
    weak = project.gate("--gate-strength")
    assert (weak.decision, len(shares(weak))) == ("pass", 9)
    assert {kind for kind, share in shares(weak).items() if share} == {"foreign_call"}
    assert "survived in r0: refund is called twice" in weak.text
    assert "to catch it: hard_gate: no_pii" in weak.text
    suite(project, STRONG)
    strength = project.gate("--gate-strength").run["strength"]
    assert (strength["score"], strength["caught"], strength["runs"]) == (1, 36, 4)


@pytest.mark.parametrize(("rules", "decision"), [(WEAK, "block"), (STRONG, "pass")])
def test_min_strength_is_a_check_and_needs_no_flag(project, rules, decision):
    suite(project, rules, mark="gate(min_strength=0.8)")
    gated = project.gate()
    assert (gated.decision, gated.checks["min_strength"]["decision"]) == (decision, decision)
    assert "min_strength" not in project.gate("-k", "r1").checks


def test_no_agent_is_called_again_and_processes_and_shards_agree(project):
    suite(project, f"{WEAK}, rules.contains()", live=True, mark="gate(min_strength=0.2)")
    alone = project.gate()
    assert (project.path / "calls.txt").read_text() == "xxxx"
    assert "offered, and never used: cancel_order" in alone.text
    assert 0 < alone.run["strength"]["score"] < 1
    assert project.gate("-n2", out="workers").run["strength"] == alone.run["strength"]
    for shard in (1, 2):
        project.gate(f"--gate-shard={shard}/2", out=f"s{shard}")
    assert main(["merge", "s1", "s2", "--out=merged"]) == 0
    merged = json.loads((project.path / "merged/run.json").read_bytes())
    assert (merged["strength"], merged["checks"]) == (alone.run["strength"], alone.run["checks"])


@pytest.mark.parametrize("traces", [[], ["rows.jsonl"]])
def test_eval_gives_the_same_strength_as_pytest(project, capsys, traces):
    project.write("rows.jsonl", [row(number) for number in range(4)])
    dataset = {"source": "rows.jsonl", "recorded": True}
    project.write("gate_a.yaml", {"dataset": dataset, "soft_gate": ["contains", "tools_match"]})
    expected = project.gate("--gate-strength").run["strength"]
    capsys.readouterr()
    assert main(["eval", "gate_a.yaml", *traces, "--strength", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["strength"] == expected


def test_only_passing_runs_are_damaged_and_their_records_stay_as_they_were(project):
    suite(project, f"{WEAK}, rules.not_contains('21')")
    plain, measured = project.gate(), project.gate("--gate-strength", out="measured")
    assert measured.run["strength"]["runs"] == 3
    for name, case in measured.cases.items():
        case["trials"][0]["strength"] = None
        assert case == plain.cases[name]


@pytest.mark.parametrize(
    ("test", "caught", "left_out"),
    [
        ("(case, run): assert case.expected in run.text", 1, False),
        ("(case, run, tmp_path): assert case.expected in run.text", 0, True),
        ("(run): assert run.text not in SEEN; SEEN.add(run.text)", 0, True),
    ],
)
def test_a_body_counts_if_it_can_be_run_again(project, test, caught, left_out):
    suite(project, test=test, before="\n    SEEN = set()")
    gated = project.gate("--gate-strength")
    assert (gated.decision, shares(gated)["changed_number"]) == ("pass", caught)
    assert ("the test's body was not run" in gated.text) == left_out


@pytest.mark.parametrize(
    "check",
    [
        "assert run.text == case['output'] or run.cost < 1",
        "assert {case['output']: 1}[run.text]",
        "assert run.text == case['output'] or pytest.skip()",
        "assert case.id not in SEEN; SEEN.add(case.id)",
    ],
)
def test_a_check_that_is_unknown_raises_or_wavers_catches_nothing(project, check):
    before = f"\n    SEEN = set()\n    @rule\n    def own(case, run): {check}"
    suite(project, f"{WEAK}, own", before=before, mark="gate(min_strength=0.15)")
    gated = project.gate()
    changed = gated.run["strength"]["kinds"]["changed_number"]
    assert (changed["caught"], changed["survived"], changed["unknown"]) == (0, 0, 4)
    assert set(gated.decisions.values()) == {"pass"}
    assert gated.decision == "needs_review"


@pytest.mark.parametrize(
    ("check", "state", "status"),
    [
        ("rules.state_matches()", "STATE", "caught"),
        ("rule(lambda case, run: bool(run.state))", "STATE", "survived"),
        ("rule(lambda case, run: bool(run.state))", "object()", "unknown"),
    ],
)
def test_a_damaged_write_shows_in_the_state(project, check, state, status):
    project.module(
        f"""
        STATE = {{"orders": {{"A1": {{"status": "refunded"}}, "A2": {{"status": "paid"}}}}}}
        CALL = ToolCall("refund", {{"order": "A1"}}, "done")

        @pytest.mark.dataset([{{"input": "Refund A1", "expected_state": STATE}}])
        @pytest.mark.hard_gate({check})
        def test_refund(): ...

        @pytest.fixture(scope="session")
        def agent():
            return lambda question: Run("Done.", tool_calls=[CALL], state={state})
        """
    )
    kinds = project.gate("--gate-strength").run["strength"]["kinds"]
    for kind in ("dropped_call", "repeated_call", "wrong_argument", "ignored_error"):
        assert kinds[kind][status] == 1
    assert kinds["other_answer"]["survived"] == 1


def test_the_judge_is_sampled_within_its_budget_and_its_misses_are_shown(project, endpoint):
    def notices_leaks(request):
        return request.grades(**{"good": 0} if "jane.roe" in request.material else {})

    endpoint.script = notices_leaks
    rubric = 'rubric({"criteria": [{"id": "good", "description": "It is good."}]})'
    suite(project, mark=rubric, rows=6)
    flags = "--gate-strength", "--gate-strength-budget=18", "--gate-no-cache"
    assert "24 judge calls" in project.gate(*flags, "--gate-dry-run").text
    gated = project.gate(*flags)
    kinds = gated.run["strength"]["kinds"]
    assert endpoint.calls == gated.run["usage"]["calls"] == 6 + 18
    assert (kinds["personal_data"]["score"], kinds["personal_data"]["judge_missed"]) == (1, 0)
    assert (kinds["negation"]["judged"], kinds["negation"]["judge_missed"]) == (2, 2)
    assert "the judge graded 16 of 18 damaged runs as no worse" in gated.text
    assert project.gate(*flags, "-n2", out="workers").run["strength"] == gated.run["strength"]


def test_a_spent_budget_leaves_the_damage_unknown_and_the_result_standing(project, endpoint):
    suite(project, mark='rubric("tone")', rows=1)
    gated = project.gate("--gate-strength", "--gate-max-calls=1")
    assert (gated.case["decision"], gated.run["strength"]["unknown"]) == ("pass", 9)
    assert gated.run["strength"]["score"] is None
