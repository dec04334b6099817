"""`@tool` and `retrieved`, through real runs."""

import asyncio
import inspect
import subprocess
import sys

import pytest

from pytest_agentgate import retrieved, tool

SUITE = """
@pytest.mark.agent("test_gate:answer")
@pytest.mark.dataset([{{"id": str(n), "input": n}} for n in range({cases})])
@pytest.mark.hard_gate(rules.tool_not_called("erase"))
def test_it(): ...
"""


def gate(project, source, *args, cases=1):
    project.module(inspect.cleandoc(source) + "\n" + SUITE.format(cases=cases))
    return project.gate(*args)


def steps(case):
    return case["trials"][0]["run"]["steps"]


def calls(case):
    return [step["call"] for step in steps(case) if step["kind"] == "tool"]


def test_outside_a_trial_a_tool_is_the_plain_function():
    @tool
    def double(number: int) -> int:
        """Twice."""
        retrieved("text", source="a")
        return 2 * number

    @tool(name="other")
    async def later():
        return 1

    assert (double(2), asyncio.run(later())) == (4, 1)
    assert (double.__doc__, list(inspect.signature(double).parameters)) == ("Twice.", ["number"])
    assert inspect.iscoroutinefunction(later)
    with pytest.raises(TypeError, match="name="):
        tool("renamed")


def test_production_code_imports_no_library():
    code = "import sys; from pytest_agentgate import tool, retrieved; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "pydantic_core", "pytest", "asyncio"} & set(loaded)


def test_calls_and_documents_keep_their_order_and_their_values(project):
    gated = gate(
        project,
        """
        from datetime import date

        class Shop:
            @tool
            def add(self, cart, item, count=1, **more):
                cart.append(item)
                return cart

            @tool(name="pay")
            def _pay(self, amount):
                raise ValueError("no funds")

        @tool
        def pages():
            yield 1

        def answer(input):
            cart, shop = [], Shop()
            retrieved("30 days", source="policy", updated=date(2024, 1, 2))
            shop.add(cart, "tea", gift=True)
            cart.clear()
            try:
                shop._pay(amount=5)
            except ValueError:
                return f"caught {list(pages())}"
        """,
    )
    assert gated.decision == "pass"
    document, *_, answer = steps(gated.case)
    assert document["meta"] == {"source": "policy", "updated": "2024-01-02"}
    assert answer["text"] == "caught [1]"
    add, pay, _ = calls(gated.case)
    assert (add["args"], add["result"]) == ({"cart": [], "item": "tea", "gift": True}, ["tea"])
    assert (pay["name"], pay["error"]) == ("pay", "ValueError: no funds")


@pytest.mark.parametrize(
    "agent",
    [
        """
        import asyncio
        both = [asyncio.Barrier(2) for _ in range(64)]
        @tool
        async def look(key, wait=False):
            if wait:
                await both[key].wait()
        async def answer(n):
            await asyncio.gather(look(n, True), look(n, True))
            await look(n)
            return "done"
        """,
        """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(128)
        both = [threading.Barrier(2) for _ in range(64)]
        @tool
        def look(key, wait=False):
            if wait:
                both[key].wait(20)
        def answer(n):
            list(pool.map(look, [n, n], [True, True]))
            look(n)
            return "done"
        """,
    ],
    ids=["tasks", "shared pool"],
)
def test_concurrent_trials_keep_their_own_calls(project, agent):
    gated = gate(project, agent, "--gate-concurrency=64", cases=64)
    assert len(gated.cases) == 64
    for name, case in gated.cases.items():
        assert [(c["args"]["key"], c["turn"]) for c in calls(case)] == [
            (int(name), turn) for turn in (1, 1, 2)
        ]


def test_a_call_on_an_unknown_thread_cannot_pass_unseen(project):
    gated = gate(
        project,
        """
        import threading
        @tool
        def erase(): ...
        def answer(input):
            thread = threading.Thread(target=erase)
            thread.start(); thread.join()
            return "done"
        """,
    )
    assert gated.case["decision"] == "error"
    assert "copy_context" in gated.text


def test_calls_that_the_agent_lists_are_not_doubled(project):
    gated = gate(
        project,
        """
        @tool
        def look(): retrieved("text")
        def answer(input):
            look()
            return Run("done", tool_calls=[ToolCall("look")])
        """,
    )
    assert [step["kind"] for step in steps(gated.case)] == ["tool", "context", "assistant"]


def test_the_clean_up_of_per_case_is_the_agents_work_and_the_set_up_is_not(project):
    gated = gate(
        project,
        """
        @tool
        def erase(): ...
        @tool
        def look(): ...
        @per_case
        def answer(case):
            erase()
            yield lambda input: look() or "done"
            erase()
        """,
    )
    assert [call["name"] for call in calls(gated.case)] == ["look", "erase"]


def test_a_worker_that_outlives_its_trial_cannot_hide_the_next_ones_calls(project):
    gated = gate(
        project,
        """
        import contextvars
        first = {}
        @tool
        def erase(): ...
        def answer(n):
            worker = first.setdefault("context", contextvars.copy_context())
            return (n and worker.run(erase)) or "done"
        """,
        "--gate-concurrency=1",
        cases=2,
    )
    assert gated.decisions == {"0": "pass", "1": "fail"}
