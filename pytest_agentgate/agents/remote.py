"""What agents outside this process share: the request's template, and reading the response."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, Field

from pytest_agentgate.agents.base import Agent, Ask
from pytest_agentgate.agents.conversation import Reply, Turn
from pytest_agentgate.agents.template import Values
from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip
from pytest_agentgate.common.validation import Spec
from pytest_agentgate.inputs.limits import MB
from pytest_agentgate.inputs.transcripts.transcript import unnamed_calls
from pytest_agentgate.inputs.transcripts.written import written_call
from pytest_agentgate.model.case import lookup
from pytest_agentgate.model.run import Step
from pytest_agentgate.trial.recorder import Recorder
from pytest_agentgate.trial.trial import Trial

MAX_RESPONSE = 16 * MB
_ABSENT = object()
Send = Callable[[Values], Awaitable[Any]]


def _query(path: str) -> str:
    import jmespath

    if not _is_dotted(path):
        try:
            jmespath.compile(path)
        except ValueError:
            raise ValueError("write a path such as data.answer or choices[0].text") from None
    return path


def _is_dotted(path: str) -> bool:
    return not set(path) & set('[]*|(){}@$"')


ResponsePath = Annotated[str, Field(min_length=1), AfterValidator(_query)]


class Remote(Spec, Agent):
    model_config: ClassVar[ConfigDict] = ConfigDict(hide_input_in_errors=True)
    in_process: ClassVar[bool] = False

    @abstractmethod
    def _connected(self) -> Any:
        """An async context manager that yields a `Send`, and lasts for one trial."""

    @abstractmethod
    def _answer(self, response: Any, trial: Trial) -> Any: ...

    @asynccontextmanager
    async def session(self, trial: Trial, recorder: Recorder) -> AsyncIterator[Ask]:
        previous = None

        async def ask(turn: Turn) -> Reply:
            nonlocal previous
            started = monotonic()
            async with trial.user_code.deadline():
                previous = await send(Values(trial.case, turn, previous))
            return Reply(self._answer(previous, trial), monotonic() - started, recorder.take())

        async with self._connected() as send:
            yield ask


class Templated(Remote):
    request: Any = Field(default=None, description="The JSON to send, with {{input}} in it.")
    response: ResponsePath | None = Field(default=None, description="Where the answer is.")
    tool_calls: ResponsePath | None = Field(default=None, description="Where the calls are.")

    def _answer(self, response: Any, trial: Trial) -> Any:
        answer = _at(response, self.response, "response") if self.response else response
        if answer is None:
            raise CallError(f"the agent's answer is null; its response was {excerpt(response)}")
        if self.tool_calls is None:
            return answer
        calls = _at(response, self.tool_calls, "tool_calls") or []
        if not isinstance(calls, list):
            raise CallError(f"`tool_calls` leads to {excerpt(calls)}, which is not a list")
        run = trial.to_run(answer)
        if run.tool_calls:
            return run
        steps = [step for step in run.steps if step.number != run.output_step]
        steps += (Step("tool", call=written_call(call)) for call in calls)
        unread = [*run.unread, *unnamed_calls(steps)]
        return replace(run, steps=steps, sees_tools=True, unread=unread)


def _at(response: Any, path: str, option: str) -> Any:
    """A path that leads nowhere is an error: an empty run would pass every "must not"."""
    import jmespath

    if _is_dotted(path):
        found = lookup(response, path, _ABSENT)
    else:
        try:
            found = jmespath.search(path, response)
        except ValueError as error:
            raise CallError(f"`{option}` does not fit the agent's response: {error}") from None
        found = _ABSENT if found is None else found
    if found is _ABSENT:
        raise CallError(
            f"the agent's response has nothing at {path!r}; correct `{option}`. "
            f"The response was {excerpt(response)}"
        )
    return found


def excerpt(value: Any) -> str:
    """Masked before it is cut, since half a key would no longer be recognised."""
    return clip(redact(as_text(value)), 300) or "(empty)"


def too_large(what: str) -> CallError:
    return CallError(f"the agent's {what} is over the limit of {MAX_RESPONSE // MB} MB")
