"""Judges that users write, and panels of judges."""

import json
import sys

import pytest

from pytest_agentgate import Judge, Panel
from pytest_agentgate.common.errors import UsageError

RUBRIC = {"name": "help", "criteria": [{"id": "helps", "description": "It helps."}]}
OWN = """
    class Keyword:
        model = "keyword"

        def __init__(self, version=None):
            self.version = version

        {kind} ask(self, question):
            with open("asked.txt", "a") as file:
                file.write(question.material.replace("\\n", " ") + "\\n")
            answer = question.runs[0].text
            band = int("{word}" in answer)
            return {{"helps": {{"reason": "", "quotes": [answer], "band": band}}}}

    mine = Keyword({version})
"""
PANEL = """
    from pytest_agentgate import Panel
    mine = Panel(Judge(model="a"), Judge(model="b"), Judge(model="c"))
"""


def suite(project, monkeypatch, source, rows, **more):
    # Importing the judge adds the project to the path.
    monkeypatch.setattr("sys.path", sys.path.copy())
    monkeypatch.setenv("AGENTGATE_JUDGE", "my_judges:mine")
    project.module(source, "my_judges.py")
    rows = [{"id": f"c{n}", "input": f"q{n}", **row} for n, row in enumerate(rows)]
    dataset = {"source": rows, "recorded": "output" in rows[0]}
    project.write("gate_it.yaml", {"dataset": dataset, **(more or {"rubric": RUBRIC})})


def own(project, monkeypatch, version=None, word="good", kind="def", input="q"):
    source = OWN.format(version=version, word=word, kind=kind)
    suite(
        project,
        monkeypatch,
        source,
        [{"input": input, "output": "a good one"}, {"output": "a poor one"}],
    )


def asked(project):
    return (project.path / "asked.txt").read_text().splitlines()


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_any_object_with_a_model_and_ask_is_a_judge(project, monkeypatch, kind):
    monkeypatch.setenv("SHOP_API_KEY", "a-real-secret-value")
    own(project, monkeypatch, kind=kind, input="my key is a-real-secret-value")
    gated = project.gate()
    assert gated.decisions == {"c0": "pass", "c1": "fail"}
    assert (gated.run["usage"]["calls"], gated.run["judge_version"][:8]) == (2, "keyword@")
    assert "secret-value" not in "".join(asked(project))


def test_it_is_cached_once_it_has_a_version_and_until_that_or_its_code_changes(
    project, monkeypatch
):
    def calls(**how):
        own(project, monkeypatch, **how)
        return project.gate().run["usage"]["calls"]

    assert [calls(), calls(), calls(version=1), calls(version=1)] == [2, 2, 2, 0]
    assert [calls(version=2), calls(version=2, word="excellent")] == [2, 2]


def test_judges_of_one_class_and_version_share_replies_only_if_their_options_agree(project):
    def gate(word):
        project.module(f"""
            class Keyword:
                model, version = "keyword", 1

                def __init__(self, word):
                    self.words, self.client, self.calls = {{word}}, object(), 0

                def ask(self, question):
                    self.calls += 1
                    text = question.runs[0].text
                    band = int(bool(self.words & set(text.split())))
                    return {{"helps": {{"reason": "", "quotes": [text], "band": band}}}}

            @pytest.fixture(scope="session")
            def judge():
                return Keyword({word!r})

            @pytest.mark.dataset([{{"input": n, "output": "good"}} for n in "abc"], recorded=True)
            @pytest.mark.rubric({RUBRIC})
            def test_it(): ...
        """)
        gated = project.gate("--gate-concurrency=1")
        return gated.decision, gated.run["usage"]["calls"]

    assert [gate("good"), gate("excellent"), gate("good")] == [
        ("pass", 3),
        ("block", 3),
        ("pass", 0),
    ]


def test_it_is_recorded_and_serves_the_command_line(project, monkeypatch):
    own(project, monkeypatch)
    project.gate("--gate-record=tape.json")
    assert project.gate("--gate-replay=tape.json").decisions == {"c0": "pass", "c1": "fail"}
    assert len(asked(project)) == 2
    project.command("eval", "gate_it.yaml", "--out", "evaluated")
    run = json.loads((project.path / "evaluated/run.json").read_text())
    assert (run["metrics"]["pass_rate"], len(asked(project))) == (0.5, 4)


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("raise ConnectionError('down')", "outage", "ConnectionError: down"),
        ("return {'helps': {'band': 7}}", "other", "the band of 'helps' is 7"),
    ],
)
def test_its_faults_are_the_judges(project, monkeypatch, body, kind, message):
    source = f"class Bad:\n  model = 'bad'\n  def ask(self, question): {body}\nmine = Bad()"
    suite(project, monkeypatch, source, [{"output": "an answer"}])
    fault = project.gate().case["trials"][0]["error"]
    assert (fault["culprit"], fault["kind"], message in fault["message"]) == ("judge", kind, True)


