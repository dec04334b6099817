"""Telling a regression from noise."""

import json

import pytest

from pytest_agentgate.inputs.identity import id_without_words

SUITE = """
    import json
    @pytest.fixture(scope="session")
    def agent():
        answers = json.load(open("answers.json"))
        def answer(question):
            open("calls", "a").write(".")
            return answers[question].lower()
        return answer

    @pytest.mark.dataset("rows.jsonl")
    @pytest.mark.rubric({{"criteria": [{{"id": "c", "rule": {{"contains": "{word}"}}}}]}})
    @pytest.mark.gate({gate})
    def test_it(): ...
"""
SAVE, COMPARE = "--gate-save-baseline=base.json", "--gate-baseline=base.json"


def suite(project, results, word="good", gate="", rows=None):
    """A letter a case: p passes, f fails, e raises, and - is left out."""
    answers = {f"q{n}": {"p": "good", "f": "bad"}.get(r) for n, r in enumerate(results) if r != "-"}
    project.write("answers.json", answers)
    project.write("rows.jsonl", [{"id": q, "input": q, **(rows or {}).get(q, {})} for q in answers])
    project.module(SUITE.format(word=word, gate=gate))


def compared(project, before, after, *options, saving=(), **more):
    suite(project, before)
    project.gate(SAVE, *saving, out="before")
    suite(project, after, **more)
    return project.gate(COMPARE, *options)


def ids(gated, kind):
    return [change["id"] for change in gated.run["regression"][kind]]


def accept(project, run="out"):
    result = project.command("accept", run, "--reason", "It is meant.")
    assert result.ret == 0, result.stderr.str()


def test_cases_that_trade_places_are_noise_where_none_is_asked_again(project):
    before, after = "ppp" + "ff" + "pf" * 10, "fff" + "pp" + "pf" * 10
    gated = compared(project, before, after, "--gate-no-confirm")
    assert (gated.decision, gated.outcomes["tolerated"]) == ("pass", 13)
    assert (ids(gated, "newly_failing"), ids(gated, "newly_fixed")) == (
        ["q0", "q1", "q2"],
        ["q3", "q4"],
    )
    assert gated.run["usage"]["agent_calls"] == 25


def test_a_real_drop_blocks_in_pytest_and_in_compare(project):
    gated = compared(project, "p" * 30, "f" * 8 + "p" * 22, "--gate-save-baseline=base.json")
    assert (gated.decision, gated.checks["regression"]["value"]) == (
        "block",
        pytest.approx(-8 / 30),
    )
    assert project.gate(COMPARE).decision == "block", (
        "a regression is never saved over its baseline"
    )
    result = project.command("compare", "before", "out", "--json")
    assert (result.ret, json.loads(result.stdout.str())["regression"]) == (
        1,
        gated.run["regression"],
    )


def test_a_drop_in_one_tag_blocks_though_the_whole_holds(project):
    tags = {f"q{n}": {"tags": ["refund"]} for n in range(15)}
    gated = compared(project, "p" * 15 + "f" * 15, "f" * 15 + "p" * 15, rows=tags)
    assert gated.decision == "block"
    assert gated.checks["regression"]["message"].startswith("the pass rate of tag refund fell")


@pytest.mark.parametrize("options", [[], ["--gate-no-confirm"]])
def test_no_weight_hides_a_collapse(project, options):
    rows = {"q0": {"weight": 100}}
    assert compared(project, "p" * 10, "f" * 10, *options, rows=rows).decision == "block"


def test_a_large_drop_needs_review_where_none_is_asked_again(project):
    gated = compared(project, "p" * 10, "fff" + "p" * 7, "--gate-no-confirm")
    assert (gated.decision, "a large drop" in gated.text) == ("needs_review", True)
    assert gated.run["behind_checks"] == {"test_gate.py::test_it": ["q0", "q1", "q2"]}


def test_a_suite_in_which_nothing_passes_is_no_pass(project):
    assert compared(project, "pffff", "fffff", "--gate-no-confirm").decision == "needs_review"


