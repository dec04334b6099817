"""An agent as a marker or a suite file names it."""

from pathlib import Path
from typing import Any

from pytest_agentgate.agents.base import Agent, as_agent
from pytest_agentgate.common.imports import import_object


def build_agent(spec: Any, base: Path) -> Agent:
    """`module:attribute`, or the agent itself. Paths and modules start at `base`."""
    return as_agent(import_object(spec, base) if isinstance(spec, str) else spec)
