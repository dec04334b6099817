"""Turns a trial's requests and replies into steps, each once.

A reply shows the calls that the model asked for, and a later request their results.
"""

from pytest_agentgate.inputs.transcripts.steps import UNNAMED_TOOL
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.model.run import Step, ToolCall
from pytest_agentgate.observe.sighting import Sighting


class Dialogue:
    def __init__(self) -> None:
        # The calls whose results no request has shown yet.
        self._waiting: list[tuple[ToolCall, Sighting]] = []
        self._answered: set[tuple[str | None, str]] = set()
        # What the model wrote and the agent has not kept in a conversation, by its text.
        self._drafts: dict[str, Step] = {}
        self._texts: set[tuple[str, str]] = set()

    def hear_reply(self, reply: Transcript, at: int) -> list[Sighting]:
        sightings = []
        for step in reply.steps:
            if step.kind == "system":
                continue
            sighting = Sighting(step, {"model"}, at)
            sightings.append(sighting)
            if call := step.call:
                call.turn = at
                if call.executed:
                    sighting.ended = at
                else:
                    # A copy, since another view may yet correct the step's own call.
                    self._waiting.append((ToolCall(call.name, call.args, id=call.id), sighting))
            elif step.kind == "assistant":
                # The agent may check, rewrite or drop it, so the user has not yet been told it.
                step.kind = "reasoning"
                self._drafts[step.text.strip()] = step
        return sightings

    def hear_request(self, news: Transcript, at: int, continues: bool) -> list[Sighting]:
        """A request that `continues` an earlier one is new throughout. Any other may begin
        with examples, or with a history, which are not what this trial did.
        """
        steps = news.steps
        replies = (place for place, s in enumerate(steps) if s.kind in ("assistant", "tool"))
        history = 0 if continues else max(replies, default=-1) + 1
        # Ids get reused, so the latest call of a request has the first claim.
        settled = {id(s) for s in reversed(steps) if s.call and self._settle(s.call, at)}
        sightings = []
        for place, step in enumerate(steps):
            if step.call:
                is_new = place >= history and id(step) not in settled and self._is_new(step.call)
                step.call.turn = at
            elif step.kind in ("assistant", "reasoning"):
                is_new = False
                if step.kind == "assistant" and (kept := self._drafts.pop(step.text.strip(), None)):
                    kept.kind = "assistant"
            else:
                is_known = (step.kind, step.text) in self._texts
                is_new = continues or not (is_known or (place < history and step.kind == "user"))
                self._texts.add((step.kind, step.text))
            if is_new:
                sightings.append(Sighting(step, {"model"}, at - 1, at))
        return sightings

    def _is_new(self, call: ToolCall) -> bool:
        """A call that no reply showed, as when a framework's cache stood in for the model."""
        return call.name != UNNAMED_TOOL and (call.id, call.name) not in self._answered

    def _settle(self, shown: ToolCall, at: int) -> bool:
        """Give the waiting call that `shown` repeats its result, and say whether there is one."""
        fits = [(_likeness(asked, shown), place) for place, (asked, _) in enumerate(self._waiting)]
        likeness, place = max(fits, default=(0, 0))
        if not likeness:
            return False
        if shown.executed:
            asked, sighting = self._waiting.pop(place)
            if shown.id:
                self._answered.add((shown.id, asked.name))
            sighting.ended = at
            call = sighting.step.call
            if call and not call.executed:
                call.result, call.error, call.executed = shown.result, shown.error, True
        return True


def _likeness(asked: ToolCall, shown: ToolCall) -> int:
    """0 if they are different calls. A result that comes without its call has no arguments."""
    if asked.id and shown.id and asked.id == shown.id:
        return 4 + (asked.args == shown.args) if shown.name in (asked.name, UNNAMED_TOOL) else 0
    if asked.name != shown.name:
        return 0
    # Frameworks make up ids where a protocol has none, and some replace those that it has.
    if asked.args == shown.args:
        return 2
    return 0 if shown.args or (asked.id and shown.id) else 1