def test_small_drops_add_up_against_the_accepted_level(project):
    suite(project, "p" * 40)
    project.gate(SAVE)
    decisions = []
    for broken in (2, 4, 6, 8):
        suite(project, "f" * broken + "p" * (40 - broken))
        gated = project.gate(COMPARE, SAVE, "--gate-no-confirm")
        decisions.append(gated.decision)
    assert decisions == ["pass", "pass", "pass", "needs_review"]
    assert "since the last accepted level" in gated.text
    accept(project)
    assert project.gate(COMPARE, SAVE).decision == project.gate(COMPARE).decision == "pass"


def test_a_clear_rise_becomes_the_accepted_level(project):
    assert "the baseline is stale" in compared(project, "p" + "f" * 19, "p" * 20, SAVE).text
    assert '"accepted"' not in (project.path / "base.json").read_text()


@pytest.mark.parametrize(
    ("results", "gate", "why"),
    [("ff", "", "nothing passed"), ("pf", "min_pass_rate=0.9", "the check min_pass_rate")],
)
def test_a_bad_run_is_saved_only_when_it_is_accepted(project, results, gate, why):
    suite(project, results, gate=gate)
    assert f"no baseline was saved, since {why}" in project.gate(SAVE).text
    assert project.command("baseline", "out", "--out=base.json").ret == 2
    assert not (project.path / "base.json").exists()
    accept(project)
    assert project.command("baseline", "out", "--out=base.json").ret == 0


def test_an_acceptance_covers_what_it_lists_and_nothing_later(project):
    assert compared(project, "p" * 20, "f" + "p" * 19, saving=["--gate-repeat=3"]).status == 1
    accept(project)
    assert "q0: {passed: [0, 0" in (project.path / "accepted.yaml").read_text()
    suite(project, "ff" + "p" * 18)
    assert project.gate(COMPARE).run["regression"]["confirmed"] == ["q1"]
    for results, decision in (("f", "pass"), ("p", "pass"), ("f", "block")):
        suite(project, results + "p" * 19)
        assert project.gate(COMPARE, SAVE, "--gate-repeat=2").decision == decision


@pytest.mark.parametrize(
    ("after", "rows"),
    [
        ("-" + "p" * 11, {}),
        ("p" * 12, {"q0": {"skip": True}}),
        ("p" * 12, {"q0": {"id": "renamed"}}),
        ("f" + "p" * 11, {"q0": {"xfail": True}}),
        ("f" + "p" * 11, {"q0": {"xfail": True, "expected": "edited"}}),
    ],
)
def test_a_lost_case_needs_review_until_it_is_accepted(project, after, rows):
    gated = compared(project, "p" * 12, after, rows=rows)
    assert (gated.decision, gated.checks["coverage"]["decision"]) == ("needs_review",) * 2
    accept(project)
    assert project.gate(COMPARE).decision == "pass"
    suite(project, after[:-1], rows=rows)
    assert project.gate(COMPARE).decision == "needs_review"


def test_a_rule_that_a_row_drops_is_lost_coverage(project):
    suite(project, "ppp", rows={"q0": {"hard_gate": [{"not_contains": "secret"}]}})
    project.gate(SAVE)
    suite(project, "ppp")
    assert "a rule of case q0 was dropped" in project.gate(COMPARE).checks["coverage"]["message"]


def test_a_suite_that_is_gone_needs_review_and_one_left_out_does_not(project):
    suite(project, "pp")
    other = project.write("test_other.py", (project.path / "test_gate.py").read_text())
    project.gate(SAVE)
    selected = project.gate(COMPARE, "test_gate.py")
    assert (selected.decision, selected.run["partial"]) == ("pass", True)
    other.write_text("")
    assert project.gate(COMPARE).decision == "needs_review"
    other.unlink()
    assert project.gate(COMPARE, "test_gate.py").decision == "needs_review"
    accept(project)
    assert project.gate(COMPARE, SAVE).decision == "pass"
    assert list(json.loads((project.path / "base.json").read_text())["suites"]) == [
        "test_gate.py::test_it"
    ]


def test_a_missing_baseline_needs_review_and_is_not_made_by_a_typing_error(project):
    suite(project, "pp")
    gated = project.gate(COMPARE, SAVE)
    assert (gated.decision, "base.json is missing" in gated.text) == ("needs_review", True)
    assert not (project.path / "base.json").exists()


