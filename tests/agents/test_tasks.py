"""A task that the agent never awaits is still its work."""

import pytest

from pytest_agentgate.trial import recorder

SUITE = """
import asyncio

@tool
def erase(): ...

async def later(seconds, work):
    await asyncio.sleep(seconds)
    work()

async def answer(question):
    answer.task = asyncio.create_task({task})
    return "Done."

@pytest.mark.agent("test_gate:answer")
@pytest.mark.dataset([{{"input": "a"}}])
@pytest.mark.hard_gate(rules.tool_not_called("erase"))
def test_it(): ...
"""


@pytest.mark.parametrize(
    ("task", "patience", "decision"),
    [
        ("later(0.05, erase)", 30, "fail"),
        ("later(0.05, lambda: asyncio.create_task(later(0.05, erase)))", 30, "fail"),
        ("later(0.05, int)", 30, "pass"),
        ("later(60, erase)", 0.05, "needs_review"),
        ("asyncio.Event().wait()", 0.05, "pass"),
    ],
    ids=["a late call", "a task's task", "harmless", "outlasting", "a library's"],
)
def test_a_task_that_is_left_running_cannot_pass_unseen(
    project, monkeypatch, task, patience, decision
):
    monkeypatch.setattr(recorder, "_SECONDS_FOR_JOBS", patience)
    project.module(SUITE.format(task=task))
    assert project.gate().case["decision"] == decision
