"""A pytest plugin that decides whether an LLM agent may merge or ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_agentgate import rules as rules
    from pytest_agentgate.agents.base import per_case as per_case
    from pytest_agentgate.agents.chat import ChatAgent as ChatAgent
    from pytest_agentgate.agents.command import CommandAgent as CommandAgent
    from pytest_agentgate.agents.http import HttpAgent as HttpAgent
    from pytest_agentgate.agents.tools import retrieved as retrieved
    from pytest_agentgate.agents.tools import tool as tool
    from pytest_agentgate.judge.config import Judge as Judge
    from pytest_agentgate.model.case import Case as Case
    from pytest_agentgate.model.record import Check as Check
    from pytest_agentgate.model.rubric import Rubric as Rubric
    from pytest_agentgate.model.run import Run as Run
    from pytest_agentgate.model.run import Step as Step
    from pytest_agentgate.model.run import ToolCall as ToolCall
    from pytest_agentgate.model.verdict import Verdict as Verdict
    from pytest_agentgate.rules.base import rule as rule

# Every pytest run imports this package, so each name loads on first use.
_HOMES = {
    "Case": "model.case",
    "ChatAgent": "agents.chat",
    "Check": "model.record",
    "CommandAgent": "agents.command",
    "HttpAgent": "agents.http",
    "Judge": "judge.config",
    "Rubric": "model.rubric",
    "Run": "model.run",
    "Step": "model.run",
    "ToolCall": "model.run",
    "Verdict": "model.verdict",
    "per_case": "agents.base",
    "retrieved": "agents.tools",
    "rule": "rules.base",
    "tool": "agents.tools",
}
__all__ = [*_HOMES, "rules"]


def __getattr__(name: str) -> Any:
    if name == "rules":
        return import_module(f"{__name__}.rules")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
