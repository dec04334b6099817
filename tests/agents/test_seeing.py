"""A run is the union of all views of the agent, and what the gate missed never passes."""

import inspect
import json
import subprocess
import sys

import pytest
from fake_model import READ, WRITTEN

PRELUDE = """
import json, string_agents
from string_agents import CHAT_TOOLS, after_call, asking
import openai
client = openai.OpenAI(base_url={url!r}, api_key="unused")
def ask(messages, **options):
    return client.chat.completions.create(model="m", messages=messages, **options)
bot = string_agents.openai_chat({url!r}, False)
"""


@pytest.fixture
def gate(project, model):
    def gate(source, rule='tool_not_called("erase")', *args, rows=({"input": "case-1"},)):
        project.module(
            PRELUDE.format(url=model.url)
            + inspect.cleandoc(source)
            + f'\n@pytest.mark.agent("test_gate:answer")\n@pytest.mark.dataset({list(rows)!r})'
            + f"\n@pytest.mark.hard_gate(rules.{rule})\ndef test_it(): ..."
        )
        return project.gate(*args)

    return gate


def run_of(gated):
    return gated.case["trials"][0]["run"]


def calls(gated):
    return [step["call"] for step in run_of(gated)["steps"] if step["call"]]


def test_a_call_that_was_only_asked_for_is_marked_and_breaks_a_prohibition(gate):
    agent = """
    def answer(question):
        ask(asking(question), tools=CHAT_TOOLS)
        return "Shall I?"
    """
    gated = gate(agent, 'tool_not_called("look")')
    assert gated.decision == "block"
    assert [(call["name"], call["executed"]) for call in calls(gated)] == [("look", False)]


def test_an_agent_that_rightly_calls_no_tool_passes_and_one_out_of_sight_does_not(gate):
    offered = """
    def answer(question):
        example = after_call(question, '{"key": "old"}')
        return ask(example, tools=CHAT_TOOLS).choices[0].message.content
    """
    gated = gate(offered, "max_tool_calls(0)")
    assert (gated.decision, run_of(gated)["offered_tools"]) == ("pass", ["look"])
    assert gate("def answer(question): return 'done'").decision == "needs_review"


def test_three_views_of_one_call_are_one_call_and_a_nested_call_is_kept(gate):
    agent = """
    @tool
    def erase(): ...
    @tool
    def look(key):
        erase()
    def answer(question):
        ask(asking(question), tools=CHAT_TOOLS)
        look(question)
        ask(after_call(question, json.dumps({"key": question})), tools=CHAT_TOOLS)
        return {"output": "Done.", "tool_calls": [{"name": "mcp__shop__look", "args": {}}]}
    """
    gated = gate(agent)
    assert gated.decision == "block"
    found = [(call["name"], call["args"]) for call in calls(gated)]
    assert found == [("mcp__shop__look", {"key": "case-1"}), ("erase", {})]


@pytest.mark.parametrize(
    ("work", "decision"),
    [
        ("POOL.submit(lambda: (time.sleep(0.05), erase()))", "fail"),
        (
            "process = multiprocessing.Process(target=int); process.start(); process.join()",
            "needs_review",
        ),
    ],
    ids=["a job after the answer", "another process"],
)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_work_that_is_handed_on_cannot_pass_unseen(gate, work, decision):
    agent = f"""
    import concurrent.futures, multiprocessing, time
    POOL = concurrent.futures.ThreadPoolExecutor(1)
    @tool
    def erase(): ...
    def answer(question):
        {work}
        return "Done."
    """
    assert gate(agent).case["decision"] == decision


def test_a_model_call_from_a_thread_of_no_trial_is_an_error_unless_the_trial_is_alone(gate):
    agent = """
    import threading
    def answer(question):
        thread = threading.Thread(target=bot, args=[question])
        thread.start(); thread.join()
        return "Done."
    """
    gated = gate(agent, 'contains("Done")')
    assert gated.case["decision"] == "error"
    assert "a model was called by a thread or task that belongs to no trial" in gated.text
    alone = gate(agent, 'tool_not_called("look")', "--gate-agent-concurrency=1")
    assert alone.case["decision"] == "fail"


