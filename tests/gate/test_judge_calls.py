"""Replies that go wrong, endpoints that differ, and the cache."""

import json
import threading

import pytest
from fake_judge import Reply, error, stand_in_as_proxy

from pytest_agentgate.judge import throttle

SUITE = """
    BANDS = {{1: "bad", 3: "fair", 5: "good"}}
    RUBRIC = {{"criteria": [{{"id": "ok", "description": "{words}", "bands": BANDS}}]}}
    @pytest.mark.dataset("rows.jsonl", recorded=True)
    @pytest.mark.rubric(RUBRIC)
    def test_it(): ...
"""


def suite(project, count=1, words="It is fine.", output="a fine answer", **more):
    rows = [{"id": f"c{n}", "input": f"q{n}", "output": output, **more} for n in range(count)]
    project.write("rows.jsonl", rows)
    project.module(SUITE.format(words=words))


def verdict(band=5, reason="fine"):
    return json.dumps({"ok": {"reason": reason, "quotes": ["fine answer"], "band": band}})


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (f"```json\n{verdict()}\n```", "fine"),
        (f"Here is my {{careful}} grade:\n{verdict()}\nDone.", "fine"),
        (f"<think>{verdict(1)}</think>{verdict()}", "fine"),
        (f"first I thought {verdict(1)}</think>\n{verdict()}", "fine"),
        (verdict(reason="a <think> and </think> tag"), "a <think> and </think> tag"),
        (verdict(reason="lists [a, ] and {b, }"), "lists [a, ] and {b, }"),
        (Reply(verdict(), message={"reasoning_content": verdict(1)}), "fine"),
    ],
)
def test_a_wrapped_reply_is_read_unchanged(project, endpoint, reply, reason):
    endpoint.script = lambda request: reply
    suite(project)
    gated = project.gate()
    assert (gated.decision, endpoint.calls) == ("pass", 1)
    assert gated.case["trials"][0]["rubrics"][0]["criteria"][0]["explanation"] == reason


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(verdict(), finish_reason="length"), "token cap"),
        ("{}", "no grade"),
        (Reply(None), "empty"),
        ("   ", "empty"),
        (Reply(None, message={"refusal": "I cannot"}), "refused"),
        (Reply("", finish_reason="content_filter"), "content filter"),
        (verdict(7), "is 7"),
        (verdict(0.9), "is 0.9"),
        (verdict(True), "is True"),
        (verdict(1) + verdict(5), "two different verdicts"),
        (f"<think>{verdict()}", "no JSON"),
    ],
)
def test_a_bad_reply_is_asked_again_then_an_error_of_that_case(project, endpoint, reply, message):
    endpoint.script = lambda request: reply if "q0" in request.material else verdict()
    suite(project, 2)
    gated = project.gate()
    assert (gated.decision, gated.decisions) == ("needs_review", {"c0": "error", "c1": "pass"})
    assert message in gated.cases["c0"]["summary"]
    assert endpoint.calls == 3 + 1
    project.gate()
    assert endpoint.calls == 3 + 1 + 3, "only valid replies are cached"


def test_a_trimmed_prompt_is_an_error(project, endpoint):
    endpoint.script = lambda request: Reply(verdict(), prompt_tokens=2050)
    suite(project, output="a fine answer " * 3600)
    assert "context size" in project.gate().case["summary"]


def test_a_rate_limit_lowers_concurrency_and_loses_nothing(project, endpoint):
    def limited(request):
        if request.number < 8:
            return error(429, "slow down", Retry_After="0")
        # No call ends until more are in flight than the lowered limit allows, or none has come.
        if not released.is_set():
            held.append(request)
            if len(held) <= 4:
                released.wait(0.5)
            released.set()
        return verdict()

    held, released = [], threading.Event()
    endpoint.gather(8, limited)
    suite(project, 12)
    gated = project.gate("--gate-concurrency=8")
    assert gated.decision == "pass"
    assert endpoint.calls == 20
    assert len(held) <= 4


def test_the_judges_headers_are_sent_and_replace_the_gates_own(project, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "shop")
    project.write(
        "pyproject.toml",
        '[tool.agentgate]\njudge_headers = {X-Team = "a", authorization = "Token of-the-team"}',
    )
    suite(project)
    assert project.gate().decision == "pass"
    (request,) = endpoint.requests
    assert request.headers["x-team"] == "a"
    assert request.headers["authorization"] == "Token of-the-team"
    assert request.headers["openai-project"] == "shop"


def test_the_judge_is_reached_through_the_proxy(project, endpoint, monkeypatch):
    stand_in_as_proxy(endpoint, monkeypatch)
    monkeypatch.setenv("AGENTGATE_JUDGE_BASE_URL", "http://service.invalid/v1?api-version=1")
    suite(project)
    assert project.gate().decision == "pass"
    assert endpoint.requests[0].path == "http://service.invalid/v1/chat/completions?api-version=1"


@pytest.mark.parametrize("status", [401, 402, 404, 429])
def test_a_dead_endpoint_stops_the_run_with_one_message(project, endpoint, status):
    endpoint.script = lambda request: error(status, "go away", Retry_After="0")
    suite(project, 200)
    gated = project.gate("--gate-concurrency=4")
    assert (gated.decision, gated.run["partial"], gated.outcomes) == (
        "needs_review",
        True,
        {"failed": 1},
    )
    assert endpoint.calls <= 20
    assert f"HTTP {status}: go away" in gated.text


def test_a_limit_that_comes_to_stay_stops_the_run(project, endpoint, monkeypatch):
    monkeypatch.setattr(throttle, "PATIENCE_SECONDS", 1)
    endpoint.script = lambda r: verdict() if r.number < 3 else error(429, "quota", Retry_After="0")
    suite(project, 100)
    assert "rate limit does not lift" in project.gate("--gate-concurrency=2").text


