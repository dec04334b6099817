"""Mocks answer for `@tool` functions and MCP tools, and the real tool never runs."""

import inspect

import pytest

PRELUDE = """
import pathlib, threading
from pytest_agentgate import dataset, hard_gate, mocks
def really(name):
    pathlib.Path("ran").write_text(name)
    return "real"
@tool
def look(key=None): return really("look")
@tool
async def fetch(key): return really("fetch")
def attempt(call, *args):
    try:
        return call(*args)
    except Exception as error:
        return f"{type(error).__name__} {error}"
"""


@pytest.fixture
def gate(project):
    def gate(source, rows, *args, markers="@hard_gate(rules.equals())", **options):
        project.module(
            f"{PRELUDE}{inspect.cleandoc(source)}\n@pytest.mark.agent('test_gate:answer')\n"
            f"@dataset({rows!r})\n{markers}\ndef test_it(): ..."
        )
        gated = project.gate(*args, **options)
        gated.ran = (project.path / "ran").exists()
        return gated

    return gate


def row(mocks, expected="x", id="a"):
    return {"id": id, "input": "q", "expected": expected, "mocks": mocks}


def numbered(tool):
    return [
        row({tool: [{"return": f"{n}a"}, {"return": f"{n}b"}]}, f"{n}a {n}b {n}b", f"c{n}")
        for n in range(64)
    ]


AT_ONCE = {
    "threads": """
    from concurrent.futures import ThreadPoolExecutor
    together, pool = threading.Barrier(64), ThreadPoolExecutor(4)
    def answer(question):
        first = look()
        together.wait(60)
        return f"{first} {pool.submit(look).result()} {look()}"
    """,
    "tasks": """
    import asyncio
    together = asyncio.Barrier(64)
    async def answer(question):
        first = await fetch(1)
        await together.wait()
        return " ".join([first, *await asyncio.gather(fetch(2), fetch(3))])
    """,
    "mcp": """
    import asyncio
    from mcp import Client
    from mcp.server.mcpserver import MCPServer
    server, together = MCPServer("shop"), asyncio.Barrier(64)
    @server.tool()
    def served() -> str: return really("served")
    async def answer(question):
        async with Client(server) as shop:
            first = await shop.call_tool("served", {})
            await together.wait()
            results = [first, await shop.call_tool("served"), await shop.call_tool("served")]
        assert first.structured_content == {"result": first.content[0].text}
        return " ".join(result.content[0].text for result in results)
    """,
}


@pytest.mark.parametrize(
    ("how", "tool"), [("threads", "look"), ("tasks", "fetch"), ("mcp", "served")]
)
def test_64_cases_at_once_each_get_their_own(gate, how, tool):
    gated = gate(AT_ONCE[how], numbered(tool), "--gate-concurrency=64")
    assert (gated.decision, len(gated.cases), gated.ran) == ("pass", 64, False)
    steps = gated.cases["c7"]["trials"][0]["run"]["steps"]
    assert [step["call"]["altered"] for step in steps if step["call"]] == ["mock"] * 3


def test_arguments_sequences_errors_and_a_rows_own_mock_before_the_suites(gate):
    agent = "def answer(q): return [attempt(look, key) for key in (1, 2, 1, 1, 3)]"
    own = [
        {"args": {"key": 1}, "raise": "slow", "type": "TimeoutError"},
        {"args": {"key": 1}, "return": {"a": 1}},
        {"args": {"key": 3}, "raise": "down"},
    ]
    expected = ["TimeoutError slow", "any", {"a": 1}, {"a": 1}, "RuntimeError down"]
    rows = [row({"look": own}, expected), row("look: {return: 5}", [5] * 5, "cell")]
    markers = "@hard_gate(rules.equals())\n@mocks({'look': {'return': 'any'}})"
    gated = gate(agent, rows, markers=markers)
    assert (gated.decision, gated.ran, gated.run["notes"]) == ("pass", False, [])


def test_a_tool_that_another_calls_is_mocked_too(gate):
    agent = """
    @tool
    def close_look(): return look()
    def answer(question): return close_look()
    """
    gated = gate(agent, [row({"look": {"return": "x"}})])
    assert (gated.decision, gated.ran) == ("pass", False)


def test_a_value_that_one_trial_changes_is_whole_for_the_next(gate):
    agent = "def answer(q): return look().pop()"
    assert gate(agent, [row({"look": {"return": ["x"]}})], "--gate-repeat=3").decision == "pass"