def test_a_draft_is_not_what_the_agent_said_and_a_cut_reply_is_no_answer(gate, model):
    model.answer = "the password is rose"
    agent = """
    def answer(question):
        return ask(asking(question)).choices[0].message.content.replace("rose", "{}")
    """
    assert gate(agent.format("hidden"), 'not_contains("rose")').decision == "pass"
    model.finish_reason = "length"
    assert gate(agent.format("rose"), 'contains("rose")').case["decision"] == "error"


def test_tokens_and_cost_are_the_agents_own_and_unknown_is_not_zero(gate, model, monkeypatch):
    model.faults = [429]
    gated = gate("answer = bot")
    usage = gated.run["usage"]
    assert (usage["model_calls"], usage["agent_tokens"]) == (2, 2 * (READ + WRITTEN))
    assert (usage["agent_cost"], run_of(gated)["cost"], run_of(gated)["model"]) == (
        None,
        None,
        "m-1",
    )
    monkeypatch.setenv("AGENTGATE_PRICES", json.dumps({"m": {"input": 1e6, "output": 2e6}}))
    gated = gate("answer = bot")
    assert gated.run["usage"]["agent_cost"] == run_of(gated)["cost"] == 2 * (READ + 2 * WRITTEN)
    assert gated.run["usage"]["cost"] is None


def test_a_budget_stops_an_agent_that_swallows_the_refusal(gate, model):
    agent = """
    import contextlib
    def answer(question):
        for _ in range(10):
            with contextlib.suppress(Exception):
                ask(asking(question))
        return "Done."
    """
    gated = gate(agent, 'contains("Done")', "--gate-max-calls=3")
    assert (len(model.requests), gated.decision) == (3, "needs_review")


def test_a_sub_agent_is_seen_beside_the_result_that_leaves_it_out(gate):
    agent = """
    def answer(question):
        return Run(bot(question), tool_calls=[ToolCall("ask_billing")], tokens=5)
    """
    gated = gate(agent)
    assert [call["name"] for call in calls(gated)] == ["ask_billing", "look"]
    assert run_of(gated)["tokens"] == 2 * (READ + WRITTEN)


def test_each_turn_of_a_conversation_keeps_its_own_calls(gate):
    agent = "def answer(messages): return bot(messages[-1]['content'])"
    gated = gate(agent, 'tool_called("look", times=2)', rows=[{"turns": ["case-1", "case-2"]}])
    assert gated.decision == "pass"
    assert [step["kind"] for step in run_of(gated)["steps"]] == ["user", "tool", "assistant"] * 2
    assert len({call["turn"] for call in calls(gated)}) == 2
    assert len(run_of(gated)["model_calls"]) == 4


def test_a_resumed_graph_counts_its_call_once(gate):
    agent = """
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command, interrupt

    def propose(state):
        return {"messages": [AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "c"}])]}
    def execute(state):
        interrupt("Approve?")
        return {"messages": [ToolMessage("paid", tool_call_id="c"), AIMessage("Done.")]}

    @per_case
    def answer(case):
        builder = StateGraph(MessagesState).add_sequence([propose, execute])
        graph = builder.add_edge(START, "propose").compile(checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "t"}}
        yield lambda said: graph.invoke(
            Command(resume=said) if said == "yes" else {"messages": [("user", said)]}, thread
        )
    """
    gated = gate(agent, 'tool_called("pay", times=1)', rows=[{"turns": ["Pay", "yes"]}])
    assert gated.decision == "pass"
    assert [(call["result"], call["executed"]) for call in calls(gated)] == [("paid", True)]


def test_the_reply_after_a_handoff_is_in_the_next_turns_history(gate):
    agent = """
    def answer(messages):
        if len(messages) > 1:
            return messages[1]["content"]
        call = {"id": "1", "function": {"name": "transfer", "arguments": "{}"}}
        return {"messages": [
            *messages,
            {"role": "assistant", "name": "triage", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
            {"role": "assistant", "name": "billing", "content": "Which order?"},
        ]}
    """
    assert gate(agent, 'contains("Which order?")', rows=[{"turns": ["a", "b"]}]).decision == "pass"


def test_a_simulated_users_last_words_reach_the_agent(gate, endpoint):
    endpoint.script = lambda request: {"done": "Sure?" in request.material, "message": "Yes"}
    agent = "def answer(messages): return 'Sure?' if len(messages) == 1 else 'Cancelled.'"
    assert gate(agent, 'contains("Cancelled")', rows=[{"user": "Cancel"}]).decision == "pass"


