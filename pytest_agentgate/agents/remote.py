"""What agents outside this process share: the request's template, and reading the response."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, Field

from pytest_agentgate.agents.base import Agent, Ask
from pytest_agentgate.agents.conversation import Reply, Turn
from pytest_agentgate.agents.event_streams import EventStream, whole_answer
from pytest_agentgate.agents.template import Values
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip
from pytest_agentgate.common.validation import Spec
from pytest_agentgate.inputs.limits import MB
from pytest_agentgate.inputs.transcripts.shapes import items
from pytest_agentgate.inputs.transcripts.transcript import Transcript, unnamed_calls
from pytest_agentgate.inputs.transcripts.written import written_call
from pytest_agentgate.model.case import lookup
from pytest_agentgate.model.run import Run, Step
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
    def _connected(self, recorder: Recorder) -> AbstractAsyncContextManager[Send]:
        """Lasts for one trial."""

    @abstractmethod
    def _answer(self, response: Any, trial: Trial) -> Any: ...

    @asynccontextmanager
    async def session(self, trial: Trial, recorder: Recorder) -> AsyncIterator[Ask]:
        previous = None

        async def ask(turn: Turn) -> Reply:
            nonlocal previous
            started = trial.user_code.clock()
            async with trial.user_code.deadline():
                response = await send(Values(trial.case, turn, previous))
            seconds = trial.user_code.clock() - started
            previous = response.merged if isinstance(response, EventStream) else response
            return Reply(self._answer(response, trial), seconds, recorder.take())

        async with self._connected(recorder) as send:
            yield ask


class Templated(Remote):
    request: Any = Field(default=None, description="The JSON to send, with {{input}} in it.")
    response: ResponsePath | None = Field(default=None, description="Where the answer is.")
    tool_calls: ResponsePath | None = Field(default=None, description="Where the calls are.")

    def _answer(self, response: Any, trial: Trial) -> Any:
        if isinstance(response, EventStream):
            return self._streamed_answer(response, trial)
        answer = _at(response, self.response, "response") if self.response else response
        if answer is None:
            raise CallError(f"the agent's answer is null; its response was {excerpt(response)}")
        if self.tool_calls is None:
            return answer
        calls = _at(response, self.tool_calls, "tool_calls") or []
        if not isinstance(calls, list):
            raise CallError(f"`tool_calls` leads to {excerpt(calls)}, which is not a list")
        return _with_calls(trial.to_run(answer), calls)

    def _streamed_answer(self, stream: EventStream, trial: Trial) -> Run:
        """`response` and `tool_calls` are looked for in each event."""
        data = [event.data for event in stream.events]
        if error := stream.error:
            raise CallError(f"the agent's stream reported an error: {excerpt(error)}")
        find = partial(_found, path=self.response, option="response") if self.response else None
        reply = None if find else stream.model_reply()
        pieces = [] if reply else list(stream.pieces(find))
        if reply:
            run = trial.to_run(reply)
        elif pieces:
            run = trial.to_run(whole_answer([piece for _, piece in pieces]))
        else:
            # The events may be a framework's messages.
            run = Run() if find or not data else trial.to_run(data)
            if not run.sees_tools:
                raise CallError(
                    "the agent's stream holds no answer; set `response` to the path of the text "
                    f"within an event. The events were {excerpt(data)}"
                )
        if self.tool_calls:
            found = (_found(one, self.tool_calls, "tool_calls") for one in data)
            run = _with_calls(run, [call for one in found if one for call in items(one) or [one]])
        # An event that looks like a call, and that nothing read, must not pass for none.
        unread = Transcript()
        unread.steps = run.steps
        unread.check({"events": data} if pieces else {})
        first = pieces[0][0] if pieces else stream.seconds_to_any_text
        return replace(
            run,
            unread=[*run.unread, *unread.unread],
            first_token_latency=first and round(first, 4),
        )


def _with_calls(run: Run, calls: list[Any]) -> Run:
    if run.tool_calls:
        return run
    steps = [step for step in run.steps if step.number != run.output_step]
    steps += (Step("tool", call=written_call(call)) for call in calls)
    return replace(run, steps=steps, sees_tools=True, unread=[*run.unread, *unnamed_calls(steps)])


def _at(response: Any, path: str, option: str) -> Any:
    """A path that leads nowhere is an error: an empty run would pass every "must not"."""
    found = _found(response, path, option, _ABSENT)
    if found is _ABSENT:
        raise CallError(
            f"the agent's response has nothing at {path!r}; correct `{option}`. "
            f"The response was {excerpt(response)}"
        )
    return found


def _found(data: Any, path: str, option: str, default: Any = None) -> Any:
    if _is_dotted(path):
        return lookup(data, path, default)
    import jmespath

    try:
        found = jmespath.search(path, data)
    except ValueError as error:
        raise CallError(f"`{option}` does not fit the agent's response: {error}") from None
    return default if found is None else found


def excerpt(value: Any) -> str:
    """Masked before it is cut, since half a key would no longer be recognised."""
    return clip(redact(as_text(value)), 300) or "(empty)"


def too_large(what: str) -> CallError:
    return CallError(f"the agent's {what} is over the limit of {MAX_RESPONSE // MB} MB")
