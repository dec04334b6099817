"""An agent as a marker or a suite file names it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pytest_agentgate.agents.base import Agent, as_agent
from pytest_agentgate.agents.chat import ChatAgent
from pytest_agentgate.agents.command import CommandAgent
from pytest_agentgate.agents.http import HttpAgent
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.imports import import_object
from pytest_agentgate.common.validation import Spec


class HttpSpec(Spec):
    http: HttpAgent


class ChatSpec(Spec):
    chat: ChatAgent


AgentSpec: TypeAlias = HttpSpec | ChatSpec | CommandAgent


def build_agent(spec: Any, base: Path) -> Agent:
    """`module:attribute`, an `AgentSpec`, or the agent itself. Paths start at `base`."""
    if isinstance(spec, str):
        spec = import_object(spec, base)
    if isinstance(spec, Mapping):
        spec = _parsed(spec)
    if isinstance(spec, HttpSpec | ChatSpec):
        spec = spec.http if isinstance(spec, HttpSpec) else spec.chat
    if isinstance(spec, CommandAgent):
        spec = spec.model_copy(update={"cwd": base / spec.cwd})
    elif isinstance(spec, ChatAgent) and spec.system_file:
        spec = spec.model_copy(update={"system_file": base / spec.system_file})
    return as_agent(spec)


def _parsed(data: Mapping[str, Any]) -> Spec:
    kinds: dict[str, type[Spec]] = {"http": HttpSpec, "chat": ChatSpec, "command": CommandAgent}
    for name, kind in kinds.items():
        if name in data:
            return kind.parse(data, "agent")
    first = next(iter(data), "")
    raise UsageError(f"agent: {first!r} is not a kind of agent; {suggestion(first, kinds)}")
