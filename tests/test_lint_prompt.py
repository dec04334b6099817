"""`agentgate lint-prompt`. The prompts here are written for these tests."""

import json

import pytest

from pytest_agentgate.cli.main import main

PROMPT = "# 规则\n\n补贴率不得超过 **15%**。\n语气友好。\n补贴率最高可以\n给到30%。\n"
LOW, HIGH = "补贴率不得超过15%", "补贴率最高可以\n给到30%"


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    """Writes the files, runs the command, and returns its status with its document."""
    monkeypatch.chdir(tmp_path)

    def run(files, *words, encoding="utf-8"):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding=encoding)
        status = main(["lint-prompt", *(n for n in files if n not in words), *words, "--json"])
        printed = capsys.readouterr()
        return status, json.loads(printed.out) if printed.out else printed.err

    return run


def claims(endpoint, kind, *quotes):
    cited = [{"file": file, "text": text} for file, text in quotes]
    endpoint.script = lambda _: {"findings": [{"kind": kind, "quotes": cited, "problem": "Bad."}]}


def places(document):
    return [
        (finding["kind"], *(f"{quote['file']}:{quote['line']}" for quote in finding["quotes"]))
        for finding in document["findings"]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_conflict_is_shown_on_its_lines_and_paid_for_once(lint, endpoint, encoding):
    claims(endpoint, "conflict", (1, HIGH), (1, LOW))
    status, document = lint({"a.md": PROMPT}, encoding=encoding)
    assert (status, places(document)) == (1, [("conflict", "a.md:3", "a.md:5")])
    assert lint({"a.md": PROMPT}, "--ignore", "conflict")[0] == 0
    assert endpoint.calls == 1


def test_a_conflict_between_files_is_drift_and_yaml_keeps_its_lines(lint, endpoint):
    claims(endpoint, "conflict", (1, LOW), (2, "Offer up to 40%"))
    files = {"a.md": PROMPT, "b.yaml": "name: bot\nsystem: |\n  Be kind.\n  Offer up to 40%.\n"}
    assert places(lint(files)[1]) == [("drift", "a.md:3", "b.yaml:4")]


@pytest.mark.parametrize(
    ("kind", "quotes"),
    [
        ("conflict", [(1, LOW), (1, "补贴率可以给到50%")]),
        ("conflict", [(1, LOW), (1, "不得超过15%")]),
        ("conflict", [(1, LOW), (1, "给")]),
        ("conflict", [(1, LOW), (7, HIGH)]),
        ("unranked", [(1, LOW)]),
        ("missing", [(1, LOW)]),
        ("missing", [(2, LOW)]),
        ("missing", []),
    ],
)
def test_a_claim_without_real_quotes_is_no_finding(lint, endpoint, kind, quotes):
    claims(endpoint, kind, *quotes)
    status, document = lint({"a.md": PROMPT, "policy.md": LOW}, "--policy", "policy.md")
    assert (status, document["findings"], len(document["not_checked"])) == (0, [], 1)


def test_a_prohibition_that_only_the_policy_has_is_missing(lint, endpoint):
    claims(endpoint, "missing", (2, "冷启动商品不得补贴"))
    files = {"a.md": PROMPT, "policy.md": "政策\n冷启动商品不得补贴。"}
    assert places(lint(files, "--policy", "policy.md")[1]) == [("missing", "policy.md:2")]


def test_with_no_judge_it_says_what_it_did_not_check(lint):
    status, document = lint({"a.md": PROMPT})
    assert (status, "a.md" in document["not_checked"][0]) == (0, True)
    status, message = lint({"a.md": PROMPT, "policy.md": LOW}, "--policy", "policy.md")
    assert (status, "no judge is configured" in message) == (2, True)


def test_a_judge_that_gives_no_list_is_no_pass(lint, endpoint):
    endpoint.script = lambda _: {}
    assert lint({"a.md": PROMPT})[0] not in (0, 1)


SCHEMA = {
    "$defs": {"Share": {"type": "number", "minimum": 0, "maximum": 1}, "Open": {"type": "number"}},
    "properties": {
        "confidence": {"$ref": "#/$defs/Share"},
        "discount": {"$ref": "#/$defs/Open"},
        "order_id": {"type": "integer"},
        "reason": {"type": "string", "description": "\N{GRINNING FACE}"},
        "action": {"type": "string"},
        "status": {"type": "string", "enum": ["open"]},
        "budget": {"anyOf": [{"type": "number", "minimum": 0}, {"type": "null"}]},
        "bids": {"type": "array", "items": {"properties": {"price": {"type": "number"}}}},
    },
}


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("a.json", "%s"),
        ("a.json", '{"json_schema": {"schema": %s}}'),
        ("a.md", "Hi.\n```json\n%s\n```"),
    ],
)
def test_open_fields_of_a_schema_are_found_on_their_lines(lint, name, frame):
    text = frame % json.dumps(SCHEMA, indent="\t")
    findings = lint({name: text})[1]["findings"]
    names = [finding["message"].split("`")[1] for finding in findings]
    assert names == ["discount", "action", "budget", "price"]
    assert '"action"' in text.splitlines()[findings[1]["quotes"][0]["line"] - 1]
    assert len(lint({name: text}, "--strict")[1]["findings"]) == 6


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("a.md", "", "no prompt"), ("a.json", "{", "a.json:1"), ("a.md", "a " * 1_100_000, "2 MB")],
    ids=["empty", "broken", "large"],
)
def test_a_bad_file_is_refused(lint, name, text, cause):
    status, message = lint({name: text})
    assert (status, cause in message) == (2, True)