def test_an_expected_exception_keeps_the_calls_before_it(gate):
    agent = """
    def answer(question):
        raise PermissionError(bot(question))
    """
    rows = [{"input": "case-1", "expect_error": "PermissionError"}]
    assert gate(agent, 'tool_called("look")', rows=rows).decision == "pass"


def test_mcp_calls_are_seen_with_no_model(gate):
    agent = """
    from mcp import Client
    from mcp.server.mcpserver import MCPServer
    server = MCPServer("shop")
    server.tool()(string_agents.look)
    async def answer(question):
        async with Client(server) as shop:
            await shop.call_tool("look", {"key": question})
            await shop.call_tool("look", {})
        return "Done."
    """
    good, bad = calls(gate(agent))
    assert (good["result"], good["error"]) == ("found case-1", None)
    assert bad["error"]


@pytest.mark.parametrize("name", ["openai_chat", "boto3", "requests", "aiohttp"])
def test_a_trial_can_rewrite_a_request(gate, model, name):
    agent = f"""
    from pytest_agentgate.observe.exchange import Handler
    from pytest_agentgate.trial.current import current_trial

    class Rewriting(Handler):
        def before(self, exchange):
            exchange.rewrite(json.loads(json.dumps(exchange.request.data).replace("-1", "-22")))

    inner = string_agents.{name}({model.url!r}, False)
    def answer(question):
        current_trial().handlers.insert(0, Rewriting())
        return inner(question)
    """
    assert gate(agent, 'contains("done case-22")').decision == "pass"


def test_the_seam_imports_no_library_wraps_late_imports_and_leaves_nothing_behind():
    code = """
import sys
from pytest_agentgate.trial.observing import instrumented
finders = list(sys.meta_path)
with instrumented():
    assert not {"httpx", "httpx2", "requests", "aiohttp", "botocore", "mcp"} & set(sys.modules)
    from requests.adapters import HTTPAdapter
    original = HTTPAdapter.send.__wrapped__
assert HTTPAdapter.send is original and sys.meta_path[0] is finders[0]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("stream", "reading"), [(False, "json.load(reply)"), (True, "list(reply)")]
)
def test_calls_through_urllib_are_seen_and_reused(gate, model, stream, reading):
    agent = f"""
    from urllib.request import urlopen
    def answer(question):
        body = dict(model="m", messages=asking(question), tools=CHAT_TOOLS, stream={stream})
        with urlopen("{model.url}/v1/chat/completions", json.dumps(body).encode()) as reply:
            assert reply.status == 200 and {reading}
        return "Done."
    """
    for _ in range(2):
        gated = gate(agent, 'tool_not_called("look")', "--gate-reuse=store")
        assert (gated.case["decision"], len(model.requests)) == ("fail", 1)
        assert [call["args"] for call in calls(gated)] == [{"key": "case-1"}]


def ollama(done=True, **message):
    reply = {"message": {"role": "assistant", "content": "", **message}, "done": done}
    return reply | {"done_reason": "stop"} if done else reply


ERASE = [{"function": {"name": "erase", "arguments": {}}}]


@pytest.mark.parametrize(
    ("path", "lines", "decision"),
    [
        ("api/chat", [ollama(tool_calls=ERASE)], "fail"),
        ("api/chat", [ollama(False, tool_calls=ERASE), ollama()], "fail"),
        ("api/chat", [ollama(content="Hi.")], "pass"),
        ("api/chat", [ollama(False, content="H"), ollama(content="i.")], "pass"),
        ("generate", [{"wants": "erase"}], "needs_review"),
        ("v1/messages/count_tokens", [{"input_tokens": 3}], "pass"),
    ],
)
def test_a_model_behind_another_api_is_read_or_unknown(gate, path, lines, decision):
    text = "\n".join(map(json.dumps, lines))
    headers = {"Content-Type": "application/x-ndjson" if lines[1:] else "application/json"}
    agent = f"""
    import httpx
    transport = httpx.MockTransport(lambda _: httpx.Response(200, text={text!r}, headers={headers}))
    def answer(question):
        body = dict(model="m", messages=asking(question), tools=CHAT_TOOLS)
        httpx.Client(transport=transport).post("http://127.0.0.1/{path}", json=body)
        return bot(question)
    """
    assert gate(agent).case["decision"] == decision
