"""What the engine needs of an agent, and agents that are Python callables."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from pytest_agentgate.agents.conversation import Conversation, Reply, Turn, only_run, only_turn
from pytest_agentgate.agents.held_open import held_open
from pytest_agentgate.agents.in_turn import after_its_original, original_id
from pytest_agentgate.agents.script import Script, read_script
from pytest_agentgate.agents.simulated_user import next_message
from pytest_agentgate.agents.streams import whole
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.inputs.answers import expected_failure
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.trial.current import Context, entered
from pytest_agentgate.trial.observing import observing
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.recorder import Recorder
from pytest_agentgate.trial.trial import Trial
from pytest_agentgate.trial.union import Part, united
from pytest_agentgate.world.report import is_due_to_fault, reported
from pytest_agentgate.world.state import exposing

Ask = Callable[[Turn], Awaitable[Reply]]


class Agent(ABC):
    # Whether its code runs in this process, where the gate can follow its threads and tools.
    in_process: ClassVar[bool] = True

    @abstractmethod
    def session(self, trial: Trial, recorder: Recorder) -> AbstractAsyncContextManager[Ask]:
        """Lasts for all the turns of one trial."""

    def check(self) -> None:  # noqa: B027
        """Raise `UsageError` if no call could succeed."""

    async def run(self, trial: Trial) -> Run:
        """One independent trial. Raises `Raised` or `CallError` where there is no run."""
        async with after_its_original(trial):
            return await self._observed_run(trial)

    async def _observed_run(self, trial: Trial) -> Run:
        script = read_script(trial.case)
        parts: list[Part] = []
        with observing(trial, in_process=self.in_process, sets_up=True) as recorder:
            try:
                async with self.session(trial, recorder) as ask:
                    recorder.world.begin(in_process=self.in_process)
                    if script:
                        run = await _converse(ask, script, trial, parts)
                    else:
                        reply = await ask(only_turn(trial.case.input))
                        run = only_run(reply, trial.to_run(reply.value))
                        parts.append(Part(run.steps, reply.observed))
            except (Raised, CallError) as error:
                # If the gate refused a model call, that is the cause, and this raises it.
                parts.append(Part([], recorder.take()))
                if not (expected := _expected(trial.case, error, recorder)):
                    raise
                run = expected
            await recorder.await_tasks()
            if recorder.jobs:
                await trial.user_code.call(recorder.await_jobs)
            # What the clean-up and the last tasks and pool jobs did.
            run = united(run, [*parts, Part([], recorder.take())])
            history = [step for part in parts if part.is_history for step in part.steps]
            earlier = sum(step.call is not None for step in history)
            return reported(run, recorder.world, recorder.requests, earlier)


def _expected(case: Case, error: Exception, recorder: Recorder) -> Run | None:
    """The run of an agent that broke off as its case expects, or because of what the gate did."""
    if recorder.requests.stopped:
        return Run()
    if not isinstance(error, Raised) or error.is_signal:
        return None
    if is_due_to_fault(error.original, recorder.world):
        return Run(error=error.message)
    return expected_failure(case, error.original)


async def _converse(ask: Ask, script: Script, trial: Trial, parts: list[Part]) -> Run:
    """Each turn is added to `parts` as it ends."""
    earlier = trial.to_run(script.history).steps if script.history else []
    conversation = Conversation(script.history, earlier, parts)
    # A new salt for each trial of each run means that no cached reply stands in for the user.
    reuses = trial.reuses and not trial.fresh
    salt = digest(trial.suite, original_id(trial.case)) if reuses else conversation.id

    async def exchange(message: Any) -> None:
        reply = await ask(conversation.say(message))
        conversation.hear(reply, trial.to_run(reply.value))

    for message in script.turns:
        await exchange(message)
    while script.user and conversation.turns < script.user.max_turns:
        if trial.judge is None:
            raise UsageError("a simulated user is played by the judge's model; configure a judge")
        with entered(Context(trial)):
            message, is_done = await next_message(
                trial.judge, script.user, conversation.spoken, trial.number, salt
            )
        if message:
            await exchange(message)
        if is_done:
            break
    return conversation.run()


@dataclass(frozen=True)
class CallableAgent(Agent):
    function: Callable[[Any], Any]

    @asynccontextmanager
    async def session(self, trial: Trial, recorder: Recorder) -> AsyncIterator[Ask]:
        call = partial(trial.user_code.call, self.function)
        yield partial(_ask, call, trial, recorder, history=True)


@dataclass(frozen=True)
class PerCaseAgent(Agent):
    open: Callable[[Case], Any]
    history: bool

    @asynccontextmanager
    async def session(self, trial: Trial, recorder: Recorder) -> AsyncIterator[Ask]:
        def opened() -> Any:
            keep = partial(setattr, recorder.world, "state")
            return exposing(self.open(trial.case), keep, partial(entered, Context(trial)))

        async with held_open(opened, trial.user_code) as call:
            # The set-up's own calls, which may fill a database, are not the agent's.
            recorder.take()
            recorder.jobs.clear()
            recorder.tasks.clear()
            yield partial(_ask, call, trial, recorder, history=self.history)


async def _ask(
    call: Callable[[Any], Awaitable[Any]],
    trial: Trial,
    recorder: Recorder,
    turn: Turn,
    *,
    history: bool,
) -> Reply:
    given = turn.messages if history and turn.in_conversation else turn.input
    # An agent that appends to a message list must not change the next trial's input.
    own = copy.deepcopy(given) if isinstance(given, list | dict) else given
    started = trial.user_code.clock()
    answer = await whole(await call(own), trial.user_code)
    return Reply(answer, trial.user_code.clock() - started, recorder.take())


def per_case(open: Callable[[Case], Any], *, history: bool = False) -> Agent:
    """An agent with fresh state for each trial, which still runs concurrently.

    `open(case)` is a generator or a context manager, sync or async, that yields the callable.
    In a conversation it gets the newest message or, with `history`, the list of all so far.
    What is yielded after the callable becomes `run.state`; a function there is called for it.

    Example:
        def opened(case):
            with Shop(orders=case["orders"]) as shop:
                yield SupportBot(shop).answer, shop.orders

        agent = per_case(opened)
    """
    if inspect.isasyncgenfunction(open):
        open = asynccontextmanager(open)
    elif inspect.isgeneratorfunction(open):
        open = contextmanager(open)
    return PerCaseAgent(open, history)


def as_agent(value: Any) -> Agent:
    if isinstance(value, Agent):
        value.check()
        return value
    if not callable(value):
        raise UsageError(
            f"the agent is a {type(value).__name__}, which cannot be called; "
            "give a function of the case's input, such as `bot.answer`, "
            "or an HttpAgent, ChatAgent or CommandAgent"
        )
    return CallableAgent(value)
