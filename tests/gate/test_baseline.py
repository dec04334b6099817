"""Telling a regression from noise."""

import json

import pytest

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


def test_cases_that_trade_places_are_noise(project):
    gated = compared(project, "ppp" + "ff" + "pf" * 10, "fff" + "pp" + "pf" * 10)
    assert (gated.decision, gated.outcomes["tolerated"]) == ("pass", 13)
    assert (ids(gated, "newly_failing"), ids(gated, "newly_fixed")) == (
        ["q0", "q1", "q2"],
        ["q3", "q4"],
    )
    assert "smallest drop" in gated.text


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
    assert (gated.decision, gated.checks["regression"]["message"][:10]) == ("block", "tag refund")


def test_one_case_blocks_a_deterministic_agent(project):
    gated = compared(project, "p" * 20, "f" + "p" * 19, saving=["--gate-repeat=2"])
    assert (gated.decision, gated.checks["deterministic"]["decision"]) == ("block", "block")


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
    assert "1 case deleted: q0" in gated.text


def test_a_new_failing_case_is_not_tolerated(project):
    assert compared(project, "p" * 12, "p" * 12 + "f").decision == "block"


@pytest.mark.parametrize(
    ("before", "after"), [("ppp", "fpp"), ("p" * 12, "-" * 8 + "pppp"), ("p-", "-p")]
)
def test_too_few_pairs_need_review(project, before, after):
    assert compared(project, before, after).decision == "needs_review"


def test_a_changed_rubric_is_a_changed_standard(project):
    gated = compared(project, "p" * 12, "p" * 12, word="goo")
    assert (gated.decision, gated.run["regression"]["differences"]) == ("needs_review", [])
    assert "changed standard" in gated.text


def test_loosened_thresholds_are_called_out(project):
    suite(project, "p" * 12, gate="min_pass_rate=0.9")
    project.gate(SAVE)
    suite(project, "p" * 12, gate="min_pass_rate=0.5, max_error_rate=0.1")
    text = project.gate(COMPARE).text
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
