"""What the agent's tools answer during a trial: mocks, faults and planted instructions."""
