"""Moved to `values`."""

from pytest_agentgate.inputs.values import scalar

__all__ = ["scalar"]
