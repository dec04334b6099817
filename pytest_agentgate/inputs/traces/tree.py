"""The agent's spans of one trace, with the infrastructure between them cut out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pytest_agentgate.inputs.traces.conventions import Kind, agent_name, kind_of, tool_name
from pytest_agentgate.inputs.traces.spans import Span


@dataclass(slots=True, eq=False)
class Node:
    span: Span
    kind: Kind
    parent: "Node | None"
    # The nearest agent or tool around the span: whose work it is.
    owner: "Node | None"
    # The nearest tool around it.
    tool: "Node | None"
    # Other instrumentations' spans for the same model or tool call, outermost first.
    wrappers: list[Span] = field(default_factory=list)
    is_wrapper: bool = False

    @property
    def agent(self) -> str:
        if self.owner is None:
            return ""
        name_of = agent_name if self.owner.kind == "agent" else tool_name
        return name_of(self.owner.span)

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def during(self, other: "Node") -> bool:
        return other.span["start"] <= self.span["start"] < self.span["end"] <= other.span["end"]


def agent_nodes(spans: Iterable[Span]) -> list[Node]:
    """In order of their start, a parent before its children. An exporter's repeats count once."""
    by_id = {span["span_id"]: span for span in spans}
    children: dict[str, list[Span]] = {}
    for span in by_id.values():
        children.setdefault(span["parent_id"], []).append(span)
    nodes: list[Node] = []
    seen: set[str] = set()
    # After the roots come any spans that are each other's parents.
    for root in sorted(by_id.values(), key=lambda span: span["parent_id"] in by_id):
        stack: list[tuple[Span, Node | None]] = [(root, None)]
        while stack:
            span, parent = stack.pop()
            if span["span_id"] in seen:
                continue
            seen.add(span["span_id"])
            in_check = parent is not None and parent.kind == "check"
            if (kind := kind_of(span)) and (not in_check or kind == "tool"):
                parent = _node(span, kind, parent)
                nodes.append(parent)
            stack += ((child, parent) for child in reversed(children.get(span["span_id"], ())))
    return sorted(nodes, key=lambda node: node.span["start"])


def outside_checks(spans: list[Span]) -> list[Span]:
    """All but the spans of guardrails and evaluators, and those inside them."""
    checks = [span["span_id"] for span in spans if kind_of(span) == "check"]
    if not checks:
        return spans
    children: dict[str, list[str]] = {}
    for span in spans:
        children.setdefault(span["parent_id"], []).append(span["span_id"])
    inside = set()
    while checks:
        inside.add(id := checks.pop())
        checks += children.pop(id, ())
    return [span for span in spans if span["span_id"] not in inside]


def _node(span: Span, kind: Kind, parent: Node | None) -> Node:
    if parent is None:
        return Node(span, kind, None, None, None)
    owner = parent if parent.kind in ("agent", "tool") else parent.owner
    node = Node(span, kind, parent, owner, parent if parent.kind == "tool" else parent.tool)
    same_tool = kind == "tool" and tool_name(span) == tool_name(parent.span)
    if kind == parent.kind and (kind == "llm" or same_tool):
        node.owner, node.tool = parent.owner, parent.tool
        # A wrapper around several calls, such as retries, describes none but the first.
        if not parent.is_wrapper:
            node.wrappers = [*parent.wrappers[-3:], parent.span]
        parent.is_wrapper = True
    return node
