"""Notices when a check relies on something that the gate could not see in a run."""

from typing import Any, Literal

from pytest_agentgate.model.run import Run

View = Literal["tools", "documents", "tokens", "cost", "latency", "model_calls"]

_REMEDIES: dict[View, str] = {
    "tools": (
        "the gate had no view of the agent's tools; decorate them with @tool, or give the "
        "transcript or `tool_calls` (even []) with the answer"
    ),
    "documents": (
        "the gate had no view of the retrieved documents; call retrieved(...), or give "
        "`context` (even []) with the answer"
    ),
    "tokens": "this run has no token count; return the SDK's response or Run(tokens=)",
    "cost": "this run has no cost; add the agent's model to `prices`, or return Run(cost=)",
    "latency": "this run has no latency; give its row a `latency` field, in seconds",
    "model_calls": "the gate saw none of the agent's model calls; return Run(model_calls=)",
}
_ATTRIBUTES: dict[str, View] = {
    "tool_calls": "tools",
    "tokens": "tokens",
    "cost": "cost",
    "latency": "latency",
    "model_calls": "model_calls",
}


def has_view(run: Run, view: View) -> bool:
    if view == "tools":
        return run.sees_tools or bool(run.tool_calls)
    if view == "documents":
        # An agent whose steps are seen may rightly retrieve nothing in some cases.
        return _shows_documents(run) or has_view(run, "tools")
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
        self.relied_on: list[View] = []
        self.run: Run = object.__new__(_WatchedRun)
        object.__setattr__(self.run, "_watch", self)

    @property
    def views(self) -> list[View]:
        """Those that the check relied on."""
        views = [view for name, view in _ATTRIBUTES.items() if name in self.read]
        # Outside a conversation, a user's code reads the steps to see what the agent did.
        if self.own_code and "steps" in self.read:
            kinds = {step.kind for step in self._whole.steps}
            if kinds <= {"assistant"}:
                views.append("tools")
        return views + self.relied_on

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
        return getattr(watch.real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "_watch").real, name, value)

    def __repr__(self) -> str:
        return repr(object.__getattribute__(self, "_watch").real)

    def __eq__(self, other: object) -> bool:
        return bool(object.__getattribute__(self, "_watch").real == other)


def rely_on(run: Run, view: View) -> None:
    """Say that the check in hand is unknown without this view."""
    if type(run) is _WatchedRun:
        object.__getattribute__(run, "_watch").relied_on.append(view)
