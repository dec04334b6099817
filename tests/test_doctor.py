"""`agentgate doctor`, against a loopback endpoint."""

import json
import os

import pytest
from fake_judge import Reply, error

from pytest_agentgate.cli.main import main

WORDS = {"first": "walnut", "last": "harbour"}


@pytest.fixture
def doctor(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        status = main(["doctor", "--json", *args])
        found = json.loads(capsys.readouterr().out)
        assert status == (0 if found["usable"] else 1)
        return found

    return run


def test_one_call_shows_what_is_supported(project, endpoint):
    endpoint.script = lambda request: WORDS | {"schema_seen": 1}
    result = project.command("doctor")
    assert (result.ret, endpoint.calls) == (0, 1)
    result.stdout.fnmatch_lines(["replies*json_schema, applied", "temperature*accepted", "*usable"])


def test_a_schema_that_is_silently_ignored_shows(doctor, endpoint):
    endpoint.script = lambda request: f"```json\n{json.dumps(WORDS)}\n```"
    found = doctor()
    assert (found["usable"], found["schema_applied"]) == (True, False)


def test_each_refused_field_costs_one_more_call(doctor, endpoint, monkeypatch):
    def script(request):
        if "temperature" in request.body:
            return error(400, "temperature is not supported")
        if "max_tokens" in request.body:
            return error(400, "use max_completion_tokens")
        if request.body["response_format"]["type"] == "json_schema":
            return error(422, "this response_format is unavailable")
        return WORDS

    endpoint.script = script
    monkeypatch.setenv("AGENTGATE_JUDGE_MAX_TOKENS", "99")
    found = doctor()
    assert (found["calls"], endpoint.calls, found["temperature"]) == (4, 4, "refused")
    assert found["response_format"] == "json_object"
    assert found["token_cap_field"] == "max_completion_tokens"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(404, "no such model"), "the model's name"),
        (error(429, "slow down"), "HTTP 429"),
        (error(500, "broken"), "HTTP 500"),
        (Reply("{", finish_reason="length"), "token cap"),
        ("Hello!", "no JSON object"),
        ({"first": "a", "last": "b"}, "could not copy"),
    ],
)
def test_a_fault_is_named_after_one_call(doctor, endpoint, reply, cause):
    endpoint.script = lambda request: reply
    assert cause in doctor()["problem"]
    assert endpoint.calls == 1


def test_a_refused_key_is_not_shown(doctor, endpoint):
    key = os.environ["OPENAI_API_KEY"]
    endpoint.script = lambda request: error(401, f"wrong key {key}")
    found = doctor()
    assert "API key" in found["problem"]
    assert key not in json.dumps(found)


def test_a_trimmed_prompt_shows(doctor, endpoint):
    endpoint.script = lambda request: {
        place: word if word in request.material[-8000:] else "" for place, word in WORDS.items()
    }
    assert doctor("--prompt-tokens=1000")["usable"]
    assert "context size" in doctor("--prompt-tokens=8000")["problem"]


def test_no_judge_is_a_usage_error(project):
    result = project.command("doctor")
    assert result.ret == 2
    assert "AGENTGATE_JUDGE_MODEL" in result.stderr.str()
