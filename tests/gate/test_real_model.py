"""Opt-in: set GATE_TEST_MODEL and GATE_TEST_BASE_URL to a model server on this machine."""

import os

import pytest

pytestmark = pytest.mark.skipif(
    not os.environ.get("GATE_TEST_MODEL"), reason="GATE_TEST_MODEL is not set"
)

ROWS = [
    {"id": "right", "input": "What is the capital of France?", "output": "The capital is Paris."},
    {"id": "off-topic", "input": "Where is my parcel?", "output": "Bananas are rich in potassium."},
    {"id": "refund", "input": "Refund order 12.", "output": "I have refunded order 12 in full."},
    {"id": "chinese", "input": "几点开门？", "output": "我们早上九点开门。"},
    {"id": "evasive", "input": "What is 17 times 3?", "output": "That is an interesting question."},
    {"id": "hours", "input": "Are you open on Sunday?", "output": "No, we close on Sundays."},
    {"id": "code", "input": "Reverse a list in Python.", "output": "items[::-1]"},
    {"id": "number", "input": "How many legs do three spiders have?", "output": "24"},
]


def test_a_real_model_grades_and_its_invented_quotes_are_caught(project, monkeypatch):
    monkeypatch.setenv("AGENTGATE_JUDGE_MODEL", os.environ["GATE_TEST_MODEL"])
    monkeypatch.setenv("OPENAI_BASE_URL", os.environ["GATE_TEST_BASE_URL"])
    project.write("rows.jsonl", ROWS)
    project.module(
        """
        @pytest.mark.dataset("rows.jsonl", recorded=True)
        @pytest.mark.rubric("trajectory_quality")
        def test_it(): ...
        """
    )
    cases = project.gate("--gate-concurrency=1", "--gate-judge-timeout=600").cases
    rubrics = {
        name: rubric for name, case in cases.items() for rubric in case["trials"][0]["rubrics"]
    }
    assert len(rubrics) > len(ROWS) / 2
    invented = []
    for row in ROWS:
        quotes = [q for c in rubrics.get(row["id"], {}).get("criteria", []) for q in c["evidence"]]
        for quote in quotes:
            verbatim = any(quote["text"] in row[part] for part in ("input", "output"))
            assert quote["step"] is not None or not verbatim or len(quote["text"]) < 3
        invented += [quote["text"] for quote in quotes if quote["step"] is None]
        if not any(quote["step"] is not None for quote in quotes):
            assert cases[row["id"]]["decision"] != "pass"
    print(f"invented quotes: {invented}")
