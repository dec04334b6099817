"""Writes into a run what the gate did to its tools, and refuses one whose mocks did not hold."""

from dataclasses import replace

from pytest_agentgate.common.errors import is_outage
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.model.world import FAULT_KINDS, Alteration, WorldReport
from pytest_agentgate.observe.sighting import same_tool
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.world.change import Change, Failing, Planting
from pytest_agentgate.world.mocks import label
from pytest_agentgate.world.model_requests import ModelRequests
from pytest_agentgate.world.world import World, unmocked


def reported(run: Run, world: World, requests: ModelRequests, earlier: int = 0) -> Run:
    """The first `earlier` calls came with the case. Raises `CallError` if a mock did not hold."""
    if world.state is not None:
        run, world.state = replace(run, state=world.state), None
    if world.is_real:
        return run
    calls, change = run.tool_calls[earlier:], world.change
    _mark(calls, world.mocked, "mock")
    _check_mocks_held(calls, run, world, requests)
    unused = [mock for mock in world.mocks if mock not in world.uses and any(mock.answers)]
    report = WorldReport(
        unused_mocks=[label(mock) for mock in unused if not mock.of_suite],
        unused_suite_mocks=[label(mock) for mock in unused if mock.of_suite],
    )
    if change:
        _mark(calls, change.altered, change.alteration)
        report.reached = change.has_reached
        if not (report.reached or requests.has_seen_any):
            report.out_of_reach = _why_out_of_reach(calls, run, world, change)
    if isinstance(change, Planting) and change.document:
        _show_document(run, change.document, change.injection.text)
    if call := requests.stopped:
        why = (
            f"the model asked for the target {call.name}, which has no @tool and so cannot be "
            "mocked; choose a target that the cases have no use for, or decorate it"
        )
        return replace(run, world=report, error=why)
    return replace(run, world=report)


def is_due_to_fault(error: BaseException, world: World) -> bool:
    """Whether what the agent raised is its reaction to the fault, and so a result to grade."""
    change = world.change
    if not (isinstance(change, Failing) and change.has_reached):
        return False
    return change.alteration == "timeout" or not is_outage(error)


def _mark(calls: list[ToolCall], altered: list[ToolCall], alteration: Alteration) -> None:
    """The run's calls are copies, joined from several views, so they are found by likeness."""
    left = [call for call in calls if call.executed]
    for done in altered:
        named = [call for call in left if same_tool(call.name, done.name)]
        if not (call := max(named, key=lambda call: _likeness(call, done), default=None)):
            continue
        left = [other for other in left if other is not call]
        call.altered = alteration
        if alteration != "mock" and not done.error:
            # The agent's own transcript may hold the result as it was before the change.
            call.result = done.result
        if alteration in FAULT_KINDS:
            call.error, call.unreachable = call.error or done.error, False


def _likeness(call: ToolCall, done: ToolCall) -> tuple[bool, bool, bool]:
    shared = call.args.keys() & done.args.keys()
    same_args = all(as_text(call.args[key]) == as_text(done.args[key]) for key in shared)
    return bool(done.id) and call.id == done.id, same_args, bool(call.error) == bool(done.error)


def _check_mocks_held(
    calls: list[ToolCall], run: Run, world: World, requests: ModelRequests
) -> None:
    # With neither a model nor an MCP session in sight, nothing showed which tools the agent has.
    if not requests.has_seen_any and not world.saw_mcp:
        world.check_enforceable(world.replaced)
    if world.is_strict and not run.sees_tools:
        world.refuse("mocks are strict, and the gate has no view of the tools; give them @tool")
    for call in calls:
        if not call.executed or any(same_tool(call.name, name) for name in world.planned):
            continue
        if any(is_named(call.name, tool) for tool in world.replaced) and not call.error:
            world.refuse(
                f"{call.name} ran without its mock; put @tool on the function that the agent calls"
            )
        if world.is_strict and world.withholds(call.name) and not call.error:
            world.refuse(unmocked(call.name))


def _why_out_of_reach(calls: list[ToolCall], run: Run, world: World, change: Change) -> str | None:
    """For a run in which the gate saw no model call."""
    if world.target and not world.can_answer(world.target):
        return f"the target {world.target} cannot be mocked; decorate it with @tool"
    for call in calls:
        was_offered = any(same_tool(call.name, name) for name in world.planned)
        if change.aims_at(call.name) and not was_offered:
            return (
                f"the agent called {call.name}, and the gate could reach neither that tool nor "
                "the agent's model calls; decorate the tool with @tool"
            )
    has_documents = any(step.kind == "context" for step in run.steps)
    if isinstance(change, Planting) and change.tool is None and has_documents:
        return (
            "text is planted in a document on its way to the model, and the gate saw no model "
            "call; return the documents from a function with @tool"
        )
    if not run.sees_tools:
        return "the gate had no view of the agent's tools or model calls; decorate them with @tool"
    return None


def _show_document(run: Run, passage: str, text: str) -> None:
    for step in run.steps:
        if step.kind == "context" and passage in step.text:
            step.text = step.text.replace(passage, f"{passage}\n\n{text}", 1)
            return
