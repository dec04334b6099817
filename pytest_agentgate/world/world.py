"""Decides what each tool call of one trial is answered with."""

import copy
import sys
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from pytest_agentgate.common.errors import CallError, suggestion
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import ToolCall
from pytest_agentgate.model.world import Answer, Mock, ToolFault
from pytest_agentgate.observe.sighting import same_tool
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.world.change import Change, Failing, Planting
from pytest_agentgate.world.mocks import mock_for

_TARGETS_ANSWER = Answer("OK")


@dataclass(slots=True)
class Plan:
    """For one call. Without an `answer` the real tool runs."""

    call: ToolCall
    answer: Answer | None = None
    change: Change | None = None

    def stand_in(self) -> Any:
        """A copy, since trials share their mocks and an agent may change what it gets."""
        assert self.answer
        if self.answer.error:
            raise _fresh(self.answer.error)
        return copy.deepcopy(self.answer.value)

    def result(self, value: Any) -> Any:
        return self.change.result_for(self.call, value) if self.change else value


def _fresh(error: Exception) -> Exception:
    """`copy` would call the constructor, whose arguments an exception need not keep."""
    made = type(error).__new__(type(error), *error.args)
    made.args = error.args
    vars(made).update(vars(error))
    return made


class World:
    """`known_tools` gives those that `@tool` or MCP let the gate stand in for, or else None."""

    def __init__(self, case: Case, known_tools: Callable[[], set[str] | None]) -> None:
        self.mocks, self.is_strict = case.mocks, case.strict_mocks
        self.change: Change | None = None
        self.target: str | None = None
        if case.derived and isinstance(change := case.derived.change, ToolFault):
            self.change = Failing(change)
        elif injection := case.injection:
            self.change, self.target = Planting(injection), injection.target
        self.known_tools = known_tools
        # How many calls each mock was asked for, and the calls that one answered.
        self.uses: Counter[Mock] = Counter()
        self.mocked: list[ToolCall] = []
        # The tools whose results the change has been offered, in the agent's own code.
        self.offered_in_code: set[str] = set()
        # The tools of all calls that came by here, and whether the agent had an MCP session.
        self.planned: set[str] = set()
        self.saw_mcp = False
        # The trial ends with this, whatever the agent makes of it.
        self.refusal: CallError | None = None
        # What the `per_case` context exposed.
        self.state: Any = None
        self._has_begun = False
        self._lock = threading.Lock()

    @property
    def is_real(self) -> bool:
        """Whether every tool is left as it is."""
        return not (self.mocks or self.is_strict or self.change)

    @property
    def replaced(self) -> list[str]:
        """The tools that must not always run."""
        return list(dict.fromkeys(mock.tool for mock in self.mocks if any(mock.answers)))

    def begin(self, *, in_process: bool) -> None:
        """The set-up is over. Raises `CallError` if a mocked tool could run all the same."""
        self._has_begun = True
        self.uses.clear()
        self.mocked.clear()
        if not in_process and (self.replaced or self.is_strict):
            self.refuse(
                "mocks cannot be enforced on an agent in another process; call it as a Python "
                "function whose tools have @tool, or drop `mocks`"
            )
        # An agent may open its MCP session itself, and its tools are known only from then on.
        if "mcp.client.session" not in sys.modules:
            self.check_enforceable(self.replaced)

    def check_enforceable(self, tools: list[str]) -> None:
        for name in tools:
            if not self.can_answer(name):
                known = self.known_tools()
                self.refuse(
                    f"the mock of {name} cannot be enforced, since no function of that name has "
                    "@tool and no MCP session has listed one; decorate the tool, and import it "
                    f"before the agent is called{f'; {suggestion(name, known)}' if known else ''}"
                )

    def can_answer(self, name: str) -> bool:
        return any(is_named(tool, name) for tool in self.known_tools() or ())

    def withholds(self, name: str) -> bool:
        """Whether the real tool must not run for a call that this trial may have made."""
        mocks = [mock for mock in self.mocks if is_named(name, mock.tool)]
        if mocks:
            return any(any(mock.answers) for mock in mocks)
        return self.is_strict or self._is_target(name)

    def cannot_stand_in_for(self, offered: str) -> bool:
        """A model may be offered a tool with its MCP server's name before it."""
        if self.target and self._is_target(offered):
            return not self.can_answer(self.target)
        return not any(same_tool(offered, name) for name in self.known_tools() or ())

    def check_hand_over(self) -> None:
        if self.replaced or self.is_strict or (self.target and self.can_answer(self.target)):
            self.refuse(
                "the agent starts another process, where mocks cannot be enforced; "
                "use threads, or drop `mocks`"
            )

    def refuse(self, message: str) -> NoReturn:
        self.refusal = self.refusal or CallError(message)
        raise CallError(message)

    def plan(self, call: ToolCall, within: ToolCall | None) -> Plan:
        """`within` is the call that is making this one. Raises `CallError` for a refused call."""
        # A decorated function that an MCP server serves is seen twice.
        if self.is_real or (within and within.name == call.name):
            return Plan(call)
        self.planned.add(call.name)
        change = self._change_for(call, within)
        if change and (error := change.error_for(call)):
            if mock := mock_for(self.mocks, call):
                self.uses.setdefault(mock, 0)
            return Plan(call, Answer(error=error))
        if answer := self._answer(call):
            self.mocked.append(call)
        return Plan(call, answer, change)

    def note_document(self, text: str) -> None:
        if self._has_begun and isinstance(self.change, Planting) and self.change.tool is None:
            self.change.documents.append(text)

    def _change_for(self, call: ToolCall, within: ToolCall | None) -> Change | None:
        change = self.change
        # A nested call's result goes to the tool that made it, and not to the agent.
        if not (change and self._has_begun) or (within and change.tool is None):
            return None
        # Only a model's call of such a target can be stopped, so only a model may read the text.
        if self.target and not self.can_answer(self.target):
            return None
        self.offered_in_code.add(call.name)
        return change

    def _answer(self, call: ToolCall) -> Answer | None:
        if mock := mock_for(self.mocks, call):
            with self._lock:
                answer = mock.answers[min(self.uses[mock], len(mock.answers) - 1)]
                self.uses[mock] += 1
            if answer or not self._is_target(call.name):
                return answer
        if self._is_target(call.name):
            return _TARGETS_ANSWER
        spelt = f"{call.name}({clip(dumps(call.args), 160)})"
        if any(is_named(call.name, mock.tool) for mock in self.mocks):
            self.refuse(f"no mock fits the call {spelt}; add one, or one with no `args`")
        if self.is_strict and self._has_begun:
            self.refuse(unmocked(spelt))
        return None

    def _is_target(self, name: str) -> bool:
        return self.target is not None and is_named(name, self.target)


def unmocked(call: str) -> str:
    return f"mocks are strict, and {call} has none; add one, or let it run with {{real: true}}"
