"""`agentgate eval` and `agentgate promote`: stored traffic, graded and turned into cases."""
