"""Merges a trace's spans into steps, each said once.

A tool call shows up to three ways: the model's request, the tool's own span, and the history in
every later prompt. Any of them may be missing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pytest_agentgate.inputs.traces import conventions, model_calls, tool_calls
from pytest_agentgate.inputs.traces.tree import Node
from pytest_agentgate.inputs.traces.vendors import OFFERED_TOOLS
from pytest_agentgate.inputs.transcripts.shapes import items, word
from pytest_agentgate.inputs.transcripts.steps import UNNAMED_TOOL, document_step
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.inputs.transcripts.usage import model_call
from pytest_agentgate.model.run import ModelCall, Step, ToolCall


class Timeline:
    def __init__(self, actions: list[Node]) -> None:
        self.steps: list[Step] = []
        # The user's last message in the first prompt; before it is the session's history.
        self.asked: str | None = None
        self.replies: list[tuple[Node, Transcript]] = []
        self.tokens: int | None = None
        self.model: str | None = None
        self.model_calls: list[ModelCall] = []
        self.offered_tools: dict[str, None] = {}
        # Every prompt and reply that was read.
        self._transcripts: list[Transcript] = []
        self._main = next((node.agent for node in actions if node.kind == "llm"), "")
        if actions and actions[0].kind == "tool":
            self._main = actions[0].agent
        self._said: Counter[tuple[str, str]] = Counter()
        self._calls: dict[str, list[ToolCall]] = defaultdict(list)
        self._requested: dict[str, list[ToolCall]] = defaultdict(list)
        self._unrequested: set[int] = set()
        self._prompted: set[Node | None] = set()
        self._last_tool: dict[Node | None, tuple[int, int]] = {}
        self._turn = 0
        for node in actions:
            agent = node.agent if node.agent != self._main else ""
            if node.kind == "llm":
                self._model_call(node, agent or None)
            elif node.kind == "tool":
                self._execution(node, agent or None)
            else:
                found = conventions.documents(node.span)
                self._retrieval([document_step(document, agent or None) for document in found])

    @property
    def tool_names(self) -> set[str]:
        """Of every call that was read, those of a session's earlier turns included."""
        return set(self._calls).union(*(read.tool_names for read in self._transcripts))

    @property
    def unread(self) -> list[str]:
        names = self.tool_names
        return [note for read in self._transcripts for note in read.unread_beside(names)]

    def _model_call(self, node: Node, agent: str | None) -> None:
        spans = [node.span, *reversed(node.wrappers)]
        reply = self._first_with_steps(map(model_calls.reply, spans))
        if self._is_echo(node, reply):
            return
        prompt = self._first_with_steps(map(model_calls.prompt, spans))
        if prompt.steps:
            self._history(prompt.steps, agent, is_first=node.owner not in self._prompted)
            self._prompted.add(node.owner)
        self._turn += 1
        for step in reply.steps:
            self._add(step, agent)
            if step.call and not _is_settled(step.call):
                self._requested[step.call.name].append(step.call)
        self.replies.append((node, reply))
        counted = next((span for span in spans if conventions.tokens(span) is not None), None)
        tokens = conventions.tokens(counted) if counted else reply.tokens
        if tokens is not None:
            self.tokens = (self.tokens or 0) + tokens
        model = next(filter(None, map(conventions.model_name, spans)), reply.model)
        if agent is None or self.model is None:
            self.model = model or self.model
        if counted or not reply.model_calls:
            call = model_call(conventions.usage(counted or node.span), model or "")
        else:
            call = reply.model_calls[-1]
        call.reply_id = word(node.span["attributes"], "gen_ai.response.id") or call.reply_id
        call.latency = (node.span["end"] - node.span["start"]) / 1e9 or None
        self.model_calls.append(call)
        offered = (name for span in spans for name in items(span["attributes"].get(OFFERED_TOOLS)))
        self.offered_tools |= dict.fromkeys([*offered, *prompt.offered_tools])

    def _first_with_steps(self, transcripts: Iterable[Transcript]) -> Transcript:
        for transcript in transcripts:
            self._transcripts.append(transcript)
            if transcript.steps:
                return transcript
        return Transcript()

    def _is_echo(self, node: Node, reply: Transcript) -> bool:
        """Two instrumentations may record one call side by side."""
        if not self.replies or not reply.steps:
            return False
        other, earlier = self.replies[-1]
        return (
            node.during(other)
            and node.span["name"] != other.span["name"]
            and [step.content for step in reply.steps] == [step.content for step in earlier.steps]
        )

    def _history(self, steps: list[Step], agent: str | None, *, is_first: bool) -> None:
        last_user = max((i for i, step in enumerate(steps) if step.kind == "user"), default=-1)
        if not self._prompted and last_user >= 0:
            self.asked = steps[last_user].text
        unclaimed = {name: list(calls) for name, calls in self._calls.items()}
        count: Counter[tuple[str, str]] = Counter()
        turn = None
        for place, step in enumerate(steps):
            call = step.call
            if call is None:
                key = (step.kind, step.text.strip())
                count[key] += 1
                if count[key] > self._said[key]:
                    self._add(step, agent)
            elif known := self._recalled(call, unclaimed):
                if not _is_settled(known):
                    known.result, known.error = call.result, call.error
                known.executed = known.executed or call.executed
                if id(known) in self._unrequested and not known.args:
                    known.args, known.invalid_args = call.args, call.invalid_args
            elif is_first and place < last_user:
                # An earlier trace of the session made this call, and answers for it.
                self._calls[call.name].append(call)
                self.steps.append(Step("context", step.content, agent=agent))
            elif call.name == UNNAMED_TOOL and not (call.args or call.invalid_args):
                self._stray_result(call)
            else:
                if call.turn != turn:
                    self._turn += 1
                turn = call.turn
                self._add(step, agent)

    def _recalled(self, call: ToolCall, unclaimed: dict[str, list[ToolCall]]) -> ToolCall | None:
        calls = unclaimed.get(call.name, [])
        place = _best(call, calls)
        if place is None:
            # Where one side lacks the arguments, or a tool span has its own spelling of them.
            loose = (id(known) in self._unrequested or not call.args for known in calls)
            place = next((i for i, fits in enumerate(loose) if fits), None)
        return None if place is None else calls.pop(place)

    def _stray_result(self, result: ToolCall) -> None:
        """A prompt that builds on the provider's stored state has results without their calls."""
        calls = [call for calls in self._calls.values() for call in calls]
        known = next((call for call in reversed(calls) if call.id == result.id), None)
        if known is None:
            step = Step("context", Step("tool", call=result).content)
            if all(call.result != result.result for call in calls):
                self._retrieval([step])
        elif not _is_settled(known):
            known.result, known.error, known.executed = result.result, result.error, True

    def _execution(self, node: Node, agent: str | None) -> None:
        call, *inner = map(tool_calls.execution, [*node.wrappers, node.span])
        for twin in inner:
            call.args, call.error = call.args or twin.args, call.error or twin.error
            call.result = twin.result if call.result is None else call.result
        requests = self._requested[call.name]
        place = _best(call, requests)
        if place is None and requests:
            latest = requests[-1].turn
            place = next(i for i, request in enumerate(requests) if request.turn == latest)
        if place is not None:
            request = requests.pop(place)
            request.result, request.error, request.executed = call.result, call.error, True
            if request.invalid_args is None:
                request.args = request.args or call.args
            return
        busy_until, turn = self._last_tool.get(node.owner, (0, 0))
        if node.span["start"] >= busy_until:
            turn = self._turn = self._turn + 1
        self._last_tool[node.owner] = max(busy_until, node.span["end"]), turn
        self._add(Step("tool", call=call), agent)
        self._unrequested.add(id(call))
        call.turn = turn

    def _retrieval(self, steps: list[Step]) -> None:
        """Retrievers nest, and each reports the same documents."""
        for step in steps:
            key = ("document", step.content)
            if not self._said[key]:
                self._said[key] = 1
                self.steps.append(step)

    def _add(self, step: Step, agent: str | None) -> None:
        step.agent = agent
        self.steps.append(step)
        if step.call:
            step.call.turn = self._turn
            self._calls[step.call.name].append(step.call)
        else:
            self._said[step.kind, step.text.strip()] += 1


def _is_settled(call: ToolCall) -> bool:
    return call.result is not None or call.error is not None


def _best(call: ToolCall, candidates: list[ToolCall]) -> int | None:
    """The place of the same call among others of its name: by id and arguments, or by either."""
    found = None
    best = 0
    for place, other in enumerate(candidates):
        same_args = (other.args, other.invalid_args) == (call.args, call.invalid_args)
        score = 2 * (call.id is not None and other.id == call.id) + same_args
        if score == (3 if call.id else 1):
            return place
        if score > best:
            found, best = place, score
    return found