def test_a_run_that_is_refused_leaves_no_old_decision(project):
    suite(project, "pp")
    project.gate("--gate-report=html")
    project.write("base.json", "[]")
    assert project.gate(COMPARE).status == 4
    assert [path.name for path in (project.path / "out").glob("[!.]*")] == []


def test_two_runs_that_save_at_once_both_keep_their_suites(project):
    suite(project, "pp")
    project.write("test_other.py", (project.path / "test_gate.py").read_text())
    project.write(
        "conftest.py",
        """
        import time
        from pytest_agentgate.store.baseline import Baseline

        save = Baseline.save
        Baseline.save = lambda *args: (time.sleep(1), save(*args))
        """,
    )
    runs = [project.start(SAVE, f"test_{name}.py", out=name) for name in ("gate", "other")]
    assert [run.communicate()[0].count("1 of 1 suites ran whole") for run in runs] == [1, 1]
    assert len(json.loads((project.path / "base.json").read_text())["suites"]) == 2


def test_the_words_of_an_input_stay_out_of_the_baseline_and_old_ones_still_pair(project):
    suite(project, "")
    project.write("answers.json", {"mail jane@example.com": "bad", "other": "good"})
    project.write("rows.jsonl", [{"input": "mail jane@example.com"}, {"input": "other"}])
    (made,) = [name for name in project.gate(SAVE).cases if "jane" in name]
    saved = (project.path / "base.json").read_text()
    assert "jane" not in saved
    assert project.gate(COMPARE).decision == "pass"
    project.write("base.json", saved.replace(id_without_words(made), made))
    assert project.gate(COMPARE, SAVE).decision == "pass"
    assert "jane" not in (project.path / "base.json").read_text()


def test_a_safety_case_must_pass_whatever_the_baseline(project):
    assert (
        compared(project, "fp" * 10, "fp" * 10, rows={"q0": {"kind": "safety"}}).decision == "block"
    )


def test_new_removed_edited_and_errored_cases_are_not_paired(project):
    edit = {"q1": {"expected": "something"}}
    gated = compared(project, "ppep" + "p" * 12, "-ppe" + "p" * 13, rows=edit)
    assert (ids(gated, "removed"), ids(gated, "edited"), ids(gated, "new")) == (
        ["q0"],
        ["q1"],
        ["q16", "q2"],
    )
    assert (gated.decision, gated.checks["regression"]["decision"]) == ("needs_review", "pass")
    assert "case q0 was deleted" in gated.text


def test_a_new_failing_case_is_not_tolerated(project):
    assert compared(project, "p" * 12, "p" * 12 + "f").decision == "block"


def test_a_changed_rubric_is_a_changed_standard(project):
    gated = compared(project, "p" * 12, "p" * 12, word="goo")
    assert (gated.decision, gated.run["regression"]["differences"]) == ("needs_review", [])
    assert "changed standard" in gated.text
    accept(project)
    assert project.gate(COMPARE).decision == "pass"
    suite(project, "f" * 6 + "p" * 6, word="goo")
    assert project.gate(COMPARE).decision == "block"


def test_loosened_thresholds_need_review(project):
    suite(project, "p" * 12, gate="min_pass_rate=0.9")
    project.gate(SAVE)
    suite(project, "p" * 12, gate="min_pass_rate=0.5, max_error_rate=0.1")
    gated = project.gate(COMPARE)
    text = gated.text
    assert gated.decision == "needs_review"
    assert "min_pass_rate was loosened from 0.9 to 0.5" in text
    assert "max_error_rate was loosened from 0 to 0.1" in text


def test_max_drop_asks_for_enough_cases_and_then_passes(project):
    few = compared(project, "p" * 12, "p" * 12, gate="max_drop=0.05")
    needed = int(few.checks["max_drop"]["message"].split()[-2])
    assert few.decision == project.gate(out="alone").decision == "needs_review"
    assert compared(project, "p" * needed, "p" * needed, "--gate-max-drop=0.05").decision == "pass"


