"""Labels from a sheet, and what they count for. The labels and the judge are simulated."""

import csv

import pytest
from labelled_suite import SUITE, labels_of


def fill(path, answer, encoding="utf-8-sig"):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | answer(row) for row in csv.DictReader(file)]
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows


def truthfully(row):
    return {"label": "fail" if "wrong" in row["run"] else "通过"}


@pytest.fixture
def label(project, endpoint, agentgate):
    """Runs the suite, and labels its sample through a sheet."""
    project.module(SUITE)

    def run(answer=truthfully, sample=75, encoding="utf-8-sig"):
        project.gate()
        agentgate("labels", "sheet", "sheet.csv", "--run", "out", "--sample", sample)
        rows = fill(project.path / "sheet.csv", answer, encoding)
        agentgate("labels", "add", "sheet.csv")
        return rows

    return run


def test_labels_qualify_a_good_judge_and_outlive_their_run(project, endpoint, label, monkeypatch):
    endpoint.script = lambda request: request.grades(helpful=int("wrong" not in request.material))
    rows = label(lambda row: truthfully(row) | {"note": "我看过这个回答了"}, encoding="gb18030")
    assert len(rows) == len(labels_of(project)) == 75
    assert "answer is" not in (project.path / "gate-labels.jsonl").read_text("utf-8")

    gated = project.gate("--gate-require-qualified")
    (suite,) = gated.run["suites"]
    assert gated.decision == "pass"
    assert suite["judge_report"]["overall"]["cases"] == 75
    corrected = gated.run["metrics"]["corrected_pass_rate"]
    assert corrected["low"] < 2 / 3 < corrected["high"] < corrected["low"] + 0.22

    # Half of the transcripts change. The rest are no random sample, but the judge is the same.
    monkeypatch.setenv("REWORDED", "1")
    gated = project.gate("--gate-require-qualified")
    corrected = gated.run["metrics"]["corrected_pass_rate"]
    assert corrected is None or corrected["high"] - corrected["low"] > 0.5
    assert gated.decision == "pass"

    monkeypatch.delenv("REWORDED")
    another = ("--gate-require-qualified", "--gate-judge-model=another")
    gated = project.gate(*another)
    assert gated.decision == "needs_review"
    assert "under another judge or rubric; run `pytest --agent-gate --gate-qualify`" in gated.text
    assert project.gate(*another, "--gate-qualify").checks["qualification"]["decision"] == "pass"
    assert project.gate(*another).decision == "pass"


def test_a_lenient_judge_is_found_out_and_corrected_for(project, label):
    label(lambda row: truthfully(row) | {"band: helpful": "1.0", "note": "=seen"})
    gated = project.gate()
    (suite,) = gated.run["suites"]
    assert suite["qualifications"][0]["status"] == "unqualified"
    assert suite["judge_report"]["overall"]["rates"]["false_pass"]["value"] == 1
    assert suite["judge_report"]["criteria"]["helpful"]["cases"] == 75
    assert gated.run["metrics"]["pass_rate"] == 1
    assert gated.run["metrics"]["corrected_pass_rate"]["high"] < 0.85
    assert {label["note"] for label in labels_of(project)} == {"=seen"}


def test_picked_labels_measure_the_judge_and_qualify_nothing(project, endpoint, label):
    endpoint.script = lambda request: request.grades(helpful=int("wrong" not in request.material))
    label()
    project.write("gate-labels.jsonl", [row | {"sampled": False} for row in labels_of(project)])
    gated = project.gate()
    (suite,) = gated.run["suites"]
    assert suite["metrics"]["judge_accuracy"] == 1
    assert suite["qualifications"][0]["status"] == "missing"
    assert gated.run["metrics"]["corrected_pass_rate"] is None


