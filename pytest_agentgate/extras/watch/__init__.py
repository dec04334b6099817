"""`agentgate watch`: grades traces as they arrive. It needs the `watch` extra."""
