"""Notices when a check relies on something that the gate could not see in a run."""

from dataclasses import fields
from typing import Any, Literal

from pytest_agentgate.model.run import Run, Step

View = Literal["tools", "documents", "tokens", "cost", "latency", "model_calls", "state"]

_REMEDIES: dict[View, str] = {
    "tools": (
        "the gate had no view of the agent's tools; decorate them with @tool, or give the "
        "transcript or `tool_calls` (even []) with the answer; for a program, set its provider's "
        "base URL in `env`"
    ),
    "documents": (
        "the gate had no view of the retrieved documents; call retrieved(...), or give "
        "`context` (even []) with the answer"
    ),
    "tokens": "this run has no token count; return the SDK's response or Run(tokens=)",
    "cost": "this run has no cost; add the agent's model to `prices`, or return Run(cost=)",
    "latency": "this run has no latency; give its row a `latency` field, in seconds",
    "model_calls": "the gate saw none of the agent's model calls; return Run(model_calls=)",
    "state": "this run has no state; have per_case `yield answer, state`, or return Run(state=)",
}
_ATTRIBUTES: dict[str, View] = {
    "tool_calls": "tools",
    "tokens": "tokens",
    "cost": "cost",
    "latency": "latency",
    "model_calls": "model_calls",
    "state": "state",
}


def has_view(run: Run, view: View) -> bool:
    if view == "tools":
        return run.sees_tools or bool(run.tool_calls)
    if view == "documents":
        # An agent whose steps are seen may rightly retrieve nothing in some cases.
        return _shows_documents(run) or has_view(run, "tools")
    if view == "state":
        return run.state is not None
    return getattr(run, view) not in (None, [])


def _shows_documents(run: Run) -> bool:
    return run.sees_documents or any(step.kind == "context" for step in run.steps)


class Watch:
    """Hands out `run`, which acts as the real one and notes what is read of it."""

    def __init__(self, real: Run, *, own_code: bool, whole: Run | None = None) -> None:
        """`whole` is the conversation, where `real` is one of its turns."""
        self.real, self.own_code = real, own_code
        self._whole = whole or real
        self.read: set[str] = set()
        self.read_of_steps: set[str] = set()
        self.relied_on: list[View] = []
        self.run: Run = object.__new__(_WatchedRun)
        object.__setattr__(self.run, "_watch", self)

    @property
    def views(self) -> list[View]:
        """Those that the check relied on."""
        views = [view for name, view in _ATTRIBUTES.items() if name in self.read]
        if self.own_code and "steps" in self.read and self._sought_calls_in_steps:
            views.append("tools")
        return views + self.relied_on

    @property
    def _sought_calls_in_steps(self) -> bool:
        """A user's code may read the steps for what was said, or for what was done."""
        kinds = {step.kind for step in self._whole.steps}
        return kinds <= {"assistant"} or "call" in self.read_of_steps

    def watched_steps(self) -> list[Step]:
        """Stand-ins are needed only where a call would not have shown."""
        if not self.own_code or has_view(self._whole, "tools"):
            return self.real.steps
        return [_WatchedStep.of(step, self.read_of_steps) for step in self.real.steps]

    @property
    def unseen(self) -> str | None:
        """What the check relied on and the gate could not see, with the way to show it."""
        for view in self.views:
            if not has_view(self._whole, view):
                return _REMEDIES[view]
            if view not in ("tools", "documents") and not has_view(self.real, view):
                return f"the {view} of one turn is not known; put this rule on the row"
        return None

    @property
    def assumed_view(self) -> bool:
        """Whether it relied on documents, and this run does not prove that they would show."""
        return "documents" in self.relied_on and not _shows_documents(self._whole)

    @property
    def missed_answer(self) -> bool:
        """Whether the check read the answer, and the run has none."""
        return self.real.output is None and not self.read.isdisjoint(("output", "text"))


class _WatchedRun(Run):
    __slots__ = ("_watch",)

    def __getattribute__(self, name: str) -> Any:
        watch = object.__getattribute__(self, "_watch")
        watch.read.add(name)
        return watch.watched_steps() if name == "steps" else getattr(watch.real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "_watch").real, name, value)

    def __repr__(self) -> str:
        return repr(object.__getattribute__(self, "_watch").real)

    def __eq__(self, other: object) -> bool:
        return bool(object.__getattribute__(self, "_watch").real == other)


class _WatchedStep(Step):
    """Notes a look at `call`, and a comparison of `kind` with "tool", which comes to the same."""

    __slots__ = ("_read",)
    _read: set[str]

    @classmethod
    def of(cls, step: Step, read: set[str]) -> Step:
        watched = cls(*(getattr(step, field.name) for field in fields(Step)))
        watched._read = read
        return watched

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        # A copy of a watched step has nowhere to note anything.
        if name not in ("call", "kind") or (read := getattr(self, "_read", None)) is None:
            return value
        if name == "call":
            read.add(name)
            return value
        kind = _WatchedKind(value)
        kind.read = read
        return kind

    @property
    def content(self) -> str:
        return Step("assistant", self.text, meta=self.meta).content


class _WatchedKind(str):
    read: set[str]
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if type(other) is str and other == "tool":
            self.read.add("call")
        return str(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other


def rely_on(run: Run, view: View) -> None:
    """Say that the check in hand is unknown without this view."""
    if type(run) is _WatchedRun:
        object.__getattribute__(run, "_watch").relied_on.append(view)