@pytest.mark.parametrize("members", [[], [Judge(model="a")], [[Judge(model="a")]], ["a", "b"]])
def test_a_panel_needs_two_judges(members):
    with pytest.raises(UsageError, match="Panel"):
        Panel(*members)


def by_letter(request):
    """A member passes the answers that hold its letter as a word."""
    return request.grades(helps=int(f" {request.body['model']} " in request.material))


def test_a_panel_stops_at_the_first_disagreement(project, endpoint, monkeypatch):
    endpoint.script = by_letter
    rows = [{"output": f"for {who} only"} for who in ("a b c", "nobody", "a c", "a b")]
    suite(project, monkeypatch, PANEL, rows)
    gated = project.gate()
    assert list(gated.decisions.values()) == ["pass", "fail", "needs_review", "needs_review"]
    assert endpoint.calls == 3 + 3 + 2 + 3
    assert "the panel does not agree: a: pass (help: score 1); b: fail" in gated.text
    assert project.gate().run["usage"]["calls"] == 0


def test_members_must_agree_on_a_rows_own_criteria_too(project, endpoint, monkeypatch):
    def script(request):
        own = [name for name in request.schema["properties"] if name != "helps"]
        return request.grades(**dict.fromkeys(own, int(request.body["model"] == "a")))

    endpoint.script = script
    suite(project, monkeypatch, PANEL, [{"output": "an answer", "criteria": ["It is brief."]}])
    assert project.gate().decisions == {"c0": "needs_review"}


def test_equal_members_are_each_asked(project, endpoint, monkeypatch):
    source = PANEL.replace('"b"', '"a"').replace('"c"', '"a"')
    suite(project, monkeypatch, source, [{"output": "an answer"}])
    assert (project.gate().decision, endpoint.calls) == ("pass", 3)


def figures(gated):
    names = ("own_accuracy", "coverage", "accuracy")
    steps = gated.run["suites"][0]["judge_report"]["panel"]
    return {step["member"]: [step[name]["value"] for name in names] for step in steps}


def test_calibration_shows_accuracy_against_coverage(project, endpoint, monkeypatch):
    endpoint.script = by_letter
    labels = {"a b c": "pass", "nobody": "pass", "a": "fail", "a b": "pass"}
    rows = [{"output": f"for {who} only", "label": label} for who, label in labels.items()]
    suite(project, monkeypatch, PANEL, rows, rubric=RUBRIC, calibration=True)
    gated = project.gate()
    assert figures(gated) == {
        "a": [0.5, 1, 0.5],
        "b": [0.75, 0.75, pytest.approx(2 / 3)],
        "c": [0.5, 0.5, 0.5],
    }
    assert "The panel up to c decides 50.0%" in gated.text


def test_a_panel_judges_pairs(project, endpoint, monkeypatch):
    def pick(request):
        good_first = "good" in request.material.partition("<run B>")[0]
        errs = request.body["model"] == "c" and "q1" in request.material
        return {"reason": "so", "winner": "A" if good_first != errs else "B"}

    endpoint.script = pick
    rows = [{"chosen": "good", "rejected": "poor"}] * 2
    suite(project, monkeypatch, PANEL, rows, pairwise=True)
    gated = project.gate()
    assert gated.decisions == {"c0": "pass", "c1": "needs_review"}
    assert figures(gated)["c"] == [0.5, 0.5, 1]


def test_the_doctor_examines_each_member(project, endpoint, monkeypatch):
    words = {"first": "walnut", "last": "harbour"}
    endpoint.script = lambda request: words if request.body["model"] != "b" else "no"
    suite(project, monkeypatch, PANEL, [{"output": "an answer"}])
    result = project.command("doctor", "--json")
    members = json.loads(result.stdout.str())["members"]
    assert (result.ret, [member["usable"] for member in members]) == (1, [True, False, True])
