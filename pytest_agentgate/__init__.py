"""A pytest plugin that decides whether an LLM agent may merge or ship."""

from importlib import import_module
from typing import TYPE_CHECKING

# Every pytest run imports this package, and so does an agent that uses `@tool`. So each name
# loads on first use, from the module given here.
_HOMES = {
    "Case": "model.case",
    "CaseRecord": "model.record",
    "ChatAgent": "agents.chat",
    "Check": "model.record",
    "CommandAgent": "agents.command",
    "HttpAgent": "agents.http",
    "Judge": "judge.config",
    "JudgeProtocol": "judge.own_judge",
    "Panel": "judge.panel",
    "Question": "model.question",
    "Rubric": "model.rubric",
    "Rule": "rules.base",
    "Run": "model.run",
    "RunRecord": "model.record",
    "Step": "model.run",
    "SuiteRecord": "model.record",
    "ToolCall": "model.run",
    "UsageError": "common.errors",
    "Verdict": "model.verdict",
    "agent": "marks",
    "calibration": "marks",
    "dataset": "marks",
    "gate": "marks",
    "hard_gate": "marks",
    "injection": "marks",
    "mocks": "marks",
    "pairwise": "marks",
    "per_case": "agents.base",
    "retrieved": "trial.tools",
    "rubric": "marks",
    "rule": "rules.base",
    "soft_gate": "marks",
    "tool": "trial.tools",
    "tool_faults": "marks",
}
_MODULES = ("marks", "rules")

# What `import *` brings. The other names must be imported by name, since they could replace a
# module's own `agent` or `dataset` fixture, `itertools.pairwise` or `pytest.UsageError`.
__all__ = [
    "Case",
    "ChatAgent",
    "Check",
    "CommandAgent",
    "HttpAgent",
    "Judge",
    "Panel",
    "Rubric",
    "Run",
    "Step",
    "ToolCall",
    "Verdict",
    "per_case",
    "retrieved",
    "rule",
    "rules",
    "tool",
]

if TYPE_CHECKING:
    from pytest_agentgate import marks as marks
    from pytest_agentgate import rules as rules
    from pytest_agentgate.agents.base import per_case as per_case
    from pytest_agentgate.agents.chat import ChatAgent as ChatAgent
    from pytest_agentgate.agents.command import CommandAgent as CommandAgent
    from pytest_agentgate.agents.http import HttpAgent as HttpAgent
    from pytest_agentgate.common.errors import UsageError as UsageError
    from pytest_agentgate.judge.config import Judge as Judge
    from pytest_agentgate.judge.own_judge import JudgeProtocol as JudgeProtocol
    from pytest_agentgate.judge.panel import Panel as Panel
    from pytest_agentgate.marks import agent as agent
    from pytest_agentgate.marks import calibration as calibration
    from pytest_agentgate.marks import dataset as dataset
    from pytest_agentgate.marks import gate as gate
    from pytest_agentgate.marks import hard_gate as hard_gate
    from pytest_agentgate.marks import injection as injection
    from pytest_agentgate.marks import mocks as mocks
    from pytest_agentgate.marks import pairwise as pairwise
    from pytest_agentgate.marks import rubric as rubric
    from pytest_agentgate.marks import soft_gate as soft_gate
    from pytest_agentgate.marks import tool_faults as tool_faults
    from pytest_agentgate.model.case import Case as Case
    from pytest_agentgate.model.question import Question as Question
    from pytest_agentgate.model.record import CaseRecord as CaseRecord
    from pytest_agentgate.model.record import Check as Check
    from pytest_agentgate.model.record import RunRecord as RunRecord
    from pytest_agentgate.model.record import SuiteRecord as SuiteRecord
    from pytest_agentgate.model.rubric import Rubric as Rubric
    from pytest_agentgate.model.run import Run as Run
    from pytest_agentgate.model.run import Step as Step
    from pytest_agentgate.model.run import ToolCall as ToolCall
    from pytest_agentgate.model.verdict import Verdict as Verdict
    from pytest_agentgate.rules.base import Rule as Rule
    from pytest_agentgate.rules.base import rule as rule
    from pytest_agentgate.trial.tools import retrieved as retrieved
    from pytest_agentgate.trial.tools import tool as tool
else:
    # A type checker that saw this function would accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES, *(name for name in globals() if name.startswith("__"))])
