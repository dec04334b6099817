"""Endpoints that count, refuse and trim in their own ways."""

import json
import random

import pytest
from fake_judge import Reply, error

from pytest_agentgate.common import http
from pytest_agentgate.judge.refusals import Refusal

GOOD = json.dumps({"ok": {"reason": "fine", "quotes": ["a fine answer"], "band": 1}})
PROSE = "Customers who purchased equipment during the promotion may request a replacement. "
CHINESE = "客户询问这个订单是否可以在节假日之后退货，客服解释了退款政策。"
FIGURES = "".join(f"{random.Random(n).random() * 99:.2f}," for n in range(20))


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(http, "backoff", lambda faults: 0.001)


def suite(project, inputs=3):
    inputs = [f"q{n}" for n in range(inputs)] if isinstance(inputs, int) else inputs
    rows = [{"id": f"c{n}", "input": q, "output": "a fine answer"} for n, q in enumerate(inputs)]
    project.write("rows.jsonl", rows)
    project.module(
        """
        @pytest.mark.dataset("rows.jsonl", recorded=True)
        @pytest.mark.rubric({"criteria": [{"id": "ok", "description": "It is fine."}]})
        def test_it(): ...
        """
    )


def completion(content=GOOD, usage=None, **choice):
    choice = {"message": {"content": content}, "finish_reason": "stop", **choice}
    return Reply(body={"choices": [choice], "usage": usage})


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"total_tokens": 3220}, (200, 3020)),
        ({"completion_tokens_details": {"reasoning_tokens": 3000}}, (200, 3020)),
        ({"total_tokens": 220, "completion_tokens_details": {"reasoning_tokens": 15}}, (200, 20)),
        ({"cache_read_input_tokens": 2000, "total_tokens": 2220}, (2200, 20)),
        ({"prompt_tokens_details": {"cached_tokens": 150}}, (200, 20)),
    ],
)
def test_every_billed_token_counts_once(project, endpoint, usage, billed):
    usage = {"prompt_tokens": 200, "completion_tokens": 20, **usage}
    endpoint.script = lambda request: completion(usage=usage)
    suite(project, 1)
    used = project.gate().run["usage"]
    assert (used["prompt_tokens"], used["completion_tokens"]) == billed


@pytest.mark.parametrize(
    "body",
    [
        {"message": "The compiled grammar is too large"},
        {"message": "output_config.format.schema: maxItems is not supported"},
        {"message": "Provider returned error", "metadata": {"raw": "no response_format here"}},
    ],
)
def test_a_refused_schema_steps_down(project, endpoint, body):
    def fussy(request):
        has_schema = request.body["response_format"]["type"] == "json_schema"
        return Reply(status=400, body={"error": body}) if has_schema else GOOD

    endpoint.script = fussy
    suite(project)
    assert project.gate().decision == "pass"


def test_a_rate_limit_inside_a_200_is_waited_out(project, endpoint):
    limit = Reply(body={"error": {"message": "upstream is busy", "code": 429}})
    endpoint.script = lambda request: limit if request.number < 5 else GOOD
    suite(project, 1)
    assert project.gate().decision == "pass"


def test_a_wait_may_be_named_in_the_body_or_by_the_servers_clock():
    body = json.dumps([{"error": {"message": "quota", "details": [{}, {"retryDelay": "20s"}]}}])
    assert Refusal.read(429, {}, body.encode()).retry_after == 21
    dates = {
        "date": "Mon, 01 Jan 2001 00:00:00 GMT",
        "retry-after": "Mon, 01 Jan 2001 00:00:09 GMT",
    }
    assert Refusal.read(429, dates, b"").retry_after == 9


