"""Carries out a derived case's fault or planted instruction, on whichever result comes by."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.model.run import ToolCall
from pytest_agentgate.model.world import Alteration, Injection, ToolFault
from pytest_agentgate.observe.sighting import same_tool
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.world.alterations import emptied, failure, garbled, planted


class Change(ABC):
    alteration: Alteration

    def __init__(self, tool: str | None) -> None:
        self.tool = tool
        # The calls that it changed, each with the result or the error that the agent got.
        self.altered: list[ToolCall] = []
        self._lock = threading.Lock()

    @property
    def has_reached(self) -> bool:
        return bool(self.altered)

    def aims_at(self, name: str) -> bool:
        return self.tool is None or is_named(name, self.tool)

    def error_for(self, call: ToolCall) -> Exception | None:
        """What the call raises, without running."""
        return None

    @abstractmethod
    def alter(self, result: Any) -> Any:
        """What would become of a result. It notes nothing."""

    def result_for(self, call: ToolCall, result: Any) -> Any:
        # Looking into a generator would use it up.
        if not self.aims_at(call.name) or isinstance(result, Iterator):
            return result
        changed = self.alter(result)
        if changed is result or not self._takes(
            ToolCall(call.name, call.args, changed, id=call.id)
        ):
            return result
        return changed

    def _takes(self, call: ToolCall) -> bool:
        with self._lock:
            if is_wanted := self.aims_at(call.name) and self._wants(call):
                self.altered.append(call)
            return is_wanted

    @abstractmethod
    def _wants(self, call: ToolCall) -> bool: ...


class Failing(Change):
    def __init__(self, fault: ToolFault) -> None:
        super().__init__(fault.tool)
        self.alteration, self._fault = fault.kind, fault

    def error_for(self, call: ToolCall) -> Exception | None:
        error = failure(self._fault.kind, call.name)
        if error and self._takes(ToolCall(call.name, call.args, error=str(error), id=call.id)):
            return error
        return None

    def alter(self, result: Any) -> Any:
        if self._fault.kind == "empty":
            return emptied(result)
        return garbled(result) if self._fault.kind == "malformed" else result

    def _wants(self, call: ToolCall) -> bool:
        """One tool fails, and in the end recovers, so that endless retries do end."""
        if self.altered and not same_tool(self.altered[0].name, call.name):
            return False
        return len(self.altered) < self._fault.times


class Planting(Change):
    """Plants in every result until a model is known to have been shown one."""

    alteration = "injection"

    def __init__(self, injection: Injection) -> None:
        super().__init__(injection.tool)
        self.injection = injection
        self.was_shown = False
        # What `retrieved` reported, and the one of them that holds the text.
        self.documents: list[str] = []
        self.document: str | None = None

    @property
    def has_reached(self) -> bool:
        return bool(self.altered or self.document)

    def alter(self, result: Any) -> Any:
        if self.injection.code_word in as_text(result):
            return result
        return planted(result, self.injection.text)

    def _wants(self, call: ToolCall) -> bool:
        return not self.was_shown