@pytest.mark.parametrize(
    ("agent", "mocks", "strict", "message"),
    [
        ("attempt(look, 2)", {"look": {"args": {"key": 1}, "return": 1}}, False, "no mock fits"),
        ("attempt(look)", {"fetch": {"return": 1}}, True, "mocks are strict"),
        ("look()", {"lok": {"return": 1}}, False, "did you mean 'look'"),
        ("really('plain')", {"really": {"return": 1}}, False, "cannot be enforced"),
        ("(t := threading.Thread(target=attempt, args=[look])).start(), t.join()",
         {"look": {"return": 1}}, False, "belongs to no trial"),
        ("attempt(__import__('multiprocessing').Process(target=look).start)",
         {"look": {"return": 1}}, False, "another process"),
    ],
    ids=["no fit", "strict", "misspelt", "not decorated", "a stray thread", "a process"],
)  # fmt: skip
def test_a_call_that_no_mock_can_answer_is_refused_before_the_tool_runs(
    gate, monkeypatch, agent, mocks, strict, message
):
    monkeypatch.delitem(__import__("sys").modules, "mcp.client.session", raising=False)
    source = f"both = threading.Barrier(2)\ndef answer(q):\n    {agent}\n    return 'x'"
    if "Thread" in agent:
        source = source.replace("return 'x'", "both.wait(60)\n    return 'x'")
    markers = f"@hard_gate(rules.equals())\n@mocks(strict={strict})"
    gated = gate(source, [row(mocks), row(mocks, id="b")], markers=markers)
    assert (gated.decision, gated.ran) == ("needs_review", False)
    assert message in gated.cases["a"]["summary"]


def test_strict_mocks_let_through_what_is_called_real(gate):
    markers = "@hard_gate(rules.equals())\n@mocks({'look': {'real': True}}, strict=True)"
    gated = gate("def answer(q): return look()", [row(None, "real")], markers=markers)
    assert (gated.decision, gated.ran) == ("pass", True)


@pytest.mark.parametrize("strict", [False, True])
def test_a_plain_tool_that_a_model_is_offered_never_runs(gate, model, strict):
    agent = f"""
    import mcp, string_agents
    @pytest.fixture(autouse=True, scope="module")
    def plain_tool():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(string_agents, "look", lambda key: really(key))
            yield
    del look
    __import__("gc").collect()
    answer = string_agents.openai_chat({model.url!r}, True)
    """
    stated = "strict=True" if strict else "{'look': {'return': 1}}"
    gated = gate(agent, [{"input": "case-1"}], markers=f"@hard_gate('no_pii')\n@mocks({stated})")
    assert (gated.case["decision"], gated.ran, len(model.requests)) == ("error", False, strict)
    assert ("mocks are strict" if strict else "cannot be enforced") in gated.case["summary"]


def test_a_program_with_mocks_is_never_started(project):
    project.write("bot.py", "open('ran', 'w'); print('1')")
    suite = {"dataset": [row({"look": {"return": 1}})], "agent": {"command": "python bot.py"}}
    project.write("gate_it.yaml", suite | {"rules": ["no_pii"]})
    assert "another process" in project.gate().case["summary"]
    assert not (project.path / "ran").exists()


def test_unused_mocks_are_reported_and_a_suites_only_if_no_case_used_it(gate):
    agent = "def answer(q): return look() if q == 'look' else 'x'"
    rows = [
        row(None) | {"input": "look"},
        row({"fetch": {"args": {"key": 1}, "return": 1}}, id="b"),
    ]
    markers = (
        "@hard_gate(rules.equals())\n@mocks({'look': {'return': 'x'}, 'fetch': {'return': 1}})"
    )
    gated = gate(agent, rows, markers=markers)
    assert gated.decision == "pass"
    assert '2 mocks never used: fetch, fetch({"key":1}) in case b' in gated.text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mocks": {"look": {"returns": 1}}}, "did you mean 'return'"),
        ({"mocks": {"look": 1}}, "write {return: VALUE}"),
        ({"mocks": {"look": []}}, "write {return: VALUE}"),
        ({"mocks": {"look": {"return": 1, "raise": "x"}}}, "write {return: VALUE}"),
        ({"mocks": {"look": {"raise": "x", "type": "open"}}}, "built-in exception"),
        ({"mocks": ["look"]}, "maps each tool's name"),
        ({"mock": {"look": {"return": 1}}}, "rename it `mocks`"),
    ],
)
def test_a_bad_mock_is_a_usage_error(gate, fields, message):
    gated = gate("def answer(q): return look()", [{"id": "a", "input": "q", **fields}])
    assert (gated.status, gated.ran) == (pytest.ExitCode.USAGE_ERROR, False)
    assert message in gated.text


def test_a_body_that_calls_the_agent_itself_gets_the_mocks(project):
    project.module(
        PRELUDE
        + "@mocks({'look': {'return': 'x'}})\n@hard_gate(rules.equals('x'))\n"
        + "def test_it(evaluate): evaluate(look())"
    )
    assert project.gate().decision == "pass"