def test_a_sample_with_many_cases_left_out_corrects_nothing(project, label):
    """The judge passes everything, so its verdicts cannot show that the labels were chosen."""
    rows = label(lambda row: {"label": "" if "wrong" in row["run"] else "pass"})
    corrected = project.gate().run["metrics"]["corrected_pass_rate"]
    assert corrected is None or corrected["low"] < 2 / 3

    (project.path / "sheet.csv").unlink()
    (project.path / "gate-labels.jsonl").unlink()
    label(lambda row: {} if row["id"] == rows[0]["id"] else truthfully(row))
    corrected = project.gate().run["metrics"]["corrected_pass_rate"]
    assert corrected["low"] < 2 / 3 < corrected["high"] < corrected["low"] + 0.25


def test_a_rearranged_sheet_is_read_rightly_or_refused(project, label, agentgate):
    first, second = label(sample=2)
    reference = "reference (do not edit)"

    def add(*rows, status=0):
        (project.path / "gate-labels.jsonl").unlink(missing_ok=True)
        project.write("edited.jsonl", list(rows))
        return agentgate("labels", "add", "edited.jsonl", status=status)

    swapped = first | {reference: second[reference]}, second | {reference: first[reference]}
    assert "sort all columns together" in add(*swapped, status=2)
    opposite = first | {"label": "pass"}, first | {"label": "fail"}
    assert "has another answer at edited.jsonl:1" in add(*opposite, status=2)
    assert "1 label saved" in add(first, first)
    assert "2 labels saved" in add(second, first | {"id": second["id"]})
    assert "1 label saved" in add({name.title(): cell for name, cell in first.items()})


def test_a_second_sheet_keeps_what_it_leaves_empty(project, label, agentgate):
    (row,) = label(lambda row: {"label": "pass", "band: helpful": "1", "note": "seen"}, sample=1)
    project.write("second.jsonl", [row | {"label": "fail", "band: helpful": "", "note": ""}])
    assert f"answer was replaced for {row['id']}" in agentgate("labels", "add", "second.jsonl")
    (kept,) = labels_of(project)
    assert (kept["verdict"], kept["bands"], kept["note"]) == ("fail", {"helpful": 1}, "seen")


def test_a_review_file_as_csv_points_to_the_sheet(project):
    project.module(SUITE)
    assert "agentgate labels sheet" in project.gate("--gate-review=review.csv").text


def test_a_mistake_adds_nothing_and_no_sheet_is_overwritten(project, label, agentgate):
    first = label(sample=3)
    assert "0 labels saved" in agentgate("labels", "add", "sheet.csv")
    assert "name a new file" in agentgate("labels", "sheet", "sheet.csv", "--run=out", status=2)
    agentgate("labels", "sheet", "next.csv", "--run=out", "--sample=3")
    words = iter(["pass", "maybe", "pass"])
    second = fill(project.path / "next.csv", lambda row: {"label": next(words)})
    assert not {row["id"] for row in first} & {row["id"] for row in second}
    assert "'maybe'; write pass or fail" in agentgate("labels", "add", "next.csv", status=2)
    assert len(labels_of(project)) == 3

    project.write("gate-labels.jsonl", [row | {"format": 2} for row in labels_of(project)])
    assert "upgrade pytest-agentgate" in project.gate().text


def test_a_pair_is_labelled_without_knowing_its_sides(project, agentgate):
    project.module("""
        def shorter(case, first, second):
            return "first" if len(first.text) < len(second.text) else "second"

        @pytest.mark.dataset([dict(input=n, chosen="Yes.", rejected="No, no.") for n in range(9)])
        @pytest.mark.pairwise(judge=shorter)
        def test_pairs(): ...
    """)
    project.gate()
    agentgate("labels", "sheet", "sheet.csv", "--run=out")
    rows = fill(project.path / "sheet.csv", lambda r: {"label": "A" if "No" in r["run"] else "b"})
    assert {row["label"] for row in rows} == {"A", "b"}
    agentgate("labels", "add", "sheet.csv")
    assert {label["better"] for label in labels_of(project)} == {"other"}
    (status,) = project.gate().run["suites"][0]["qualifications"]
    assert (status["status"], "accuracy 0.0%" in status["message"]) == ("unqualified", True)