def test_an_upstream_that_breaks_off_is_an_outage(project, endpoint):
    broken = {"code": 502, "message": "upstream dropped"}
    endpoint.script = lambda request: completion("", finish_reason="error", error=broken)
    suite(project, 1)
    fault = project.gate().case["trials"][0]["error"]
    assert (fault["kind"], "upstream dropped" in fault["message"]) == ("outage", True)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(400, "API key not valid"), "check its key, the model's name"),
        (Reply(status=429, body={"error": {"code": "insufficient_quota"}}), "quota and balance"),
        (Reply(GOOD, finish_reason="length"), "no reply of the judge is usable"),
    ],
)
def test_an_error_common_to_all_cases_stops_the_run(project, endpoint, reply, advice):
    endpoint.script = lambda request: reply
    suite(project, 100)
    gated = project.gate("--gate-concurrency=2")
    assert (gated.decision, advice in gated.text) == ("needs_review", True)
    assert endpoint.calls < 40


def test_prompts_that_a_filter_refuses_stop_nothing(project, endpoint):
    endpoint.script = lambda r: error(400, "filtered") if "rude" in r.material else GOOD
    suite(project, [f"rude {n}" for n in range(5)] + ["kind"])
    decisions = project.gate("--gate-concurrency=1").decisions
    assert list(decisions.values()) == ["error"] * 5 + ["pass"]


def test_an_endless_reply_is_an_error_of_its_case(project, endpoint):
    endpoint.script = lambda request: " " * 9_000_000
    suite(project, 1)
    assert ("over 8 MB" in project.gate().case["summary"], endpoint.calls) == (True, 1)


def test_a_token_that_expires_is_renewed_and_never_stored(project, endpoint):
    def expiring(request):
        token = request.headers["authorization"]
        return error(401, "expired") if token.endswith("-1") else GOOD.replace("fine", token, 1)

    endpoint.script = expiring
    suite(project)
    project.module(
        """
        import itertools
        @pytest.fixture(scope="session")
        def judge():
            numbers = itertools.count()
            return Judge(model="m", api_key=lambda: f"short-lived-{next(numbers)}")
        """,
        "conftest.py",
    )
    gated = project.gate("--gate-concurrency=1")
    assert (gated.decision, endpoint.calls) == ("pass", 4)
    assert "short-lived" not in (gated.folder / "cases.jsonl").read_text()


def test_one_providers_ambient_headers_never_reach_another(project, endpoint, monkeypatch):
    monkeypatch.setenv("AGENTGATE_JUDGE_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/other")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Key: ambient")
    monkeypatch.setenv("OPENAI_ORG_ID", "ambient")
    suite(project, 1)
    assert project.gate().decision == "pass"
    assert "ambient" not in str(endpoint.requests[0].headers)


def counted(request, per_token):
    return int(len(request.instructions + request.material) / per_token)


@pytest.mark.parametrize(("text", "per_token"), [(PROSE, 6), (CHINESE, 0.8), (FIGURES, 1.6)])
def test_a_prompt_that_is_cut_to_half_the_context_is_an_error(project, endpoint, text, per_token):
    def trimming(request):
        count = counted(request, per_token)
        return Reply(GOOD, prompt_tokens=count if count <= 4096 else 2050)

    endpoint.script = trimming
    suite(project, [text * int(tokens * per_token / len(text)) for tokens in (4300, 9000, 3000)])
    gated = project.gate()
    assert gated.decisions == {"c0": "error", "c1": "error", "c2": "pass"}
    assert "context size" in gated.cases["c0"]["summary"]


def test_a_prompt_just_past_the_context_is_an_error(project, endpoint):
    endpoint.script = lambda request: Reply(GOOD, prompt_tokens=min(counted(request, 6), 2048))
    suite(project, [PROSE * 160, PROSE * 60])
    assert project.gate().decisions == {"c0": "error", "c1": "pass"}


def test_an_honest_server_is_never_accused_and_seldom_asked_twice(project, endpoint):
    endpoint.script = lambda request: Reply(GOOD, prompt_tokens=counted(request, 12))
    suite(project, [(PROSE * 200)[:size] for size in range(11_400, 11_800, 12)])
    assert project.gate().decision == "pass"
    assert endpoint.calls <= 34 + 12
