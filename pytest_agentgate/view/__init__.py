"""`agentgate view`: the stored runs in a browser, with labelling."""
