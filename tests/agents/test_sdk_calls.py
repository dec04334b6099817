"""Real SDKs, each returning only a string, are seen and reused with all trials under way at once.

google-genai and LiteLLM are tested where they are installed. GATE_TEST_TRIALS sets the number.
"""

import os
import threading

import pytest
from fake_model import READ, WRITTEN
from string_agents import KEY

TRIALS = int(os.environ.get("GATE_TEST_TRIALS", 6))
ROWS = [{"id": f"case-{n}", "input": f"case-{n}"} for n in range(TRIALS)]
LIBRARIES = {
    **dict.fromkeys(["openai_chat", "openai_responses"], "openai"),
    **{name: name for name in ("anthropic", "boto3", "requests", "httpx", "aiohttp", "mcp")},
    "langgraph": "langgraph",
    "pydantic_ai": "pydantic_ai",
    "agents_sdk": "agents",
    "google_genai": "google.genai",
    "litellm": "litellm",
    "litellm_async": "litellm",
}
CASES = [(name, stream) for name in LIBRARIES for stream in (False, True)]
CASES.remove(("mcp", True))


@pytest.mark.parametrize(("name", "stream"), CASES)
def test_each_call_is_seen_once_by_its_own_trial_and_then_reused(project, model, name, stream):
    pytest.importorskip(LIBRARIES[name])
    model.barrier, model.holds = threading.Barrier(TRIALS), True
    project.module(f"""
        import string_agents

        @pytest.fixture(scope="session")
        def agent():
            return string_agents.{name}({model.url!r}, {stream})

        @pytest.mark.dataset({ROWS})
        @pytest.mark.hard_gate(rules.tool_called("look", times=1), rules.tool_not_called("erase"))
        def test_it(): ...
    """)
    for reused in (False, True):
        flags = ["--gate-offline"] if reused else []
        gated = project.gate(f"--gate-concurrency={TRIALS}", "--gate-reuse=store", *flags)
        assert gated.decision == "pass", gated.text
        assert len(gated.cases) == TRIALS
        for key, case in gated.cases.items():
            run = case["trials"][0]["run"]
            steps = [step for step in run["steps"] if step["kind"] != "system"]
            assert [step["kind"] for step in steps] == ["user", "tool", "assistant"]
            call = steps[1]["call"]
            assert (call["args"], call["executed"]) == ({"key": key}, True)
            assert f"found {key}" in str(call["result"])
            assert (run["output"], run["tokens"]) == (f"done {key}", 2 * (READ + WRITTEN))
            assert [one["reused"] for one in run["model_calls"]] == [reused, reused]
        assert len(model.requests) == 2 * TRIALS
        usage = gated.run["usage"]
        assert usage["reused_calls" if reused else "model_calls"] == 2 * TRIALS
        assert usage["model_calls" if reused else "reused_calls"] == 0
    assert not any(KEY in path.read_text() for path in project.path.glob("store/**/*.json*"))