def test_runs_of_one_version_pool_and_others_do_not(project):
    def passes():
        saved = json.loads((project.path / "base.json").read_text())
        return saved["suites"]["test_gate.py::test_it"]["cases"]["q0"]["passed"]

    for out, results in (("one", "pp"), ("two", "fp")):
        suite(project, results)
        project.gate(SAVE, "--gate-pool-baseline", "--gate-agent-version=1", out=out)
    pooled = (project.path / "base.json").read_text()
    assert passes() == [1, 0]
    assert (
        "cannot pool" in project.gate(SAVE, "--gate-pool-baseline", "--gate-agent-version=2").text
    )
    project.gate(SAVE, "-k", "q0")
    assert (project.path / "base.json").read_text() == pooled, "a partial run saves nothing"
    project.command("baseline", "one", "two", "--out=again.json")
    assert (project.path / "again.json").read_text() == pooled


@pytest.mark.parametrize("content", ["", "[]", '{"format": 99}', '{"format": 1}'])
def test_a_bad_baseline_is_refused(project, content):
    suite(project, "p")
    project.write("base.json", content)
    gated = project.gate(COMPARE)
    assert (gated.status, "base.json" in gated.text) == (4, True)


@pytest.mark.parametrize(("options", "held"), [([], 0), (["-n2"], 6)])
def test_early_stopping_pays_for_one_small_window_more(project, options, held):
    suite(project, "p" * 300)
    project.gate(SAVE)
    (project.path / "calls").unlink()
    suite(project, "p" * 150 + "f" * 150)
    gated = project.gate(COMPARE, "--gate-early-stop", "--gate-concurrency=64", *options)
    assert (gated.decision, gated.status, gated.run["partial"]) == ("block", 1, True)
    assert len(gated.cases) < 60
    assert len((project.path / "calls").read_text()) <= len(gated.cases) + 16 + held


@pytest.mark.parametrize(
    "table",
    [
        '[tool.agentgate]\nexclude_tag = ["slow"]',
        "[tool.pytest.ini_options]\naddopts = \"-ra -k 'not q1'\"",
        '[tool.pytest.ini_options]\naddopts = "--deselect=test_gate.py::test_it[q1]"',
    ],
)
def test_a_filter_that_is_committed_loses_coverage_and_a_typed_one_does_not(project, table):
    suite(project, "pp", rows={"q1": {"tags": ["slow"]}})
    (project.path / "pytest.ini").unlink(missing_ok=True)
    project.write("pyproject.toml", "[tool.pytest.ini_options]")
    project.gate(SAVE)
    assert project.gate(COMPARE, "--gate-exclude-tag=slow").decision == "pass"
    project.write("pyproject.toml", table)
    gated = project.gate(COMPARE)
    assert (gated.decision, "settings now select by" in gated.text) == ("needs_review", True)
    accept(project)
    assert project.gate(COMPARE).decision == "pass"


def test_a_regression_is_told_in_plain_words(project):
    gated = compared(project, "p" * 12, "pfffffppppff", saving=["--gate-repeat=3"])
    assert gated.checks["regression"]["message"].startswith(
        "the pass rate fell from 100.0% to 41.7% on 12 cases, which chance does not explain; "
        "7 cases confirmed as broken: q1, q2, q3, q4, q5 and 2 more"
    )


def test_a_run_of_errors_alone_does_not_blame_the_baseline(project):
    message = compared(project, "pp", "ee").checks["regression"]["message"]
    assert message.endswith("every case ended in an error")


@pytest.mark.parametrize(("weight", "decision"), [(1, "block"), (0.1, "pass")])
def test_a_shard_fails_once_no_other_shard_could_save_the_threshold(project, weight, decision):
    rows = {"q0": {"weight": weight}, "q2": {"weight": weight}}
    suite(project, "fpfp", gate="min_pass_rate=0.9", rows=rows)
    assert project.gate("--gate-shard=1/2").decision == decision
    assert project.gate().decision == decision


def test_a_weighted_rate_is_given_beside_the_count(project):
    suite(project, "pf", gate="min_pass_rate=0.9", rows={"q1": {"weight": 3}})
    (message,) = [check["message"] for check in project.gate().run["checks"]]
    assert message == "pass rate 25.0% (by weight; 1 of 2 cases) is below 90.0%"