def test_an_outage_stops_the_run(project, endpoint):
    endpoint.script = lambda request: error(503, "down", Retry_After="0")
    suite(project, 300)
    gated = project.gate("--gate-concurrency=2")
    assert (gated.decision, "not answering" in gated.text) == ("needs_review", True)
    assert endpoint.calls < 100


def test_a_silent_server_meets_the_deadline(project, endpoint):
    endpoint.script = endpoint.hang
    suite(project)
    gated = project.gate("--gate-judge-timeout=0.2", process=True)
    assert "no answer within 0.2 s" in gated.case["summary"]


def test_refused_fields_are_dropped_once_and_recorded(project, endpoint):
    def fussy(request):
        if request.body.get("response_format", {}).get("type") == "json_schema":
            return Reply(status=422, body=[{"error": {"message": "response_format: no"}}])
        return (
            error(400, "temperature is unsupported") if "temperature" in request.body else verdict()
        )

    endpoint.script = fussy
    suite(project, 5)
    gated = project.gate("--gate-concurrency=1")
    assert (gated.decision, endpoint.calls) == ("pass", 5 + 2)
    assert gated.run["suites"][0]["judge"]["sent"] == {"response_format": "json_object"}
    assert "JSON" in endpoint.requests[-1].instructions
    assert not {"seed", "max_tokens"} & endpoint.requests[0].body.keys()


def test_the_agents_key_does_not_go_to_another_provider(project, endpoint, monkeypatch):
    monkeypatch.setenv("AGENTGATE_JUDGE_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    suite(project)
    project.gate("--gate-no-cache")
    monkeypatch.setenv("AGENTGATE_JUDGE_API_KEY", "the-judges-own")
    project.gate()
    sent = [request.headers.get("authorization") for request in endpoint.requests]
    assert sent == [None, "Bearer the-judges-own"]


def test_the_judge_fixture_can_be_overridden(project, endpoint):
    suite(project)
    project.module(
        """
        @pytest.fixture(scope="session")
        def judge():
            options = {"headers": {"X-Team": "a"}, "extra_body": {"enable_thinking": False}}
            return Judge(model="own", **options)
        """,
        "conftest.py",
    )
    assert project.gate().run["judge_version"].startswith("own@")
    (request,) = endpoint.requests
    assert (request.headers["x-team"], request.body["enable_thinking"]) == ("a", False)


def test_the_cache_misses_on_any_change_and_only_then(project, endpoint, monkeypatch):
    def calls():
        before = endpoint.calls
        assert project.gate().decision == "pass"
        return endpoint.calls - before

    def with_result(result):
        return [{"name": "look", "args": {}, "result": result}]

    suite(project, tool_calls=with_result("one"))
    assert [calls(), calls()] == [1, 0]
    suite(project, tool_calls=with_result("two"))
    assert calls() == 1
    suite(project, words="It is good.", tool_calls=with_result("two"))
    assert calls() == 1
    for name, value in [
        ("AGENTGATE_JUDGE_MODEL", "other"),
        ("AGENTGATE_JUDGE_TEMPERATURE", "0.5"),
        ("OPENAI_BASE_URL", endpoint.url.replace("/v1", "/v2")),
    ]:
        monkeypatch.setenv(name, value)
        assert [calls(), calls()] == [1, 0]


def test_a_damaged_cache_is_started_afresh(project, endpoint):
    suite(project, 3)
    project.gate()
    (cache,) = project.path.glob(".agentgate/cache/*.sqlite")
    cache.write_bytes(b"not a database" * 1000)
    gated = project.gate()
    assert (gated.decision, endpoint.calls, "damaged" in gated.text) == ("pass", 6, True)
    assert project.gate().run["usage"]["cached_calls"] == 3


def test_the_cache_is_bounded_and_can_be_cleared(project, endpoint, monkeypatch):
    def entries(*words):
        return json.loads(project.command("cache", *words, "--json").stdout.str())["entries"]

    monkeypatch.setenv("AGENTGATE_CACHE_MAX_MB", "0.1")
    endpoint.script = lambda request: verdict(reason="long " * 2000)
    suite(project, 30)
    project.gate()
    assert 0 < entries() <= 10
    assert entries("clear") == 0


@pytest.mark.parametrize(
    "limit", ["--gate-max-calls=5", "--gate-max-tokens=3000", "--gate-max-cost=3"]
)
def test_a_budget_stops_the_run_cleanly_and_it_resumes(project, endpoint, limit):
    project.write("pyproject.toml", "[tool.agentgate.prices]\nfake = {input = 1000, output = 1000}")
    suite(project, 30)
    gated = project.gate(limit, "--gate-concurrency=2")
    usage = gated.run["usage"]
    assert (gated.decision, set(gated.decisions.values())) == ("needs_review", {"pass"})
    assert "budget" in gated.run["reasons"][0]
    assert usage["calls"] == endpoint.calls <= (5 if "calls" in limit else 12)
    assert usage["cost"] == pytest.approx(
        (usage["prompt_tokens"] + usage["completion_tokens"]) / 1000
    )
    assert usage["cost"] <= 3
    assert (project.gate("--gate-resume").decision, endpoint.calls) == ("pass", 30)


def test_a_dry_run_estimates_and_calls_nothing(project, endpoint):
    suite(project, 7)
    gated = project.gate("--gate-dry-run", "--gate-repeat=3", "-n2")
    assert ("21 judge calls" in gated.text, endpoint.calls, gated.folder.exists()) == (
        True,
        0,
        False,
    )
