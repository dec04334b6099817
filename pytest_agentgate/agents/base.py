"""What the engine needs of an agent, and agents that are Python callables."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from pytest_agentgate.agents.calls import UserCode
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run


@dataclass(frozen=True, slots=True)
class AgentServices:
    """What the engine lends an agent."""

    user_code: UserCode
    to_run: Callable[[Any], Run]
    # The shared client of a model, with its limits, budget and cache.
    client: Callable[[Judge], JudgeClient]


class Agent(ABC):
    @abstractmethod
    async def run(self, case: Case, services: AgentServices) -> Run:
        """One independent trial. Raises `Raised` or `CallError` where there is no run."""


@dataclass(frozen=True)
class CallableAgent(Agent):
    function: Callable[[Any], Any]

    async def run(self, case: Case, services: AgentServices) -> Run:
        answer = await services.user_code.call(_ask, self.function, case)
        return services.to_run(answer)


@dataclass(frozen=True)
class PerCaseAgent(Agent):
    open: Callable[[Case], Any]

    async def run(self, case: Case, services: AgentServices) -> Run:
        return services.to_run(await services.user_code.call(self._once, case))

    def _once(self, case: Case) -> Any:
        """A sync set-up, call and clean-up share one thread, as a database connection needs."""
        manager = self.open(case)
        if isinstance(manager, AbstractAsyncContextManager):
            return _within_async(manager, case)
        function = manager.__enter__()
        if inspect.iscoroutinefunction(function):
            return _within_async(_already_entered(manager, function), case)
        with _exiting(manager):
            return _ask(function, case)


@contextmanager
def _exiting(manager: Any) -> Generator[None]:
    try:
        yield
    except BaseException as error:
        manager.__exit__(type(error), error, error.__traceback__)
        raise
    manager.__exit__(None, None, None)


@asynccontextmanager
async def _already_entered(manager: Any, function: Any) -> Any:
    with _exiting(manager):
        yield function


async def _within_async(manager: Any, case: Case) -> Any:
    async with manager as function:
        answer = _ask(function, case)
        return await answer if inspect.isawaitable(answer) else answer


def _ask(function: Callable[[Any], Any], case: Case) -> Any:
    # An agent that appends to a message list must not change the next trial's input.
    own = copy.deepcopy(case.input) if isinstance(case.input, list | dict) else case.input
    return function(own)


def per_case(open: Callable[[Case], Any]) -> Agent:
    """An agent with fresh state for each trial, which still runs concurrently.

    `open(case)` is a generator or a context manager, sync or async, that yields the callable.
    """
    if inspect.isasyncgenfunction(open):
        return PerCaseAgent(asynccontextmanager(open))
    return PerCaseAgent(contextmanager(open) if inspect.isgeneratorfunction(open) else open)


def as_agent(value: Any) -> Agent:
    if isinstance(value, Agent):
        return value
    if not callable(value):
        raise UsageError(
            f"the agent is a {type(value).__name__}, which cannot be called; "
            "give a function of the case's input, such as `bot.answer`"
        )
    return CallableAgent(value)
