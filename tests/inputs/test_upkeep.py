import json
import subprocess
import sys
from datetime import date

import pytest

from pytest_agentgate import Case
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.upkeep import review_date

FILES = {
    "datasets/train.yaml": """
        split: train
        review_by: 2024-03-01
        cases:
          - {id: late, input: Where is my parcel, tags: [shipping, safety]}
          - {id: fresh, input: Cancel my order, review_by: 2024-03-11}
          - {id: off, input: Not now, kind: red team, skip: true, review_by: 2030-01-01}
    """,
    "datasets/pairs.csv": "id,input,chosen,rejected,split\np,where is my parcel?,a,b,test\n",
    "datasets/runs.jsonl": '{"id": 1, "trial": 0, "output": "a"}\n'
    '{"id": 1, "trial": 1, "output": "b"}',
    "rubric.yaml": """
        criteria: [{id: a, description: Helps.}]
        examples: [{input: Cancel my order, output: Done}]
    """,
    "own.csv": "question\nHello\n",
}


@pytest.fixture
def datasets(tmp_path):
    (tmp_path / "datasets").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(*words):
        command = [sys.executable, "-m", "pytest_agentgate", "datasets", "--today=2024-03-11"]
        return subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_survey_shows_coverage_stale_cases_and_leaks(datasets):
    result = datasets("--json", "--rubric", "rubric.yaml")
    found = json.loads(result.stdout)
    assert result.returncode == 0
    assert [each["cases"] for each in found["datasets"]] == [1, 1, 3]
    assert (found["cases"], found["kinds"]["safety"], found["kinds"]["red_team"]) == (4, 1, 0)
    assert found["tags"] == {"shipping": 1, "safety": 1}
    assert [(s["id"], s["line"], s["days_overdue"]) for s in found["stale"]] == [("late", 5, 10)]
    assert [(leak["case"], leak["twin"]) for leak in found["leaks"]] == [
        ("datasets/pairs.csv::p", "datasets/train.yaml::late"),
        ("datasets/train.yaml::fresh", "rubric.yaml example 1"),
    ]


def test_check_fails_only_where_something_needs_attention(datasets):
    result = datasets("--check")
    assert result.returncode == 1
    assert "1 stale case" in result.stdout
    assert "datasets/train.yaml:5" in result.stdout
    assert datasets("own.csv", "--check", "--field", "input=question").returncode == 0


def test_unknown_columns_are_a_usage_error(datasets):
    result = datasets("own.csv")
    assert result.returncode == 2
    assert "own.csv:2: the row has no input; it has question" in result.stderr


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-14",
        "2024/3/14",
        "2024年3月14日",
        "14.03.2024",
        "3/14/2024",
        "14 Mar 2024",
        45365,
        20240314,
        date(2024, 3, 14),
        "2024-03-14T09:00:00+08:00",
    ],
)
def test_a_review_date_is_read_in_any_clear_spelling(value):
    assert review_date(Case("a", row={"review_by": value})) == date(2024, 3, 14)


@pytest.mark.parametrize("value", ["01/02/2024", "March 2024", "soon", 5, ["x"]])
def test_an_unclear_review_date_is_refused(value):
    with pytest.raises(UsageError, match=r"a\.csv:4: .*YYYY-MM-DD"):
        review_date(Case("a", row={"review_by": value}, file="a.csv", line=4))
