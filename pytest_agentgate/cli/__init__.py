"""The `agentgate` command: thin wrappers over the engine."""
